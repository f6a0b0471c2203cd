"""The domains as a method sees them, once it has aligned or weighed them."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from acclimate.core.parallel import in_this_thread
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import Constant
from acclimate.estimator import Estimator
from acclimate.shallow.no_adaptation import NoAdaptation


class _Witness(Estimator):
    """Stands in for a method's base estimator, and keeps the problems that the method hands it."""

    def __init__(self, estimator: Any, fits: bool) -> None:
        self.estimator, self.fits = estimator, fits
        self.problems: list[Problem] = []

    def __sklearn_clone__(self) -> Self:
        return self

    def solve(self, problem: Problem) -> Solution:
        self.problems.append(problem)
        if self.fits:
            return NoAdaptation(self.estimator, preprocess=None).solve(problem)
        width = max(problem.n_classes, 1)
        return Solution(Constant(np.full(width, 1 / width)))


def views_of(method: Estimator, problem: Problem, solution: Solution, *, fits: bool) -> list[Problem]:
    """A network's features, or each problem that the base estimator is handed.

    Unless that estimator `fits`, which takes time, only the first of these is what it would really be handed.
    """
    if solution.features:
        return [problem.mapped(*solution.features)]
    if "estimator" not in (own := method.get_params(deep=False)):
        return []
    witness = _Witness(own["estimator"], fits)
    with in_this_thread():
        clone(method).set_params(estimator=witness).solve(problem)
    return witness.problems
