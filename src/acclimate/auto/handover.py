"""What a model keeps of its source so that it can be adapted without it, and the problem rebuilt from that."""

from dataclasses import replace
from typing import Any

import numpy as np

from acclimate.auto.baseline import Baseline, Learned
from acclimate.auto.diagnosis import write_up
from acclimate.auto.effort import Effort
from acclimate.auto.evidence import FEWEST_ROWS, gather_evidence
from acclimate.auto.findings import Diagnosis
from acclimate.auto.fitting import roles_of
from acclimate.auto.learners import learners_for
from acclimate.auto.outcome import Description
from acclimate.auto.stand_in import RowSummary
from acclimate.auto.stand_in_columns import stand_in_shifts
from acclimate.auto.track_record import TrackRecord
from acclimate.auto.views import narrowest
from acclimate.core.checks import check_rows
from acclimate.core.errors import InputError
from acclimate.core.labels import known_labels, real_values
from acclimate.core.pixels import is_image, row_shape
from acclimate.core.problem import Problem
from acclimate.core.records import record
from acclimate.core.steps import Step
from acclimate.encode.encoders import ArrayEncoder, Encoder, ResizingEncoder, TableEncoder
from acclimate.encode.index import both_indexes
from acclimate.encode.media import Note
from acclimate.encode.predictor import Predictor
from acclimate.encode.unreadable import without_unreadable
from acclimate.estimator import Prepared

#: How much less a target's summary holds than the source's. It only has to show drift.
TARGET_DETAIL = 0.25


@record("kept_description")
class KeptDescription:
    """A `Description` without its rows."""

    name: str
    step: Step
    remoteness: Step
    track: TrackRecord
    #: For each learner: its name, its weight, its held-out score, and its fitted step if it has weight.
    learners: tuple[str, ...]
    weights: tuple[float, ...]
    scores: tuple[float, ...]
    steps: tuple[Step | None, ...]

    @classmethod
    def of(cls, description: Description) -> "KeptDescription":
        learned = description.baseline.learned
        parts = zip(*((part.name, part.weight, part.score, part.step) for part in learned), strict=True)
        return cls(description.name, description.step, description.remoteness, description.baseline.track, *parts)

    def revived(self, problem: Problem, encoder: Encoder, in_other_units: list[str], effort: Effort) -> Description:
        held = problem.without_labels().mapped(self.step)
        fresh = learners_for(held.sampled(1000, 1000))  # Only target labels ever refit them.
        learners = [fresh.get(name, fresh["linear"]) for name in self.learners]
        learned = tuple(map(Learned, self.learners, learners, self.weights, self.scores, self.steps))
        roles = roles_of(self.step, problem, encoder, in_other_units)
        return Description(
            self.name, self.step, roles, Baseline(held, learned, self.track, None), self.remoteness, effort
        )


@record("handover")
class Handover:
    source: RowSummary
    descriptions: tuple[KeptDescription, ...]
    #: The source's mean place on the index, if it had one, and whether that is a date.
    index: float | None
    index_is_dates: bool
    #: The shape of one row, if it had more than one axis.
    shape: tuple[int, ...]

    @classmethod
    def of(cls, problem: Problem, descriptions: list[Description]) -> "Handover | None":
        if (source := RowSummary.of(problem)) is None:
            return None
        index = None if problem.index is None else float(problem.index.mean())
        return cls(source, tuple(map(KeptDescription.of, descriptions)), index, problem.index_is_dates, problem.shape)

    def prepared(
        self, predictor: Predictor, X_target: Any, y_target: Any, target_index: Any, seed: int, note: Note
    ) -> Prepared:
        """What `Estimator.prepare` gives, with stand-ins for the source. Only their encoded form exists."""
        encoder, classes, shape = predictor.encoder, predictor.classes, row_shape(X_target)
        X_target = check_rows(X_target, "X_target")
        if isinstance(encoder, ArrayEncoder) and shape != self.shape and is_image(shape) and is_image(self.shape):
            given = [each for each in getattr(encoder, "given", ()) if each != shape]
            encoder = ResizingEncoder(encoder.fill, self.shape, (*given, shape))
            note(f"The target's images are {shape}, and were made {self.shape} for the model.")
        if not (rows := X_target.shape[0]):
            raise InputError("X_target has no rows.")
        labelled, labels = known_labels([None] * rows if y_target is None else y_target, rows, "y_target")
        _, index, is_dates = both_indexes(None, 0, target_index, rows)
        if index is not None and self.index is not None and is_dates != self.index_is_dates:
            raise InputError("The index holds dates in one domain and numbers in the other.")
        encoded = encoder(X_target)
        problem = Problem(
            X=encoded[:0],
            y=np.zeros(0),
            weight=np.zeros(0),
            X_target=encoded,
            n_classes=len(classes.values) if classes else 0,
            labelled=labelled,
            y_labelled=classes.known_numbers(labels) if classes else real_values(labels, "y_target"),
            target_index=index,
            index_is_dates=is_dates,
            is_table=isinstance(encoder, TableEncoder),
            shape=self.shape,
            seed=seed,
        )
        problem = with_source(problem, self.source)
        if self.index is not None:
            problem = replace(problem, index=np.full(len(problem.y), self.index))
        X, X_target, problem = without_unreadable(problem.X, X_target, problem, (encoder, encoder), note)
        return Prepared(X, X_target, problem, classes, encoder, encoder, {})


def with_source(problem: Problem, summary: RowSummary) -> Problem:
    """The problem with rows drawn from the summary as its source."""
    X, y, weight = summary.drawn(problem)
    return replace(problem, X=X, y=y, weight=weight, index=None)


def target_summary(problem: Problem) -> RowSummary | None:
    """Of the target's rows, as one class, if they are enough to show a drift."""
    if problem.X_target.shape[0] < FEWEST_ROWS:
        return None
    X, y = problem.X_target, np.zeros(problem.X_target.shape[0], dtype=np.intp)
    return RowSummary.of(replace(_unlabelled(problem), X=X, y=y, weight=np.ones(len(y))), TARGET_DETAIL)


def drift_since(last: RowSummary, prepared: Prepared) -> Diagnosis:
    """How the target differs from the one that was summarised, which takes the source's place."""
    prepared = replace(prepared, problem=with_source(_unlabelled(prepared.problem), last), classes=None)
    evidence = gather_evidence(narrowest(prepared.problem, prepared.encoder.representations), None, stand_in=True)
    return replace(write_up(prepared, evidence, stand_in_shifts(prepared, of_source=False), []), source_rows=last.rows)


def _unlabelled(problem: Problem) -> Problem:
    X = problem.X_target
    return Problem(X=X[:0], y=np.zeros(0), weight=np.zeros(0), X_target=X, n_classes=1, seed=problem.seed)
