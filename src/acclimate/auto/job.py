"""One adaptation from start to finish, whether the source's rows are real or stand-ins."""

from dataclasses import dataclass, replace

import numpy as np

from acclimate.auto.chosen import Chosen, Resumed
from acclimate.auto.column_shift import ColumnShift
from acclimate.auto.diagnosis import with_adapted_shares, write_up
from acclimate.auto.doubt import conformal_thresholds, novelty_step
from acclimate.auto.evidence import FEWEST_ROWS, Evidence
from acclimate.auto.expectation import expected_of_other
from acclimate.auto.findings import Diagnosis, Member, TargetResult
from acclimate.auto.fitting import evidence_for, fit_target
from acclimate.auto.gradual import FOLLOWED, along_index
from acclimate.auto.new_classes import find_new_class, unknown_step
from acclimate.auto.outcome import ALIGNING, Description, Outcome, judged_outputs, judged_rows, unadapted_step
from acclimate.auto.picture import Picture, draw
from acclimate.auto.pool import Fitted, sharing
from acclimate.core.problem import Problem
from acclimate.core.progress import announce
from acclimate.core.steps import IDENTITY, Step
from acclimate.core.types import Array
from acclimate.encode.media import Note
from acclimate.estimator import Prepared
from acclimate.selection.estimate import Estimate, averaged
from acclimate.shallow.open_set import LIKELIER
from acclimate.shallow.targets import routed

DRAWN_ROWS = 3000
#: The weight of classes followed along an index at which they explain rows that lie far from the source.
LED_BACK = 0.25


@dataclass(frozen=True)
class Result:
    """Each field but `step` becomes the estimator's attribute of that name with an underscore."""

    step: Step
    target_steps: dict[str, Step]
    targets: tuple[TargetResult, ...]
    diagnosis: Diagnosis
    estimate: Estimate
    unadapted_step: Step
    unadapted_estimate: Estimate
    source_score: float
    changed: float
    members: tuple[Member, ...]
    novelty_step: Step
    unknown_step: Step | None
    conformal_thresholds: Array
    pictures: tuple[Picture, ...]
    #: The name of the method that took the blend's place, if one did.
    method_used: str | None

    def after(self, step: Step) -> "Result":
        """With `step` before each prediction. A row is still judged unfamiliar, or unknown, as it is."""
        if step is IDENTITY:
            return self
        return replace(
            self,
            step=step.then(self.step),
            target_steps={name: step.then(own) for name, own in self.target_steps.items()},
            unadapted_step=step.then(self.unadapted_step),
        )


