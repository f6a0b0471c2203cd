"""The label-free estimate, as a prior with heavy tails, updated by held-out results on labelled target rows."""

import numpy as np
from scipy import special, stats

from acclimate.auto.expectation import Z90, belief
from acclimate.auto.outcome import Outcome, judged_rows
from acclimate.core.problem import Problem
from acclimate.core.steps import Step
from acclimate.core.types import Array
from acclimate.selection.estimate import Estimate
from acclimate.shallow.weighting import effective_size

#: How much harder than others the labelled rows are is only the blend's guess, with this relative error.
HARDNESS_DOUBT = 0.6
#: Of the predictions that labels change, this many more are mended than spoiled.
NET_GAIN = 1 / 3
#: Among so few labels, one can mend a whole cluster, and no fit that is held out from it shows that.
FEW_LABELS = 30
#: A perfect score stays in the interval unless its log density is this far below the peak's.
RULED_OUT = 2


def checked_estimate(problem: Problem, outcome: Outcome, step: Step, held_out: Array, oversampling: Array) -> Estimate:
    """For `step`, which learned from the labels where `outcome` did not."""
    if problem.is_regression:
        return _checked_error(outcome.estimate, np.abs(held_out[:, 0] - problem.y_labelled) + 1e-300)
    before, y, rows = outcome.estimate, problem.y_labelled, judged_rows(problem)
    first, weight = outcome.step(rows), 1 / oversampling[y]
    # Rows are often labelled because they are hard, so results are compared with what was expected of those very rows.
    sureness = belief(np.vstack([first, outcome.step(problem.X_target[problem.labelled])]), before.value).max(axis=1)
    harder = _logit(np.average(sureness[-len(y) :], weights=weight)) - _logit(sureness[: -len(y)].mean())
    gain = NET_GAIN * np.mean(step(rows).argmax(axis=1) != first.argmax(axis=1))

    values, centre = np.linspace(0.0005, 0.9995, 1000), min(before.value + gain, 1.0)
    side = np.where(values < centre, centre - before.low, before.high - before.value + gain)
    prior = stats.t.logpdf((values - centre) / (np.maximum(side, 0.01) / Z90), 3)
    errors = np.linspace(-2.5, 2.5, 21)[:, None]
    chance = special.expit(_logit(values) + harder * (1 + HARDNESS_DOUBT * errors))
    right = np.average(held_out.argmax(axis=1) == y, weights=weight)
    fit = effective_size(weight) * (special.xlogy(right, chance) + special.xlog1py(1 - right, -chance))
    density = prior + special.logsumexp(fit - errors**2 / 2, axis=0)
    value, low, high = _median_and_interval(values, density)
    may_be_perfect = (held_out.argmax(axis=1) == y).all() or density[-1] > density.max() - RULED_OUT
    high += float(gain) * min(FEW_LABELS / len(y), 1)
    return Estimate(before.metric, value, low, 1.0 if may_be_perfect else min(high, 1.0))


def _checked_error(before: Estimate, errors: Array) -> Estimate:
    centre = max(before.value, 1e-300)
    lowest, highest = np.sort(np.log([centre, errors.mean()]))
    grid = np.linspace(lowest - 3, highest + 3, 2001)
    scale = max(np.log((before.high + 1e-300) / (before.low + 1e-300)) / 2, Z90 * 0.05) / Z90
    values, prior = np.exp(grid), stats.t.logpdf(grid, 3, np.log(centre), scale)
    # Gamma errors, at least as uneven as exponential ones.
    shape = len(errors) / max(np.var(errors / errors.mean()), 0.6 + 2 / len(errors))
    return Estimate(before.metric, *_median_and_interval(values, prior - shape * (grid + errors.mean() / values)))


def _median_and_interval(values: Array, log_density: Array) -> list[float]:
    mass = np.cumsum(np.exp(log_density - log_density.max()))
    return [float(np.interp(share, mass / mass[-1], values)) for share in (0.5, 0.05, 0.95)]


def _logit(share: Array | float) -> Array:
    return special.logit(np.clip(share, 1e-4, 1 - 1e-4))
