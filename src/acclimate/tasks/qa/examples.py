"""Questions, passages and answers in the forms that people have them, checked and made alike."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import pandas as pd

from acclimate.core.errors import InputError
from acclimate.tasks.checks import Place, checked_texts, place_in


class Answer(str):
    """A piece of a passage. `start` is the position of its first character, or None for the empty answer."""

    start: int | None = None

    @classmethod
    def cut_from(cls, context: str, start: int, end: int) -> "Answer":
        piece = context[start:end]
        answer = cls(piece.strip())
        answer.start = start + len(piece) - len(piece.lstrip()) if answer else None
        return answer

    @property
    def span(self) -> tuple[int, int]:
        return (self.start or 0), (self.start or 0) + len(self)


#: Every right answer to a question. Empty if its passage holds none, and None if that is not known.
Gold: TypeAlias = tuple[Answer, ...] | None


@dataclass(frozen=True)
class Example:
    #: Empty for a passage alone.
    question: str
    context: str
    answers: Gold = None


def checked_examples(X: Any, y: Any = None, place: Place | None = None, name: str = "X") -> list[Example]:
    place = place or place_in(name)
    pairs = [_question_and_context(item, place, at) for at, item in enumerate(_items(X, name))]
    questions = checked_texts([pair[0] for pair in pairs], place, "question", may_be_empty=True)
    contexts = checked_texts([pair[1] for pair in pairs], place, "context")
    examples = []
    for at, label in enumerate([None] * len(pairs) if y is None else _items(y, "y")):
        try:
            given = given_answers(label)
            if given is not None and not questions[at].strip():
                raise InputError("there is an answer, but no question")
            answers = None if given is None else tuple(_located(*each, contexts[at]) for each in given)
        except InputError as error:
            raise InputError(f"{place(at)}: {error}.") from None
        examples.append(Example(questions[at].strip(), contexts[at], answers))
    return examples


def _items(given: Any, name: str) -> Sequence[Any]:
    if isinstance(given, str | Mapping) or not hasattr(given, "__len__"):
        raise InputError(f"{name} must be a table, or a list with an item a question. Put a single one in a list.")
    return given.to_dict("records") if isinstance(given, pd.DataFrame) else list(given)


def _question_and_context(item: Any, place: Place, at: int) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        if "context" not in item:
            raise InputError(f"{place(at)}: there is no 'context', which is the passage to find the answer in.")
        return item.get("question"), item["context"]
    if isinstance(item, str) or not hasattr(item, "__len__"):
        return None, item
    if len(item) != 2:
        raise InputError(f"{place(at)}: a question and its context are needed, and there are {len(item)} items.")
    return item[0], item[1]


def given_answers(label: Any) -> list[tuple[str, Any]] | None:
    """Each answer's text and stated start: from a text, such a pair, a SQuAD record or a list of any of those."""
    if isinstance(label, Mapping):
        if not label.keys() & {"text", "answer"}:
            raise InputError("an answer needs its 'text'")
        text, start = label.get("text", label.get("answer")), label.get("answer_start")
        if not pd.api.types.is_list_like(text):
            return _one_answer(text, start)
        starts = list(start) if isinstance(start, Iterable) else [None] * len(text)
        if len(starts) != len(text):
            raise InputError(f"there are {len(text)} answers, but {len(starts)} starts")
        label = [{"text": each, "answer_start": at} for each, at in zip(text, starts, strict=True)]
    if not pd.api.types.is_list_like(label):
        return _one_answer(label, getattr(label, "start", None))
    items = list(label)
    if len(items) == 2 and isinstance(items[0], str) and isinstance(items[1], Real):
        return _one_answer(*items)
    found = [answer for item in items for answer in given_answers(item) or ()]
    return found if found or not items else None


def _one_answer(text: Any, start: Any) -> list[tuple[str, Any]] | None:
    if not isinstance(text, str) and pd.isna(text) is not True:
        raise InputError(f"an answer must be text, not {type(text).__name__}")
    (text,) = checked_texts([text], str, may_be_empty=True)
    return [(text, start)] if text.strip() else None


def _located(text: str, start: Any, context: str) -> Answer:
    """Where the text is. Offsets slip as files change hands, so a stated start only chooses among its places."""
    start = int(start) if isinstance(start, str) and start.strip().isdecimal() else start
    if pd.isna(start) is not True and not (isinstance(start, Real) and float(start).is_integer()):
        raise InputError(f"answer_start must be a whole number, not {start!r}")
    if not pd.isna(start) and start >= 0 and context.startswith(text, int(start)):
        return Answer.cut_from(context, int(start), int(start) + len(text))
    pattern = r"\s+".join(map(re.escape, text.split()))
    places = list(re.finditer(rf"(?<!\w){pattern}(?!\w)", context)) or list(re.finditer(pattern, context))
    if not places:
        raise InputError(f"the answer {text[:60]!r} is not in its context. It must be a piece of it, letter for letter")
    nearest = min(places, key=lambda found: abs(found.start() - (0 if pd.isna(start) else start)))
    return Answer.cut_from(context, *nearest.span())
