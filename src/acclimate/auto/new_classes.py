"""Whether the target holds a class that the source lacks, and the chance that a row is of none of its classes.

Any shift moves rows away from the source, so distance alone proves nothing. A new class is a surplus cluster: the
known classes are all found again, and some rows lie apart from them as they lie apart from each other. The limits
below were set for few false alarms on real shifts; docs/benchmarks.md gives both rates.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from acclimate.core.problem import Problem
from acclimate.core.steps import Affine, Blend, Clip, Log, Softmax, Step
from acclimate.core.types import Array, Matrix
from acclimate.distances.kernels import nearest, squared_distances
from acclimate.encode.scaling import principal_projection, standardizer
from acclimate.shallow.discriminant import nearness
from acclimate.shallow.graphs import mean_graph
from acclimate.shallow.linalg import class_means
from acclimate.shallow.subclasses import clusters_of, subclasses_of
from acclimate.shallow.tracking import ROOT_COLUMNS, root_view

ROWS, COMPONENTS, FEWEST_ROWS, CLUSTER_ROWS = 1500, 64, 30, 8
#: Nothing is claimed unless the nearest centre removes this part of a guess's errors on the source, ...
LEAST_SKILL = 0.7
#: ... and the target keeps this part of the source's gap between classes, and its classes moved less than this part.
LEAST_CLARITY, MOST_RISE = 0.5, 0.6
#: A cluster is far if it is this part of a gap further from the source's classes than they are from their own rows.
FAR = 0.5
#: It is new if it is also this far from known clusters, as a part of their distance, and has few known neighbours.
APART, PURITY = 0.7, 0.75
LEAST_SHARE = 0.03
#: Once one is found, clusters that are this far and lie apart join it. If those hold this share, all so far do.
OFF, LARGE_SHARE = 0.3, 0.2
#: A single row is unknown if it is further out than this share of the target, with a margin.
FAMILIAR, MARGIN, STEEPNESS = 0.995, 1.5, 8.0


@dataclass(frozen=True)
class NewClass:
    #: From described rows to one column: the chance that a row belongs to the surplus clusters.
    step: Step
    share: float


class _Known:
    """The source's classes, each as a few centres."""

    def __init__(self, X: Array, y: Array, rng: np.random.Generator) -> None:
        y = np.unique(y, return_inverse=True)[1]
        cluster, owners = subclasses_of(X, y, int(np.clip(128 // (y.max() + 1), 1, 6)), 10, rng)
        self.centres, sizes = class_means(X, cluster, np.ones(len(y)), len(owners))
        self._starts = np.searchsorted(owners, np.unique(owners))
        # A row is nearer to a mean that it is part of.
        distances = self.distances(X, np.where(cluster[:, None] == np.arange(len(sizes)), sizes / (sizes - 0.999), 1))
        self.skill = 1 - (distances.argmin(axis=1) != y).mean() / max(1 - np.bincount(y).max() / len(y), 1e-9)
        own = distances[np.arange(len(y)), y]
        #: For each class, the distance that most of its rows stay within.
        self.usual = np.array([np.quantile(own[y == label], 0.75) for label in range(y.max() + 1)])
        distances[np.arange(len(y)), y] = np.inf
        #: How much further a row is from the nearest other class than from its own.
        self.gap = float(np.median(distances.min(axis=1) - own))

    def distances(self, X: Array, factors: Array | float = 1.0) -> Array:
        """From each row to each class."""
        return np.minimum.reduceat(_distances(X, self.centres) * factors, self._starts, axis=1)

    def aligned(self, X: Array, cluster: Array) -> Array:
        """The rows less the offset that brings most of them nearest to the classes. A new class has no say in it."""
        tried = []
        for offset in (np.zeros(X.shape[1]), X.mean(axis=0) - self.centres.mean(axis=0)):
            for _ in range(4):
                closest, squares = (part[:, 0] for part in nearest(X - offset, self.centres, 1))
                tried.append((np.median(squares), offset))
                level = (np.bincount(cluster, np.sqrt(squares)) / np.bincount(cluster))[cluster]
                near = level <= np.median(level)
                offset = (X[near] - self.centres[closest[near]]).mean(axis=0)
        return X - min(tried, key=lambda each: each[0])[1]


def _distances(X: Array, centres: Array) -> Array:
    return np.sqrt(np.maximum(squared_distances(X, centres), 0))


def find_new_class(problem: Problem) -> NewClass | None:
    """None if there is no sign of one, or if the classes are too blurred to tell."""
    if problem.is_regression or min(len(problem.y), problem.X_target.shape[0]) < FEWEST_ROWS:
        return None
    if not problem.class_shares()[problem.y_labelled].all():  # The target's labels have named it.
        return None
    problem, rng = problem.without_labels().sampled(ROWS, ROWS), problem.rng()
    is_wide = problem.X.shape[1] >= ROOT_COLUMNS and (sparse.issparse(problem.X) or not problem.is_table)
    view = root_view(problem) if is_wide or sparse.issparse(problem.X) else standardizer(problem.X)
    problem = problem.mapped(view)
    if sparse.issparse(problem.X) or problem.X.shape[1] > COMPONENTS:
        projection = principal_projection(problem.X, problem.X_target, COMPONENTS, rng)
        view, problem = view.then(projection), problem.mapped(projection)
    X, known = problem.X_target.astype(np.float64), _Known(problem.X.astype(np.float64), problem.y, rng)
    if len(known.usual) < 2 or known.skill < LEAST_SKILL or known.gap <= 0:
        return None
    cluster = clusters_of(X, min(3 * len(known.usual) + 4, 96), max(CLUSTER_ROWS, len(X) // 100), rng)
    centres, sizes = class_means(X, cluster, np.ones(len(X)), cluster.max() + 1)
    is_new = _surplus(known, known.aligned(X, cluster), cluster)
    if not is_new.any() or (not is_wide and _are_stretched_tail(X, cluster, is_new)):
        return None
    variance = max(float(((X - centres[cluster]) ** 2).mean()), 1e-12)
    chances = nearness(centres, variance, np.log(sizes)).then(Softmax(), Affine(1.0 * is_new[:, None]))
    return NewClass(view.then(chances), float(is_new[cluster].mean()))


def _surplus(known: _Known, X: Array, cluster: Array) -> Array:
    """Whether each cluster is of a new class."""
    count, ones = cluster.max() + 1, np.ones(len(X))
    levels, sizes = class_means(known.distances(X), cluster, ones, count)
    level, label = levels.min(axis=1), levels.argmin(axis=1)
    # A class's core is the nearest of the clusters that are nearest to it.
    cores = np.array([np.flatnonzero(label == each)[level[label == each].argmin()] for each in np.unique(label)])
    gap = np.median(np.sort(levels, axis=1)[cores, 1] - level[cores])
    rise = np.median(level[cores] - known.usual[label[cores]])
    if len(cores) < 2 or gap < LEAST_CLARITY * known.gap or rise > MOST_RISE * known.gap:
        return np.zeros(count, dtype=bool)
    expected = known.usual + max(rise, 0)
    expected[label[cores]] = np.maximum(expected[label[cores]], level[cores])
    is_far = level > expected[label] + FAR * gap

    between = class_means(_distances(X, class_means(X, cluster, ones, count)[0]), cluster, ones, count)[0]
    between -= (np.diag(between) * sizes / (sizes - 1))[:, None]
    np.fill_diagonal(between, np.inf)
    is_apart = between[:, ~is_far].min(axis=1) > APART * np.median(between[cores][:, cores].min(axis=1))
    graph = mean_graph(X, 10)
    is_pure = np.bincount(cluster, graph @ is_far[cluster]) / sizes > PURITY
    if sizes @ (is_far & is_apart & is_pure) < LEAST_SHARE * len(X):
        return np.zeros(count, dtype=bool)
    is_off = level > expected[label] + OFF * gap
    is_off &= np.bincount(cluster, graph @ is_off[cluster]) / sizes > PURITY  # Not the fringe of a known class.
    return is_off if sizes @ (is_off & is_apart) >= LARGE_SHARE * len(X) else is_off & is_apart


def _are_stretched_tail(X: Array, cluster: Array, is_new: Array) -> bool:
    """Whether the surplus rows run on from the rest with no dip between, as the tail of a stretched class does."""
    new = is_new[cluster]
    centres = class_means(X, cluster, np.ones(len(X)), len(is_new))[0]
    closest = _distances(X[new].mean(axis=0, keepdims=True), centres)[0]
    neighbour = cluster == np.where(is_new, np.inf, closest).argmin()
    places = X @ (X[new].mean(axis=0) - X[neighbour].mean(axis=0))
    start, end = places[neighbour].mean(), np.median(places[new])
    between, far = (np.sum(np.abs((places - start) / (end - start) - at) < 0.25) for at in (0.5, 1))
    return bool(between >= far)


def unknown_step(new_class: Step | None, novelty: Step, rows: Matrix) -> Step:
    """From encoded rows to the chance of an unknown class: the one found, or one whose rows are yet to come.

    `novelty` exceeds 1 for a row unlike the source's. Under a shift many are, so the target's `rows` set the limit.
    """
    usual = novelty(rows)[:, 0]
    usual = usual if new_class is None else usual[new_class(rows)[:, 0] < 0.5]
    limit = MARGIN * max(float(np.quantile(usual, FAMILIAR)) if len(usual) else 1.0, 1.0)
    odds = Affine(np.array([[0, STEEPNESS]]), np.array([0, -STEEPNESS * np.log(limit)]))
    strange = novelty.then(Log(), odds, Softmax(), Affine(np.array([[0.0], [1.0]])))
    if new_class is None:
        return strange
    return Blend((new_class, strange), np.ones(2)).then(Clip(np.zeros(1), np.ones(1)))
