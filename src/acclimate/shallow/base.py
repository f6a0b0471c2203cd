"""The base of the shallow methods, which adapt around a base estimator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import Rescale, Step
from acclimate.core.types import Task
from acclimate.estimator import Estimator, Prepared
from acclimate.shallow.heads import fit_head
from acclimate.shallow.method import Method
from acclimate.shallow.squashed_columns import Undone, unsquashed
from acclimate.shallow.wild_values import without_wild_values


@dataclass(eq=False, repr=False)
class Adapter(Method):
    """A method that adapts the rows, their weights or the predictions of a base estimator.

    Subclasses implement `_adapt`, declare their own settings as fields under `@settings`, and inherit these:

    estimator
        Any scikit-learn estimator, or another acclimate method. The default is logistic or ridge regression.
    preprocess
        "standardize" (over both domains), None, or a transformer, which is fitted to both domains' rows.
    task
        "classification", "regression", or "auto" to follow the estimator or else the labels.
    random_state
        Seeds everything random, an unseeded estimator included.
    """

    estimator: Any = None

    def unadapted(self) -> Method:
        from acclimate.shallow.no_adaptation import NoAdaptation

        return NoAdaptation(self.estimator, preprocess=self.preprocess)

    def _solve_prepared(self, prepared: Prepared) -> Solution:
        # Weights count rows, so ones that sum to 1 would leave the default model nothing but its penalty.
        if prepared.problem.weight_scale < 1 and self._has_default_head():
            prepared = replace(prepared, problem=replace(prepared.problem, weight_scale=1.0))
        return super()._solve_prepared(prepared)

    def _has_default_head(self) -> bool:
        return self.estimator._has_default_head() if isinstance(self.estimator, Adapter) else self.estimator is None

    def _undone(self) -> Undone:
        """What the method removes of a difference between the domains' columns."""
        return "offset" if self.facts.shift == "feature" else "nothing"

    def _fit_shared_preprocessing(self, problem: Problem) -> tuple[Problem, Step]:
        if self.preprocess != "standardize":
            return super()._fit_shared_preprocessing(problem)
        problem, step = super()._fit_shared_preprocessing(without_wild_values(problem, self.note)[0])
        return problem, unsquashed(problem, step, self._undone()) if isinstance(step, Rescale) else step

    def _fit_head(self, problem: Problem) -> Solution:
        """Fit the base estimator to the problem's labelled rows. Another method gets the whole problem."""
        if isinstance(self.estimator, Estimator):
            return clone(self.estimator).solve(problem)
        return Solution(
            fit_head(self.estimator, *problem.training_set(), n_classes=problem.n_classes, seed=problem.seed)
        )

    def _fit_mapped(self, problem: Problem, source: Step, target: Step | None = None) -> Solution:
        """Fit the base estimator after a map of each domain, or one map of both."""
        if not isinstance(self.estimator, Estimator):  # An ordinary estimator reads only the labelled target rows.
            problem = problem.with_target_rows(np.zeros(1, dtype=np.intp))
        return self._fit_head(problem.mapped(source, target)).after(source, target)

    def _declared_task(self) -> Task | None:
        if self.task == "auto" and hasattr(self.estimator, "__sklearn_tags__"):
            if is_classifier(self.estimator):
                return "classification"
            if is_regressor(self.estimator):
                return "regression"
        return super()._declared_task()
