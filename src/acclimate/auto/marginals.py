"""Each column's distribution, as a few bins of sorted values that show no single row."""

import numpy as np
from scipy import special

from acclimate.core.records import record
from acclimate.core.types import Array
from acclimate.encode.columns import MIN_GROUP

#: Up to `NARROW` columns get the first number of bins each, and more get the second.
NARROW, BINS = 256, (48, 16)


@record("marginals")
class Marginals:
    """A row for each column, and a column for each bin. A bin is empty or has at least MIN_GROUP rows."""

    counts: Array
    #: The bin's mean, or the value that most of its rows share.
    values: Array
    #: The bin's standard deviation, or zero for a shared value.
    spreads: Array
    #: Whether each column holds whole numbers only.
    whole: Array

    @classmethod
    def of(cls, X: Array) -> "Marginals":
        ordered = np.sort(X.T, axis=1)
        edges = _edges(ordered, BINS[X.shape[1] > NARROW])
        starts, counts = edges[:, :-1], np.diff(edges, axis=1)
        used = counts > 0
        flat, firsts, sizes = ordered.ravel(), (starts + len(X) * np.arange(len(ordered))[:, None])[used], counts[used]
        means = (np.add.reduceat(flat, firsts, dtype=np.float64) / sizes).astype(X.dtype)
        squares = np.add.reduceat(np.square(flat - np.repeat(means, sizes), dtype=np.float64), firsts)
        lower, upper = flat[firsts + sizes // 5], flat[firsts + sizes - 1 - sizes // 5]
        values, spreads = np.zeros((2, *counts.shape), dtype=X.dtype)
        values[used] = np.where(lower == upper, lower, means)
        spreads[used] = np.where(lower == upper, 0, np.sqrt(squares / sizes))
        return cls(counts.astype(np.uint16), values, spreads, (ordered == np.round(ordered)).all(axis=1))

    def sorted_values(self, column: int) -> Array:
        """As many values as there were rows, spread evenly within each bin."""
        counts, values, spreads = self._bins(column)
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        reach = np.minimum(np.sqrt(3) * spreads, np.minimum(gaps[:-1], gaps[1:]))
        bins = np.repeat(np.arange(len(counts)), counts)
        place = (np.arange(len(bins)) - (np.cumsum(counts) - counts)[bins] + 0.5) / counts[bins]
        spread = np.sort(values[bins] + reach[bins] * (2 * place - 1))
        return np.round(spread) if self.whole[column] else spread

    def scores(self, columns: Array) -> Array:
        """Values, a row for each column, on a scale that makes each column about standard normal."""
        ends = np.cumsum(self.counts, axis=1, dtype=np.float64)
        normal = special.ndtri((ends - self.counts / 2) / ends[:, -1:])
        scores = np.empty(columns.shape, dtype=np.float32)
        for column, used in enumerate(self.counts > 0):
            scores[column] = np.interp(columns[column], self.values[column, used], normal[column, used])
        return scores

    def _bins(self, column: int) -> tuple[Array, Array, Array]:
        used = self.counts[column] > 0
        values, spreads = (part[column, used].astype(np.float64) for part in (self.values, self.spreads))
        return self.counts[column, used].astype(np.intp), values, spreads


def _edges(ordered: Array, bins: int) -> Array:
    """Where each bin of each sorted column starts, and the last ends. Bins are finer in the tails, and split no tie."""
    rows = ordered.shape[1]
    furthest = min(-special.ndtri(min(MIN_GROUP / rows, 0.5)), 3.0)
    wanted = np.round(rows * special.ndtr(np.linspace(-furthest, furthest, bins - 1))).astype(np.intp).clip(0, rows - 1)
    low, high = (
        np.array([column.searchsorted(column[wanted], side) for column in ordered]) for side in ("left", "right")
    )
    edges = np.zeros((len(ordered), bins + 1), dtype=np.intp)
    edges[:, -1] = rows
    for at, cuts in enumerate(np.where(wanted - low <= high - wanted, low, high).T, start=1):
        edges[:, at] = np.where(np.minimum(cuts - edges[:, at - 1], rows - cuts) >= MIN_GROUP, cuts, edges[:, at - 1])
    return edges
