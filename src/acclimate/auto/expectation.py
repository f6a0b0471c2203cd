"""The expected score of a blend on the target, without labels.

With no shift it follows from held-out source rows, and its interval is sampling error alone. As the shift grows, signs
from the target take over and the interval widens. The constants of that widening are fitted to real shifts:
docs/benchmarks.md gives the coverage that they reach.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from acclimate.auto.baseline import Baseline
from acclimate.auto.evidence import Evidence
from acclimate.auto.pool import Fitted
from acclimate.auto.track_record import TrackRecord, agreement
from acclimate.core.simplify import simplified
from acclimate.core.types import Array, Matrix
from acclimate.selection.estimate import Estimate

Z90 = 1.645
#: The standard deviation of the true accuracy about the estimate, for a clear shift, for the share of the target
#: outside the source, and for the members' disagreement.
ACCURACY_DOUBT = np.array([0.035, 0.055, 0.13])
#: The same for the logarithm of the error: for a clear shift, and for the share outside.
ERROR_DOUBT = np.array([0.25, 0.15])
#: The error grows by these factors for the same two, and gains this share of the move in the mean prediction.
ERROR_GROWTH, MOVE_SHARE = np.array([0.15, 0.3]), 0.2


def expected_score(rows: Matrix, members: list[Fitted], baseline: Baseline, evidence: Evidence) -> Estimate:
    outputs = np.array([simplified(member.step)(rows) for member in members if member.step], dtype=np.float64)
    weights = np.array([member.weight for member in members if member.step])
    track, source = baseline.track, baseline.track.score
    separation = evidence.separation
    signs = np.array([separation.strength, separation.outside * separation.is_real])
    # Too few rows to look for a shift is no evidence against one.
    doubts = signs if evidence.has_rows else np.array([1.0, 0.5])
    sampling = 1 / track.rows + 1 / max(rows.shape[0], 1)
    if baseline.held.is_regression:
        value = _expected_error(weights, outputs[:, :, 0], track, signs)
        spread = np.sqrt(sampling * track.variance / max(source**2, 1e-300) + (ERROR_DOUBT @ doubts) ** 2)
        return Estimate("mean_absolute_error", value, *(value * np.exp(Z90 * spread * np.array([-1, 1]))).tolist())

    blended = np.tensordot(weights, outputs, 1)
    agreed, confidence = agreement(weights, outputs), float(blended.max(axis=1).mean())
    if evidence.shares_explain:
        # The corrected probabilities are calibrated, and nothing else has changed.
        value, doubts = confidence, doubts * [0.5, 0]
    else:
        # Calibrated probabilities tell how hard these very rows are, and vary less by chance than a count of hits.
        calibrated = track.calibrate(baseline.step(rows).astype(np.float64))
        unshifted = float(calibrated.max(axis=1).mean()) if evidence.has_rows else source
        # After self-training, which mends much of what the unadapted model doubts, its confidence is too low a start.
        start = source if any(member.method == "SelfTraining" for member in members) else unshifted
        # Two signs that err in different ways: whether the members still agree, and how sure the blend is.
        shifted = (start * min(agreed / track.accord, 1.01) ** 2 + confidence) / 2
        value = unshifted + signs[0] * (min(shifted, 1) - unshifted)
    widening = ACCURACY_DOUBT @ [*doubts, doubts[0] * (1 - agreed)]
    return _accuracy_interval(float(value), sampling, float(widening))


def _accuracy_interval(value: float, sampling: float, widening: float) -> Estimate:
    # Pulled towards a half as in Wilson's interval, so that a perfect held-out score still leaves doubt.
    centre = (value + Z90**2 * sampling / 2) / (1 + Z90**2 * sampling)
    reach = Z90 * np.sqrt(sampling * centre * (1 - centre) + widening**2)
    return Estimate("accuracy", value, float(max(min(centre, value) - reach, 0)), float(min(value + reach, 1)))


def _chance_right(belief: Array, outputs: Array) -> float:
    return float(belief[np.arange(len(belief)), outputs.argmax(axis=1)].mean())


def _expected_error(weights: Array, outputs: Array, track: TrackRecord, signs: Array) -> float:
    blended, source = weights @ outputs, track.score
    # Errors often grow with the value predicted.
    local = source if track.error_curve is None else np.interp(blended, *track.error_curve).mean()
    discord = max(weights @ np.abs(outputs - blended).mean(axis=1) - track.accord, 0)
    shifted = np.linalg.norm([max(local, source), MOVE_SHARE * (blended.mean() - track.mean_output[0]), 1.5 * discord])
    return float((source + signs[0] * (shifted - source)) * (1 + ERROR_GROWTH @ signs))


def belief(blended: Array, accuracy: float) -> Array:
    """The blend's probabilities, sharpened or flattened until their own expected accuracy is `accuracy`."""
    logs = np.log(np.maximum(blended, 1e-9))

    def excess(log_power: float) -> float:
        return float(special.softmax(np.exp(log_power) * logs, axis=1).max(axis=1).mean() - accuracy)

    low, high = -6.0, 4.0
    log_power = (
        low if excess(low) >= 0 else high if excess(high) <= 0 else optimize.brentq(excess, low, high, xtol=1e-3)
    )
    return special.softmax(np.exp(log_power) * logs, axis=1)


def expected_of_other(estimate: Estimate, blended: Array, other: Array) -> Estimate:
    """The estimate for another model, taking the blend as the best guide to the truth."""
    if estimate.metric == "mean_absolute_error":
        gaps = other[:, 0] - blended[:, 0]
        value, high = (float(np.hypot(error, gaps).mean()) for error in (estimate.value, estimate.high))
        return replace(estimate, value=value, high=high)
    believed = belief(blended, estimate.value)
    loss = _chance_right(believed, blended) - _chance_right(believed, other)
    return replace(estimate, value=max(estimate.value - loss, 0.0), low=max(estimate.low - 1.5 * loss, 0.0))
