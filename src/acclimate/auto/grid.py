"""Whether the columns are the pixels of a small image, as their shape says or as their values show."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from acclimate.core.cells import PHOTOGRAPH_SIDE
from acclimate.core.edges import Edges
from acclimate.core.pixels import SHORTEST_SIDE, Shape, is_image, planar_order, planar_shape
from acclimate.core.problem import Problem
from acclimate.core.types import Array
from acclimate.encode.encoders import Encoder, TableEncoder

EXAMINED_ROWS = 300
#: In an image, neighbours differ by less than this share of what pixels a third of the side apart do,
#: and by no more than this many times as much in one direction as in the other.
SMOOTH, EVEN = 0.6, 3.0


def edges_of(problem: Problem, encoder: Encoder) -> Edges | None:
    if sparse.issparse(problem.X) or len(encoder.representations) > 1:
        return None
    if problem.shape:
        return Edges.of(planar_order(problem.shape), planar_shape(problem.shape)) if is_image(problem.shape) else None
    columns = np.arange(problem.X.shape[1])
    if isinstance(encoder, TableEncoder):
        columns = np.array([encoder.positions[each.name] for each in encoder.columns if each.kind == "number"], int)
    if not SHORTEST_SIDE**2 <= len(columns) <= 3 * PHOTOGRAPH_SIDE**2:
        return None
    rows = problem.sampled(EXAMINED_ROWS, 0).X[:, columns].astype(np.float64)
    rows -= rows.mean(axis=0)
    found = {
        shape: _roughness(rows[:, planar_order(shape)].reshape(-1, *planar_shape(shape)))
        for shape in _shapes(len(columns))
    }
    if not found or found[shape := min(found, key=found.__getitem__)] > SMOOTH:
        return None
    return Edges.of(columns[planar_order(shape)], planar_shape(shape))


def _shapes(values: int) -> Iterator[Shape]:
    for channels in (1, 3):
        for width in range(SHORTEST_SIDE, 2 * PHOTOGRAPH_SIDE):
            height, left = divmod(values, channels * width)
            if not left and is_image((height, width)):
                yield from [(height, width)] if channels == 1 else [(3, height, width), (height, width, 3)]


def _roughness(images: Array) -> float:
    """How much neighbours differ against pixels further apart, in the worse direction. Infinite if it is no image."""
    near, far = np.empty(2), np.empty(2)
    for axis, lines in enumerate((images, images.swapaxes(2, 3))):
        near[axis], second, far[axis] = (
            np.mean((lines[..., apart:] - lines[..., :-apart]) ** 2) for apart in (1, 2, max(lines.shape[3] // 3, 3))
        )
        if not 0 < near[axis] < 0.9 * min(second, far[axis]):
            return np.inf
    return float(near.max() / far.min()) if near.max() <= EVEN * near.min() else np.inf
