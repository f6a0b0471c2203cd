"""One domain's sentences and translations: checked, and made into tokens."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError
from acclimate.core.types import Array
from acclimate.tasks.checks import Place, checked_texts, place_in
from acclimate.tasks.files import take
from acclimate.tasks.language import Tokens
from acclimate.tasks.seq2seq import Seq2Seq

#: The shares of translations with a character that the network cannot write, to be told of and to be refused.
SOME_UNKNOWN, MOSTLY_UNKNOWN = 0.01, 0.9
#: So few translations say nothing about the language.
TOO_FEW = 4


class Pairs(NamedTuple):
    sentences: list[str]
    #: None for a sentence that has no translation.
    translations: list[str | None]
    place: Place
    #: Of the two columns, where they have any.
    names: tuple[str | None, ...]


def checked_pairs(X: Any, y: Any = None, name: str = "X", place: Place | None = None) -> Pairs:
    X = _column(X, name)
    y = [None] * len(X) if y is None else _column(y, "y")
    place = place or _place(X, name)
    sentences = [_tidy(text) for text in checked_texts(X, place, "sentence", may_be_empty=True)]
    translations = [_tidy(text) or None for text in checked_texts(y, place, "translation", may_be_empty=True)]
    for at, (sentence, translation) in enumerate(zip(sentences, translations, strict=True)):
        if translation and not sentence:
            raise InputError(f"{place(at)}: there is a translation, but no sentence. Are the two sides out of step?")
    names = (getattr(side, "name", None) for side in (X, y))
    return Pairs(sentences, translations, place, tuple(name if isinstance(name, str) else None for name in names))


def _tidy(text: str) -> str:
    """An accent typed apart from its letter would count as a mismatch."""
    return unicodedata.normalize("NFC", text.strip())


def _column(cells: Any, name: str) -> Any:
    """Sentences from a sequence, or from a table of one column."""
    if isinstance(cells, str) or not hasattr(cells, "__len__"):
        raise InputError(f"{name} must be a list of sentences. Put a single one in a list.")
    if getattr(cells, "ndim", 1) == 1:
        return cells
    if cells.shape[1:] != (1,):
        raise InputError(f"{name} must be one column of sentences, but has the shape {cells.shape}.")
    return cells.iloc[:, 0] if hasattr(cells, "iloc") else cells[:, 0]


def _place(cells: Any, name: str) -> Place:
    """In the file, for a series that was read from one."""
    if isinstance(cells, pd.Series) and "file" in cells.attrs and cells.index.dtype.kind == "i":
        return lambda at: f"{cells.attrs['file']}, sentence {cells.index[at] + 1:,}"
    return place_in(name)


def input_tokens(translator: Seq2Seq, prompt: str, pairs: Pairs) -> Tokens:
    """Of sentences that are to be translated. Cutting one short would lose its end unseen, so it is refused."""
    rows, most = translator.tokens([prompt + text for text in pairs.sentences]), translator.most_tokens
    for at, row in enumerate(rows):
        if len(row) > most:
            raise InputError(f"{pairs.place(at)} has {len(row):,} tokens; the limit is {most}. Split it up.")
    return rows


@dataclass(frozen=True)
class Corpus:
    inputs: Tokens = ()
    #: By position, for the inputs that have a translation.
    outputs: dict[int, Array] = field(default_factory=dict)
    #: The tokens at the start of each input that are the prompt's.
    prompt_tokens: int = 0

    @property
    def sentences(self) -> Tokens:
        return [row[self.prompt_tokens : -1] for row in self.inputs]

    @property
    def pairs(self) -> Array:
        return np.array(list(self.outputs), dtype=int)

    @classmethod
    def of(
        cls, pairs: Pairs, translator: Seq2Seq, prompt: str, note: Callable[[str], None], *, is_target: bool
    ) -> "Corpus":
        """A source keeps only whole pairs. A target keeps its other sentences too."""
        texts, most = pairs.sentences, translator.most_tokens
        inputs = (
            input_tokens(translator, prompt, pairs) if is_target else translator.tokens([prompt + t for t in texts])
        )
        given = [at for at, translation in enumerate(pairs.translations) if translation]
        rows = translator.tokens(take(pairs.translations, given), outputs=True)
        outputs = {at: row for at, row in zip(given, rows, strict=True) if max(len(row), len(inputs[at])) <= most}
        if given and not outputs:
            raise InputError(f"{pairs.place(given[0])}: every pair has over {most} tokens. Split them up.")
        if left_out := len(given) - len(outputs):
            note(f"Pairs of over {most} tokens were left out: {left_out:,} of {len(given):,}.")
        _check_vocabulary(outputs, translator.tokenizer.unk_token_id, pairs.place, note)
        kept = [at for at, text in enumerate(texts) if (text if is_target else at in outputs)]
        outputs = {new: outputs[at] for new, at in enumerate(kept) if at in outputs}
        return cls(take(inputs, kept), outputs, len(translator.tokens([prompt.strip()])[0]) - 1)


def _check_vocabulary(
    outputs: dict[int, Array], unknown: int | None, place: Place, note: Callable[[str], None]
) -> None:
    lacking = [at for at, row in outputs.items() if unknown in row]
    finding = f"{len(lacking):,} of {len(outputs):,} translations have characters that the network cannot write"
    if len(lacking) > max(MOSTLY_UNKNOWN * len(outputs), TOO_FEW):
        raise InputError(f"{place(lacking[0])}: {finding}. Choose a network that knows their language.")
    if len(lacking) > SOME_UNKNOWN * len(outputs):
        note(f"{finding}, so its own will lack those.")
