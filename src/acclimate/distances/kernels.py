"""Pairwise distances, the Gaussian kernel and nearest neighbours."""

import numpy as np
from array_api_compat import array_namespace

from acclimate.core.checks import to_numpy
from acclimate.core.steps import row_blocks
from acclimate.core.types import Array, Tensor

WIDTH_ROWS = 512


def squared_distances(A: Tensor, B: Tensor) -> Tensor:
    """Between every row of `A` and every row of `B`; any leading axes are batches. Centre far-off rows first."""
    squares = A @ (-2 * B).mT
    lengths = _squared_lengths(A)
    squares += lengths[..., :, None]
    squares += (lengths if B is A else _squared_lengths(B))[..., None, :]
    return floored(squares, 0)


def _squared_lengths(A: Tensor) -> Tensor:
    return np.einsum("...j,...j->...", A, A) if isinstance(A, np.ndarray) else (A * A).sum(-1)


def floored(scratch: Tensor, low: float) -> Tensor:
    """Values raised to at least `low`. The argument may be overwritten."""
    return np.maximum(scratch, low, out=scratch) if isinstance(scratch, np.ndarray) else scratch.clamp_min(low)


def exponential(scratch: Tensor) -> Tensor:
    """`exp` of each value. The argument is overwritten."""
    return np.exp(scratch, out=scratch) if isinstance(scratch, np.ndarray) else scratch.exp_()


def gaussian_kernel(A: Tensor, B: Tensor, width: float) -> Tensor:
    """`exp(-|a - b|^2 / (2 width^2))` for every pair of rows."""
    origin = array_namespace(B).mean(B, axis=-2, keepdims=True)
    squares = squared_distances(A - origin, B - origin)
    squares *= -0.5 / float(width) ** 2
    return exponential(squares)


def median_width(*samples: Tensor) -> float:
    """The median distance between distinct rows of the pooled samples, from evenly spaced rows of each."""
    pooled = np.concatenate([to_numpy(X[:: -(-X.shape[0] // WIDTH_ROWS)]) for X in samples])
    pooled = pooled - pooled.mean(axis=0)
    # Rounding leaves equal rows slightly apart, by an amount that grows with their length.
    noise = 100 * np.finfo(pooled.dtype).eps * np.einsum("ij,ij->i", pooled, pooled)
    squares = squared_distances(pooled, pooled)
    apart = squares[np.triu(squares > noise, 1)]
    return float(np.partition(apart, len(apart) // 2)[len(apart) // 2]) ** 0.5 if len(apart) else 1.0


def nearest(queries: Array, references: Array, count: int) -> tuple[Array, Array]:
    """Positions and squared distances of each query's `count` nearest references, nearest first."""
    count = min(count, len(references))
    positions = np.empty((len(queries), count), dtype=np.intp)
    squares = np.empty((len(queries), count), dtype=queries.dtype)
    scaled, lengths = np.ascontiguousarray(-2 * references.T), np.einsum("ij,ij->i", references, references)
    for rows in row_blocks(len(queries), len(references)):
        block = queries[rows] @ scaled
        block += lengths
        found = block.argmin(axis=1)[:, None] if count == 1 else block.argpartition(count - 1, axis=1)[:, :count]
        values = np.take_along_axis(block, found, axis=1)
        order = values.argsort(axis=1)
        positions[rows], squares[rows] = (np.take_along_axis(part, order, axis=1) for part in (found, values))
    return positions, np.maximum(squares + np.einsum("ij,ij->i", queries, queries)[:, None], 0)
