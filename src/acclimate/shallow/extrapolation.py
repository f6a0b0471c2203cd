"""Extrapolation: carry a regression's predictions further along a shift, from a rehearsal within the source."""

from typing import ClassVar

import numpy as np

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import Rescale, Step
from acclimate.encode.scaling import moments, standardizer
from acclimate.estimator import settings
from acclimate.shallow.base import Adapter

ROWS, FEWEST_ROWS = 1500, 60
#: The share of the source that plays the target.
HELD_SHARE = 0.4


def offset_by(amount: float) -> Step:
    return Rescale(np.array([-amount]), np.ones(1))


@settings
class Extrapolation(Adapter):
    """Rehearse the shift within the source, and carry the predictions as much further as they fell short there.

    Trees go flat beyond their rows and penalties shrink slopes, so predictions often follow a shift only part of the
    way. The estimator is refitted without the 40% of the source that lies furthest towards the target. Its median
    residual on those rows, over the move in its mean prediction, is `shortfall_`. Target predictions then gain that
    share of their own mean's move. They are never held back: an overshoot within the source seldom recurs beyond it.

    It assumes that the label keeps moving with the columns, and does harm where the source's trend stops or turns.
    It costs a second fit, to at most 1,500 rows.

    limit
        The largest share. A share that chance could explain is pulled to 0.
    """

    facts = Facts(
        summary="Carries a regression further along the shift, from a rehearsal within the source",
        paper=None,
        shift="covariate",
        tasks=("regression",),
        search={"limit": (0.1, 0.2, 0.5)},
        handles_sparse=True,
    )
    saved_attributes: ClassVar[tuple[str, ...]] = ("shortfall_",)

    limit: float = 0.2

    def _check_settings(self) -> None:
        check_number("limit", self.limit, low=0, above=True)

    def _adapt(self, problem: Problem) -> Solution:
        solution = self._fit_head(problem)
        self.shortfall_ = self.rehearse(problem)
        before = np.average(solution.for_source(problem.X)[:, 0], weights=problem.weight)
        move = float(solution.target(problem.X_target).mean() - before)
        return Solution(solution.target.then(offset_by(self.shortfall_ * move)), solution.for_source)

    def rehearse(self, problem: Problem) -> float:
        """By what share of their move the predictions fall short of the truth."""
        problem = problem.without_labels().sampled(ROWS, ROWS)
        scaled = problem.mapped(standardizer(problem.X, problem.X_target))
        move = moments(scaled.X_target)[0] - moments(scaled.X, problem.weight)[0]
        # Squared, so that the few columns that moved most set the direction.
        towards = scaled.X @ (move * np.abs(move))
        is_held = towards > np.quantile(towards, 1 - HELD_SHARE)
        if len(is_held) < FEWEST_ROWS or is_held.mean() < HELD_SHARE / 4:
            return 0.0
        predicted = self._fit_head(problem.with_source_rows(np.flatnonzero(~is_held))).for_source(problem.X)[:, 0]
        misses = (problem.y - predicted)[is_held]
        typical = np.quantile(misses, 0.5, weights=problem.weight[is_held], method="inverted_cdf")
        moved = predicted[is_held].mean() - predicted[~is_held].mean()
        noise = np.pi / 2 * misses.var() / len(misses)  # The variance of a median.
        if typical**2 <= noise:
            return 0.0
        share = (typical - noise / typical) * moved / (moved**2 + noise / self.limit**2 or 1)
        return float(np.clip(share, 0, self.limit))
