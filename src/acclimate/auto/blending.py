"""Which members to fit, and what weight each gets.

Each kind of adaptation takes the share of the free weight that the evidence for it supports. What is left stays
with the unadapted model, so the less that has shifted, the closer the blend is to that model. Doubtful evidence
earns a part of the weight, not none: half of a needed correction removes most of the error, and half of a needless
one adds little.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from acclimate.auto import clues
from acclimate.auto.baseline import Baseline, affordable_rows
from acclimate.auto.clustered import clustered_members
from acclimate.auto.effort import Effort, Level
from acclimate.auto.evidence import Evidence, ramp
from acclimate.auto.findings import WITHOUT_STUCK
from acclimate.auto.pool import Fitted, as_head_sees, blend_of, sharing
from acclimate.auto.stand_in import lacks_structure
from acclimate.auto.views import BREADTH, breadth
from acclimate.core.problem import Problem
from acclimate.core.progress import announce
from acclimate.core.steps import IDENTITY, Rescale, Step
from acclimate.core.types import Array
from acclimate.estimator import Estimator
from acclimate.shallow.class_mixture import ClassMixture
from acclimate.shallow.discriminator_weights import DiscriminatorWeights
from acclimate.shallow.domain_scaling import DomainScaling, moment_map
from acclimate.shallow.extrapolation import Extrapolation, offset_by
from acclimate.shallow.method import WIDEST
from acclimate.shallow.pretrained import Pretrained

#: No kind of adaptation takes more of the weight on offer than this, and one with less than the least is not fitted.
MOST, LEAST = 0.95, 0.05
#: The support for a correction that the data neither shows to be needed nor rules out.
HEDGE = 0.4
#: Classes that a model tells apart with this much skill show whether a correction helps, so none is made as a hedge.
WELL_APART = (0.6, 0.85)
#: The least and the most of the self-trained members' weight that is kept for a model that aligns nothing.
UNALIGNED = (0.15, 1 / 3)
#: The support for doing without columns that are stuck at one value in the target.
STUCK = 0.8
#: A change to a regression's predictions of less than this share of its error is not made.
SLIGHT = 0.03
SAMPLED_ROWS, QUICK_ROWS, SAMPLED_CELLS, TESTED_ROWS = 8000, 2000, 20_000_000, 2500
#: No member refits the learners to more source rows than this, where trees learn every region anyway.
REFITTED_ROWS = 20_000
MOMENT_ROWS = 100_000


@dataclass(frozen=True)
class Roles:
    """What is known of the encoded columns, each as a mask."""

    #: Flags for a table's categories. No instrument can move these.
    flags: Array
    #: Columns that the diagnosis found in other units in the target.
    other_units: Array


def blend_members(
    problem: Problem, baseline: Baseline, evidence: Evidence, roles: Roles, effort: Effort
) -> list[Fitted]:
    """Every member with its weight."""
    pool = _Pool(problem, baseline, evidence, effort)
    if evidence.shares_explain:
        pool.correct_shares(1.0, 0.0, "New class shares explain the whole shift.")
    elif evidence.separation.is_real:
        pool.learn_from_clusters(roles.flags)
        if not sparse.issparse(problem.X) and problem.X.shape[1] <= WIDEST and pool.free * MOST >= LEAST:
            announce("Testing what kind of shift it is")
            pool.move_columns(
                "Unit conversion",
                1.0,
                np.flatnonzero(roles.other_units),
                "A column seems to be in other units in the target.",
            )
            pool.drop_stuck_columns(roles.other_units)
            pool.undo_drift()
        pool.weigh_source()
        pool.extrapolate()
    return pool.members + pool.moved + pool.unadapted()


class _Pool:
    def __init__(self, problem: Problem, baseline: Baseline, evidence: Evidence, effort: Effort) -> None:
        rows = affordable_rows(problem, QUICK_ROWS if effort.level == "quick" else SAMPLED_ROWS, SAMPLED_CELLS)
        self.problem, self.sample = problem, problem.sampled(rows, rows)
        self.baseline, self.evidence, self.effort = baseline, evidence, effort
        self.score = baseline.track.score
        #: Of the shift that class shares do not account for.
        self.strength = min(part.strength for part in (evidence.separation, evidence.after_shares) if part)
        self.members: list[Fitted] = []
        #: Members that are the unadapted model on moved columns. A later correction applies to them as well.
        self.moved: list[Fitted] = []
        self.free = 1.0

    def _take(self, support: float) -> float:
        weight = self.free * MOST * support
        if weight < LEAST:
            return 0.0
        self.free -= weight
        return weight

    def _fit(self, name: str, method: Estimator, problem: Problem, weight: float, reason: str) -> Fitted:
        solution = method.solve(problem)
        seen = partial(as_head_sees, method, self.sample, solution)
        return Fitted(name, type(method).__name__, solution.target, weight, self.score, reason, seen)

    def learn_from_clusters(self, flags: Array) -> None:
        if self.sample.is_regression or (self.baseline.is_stand_in and lacks_structure(self.sample.X)):
            return
        support = self.strength * ramp(breadth(self.sample, ~flags), *BREADTH)
        if support >= LEAST and self.effort.allows("learning from the target's clusters"):
            # On every view it takes about as long as all that came before.
            in_full = self.effort.allows("some views of the columns", self.effort.spent, from_level="normal")
            members = clustered_members(self.sample, self.score, one_view=not in_full)
            if weight := self._take(support * sum(member.weight for member in members)):
                spared = weight * self._unaligned_share()
                reason = "New class shares look like an offset, and aligning would then undo them. This model does not."
                hedge = self._with_new_shares("Unaligned, with new class shares", self.baseline.step, 0.05, reason)
                self.members += [*sharing(members, weight - spared), replace(hedge, weight=spared)]

    def _unaligned_share(self) -> float:
        """More, the further the unadapted model finds the class shares to have moved."""
        before, after = self.sample.class_shares(), self.evidence.shares
        return float(np.interp(0 if after is None else np.abs(after - before).sum() / 2, (0.15, 0.3), UNALIGNED))

    def drop_stuck_columns(self, converted: Array) -> None:
        stuck = clues.stuck(self.sample) & ~converted
        if self.sample.is_regression or not stuck.any() or stuck.all() or not self._can_refit("a refit", "quick"):
            return
        if weight := self._take(STUCK):
            blank = Rescale(None, 1.0 * ~stuck)
            step = blank.then(self.baseline.learner.solve(self.problem.sampled(REFITTED_ROWS, 0).mapped(blank)).target)
            reason = "In the target some columns mostly hold a gap, or a value that the source hardly has."
            self.moved.append(Fitted(WITHOUT_STUCK, "NoAdaptation", step, weight, self.score, reason))

    def _can_refit(self, work: str, level: Level) -> bool:
        """A model refitted to stand-ins would be worse than the one that saw the real rows."""
        is_small = len(self.problem.y) <= REFITTED_ROWS
        return is_small and not self.baseline.is_stand_in and self.effort.allows(work, from_level=level)

    def undo_drift(self) -> None:
        tested = self.sample.sampled(TESTED_ROWS, TESTED_ROWS)
        whole = clues.moved_whole(tested)
        columns = np.flatnonzero(whole)
        reason = "Most columns moved further than the others account for, as when an instrument changes."
        support = clues.broken_structure(tested, whole)
        if tested.is_regression:
            self.move_columns("Per-domain scaling", support, columns, reason)
            return
        mixture = ClassMixture.of(self.sample)
        shares = mixture.moved().shares
        aligned = self.sample.mapped(IDENTITY, moment_map(self.sample.with_class_shares(shares), columns=columns))
        if (displaced := clues.displaced_classes(mixture, ClassMixture.of(aligned))) > support:
            support, reason = displaced, "The target shows the source's classes, moved as a whole."
        as_given = self.baseline.step(self.sample.X_target)
        scaled = support * clues.goes_its_own_way(tested, columns)
        scaled *= clues.sharpens(as_given, self.baseline.step(aligned.X_target))
        self.move_columns("Per-domain scaling", scaled, columns, reason, class_shares=shares)
        reason = "Measurements moved, and nothing shows whether that is drift or real."
        measured = clues.measurements(tested)
        support = HEDGE * self.strength * clues.goes_its_own_way(tested, measured)
        if len(measured) and (apart := ramp(self.baseline.track.skill, *WELL_APART)):
            centred = moment_map(self.sample, scale=False, columns=measured)(self.sample.X_target)
            support *= 1 - apart * (1 - clues.sharpens(as_given, self.baseline.step(centred)))
        self.move_columns("Per-domain centring", support, measured, reason, scale=False)
        reason = "The target lies far from the source, so the source's class shares say little about it."
        # Drift would be misread as new shares, and the scaling has already allowed for those.
        drifted = max(clues.widespread_drift(tested, whole), scaled)
        self.correct_shares(0.8 * clues.remoteness(tested) * (1 - drifted), 0.2, reason)

    def move_columns(self, name: str, support: float, columns: Array, reason: str, **settings: object) -> None:
        if len(columns) and (weight := self._take(support)):
            base = Pretrained(step=self.baseline.step)
            method = DomainScaling(base, columns=columns, class_shares="source", preprocess=None).set_params(**settings)
            self.moved.append(self._fit(name, method, self.problem.sampled(MOMENT_ROWS, MOMENT_ROWS), weight, reason))

    def correct_shares(self, support: float, shrinkage: float, reason: str) -> None:
        corrected = self.moved + self.unadapted()
        on_offer = sum(member.weight for member in corrected)
        if (weight := on_offer * MOST * support) < LEAST:
            return
        member = self._with_new_shares("Class-share correction", blend_of(sharing(corrected, 1.0)), shrinkage, reason)
        self.members.append(replace(member, weight=weight))
        left = 1 - weight / on_offer
        self.moved, self.free = [replace(m, weight=m.weight * left) for m in self.moved], self.free * left

    def _with_new_shares(self, name: str, step: Step, shrinkage: float, reason: str) -> Fitted:
        method = self.baseline.track.share_correction(step, shrinkage)
        member = self._fit(name, method, self.baseline.held_with(self.sample), 0.0, reason)
        return replace(member, method="MLLS", seen=partial(self.sample.with_class_shares, method.target_shares_))

    def weigh_source(self) -> None:
        support = HEDGE * self.strength * ramp(self.evidence.separation.overlap, 0.1, 0.4)
        if self.free * MOST * support >= LEAST and self._can_refit("importance weights", "normal"):
            weight = self._take(support)
            announce("Weighing source rows")
            method = DiscriminatorWeights(self.baseline.learner, flattening=0.5, preprocess=None)
            reason = "The source has rows like the target's, and those count for more."
            problem = self.problem.sampled(REFITTED_ROWS, SAMPLED_ROWS)
            self.members.append(self._fit("Importance weights", method, problem, weight, reason))

    def extrapolate(self) -> None:
        """Carry the unadapted learners' predictions as much further as a rehearsal on the source suggests."""
        if not self.sample.is_regression or self.baseline.is_stand_in or self.free * MOST < LEAST:
            return
        move = float(self.baseline.step(self.sample.X_target).mean() - self.baseline.track.mean_output[0])
        method, least = Extrapolation(self.baseline.learner, preprocess=None), SLIGHT * self.score
        if abs(move) * method.limit <= least or not self.effort.allows("a rehearsal of the shift", from_level="normal"):
            return
        announce("Rehearsing the shift")
        if (share := method.rehearse(self.sample)) * abs(move) <= least:
            return
        reason = "In a rehearsal of this shift within the source, predictions moved too little."
        carried = offset_by(share * move)
        members = [
            Fitted(
                f"Extrapolated {each.name}", "Extrapolation", each.step.then(carried), each.weight, each.score, reason
            )
            for each in self.baseline.learned
            if each.step
        ]
        self.members += sharing(members, self._take(1.0))

    def unadapted(self) -> list[Fitted]:
        return sharing(unadapted_members(self.baseline, self.evidence), self.free)


def unadapted_members(baseline: Baseline, evidence: Evidence) -> list[Fitted]:
    members = []
    for part in baseline.learned:
        reason = "It is among the best on held-out source rows, and keeps weight that no adaptation earned."
        if not part.step:
            reason = "It did worse than the others on held-out source rows."
        elif not evidence.separation.is_real:
            reason = "No shift was found, and it is among the best on held-out source rows."
        members.append(Fitted(f"Unadapted {part.name}", "NoAdaptation", part.step, part.weight, part.score, reason))
    return members
