"""Parameter adaptation from one source to several targets."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy import special

from acclimate.core.checks import check_choice, check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.progress import announce
from acclimate.core.steps import Affine, Softmax, Step
from acclimate.core.types import Array
from acclimate.encode.scaling import principal_projection
from acclimate.estimator import Estimator, settings
from acclimate.shallow.base import Adapter
from acclimate.shallow.discriminant import Scatter, nearness
from acclimate.shallow.domain_scaling import moment_map
from acclimate.shallow.labelled_rows import as_outputs
from acclimate.shallow.linalg import mean_of
from acclimate.shallow.several_targets import each_target, estimated_shares, for_each_target, pooled
from acclimate.shallow.squashed_columns import Undone

#: The power of the memberships. The paper's 2 lets them sink to uniform when there are many classes.
FUZZINESS = 1.25
#: The weight of the penalty that empties whole rows of the codes, and what keeps a row's length from zero.
SPARSITY, SMOOTHING = 0.01, 1e-8
#: Keeps the probabilities from being certain where the clusters are points.
LEAST_VARIANCE = 0.01
#: The accuracy on the source that least squares may lose against discriminant analysis with this shrinkage.
HIDDEN, SHRINKAGE = 0.05, 0.1


def _lengths(code: Array) -> Array:
    return np.sqrt(np.square(code).sum(axis=1) + SMOOTHING)


def _recoded(basis: Array, aim: Array, code: Array, weight: float) -> Array:
    """One step of reweighted least squares on `weight |aim - basis code|^2 / 2 + SPARSITY |code|_21`."""
    return np.linalg.solve(weight * basis.T @ basis + np.diag(SPARSITY / _lengths(code)), weight * basis.T @ aim)


@dataclass
class TargetClusters:
    """One target's centred rows, and what is learned of them."""

    X: Array
    memberships: Array
    #: Positions of the rows whose memberships are known, and stay.
    fixed: Array
    #: The mean output. Were it learned, the best fit would be to put every row in one class.
    shares: Array
    weights: Array = field(init=False)
    #: From the target's weights to the source's, and from the dictionary to the target's.
    to_source: Array = field(init=False)
    code: Array = field(init=False)

    def distances(self) -> Array:
        """From each row's outputs to each class's corner, squared."""
        outputs = self.X @ self.weights + self.shares
        return np.maximum(np.square(outputs).sum(axis=1, keepdims=True) - 2 * outputs + 1, 1e-12)


@dataclass(kw_only=True)
class JointClustering:
    """The targets' linear models, given the source's weights alone. No update raises `objective`."""

    source: Array
    targets: list[TargetClusters]
    regularization: float
    transfer: float
    sharing: float

    def __post_init__(self) -> None:
        self.dictionary = self.source
        for target in self.targets:
            target.weights = self.source
            target.to_source = target.code = np.eye(self.source.shape[1])

    def objective(self) -> float:
        total = SPARSITY * np.square(self.dictionary).sum() / 2
        for target in self.targets:
            W = target.weights
            squares = (
                (target.memberships**FUZZINESS * target.distances()).sum() / self.regularization
                + np.square(W).sum()
                + self.transfer * np.square(self.source - W @ target.to_source).sum()
                + self.sharing * np.square(W - self.dictionary @ target.code).sum()
            )
            total += squares / 2 + SPARSITY * (_lengths(target.to_source).sum() + _lengths(target.code).sum())
        return float(total)

    def update(self) -> None:
        for target in self.targets:
            self._update_weights(target)
            memberships = special.softmax(np.log(target.distances()) / (1 - FUZZINESS), axis=1)
            memberships[target.fixed] = target.memberships[target.fixed]
            target.memberships = memberships
            target.to_source = _recoded(target.weights, self.source, target.to_source, self.transfer)
            target.code = _recoded(self.dictionary, target.weights, target.code, self.sharing)
        codes, weights = (np.hstack([getattr(each, name) for each in self.targets]) for name in ("code", "weights"))
        products = self.sharing * codes @ codes.T + SPARSITY * np.eye(len(codes))
        self.dictionary = np.linalg.solve(products, self.sharing * codes @ weights.T).T

    def _update_weights(self, target: TargetClusters) -> None:
        """A Sylvester equation with two symmetric sides, which their eigenvectors solve."""
        X, V, pulls = target.X, target.to_source, target.memberships**FUZZINESS / self.regularization
        totals = pulls.sum(axis=1, keepdims=True)
        scaled, aim = X * np.sqrt(totals), X.T @ (pulls - totals * target.shares)
        aim += self.transfer * self.source @ V.T + self.sharing * self.dictionary @ target.code
        (rows, left), (columns, right) = np.linalg.eigh(scaled.T @ scaled), np.linalg.eigh(self.transfer * V @ V.T)
        target.weights = left @ (left.T @ aim @ right / (rows[:, None] + columns + 1 + self.sharing)) @ right.T


