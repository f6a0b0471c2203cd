"""Classes as Gaussian clusters that can follow a drift, a batch at a time, with no memory of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse, special

from acclimate.core.problem import Problem, Solution
from acclimate.core.records import record
from acclimate.core.steps import Affine, Rescale, SignedRoot, Softmax, Step, UnitRows
from acclimate.core.types import Array, Matrix
from acclimate.encode.columns import MIN_GROUP
from acclimate.encode.scaling import principal_projection, standardizer
from acclimate.shallow.discriminant import Scatter
from acclimate.shallow.folds import held_out_outputs, source_folds
from acclimate.shallow.graphs import mean_graph, propagated
from acclimate.shallow.mlls import likeliest_shares
from acclimate.shallow.stretches import stretches
from acclimate.shallow.subclasses import subclasses_of

SOURCE_ROWS, BATCH_ROWS, MOST_PERIODS, PERIOD_ROWS = 4000, 1500, 30, 40
#: The principal components kept: more if the target is yet to be seen, since it may vary where the source hardly does.
COMPONENTS, BLIND_COMPONENTS = 32, 128
#: From this many columns, the rows' signed roots at unit length are tried too, which a change of gain moves less.
ROOT_COLUMNS = 20
#: A class is split into clusters of at least so many rows if rows are wide, or if that removes this share of errors.
CLUSTERS, CLUSTER_ROWS, FEWER_ERRORS, MOST_CLUSTERS = 4, 10, 0.2, 256
SHRINKAGE, ROUNDS, NEIGHBOURS, SMOOTHING = 0.2, 5, 10, 0.5
#: A cluster's last place counts as this many rows of a batch.
INERTIA = 5.0
#: An account of a batch other than "the classes moved a little" must raise the log likelihood by this much a row.
MARGIN = 0.03
#: Unlabelled rows can show where classes went only if these form clusters: from this skill, in full at the second.
CLUSTERED = (0.65, 0.8)


@record("class_map")
class ClassMap:
    """Clusters that share a covariance. Each belongs to one class, and is the mean of at least MIN_GROUP rows."""

    centres: Array
    #: A row for each cluster, with a 1 in its class's column.
    membership: Array
    shares: Array
    within: Array

    @classmethod
    def of(cls, problem: Problem, clusters: int) -> "ClassMap":
        problem = problem.with_source_rows(np.flatnonzero(np.bincount(problem.y)[problem.y] >= MIN_GROUP))
        cluster, owners = subclasses_of(problem.X, problem.y, clusters, CLUSTER_ROWS, problem.rng())
        scatter = Scatter.of(problem.X, cluster, problem.weight, len(owners))
        shares = scatter.totals / scatter.totals.sum()
        return cls(scatter.means, np.eye(problem.n_classes)[owners], shares, scatter.within(0.0))

    @property
    def covariance(self) -> Array:
        sphere = (SHRINKAGE * np.trace(self.within) / len(self.within) + 1e-9) * np.eye(len(self.within))
        return (1 - SHRINKAGE) * self.within + sphere

    @property
    def step(self) -> Step:
        return _log_odds(self.centres, self.shares, self.covariance).then(Softmax(), Affine(self.membership))

    def followed(self, X: Array, labelled: Array, y: Array, shares: Array, remembered: float = 0.0) -> "ClassMap":
        """The clusters moved onto a batch, of which some rows may have labels. They are expected in these `shares`.

        The present places count as `remembered` rows. With none, the likeliest of four accounts is taken: the classes
        moved a little, they also changed their shares, they moved with the mean, or only their shares changed.
        """
        allowed = np.ones((len(X), len(self.centres)), dtype=bool)
        allowed[labelled] = self.membership[:, y].T > 0
        allowed |= ~allowed.any(axis=1, keepdims=True)  # A class that has no cluster.
        start = replace(self, shares=self.shares if remembered else shares)
        if 0 < len(labelled) < len(X):
            start = start._fitted(X[labelled], allowed[labelled], remembered)
        neighbours = min(len(X) // len(self.centres), NEIGHBOURS)
        graph = mean_graph(X, neighbours) if len(labelled) < len(X) and neighbours >= 2 else None
        if remembered:
            return start._fitted(X, allowed, remembered, graph)
        chances = Softmax()(start._allowed_odds(X, allowed))
        in_place = replace(start, shares=start._by_class(likeliest_shares(chances, start.shares, 1.0)))
        offset = replace(start, centres=start.centres + X.mean(axis=0) - start.shares @ start.centres)
        accounts = [*(each._fitted(X, allowed, 0.0, graph) for each in (start, in_place, offset)), in_place]
        # A number fitted freely to the batch flatters its likelihood by half a unit. These are held back, so by less.
        fitted = (self.centres.size + self.within.size / 4) / len(X) / 4
        credit = np.array([0, 0, -MARGIN, MARGIN + fitted])
        return accounts[int(np.argmax([each.likelihood(X, allowed) for each in accounts] + credit))]

    def _by_class(self, shares: Array) -> Array:
        """Each class's total of `shares`, split among its clusters as it is now."""
        same = self.membership @ self.membership.T
        return self.shares * (same @ shares) / (same @ self.shares)

    def _fitted(self, X: Array, allowed: Array, remembered: float, graph: Matrix | None = None) -> "ClassMap":
        """Expectation-maximisation that stays near the start. Neighbours on the `graph` tend to share a cluster."""
        fit, rows, products = self, len(X), X.T @ X
        inertia, kept = INERTIA + remembered * self.shares, max(0.5, remembered / (remembered + rows))
        for _ in range(ROUNDS):
            chances = Softmax()(fit._allowed_odds(X, allowed))
            if graph is not None:
                chances = propagated(graph, chances, SMOOTHING, 10) * allowed
                chances /= chances.sum(axis=1, keepdims=True)
            totals, sums = chances.sum(axis=0), chances.T @ X
            # A cluster with too few rows only moves as all do, which also keeps single rows out of the model.
            common = (sums.sum(axis=0) - totals @ self.centres) / (rows + remembered) * (rows >= MIN_GROUP)
            seen = totals >= MIN_GROUP
            centres = seen[:, None] * sums + inertia[:, None] * (self.centres + common)
            centres /= (seen * totals + inertia)[:, None]
            within = (products - centres.T @ sums - sums.T @ centres + centres.T @ (centres * totals[:, None])) / rows
            own = (1 - kept) * min(rows / len(within), 1) * (rows >= MIN_GROUP)
            shares = kept * self.shares + (1 - kept) * totals / rows
            fit = ClassMap(centres, self.membership, shares, (1 - own) * self.within + own * within)
        return fit

    def likelihood(self, X: Array, allowed: Array | bool = True) -> float:
        """The mean log likelihood of a row, less a constant."""
        covariance = self.covariance
        spread = np.trace(linalg.solve(covariance, X.T @ X, assume_a="pos")) / len(X) + np.linalg.slogdet(covariance)[1]
        return float(special.logsumexp(self._allowed_odds(X, allowed), axis=1).mean() - spread / 2)

    def _allowed_odds(self, X: Array, allowed: Array | bool) -> Array:
        return np.where(allowed, _log_odds(self.centres, self.shares, self.covariance)(X), -np.inf)


