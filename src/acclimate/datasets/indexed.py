"""Made-up shifts along a continuous index, after the Circle and Sine data of Wang, He and Katabi (ICML 2020)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from acclimate.core.checks import check_number, check_seed
from acclimate.core.types import Array

RADIUS = 5


@dataclass(frozen=True)
class IndexedShift:
    """Labelled rows from the start of an index, and rows from the rest of it. `y_target` is for scoring only."""

    X: Array
    y: Array
    domain_index: Array
    X_target: Array
    y_target: Array
    target_domain_index: Array


def circle_shift(rows: int = 100, *, random_state: Any = None) -> IndexedShift:
    """30 round clusters of `rows` points along half a circle of radius 5. The label says whether a point is outside it.

    The index is the cluster's number, and the first 6 are the source.
    """
    index, rng = _numbered(30, rows), np.random.default_rng(check_seed(random_state))
    angle = index * np.pi / 29
    X = RADIUS * np.column_stack([np.cos(angle), np.sin(angle)]) + _bounded_noise(len(index), 2, rng)
    return _split(X, np.hypot(*X.T) > RADIUS, index, 6)


def sine_shift(rows: int = 190, *, random_state: Any = None) -> IndexedShift:
    """12 strips of `rows` points along two periods of `sin(3 x)`. The label says whether a point is above the curve.

    The index is the strip's number, and the first 5 are the source.
    """
    index, rng = _numbered(12, rows), np.random.default_rng(check_seed(random_state))
    along, above = (index + rng.random(len(index))) * np.pi / 9, _bounded_noise(len(index), 1, rng)[:, 0]
    return _split(np.column_stack([along, np.sin(3 * along) + above]), above > 0, index, 5)


def _numbered(domains: int, rows: int) -> Array:
    check_number("rows", rows, low=1, high=1e6, whole=True)
    return np.arange(domains).repeat(rows)


def _bounded_noise(rows: int, columns: int, rng: np.random.Generator) -> Array:
    """Standard normal rows, each drawn again until it is shorter than 1."""
    noise, wanted = np.empty((rows, columns)), np.arange(rows)
    while len(wanted):
        noise[wanted] = rng.standard_normal((len(wanted), columns))
        wanted = wanted[np.linalg.norm(noise[wanted], axis=1) >= 1]
    return noise


def _split(X: Array, is_beyond: Array, index: Array, labelled: int) -> IndexedShift:
    y, source = is_beyond.astype(int), index < labelled
    return IndexedShift(X[source], y[source], index[source], X[~source], y[~source], index[~source])
