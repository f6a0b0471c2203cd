"""Cutting a continuous index into stretches, each of which can be treated as a domain."""

import numpy as np

from acclimate.core.types import Array


def stretches(index: Array, most: int, fewest_rows: int) -> Array:
    """Each row's stretch, numbered along the index. Rows with one value stay together.

    Each value is a stretch if there are no more than `most`; otherwise they are of about equal size. One with fewer
    than `fewest_rows` rows joins the next.
    """
    _, values, counts = np.unique(index, return_inverse=True, return_counts=True)
    most_equal = min(most, max(len(index) // fewest_rows, 1))
    groups = np.arange(len(counts)) if len(counts) <= most else (counts.cumsum() - counts) * most_equal // len(index)
    numbers, number, held = [], 0, 0
    for size in np.bincount(groups, counts):
        numbers.append(number)
        number, held = (number + 1, 0) if held + size >= fewest_rows else (number, held + size)
    return np.minimum(numbers, max(number - 1, 0))[groups][values]


def distance_beyond(index: Array, known: Array) -> Array:
    """How far each value is from the nearest of the `known` ones."""
    known = np.unique(known)
    after = np.minimum(known.searchsorted(index), len(known) - 1)
    return np.minimum(abs(index - known[after]), abs(index - known[np.maximum(after - 1, 0)]))