def _log_odds(centres: Array, shares: Array, covariance: Array) -> Affine:
    directions = linalg.solve(covariance, centres.T, assume_a="pos")
    return Affine(directions, np.log(shares + 1e-9) - np.einsum("ij,ji->i", centres, directions) / 2)


def periods_of(index: Array, classes: int) -> list[Array]:
    """The rows of each period, in the index's order. A period has enough rows to show where the classes are."""
    numbers = stretches(index, MOST_PERIODS, max(min(20 * classes, 200), 5 * classes, PERIOD_ROWS))
    return [np.flatnonzero(numbers == number) for number in range(numbers.max() + 1)]


def by_resemblance(maps: Sequence[ClassMap], prior: Array) -> Step:
    """A column for each map: the chance that a row comes from its domain."""
    within = np.mean([each.covariance for each in maps], axis=0)
    shares = np.concatenate([each.shares * weight for each, weight in zip(maps, prior, strict=True)])
    domains = np.repeat(np.eye(len(maps)), [len(each.shares) for each in maps], axis=0)
    return _log_odds(np.concatenate([each.centres for each in maps]), shares, within).then(Softmax(), Affine(domains))


@dataclass(frozen=True)
class Survey:
    """The source's classes, in the few columns in which they will be followed."""

    view: Step
    classes: ClassMap
    #: The accuracy on held-out source rows, and the part of a guess's errors that this removes.
    score: float
    skill: float

    @classmethod
    def of(cls, problem: Problem) -> "Survey | None":
        """None if no class has enough rows."""
        problem = problem.sampled(SOURCE_ROWS, SOURCE_ROWS)
        if np.bincount(problem.y).max() < 2 * MIN_GROUP:
            return None
        plain = cls._in_view(problem, standardizer(problem.X, problem.X_target))
        if problem.X.shape[1] < ROOT_COLUMNS:
            return plain
        rooted = cls._in_view(problem, root_view(problem))
        return rooted if rooted.skill > plain.skill - 0.03 else plain

    @classmethod
    def _in_view(cls, problem: Problem, view: Step) -> "Survey":
        seen = problem.mapped(view)
        most = np.clip(problem.n_classes, COMPONENTS, BLIND_COMPONENTS) if seen.X_target.shape[0] else BLIND_COMPONENTS
        most = int(min(most, len(seen.y) // MIN_GROUP))
        if sparse.issparse(seen.X) or seen.X.shape[1] > most:
            projection = principal_projection(seen.X, seen.X_target, most, seen.rng())
            view, seen = view.then(projection), seen.mapped(projection)
        seen = replace(seen, X=seen.X.astype(np.float64))

        def error(clusters: int) -> float:
            outputs = held_out_outputs(lambda part: Solution(ClassMap.of(part, clusters).step), seen, folds)
            return float(np.average(outputs.argmax(axis=1) != seen.y, weights=seen.weight))

        folds, many = _folds(seen), int(np.clip(MOST_CLUSTERS // seen.n_classes, 1, CLUSTERS))
        one, several = error(1), error(many)
        splits = several < (1 - FEWER_ERRORS) * one - 0.003 or problem.X.shape[1] >= ROOT_COLUMNS
        clusters, least = (many, several) if splits else (1, one)
        return cls(view, ClassMap.of(seen, clusters), 1 - least, 1 - least / max(1 - seen.class_shares().max(), 1e-9))

    @property
    def is_clustered(self) -> float:
        return float(np.interp(self.skill, CLUSTERED, (0, 1)))


def _folds(problem: Problem) -> Array:
    """Folds that each leave the largest class enough rows, even if most of them are copies."""
    folds = source_folds(problem, 3)
    largest = problem.y == np.bincount(problem.y).argmax()
    if largest.sum() - np.bincount(folds[largest]).max() < MIN_GROUP:
        folds[largest] = np.arange(largest.sum()) % 3
    return folds


def root_view(problem: Problem) -> Step:
    """Signed roots at unit length, standardised. No column is stretched beyond the typical one: a rare one is noise."""
    root = SignedRoot().then(UnitRows())
    if sparse.issparse(problem.X):
        return root
    scale = standardizer(root(problem.X), root(problem.X_target))
    typical = np.median(scale.scale[scale.scale > 0]) if scale.scale.any() else 0
    return root.then(Rescale(scale.centre, np.minimum(scale.scale, typical)))
