"""Adapting to one target without labels: each description of the rows on its own, then all together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from acclimate.auto.baseline import Baseline, weights_by_loss
from acclimate.auto.blending import Roles, blend_members, unadapted_members
from acclimate.auto.effort import Effort
from acclimate.auto.evidence import Evidence
from acclimate.auto.expectation import expected_score
from acclimate.auto.pool import Fitted, blend_of, sharing
from acclimate.core.edges import Edges
from acclimate.core.problem import Problem
from acclimate.core.simplify import simplified
from acclimate.core.steps import IDENTITY, Blend, Chain, IndexedStep, Step
from acclimate.core.types import Array
from acclimate.selection.estimate import Estimate, averaged

#: The target rows on which a blend is judged.
JUDGED_ROWS = 10_000
#: Members of these methods move the target's columns.
ALIGNING = ("DomainScaling", "LinearOT", "SelfTraining")
#: A description's weight falls by e for each quarter by which its expected error exceeds the least.
SHARPNESS, LEAST_WEIGHT = 4, 0.08


@dataclass(frozen=True)
class Description:
    """One way to see the encoded rows, such as n-grams or one encoder's embeddings, with its unadapted model."""

    name: str
    step: Step
    roles: Roles
    baseline: Baseline
    #: From described rows to a column that exceeds 1 for a row unlike the source's.
    remoteness: Step
    effort: Effort

    @property
    def source_score(self) -> float:
        return self.baseline.track.score

    @property
    def source_loss(self) -> float:
        return self.source_score if self.baseline.held.is_regression else 1 - self.source_score

    @property
    def is_derived(self) -> bool:
        """Whether it is worked out from the columns, rather than some of them."""
        return isinstance(self.step, Edges)

    @property
    def can_adapt(self) -> bool:
        """Stand-ins have the pixels' means and covariances, but nothing like their edges."""
        return not (self.is_derived and self.baseline.is_stand_in)

    def members(self, problem: Problem, evidence: Evidence) -> list[Fitted]:
        """Members that take the described rows."""
        if not self.can_adapt:
            return unadapted_members(self.baseline, evidence)
        return blend_members(problem.mapped(self.step), self.baseline, evidence, self.roles, self.effort)

    def from_encoded(self, members: list[Fitted]) -> list[Fitted]:
        """The same members, taking the encoded rows."""
        return [
            replace(
                member,
                name=f"{member.name}, on {self.name}" if self.name else member.name,
                step=member.step and self.step.then(member.step),
            )
            for member in members
        ]


@dataclass(frozen=True)
class Outcome:
    members: list[Fitted]
    estimate: Estimate
    #: Each description in use, with its weight and its evidence.
    parts: list[tuple[Description, float, Evidence]]
    #: The conformal scores of labelled target rows, each from a model that did not see it.
    target_scores: Array | None = None
    #: Set if the unadapted model is better judged by another model than by these members.
    unadapted_estimate: Estimate | None = None
    #: Set if the members' weights differ from row to row.
    whole: Step | None = None

    @cached_property
    def step(self) -> Step:
        return self.whole or simplified(blend_of(self.members))

    def refitted(self, problem: Problem) -> list[Fitted]:
        """The same descriptions and evidence, with members fitted afresh: for when labels are added."""
        return [
            m
            for part, weight, evidence in self.parts
            for m in sharing(part.from_encoded(part.members(problem, evidence)), weight)
        ]


def judged_rows(problem: Problem) -> Array:
    rows = problem.sampled(len(problem.y), JUDGED_ROWS).X_target
    return rows if rows.shape[0] else problem.X[:JUDGED_ROWS]


def judged_outputs(step: Step, problem: Problem) -> Array:
    """The outputs for `judged_rows`, by their index if the step can use it."""
    *before, last = step.steps if isinstance(step, Chain) and step.steps else (step,)
    if problem.target_index is None or not problem.X_target.shape[0] or not isinstance(last, IndexedStep):
        return step(judged_rows(problem))
    sample = problem.sampled(len(problem.y), JUDGED_ROWS)
    return last.given(IDENTITY.then(*before)(sample.X_target), np.asarray(sample.target_index))


def adapt(problem: Problem, descriptions: list[Description], evidences: list[Evidence]) -> Outcome:
    rows = judged_rows(problem)
    pools, estimates = [], []
    losses: list[float] = []
    for description, evidence in zip(descriptions, evidences, strict=True):
        # A description that would earn nothing even if the shift cost it nothing is not worth adapting.
        adapts = not losses or bool(
            _weights([description.source_loss, *losses], problem)[0]
            and description.effort.allows(f"adapting the {description.name}", from_level="normal")
        )
        pool = description.members(problem, evidence) if adapts else unadapted_members(description.baseline, evidence)
        pools.append(description.from_encoded(pool))
        estimates.append(expected_score(description.step(rows), pool, description.baseline, evidence))
        losses.append(estimates[-1].value if problem.is_regression else 1 - estimates[-1].value)
    shares = _weights(losses, problem)
    members = [
        member if share else replace(member, step=None, reason="Another description of the rows promises more.")
        for pool, share in zip(pools, shares, strict=True)
        for member in sharing(pool, share)
    ]
    parts = [part for part in zip(descriptions, shares.tolist(), evidences, strict=True) if part[1]]
    return Outcome(members, averaged(estimates, shares), parts)


def unadapted_step(descriptions: list[Description]) -> Step:
    shares = _weights([each.source_loss for each in descriptions], descriptions[0].baseline.held)
    steps = [each.step.then(each.baseline.step) for each, share in zip(descriptions, shares, strict=True) if share]
    return simplified(Blend(tuple(steps), shares[shares > 0]))


def _weights(losses: list[float], problem: Problem) -> Array:
    weights = weights_by_loss(np.array(losses) + (0 if problem.is_regression else 0.02), SHARPNESS)
    weights[weights < LEAST_WEIGHT] = 0
    return weights / weights.sum()
