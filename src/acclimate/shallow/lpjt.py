"""Locality preserving joint transfer."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.progress import announce
from acclimate.core.steps import Affine, Step
from acclimate.core.types import Array
from acclimate.distances.kernels import squared_distances
from acclimate.estimator import settings
from acclimate.shallow.graphs import normalised_graph, propagated
from acclimate.shallow.heads import fit_head
from acclimate.shallow.labelled_rows import as_outputs, bounded
from acclimate.shallow.landmark_matching import Side, landmark_factors, matching_form
from acclimate.shallow.linalg import leading_eigenvectors, mean_and_covariance
from acclimate.shallow.mean_gaps import with_known_labels
from acclimate.shallow.spheres import sphere_for, unit_principal_rows
from acclimate.shallow.subspaces import CentringAdapter

#: The projections are learned on at most this many rows a domain, cut to this many principal components.
SAMPLE_ROWS, PRINCIPAL_COMPONENTS = 3000, 128


def locality_scatters(X: Array, y: Array, count: int) -> tuple[Array, Array]:
    """The mean of `(x_i - x_j)(x_i - x_j)'` over each row's nearest of its own class, and of other classes."""
    single = X.astype(np.float32)
    squares, same = squared_distances(single, single), y[:, None] == y
    np.fill_diagonal(squares, np.inf)
    count = min(count, len(X) - 1)
    scatters = []
    for allowed in (same, ~same):
        candidates = np.where(allowed, squares, np.inf)
        ends = candidates.argpartition(count - 1, axis=1)[:, :count]
        differences = (X[:, None] - X[ends])[np.isfinite(np.take_along_axis(candidates, ends, axis=1))]
        scatters.append(differences.T @ differences / max(1, len(differences)))
    return scatters[0], scatters[1]


