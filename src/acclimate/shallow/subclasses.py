"""Splitting each class into a few clusters."""

import numpy as np

from acclimate.core.types import Array
from acclimate.distances.kernels import nearest
from acclimate.shallow.linalg import class_means
from acclimate.shallow.nystrom import group_centres

ROUNDS = 6


def clusters_of(points: Array, count: int, fewest: int, rng: np.random.Generator) -> Array:
    """Each row's number among up to `count` k-means clusters. Unless there is only one, each has `fewest` rows."""
    if min(count, len(points) // fewest) < 2:
        return np.zeros(len(points), dtype=np.intp)
    centres = group_centres(points, min(count, len(points) // fewest), rng)
    for _ in range(ROUNDS):
        cluster = nearest(points, centres.astype(points.dtype), 1)[0][:, 0]
        centres, sizes = class_means(points, cluster, np.ones(len(points)), len(centres))
        centres = centres[sizes >= min(fewest, sizes.max())]
    # The rows of small clusters join the nearest large one, which can only grow.
    large = np.flatnonzero(sizes >= min(fewest, sizes.max()))
    joined = nearest(points, centres.astype(points.dtype), 1)[0][:, 0]
    return np.where(np.isin(cluster, large), np.searchsorted(large, cluster), joined)


def subclasses_of(points: Array, y: Array, count: int, fewest: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each row's cluster, with up to `count` in each class, and each cluster's class."""
    cluster, owners = np.empty(len(y), dtype=np.intp), list[int]()
    for label in np.unique(y).tolist():
        rows = np.flatnonzero(y == label)
        own = clusters_of(points[rows], count, fewest, rng)
        cluster[rows] = len(owners) + own
        owners += [label] * (own.max() + 1)
    return cluster, np.array(owners)
