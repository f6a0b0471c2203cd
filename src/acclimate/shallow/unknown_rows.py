"""Which target rows seem to be of a class that the source lacks, judged by where they lie."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.cluster import kmeans_plusplus

from acclimate.core.steps import IDENTITY, Step, UnitRows
from acclimate.core.types import Array
from acclimate.distances.kernels import squared_distances
from acclimate.shallow.graphs import propagated
from acclimate.shallow.linalg import class_means
from acclimate.shallow.self_training import neighbour_graph

#: With this many columns, a row's direction says more than its length.
MANY_COLUMNS = 32
#: A class's core is this part of an equal share of the target: its rows nearest to the class.
CORE = 1 / 8
#: However classes overlap, a row is known if it is within this many deviations of the source's usual distance.
DEVIATIONS = 2
#: A class is taken for absent if its core is this part of the way from a good class's core to the other classes.
ABSENT = 1 / 3
ROUNDS, ROWS_A_CLUSTER = 3, 5


class KnownClasses:
    """The source's class centres, and how far from them its rows lie."""

    def __init__(self, X: Array, y: Array, weight: Array, origin: Array) -> None:
        self._origin = origin
        self._placed: Step = UnitRows() if X.shape[1] >= MANY_COLUMNS else IDENTITY
        X, (classes, y) = self._placed(X - origin), np.unique(y, return_inverse=True)
        self._centres = self._placed(class_means(X, y, weight, len(classes))[0])
        own = propagated(neighbour_graph(X, len(classes)), squared_distances(X, self._centres)).min(axis=1)
        usual = pd.Series(own**0.5).groupby(y).median().to_numpy()
        deviation = np.median(np.abs(own**0.5 - usual[y])) / stats.norm.ppf(0.75)
        #: For each class, the squared distance that its own source rows seldom pass.
        self._reach = (usual + DEVIATIONS * deviation) ** 2 + 1e-6

    def unknown_rows(self, X: Array, rng: np.random.Generator, *, all_present: bool) -> Array:
        """Whether each target row seems to be of none of the classes. `all_present` says that each of them has rows.

        Squared distances to the centres are smoothed over neighbouring rows. A shift moves each class by its own
        amount, so a row is measured against its class's core: it is far if its distance is more like the usual one to a
        wrong class than like the core's. Then k-means, in which the far rows get clusters too, settles the boundary.
        """
        X, count = self._placed(X - self._origin), len(self._centres)
        graph = neighbour_graph(X, count)
        squares = propagated(graph, squared_distances(X, self._centres))
        groups, ordered = squares.argmin(axis=1), np.sort(squares, axis=1)
        wrong = np.median(ordered[:, min(1, count - 1)])
        cores = np.sort(squares, axis=0)[: max(2, int(CORE * len(X) / count))].mean(axis=0)
        if not all_present:
            good = np.quantile(cores, 0.25)
            cores = np.where(cores > np.maximum(good + ABSENT * (wrong - good), self._reach), good, cores)
        is_unusual = ordered[:, 0] > self._reach[groups]
        is_far = is_unusual & (ordered[:, 0] > (cores[groups] + wrong) / 2)
        if clusters := min(count, int(is_far.sum()) // ROWS_A_CLUSTER):
            seeds = kmeans_plusplus(X[is_far], clusters, random_state=int(rng.integers(2**31)))[0]
            groups[is_far] = count + squared_distances(X[is_far], seeds).argmin(axis=1)
            anchors, rows = np.concatenate([self._centres, seeds]), np.ones(len(X) + count + clusters)
            for _ in range(ROUNDS):  # Each anchor counts as one row of its cluster, so that none is ever empty.
                members = np.concatenate([groups, np.arange(len(anchors))])
                centres = self._placed(class_means(np.concatenate([X, anchors]), members, rows, len(anchors))[0])
                groups = propagated(graph, squared_distances(X, centres), reach=0.5).argmin(axis=1)
            is_far = is_unusual & (groups >= count)
        return is_far
