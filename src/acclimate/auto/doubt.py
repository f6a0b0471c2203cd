"""Doubt about single rows: whether one is unlike the source, and which answers it may have."""

import numpy as np
from scipy import sparse

from acclimate.auto.expectation import belief
from acclimate.auto.outcome import Description, Outcome
from acclimate.core.problem import Problem
from acclimate.core.records import record
from acclimate.core.steps import IDENTITY, Rescale, Step
from acclimate.core.types import Array, Matrix
from acclimate.distances.kernels import nearest
from acclimate.encode.scaling import principal_projection, standardizer
from acclimate.selection.conformal import conformal_scores, conformal_threshold
from acclimate.shallow.discriminator_weights import domain_logits
from acclimate.shallow.domain_scaling import moment_map
from acclimate.shallow.nystrom import group_centres
from acclimate.shallow.weighting import effective_size

SAMPLED_ROWS, COMPONENTS, CENTRES = 4000, 24, 128
#: A row is unfamiliar if it lies further out than this share of held-out source rows, with a margin.
FAMILIAR, MARGIN = 0.995, 1.1
#: The coverages at which conformal thresholds are kept.
LEVELS = np.linspace(0, 1, 201)[:-1]
#: From this many labelled target rows, they alone calibrate the sets.
CALIBRATION_ROWS = 50


@record("remoteness")
class Remoteness(Step):
    """The squared distance to the nearest centre along orthonormal `axes`, plus all that the axes leave out."""

    axes: Array
    centres: Array

    def __call__(self, X: Matrix) -> Array:
        inside = X @ self.axes.astype(X.dtype)
        whole = X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
        left_out = np.maximum(whole - np.einsum("ij,ij->i", inside, inside), 0)
        return nearest(inside, self.centres.astype(X.dtype), 1)[1] + left_out[:, None]


def remoteness_step(problem: Problem, description: Step, flags: Array) -> Step:
    """From described rows to a column that exceeds 1 for a row unlike the source's. Only means of rows are kept."""
    problem, rng = problem.sampled(SAMPLED_ROWS, SAMPLED_ROWS).mapped(description), problem.rng()
    scale = standardizer(problem.X)
    if not sparse.issparse(problem.X):
        # A rare category is not many deviations away, and a constant column is judged by the target's spread.
        spread = np.where(scale.scale > 0, scale.scale, standardizer(problem.X, problem.X_target).scale)
        scale = Rescale(scale.centre, np.where(flags, 1.0, spread))
    X = scale(problem.X).astype(np.float64)
    order = rng.permutation(X.shape[0])
    fitted, held = X[order[::2]], X[order[1::2]]
    axes = principal_projection(fitted, fitted[:0], min(COMPONENTS, max(fitted.shape[0] // 10, 1)), rng).weights
    remoteness = Remoteness(axes, group_centres(fitted @ axes, CENTRES, rng))
    limit = MARGIN**2 * np.quantile(remoteness(held), FAMILIAR) + 1e-6
    return scale.then(remoteness, Rescale(None, np.array([1 / limit])))


def novelty_step(problem: Problem, description: Description, *, aligned: bool) -> Step:
    """The same from encoded rows. If the model aligns columns, so does this: a shift undone makes no row strange."""
    problem = problem.sampled(SAMPLED_ROWS, SAMPLED_ROWS).mapped(description.step)
    align = moment_map(problem) if aligned and not sparse.issparse(problem.X) else IDENTITY
    return description.step.then(align, description.remoteness)


def conformal_thresholds(problem: Problem, description: Description, outcome: Outcome, outputs: Array) -> Array:
    """For each of LEVELS, the score within which the truth should lie, for a model with these target `outputs`.

    Held-out source rows, weighted for the shift, calibrate it as far as the target overlaps the source. Beyond
    that they say nothing, so it is never less than what the estimate implies.
    """
    if outcome.target_scores is not None and len(outcome.target_scores) >= CALIBRATION_ROWS:
        return conformal_threshold(outcome.target_scores, LEVELS)
    separation = next(evidence for part, _, evidence in outcome.parts if part is description).separation
    scores, weights = _weighted_scores(problem, description, reweigh=separation.is_real and separation.overlap > 0.05)
    # Estimated weights rest on few rows, so under a shift each level is raised by its standard error.
    levels = LEVELS + separation.is_real * np.sqrt(LEVELS * (1 - LEVELS) / effective_size(weights))
    weighted = conformal_threshold(scores, np.minimum(levels, 1), weights, weights @ weights / weights.sum())
    if not separation.is_real and outcome.target_scores is None:
        return weighted
    estimate = outcome.estimate
    if problem.is_regression:
        implied = (estimate.value + estimate.high) / 2 / (np.average(scores, weights=weights) or 1)
        return weighted * max(implied, 1)
    believed = belief(outputs, (estimate.value + estimate.low) / 2)
    return np.maximum(weighted, conformal_threshold(1 - outputs.ravel(), LEVELS, believed.ravel(), 0.0))


def _weighted_scores(problem: Problem, description: Description, *, reweigh: bool) -> tuple[Array, Array]:
    baseline = description.baseline
    if baseline.held_out is None:
        scores = baseline.track.misses.sorted_values(0)
        return scores, np.ones(len(scores))
    held = baseline.held_with(problem.sampled(len(problem.y), SAMPLED_ROWS).mapped(description.step))
    scores, weights = conformal_scores(baseline.held_out, held.y, held.is_regression), held.weight
    if reweigh:
        odds = np.exp(domain_logits(held.mapped(standardizer(held.X, held.X_target)))[0])
        weights = weights * np.minimum(odds / odds.mean(), np.sqrt(len(odds)))
    return scores, weights


def threshold_at(thresholds: Array, coverage: float) -> float:
    return float(np.append(thresholds, np.inf)[np.searchsorted(LEVELS, coverage - 1e-9)])


def prediction_sets(probabilities: Array, threshold: float) -> Array:
    """The classes within the threshold, and always the likeliest."""
    return (1 - probabilities <= threshold) | (probabilities == probabilities.max(axis=1, keepdims=True))
