"""For the methods that learn from the source's domains alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from acclimate.core.problem import Problem, Solution
from acclimate.estimator import Estimator, Prepared

UNUSED_LABELS = (
    "The target's labels were not used: this method never sees the target. To learn from them, add those rows to the "
    "source as a domain of their own."
)


class WithoutTarget(Estimator):
    """Drops the target before anything is encoded or scaled, so that the model cannot depend on it."""

    def _ignores_target(self) -> bool:
        return True

    def prepare(
        self,
        X: Any,
        y: Any,
        X_target: Any = None,
        y_target: Any = None,
        domains: Any = None,
        target_domains: Any = None,
        sample_weight: Any = None,
        *indexes: Any,
        **named: Any,
    ) -> Prepared:
        if not self._ignores_target():
            return super().prepare(X, y, X_target, y_target, domains, target_domains, sample_weight, *indexes, **named)
        if y_target is not None:
            self.note(UNUSED_LABELS)
        return super().prepare(X, y, None, None, domains, None, sample_weight)

    def solve(self, problem: Problem) -> Solution:
        if not self._ignores_target():
            return super().solve(problem)
        if len(problem.labelled):
            self.note(UNUSED_LABELS)
        emptied = problem.without_labels().with_target_rows(np.zeros(0, dtype=np.intp))
        return super().solve(replace(emptied, target_domains=None))
