"""The projection that TCA and JDA share: much variance, and small gaps between the domains' means."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from acclimate.core.checks import check_choice, check_number
from acclimate.core.problem import Problem, Solution, stack_rows
from acclimate.core.steps import Step
from acclimate.core.types import Array, Matrix
from acclimate.distances.kernels import median_width
from acclimate.estimator import settings
from acclimate.shallow.forms import Form, is_exact
from acclimate.shallow.labelled_rows import bounded
from acclimate.shallow.linalg import Spectrum, leading_eigenvectors, mean_and_covariance, rounding_floor
from acclimate.shallow.nystrom import (
    GaussianBumps,
    check_kernel_settings,
    group_centres,
    kernel_values,
    nystrom_features,
    without_rows,
)
from acclimate.shallow.subspaces import CentringAdapter, centring, projection

#: The most rows, over both domains, for which the Gaussian kernel is exact by default.
EXACT_ROWS = 1000
#: The projection is learned on at most this many rows a domain, unless a single linear pass is all it takes.
SAMPLE_ROWS = 20_000
#: Wider input is first turned onto this many principal axes.
WIDEST = 1024
#: Kernel components with less than this share of the leading one's variance are too rough to whiten.
KERNEL_FLOOR = 1e-6


@dataclass(frozen=True)
class Features:
    """The matrix `F` of the objective, for the source's rows and then the target's."""

    values: Array
    mean: Array
    covariance: Array
    #: Directions with less than this share of the largest variance are not used.
    floor: float
    #: Unless whitened, a unit direction is divided by its variance to this power. A kernel matrix squares the variances
    #: of the kernel's own feature space, and 1/4 restores them.
    power: float
    #: From weights on `F` to the step that gives `(F - mean) @ weights` for any row.
    as_step: Callable[[Array], Step]

    def components(self, gaps: Matrix, count: int, regularization: float, whiten: bool) -> Array:
        """The leading solutions of `C w = l (F'MF + ridge I) w`, with `M = gaps' gaps`."""
        total = np.trace(self.covariance)
        if not total > self.floor**2 * (self.mean @ self.mean):
            return np.zeros((len(self.mean), 1))
        _, sizes, directions = np.linalg.svd(gaps.astype(self.values.dtype) @ self.values, full_matrices=False)
        directions = np.linalg.qr(directions.T.astype(np.float64))[0]
        shrinkage = 1 - (1 + sizes.astype(np.float64) ** 2 / (regularization * total)) ** -0.5

        def damped(matrix: Array) -> Array:
            """Multiply by the inverse root of the right-hand matrix, a low-rank change to the identity."""
            return matrix - (directions * shrinkage) @ (directions.T @ matrix)

        weights = damped(leading_eigenvectors(damped(damped(self.covariance).T), count)[1])
        weights /= np.linalg.norm(weights, axis=0)
        variances = np.einsum("ij,ij->j", weights, self.covariance @ weights)
        kept = variances >= self.floor * variances.max()
        return weights[:, kept] / variances[kept] ** (0.5 if whiten else self.power)


def _linear_features(problem: Problem, pooled: Array, weight: Array) -> Features:
    floor = rounding_floor(pooled)
    if pooled.shape[1] <= min(WIDEST, len(pooled)):
        mean, covariance = mean_and_covariance(problem, pooled, weight)
        return Features(pooled, mean, covariance, floor, 0, lambda weights: projection(mean, weights))
    spectrum = Spectrum.of(problem, pooled, weight, count=WIDEST)
    return Features(
        projection(spectrum.mean, spectrum.axes)(pooled),
        np.zeros_like(spectrum.variances),
        np.diag(spectrum.variances),
        floor,
        0,
        lambda weights: projection(spectrum.mean, spectrum.axes @ weights),
    )


def _exact_features(problem: Problem, pooled: Array, weight: Array, width: float) -> Features:
    pooled = pooled.astype(np.float64)
    kernel = kernel_values(problem, pooled, pooled, width)
    mean, covariance = mean_and_covariance(problem, kernel, weight)

    def as_step(weights: Array) -> Step:
        return without_rows(problem, pooled, (kernel - mean) @ weights, width)

    return Features(kernel, mean, covariance, KERNEL_FLOOR, 0.25, as_step)


def _low_rank_features(problem: Problem, pooled: Array, weight: Array, width: float, landmarks: int) -> Features:
    # Low rank is already a coarser approximation than float32.
    pooled = pooled.astype(np.float32, copy=False)
    bumps = nystrom_features(group_centres(pooled, landmarks, problem.rng()), width)
    roots = kernel_values(problem, pooled, bumps.centres, width) @ bumps.weights.astype(pooled.dtype)
    mean, covariance = mean_and_covariance(problem, roots, weight)
    # The kernel matrix is near Z Z'. Z (Z'Z)^(1/2) has the same left singular vectors and values, so the same ridge.
    values, vectors = leading_eigenvectors(covariance + np.outer(mean, mean))
    root = vectors * np.sqrt(np.maximum(values, 0))

    def as_step(weights: Array) -> Step:
        on_bumps = GaussianBumps(bumps.centres, width, bumps.weights @ (root @ weights))
        return on_bumps.then(centring(mean @ root @ weights))

    return Features(
        roots @ root.astype(roots.dtype), mean @ root, root.T @ covariance @ root, KERNEL_FLOOR, 0.25, as_step
    )


@settings
class TransferComponents(CentringAdapter):
    """The base of TCA and JDA, which differ only in the gaps that they shrink."""

    n_components: int = 30
    regularization: float = 1.0
    whiten: bool = False
    kernel: Literal["linear", "rbf"] = "linear"
    width: float | None = None
    n_landmarks: int = 300
    form: Form = "auto"

    saved_attributes: ClassVar[tuple[str, ...]] = ("form_", "n_components_")

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_components", self.n_components, low=1, whole=True)
        check_number("regularization", self.regularization, low=0, above=True)
        check_choice("whiten", self.whiten, (True, False))
        check_choice("kernel", self.kernel, ("linear", "rbf"))
        check_kernel_settings(self.width, self.n_landmarks, self.form)

    def _align(self, problem: Problem) -> Solution:
        raise NotImplementedError

    def _adapt(self, problem: Problem) -> Solution:
        if self.kernel == "linear":
            return self._align(problem)
        # Centring a kernel's components does not undo an offset of its input.
        centrings = self._centring(problem)
        return self._align(problem.mapped(*centrings)).after(*centrings)

    def _components(self, features: Features, gaps: Matrix) -> Array:
        return features.components(gaps, self.n_components, self.regularization, self.whiten)

    def _features(self, problem: Problem, *, rounds: int = 1) -> tuple[Problem, Features]:
        """The rows to learn the projection on, and their features."""
        exact = self.kernel == "linear" or is_exact(problem, self.form, EXACT_ROWS)
        self.form_ = "exact" if exact else "scalable"
        if not exact or (rounds > 1 and self.form != "exact"):
            rows = len(problem.y) + len(problem.X_target)
            problem = bounded(problem, SAMPLE_ROWS)
            if len(problem.y) + len(problem.X_target) < rows:
                self.form_ = "scalable"
        pooled = stack_rows(problem.X, problem.X_target)
        weight = np.concatenate([problem.weight, np.ones(len(problem.X_target))])
        if self.kernel == "linear":
            return problem, _linear_features(problem, pooled, weight)
        width = self.width or median_width(problem.X, problem.X_target)
        if exact:
            return problem, _exact_features(problem, pooled, weight, width)
        return problem, _low_rank_features(problem, pooled, weight, width, self.n_landmarks)

    def _fit_embedded(self, embedded: Problem) -> Solution:
        return self._fit_mapped(embedded, *self._centring(embedded))

    def _fit_components(self, problem: Problem, features: Features, weights: Array) -> Solution:
        self.n_components_ = weights.shape[1]
        step = features.as_step(weights)
        return self._fit_embedded(problem.mapped(step)).after(step)
