"""How a column of text or images moved: by how much, and in which words or looks."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from acclimate.auto.effect_size import FALSE_ALARMS, effect_sizes, quantile_counts
from acclimate.auto.histogram import Histogram, shown_shares
from acclimate.auto.phrases import joined, printable, quoted
from acclimate.core.problem import at_most
from acclimate.core.types import Array, Matrix
from acclimate.encode.embedded import EmbeddedColumn
from acclimate.encode.ngrams import NgramColumn
from acclimate.encode.words import is_unspaced
from acclimate.io.images import open_picture

#: The rows of each domain that are compared, and the images that are opened to judge their looks.
COMPARED_ROWS, OPENED_IMAGES = 3000, 100
#: The words kept for each domain, and those of them that a sentence names.
MARKING_WORDS, NAMED_WORDS = 8, 3
#: A word marks a domain only if this many times the share of its rows use it.
MARKING_RATIO = 1.5
#: Words for less and for more of each measure in `_looks`, and the effect size that is worth a word.
LOOKS = (("darker", "brighter"), ("lower in contrast", "higher in contrast"), ("less colourful", "more colourful"))
NOTABLE_LOOK = 0.25


class MediaShift:
    """One column, measured on a sample of each domain."""

    def __init__(
        self,
        column: NgramColumn | EmbeddedColumn,
        source: pd.Series,
        target: pd.Series,
        tests: int,
        rng: np.random.Generator,
    ) -> None:
        self.column, self._rng = column, rng
        self.gaps = float(source.isna().mean()), float(target.isna().mean())
        self._cells = [part.iloc[at_most(COMPARED_ROWS, len(part), rng)] for part in (source, target)]
        self._features = list(map(column.features, self._cells))
        self.size = held_out_size(self._features[0], self._features[1], tests, rng)

    def findings(self) -> tuple[str, Histogram | None]:
        """Words that complete "In the target, the column is ...", and for text the shares of rows that use some."""
        if isinstance(self.column, EmbeddedColumn):
            return self._looks_sentence(), None
        marks, histogram = _marking_words(self.column, *self._features)
        words = [joined([quoted(word) for word in side[:NAMED_WORDS]]) for side in marks]
        parts = [f"{amount} of {text}" for amount, text in zip(("more", "less"), words, strict=True) if text]
        return "worded differently" + (f" ({'; '.join(parts)})" if parts else ""), histogram

    def _looks_sentence(self) -> str:
        if self.column.kind != "image":
            return "worded differently"
        source, target = (_looks(cells.iloc[at_most(OPENED_IMAGES, len(cells), self._rng)]) for cells in self._cells)
        words = []
        if source.size and target.size:
            sizes = effect_sizes(*quantile_counts(source, target), len(LOOKS))
            higher = np.median(target, axis=1) > np.median(source, axis=1)
            words = [LOOKS[look][int(higher[look])] for look in np.argsort(-sizes) if sizes[look] >= NOTABLE_LOOK]
        return f"different in look ({joined(words)})" if words else "different in content or style"


def held_out_size(source: Matrix, target: Matrix, tests: int, rng: np.random.Generator) -> float:
    """The effect size along the gap between the domains' means, found on half of the rows and judged on the rest."""
    halves = [np.array_split(rng.permutation(part.shape[0]), 2) for part in (source, target)]
    means = [
        np.asarray(part[rows[0]].mean(axis=0)).ravel() for part, rows in zip((source, target), halves, strict=True)
    ]
    scores = [
        (part[rows[1]] @ (means[1] - means[0]))[None] for part, rows in zip((source, target), halves, strict=True)
    ]
    return round(float(effect_sizes(*quantile_counts(*scores), tests)[0]), 3)


def _marking_words(column: NgramColumn, *features: Matrix) -> tuple[list[list[str]], Histogram | None]:
    """The target's words and the source's, most telling first, and the shares of rows that use them."""
    rows = np.array([[part.shape[0]] for part in features])
    uses = np.array([np.bincount(sparse.csr_array(part).indices, minlength=column.width) for part in features])
    source, target = (uses + 0.5) / (rows + 1)
    pooled = (uses.sum(axis=0) + 0.5) / (rows.sum() + 1)
    deviations = np.abs(target - source) / np.sqrt(pooled * (1 - pooled) * (1 / rows).sum())
    # Where words are not spaced, a pair of characters is the nearest thing to one.
    is_word = np.array([not is_unspaced(token) for token in column.tokens], dtype=bool) & (not column.by_letters)
    is_unspaced_pair = ~is_word[column.pairs // len(column.tokens)] & ~is_word[column.pairs % len(column.tokens)]
    is_word = np.concatenate([is_word, is_unspaced_pair])
    odds = np.log(target / source)
    is_real = deviations > -special.ndtri(FALSE_ALARMS / max(is_word.sum(), 1))
    telling = np.abs(target - source) * odds * (is_word & is_real & (np.abs(odds) > np.log(MARKING_RATIO)))
    sides = [[at for at in np.argsort(-sign * telling)[:MARKING_WORDS] if sign * telling[at] > 0] for sign in (1, -1)]
    marks = [[printable(column.term(position)) for position in side] for side in sides]
    if not (shown := sides[0] + sides[1]):
        return marks, None
    shares = (shown_shares(counts[shown], int(count)) for counts, count in zip(uses, rows[:, 0], strict=True))
    return marks, Histogram((*marks[0], *marks[1]), (), *shares)


def _looks(cells: pd.Series) -> Array:
    """A row for each of brightness, contrast and colourfulness, and a column an image."""
    pictures = filter(None, (open_picture(cell, 32) for cell in cells.dropna()))
    pixels = (np.asarray(picture, dtype=float) for picture in pictures)
    return np.array([(rgb.mean(), rgb.mean(axis=2).std(), np.ptp(rgb, axis=2).mean()) for rgb in pixels]).T
