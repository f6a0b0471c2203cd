"""Selective pseudo-labelling."""

import numpy as np

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution, stack_rows
from acclimate.core.progress import announce
from acclimate.core.records import record
from acclimate.core.steps import Affine, Log, Rescale, SignedRoot, Softmax, Spread, Step, UnitRows
from acclimate.core.types import Array
from acclimate.distances.kernels import nearest
from acclimate.estimator import settings
from acclimate.shallow.labelled_rows import bounded
from acclimate.shallow.linalg import class_means, class_sums, gram, leading_eigenvectors, mean_of
from acclimate.shallow.nystrom import SMALLEST_GROUP
from acclimate.shallow.scores import tempered_softmax
from acclimate.shallow.self_training import surest_rows
from acclimate.shallow.spheres import sphere_for, unit_principal_rows
from acclimate.shallow.subspaces import CentringAdapter, projection

#: Rows a domain that the rounds work on.
SAMPLE_ROWS = 20_000
CLUSTERING_STEPS = 30


@record("largest")
class Largest(Step):
    """The largest of several steps' outputs, cell by cell."""

    steps: tuple[Step, ...]

    def __call__(self, X: Array) -> Array:
        return np.maximum.reduce([step(X) for step in self.steps])


def class_graph_scatters(problem: Problem, X: Array, y: Array, weight: Array) -> tuple[Array, Array]:
    """`X'DX` and `X'(D - W)X` for the graph that joins every two rows of a class, without building it."""
    X = X.astype(np.float64)
    sums, totals = class_sums(X, y, weight, problem.n_classes)
    degrees = gram(problem, X * np.sqrt(weight * totals[y])[:, None])
    return degrees, degrees - sums.T @ sums


def _clustered(X: Array, centres: Array) -> Array:
    """k-means from these centres. A cluster too small to be saved keeps its last centre."""
    members, ones = None, np.ones(len(X))
    for _ in range(CLUSTERING_STEPS):
        earlier, members = members, nearest(X, centres.astype(X.dtype), 1)[0][:, 0]
        if earlier is not None and (earlier == members).all():
            break
        means, counts = class_means(X, members, ones, len(centres))
        centres = np.where(counts[:, None] >= SMALLEST_GROUP, means, centres)
    return centres


def _closeness(centres: Array) -> Step:
    """`softmax(-distance)` from unit rows to the centres, scaled to unit length."""
    ones = np.ones(len(centres))
    return Affine(-2 * UnitRows()(centres).T, 2 * ones).then(SignedRoot(), Rescale(None, -ones), Softmax())


def _centre_votes(problem: Problem) -> Step:
    """For each class, the larger of two votes: by the labelled rows' class means, and by the target's clusters."""
    X, y, weight = problem.training_set()
    seen, counts = np.unique(y, return_counts=True)
    centres = class_means(X, y, weight, problem.n_classes)[0][seen]
    # The centres are saved, so that of a class with a row or two takes in its neighbours.
    if (rare := counts < SMALLEST_GROUP).any():
        pooled = stack_rows(problem.X, problem.X_target)
        centres[rare] = pooled[nearest(centres[rare].astype(pooled.dtype), pooled, SMALLEST_GROUP)[0]].mean(axis=1)
    votes = Largest((_closeness(centres), _closeness(_clustered(problem.X_target, centres))))
    return votes if len(seen) == problem.n_classes else votes.then(Spread(seen, problem.n_classes))


@settings
class SPL(CentringAdapter):
    """Learn a projection that tightens the classes, from the source and from ever more of the target's surest rows.

    A round solves `X'DX p = l (X'(D - W)X + r I) p`, where `W` joins the rows of a class across both domains. It then
    labels the target by the nearer of two sets of centres, the source's class means and the target's k-means clusters
    started from them, and keeps the surest `round / rounds` of each class for the next round.

    It assumes that every class forms a cluster in the target. It does harm when a class is missing there, or when
    classes overlap and differ much in size. A round costs `O(n p^2 + p^3)` for `p` principal components, on at most
    20,000 rows a domain.

    Departures from the paper: each domain is centred first; unit rows get an extra column that keeps their length; and
    the ridge follows the scatter, where the paper's fixed one fades away as rows are added. With `estimator=None` the
    centres decide. Any other is fitted to the labelled rows in the last projection.

    n_components
        The most dimensions of the projection.
    n_principal
        Principal components kept beforehand. None takes 16 a class, from 128 to 1,024, close to the paper's choices.
    regularization, rounds
        The ridge `r`, as a share of the trace of `X'(D - W)X`, and the rounds of selection.
    centre
        Subtract each domain's own mean first.
    selected_
        How many target rows each round selected.
    """

    n_components: int = 128
    n_principal: int | None = None
    regularization: float = 0.005
    rounds: int = 10

    facts = Facts(
        summary="Tighten the classes using a growing share of confidently labelled target rows",
        paper="Wang and Breckon, AAAI 2020",
        shift="conditional",
        tasks=("classification",),
        search={"regularization": (0.0005, 0.005, 0.05), "n_principal": (32, 128, 512)},
    )
    saved_attributes = ("selected_",)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_components", self.n_components, low=1, whole=True)
        if self.n_principal is not None:
            check_number("n_principal", self.n_principal, low=1, whole=True)
        check_number("regularization", self.regularization, low=0, above=True)
        check_number("rounds", self.rounds, low=1, whole=True)

    def _adapt(self, problem: Problem) -> Solution:
        centrings = self._centring(problem)
        sample = bounded(problem, SAMPLE_ROWS).mapped(*centrings)
        reduction = unit_principal_rows(sample, self.n_principal or int(np.clip(16 * problem.n_classes, 128, 1024)))
        sample = sample.mapped(reduction)

        X, y, weight = sample.training_set()
        unlabelled = np.setdiff1d(np.arange(len(sample.X_target)), sample.labelled)
        selected = guesses = np.zeros(0, dtype=np.intp)
        counts = []
        for done in range(self.rounds + 1):
            rows = stack_rows(X, sample.X_target[unlabelled[selected]]), np.append(y, guesses[selected])
            embedding = self._embedding(sample, *rows, np.append(weight, np.full(len(selected), sample.weight_scale)))
            embedded = sample.mapped(embedding)
            votes = _centre_votes(embedded)
            announce("Labelling the target", done, self.rounds)
            if done == self.rounds or not len(unlabelled):
                break
            outputs = votes(embedded.X_target[unlabelled])
            guesses = outputs.argmax(axis=1)
            selected = surest_rows(outputs, (done + 1) / self.rounds)
            counts.append(len(selected))
        self.selected_ = tuple(counts)

        source, target = (centring.then(reduction, embedding) for centring in centrings)
        if self.estimator is not None:
            return self._fit_mapped(problem, source, target)
        scores = votes.then(Log())
        return Solution(scores.then(tempered_softmax(scores(embedded.X), sample.y, sample.weight))).after(
            source, target
        )

    def _embedding(self, problem: Problem, X: Array, y: Array, weight: Array) -> Step:
        degrees, within = class_graph_scatters(problem, X, y, weight)
        ridge = self.regularization * np.trace(within) + 1e-10 * np.trace(degrees)
        axes = leading_eigenvectors(degrees, self.n_components, within + ridge * np.eye(len(within)))[1]
        pooled = stack_rows(problem.X, problem.X_target)
        step = projection(mean_of(pooled), axes)
        return step.then(sphere_for(step(pooled)))
