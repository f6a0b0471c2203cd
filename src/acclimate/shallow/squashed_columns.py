"""Columns that standardising over both domains would squash, until a penalised model could no longer use them."""

from dataclasses import replace
from typing import Literal

import numpy as np

from acclimate.core.problem import Problem
from acclimate.core.steps import Rescale
from acclimate.core.types import Array
from acclimate.encode.scaling import inverse_spread, moments

#: What a method undoes of a difference between the domains' columns. To undo a unit is to undo an offset too.
Undone = Literal["nothing", "offset", "unit"]
#: A column is squashed if it is left with less than this share of a unit variance.
SQUASHED = 1 / 16
#: A value is wild if it lies this many times the usual range beyond that range, as a code such as 9999 does.
WILD = 10
#: The usual range holds every labelled row, and the target's rows but for this share at each end.
TAIL = 0.05
PROBED_ROWS = 256


def unsquashed(problem: Problem, scaling: Rescale, undone: Undone) -> tuple[Problem, Rescale, int]:
    """The problem and its standardising step with the squashed columns mended, and the number of wild values.

    Wild values of unlabelled target rows are brought into the usual range, and a difference that the method undoes
    does not count towards a column's spread. All other columns stay exactly as they were.
    """
    X, X_target, scale = problem.X, problem.X_target, scaling.scale
    if scaling.centre is None or not len(X_target):
        return problem, scaling, 0
    probed = X[:: 1 + len(X) // PROBED_ROWS].var(axis=0, dtype=np.float64)
    if not ((probed * scale**2 < SQUASHED) & (scale > 0)).any():
        return problem, scaling, 0
    mean, variance = moments(X, problem.weight)
    squashed = (variance * scale**2 < SQUASHED) & (inverse_spread(mean, variance) > 0)
    X_target, wild = _tamed(problem, np.flatnonzero(squashed))
    target_mean, target_variance = moments(X_target)
    share = len(X_target) / (len(X) + len(X_target))
    within = variance if undone == "unit" else (1 - share) * variance + share * target_variance
    counted = within + (undone == "nothing") * share * (1 - share) * (target_mean - mean) ** 2
    mended = squashed & ((wild > 0) | (counted * scale**2 < SQUASHED))
    centre = np.where(mended, (1 - share) * mean + share * target_mean, scaling.centre)
    scaling = Rescale(centre, np.where(mended, inverse_spread(mean, counted), scale))
    return replace(problem, X_target=X_target), scaling, int(wild.sum())


def _tamed(problem: Problem, columns: Array) -> tuple[Array, Array]:
    """The target's rows, copied only if any value changes, and how many do in each column."""
    X_target, counts = problem.X_target, np.zeros(problem.X.shape[1], dtype=int)
    for column in columns:
        values = X_target[:, column]
        middle = np.quantile(values, (TAIL, 1 - TAIL), method="nearest")
        usual = np.concatenate([problem.X[:, column], values[problem.labelled], middle])
        low, high = usual.min(), usual.max()
        if (is_wild := np.maximum(low - values, values - high) > WILD * (high - low)).any():
            X_target = X_target if counts.any() else X_target.copy()
            X_target[is_wild, column], counts[column] = values[is_wild].clip(low, high), is_wild.sum()
    return X_target, counts
