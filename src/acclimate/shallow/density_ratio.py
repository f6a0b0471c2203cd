"""The base of the methods that fit target density over source density as a sum of Gaussian bumps."""

from typing import ClassVar

import numpy as np

from acclimate.core.problem import Problem, at_most
from acclimate.core.types import Array
from acclimate.distances.kernels import gaussian_kernel, median_width
from acclimate.estimator import settings
from acclimate.shallow.folds import fold_numbers
from acclimate.shallow.forms import Form, is_exact
from acclimate.shallow.nystrom import GaussianBumps, check_kernel_settings, kernel_values
from acclimate.shallow.weighting import WeightingAdapter, effective_size

#: A setting that is chosen automatically must leave weights that amount to this share of the source's rows.
BROAD_SHARE = 0.2
#: Multiples of the median distance, widest first.
WIDTH_FACTORS = (4.0, 2.0, 1.0, 0.7, 0.5, 0.35, 0.25, 0.125)
FOLDS, SEARCH_ROWS = 3, 2000
#: The scalable form fits its coefficients to at most this many target rows for each.
ROWS_PER_BUMP = 100


def is_broad(importance: Array, weight: Array) -> bool:
    """Whether enough rows keep their say. Past this, the variance of a weighted fit outgrows the bias it removes."""
    weighted = importance * weight
    return bool(weighted.any()) and effective_size(weighted / weighted.max()) >= BROAD_SHARE * effective_size(weight)


@settings
class BumpRatio(WeightingAdapter):
    """The ratio is `sum_l a_l k(x, c_l)` with `a >= 0`, for centres `c` drawn from the target."""

    width: float | None = None
    form: Form = "auto"
    n_landmarks: int = 100

    saved_attributes: ClassVar[tuple[str, ...]] = (*WeightingAdapter.saved_attributes, "width_", "form_")

    def _coefficients(self, source: Array, weight: Array, target: Array) -> Array:
        """From the bumps' values on each domain, a column of coefficients for each candidate, the smoothest first."""
        raise NotImplementedError

    def _loss(self, source: Array, weight: Array, target: Array) -> float:
        """How badly these values of the ratio, up to a constant factor, fit held-out rows of each domain."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        check_kernel_settings(self.width, self.n_landmarks, self.form)

    def _importance(self, problem: Problem) -> Array:
        exact = is_exact(problem, self.form, len(problem.y) + self.n_landmarks)
        self.form_ = "exact" if exact else "scalable"
        self.width_, candidate = self._search(problem)
        centres = targets = problem.X_target
        if not exact:
            rng = problem.rng()
            targets = targets[at_most(ROWS_PER_BUMP * self.n_landmarks, len(targets), rng)]
            centres = targets[at_most(self.n_landmarks, len(targets), rng)]
        source, target = (kernel_values(problem, X, centres, self.width_) for X in (problem.X, targets))
        coefficients = self._coefficients(source, problem.weight, target)[:, candidate]
        self.ratio_ = GaussianBumps(centres, self.width_, coefficients[:, None])
        weights = np.einsum("ij,j->i", source, coefficients)
        if not weights.any():
            self.note("No source row is within the kernel's reach of the target, so the rows were not reweighted.")
            return np.ones(len(weights))
        return weights

    def _search(self, problem: Problem) -> tuple[float, int]:
        """The width and the candidate with the least cross-validated loss, among those whose weights are broad."""
        if self.width is not None and self._candidates() == 1:
            return float(self.width), 0
        rng = problem.rng()
        sample = problem.sampled(SEARCH_ROWS, SEARCH_ROWS)
        X, weight, targets = sample.X.astype(np.float64), sample.weight, sample.X_target.astype(np.float64)
        median = median_width(X, targets)
        widths = [median * factor for factor in WIDTH_FACTORS] if self.width is None else [float(self.width)]

        # A row at a centre would favour narrow bumps, so one fold of the target gives the centres and nothing else.
        source_fold, target_fold = (
            fold_numbers(Z, np.zeros(len(Z)), folds, rng) for Z, folds in ((X, FOLDS), (targets, FOLDS + 1))
        )
        centres = targets[target_fold == FOLDS]
        centres = centres[at_most(self.n_landmarks, len(centres), rng)]
        targets, target_fold = targets[target_fold < FOLDS], target_fold[target_fold < FOLDS]

        best = (np.inf, widths[0], 0)
        for width in widths:
            source, target = (gaussian_kernel(Z, centres, width) for Z in (X, targets))
            at_source, at_target = (np.zeros((len(Z), self._candidates())) for Z in (X, targets))
            for fold in range(FOLDS):
                held, held_target = source_fold == fold, target_fold == fold
                coefficients = self._coefficients(source[~held], weight[~held], target[~held_target])
                at_source[held], at_target[held_target] = (
                    source[held] @ coefficients,
                    target[held_target] @ coefficients,
                )
            broad = [number for number, ratios in enumerate(at_source.T) if is_broad(ratios, weight)]
            if not broad:
                break
            for number in broad:
                best = min(best, (self._loss(at_source[:, number], weight, at_target[:, number]), width, number))
        return best[1:]

    def _candidates(self) -> int:
        return 1