@settings
class PA1SmT(Adapter):
    """Cluster each target with a linear model that is tied to the source's, and through a dictionary to the others'.

    For each target it lowers `sum u^m |W'x - e|^2 / regularization + |W|^2 + transfer |Ws - W V|^2
    + sharing |W - B Z|^2` over the rows' memberships `u`, the weights `W` and the row-sparse codes `V` and `Z`. `e` is
    a class's corner, `Ws` the source's ridge model and `B` a dictionary that all the targets share. A target need not
    have every class, nor the same ones as another.

    It assumes that the classes are clusters, and does harm where they overlap or the first guesses are mostly wrong. A
    round costs `rows * n_components^2`. Departures from the paper: the clusters start from the base estimator's
    predictions, which gives them their labels, so there is one a class; a target's mean output is held at its class
    shares; `m` is 1.25; and `B` has a small penalty. Targets of under 20 rows are pooled. Name a target in
    `predict(X, domain=...)`.

    estimator
        Gives the first memberships, once the target's columns are scaled as DomainScaling does. Another acclimate
        method is adapted to each target in its own way.
    class_shares
        Each target's: "estimate", or "source", which is more accurate where it is true.
    n_components
        The columns are cut to this many principal components.
    """

    facts = Facts(
        summary="Clusters each of several targets with a linear model tied to the source's and to each other",
        paper="Yu, Hu and Chen, 2018",
        shift="conditional",
        setting="several targets",
        tasks=("classification",),
        search={"regularization": (0.1, 0.3, 1.0), "sharing": (0.0, 1.0, 10.0)},
    )
    _uses_target_domains = True

    regularization: float = 0.3
    transfer: float = 10.0
    sharing: float = 1.0
    class_shares: Literal["estimate", "source"] = "estimate"
    n_components: int = 128
    rounds: int = 10

    def _check_settings(self) -> None:
        check_number("regularization", self.regularization, low=1e-9, high=1e9)
        check_choice("class_shares", self.class_shares, ("estimate", "source"))
        for name in ("transfer", "sharing"):
            check_number(name, getattr(self, name), low=0, high=1e9)
        for name in ("n_components", "rounds"):
            check_number(name, getattr(self, name), low=1, whole=True)

    def _undone(self) -> Undone:
        return super()._undone() if isinstance(self.estimator, Estimator) else "offset"

    def _adapt(self, problem: Problem) -> Solution:
        problem, groups = pooled(problem)
        targets, embedding = each_target(problem), self._embedding(problem)
        start, steps = self._first_guesses(problem, targets)
        X = embedding(problem.X)
        X = X - mean_of(X, problem.weight)
        source = self._source_weights(X, problem)
        if _hides_classes(problem, X, source):
            self.note("A least-squares model cannot separate these classes, so the first guesses were not clustered.")
        else:
            steps = self._clustered(source, targets, steps, embedding)
        return for_each_target(problem, groups, Solution(start.target, start.source, targets=tuple(steps)))

    def _first_guesses(self, problem: Problem, targets: list[Problem]) -> tuple[Solution, list[Step]]:
        """The base estimator's own solution, and a model for each target."""
        if isinstance(self.estimator, Estimator):
            return self._fit_head(problem), [self._fit_head(target).target for target in targets]
        if self.class_shares == "estimate":
            targets = [target.with_class_shares(estimated_shares(target)) for target in targets]
        maps, known = list(map(moment_map, targets)), problem.with_target_rows(problem.labelled)
        # Labelled target rows teach from where their target's map puts them.
        moved = np.empty_like(known.X_target)
        for number, step in enumerate(maps):
            moved[known.target_domains == number] = step(known.X_target[known.target_domains == number])
        start = self._fit_head(replace(known, X_target=moved))
        return start, [step.then(start.target) for step in maps]

    def _clustered(self, source: Array, targets: list[Problem], guesses: list[Step], embedding: Affine) -> list[Step]:
        clusters, centres = [], []
        for target, guess in zip(targets, guesses, strict=True):
            X, memberships = embedding(target.X_target), guess(target.X_target).astype(np.float64)
            memberships[target.labelled] = as_outputs(target.y_labelled, target.n_classes)
            shares = memberships.mean(axis=0) if self.class_shares == "estimate" else target.class_shares()
            centres.append(mean_of(X))
            clusters.append(TargetClusters(X - centres[-1], memberships, target.labelled, shares))
        clustering = JointClustering(
            source=source,
            targets=clusters,
            regularization=self.regularization,
            transfer=self.transfer,
            sharing=self.sharing,
        )
        for done in range(self.rounds):
            announce("Clustering the targets", done, self.rounds)
            clustering.update()
        return [embedding.then(_predictor(*each)) for each in zip(clusters, centres, strict=True)]

    def _embedding(self, problem: Problem) -> Affine:
        """Principal components, with a total variance of 1 in the source."""
        projection = principal_projection(problem.X, problem.X_target, self.n_components, problem.rng())
        spread = np.sqrt(projection(problem.X).var(axis=0, dtype=np.float64).sum()) or 1.0
        return Affine(projection.weights / spread, np.asarray(projection.bias) / spread)

    def _source_weights(self, centred: Array, problem: Problem) -> Array:
        weighted = centred.T * problem.weight
        products = weighted @ centred + self.regularization * np.eye(centred.shape[1])
        return np.linalg.solve(products, weighted @ as_outputs(problem.y, problem.n_classes))


def _hides_classes(problem: Problem, centred: Array, weights: Array) -> bool:
    """Least squares on class indicators misses a class that lies between two others. Discriminant analysis does not."""
    shares = problem.class_shares()
    space, centres = Scatter.of(centred, problem.y, problem.weight, len(shares)).discriminant_space(SHRINKAGE)
    outputs = centred @ weights + shares, nearness(centres, 1, np.log(shares + 1e-12))(space(centred))
    found, possible = (np.average(each.argmax(axis=1) == problem.y, weights=problem.weight) for each in outputs)
    return bool(possible - found > HIDDEN)


def _predictor(cluster: TargetClusters, centre: Array) -> Step:
    """Probabilities, taking the outputs to lie in round clusters about the classes' corners."""
    classes = len(cluster.shares)
    variance = max((cluster.memberships * cluster.distances()).sum(axis=1).mean() / 2, LEAST_VARIANCE)
    outputs = Affine(cluster.weights, cluster.shares - centre @ cluster.weights)
    return outputs.then(nearness(np.eye(classes), variance, np.zeros(classes)), Softmax())
