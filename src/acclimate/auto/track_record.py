"""What the unadapted model's answers for held-out source rows show. It is all that later stages need of those rows."""

import numpy as np

from acclimate.auto.marginals import Marginals
from acclimate.core.problem import Problem
from acclimate.core.records import record
from acclimate.core.steps import IDENTITY, Step
from acclimate.core.types import Array
from acclimate.estimator import settings
from acclimate.selection.conformal import conformal_scores
from acclimate.shallow.label_shift import calibration
from acclimate.shallow.mlls import MLLS, likeliest_shares
from acclimate.shallow.pretrained import Pretrained
from acclimate.shallow.weighting import effective_size

MOST_MISSES = 20_000


def row_scores(problem: Problem, outputs: Array) -> Array:
    """Whether each source row is right, or its absolute error."""
    return np.abs(outputs[:, 0] - problem.y) if problem.is_regression else 1.0 * (outputs.argmax(axis=1) == problem.y)


def source_score(problem: Problem, outputs: Array) -> float:
    return float(np.average(row_scores(problem, outputs), weights=problem.weight))


def agreement(weights: Array, outputs: Array) -> float:
    """How often a member, drawn by weight, gives the blend's answer."""
    return float(weights @ (outputs.argmax(axis=2) == np.tensordot(weights, outputs, 1).argmax(axis=1)).mean(axis=1))


@record("track_record")
class TrackRecord:
    #: The mean and the variance of `row_scores`, and the effective number of rows.
    score: float
    variance: float
    rows: float
    #: For classes, the learners' `agreement`. For regression, their mean distance from their blend.
    accord: float
    #: The mean output: for classes, once calibrated.
    mean_output: Array
    #: The distribution of the conformal scores.
    misses: Marginals
    #: For classes: the calibration, and the part of a guess's Brier score that the model removes.
    calibrate: Step = IDENTITY
    skill: float = 0.0
    #: For regression: a row of mean predictions in a few bins, and a row of their mean errors.
    error_curve: Array | None = None

    @classmethod
    def of(cls, held: Problem, weights: Array, outputs: Array) -> "TrackRecord":
        """From each learner's weight and its outputs for the `held` rows."""
        blended = np.tensordot(weights, outputs, 1)
        scores = row_scores(held, blended)
        common = source_score(held, blended), float(scores.var()), float(effective_size(held.weight))
        misses = Marginals.of(conformal_scores(blended, held.y, held.is_regression)[:MOST_MISSES, None])
        if held.is_regression:
            predicted = blended[:, 0]
            bins = np.array_split(np.argsort(predicted), int(np.clip(len(scores) // 30, 1, 8)))
            curve = np.array([[part[rows].mean() for rows in bins] for part in (predicted, scores)])
            accord = float(weights @ np.abs(outputs[:, :, 0] - predicted).mean(axis=1))
            return cls(*common, accord, blended.mean(axis=0), misses, error_curve=curve)
        calibrate = calibration(blended, held.y, held.weight)
        brier = np.average(((blended - np.eye(held.n_classes)[held.y]) ** 2).sum(axis=1), weights=held.weight)
        skill = float(1 - brier / max(1 - held.class_shares() @ held.class_shares(), 1e-9))
        shares = np.average(calibrate(blended), axis=0, weights=held.weight)
        return cls(*common, agreement(weights, outputs), shares, misses, calibrate, skill)

    def share_correction(self, step: Step, shrinkage: float = 0.0) -> MLLS:
        """`MLLS` around a step whose probabilities are like the unadapted model's."""
        base = Pretrained(step=step, held_out=self.mean_output[None])
        return _CalibratedMLLS(base, shrinkage=shrinkage, preprocess=None, track=self)


@settings
class _CalibratedMLLS(MLLS):
    track: TrackRecord

    def _estimate(self, problem: Problem, held_out: Array, on_target: Array) -> tuple[Step, Array]:
        calibrate, before = self.track.calibrate, self.track.mean_output
        after = likeliest_shares(calibrate(on_target), before, self.shrinkage * len(on_target))
        return calibrate, after / np.maximum(before, 1e-12)