@settings
class LPJT(CentringAdapter):
    """Learn one projection a domain, so that classes match across domains and neighbourhoods survive.

    The projections `A` and `B` maximise the target's variance and the distance to neighbours of other classes, against
    the gaps between the domains' means and same-class pairs, and the distance to neighbours of the same class. Rows
    that match the other domain well become landmarks and weigh more. Each round solves one eigenproblem, guesses the
    target's labels by spreading them over its neighbour graph, and reweighs the landmarks.

    The domains may have different columns. The first guesses then come from labelled target rows, so `y_target` must
    hold a few of each class. If the columns differ but happen to be equally many, set `coupling=0`.

    It assumes that classes form clusters and that most first guesses are right, and does harm otherwise. It learns on
    at most 3,000 rows a domain and 128 principal components; the base estimator sees every labelled row.

    Departures from the paper: scatters are means, not sums, so the settings do not depend on the row count; graph edges
    weigh 1; and spreading starts from a linear model's probabilities. The paper's last classifier needs the training
    rows, so the base estimator takes its place, fitted to the projected rows with the landmark weights.

    n_components
        The most dimensions of the shared space.
    locality, variance, regularization
        The weights of the neighbour terms, of the target's variance, and of a ridge on both projections.
    coupling
        The weight of `|A - B|^2`, where the domains share their columns.
    landmark_share
        The paper's delta: the mean landmark weight in each class. At 1, every row counts alike.
    n_neighbors, rounds
        Neighbours a row, and rounds.
    centre
        Subtract each domain's own mean first, as the paper's experiments do.
    weights_
        Each source row's landmark weight, from 0 to 1. Rows outside the sample have `landmark_share`. It is not saved.
    """

    n_components: int = 40
    locality: float = 0.5
    variance: float = 10.0
    regularization: float = 0.01
    coupling: float = 0.1
    landmark_share: float = 0.5
    n_neighbors: int = 5
    rounds: int = 5

    facts = Facts(
        summary="A projection for each domain that matches classes and keeps neighbours; columns may differ",
        paper="Li, Jing, Lu, Zhu and Shen, IEEE Transactions on Image Processing 2019",
        shift="conditional",
        tasks=("classification",),
        search={"n_components": (10, 40, 100), "regularization": (0.001, 0.01, 0.1), "coupling": (0.01, 0.1, 1.0)},
        heterogeneous=True,
    )

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("n_components", "n_neighbors", "rounds"):
            check_number(name, getattr(self, name), low=1, whole=True)
        for name in ("locality", "variance", "coupling"):
            check_number(name, getattr(self, name), low=0)
        check_number("regularization", self.regularization, low=0, above=True)
        check_number("landmark_share", self.landmark_share, low=0, high=1, above=True)

    def _adapt(self, problem: Problem) -> Solution:
        coupled = self._shares_columns and self.coupling > 0
        if not coupled and len(np.unique(problem.y_labelled)) < 2:
            raise InputError(
                "With different columns in each domain, or coupling=0, LPJT needs labelled target rows (y_target): "
                "a few of each class."
            )
        if not coupled and (unmatched := len(np.setdiff1d(problem.y, problem.y_labelled))):
            self.note(f"{unmatched} of the source's classes have no labelled target row, so they could not be matched.")
        centrings = self._centring(problem)
        # Each source row is its own domain here, so that the sample says which rows it holds.
        sample = bounded(replace(problem, domains=np.arange(len(problem.y))), SAMPLE_ROWS).mapped(*centrings)
        if coupled:
            reductions = [unit_principal_rows(sample, PRINCIPAL_COMPONENTS)] * 2
        else:
            reductions = [unit_principal_rows(sample, PRINCIPAL_COMPONENTS, X) for X in (sample.X, sample.X_target)]
        embeddings, factors = self._rounds(sample.mapped(*reductions), coupled)

        self.weights_ = np.full(len(problem.y), float(self.landmark_share))
        self.weights_[sample.domains] *= factors
        source, target = (first.then(*rest) for first, *rest in zip(centrings, reductions, embeddings, strict=True))
        return self._fit_mapped(problem.reweighted(self.weights_), source, target)

    def _rounds(self, problem: Problem, coupled: bool) -> tuple[tuple[Step, Step], Array]:
        """The two embeddings, and the source rows' landmark factors."""
        X, X_target = problem.X.astype(np.float64), problem.X_target.astype(np.float64)
        problem, ones = replace(problem, X=X, X_target=X_target), np.ones(len(X_target))
        source = Side(X, problem.y, problem.weight, np.ones(len(X)))
        target = Side(X_target, self._guesses(problem, from_source=coupled), ones, ones)
        within, between = locality_scatters(X, problem.y, self.n_neighbors)
        spread = self.variance * mean_and_covariance(problem, X_target)[1]
        penalty = self.regularization * np.eye(X.shape[1] + X_target.shape[1])
        if coupled:
            penalty += self.coupling * np.kron([[1, -1], [-1, 1]], np.eye(X.shape[1]))
        count = min(self.n_components, X.shape[1], X_target.shape[1])

        for done in range(1, self.rounds + 1):
            target_within, target_between = locality_scatters(X_target, target.y, self.n_neighbors)
            gain = linalg.block_diag(self.locality * between, self.locality * target_between + spread)
            cost = matching_form(source, target, problem.n_classes) + penalty
            cost += self.locality * linalg.block_diag(within, target_within)
            A, B = np.split(leading_eigenvectors(gain, count, cost)[1], [X.shape[1]])
            embeddings = tuple(Affine(axes).then(sphere_for(Z @ axes)) for Z, axes in ((X, A), (X_target, B)))
            guesses = self._guesses(problem.mapped(*embeddings), from_source=True)
            factors, target_factors = landmark_factors(
                replace(source, X=X @ A),
                Side(X_target @ B, guesses, ones, ones),
                problem.n_classes,
                self.landmark_share,
            )
            source, target = replace(source, factors=factors), Side(X_target, guesses, ones, target_factors)
            announce("Matching the classes", done, self.rounds)
        return (embeddings[0], embeddings[1]), source.factors

    def _guesses(self, problem: Problem, *, from_source: bool) -> Array:
        """A class for each target row, from the labelled rows and the target's neighbour graph."""
        known = problem.X_target[problem.labelled], problem.y_labelled, np.ones(len(problem.labelled))
        head = fit_head(None, *(problem.training_set() if from_source else known), n_classes=problem.n_classes, seed=0)
        seeds = head(problem.X_target)
        seeds[problem.labelled] = as_outputs(problem.y_labelled, problem.n_classes)
        graph = normalised_graph(problem.X_target, self.n_neighbors)
        return with_known_labels(problem, propagated(graph, seeds).argmax(axis=1))
