"""One method in place of the blend, which still judges it."""

import inspect
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from acclimate.auto.expectation import expected_of_other
from acclimate.auto.outcome import Outcome, judged_outputs, unadapted_step
from acclimate.auto.pool import Fitted, as_head_sees
from acclimate.auto.track_record import source_score
from acclimate.catalogue import method_named
from acclimate.core.checks import check_seed
from acclimate.core.errors import InputError, MissingExtraError
from acclimate.core.labels import Classes
from acclimate.core.problem import Problem, Solution
from acclimate.core.progress import announce
from acclimate.core.records import record
from acclimate.core.steps import IDENTITY, Step
from acclimate.core.types import Task
from acclimate.encode.encoders import ArrayEncoder, SparseEncoder
from acclimate.encode.media import Note
from acclimate.estimator import Estimator, Prepared
from acclimate.io.saved import SavedModel
from acclimate.shallow.folds import source_folds
from acclimate.shallow.open_set import OpenSolution

TRIED_ROWS = 3000
REASON = "You chose it."


def method_for(setting: Any, task: Task) -> Estimator:
    """A fresh copy of the method that a setting names, once it is known to be able to run."""
    method = method_named(setting)() if isinstance(setting, str) else clone(setting)
    if task not in method.facts.tasks:
        raise InputError(f"{type(method).__name__} does {method.facts.tasks[0]} only, not {task}.")
    check_installed(method)
    return method


def check_installed(method: Estimator) -> None:
    if method.extra and not find_spec("torch"):
        raise MissingExtraError(type(method).__name__, method.extra)


@record("kept_method")
class KeptMethod:
    """A fitted method that has an `adapt` of its own, and the description of the rows that it takes."""

    description: Step
    saved: SavedModel
    source_score: float


@dataclass
class Chosen:
    """Fits the method to each target. `problem` has them all, and the sources as they were given."""

    method: Estimator
    problem: Problem
    classes: Classes | None
    note: Note
    #: What the last fit left: its answer to a row of no known class, and itself if it can adapt again.
    unknown: Step | None = None
    kept: KeptMethod | None = None
    _shared: tuple[Step, Solution, float] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if (own := getattr(self.method, "random_state", None)) is None:
            self.method.set_params(random_state=self.problem.seed)
        else:
            self.problem = replace(self.problem, seed=check_seed(own))

    def outcome(self, blend: Outcome, target: tuple[int, Any] | None) -> Outcome:
        """For the only target, or the one with this number and these rows, on the description that the blend trusts."""
        own = self.problem if target is None else self.problem.for_target(target[1])
        leading = max(blend.parts, key=lambda part: part[1])[0]
        description = IDENTITY if leading.is_derived else leading.step
        if target is not None and getattr(self.method, "_uses_target_domains", False):
            self._shared = self._shared or self._solved(self.problem, description)
            description, solution, score = self._shared
            solution = replace(solution, target=solution.targets[target[0]]) if solution.targets else solution
        else:
            description, solution, score = self._solved(own, description)

        def seen() -> Problem:
            return as_head_sees(self.method, own.sampled(TRIED_ROWS, TRIED_ROWS).mapped(description), solution)

        name = type(self.method).__name__
        return _judged(Fitted(name, name, description.then(solution.target), 1.0, score, REASON, seen), blend, own)

    def _solved(self, problem: Problem, description: Step) -> tuple[Step, Solution, float]:
        announce(f"Fitting {type(self.method).__name__}")
        fitted, described = clone(self.method), problem.mapped(description)
        fitted.notes_ = []
        solution = fitted.solve(described)
        for sentence in fitted.notes_:
            self.note(sentence)
        sample = described.sampled(TRIED_ROWS, TRIED_ROWS)
        held = source_folds(sample, 4) == 0
        tried = clone(self.method).solve(sample.with_source_rows(np.flatnonzero(~held)))
        score = source_score(sample.with_source_rows(np.flatnonzero(held)), tried.for_source(sample.X[held]))
        if isinstance(solution, OpenSolution):
            self.unknown = description.then(solution.unknown)
        if hasattr(fitted, "adapt"):
            X, width = described.X, described.X.shape[1]
            encoder = SparseEncoder.of_every_column(width) if sparse.issparse(X) else ArrayEncoder(np.zeros(width))
            fitted._adopt(Prepared(X, described.X_target, described, self.classes, encoder, encoder, {}), solution)
            self.kept = KeptMethod(description, fitted.to_saved(), score)
        return description, solution, score


@dataclass
class Resumed:
    """Has a kept method adapt by itself, in the place of a `Chosen`."""

    kept: KeptMethod
    problem: Problem
    note: Note
    unknown: Step | None = None

    def outcome(self, blend: Outcome, target: None) -> Outcome:
        name, description, problem = self.kept.saved.method, self.kept.description, self.problem
        announce(f"Adapting with {name}")
        method: Any = method_named(name).from_saved(self.kept.saved)
        method.notes_, labels = [], None
        if len(problem.labelled):
            labels = np.full(problem.X_target.shape[0], None)
            labels[problem.labelled] = (
                problem.y_labelled if problem.is_regression else method.classes_[problem.y_labelled]
            )
        adapt_own(method, description(problem.X_target), labels)
        for sentence in method.notes_:
            self.note(sentence)
        self.kept = replace(self.kept, saved=method.to_saved())
        step = description.then(method.predictor_.step)
        return _judged(Fitted(name, name, step, 1.0, self.kept.source_score, REASON), blend, problem)


def adapt_own(model: Any, X_target: Any, y_target: Any) -> None:
    """Call a method's own `adapt`, with the labels if there are any and it takes them."""
    takes_labels = y_target is not None and "y_target" in inspect.signature(model.adapt).parameters
    model.adapt(X_target, **({"y_target": y_target} if takes_labels else {}))
    if y_target is not None and not takes_labels:
        model.note(f"The target's labels were not used: {type(model).__name__} adapts without any.")


def _judged(member: Fitted, blend: Outcome, problem: Problem) -> Outcome:
    outcome, guide = Outcome([member], blend.estimate, blend.parts), judged_outputs(blend.step, problem)
    estimate, unadapted = (
        expected_of_other(blend.estimate, guide, judged_outputs(step, problem))
        for step in (outcome.step, unadapted_step([part for part, *_ in blend.parts]))
    )
    return replace(outcome, estimate=estimate, unadapted_estimate=unadapted)
