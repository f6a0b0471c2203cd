"""Naming the way in which a shifted column moved."""

from typing import Literal

import numpy as np
import pandas as pd

from acclimate.auto.phrases import date, number, percent, quoted
from acclimate.core.types import Array
from acclimate.encode.columns import MIN_GROUP
from acclimate.shallow.wild_values import ordinary

Change = Literal[
    "none",
    "higher",
    "lower",
    "wider",
    "narrower",
    "shape",
    "constant",
    "gaps",
    "units",
    "shares",
    "new categories",
    "content",
]
Finding = tuple[Change, str]

UNCHANGED: Finding = ("none", "no change beyond chance")

#: Other units are suspected only where this share of the values do not overlap.
APART = 0.7
#: One unit, another, and the factor and offset that turn the first into the second.
CONVERSIONS = (
    ("Celsius", "Fahrenheit", 1.8, 32.0),
    ("Celsius", "kelvin", 1.0, 273.15),
    ("kilograms", "pounds", 2.20462, 0.0),
    ("inches", "centimetres", 2.54, 0.0),
    ("metres", "feet", 3.28084, 0.0),
    ("miles", "kilometres", 1.60934, 0.0),
)
#: Metric prefixes and percent; months, hours and minutes; glucose, cholesterol and creatinine in molar units.
FACTORS = (10.0, 100.0, 1e3, 1e6, 12.0, 24.0, 60.0, 3600.0, 18.0, 38.67, 88.4)


def number_change(source: Array, target: Array, counts: Array, target_counts: Array, *, dates: bool) -> Finding:
    """From the values, and from their counts in quantile bins of which the last holds the gaps."""
    shares, target_shares = counts / counts.sum(), target_counts / target_counts.sum()
    source, target = source[~np.isnan(source)], target[~np.isnan(target)]
    if min(len(source), len(target)) < MIN_GROUP:
        return _gaps(shares[-1], target_shares[-1])
    excess = counts[:-1] / len(source) - target_counts[:-1] / len(target)
    source, target = ordinary(source), ordinary(target)
    if not dates and np.abs(excess).sum() / 2 > APART and (units := _other_units(source, target)):
        return "units", f"perhaps in other units ({units})"
    if abs(shares[-1] - target_shares[-1]) > np.abs(excess).sum() / 2 * (1 - max(shares[-1], target_shares[-1])):
        return _gaps(shares[-1], target_shares[-1])
    spell = date if dates else number
    if np.ptp(target) == 0 < np.ptp(source):
        return "constant", f"always {spell(target[0], np.ptp(source) / 10)} in the target"

    # How far the target's cumulative distribution falls behind the source's, and how far it runs ahead.
    lag = np.cumsum(excess)
    behind, ahead, gap = lag.max(), -lag.min(), target.mean() - source.mean()
    if behind + ahead < np.abs(excess).sum() / 4:
        return "shape", "differently distributed"
    if min(behind, ahead) > 0.4 * max(behind, ahead):
        return ("wider", "more spread out") if lag.argmin() < lag.argmax() else ("narrower", "less spread out")
    change: Change = "higher" if behind > ahead else "lower"
    word = {"higher": "later", "lower": "earlier"}[change] if dates else change
    if (gap > 0) != (behind > ahead) or abs(gap) < source.std() / 20:
        return change, f"mostly {word}"
    return change, f"{word} (average {spell(target.mean(), gap)}, was {spell(source.mean(), gap)})"


def category_change(counts: pd.DataFrame, rows: int, target_rows: int, unseen: float) -> Finding:
    """From a count column for each domain, and the target's share in new categories beyond chance."""
    shares = counts / [rows, target_rows]
    gaps, target_gaps = 1 - counts.sum() / [rows, target_rows]
    moved = (shares.target - shares.source)[counts.max(axis=1) >= MIN_GROUP]
    largest = np.abs(moved.to_numpy()).max(initial=0)
    if abs(gaps - target_gaps) >= max(largest - 1e-9, unseen) and gaps != target_gaps:
        return _gaps(gaps, target_gaps)
    if unseen > largest / 2:
        share = shares.target[counts.source == 0].sum()
        return "new categories", f"in categories that the source lacks for {percent(min(share, 1))} of rows"
    if moved.empty:
        return "shares", "differently distributed"
    level = moved.idxmax() if moved.max() >= 0.8 * largest else moved.idxmin()
    before, after = shares.loc[level]
    if after == 1:
        return "constant", f"always {quoted(level)} in the target"
    often = "more" if after > before else "less"
    return "shares", f"{often} often {quoted(level)} ({percent(after)}, was {percent(before)})"


def _gaps(before: float, after: float) -> Finding:
    if after == 1:
        return "gaps", "empty in the target"
    return "gaps", f"{'more' if after > before else 'less'} often empty ({percent(after)}, was {percent(before)})"


def _other_units(source: Array, target: Array) -> str | None:
    """A common conversion that explains both the level and the spread."""
    mean, spread, target_mean, target_spread = source.mean(), source.std(), target.mean(), target.std()
    if not (spread > 0 and target_spread > 0):
        return None
    options = [(f"about {number(factor)} times as large", factor, 0.0) for factor in FACTORS]
    options += [(f"about {number(factor)} times as small", 1 / factor, 0.0) for factor in FACTORS]
    for one, other, factor, offset in CONVERSIONS:
        options += [(f"{other}, was {one}", factor, offset), (f"{one}, was {other}", 1 / factor, -offset / factor)]
    # The smaller the gap, the likelier a coincidence, and the closer the fit must be.
    noise, misfits = 2 / np.sqrt(min(len(source), len(target))), {}
    for name, factor, offset in options:
        # Level and gap are in deviations.
        level = abs(factor * mean + offset - target_mean) / target_spread
        gap = abs(target_mean - mean) / max(spread, target_spread)
        width = abs(np.log(factor * spread / target_spread))
        # A small factor shows only in a quantity that stays well away from zero, as physical ones do.
        telling = offset or abs(np.log10(factor)) > 1.99 or abs(target_mean) > 2.5 * target_spread
        if telling and level < min(3, 0.15 * gap) + noise and width < min(0.3, 0.05 * gap) + noise:
            misfits[name] = level + width
    return min(misfits, key=misfits.__getitem__, default=None)
