"""The fitted members of a blend, before they are written up."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import Blend, Step
from acclimate.estimator import Estimator
from acclimate.selection.witness import views_of


@dataclass(frozen=True)
class Fitted:
    name: str
    method: str
    #: From the encoded rows to the outputs, or None if the member was tried and left out.
    step: Step | None
    weight: float
    source_score: float
    reason: str
    #: Gives the domains as the member aligns or weighs them, for the report's picture.
    seen: Callable[[], Problem] | None = None


def sharing(members: list[Fitted], total: float) -> list[Fitted]:
    """The members with their weights scaled to add up to `total`."""
    scale = total / (sum(member.weight for member in members) or 1)
    return [replace(member, weight=member.weight * scale) for member in members]


def blend_of(members: list[Fitted]) -> Step:
    return Blend(tuple(m.step for m in members if m.step), np.array([m.weight for m in members if m.step]))


def as_head_sees(method: Estimator, problem: Problem, solution: Solution) -> Problem:
    return next(iter(views_of(method, problem, solution, fits=False)), problem)
