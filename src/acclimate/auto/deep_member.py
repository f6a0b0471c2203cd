"""A network that learns from both domains' pixels, as one more member of a thorough blend."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from acclimate.auto.evidence import ramp
from acclimate.auto.outcome import Description, Outcome, judged_rows
from acclimate.auto.pool import Fitted, sharing
from acclimate.auto.track_record import source_score
from acclimate.core.edges import Edges
from acclimate.core.errors import DivergenceError
from acclimate.core.problem import Problem
from acclimate.core.steps import Step
from acclimate.deep.methods.fixmatch import FixMatch
from acclimate.deep.methods.mcc import MCC
from acclimate.encode.encoders import Pick
from acclimate.shallow.folds import source_folds

MOST_WEIGHT, TRAINED_ROWS, STEPS, BATCH_SIZE = 0.5, 20_000, 600, 64
#: Training takes about this many times as long as all that came before it.
RELATIVE_COST = 2
NAME = "A network trained on both domains' pixels"


def with_network(problem: Problem, outcome: Outcome, descriptions: list[Description]) -> Outcome:
    """If the network were right, it would agree with the blend as often as the blend is right: within its interval."""
    effort = descriptions[0].effort
    edges = next((each.step for each in descriptions if isinstance(each.step, Edges)), None)
    is_shifted = any(evidence.separation.is_real for *_, evidence in outcome.parts)
    if effort.level != "thorough" or edges is None or problem.is_regression or not is_shifted:
        return outcome
    if descriptions[0].baseline.is_stand_in or not effort.allows("a network", RELATIVE_COST * effort.spent):
        return outcome
    if not find_spec("torch"):
        left_out = Fitted(NAME, "FixMatch", None, 0.0, 0.0, "It needs the 'deep' extra.")
        return replace(outcome, members=[*outcome.members, left_out])
    try:
        step, score = _trained(problem, edges)
    except DivergenceError:
        return outcome
    rows, estimate = judged_rows(problem), outcome.estimate
    outputs = step(rows)
    agreed = float(np.mean(outputs.argmax(axis=1) == outcome.step(rows).argmax(axis=1)))
    kept = score / max(descriptions[0].source_score, 1e-9)
    weight = MOST_WEIGHT * ramp(agreed / max(estimate.low, 1e-9), 0.75, 0.95) * ramp(kept, 0.85, 0.95)
    reason = "It bears out the other members." if weight else "It did badly on the source, or contradicts the others."
    member = Fitted(NAME, "FixMatch", step if weight else None, weight, score, reason)
    # The others may be wrong where it differs, so the interval reaches up to its own confidence.
    high = max(estimate.high, float(outputs.max(axis=1).mean())) if weight else estimate.high
    members = [*sharing(outcome.members, 1 - weight), member]
    return replace(outcome, members=members, estimate=replace(estimate, high=high))


def _trained(problem: Problem, edges: Edges) -> tuple[Step, float]:
    """The network's steps for target rows, and its score on held-out source rows."""
    pixels = Pick(edges.columns, dense=True)
    images = replace(problem.sampled(TRAINED_ROWS, TRAINED_ROWS).mapped(pixels), shape=edges.shape, is_table=False)
    held = source_folds(images, 10) == 0
    epochs = -(-STEPS * BATCH_SIZE // max(len(images.y), images.X_target.shape[0], BATCH_SIZE))
    method = FixMatch(terms=[MCC()], epochs=epochs, learning_rate=3e-3, batch_size=BATCH_SIZE)
    solution = method.solve(images.with_source_rows(np.flatnonzero(~held)))
    score = source_score(images.with_source_rows(np.flatnonzero(held)), solution.for_source(images.X[held]))
    return pixels.then(solution.target), score
