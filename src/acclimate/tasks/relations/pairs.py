"""A text with two spans, checked: the one form of a relation's example, from a file or from Python."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice, product
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError
from acclimate.tasks.checks import Place, checked_texts

#: The first character, and the one after the last.
Span: TypeAlias = tuple[int, int]

ROLES = ("head", "tail")
OFFSETS = tuple(f"{role}_{edge}" for role in ROLES for edge in ("start", "end"))
MAX_CHARACTERS = 100_000
#: Of a span given by its words, this many occurrences are looked at.
MOST_OCCURRENCES = 100


class Pair(NamedTuple):
    text: str
    head: Span
    tail: Span
    #: Whether a span's words occur more than once, and no offsets say which is meant.
    is_guessed: bool = False


def pairs_of(X: Any, place: Place) -> list[Pair]:
    """From a DataFrame, or a sequence of mappings or of (text, head, tail), a span being words or (start, end)."""
    items = X.to_dict("records") if isinstance(X, pd.DataFrame) else X
    return [item if isinstance(item, Pair) else _pair(item, place(at)) for at, item in enumerate(items)]


def guesses(pairs: Sequence[Pair]) -> list[str]:
    """A sentence that says so, if any span had to be guessed."""
    sentence = (
        "Where a span's words occur more than once in their text, the head and the tail nearest each other were taken. "
        "Give offsets to say which are meant."
    )
    return [sentence] * any(pair.is_guessed for pair in pairs)


def _pair(item: Any, place: str) -> Pair:
    fields = _fields(item, place)
    [text] = checked_texts([fields.get("text")], lambda _: place)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{place}: the text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    heads, tails = (_spans(text, role, fields, place) for role in ROLES)
    choices = list(product(heads, tails))
    # "York" within "New York" is no mention of its own, if another is to be had.
    choices = [choice for choice in choices if _gap(*choice) >= 0] or choices
    return Pair(text, *min(choices, key=lambda choice: _gap(*choice)), len(choices) > 1)


def _gap(head: Span, tail: Span) -> int:
    return max(head[0], tail[0]) - min(head[1], tail[1])


def _fields(item: Any, place: str) -> dict[str, Any]:
    if isinstance(item, Mapping):
        fields = {str(name).strip().casefold(): value for name, value in item.items()}
    elif isinstance(item, tuple | list | np.ndarray) and len(item) == 3:
        fields = dict(zip(("text", *ROLES), item, strict=True))
    else:
        raise InputError(f"{place}: an example must be (text, head, tail), or a mapping with those keys.")
    for role in ROLES:
        if isinstance(span := fields.get(role), tuple | list | np.ndarray) and len(span) == 2:
            fields |= {role: None, f"{role}_start": span[0], f"{role}_end": span[1]}
    return fields


def _spans(text: str, role: str, fields: Mapping[str, Any], place: str) -> list[Span]:
    """The one at the offsets, or else every one with the words."""
    words = checked_texts([fields.get(role)], lambda _: place, role, may_be_empty=True)[0].split()
    start, end = (None if pd.isna(at := fields.get(f"{role}_{edge}")) is True else at for edge in ("start", "end"))
    if start is None and end is None:
        if not words:
            raise InputError(f"{place}: there is no {role}. Give its words, or {role}_start and {role}_end.")
        if found := _occurrences(text, words):
            return found
        raise InputError(f"{place}: the {role}, {' '.join(words)[:80]!r}, is not in the text.")
    first, last = (_offset(at, f"{role}_{edge}", place) for at, edge in ((start, "start"), (end, "end")))
    advice = "Offsets count characters from 0, and the end is the one after the last."
    if not 0 <= first < last <= len(text) or text[first:last].isspace():
        raise InputError(
            f"{place}: the {role}, from {first} to {last}, is empty or outside its text of {len(text):,} characters. "
            + advice
        )
    if words and text[first:last].split() != words:
        raise InputError(
            f"{place}: the {role} is {' '.join(words)[:80]!r}, but the text from {first} to {last} is "
            f"{text[first:last][:80]!r}. {advice}"
        )
    return [(first, last)]


def _offset(value: Any, name: str, place: str) -> int:
    if not isinstance(value, Real) or not float(value).is_integer():
        raise InputError(f"{place}: {name} must be a whole number, not {'a gap' if value is None else repr(value)}.")
    return int(float(value))


def _occurrences(text: str, words: list[str]) -> list[Span]:
    """As whole words if there are any, and in the case given if there are any."""
    phrase = r"\s+".join(map(re.escape, words))
    for pattern in (rf"(?<!\w){phrase}(?!\w)", rf"(?i)(?<!\w){phrase}(?!\w)", phrase):
        if found := [match.span() for match in islice(re.finditer(pattern, text), MOST_OCCURRENCES)]:
            return found
    return []
