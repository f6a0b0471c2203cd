"""Which rows each step trains on."""

from dataclasses import dataclass, field

import numpy as np

from acclimate.core.types import Array
from acclimate.deep.plan import Moment

#: A small domain's passes are shuffled this many rows' worth at a time.
SHUFFLED_ROWS = 4096


@dataclass(eq=False)
class Cycle:
    """Full batches of `rows`, in a new order on each pass. A row comes up as often as its weight says.

    A batch depends on the moment alone. Cycles with another `stream` are shuffled independently.
    """

    rows: Array
    size: int
    stream: int
    weight: Array | None = None
    _latest: tuple[tuple[int, ...], Array] | None = field(default=None, init=False)

    def at(self, moment: Moment) -> Array:
        if not len(self.rows):
            return self.rows
        passes = -(-max(SHUFFLED_ROWS, self.size) // len(self.rows))
        run, start = divmod(moment.step * self.size, passes * len(self.rows))
        batch = self._order(moment, run, passes)[start : start + self.size]
        if len(batch) < self.size:
            batch = np.concatenate([batch, self._order(moment, run + 1, passes)[: self.size - len(batch)]])
        return batch

    def _order(self, moment: Moment, run: int, passes: int) -> Array:
        key = (*moment.key, run, 3, self.stream)
        if self._latest is None or self._latest[0] != key:
            rng, count = np.random.default_rng(key), len(self.rows)
            edges = np.cumsum(np.ones(count) if self.weight is None else self.weight)
            marks = (rng.random((passes, 1)) + np.arange(count)) * (edges[-1] / count)
            drawn = np.minimum(edges.searchsorted(marks, "right"), count - 1)
            self._latest = key, self.rows[rng.permuted(drawn, axis=1).ravel()]
        return self._latest[1]


def evened(groups: Array, weight: Array | None = None) -> Array:
    """Weights under which every group, such as a class, is drawn equally often."""
    weight = np.ones(len(groups)) if weight is None else weight
    return weight / np.bincount(groups, weight)[groups]
