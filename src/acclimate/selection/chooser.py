"""The base of the estimators that fit several candidates and keep the one that a criterion favours."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.problem import Problem, Solution
from acclimate.core.records import record
from acclimate.core.steps import Blend
from acclimate.core.types import Array, Task
from acclimate.estimator import Estimator, settings
from acclimate.selection.trial import Trial, for_each_trial
from acclimate.shallow.base import Adapter
from acclimate.shallow.folds import source_folds
from acclimate.shallow.method import Method
from acclimate.shallow.open_set import OpenSolution

#: Settings that a candidate left at their default takes from the chooser.
SHARED = {"estimator": None, "preprocess": "standardize"}


@record("candidate")
class Candidate:
    #: The method and its own settings, such as "CORAL(regularization=0.1)".
    name: str
    #: The criterion's score, where higher is better. None if the candidate was screened out.
    score: float | None
    #: Its part in the final model: 1 for the one chosen.
    weight: float
    #: Why it was screened out, if it was.
    fault: str | None


@settings
class Chooser(Adapter):
    """Subclasses list the candidates, score them and turn the scores into weights. The baseline is always first."""

    saved_attributes: ClassVar[tuple[str, ...]] = ("candidates_", "choice_")

    folds: int = 3
    max_rows: int = 4000

    def _given(self) -> list[Any]:
        """The estimators that the user passed."""
        raise NotImplementedError

    def _candidates(self, task: Task) -> list[Estimator]:
        raise NotImplementedError

    def _judge(self, trials: Sequence[Trial]) -> tuple[Array, Array]:
        """Each trial's score and weight."""
        raise NotImplementedError

    def _fault(self, trial: Trial, baseline: Trial) -> str | None:
        return trial.fault(baseline)

    def _check_settings(self) -> None:
        check_number("folds", self.folds, low=2, whole=True)
        check_number("max_rows", self.max_rows, low=20, whole=True)
        for given in self._given():
            if not isinstance(given, Method):
                raise InputError(f"A candidate must be an acclimate method, such as CORAL(), not {given!r}.")

    def _declared_task(self) -> Task | None:
        tasks = (given._declared_task() for given in self._given() if isinstance(given, Estimator))
        return super()._declared_task() or next(filter(None, tasks), None)

    def solve(self, problem: Problem) -> Solution:
        self._check_settings()
        trials = self.trials(problem)
        if self._lacking(problem):
            self.choice_ = _name(trials[0].candidate)
            self.candidates_: tuple[Candidate, ...] = (Candidate(self.choice_, None, 1.0, None),)
            return super().solve(problem)
        trials = for_each_trial(lambda trial: trial.fitted(), trials, "Trying candidates")
        faults = [None, *(self._fault(trial, trials[0]) for trial in trials[1:])]
        sound = np.flatnonzero([fault is None for fault in faults])
        scores, weights = np.zeros((2, len(trials)))
        scores[sound], weights[sound] = self._judge([trials[i] for i in sound])

        self.candidates_ = tuple(
            Candidate(_name(trial.candidate), None if fault else float(score), float(weight), fault)
            for trial, score, weight, fault in zip(trials, scores, weights, faults, strict=True)
        )
        self.choice_ = self.candidates_[weights.argmax()].name
        used = [trials[i] for i in np.flatnonzero(weights)]
        if not weights[1:].any():
            self.note("No candidate was judged better than ignoring the shift, so the model is not adapted.")
        self.best_ = clone(trials[weights.argmax()].candidate)
        return _averaged([self._final(trial, problem) for trial in used], weights[weights != 0])

    def _fit_head(self, problem: Problem) -> Solution:
        """The baseline, for a target too small to choose on. The rows are already preprocessed."""
        baseline = self.trials(problem)[0].candidate
        return baseline.set_params(preprocess=None).solve(problem)

    def trials(self, problem: Problem) -> list[Trial]:
        """The baseline and each candidate, on at most `max_rows` rows of each domain. Nothing is fitted yet."""
        task: Task = "regression" if problem.is_regression else "classification"
        candidates = [self._with_shared_settings(candidate) for candidate in self._candidates(task)]
        for candidate in candidates:
            if task not in candidate.facts.tasks:
                raise InputError(f"The candidate {type(candidate).__name__} does not do {task}.")
        baseline = candidates[0].unadapted()
        sample = problem.sampled(self.max_rows, self.max_rows)
        fold = source_folds(sample, self.folds)
        others = [candidate for candidate in candidates if repr(candidate) != repr(baseline)]
        return [Trial(candidate, sample, fold) for candidate in (baseline, *others)]

    def _with_shared_settings(self, candidate: Estimator) -> Method:
        own, default = (each.get_params(deep=False) for each in (candidate, type(candidate)()))
        given = {name: getattr(self, name) for name, unset in SHARED.items() if getattr(self, name) != unset}
        if unknown := given.keys() - own.keys():
            raise InputError(f"The candidate {type(candidate).__name__} takes no {unknown.pop()}.")
        return clone(candidate).set_params(**{name: given[name] for name in given if own[name] == default[name]})

    def _final(self, trial: Trial, problem: Problem) -> Solution:
        """The trial's solution on all the rows."""
        candidate = trial.candidate if trial.problem is problem else clone(trial.candidate)
        solution = trial.solution if trial.problem is problem else candidate.solve(problem)
        for sentence in getattr(candidate, "notes_", ()):
            self.note(sentence)
        if isinstance(solution, OpenSolution):
            self.note(f"This model answers with known classes only. For unknown ones, fit {_name(candidate)} itself.")
        return solution


def _averaged(solutions: list[Solution], weights: Array) -> Solution:
    if len(solutions) == 1:
        return solutions[0]
    targets, sources = zip(*((each.target, each.for_source) for each in solutions), strict=True)
    return Solution(Blend(targets, weights), Blend(sources, weights))


def _name(candidate: Estimator) -> str:
    default = type(candidate)().get_params(deep=False)
    own = {
        name: " ".join(repr(value).split())
        for name, value in candidate.get_params(deep=False).items()
        if name not in ("task", "random_state") and repr(value) != repr(default[name])
    }
    return f"{type(candidate).__name__}({', '.join(f'{name}={value}' for name, value in own.items())})"
