"""Manifold embedded distribution alignment."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution, stack_rows
from acclimate.core.progress import announce
from acclimate.core.steps import Affine, Step, row_blocks
from acclimate.core.types import Array, Matrix
from acclimate.distances.kernels import nearest
from acclimate.estimator import settings
from acclimate.shallow.forms import Form, is_exact
from acclimate.shallow.graphs import normalised_graph
from acclimate.shallow.labelled_rows import bounded
from acclimate.shallow.linalg import class_sums, gram
from acclimate.shallow.mean_gaps import gap_operator, with_known_labels
from acclimate.shallow.nystrom import (
    GaussianBumps,
    check_kernel_settings,
    group_centres,
    kernel_values,
    nystrom_features,
    without_rows,
)
from acclimate.shallow.scores import tempered_softmax
from acclimate.shallow.spheres import sphere_for
from acclimate.shallow.subspaces import CentringAdapter, check_components, geodesic_map, principal_subspaces

MOST_COMPONENTS = 50
#: The most rows, over both domains, for which the kernel is exact by default.
EXACT_ROWS = 2500
#: Rows a domain on which the scalable form builds the graph and guesses labels.
SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class KernelRidge:
    """The objective without its gap term, factored once. The scores of the fitted rows are `basis @ coefficients`."""

    basis: Array
    #: The coefficients that minimise it.
    start: Array
    #: From columns with an entry a row to the coefficients that such right-hand sides give.
    solve: Callable[[Matrix], Array]
    as_step: Callable[[Array], Step]

    def aligned(self, gaps: Matrix) -> Array:
        """The coefficients once `|gaps @ scores|^2` is added: a low-rank update, by the Woodbury identity."""
        responses, measured = self.solve(gaps.T), gaps @ self.basis
        return self.start - responses @ np.linalg.solve(
            np.eye(len(measured)) + measured @ responses, measured @ self.start
        )


def _exact_ridge(problem: Problem, pooled: Array, roughness: Matrix, width: float, ridge: float) -> KernelRidge:
    _, y, weight = problem.training_set()
    rows = np.concatenate([np.arange(len(problem.y)), len(problem.y) + problem.labelled])
    fit, wanted = np.zeros(len(pooled)), np.zeros((len(pooled), problem.n_classes))
    fit[rows] = wanted[rows, y] = weight
    kernel = kernel_values(problem, pooled, pooled, width)
    system = (sparse.diags_array(fit) + roughness) @ kernel
    system[np.diag_indices_from(system)] += ridge
    factors = linalg.lu_factor(system, overwrite_a=True, check_finite=False)
    return KernelRidge(
        kernel,
        linalg.lu_solve(factors, wanted),
        lambda columns: linalg.lu_solve(factors, columns.toarray(), check_finite=False),
        lambda coefficients: without_rows(problem, pooled, kernel @ coefficients, width),
    )


def _low_rank_ridge(
    problem: Problem, pooled: Array, roughness: Matrix, bumps: GaussianBumps, ridge: float
) -> KernelRidge:
    """The squared error covers every labelled row; `pooled` is the sample that the other terms are measured on."""

    def features(X: Array) -> Array:
        return kernel_values(problem, X.astype(np.float64), bumps.centres, bumps.width) @ bumps.weights

    basis = features(pooled)
    growth = (len(problem.y) + len(problem.X_target)) / len(pooled)
    system = growth * basis.T @ (roughness @ basis) + ridge * np.eye(basis.shape[1])
    wanted = np.zeros((basis.shape[1], problem.n_classes))
    X, y, weight = problem.training_set()
    for rows in row_blocks(len(X), len(bumps.centres)):
        block = features(X[rows])
        system += gram(problem, block * np.sqrt(weight[rows, None]))
        wanted += class_sums(block, y[rows], weight[rows], problem.n_classes)[0].T
    factors = linalg.lu_factor(system)
    return KernelRidge(
        basis,
        linalg.lu_solve(factors, wanted),
        lambda columns: growth * linalg.lu_solve(factors, (columns.T @ basis).T),
        lambda coefficients: GaussianBumps(bumps.centres, bumps.width, bumps.weights @ coefficients),
    )


def _separability(X: Array, X_target: Array) -> float:
    """Half the proxy A-distance, from the closed-form rule "nearer to which mean?" with each row left out of its own.

    MEDA needs one for every class in every round, which is too many to train classifiers for.
    """
    recalls = []
    for own, other in ((X, X_target), (X_target, X)):
        to_own = np.linalg.norm(own - own.mean(axis=0), axis=1) * len(own) / (len(own) - 1)
        recalls.append(np.mean(to_own < np.linalg.norm(own - other.mean(axis=0), axis=1)))
    return max(0.0, float(sum(recalls)) - 1)


def estimated_balance(problem: Problem, guesses: Array) -> float:
    """The share of the shift that lies within classes rather than between the domains as wholes."""
    pairs = ((problem.X[problem.y == c], problem.X_target[guesses == c]) for c in np.unique(guesses))
    within = [_separability(*pair) for pair in pairs if min(map(len, pair)) > 1]
    conditional, marginal = float(np.mean(within or [0])), _separability(problem.X, problem.X_target)
    return conditional / (conditional + marginal) if conditional + marginal else 0.5


@settings
class MEDA(CentringAdapter):
    """A kernel classifier on geodesic flow features whose scores agree across domains and between neighbours.

    The class scores `F` minimise `|Y - F|^2` over the labelled rows, plus `regularization |f|^2` in the kernel's norm,
    `alignment tr(F'MF)` and `smoothness tr(F'LF)`. `M` holds JDA's gaps between means, for target classes guessed anew
    each round, and `L` is the Laplacian of a neighbour graph on both domains.

    It assumes that classes form clusters and that most first guesses are right. It does harm when classes overlap
    heavily or their shares differ. It costs `O(n^3)` exactly, up to 2,500 rows in all. Beyond that it costs
    `O(n n_landmarks^2)`, with the graph and the guesses on at most 5,000 rows a domain.

    Departures from the paper: the exact scores are refitted on the means of small groups of rows, since a model holds
    no rows; the distances behind `balance` are those of a held-out nearest-mean rule; unit rows get an extra column
    that keeps their length. With `estimator=None` the largest score decides. Any other is fitted to the scores.

    n_components
        Axes a domain for the geodesic. None takes the fewest that hold 99% of the variance, and at most 50.
    alignment, smoothness, regularization
        The paper's lambda, rho and eta.
    balance
        The paper's mu: the share of the alignment given to the classes. None estimates it each round.
    n_neighbors, rounds
        Neighbours a row in the graph, and the most rounds. It stops once the guesses repeat.
    width
        Of the Gaussian kernel on unit rows.
    form, n_landmarks
        "exact", "scalable" (a kernel of rank `n_landmarks`), or "auto" to choose by size.
    centre
        Subtract each domain's own mean first, as the paper's experiments do.
    form_, balance_
        The form that ran, and the last round's balance.
    """

    n_components: int | None = None
    alignment: float = 10.0
    smoothness: float = 1.0
    regularization: float = 0.1
    balance: float | None = None
    n_neighbors: int = 10
    rounds: int = 10
    width: float = 1.0
    n_landmarks: int = 800
    form: Form = "auto"

    facts = Facts(
        summary="A kernel classifier aligned by class and smoothed over neighbours, on geodesic features",
        paper="Wang, Feng, Chen, Yu, Huang and Yu, ACM Multimedia 2018",
        shift="conditional",
        tasks=("classification",),
        search={"n_components": (10, 20, 50, 100), "alignment": (1.0, 10.0), "smoothness": (0.1, 1.0)},
    )
    saved_attributes = ("form_", "balance_")

    def _check_settings(self) -> None:
        super()._check_settings()
        check_components(self.n_components)
        check_number("alignment", self.alignment, low=0)
        check_number("smoothness", self.smoothness, low=0)
        check_number("regularization", self.regularization, low=0, above=True)
        if self.balance is not None:
            check_number("balance", self.balance, low=0, high=1)
        check_number("n_neighbors", self.n_neighbors, low=1, whole=True)
        check_number("rounds", self.rounds, low=1, whole=True)
        check_number("width", self.width, low=0, above=True)
        check_kernel_settings(self.width, self.n_landmarks, self.form)

    def _adapt(self, problem: Problem) -> Solution:
        exact = is_exact(problem, self.form, EXACT_ROWS)
        self.form_ = "exact" if exact else "scalable"
        subspaces = principal_subspaces(problem, self.n_components, MOST_COMPONENTS)
        flow = Affine(geodesic_map(*(side.axes for side in subspaces)))
        source, target = (centring.then(flow) for centring in self._centring(problem))
        problem = problem.mapped(source, target)
        sphere = sphere_for(problem.X, problem.X_target)
        return self._fit_scores(problem.mapped(sphere), exact).after(source.then(sphere), target.then(sphere))

    def _fit_scores(self, problem: Problem, exact: bool) -> Solution:
        # Only the weights' proportions count: their scale would tip the squared error against the other terms.
        relative = replace(problem, weight_scale=1.0)
        sample = relative if exact else bounded(relative, SAMPLE_ROWS)
        pooled = stack_rows(sample.X, sample.X_target).astype(np.float64)
        graph = normalised_graph(pooled.astype(np.float32), self.n_neighbors)
        roughness = self.smoothness * (sparse.eye_array(len(pooled)) - graph)
        if exact:
            ridge = _exact_ridge(relative, pooled, roughness, self.width, self.regularization)
        else:
            bumps = nystrom_features(group_centres(pooled, self.n_landmarks, problem.rng()), self.width)
            ridge = _low_rank_ridge(relative, pooled, roughness, bumps, self.regularization)

        X, y, _ = sample.training_set()
        guesses = with_known_labels(sample, y[nearest(sample.X_target, X, 1)[0][:, 0]])
        for done in range(1, self.rounds + 1):
            self.balance_ = estimated_balance(sample, guesses) if self.balance is None else self.balance
            coefficients = ridge.aligned(gap_operator(sample, guesses, self.balance_) * self.alignment**0.5)
            scores, target_scores = np.split(ridge.basis @ coefficients, [len(sample.y)])
            earlier, guesses = guesses, with_known_labels(sample, target_scores.argmax(axis=1))
            announce("Aligning the classes", done, self.rounds)
            if (earlier == guesses).all():
                break
        step = ridge.as_step(coefficients)
        if self.estimator is not None:
            return self._fit_mapped(problem, step)
        return Solution(step.then(tempered_softmax(scores, sample.y, sample.weight)))
