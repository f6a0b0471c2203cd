"""Choosing a method and its settings by how well it predicts source domains that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge

from acclimate.core.checks import check_choice
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, at_most
from acclimate.core.types import Array, Task
from acclimate.estimator import Estimator, settings
from acclimate.selection.chooser import Chooser
from acclimate.selection.search import Search
from acclimate.selection.trial import Trial
from acclimate.shallow.method import MIN_TARGET_ROWS, Method
from acclimate.shallow.no_adaptation import NoAdaptation
from acclimate.shallow.without_target import WithoutTarget

#: The default candidates' penalties.
PENALTIES = (10.0, 100.0, 1000.0)
#: A domain with fewer rows than this has a noisy score, and counts in proportion.
FULL_ROWS = 30


def _reads_target(method: Any) -> bool:
    if isinstance(method, WithoutTarget):
        return not method._ignores_target()
    return not isinstance(method, Method) or method._assumes_shift() or method.facts.setting != "unsupervised"


@dataclass
class DomainTrial(Trial):
    """A trial whose folds are whole domains. Each fold in turn stands in for the target."""

    #: The problem as given, of which `problem` may be a sample.
    whole: Problem
    #: Whether any candidate reads a target. If none does, a fold is hidden even from the scaling.
    shows_fold: bool

    def _without(self, fold: int) -> tuple[Problem, Array]:
        """The other folds as the source, and the positions of this fold's rows that are scored."""
        problem, held = self.problem, np.flatnonzero(self.fold == fold)
        rest = problem.with_source_rows(np.flatnonzero(self.fold != fold))
        shown = held if self.shows_fold else held[:0]
        # The fold has as many labels as the target has, up to half of its rows.
        labelled = at_most(min(len(problem.labelled), len(shown) // 2), len(shown), problem.rng())
        stand_in = replace(
            rest,
            X_target=problem.X[shown],
            labelled=labelled,
            y_labelled=problem.y[shown[labelled]],
            domains=rest.domains if np.ptp(np.asarray(rest.domains)) else None,
            target_domains=None,
            target_index=None if problem.index is None else problem.index[shown],
        )
        return stand_in, np.delete(held, labelled)

    def lacks(self) -> str | None:
        candidate: Any = self.candidate
        if lacking := candidate._lacking(self.whole):
            return f"it needs {lacking}"
        for fold in np.unique(self.fold):
            if lacking := candidate._lacking(self._without(fold)[0]):
                return f"with a domain held out, it still needs {lacking}"
        return None

    @cached_property
    def losses(self) -> Array:
        """As in any trial, but NaN for a row whose label was shown."""
        losses = np.full(len(self.fold), np.nan)
        for fold in np.unique(self.fold):
            stand_in, scored = self._without(fold)
            outputs = clone(self.candidate).solve(stand_in).target(self.problem.X[scored])
            predicted, y = self.decide(outputs), self.problem.y[scored]
            errors = np.abs(predicted - y) if self.problem.is_regression else predicted != y
            losses[scored] = np.where(np.isfinite(outputs).all(axis=1), errors, np.inf)
        return losses

    def fitted(self) -> Self:
        if not self.lacks():
            _ = self.losses
        return self

    def domain_losses(self) -> tuple[Array, Array, Array]:
        """The numbers of the domains that were scored, their mean losses, and how much each counts."""
        scored = ~np.isnan(self.losses)
        numbers, domains, rows = np.unique(
            np.asarray(self.problem.domains)[scored], return_inverse=True, return_counts=True
        )
        weight = self.problem.weight[scored]
        totals = np.bincount(domains, weight)
        counts = np.minimum(rows, FULL_ROWS) * totals / rows
        return numbers, np.bincount(domains, weight * self.losses[scored]) / totals, counts


@settings
class LeaveOneDomainOut(WithoutTarget, Chooser):
    """Hold out each source domain in turn, keep the candidate that predicts them best, and fit it to all.

    Any method can be a candidate. One that adapts gets the held-out domain as its target, with as many labels as the
    real target has. If no candidate reads a target, the model does not depend on `X_target` at all. The unadapted model
    is always a candidate and wins ties. A candidate is screened out if it lacks what it needs: one that compares source
    domains needs three, so that two are left.

    It assumes that the target differs from the sources as they do from each other. So it cannot see a cue that holds in
    every source and fails only in the target. Each candidate costs a fit for each fold.

    candidates
        A list of methods. The default is linear models with four penalties, none of which reads a target.
    method, grid
        Or one method, and a dict of values to try for its settings. The default grid is its `facts.search`.
    criterion
        "mean" or "worst" of the domains' accuracies, or of their mean absolute errors, negated. A domain of under 30
        rows counts for less in the mean, and is the worst only if none is larger.
    estimator, preprocess
        Given to each candidate that has none of its own. The unadapted model takes those of the first candidate.
    folds
        If there are more domains than this, they are held out in this many groups.
    max_rows
        Candidates are judged on at most about this many rows, shared equally by the domains.

    `candidates_` gives each one's name, score, weight and fault, `choice_` the winner's name, and `domain_scores_` its
    score on each domain. `best_` is an unfitted copy of the winner, and is not saved.
    """

    facts = Facts(
        summary="Chooses a method and its settings by source domains that are held out in turn",
        paper="Gulrajani and Lopez-Paz, ICLR 2021",
        shift="any",
        setting="generalisation",
        handles_sparse=True,
    )
    saved_attributes: ClassVar[tuple[str, ...]] = (*Chooser.saved_attributes, "domain_scores_")

    candidates: Sequence[Estimator] | None = None
    method: Estimator | None = None
    grid: Mapping[str, Sequence[object]] | None = None
    criterion: Literal["mean", "worst"] = "mean"
    folds: int = 5
    max_rows: int = 20_000

    def _search(self) -> Search:
        """The candidates are given as they are to Search."""
        return Search(candidates=self.candidates, method=self.method, grid=self.grid)

    def _given(self) -> list[Any]:
        return self._search()._given()

    def _check_settings(self) -> None:
        super()._check_settings()
        self._search()._check_settings()
        check_choice("criterion", self.criterion, ("mean", "worst"))

    def _candidates(self, task: Task) -> list[Estimator]:
        if self._given():
            return self._search()._candidates(task)
        heads = (
            Ridge(penalty) if task == "regression" else LogisticRegression(C=1 / penalty, max_iter=200)
            for penalty in PENALTIES
        )
        return [NoAdaptation(), *map(NoAdaptation, heads)]

    def _ignores_target(self) -> bool:
        self._check_settings()
        inner = [self.estimator, *(getattr(given, "estimator", None) for given in self._given())]
        candidates = self._candidates("classification")
        return not any(map(_reads_target, [*candidates, *(each for each in inner if isinstance(each, Estimator))]))

    def _lacking(self, problem: Problem) -> str | None:
        has_several = problem.domains is not None and np.ptp(problem.domains)
        return None if has_several else "two or more source domains (domains)"

    def trials(self, problem: Problem) -> list[Trial]:
        trials = super().trials(problem)
        if self._lacking(problem):
            return trials
        sample = _evenly_sampled(problem, self.max_rows)
        fold, shows_fold = _domain_folds(np.asarray(sample.domains), self.folds), not self._ignores_target()
        return [DomainTrial(trial.candidate, sample, fold, problem, shows_fold) for trial in trials]

    def _fault(self, trial: Any, baseline: Trial) -> str | None:
        if lacking := trial.lacks():
            self.note(f"{type(trial.candidate).__name__} could not be judged: {lacking}.")
            return lacking
        return "its predictions are not finite" if np.isinf(trial.losses).any() else None

    def _judge(self, trials: Sequence[Any]) -> tuple[Array, Array]:
        problem, scores, by_domain = trials[0].problem, [], []
        sizes = np.bincount(problem.domains)
        for trial in trials:
            numbers, losses, counts = trial.domain_losses()
            by_domain.append(float(not problem.is_regression) - losses)
            large = sizes[numbers] >= min(FULL_ROWS, sizes.max())
            is_mean = self.criterion == "mean"
            scores.append(np.average(by_domain[-1], weights=counts) if is_mean else by_domain[-1][large].min())
        best = int(np.argmax(scores))
        names = (problem.domain_names[number] for number in numbers)
        self.domain_scores_ = dict(zip(names, by_domain[best].tolist(), strict=True))
        return np.array(scores), np.eye(len(trials))[best]


def _evenly_sampled(problem: Problem, count: int) -> Problem:
    """About `count` source rows, cut from the largest domains first."""
    if len(problem.y) <= count:
        return problem
    domains = np.asarray(problem.domains)
    sizes = np.sort(np.bincount(domains))
    most = max(1, np.max((count - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)))
    order = np.lexsort((problem.rng().random(len(domains)), domains))
    rank = np.arange(len(order)) - np.searchsorted(domains[order], domains[order])
    return problem.with_source_rows(np.sort(order[rank < most]))


def _domain_folds(domains: Array, folds: int) -> Array:
    """A fold for each row. Each domain, from the largest, joins the fold with the fewest rows."""
    sizes = np.bincount(domains)
    fold, totals = np.zeros(len(sizes), dtype=np.intp), np.zeros(min(folds, len(sizes)))
    for domain in np.argsort(-sizes, kind="stable"):
        fold[domain] = totals.argmin()
        totals[fold[domain]] += sizes[domain]
    # A tiny domain is no stand-in for a target, so it is held out with another.
    tiny = totals < MIN_TARGET_ROWS
    if (~tiny).sum() > 1:
        fold[tiny[fold]] = np.where(tiny, np.inf, totals).argmin()
    return fold[domains]
