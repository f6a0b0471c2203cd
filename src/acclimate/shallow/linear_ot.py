"""The linear Monge mapping."""

import numpy as np
from scipy import linalg

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import IDENTITY, Affine
from acclimate.core.types import Array
from acclimate.estimator import settings
from acclimate.shallow.base import Adapter
from acclimate.shallow.linalg import mean_and_covariance, mean_of, rounding_floor, symmetric_power
from acclimate.shallow.weighting import effective_size


def monge_matrix(source: Array, target: Array) -> Array:
    """The symmetric positive `A` with `A source A = target`. Any square root of `source` gives the same one."""
    factor = linalg.cholesky(source, lower=True)
    middle = symmetric_power(factor.T @ target @ factor, 0.5, floor=0)
    half = linalg.solve_triangular(factor, middle, lower=True, trans="T")
    return linalg.solve_triangular(factor, half.T, lower=True, trans="T")


@settings
class LinearOT(Adapter):
    """Move the source by the shortest affine map that gives it the target's mean and covariance.

    Source rows become `mt + (x - ms) A`, where `A` is the symmetric positive matrix with `A Cs A = Ct`: the optimal
    transport between two Gaussians. Target rows stay as they are.

    It assumes that the target is the source stretched and moved, with the same mix of labels. It cannot undo a
    rotation, and it does harm when class shares differ or the label really moves with the columns. It costs
    `O(n d^2 + d^3)`.

    regularization
        A ridge on both covariances, as a share of a column's mean variance. None grows it with the columns per row,
        where the paper keeps it tiny.
    """

    regularization: float | None = None

    facts = Facts(
        summary="Transport the source by the affine map between two Gaussians",
        paper="Flamary, Lounici and Ferrari, preprint 2019",
        shift="feature",
        search={"regularization": (1e-6, 0.01, 0.1, 1.0, 10.0)},
    )

    def _check_settings(self) -> None:
        if self.regularization is not None:
            check_number("regularization", self.regularization, low=0)

    def _adapt(self, problem: Problem) -> Solution:
        X, X_target, columns = problem.X, problem.X_target, problem.X.shape[1]
        if columns <= len(X) + len(X_target):
            matrix = self._matrix(problem, X, X_target)
        else:
            # Outside the span of the rows both covariances are the ridge alone, so nothing moves there.
            rows = np.concatenate([X, X_target], dtype=np.float64)
            basis, coordinates = linalg.qr((rows - rows.mean(axis=0)).T, mode="economic")
            within = self._matrix(problem, coordinates.T[: len(X)], coordinates.T[len(X) :])
            matrix = np.eye(columns) + basis @ (within - np.eye(len(within))) @ basis.T
        move = Affine(matrix, mean_of(X_target) - mean_of(X, problem.weight) @ matrix)
        return self._fit_mapped(problem, move, IDENTITY)

    def _matrix(self, problem: Problem, X: Array, X_target: Array) -> Array:
        source, target = mean_and_covariance(problem, X, problem.weight)[1], mean_and_covariance(problem, X_target)[1]
        columns, rows = problem.X.shape[1], min(effective_size(problem.weight), len(X_target))
        share = 2 * (columns / rows) ** 0.5 if self.regularization is None else self.regularization
        variance = np.trace(source + target) / 2 or 1.0
        ridge = variance * max(share / columns, rounding_floor(X)) * np.eye(len(source))
        return monge_matrix(source + ridge, target + ridge)
