"""Per-domain centring and standardising."""

from typing import Any

import numpy as np

from acclimate.core.checks import check_choice
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import IDENTITY, Rescale
from acclimate.core.types import Array
from acclimate.encode.scaling import moments
from acclimate.estimator import settings
from acclimate.shallow.base import Adapter
from acclimate.shallow.class_mixture import ClassMixture
from acclimate.shallow.squashed_columns import Undone

#: Added to both variances, as a share of the columns' mean, so that a nearly constant column is not blown up.
VARIANCE_FLOOR = 0.01


def moment_map(problem: Problem, *, scale: bool = True, columns: Array | None = None) -> Rescale:
    """The map that gives the target's columns, or these only, the weighted source's means and spreads."""
    (mean, variance), (target_mean, target_variance) = moments(problem.X, problem.weight), moments(problem.X_target)
    floor = VARIANCE_FLOOR * min(variance.mean(), target_variance.mean()) if columns is None else 0.0
    varies = (variance + floor > 0) & (target_variance + floor > 0) & scale
    ratio = np.sqrt(np.divide(variance + floor, target_variance + floor, out=np.ones_like(mean), where=varies))
    chosen = np.ones(len(mean), dtype=bool) if columns is None else np.isin(np.arange(len(mean)), columns)
    return Rescale(np.where(chosen, target_mean - mean / ratio, 0), np.where(chosen, ratio, 1))


@settings
class DomainScaling(Adapter):
    """Give each target column the source's mean and spread: standardising each domain on its own.

    A target with other class shares has other moments without any shift, and forcing them equal does harm. So the
    target's shares are estimated first, as a mixture of the source's classes with an offset, and the source's
    moments are taken under those shares.

    It assumes that an instrument or a unit changed, column by column. It does harm when the label really moves with
    the columns, which is usual in regression on tables. It costs one pass over the rows.

    scale
        False only centres.
    columns
        Positions of the encoded columns to move, or None for all.
    class_shares
        The target's: "estimate", "source", or a share a class. `target_shares_` holds those used.
    """

    facts = Facts(
        summary="Gives each target column the source's mean and spread, allowing for new class shares",
        paper=None,
        shift="feature",
        search={"scale": (False, True)},
    )
    saved_attributes = ("target_shares_",)

    scale: bool = True
    columns: Any = None
    class_shares: Any = "estimate"

    def _undone(self) -> Undone:
        return "unit" if self.scale else "offset"

    def _adapt(self, problem: Problem) -> Solution:
        matched = problem
        if not problem.is_regression:
            self.target_shares_ = self._shares(problem)
            matched = problem.with_class_shares(self.target_shares_)
        return self._fit_mapped(problem, IDENTITY, moment_map(matched, scale=self.scale, columns=self.columns))

    def _shares(self, problem: Problem) -> Array:
        if isinstance(self.class_shares, str):
            check_choice("class_shares", self.class_shares, ("estimate", "source"))
            return (
                ClassMixture.of(problem).moved().shares if self.class_shares == "estimate" else problem.class_shares()
            )
        shares = np.asarray(self.class_shares, dtype=float)
        if shares.shape != (problem.n_classes,) or not (shares >= 0).all() or not shares.any():
            raise InputError(
                f"class_shares must hold a share, not negative, for each of the {problem.n_classes} classes."
            )
        return shares / shares.sum()