@dataclass(frozen=True)
class Job:
    prepared: Prepared
    #: With its sources weighed.
    problem: Problem
    descriptions: list[Description]
    columns: tuple[ColumnShift, ...]
    #: On how the columns were read, for the diagnosis.
    notes: list[str]
    note: Note
    method: Chosen | Resumed | None = None
    #: Whether rows of a new class will be answered as such, and so are not adapted to.
    answers_unknown: bool = False
    #: The model to keep if the target is too small to adapt to.
    last: tuple[Step, Estimate] | None = None

    def run(self) -> Result:
        prepared, problem, first = self.prepared, self.problem, self.descriptions[0]
        evidences = evidence_for(problem, self.descriptions)
        # The diagnosis speaks of the columns as the user knows them.
        given, evidence = next(
            pair for pair in zip(self.descriptions, evidences, strict=True) if not pair[0].is_derived
        )
        new = find_new_class(problem.mapped(given.step))
        new_step = given.step.then(new.step) if new else None

        def outcome_on(target: tuple[int, Array] | None) -> Outcome:
            own = problem if target is None else problem.for_target(target[1])
            if new_step and self.answers_unknown:
                own = own.with_target_rows(np.flatnonzero(new_step(own.X_target)[:, 0] <= LIKELIER))
            outcome = self._blend(own, evidences if own is problem else None)
            return self.method.outcome(outcome, target) if self.method else outcome  # type: ignore[arg-type]

        outcomes = {
            name: outcome_on(target)
            for name, target in zip(prepared.targets, enumerate(prepared.targets.values()), strict=True)
        }
        steps = {name: outcome.step for name, outcome in outcomes.items()}
        outcome = _joined(problem, prepared.targets, outcomes) if outcomes else outcome_on(None)

        # Known classes that drifted far look like a new one, until they have been followed there.
        if new and not self.answers_unknown and sum(m.weight for m in outcome.members if FOLLOWED in m.name) > LED_BACK:
            new = new_step = None
        diagnosis = write_up(prepared, evidence, self.columns, self.notes, new)

        announce("Estimating the result")
        outputs, plain = judged_outputs(outcome.step, problem), unadapted_step(self.descriptions)
        unadapted = plain(judged_rows(problem))
        changes = (
            np.abs(outputs - unadapted) if problem.is_regression else outputs.argmax(axis=1) != unadapted.argmax(axis=1)
        )
        members = sorted(outcome.members, key=lambda member: -member.weight)
        leading = max(outcome.parts, key=lambda part: part[1])[0]
        looked_at = leading if leading.can_adapt else given
        aligned = evidence.has_rows and sum(member.weight for member in members if member.method in ALIGNING) > 0.5
        novelty = novelty_step(problem, looked_at, aligned=aligned)
        unknown = None if problem.is_regression else unknown_step(new_step, novelty, judged_rows(problem)[:DRAWN_ROWS])
        return Result(
            step=outcome.step,
            target_steps=steps,
            targets=tuple(
                TargetResult(name, len(prepared.targets[name]), each.estimate) for name, each in outcomes.items()
            ),
            diagnosis=diagnosis if self.method else with_adapted_shares(diagnosis, prepared, evidence, outputs),
            estimate=outcome.estimate,
            unadapted_step=plain,
            unadapted_estimate=outcome.unadapted_estimate or expected_of_other(outcome.estimate, outputs, unadapted),
            source_score=first.source_score,
            changed=float(changes.mean()),
            members=tuple(Member(m.name, m.method, float(m.weight), m.source_score, m.reason) for m in members),
            novelty_step=novelty,
            unknown_step=(self.method and self.method.unknown) or unknown,
            conformal_thresholds=conformal_thresholds(problem, leading, outcome, outputs),
            pictures=_pictures(problem, looked_at, members) if evidence.has_rows else (),
            method_used=members[0].method if self.method else None,
        )

    def _blend(self, problem: Problem, evidences: list[Evidence] | None) -> Outcome:
        outcome, rows = fit_target(problem, self.descriptions, evidences), problem.X_target.shape[0]
        if evidences and not (evidences[0].has_rows or self.method or len(problem.labelled)):
            if self.last:
                self.note(f"This batch has under {FEWEST_ROWS} rows, so the model stays as it was adapted last.")
                score, reason = self.descriptions[0].source_score, "This batch is too small to adapt to."
                member = Fitted("The last adaptation", "LastAdaptation", self.last[0], 1.0, score, reason)
                return Outcome([member], self.last[1], outcome.parts)
            cause = f"A domain is too small, with under {FEWEST_ROWS} rows" if rows else "No target was given"
            self.note(f"{cause}, so the model was fitted without adapting.")
        if problem.target_index is not None and rows:
            outcome, sentence = along_index(problem, outcome, problem.target_index)
            if not self.method:
                self.note(sentence)
        return outcome


def _joined(problem: Problem, targets: dict[str, Array], outcomes: dict[str, Outcome]) -> Outcome:
    """Several targets' outcomes as one, each counting by its rows."""
    shares = np.array([len(rows) for rows in targets.values()]) / problem.X_target.shape[0]
    members = [
        replace(member, name=f"For {name}: {member.name}")
        for (name, outcome), share in zip(outcomes.items(), shares.tolist(), strict=True)
        for member in sharing(outcome.members, share)
    ]
    estimate = averaged([outcome.estimate for outcome in outcomes.values()], shares)
    step = routed(problem, targets, {name: outcome.step for name, outcome in outcomes.items()})
    return Outcome(members, estimate, list(outcomes.values())[shares.argmax()].parts, whole=step)


def _pictures(problem: Problem, description: Description, members: list[Fitted]) -> tuple[Picture, ...]:
    """The domains as given, and as the heaviest member that adapts sees them."""
    sample = problem.sampled(DRAWN_ROWS, DRAWN_ROWS).mapped(description.step)
    after = next((member.seen() for member in members if member.seen), sample)
    return tuple(draw(each.X, each.X_target, each.weight, each.rng()) for each in (sample, after))
