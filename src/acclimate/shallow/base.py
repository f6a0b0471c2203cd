"""The base of the shallow methods, which adapt around a base estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import Step
from acclimate.core.types import Task
from acclimate.estimator import Estimator
from acclimate.shallow.heads import fit_head
from acclimate.shallow.method import Method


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
