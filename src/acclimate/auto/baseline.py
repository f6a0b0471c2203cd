"""The best model that ignores the shift: learners blended by how they do on held-out source rows."""

from dataclasses import dataclass, replace

import numpy as np

from acclimate.auto.effort import Effort
from acclimate.auto.learners import Committee, learners_for
from acclimate.auto.track_record import TrackRecord, source_score
from acclimate.core.parallel import in_parallel
from acclimate.core.problem import Problem
from acclimate.core.steps import Blend, Step
from acclimate.core.types import Array
from acclimate.estimator import Estimator
from acclimate.shallow.folds import source_folds

#: Learners are compared on the first number of rows, and those kept are fitted to the second, within a cell budget.
COMPARED_ROWS, FITTED_ROWS, COMPARED_CELLS, FITTED_CELLS = 20_000, 1_000_000, 20_000_000, 75_000_000
#: Folds are held out until they add up to this many rows.
FOLDS, HELD_ROWS = 4, 1000
#: Each effort's multiple of the rows that are held out and, up to 1, of those that are compared and fitted.
SHARES = {"quick": 0.25, "normal": 1.0, "thorough": 4.0}
#: A learner's weight falls by e for each eighth by which its loss exceeds the least.
SHARPNESS, LEAST_WEIGHT = 8, 0.04
#: Past this many source rows, a learner needs more weight to be worth its time in fitting and predicting.
MANY_ROWS, LEAST_WEIGHT_OF_MANY = 100_000, 0.1


@dataclass(frozen=True)
class Learned:
    name: str
    learner: Estimator
    weight: float
    #: On held-out source rows.
    score: float
    #: None if the learner was left out.
    step: Step | None


@dataclass(frozen=True)
class Baseline:
    #: The held-out source rows, with the target.
    held: Problem
    learned: tuple[Learned, ...]
    track: TrackRecord
    #: The blend's outputs for the held-out rows. None if the source's rows, these too, are drawn stand-ins.
    held_out: Array | None

    @property
    def is_stand_in(self) -> bool:
        return self.held_out is None

    @property
    def kept(self) -> list[Learned]:
        return [part for part in self.learned if part.step]

    @property
    def step(self) -> Step:
        return Blend(tuple(part.step for part in self.learned if part.step), self._weights)

    @property
    def learner(self) -> Estimator:
        """Refits the same blend to another problem."""
        return Committee(learners=tuple(part.learner for part in self.kept), weights=self._weights)

    def held_with(self, problem: Problem) -> Problem:
        """The held-out source rows with this problem's target."""
        return replace(self.held, X_target=problem.X_target, labelled=problem.labelled, y_labelled=problem.y_labelled)

    @property
    def _weights(self) -> Array:
        return np.array([part.weight for part in self.kept])


def affordable_rows(problem: Problem, rows: int, cells: int) -> int:
    return int(np.clip(cells / max(problem.X.size / len(problem.y), 1), min(rows, 2000), rows))


def fit_baseline(problem: Problem, effort: Effort) -> Baseline:
    share, began = SHARES[effort.level], effort.spent
    rows = affordable_rows(problem, int(COMPARED_ROWS * min(share, 1)), COMPARED_CELLS)
    compared = problem.sampled(rows, rows)
    learners = learners_for(compared)
    fold = source_folds(compared, FOLDS)
    numbers = np.unique(fold)[: int(np.ceil(FOLDS * HELD_ROWS * share / len(fold)))]
    held = compared.with_source_rows(np.concatenate([np.flatnonzero(fold == number) for number in numbers]))

    def held_out(job: tuple[Estimator, int]) -> Array:
        learner, number = job
        return learner.solve(compared.with_source_rows(np.flatnonzero(fold != number))).target(
            compared.X[fold == number]
        )

    jobs = [(learner, number) for learner in learners.values() for number in numbers]
    outputs = np.concatenate(in_parallel(held_out, jobs, "Trying models on the source"), dtype=np.float64)
    outputs = outputs.reshape(len(learners), len(held.y), -1)
    weights = _weights(held, outputs, LEAST_WEIGHT if len(problem.y) <= MANY_ROWS else LEAST_WEIGHT_OF_MANY)
    seconds_a_row = (effort.spent - began) / (len(numbers) * len(compared.y))

    most = min(affordable_rows(problem, int(FITTED_ROWS * min(share, 1)), FITTED_CELLS), len(problem.y))
    if most > rows and not effort.allows("some of the source's rows", 2 * most * seconds_a_row):
        most = max(int(effort.left / 2 / seconds_a_row), rows)
    fitted = problem.with_target_rows(problem.labelled).sampled(most, 0)
    steps = in_parallel(
        lambda job: job[0].solve(fitted).target if job[1] else None,
        list(zip(learners.values(), weights, strict=True)),
        "Fitting the best of them",
    )
    scores = [source_score(held, own) for own in outputs]
    learned = tuple(map(Learned, learners, learners.values(), weights.tolist(), scores, steps))
    weights, outputs = weights[weights > 0], outputs[weights > 0]
    return Baseline(held, learned, TrackRecord.of(held, weights, outputs), np.tensordot(weights, outputs, 1))


def weights_by_loss(losses: Array, sharpness: float) -> Array:
    """1 for the least loss, falling by e for each `1 / sharpness` of it that another has more."""
    losses = losses + np.finfo(float).tiny
    return np.exp(-sharpness * np.minimum(losses / losses.min() - 1, 100))


def _weights(held: Problem, outputs: Array, least: float) -> Array:
    if held.is_regression:
        errors = np.abs(outputs[:, :, 0] - held.y)
    else:
        # The Brier score: unlike log loss, a few confident mistakes cannot decide it.
        errors = ((outputs - np.eye(held.n_classes)[held.y]) ** 2).sum(axis=2)
        # Among learners that are all but perfect, a ratio of losses means nothing.
        errors += 0.05 * (1 - held.class_shares() @ held.class_shares())
    weights = weights_by_loss(np.average(errors, axis=1, weights=held.weight), SHARPNESS)
    weights[weights < min(least * weights.sum(), weights.max())] = 0
    return weights / weights.sum()
