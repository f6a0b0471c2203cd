"""Arithmetic on boxes, each a row of xmin, ymin, xmax and ymax."""

import numpy as np

from acclimate.core.types import Array

TINY = 1e-9


def sides(boxes: Array) -> Array:
    return np.maximum(boxes[:, 2:] - boxes[:, :2], TINY)


def centred(boxes: Array) -> Array:
    """As the centre and the sides."""
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, sides(boxes)])


def cornered(boxes: Array) -> Array:
    """Undoes `centred`."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def enlarged(boxes: Array, factor: float) -> Array:
    return cornered(centred(boxes) * (1, 1, factor, factor))


def shared_areas(first: Array, second: Array) -> Array:
    low, high = np.maximum(first[:, None, :2], second[:, :2]), np.minimum(first[:, None, 2:], second[:, 2:])
    return (high - low).clip(0).prod(2)


def overlaps(first: Array, second: Array) -> Array:
    """Each pair's intersection over union."""
    shared = shared_areas(first, second)
    return shared / (sides(first).prod(1)[:, None] + sides(second).prod(1) - shared)


def best_overlaps(boxes: Array, others: Array) -> tuple[Array, Array]:
    """Each box's greatest overlap with one of the others, and which that is. With no others, 0 and 0."""
    table = overlaps(boxes, others) if len(others) else np.zeros((len(boxes), 1))
    return table.max(1), table.argmax(1)


def mostly_within(boxes: Array, regions: Array) -> Array:
    return (2 * shared_areas(boxes, regions) > sides(boxes).prod(1)[:, None]).any(1)


def without_duplicates(boxes: Array, scores: Array, classes: Array, overlap: float = 0.5) -> Array:
    """Non-maximum suppression within each class: the positions that are kept, the best first."""
    kept, left = [], np.argsort(-scores, kind="stable")
    while len(left):
        best, left = left[0], left[1:]
        kept.append(best)
        left = left[(classes[left] != classes[best]) | (overlaps(boxes[[best]], boxes[left])[0] <= overlap)]
    return np.array(kept, dtype=int)


def offsets(boxes: Array, wanted: Array) -> Array:
    """R-CNN's: the centre's move as a share of the sides, and the logarithm of their growth."""
    boxes, wanted = centred(boxes), centred(wanted)
    return np.hstack([(wanted[:, :2] - boxes[:, :2]) / boxes[:, 2:], np.log(wanted[:, 2:] / boxes[:, 2:])])


def moved(boxes: Array, by: Array) -> Array:
    """Applies `offsets`."""
    boxes = centred(boxes)
    return cornered(np.hstack([boxes[:, :2] + by[:, :2] * boxes[:, 2:], boxes[:, 2:] * np.exp(by[:, 2:])]))
