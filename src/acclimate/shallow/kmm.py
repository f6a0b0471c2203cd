"""Kernel mean matching."""

import numpy as np
from array_api_compat import array_namespace

from acclimate.core.checks import check_number, to_numpy
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, at_most
from acclimate.core.steps import row_blocks
from acclimate.core.types import Array, Tensor
from acclimate.distances.kernels import gaussian_kernel
from acclimate.distances.mean_discrepancy import check_width
from acclimate.distances.samples import like
from acclimate.estimator import settings
from acclimate.shallow.forms import Form, is_exact
from acclimate.shallow.nystrom import check_kernel_settings, nystrom_features
from acclimate.shallow.weighting import WeightingAdapter

EXACT_ROWS = 2000
MAX_STEPS, TOLERANCE = 100, 1e-6


@settings
class KMM(WeightingAdapter):
    """Weigh the source rows so that their mean in a Gaussian kernel's feature space meets the target's.

    The weights minimise `w'Kw / 2 - kappa'w + regularization |w|^2 / 2`, with `kappa_i = (ns / nt) sum_j k(s_i, t_j)`,
    between 0 and `max_weight` and with mean 1.

    It assumes covariate shift with the target inside the source's range. Where the domains barely overlap, a few rows
    take all the weight and the model gets worse. The exact form costs `O(ns^3)`, and the scalable one
    `O(n n_landmarks (d + n_landmarks))`. The paper has no ridge and lets the mean stray from 1.

    regularization
        The ridge, which evens out the weights. At 1 it charges them for the noise that they add to the source's mean.
    max_weight
        The largest weight.
    width
        The kernel's width; None for the median distance.
    form, n_landmarks
        "exact", "scalable" (a kernel of rank `n_landmarks`), or "auto": exact up to 2,000 rows in all.
    weights_, effective_size_, form_
        The source rows' weights, the rows that they amount to, and the form that ran.
    """

    regularization: float = 1.0
    max_weight: float = 1000.0
    width: float | None = None
    form: Form = "auto"
    n_landmarks: int = 512

    facts = Facts(
        summary="Weighs source rows to match the target's kernel mean",
        paper="Huang, Smola, Gretton, Borgwardt and Schölkopf, NeurIPS 2006",
        shift="covariate",
        search={"regularization": (0.1, 1.0, 10.0, 100.0), "max_weight": (3.0, 10.0, 1000.0)},
    )
    saved_attributes = (*WeightingAdapter.saved_attributes, "form_")

    def _check_settings(self) -> None:
        check_kernel_settings(self.width, self.n_landmarks, self.form)
        check_number("max_weight", self.max_weight, low=1, above=True)
        check_number("regularization", self.regularization, low=0, high=1e12, above=True)

    def _importance(self, problem: Problem) -> Array:
        rows = len(problem.y)
        matching = _Matching(*self._features(problem), problem.weight / rows, float(self.max_weight))
        return matching.solve(float(self.regularization) / rows)

    def _features(self, problem: Problem) -> tuple[Tensor, Array]:
        """Kernel features of the source rows, centred and with a last column of ones, and the target's mean of them."""
        exact = is_exact(problem, self.form, EXACT_ROWS)
        self.form_ = "exact" if exact else "scalable"
        X, width = problem.X, check_width(self.width, problem.X, problem.X_target)
        # Weights move the source's mean only within the span of its own rows, so these are the landmarks.
        landmarks = X.astype(np.float64) if exact else X[at_most(self.n_landmarks, len(X), problem.rng())]
        whitening = nystrom_features(landmarks.astype(np.float64 if exact else np.float32), width).weights
        centres = problem.on_device(landmarks if exact else landmarks.astype(np.float32))
        xp, whitening = array_namespace(centres), like(whitening, centres)

        def kernel(Z: Array) -> Tensor:
            return gaussian_kernel(like(Z, centres), centres, width)

        level = xp.mean(kernel(landmarks), axis=0)
        features = xp.ones((len(X), whitening.shape[1] + 1), dtype=centres.dtype, device=centres.device)
        for rows in row_blocks(len(X), len(landmarks)):
            features[rows, :-1] = (kernel(X[rows]) - level) @ whitening
        blocks = row_blocks(len(problem.X_target), len(landmarks))
        total = sum(xp.sum(kernel(problem.X_target[rows]) - level, axis=0) for rows in blocks)
        return features, np.append(to_numpy(total @ whitening) / len(problem.X_target), 1.0)


class _Matching:
    """Newton's method on the dual, which has a variable a feature where the programme has one a row.

    The best weights are `clip(features @ dual, 0, cap)`, for the `dual` that minimises a convex, piecewise quadratic
    function whose gradient is the weighted mean of the features, less the goal, plus the ridge times `dual`.
    """

    def __init__(self, features: Tensor, goal: Array, shares: Array, cap: float) -> None:
        self.features, self.goal, self.shares, self.cap = features, goal, shares, cap
        self.dual, self.scores = np.append(np.zeros(len(goal) - 1), 1.0), np.ones(len(shares))
        self.free, self.curvature = np.zeros(len(shares), dtype=bool), np.zeros((len(goal), len(goal)))

    def solve(self, ridge: float) -> Array:
        ridges = np.append(np.full(len(self.goal) - 1, ridge), 0)
        for _ in range(MAX_STEPS):
            weights = np.clip(self.scores, 0, self.cap)
            gradient = to_numpy(like(self.shares * weights, self.features) @ self.features) - self.goal
            gradient += ridges * self.dual
            self._track((self.scores > 0) & (self.scores < self.cap))
            step = -np.linalg.solve(self.curvature + np.diag(np.maximum(ridges, 1e-12)), gradient)
            if -gradient @ step < TOLERANCE:
                break
            change = to_numpy(self.features @ like(step, self.features)).astype(np.float64)
            length = self._length(step, change, ridges)
            self.dual, self.scores = self.dual + length * step, self.scores + length * change
        weights = np.clip(self.scores, 0, self.cap)
        return weights / (self.shares @ weights) if weights.any() else np.ones_like(weights)

    def _track(self, free: Array) -> None:
        """Keep the curvature of the rows inside the bounds, by adding and removing those that crossed."""
        if (free != self.free).sum() >= free.sum():
            self.free[:], self.curvature[:] = False, 0
        for sign, crossed in ((1, free & ~self.free), (-1, self.free & ~free)):
            positions = np.flatnonzero(crossed)
            for part in row_blocks(len(positions), len(self.goal)):
                block = self.features[positions[part]]
                block *= like(np.sqrt(self.shares[positions[part], None]), block)
                self.curvature += sign * to_numpy(block.T @ block)
        self.free = free

    def _length(self, step: Array, change: Array, ridges: Array) -> float:
        """The best share of the step: all of it, or else where the slope along it crosses zero."""
        from scipy.optimize import brentq

        def slope(length: float) -> float:
            weights = np.clip(self.scores + length * change, 0, self.cap)
            return (self.shares * weights) @ change + (ridges * (self.dual + length * step) - self.goal) @ step

        return brentq(slope, 0, 1, rtol=1e-3, xtol=1e-15) if slope(0) < 0 < slope(1) else 1.0
