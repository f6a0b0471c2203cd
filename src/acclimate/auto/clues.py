"""Clues to the kind of a shift, each from 0 to 1. None is proof: without target labels there is none."""

import numpy as np
from scipy import linalg, stats

from acclimate.auto.evidence import FEWEST_ROWS, ramp
from acclimate.core.problem import Problem
from acclimate.core.types import Array
from acclimate.encode.scaling import inverse_spread, moments
from acclimate.selection.ranking import infomax
from acclimate.shallow.class_mixture import ClassMixture
from acclimate.shallow.linalg import mean_and_covariance

#: The most columns whose joint structure is examined; wider input is judged on evenly spaced ones.
EXAMINED_COLUMNS = 512


def moved_whole(problem: Problem) -> Array:
    """Which columns kept their shape and only changed level or scale. A pile of zeros that stayed put did not."""
    source, target = (np.sort(X.astype(np.float64), axis=0).T for X in (problem.X, problem.X_target))
    chance = 1.6 * np.sqrt(1 / source.shape[1] + 1 / target.shape[1])
    found = np.zeros(len(source), dtype=bool)
    for column, (before, after) in enumerate(zip(source, target, strict=True)):
        if min(np.count_nonzero(np.diff(before)), np.count_nonzero(np.diff(after))) >= 2:
            aligned = (after - after.mean()) * (before.std() / after.std()) + before.mean()
            found[column] = _largest_gap(before, aligned) < max(_largest_gap(before, after) / 2, chance)
    return found


def measurements(problem: Problem) -> Array:
    """The columns that vary continuously in both domains: no value is shared by a tenth of the rows."""
    smooth = np.ones(problem.X.shape[1], dtype=bool)
    for X in (np.sort(problem.X, axis=0), np.sort(problem.X_target, axis=0)):
        run = max(len(X) // 10, 1)
        smooth &= (X[run:] != X[:-run]).all(axis=0)
    return np.flatnonzero(smooth)


def stuck(problem: Problem) -> Array:
    """Which columns hold, in half of the target or more, one value that the source hardly has: a gap, or its code.

    A value that is rare but has enough rows to learn from marks a real subgroup, and its column must stay.
    """
    value = np.quantile(problem.X_target, 0.5, axis=0, method="lower")
    target, source = ((value == X).mean(axis=0) for X in (problem.X_target, problem.X))
    return (target >= 0.5) & (source <= min(0.03, FEWEST_ROWS / len(problem.y))) & (np.ptp(problem.X, axis=0) > 0)


def _largest_gap(first: Array, second: Array) -> float:
    """The Kolmogorov-Smirnov distance of two sorted samples."""
    points = np.concatenate([first, second])
    return float(
        np.abs(
            np.searchsorted(first, points, "right") / len(first)
            - np.searchsorted(second, points, "right") / len(second)
        ).max()
    )


def _standard_gap(problem: Problem, columns: Array) -> tuple[Array, Array, Array]:
    """Of these columns, as many as are examined: their positions, correlations and moves in standard deviations."""
    columns = columns[:: -(-len(columns) // EXAMINED_COLUMNS)]
    mean, covariance = mean_and_covariance(problem, problem.X[:, columns].astype(np.float64), problem.weight)
    scale = inverse_spread(mean, np.diag(covariance))
    return columns, covariance * np.outer(scale, scale), (moments(problem.X_target[:, columns])[0] - mean) * scale


def broken_structure(problem: Problem, whole: Array) -> float:
    """Whether most columns moved further than the others can account for: the mark of an instrument.

    When a population really changes, a few causes move and the other columns follow as they do within the source.
    Unrelated columns have no such structure to break, so they must move further before it counts.
    """
    measured = np.flatnonzero((np.diff(np.sort(problem.X, axis=0), axis=0) != 0).sum(axis=0) >= 2)
    if len(measured) < 3:
        return 0.0
    columns, correlation, gap = _standard_gap(problem, measured)
    precision = _precision(correlation)
    typical = np.median(_unexplained(precision, gap) * whole[columns])
    # With few rows a column, the others seem to predict it better than they do.
    chance = 3 * np.sqrt(1 / len(problem.X) + 1 / len(problem.X_target)) * (1 + len(columns) / len(problem.X))
    unrelated = np.median(1 / np.diag(precision))
    return ramp(float(typical - chance - 0.6 * unrelated), 0.2, 1.2)


def goes_its_own_way(problem: Problem, columns: Array) -> float:
    """Whether these columns moved apart from each other. Near 0, they moved together as they vary in the source."""
    if len(columns) < 2:
        return 1.0
    _, correlation, gap = _standard_gap(problem, columns)
    unexplained = _unexplained(_precision(correlation), gap)
    return ramp(float(np.linalg.norm(unexplained) / (np.linalg.norm(gap) + 1e-12)), 0.15, 0.4)


def _unexplained(precision: Array, gap: Array) -> Array:
    """Each column's move beyond what the others' moves predict, in units of its scatter about that prediction."""
    return np.abs(precision @ gap) / np.sqrt(np.diag(precision))


def _precision(correlation: Array) -> Array:
    return linalg.inv(correlation + 1e-4 * np.eye(len(correlation)))


def displaced_classes(before: ClassMixture, after: ClassMixture) -> float:
    """Whether the target shows the source's separate classes after an alignment, and did not before it."""
    lead = after.fit_in_place() - max(before.fit_in_place(), 0)
    return min(ramp(lead, 0.0, 0.02), ramp(lead * len(after.rows), 1, 3))


def sharpens(before: Array, after: Array) -> float:
    """Whether a change leaves the predictions more decisive. One that blurs them mended nothing."""
    return ramp(_resolved(after) / max(_resolved(before), 1e-9), 1.0, 1.1)


def _resolved(probabilities: Array) -> float:
    """The part of the doubt about a row's class that its prediction removes, whatever the class shares."""
    return infomax(probabilities) / max(float(stats.entropy(probabilities.mean(axis=0))), 1e-9)


def widespread_drift(problem: Problem, whole: Array) -> float:
    """Whether most columns moved clearly while keeping their shape. New class shares do not do that."""
    columns, _, gap = _standard_gap(problem, np.arange(problem.X.shape[1]))
    return ramp(float(np.mean(whole[columns] & (np.abs(gap) > 0.3))), 0.25, 0.55)


def remoteness(problem: Problem) -> float:
    """How far the target lies from the source in a typical direction: a different place, not a subgroup."""
    _, correlation, gap = _standard_gap(problem, np.arange(problem.X.shape[1]))
    varying = max(np.count_nonzero(np.diag(correlation)), 1)
    squared = gap @ linalg.solve(correlation + 0.1 * np.eye(len(gap)), gap, assume_a="pos") / varying
    return ramp(float(np.sqrt(squared)), 0.35, 0.75)
