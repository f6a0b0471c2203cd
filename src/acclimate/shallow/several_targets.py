"""For the methods that fit all their targets at once."""

from dataclasses import replace

import numpy as np

from acclimate.core.problem import Problem, Solution
from acclimate.core.types import Array
from acclimate.encode.scaling import moments
from acclimate.shallow.class_mixture import SHARES_MARGIN, ClassMixture
from acclimate.shallow.targets import routed

#: A smaller target has no statistics worth the name, and is pooled with others.
FEWEST_ROWS = 20
#: The columns' means have moved if their squared gaps average this many times what chance gives.
MOVED = 3.0


def target_numbers(problem: Problem) -> Array:
    return np.zeros(problem.X_target.shape[0], np.intp) if problem.target_domains is None else problem.target_domains


def each_target(problem: Problem) -> list[Problem]:
    numbers = target_numbers(problem)
    return [problem.for_target(np.flatnonzero(numbers == number)) for number in range(numbers.max() + 1)]


def pooled(problem: Problem, unfit: Array | bool = False) -> tuple[Problem, Array]:
    """The problem with groups in place of its targets, and each target's group.

    Targets that are small, or marked `unfit` to stand alone, share a group. If that is no help, they join another.
    """
    counts = np.bincount(target_numbers(problem))
    weak, groups = (counts < FEWEST_ROWS) | unfit, np.arange(len(counts))
    joins_another = (weak.sum() < 2 or counts[weak].sum() < FEWEST_ROWS) and not weak.all()
    groups[weak] = np.where(weak, np.inf, counts).argmin() if joins_another else -1
    groups = np.unique_inverse(groups)[1]
    return replace(problem, target_domains=groups[target_numbers(problem)]), groups


def for_each_target(problem: Problem, groups: Array, solution: Solution) -> Solution:
    """From a pooled problem's solution, with a step for each group, to that of its targets.

    A row of no named target goes to the groups that it resembles.
    """
    if not (steps := solution.targets):
        return solution
    rows = {str(group): np.flatnonzero(problem.target_domains == group) for group in range(len(steps))}
    anywhere = routed(problem, rows, dict(zip(rows, steps, strict=True))) if len(steps) > 1 else steps[0]
    return replace(solution, target=anywhere, source=solution.for_source, targets=tuple(steps[at] for at in groups))


def estimated_shares(problem: Problem) -> Array:
    """One target's class shares, allowing for an offset unless other shares alone explain its rows.

    A target of one class is a single cloud, which could as well be all the classes, moved and drawn together.
    """
    mixture = ClassMixture.of(problem)
    moved, in_place = mixture.moved(), mixture.fitted(None, free_shares=True)
    if in_place.log_likelihood < moved.log_likelihood - SHARES_MARGIN - len(moved.shares) / len(mixture.rows):
        return moved.shares
    weight = problem.with_class_shares(in_place.shares).weight
    (mean, variance), (target_mean, target_variance) = moments(problem.X, weight), moments(problem.X_target)
    chance = variance * (weight @ weight) / weight.sum() ** 2 + target_variance / problem.X_target.shape[0]
    gaps = np.square(mean - target_mean)[chance > 0] / chance[chance > 0]
    return moved.shares if gaps.sum() > MOVED * len(gaps) else in_place.shares
