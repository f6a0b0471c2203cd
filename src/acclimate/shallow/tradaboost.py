"""Boosting for transfer: TrAdaBoost, TrAdaBoost.R2 and its two-stage form."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import optimize

from acclimate.core.checks import check_choice, check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.progress import announce
from acclimate.core.records import record
from acclimate.core.steps import Blend, Step
from acclimate.core.types import Array, Matrix
from acclimate.estimator import settings
from acclimate.shallow.base import Adapter
from acclimate.shallow.labelled_rows import all_as_source, best_on_target

STAGES = 10


@record("weighted_median")
class WeightedMedian(Step):
    """The weighted median of several steps that each give one column."""

    steps: tuple[Step, ...]
    weights: Array

    def __call__(self, X: Matrix) -> Array:
        values = np.hstack([step(X) for step in self.steps])
        order = values.argsort(axis=1)
        middle = (self.weights[order].cumsum(axis=1) >= self.weights.sum() / 2).argmax(axis=1)
        return np.take_along_axis(values, np.take_along_axis(order, middle[:, None], axis=1), axis=1)


@dataclass(frozen=True)
class WeightedRows:
    """The labelled rows of both domains, with weights that sum to 1."""

    X: Matrix
    y: Array
    weight: Array
    is_target: Array

    def weighted(self, weight: Array) -> "WeightedRows":
        weight = np.maximum(weight, 1e-12 * weight.max())
        return WeightedRows(self.X, self.y, weight / weight.sum(), self.is_target)

    @property
    def target_share(self) -> float:
        return float(self.weight[self.is_target].sum())

    def with_target_share(self, share: float) -> "WeightedRows":
        target, source = self.target_share, self.weight[~self.is_target].sum()
        return self.weighted(self.weight * np.where(self.is_target, share / target, (1 - share) / source))


def _lowered(weight: Array, errors: Array, total: float) -> Array:
    """`weight * b^errors`, with the `b` in (0, 1] that brings their sum nearest to `total`."""

    def excess(log_b: float) -> float:
        return float(weight @ np.exp(log_b * errors)) - total

    lowest = -600.0
    log_b = 0.0 if excess(0) <= 0 else lowest if excess(lowest) >= 0 else optimize.brentq(excess, lowest, 0)
    return weight * np.exp(log_b * errors)


@settings
class TrAdaBoost(Adapter):
    """Boosting that trusts the target's labels: a wrong target row gains weight, and a wrong source row loses it.

    Each round fits the base estimator and finds each row's error `e`: 0 or 1 for classes, and for regression (R2) the
    residual over the largest one. With `E` the weighted error on the target, target weights are multiplied by
    `((1 - E) / E)^e` and source weights by `(1 + sqrt(2 ln(ns) / rounds))^-e`. The later half of the rounds vote with
    weights `log((1 - E) / E)`; regression takes their weighted median.

    It needs labelled target rows, and assumes that part of the source follows the target's rule. It does harm when the
    target's labels are noisy, since it chases their errors. It costs `rounds` fits, and two stages add about 55 times
    that, on a sample.

    Departures from the paper: members' probabilities are averaged, not their votes; with `K` classes the odds
    are multiplied by `K - 1`, as in SAMME; and target rows start with more weight.

    rounds
        The boosting rounds.
    target_share
        The target's share of the starting weight. None makes a target row count `sqrt(ns / nt)` source rows, because at
        the paper's equal weights a handful of rows cannot move a model of thousands.
    two_stage
        For regression, where one stage soon forgets the source. Raise the target's share from `nt / n` to 1 in 10
        stages by lowering the worst source rows, boost only the target rows within each, and choose the stage by
        cross-validation on the target. Unlike the paper, one plain fit is also a candidate, and each fold runs its own
        stages, since source weights that have seen the held-out labels give them away.
    weights_
        The source rows' last weights, with mean 1. It is not saved.
    target_share_
        The target's share of the weight in the last round.
    """

    rounds: int = 10
    target_share: float | None = None
    two_stage: bool = True

    facts = Facts(
        summary="Boosting that lowers the source rows that contradict the target's labels",
        paper="Dai, Yang, Xue and Yu, ICML 2007; Pardoe and Stone, ICML 2010",
        shift="any",
        setting="few target labels",
        search={"rounds": (5, 10, 30), "target_share": (0.05, 0.2, 0.5)},
        handles_sparse=True,
    )
    saved_attributes = ("target_share_",)

    def _check_settings(self) -> None:
        check_number("rounds", self.rounds, low=1, whole=True)
        if self.target_share is not None:
            check_number("target_share", self.target_share, low=0, high=1, above=True)
        check_choice("two_stage", self.two_stage, (True, False))

    def _adapt(self, problem: Problem) -> Solution:
        if self.two_stage and problem.is_regression:
            best = best_on_target(
                problem, lambda fold: (self._boost(fold, *plan)[0].target for plan in self._stages(fold))
            )
            rows, rounds = next(islice(self._stages(problem), best, None))
            if best == 0 and len(problem.labelled) < 2:
                self.note("One labelled target row cannot show whether boosting helps, so one plain fit was kept.")
            elif best == 0:
                self.note("Boosting did no better on held-out target labels than one plain fit, so that was kept.")
        else:
            ratio = len(problem.labelled) / len(problem.y)
            rows, rounds = self._starting_rows(problem, max(ratio, ratio**0.5)), self.rounds
        solution, last = self._boost(problem, rows, rounds)
        self.target_share_ = last.target_share
        self.weights_ = last.weight[~last.is_target] / last.weight[~last.is_target].mean()
        return solution

    def _starting_rows(self, problem: Problem, target_odds: float) -> WeightedRows:
        X, y, weight = problem.training_set()
        rows = WeightedRows(X, y, weight, np.arange(len(y)) >= len(problem.y))
        return rows.with_target_share(self.target_share or target_odds / (1 + target_odds))

    def _member(self, problem: Problem, rows: WeightedRows) -> tuple[Solution, Array]:
        """One fit of the base estimator, and each row's error between 0 and 1."""
        member = self._fit_head(
            all_as_source(problem, rows.X, rows.y, rows.weight * len(rows.y) * problem.weight_scale)
        )
        outputs = member.for_source(rows.X)
        if not problem.is_regression:
            return member, (outputs.argmax(axis=1) != rows.y).astype(float)
        residuals = np.abs(outputs[:, 0] - rows.y)
        return member, residuals / (residuals.max() or 1)

    def _boost(self, problem: Problem, rows: WeightedRows, rounds: int) -> tuple[Solution, WeightedRows]:
        """The ensemble, and the weights that its last member saw. In two stages, the source's stay put."""
        frozen = self.two_stage and problem.is_regression
        target_rows, rivals = int(rows.is_target.sum()), max(1, problem.n_classes - 1)
        source_odds = 1 + np.sqrt(2 * np.log(len(rows.y) - target_rows) / rounds)
        members, votes = [], []
        for done in range(1, rounds + 1):
            member, errors = self._member(problem, rows)
            judged = np.ones_like(rows.is_target) if frozen else rows.is_target
            # A perfect round counts as half a wrong row, and one no better than chance gets next to no vote.
            error = max(np.average(errors[judged], weights=rows.weight[judged]), 0.5 / (judged.sum() + 1))
            odds = max(rivals * (1 - error) / error, 1 + 1e-6)
            members.append(member)
            votes.append(np.log(odds))
            if not frozen:
                announce("Boosting", done, rounds)
            if done == rounds:
                break
            share = rows.target_share
            rows = rows.weighted(
                rows.weight * np.where(rows.is_target, odds, 1 if frozen else 1 / source_odds) ** errors
            )
            if frozen:
                rows = rows.with_target_share(share)

        first = 0 if frozen else rounds // 2
        combine, shares = (
            WeightedMedian if problem.is_regression else Blend,
            np.array(votes[first:]) / sum(votes[first:]),
        )
        target = combine(tuple(member.target for member in members[first:]), shares)
        if members[0].source is None:
            return Solution(target), rows
        return Solution(target, combine(tuple(member.for_source for member in members[first:]), shares)), rows

    def _stages(self, problem: Problem) -> Iterator[tuple[WeightedRows, int]]:
        """Starting weights and rounds: one plain fit, then target shares that rise evenly to 1."""
        rows = self._starting_rows(problem, len(problem.labelled) / len(problem.y))
        yield rows, 1
        yield rows, self.rounds
        source = ~rows.is_target
        for share in np.linspace(rows.target_share, 1, STAGES)[1:]:
            errors, weight = self._member(problem, rows)[1], rows.weight.copy()
            weight[source] = _lowered(weight[source], errors[source], rows.target_share * (1 - share) / share)
            # Rows without error cannot be lowered that way, so whatever is left over is taken from all alike.
            rows = rows.weighted(weight).with_target_share(share)
            yield rows, self.rounds
