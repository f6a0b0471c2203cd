"""The ways in which the automatic mode looks at the columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from acclimate.core.problem import Problem
from acclimate.core.steps import SignedRoot, Step, UnitRows
from acclimate.core.types import Array
from acclimate.encode.scaling import inverse_spread, moments, principal_projection, standardizer
from acclimate.shallow.linalg import class_means
from acclimate.shallow.method import WIDEST

COMPONENTS = 128
#: Views that mix columns need many that can correct each other: they start at the first breadth, in full at the second.
BREADTH = (20, 50)
#: Tames counts and intensities, and removes each row's overall size.
ROOT = SignedRoot().then(UnitRows())
MAIN_VIEW = "standardised root"


@dataclass(frozen=True)
class View:
    """A problem after `step`, with the means to cut it to its principal components."""

    name: str
    step: Step
    problem: Problem

    @classmethod
    def of(cls, name: str, step: Step, problem: Problem) -> "View":
        """Always dense and of bounded width, so that every method can run on it."""
        problem = problem.mapped(step)
        if sparse.issparse(problem.X) or problem.X.shape[1] > WIDEST:
            projection = principal_projection(problem.X, problem.X_target, COMPONENTS, problem.rng())
            step, problem = step.then(projection), problem.mapped(projection)
        return cls(name, step, problem)

    @cached_property
    def projection(self) -> Step:
        return principal_projection(self.problem.X, self.problem.X_target, COMPONENTS, self.problem.rng())

    @cached_property
    def reduced(self) -> Problem:
        return self.problem.mapped(self.projection)


def view_steps(problem: Problem) -> dict[str, Step]:
    rooted = problem.mapped(ROOT)
    steps = {"root": ROOT, MAIN_VIEW: ROOT.then(standardizer(rooted.X, rooted.X_target))}
    return steps if sparse.issparse(problem.X) else steps | {"standardised": standardizer(problem.X, problem.X_target)}


def relevance(problem: Problem) -> Array:
    """The share of each column's variance that the label accounts for."""
    mean, variance = moments(problem.X, problem.weight)
    scale = inverse_spread(mean, variance)
    if problem.is_regression:
        centred = problem.y - np.average(problem.y, weights=problem.weight)
        return ((problem.weight * centred / (centred.std() or 1)) @ problem.X * scale / len(centred)) ** 2
    means, totals = class_means(problem.X, problem.y, problem.weight, problem.n_classes)
    return totals @ ((means - mean) * scale) ** 2 / totals.sum()


def breadth(problem: Problem, columns: Array | slice = slice(None)) -> float:
    """The number of columns over which the evidence for the classes is spread."""
    beyond_chance = np.maximum(relevance(problem) - 2 * (problem.n_classes - 1) / len(problem.y), 0)[columns]
    return float(beyond_chance.sum() ** 2 / max(beyond_chance @ beyond_chance, 1e-12))


def narrowest(problem: Problem, representations: dict[str, Step]) -> Problem:
    """The problem in one description, for a quick look: a network's, if there is one."""
    return problem.mapped(min(representations.values(), key=lambda step: step(problem.X[:1]).shape[1]))
