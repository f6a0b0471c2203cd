"""For the methods that learn from the source's domains alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from acclimate.core.problem import Problem, Solution
from acclimate.estimator import Estimator, Given, Prepared

UNUSED_LABELS = (
    "The target's labels were not used: this method never sees the target. To learn from them, add those rows to the "
    "source as a domain of their own."
)


class WithoutTarget(Estimator):
    """Drops the target before anything is encoded or scaled, so that the model cannot depend on it."""

    def _ignores_target(self) -> bool:
        return True

    def prepare(self, *arguments: Any, **named: Any) -> Prepared:
        given = Given(*arguments, **named)
        if self._ignores_target():
            if given.y_target is not None:
                self.note(UNUSED_LABELS)
            given = Given(given.X, given.y, domains=given.domains, sample_weight=given.sample_weight)
        return super().prepare(**vars(given))

    def solve(self, problem: Problem) -> Solution:
        if not self._ignores_target():
            return super().solve(problem)
        if len(problem.labelled):
            self.note(UNUSED_LABELS)
        emptied = problem.without_labels().with_target_rows(np.zeros(0, dtype=np.intp))
        return super().solve(replace(emptied, target_domains=None))
