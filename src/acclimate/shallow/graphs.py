"""Sparse nearest-neighbour graphs."""

import numpy as np
from scipy import sparse

from acclimate.core.types import Array, Matrix
from acclimate.distances.kernels import nearest


def neighbour_edges(X: Array, count: int) -> tuple[Array, Array, Array]:
    """From each row to its `count` nearest other rows: the starts, the ends and the squared lengths."""
    positions, squares = nearest(X, X, count + 1)
    starts = np.arange(len(X))[:, None]
    others = positions != starts
    others &= others.cumsum(axis=1) <= count  # A row with many copies may not be among its own nearest.
    return np.broadcast_to(starts, others.shape)[others], positions[others], squares[others]


def mean_graph(X: Array, count: int) -> Matrix:
    """Each row's weights, summing to 1, over the rows nearest to it and those to which it is nearest."""
    starts, ends, _ = neighbour_edges(X.astype(np.float32, copy=False), count)
    graph = sparse.csr_array((np.ones(len(starts), dtype=np.float32), (starts, ends)), shape=(len(X), len(X)))
    graph = graph + graph.T
    return sparse.csr_array(sparse.diags_array(1 / graph.sum(axis=1)) @ graph)


def normalised_graph(X: Array, count: int) -> Matrix:
    """`D^(-1/2) W D^(-1/2)`, where `W` joins unit rows to their nearest neighbours, weighted by their cosines."""
    starts, ends, squares = neighbour_edges(X, count)
    graph = sparse.csr_array((np.maximum(1 - squares / 2, 1e-6), (starts, ends)), shape=(len(X), len(X)))
    graph = graph.maximum(graph.T)
    scale = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    return sparse.csr_array(scale @ graph @ scale)


def propagated(graph: Matrix, seeds: Array, reach: float = 0.8, steps: int = 20) -> Array:
    """Label spreading: scores that stay near their seeds and vary little along a normalised graph's edges."""
    scores = seeds
    for _ in range(steps):
        scores = reach * (graph @ scores) + (1 - reach) * seeds
    return scores
