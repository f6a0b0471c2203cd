"""Text to words, and free text told apart from categories and ids."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from acclimate.core.cells import spread_sample
from acclimate.encode.columns import MIN_GROUP
from acclimate.io.table import tidy

#: The rest of a longer text is not read.
MAX_CHARACTERS = 20_000
#: Free text has this many words in a cell on average, and this many distinct cells that are no category.
FEWEST_WORDS, FEWEST_TEXTS = 3, 20
#: The share of a domain's cells that must be no category. Short phrases may be a category's long tail; sentences not.
PHRASE_SHARE, SENTENCE_SHARE, SENTENCE_WORDS = 0.8, 0.1, 7

#: Scripts that put no space between words, or few: each of their characters is a token, and so each pair a term.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
)
#: Accents and vowel signs, which `\w` leaves out.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_SIGNS = "!?$%€£\u2600-\u27bf\U0001f300-\U0001faff"
_LETTERS = rf"[^\W_{_UNSPACED}]"
_TOKEN = re.compile(rf"{_LETTERS}++(?:(?:[{_MARKS}]++|'(?={_LETTERS})){_LETTERS}*+)*+|[{_UNSPACED}{_SIGNS}]")
_ONE_UNSPACED = re.compile(f"[{_UNSPACED}]")
_WORD = re.compile(rf"(?<!\S)[^\w\s]*+(?:[^\W\d_]|[{_MARKS}'’-])++[^\w\s]*+(?!\S)")  # noqa: RUF001


def as_texts(column: Iterable[object]) -> list[str]:
    """Valid Unicode of bounded length. A gap is empty."""
    texts = pd.Series(column, dtype=object).fillna("").tolist()
    return [tidy(str(text)[:MAX_CHARACTERS].encode(errors="replace").decode()) for text in texts]


def words_of(text: str) -> list[str]:
    return _TOKEN.findall(_folded(text))


def triples_of(text: str) -> list[str]:
    """Each run of three characters: for names and codes, whose whole words seldom recur."""
    padded = f" {_folded(text)} " if text else ""
    return [padded[start : start + 3] for start in range(len(padded) - 2)]


def phrase(first: str, second: str) -> str:
    return first + " " * (not is_unspaced(first)) + second


def is_unspaced(token: str) -> bool:
    return bool(_ONE_UNSPACED.match(token))


def mean_words(texts: list[str]) -> float:
    """Words of letters alone, which leaves out codes, paths and addresses on the web."""
    joined = " ".join(text[:200] for text in texts)
    return (len(_WORD.findall(joined)) + len(_ONE_UNSPACED.findall(joined)) / 2) / max(len(texts), 1)


def is_free_text(column: pd.Series, target: pd.Series, *, alone: bool) -> bool:
    """Whether cells have several words and many belong to no category. A column `alone` needs only the latter."""
    cells = [spread_sample(part) for part in (column, target)]
    if not _mostly_strings(cells[0]):
        return False
    if not alone and mean_words(as_texts(cells[0].astype(str).unique())) < FEWEST_WORDS:
        return False
    counts = column.dropna().astype(str).value_counts()
    novel = [texts[~texts.isin(counts.index[counts >= MIN_GROUP])] for texts in (part.astype(str) for part in cells)]
    share = max(len(part) / max(len(whole), 1) for part, whole in zip(novel, cells, strict=True))
    distinct = as_texts(pd.concat(novel).unique())
    if mean_words(distinct) >= SENTENCE_WORDS:
        return share > SENTENCE_SHARE and len(distinct) >= MIN_GROUP
    is_varied = len(distinct) >= min(FEWEST_TEXTS, PHRASE_SHARE * sum(map(len, cells)))
    return is_varied and share > (SENTENCE_SHARE if alone else PHRASE_SHARE)


def _mostly_strings(cells: pd.Series) -> bool:
    return 2 * sum(isinstance(cell, str) for cell in cells.tolist()) > len(cells)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")  # noqa: RUF001
