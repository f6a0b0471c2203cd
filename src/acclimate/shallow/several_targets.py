"""For the methods that fit all their targets at once."""

import numpy as np

from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import Step
from acclimate.core.types import Array
from acclimate.shallow.targets import routed


def target_groups(problem: Problem, fewest: int) -> tuple[Array, Array]:
    """A group for each target row, and for each target by its number.

    A target is a group of its own, unless it has under `fewest` rows. Those share one, or join the smallest other.
    """
    numbers = np.zeros(problem.X_target.shape[0], np.intp) if problem.target_domains is None else problem.target_domains
    counts = np.bincount(numbers)
    small, groups = counts < fewest, np.arange(len(counts))
    joins_another = counts[small].sum() < fewest and not small.all()
    groups[small] = np.where(small, np.inf, counts).argmin() if joins_another else -1
    groups = np.unique(groups, return_inverse=True)[1]
    return groups[numbers], groups


def for_each_group(problem: Problem, fewest: int, steps: list[Step], rest: Solution) -> Solution:
    """`rest`, with these steps for the groups of targets. A row of no named target goes to those that it resembles."""
    of_rows, of_targets = target_groups(problem, fewest)
    rows = {str(group): np.flatnonzero(of_rows == group) for group in range(len(steps))}
    anywhere = routed(problem, rows, dict(zip(rows, steps, strict=True))) if len(steps) > 1 else steps[0]
    return Solution(anywhere, rest.for_source, rest.features, tuple(steps[group] for group in of_targets))
