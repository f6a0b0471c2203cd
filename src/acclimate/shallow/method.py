"""The base of every single method: preprocessing, several targets, and what happens when it cannot run."""

import warnings
from dataclasses import replace
from typing import Any, Literal

from scipy import sparse
from sklearn.base import clone

from acclimate.core.checks import check_choice
from acclimate.core.errors import InputError, NotAdaptedWarning
from acclimate.core.problem import Problem, Solution, stack_rows
from acclimate.core.simplify import simplified
from acclimate.core.steps import IDENTITY, Foreign, Rescale, Step
from acclimate.core.types import Array, Matrix, Task
from acclimate.encode.scaling import LARGE_CELLS, apply_compactly, principal_projection, standardizer
from acclimate.estimator import Estimator, Prepared, settings
from acclimate.shallow.targets import routed

TaskSetting = Task | Literal["auto"]

MIN_TARGET_ROWS = 5
#: Methods that need dense matrices see at most `WIDEST` columns; sparse or wider input is cut to `COMPONENTS`.
WIDEST, COMPONENTS = 4096, 256
#: The settings that need two or more source domains.
BY_SOURCE_DOMAIN = ("several sources", "generalisation")
#: How a method's note ends if it lacked what it needs.
NOT_ADAPTED = ", so the model was fitted without adapting."


@settings
class Method(Estimator):
    """Subclasses implement `_adapt` and `_fit_head`, which get the problem after preprocessing."""

    preprocess: Any = "standardize"
    task: TaskSetting = "auto"
    random_state: Any = None

    #: Whether one encoding serves both domains. Only a heterogeneous method ever sees False.
    _shares_columns = True
    #: Whether a method outside the setting of several sources tells them apart all the same.
    _uses_domains = False
    #: Whether one fit serves several targets. Otherwise each is adapted to on its own.
    _uses_target_domains = False

    def _adapt(self, problem: Problem) -> Solution:
        raise NotImplementedError

    def _fit_head(self, problem: Problem) -> Solution:
        """Fit without adapting."""
        raise NotImplementedError

    def unadapted(self) -> "Method":
        """The method that ignores the shift and otherwise has this one's settings."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        """Raise InputError for a setting out of range."""

    def _solve_prepared(self, prepared: Prepared) -> Solution:
        self._shares_columns = not self.facts.heterogeneous or prepared.encoder is prepared.source_encoder
        if not prepared.targets:
            return self.solve(prepared.problem)
        if self._uses_target_domains:
            solution = self.solve(prepared.problem)
            steps = solution.targets or [solution.target] * len(prepared.targets)
            self.target_steps_ = dict(zip(prepared.targets, map(simplified, steps), strict=True))
            return solution
        solutions = {name: self.solve(prepared.problem.for_target(rows)) for name, rows in prepared.targets.items()}
        self.target_steps_ = {name: simplified(solution.target) for name, solution in solutions.items()}
        self.note(f"Each target was adapted to on its own. The fitted attributes are those for {[*solutions][-1]!r}.")
        return Solution(
            routed(prepared.problem, prepared.targets, self.target_steps_), [*solutions.values()][-1].for_source
        )

    def solve(self, problem: Problem) -> Solution:
        self._check_settings()
        if problem.domains is not None and self.facts.setting not in BY_SOURCE_DOMAIN and not self._uses_domains:
            self.note("The source's domains were pooled: this method treats them as one.")
        if problem.target_index is not None and self.facts.setting not in ("continuous", "gradual"):
            self.note("The index was not used: this method takes no account of the rows' order.")
        lacking = self._lacking(problem)
        if self._shares_columns:
            problem, source = self._fit_shared_preprocessing(problem)
            source = target = source if lacking else self._made_dense(problem, source, problem.X, problem.X_target)
        elif lacking:
            raise InputError(f"With different columns in each domain, {type(self).__name__} needs {lacking}.")
        else:
            source, target = (
                self._made_dense(problem, self._fit_preprocessing(problem, X), X) for X in (problem.X, problem.X_target)
            )
        problem = self._preprocessed(problem, source, target)
        if lacking:
            self._warn_not_adapted(f"{type(self).__name__} needs {lacking}")
        solution = self._fit_head(problem) if lacking else self._adapt(problem)
        return solution.after(source, None if target is source else target)

    def _warn_not_adapted(self, cause: str) -> None:
        self.note(cause + NOT_ADAPTED)
        warnings.warn(cause + NOT_ADAPTED, NotAdaptedWarning, stacklevel=3)

    def _assumes_shift(self) -> bool:
        return self.facts.shift != "none"

    def _lacking(self, problem: Problem) -> str | None:
        if self.facts.setting == "few target labels":
            return None if len(problem.labelled) else "some labelled target rows (y_target)"
        if self.facts.setting in BY_SOURCE_DOMAIN:
            return None if problem.domains is not None else "two or more source domains (domains)"
        if self._assumes_shift() and problem.X_target.shape[0] < MIN_TARGET_ROWS:
            return f"at least {MIN_TARGET_ROWS} target rows (X_target), and this target is too small"
        return None

    def _fit_shared_preprocessing(self, problem: Problem) -> tuple[Problem, Step]:
        """The problem to learn from, and one step for both of its domains."""
        return problem, self._fit_preprocessing(problem, problem.X, problem.X_target, weight=problem.weight)

    def _fit_preprocessing(self, problem: Problem, *domains: Matrix, weight: Array | None = None) -> Step:
        if isinstance(self.preprocess, Step):
            return self.preprocess
        if hasattr(self.preprocess, "transform"):
            return Foreign(clone(self.preprocess).fit(stack_rows(*domains)), "transform")
        check_choice("preprocess", self.preprocess, ("standardize", None))
        return standardizer(*domains, weight=weight) if self.preprocess else IDENTITY

    def _made_dense(self, problem: Problem, step: Step, *domains: Matrix) -> Step:
        """`step`, followed by a projection if its output is sparse or wider than this method can take."""
        sample = step(domains[0][:1])
        if self.facts.handles_sparse or not (sparse.issparse(sample) or sample.shape[1] > WIDEST):
            return step
        first, second = step(domains[0]), step(domains[-1]) if domains[-1].shape[0] else sample
        projection = principal_projection(first, second, COMPONENTS, problem.rng())
        if projection.weights.shape[1] < sample.shape[1]:
            self.note(f"The columns were cut to their {projection.weights.shape[1]} principal components.")
        return step.then(projection)

    @staticmethod
    def _preprocessed(problem: Problem, source: Step, target: Step) -> Problem:
        X, X_target = problem.X, problem.X_target
        if isinstance(source, Rescale) and isinstance(target, Rescale):
            single = (X.shape[0] + X_target.shape[0]) * X.shape[1] > LARGE_CELLS
            X, X_target = apply_compactly(source, X, single=single), apply_compactly(target, X_target, single=single)
        else:
            X = source(X)
            X_target = target(X_target).astype(X.dtype, copy=False) if X_target.shape[0] else X[:0]
        return replace(problem, X=X, X_target=X_target, shape=problem.shape if X.shape == problem.X.shape else ())

    def _declared_task(self) -> Task | None:
        check_choice("task", self.task, ("auto", "classification", "regression"))
        return super()._declared_task() if self.task == "auto" else self.task
