"""Values far from all others, such as 9999 written for a gap. One of them can decide a column's mean and spread."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from acclimate.core.problem import Problem, at_most, members_of
from acclimate.core.steps import IDENTITY, Step, Tame
from acclimate.core.types import Array

#: Wild values are parted from the rest of their column by an empty stretch this many times as long as the rest.
VOID = 5
#: They are at most this share of their domain, at each end.
TAIL = 0.1
#: Far values are real if their rows' labels would stand out so much by no more than this chance.
SIGNIFICANCE = 0.01
PROBED_ROWS, FEWEST_VALUES = 2000, 3
#: As a limit that no value passes. A model file holds only finite numbers.
NO_LIMIT = float(np.finfo(np.float32).max)


def without_wild_values(problem: Problem, note: Callable[[str], None]) -> tuple[Problem, Step]:
    """The problem with each wild value set to its domain's median, and the step that does so for target rows."""
    if sparse.issparse(problem.X) or problem.shape or not (found := _wild_columns(problem)):
        return problem, IDENTITY
    columns, (low, high) = np.array(list(found)), np.array(list(found.values())).T
    source, target = (
        Tame(columns, low, high, np.median((X if len(X) else problem.X)[:, columns], axis=0).astype(np.float64))
        for X in (problem.X, problem.X_target)
    )
    tamed = replace(problem, X=source(problem.X), X_target=target(problem.X_target))
    count = np.count_nonzero(tamed.X != problem.X) + np.count_nonzero(tamed.X_target != problem.X_target)
    note(f"Values far beyond all others, as a code such as 9999 is, were fitted as their column's median: {count:,}.")
    return tamed, target


def ordinary(values: Array) -> Array:
    """One domain's values of one column, without the wild ones."""
    low, high = _limits(values, *_middle(values))
    return values[(values >= low) & (values <= high)]


def _wild_columns(problem: Problem) -> dict[int, tuple[float, float]]:
    """The columns that have wild values, each with the limits beyond which they lie."""
    domains = [
        (X, by) for X, by in [(problem.X, problem.domains), (problem.X_target, problem.target_domains)] if len(X)
    ]
    low, high = _range(
        [
            _middle(X[rows[at_most(PROBED_ROWS, len(rows), problem.rng())]])
            for X, by in domains
            for rows in ([np.arange(len(X))] if by is None else members_of(by))
            if len(rows)
        ]
    )
    lowest, highest = _range([X for X, _ in domains])
    found = {}
    for column in np.flatnonzero((high > low) & (np.maximum(low - lowest, highest - high) > VOID * (high - low))):
        values = np.concatenate([X[:, column] for X, _ in domains], dtype=np.float64)
        limits = _limits(values, low[column], high[column])
        is_wild = (values < limits[0]) | (values > limits[1])
        if is_wild.any() and not _labels_stand_out(problem, is_wild[: len(problem.y)]):
            found[int(column)] = limits
    return found


def _middle(values: Array) -> Array:
    return np.quantile(values, (TAIL, 1 - TAIL), axis=0, method="nearest")


def _range(parts: list[Array]) -> tuple[Array, Array]:
    ends = np.array([(X.min(axis=0), X.max(axis=0)) for X in parts], dtype=np.float64)
    return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)


def _limits(values: Array, low: float, high: float) -> tuple[float, float]:
    """The middle of the first void below `low` and above `high`. A long tail has none."""
    # A rare flag has its zeros, perhaps its mean for gaps, and then a void.
    if len(np.unique(values[(values >= low) & (values <= high)])) < FEWEST_VALUES:
        return -NO_LIMIT, NO_LIMIT
    return -_upper_limit(-values, -high, -low), _upper_limit(values, low, high)


def _upper_limit(values: Array, low: float, high: float) -> float:
    tail = np.append(high, np.sort(values[values > high]))
    voids = np.flatnonzero(np.diff(tail) > VOID * (tail[:-1] - low))
    return float(tail[voids[0] : voids[0] + 2].mean()) if len(voids) else NO_LIMIT


def _labels_stand_out(problem: Problem, is_wild: Array) -> bool:
    y, own = problem.y, problem.y[is_wild]
    if not len(own) or not np.ptp(y):
        return False
    if problem.is_regression:
        # Squares, since far values may lie at both ends.
        chance = special.chdtrc(len(own), ((own - y[~is_wild].mean()) ** 2).sum() / (y[~is_wild].var() + 1e-300))
        by_mean = 2 * special.ndtr(-abs(own.mean() - y.mean()) * np.sqrt(len(own)) / y.std())
        return bool(2 * min(chance, by_mean) < SIGNIFICANCE)
    counts, shares = np.bincount(own, minlength=problem.n_classes), np.bincount(y, minlength=problem.n_classes) / len(y)
    return bool(problem.n_classes * special.bdtrc(counts - 1, len(own), shares).min() < SIGNIFICANCE)
