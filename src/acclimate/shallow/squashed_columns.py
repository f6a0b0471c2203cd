"""Columns that standardising over both domains would squash, until a penalised model could no longer use them."""

from typing import Literal

import numpy as np

from acclimate.core.problem import Problem
from acclimate.core.steps import Rescale
from acclimate.encode.scaling import inverse_spread, moments

#: What a method undoes of a difference between the domains' columns. To undo a unit is to undo an offset too.
Undone = Literal["nothing", "offset", "unit"]
#: A column is squashed if it is left with less than this share of a unit variance.
SQUASHED = 1 / 16
PROBED_ROWS = 256


def unsquashed(problem: Problem, scaling: Rescale, undone: Undone) -> Rescale:
    """The standardising step, not counting in a squashed column's spread a difference that the method undoes."""
    X, X_target, scale = problem.X, problem.X_target, scaling.scale
    if scaling.centre is None or not len(X_target):
        return scaling
    probed = X[:: 1 + len(X) // PROBED_ROWS].var(axis=0, dtype=np.float64)
    if not ((probed * scale**2 < SQUASHED) & (scale > 0)).any():
        return scaling
    mean, variance = moments(X, problem.weight)
    squashed = (variance * scale**2 < SQUASHED) & (inverse_spread(mean, variance) > 0)
    target_mean, target_variance = moments(X_target)
    share = len(X_target) / (len(X) + len(X_target))
    within = variance if undone == "unit" else (1 - share) * variance + share * target_variance
    counted = within + (undone == "nothing") * share * (1 - share) * (target_mean - mean) ** 2
    mended = squashed & (counted * scale**2 < SQUASHED)
    centre = np.where(mended, (1 - share) * mean + share * target_mean, scaling.centre)
    return Rescale(centre, np.where(mended, inverse_spread(mean, counted), scale))
