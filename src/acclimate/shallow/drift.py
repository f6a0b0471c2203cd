"""Alarms for a stream: whether a batch's rows, or the errors on its labels, differ from those before it."""

import numpy as np
from scipy import special

from acclimate.core.records import record
from acclimate.core.types import Array

#: The chance of a false alarm for each batch and each kind.
FALSE_ALARMS = 0.001
#: The least change worth an alarm: of a column's mean or spread in standard deviations, and of the error rate.
LEAST_MOVE, LEAST_RISE = 0.3, 0.05
#: A reference takes in no more rows than this, so that a slow drift cannot carry it along.
REFERENCE_ROWS = 1000


@record("running_moments")
class RunningMoments:
    """The mean and variance of some columns, over `rows` rows."""

    rows: int
    mean: Array
    variance: Array

    @classmethod
    def of(cls, values: Array) -> "RunningMoments":
        return cls(len(values), values.mean(axis=0), values.var(axis=0))

    def joined(self, other: "RunningMoments") -> "RunningMoments":
        if self.rows >= REFERENCE_ROWS:
            return self
        share, gap = other.rows / (self.rows + other.rows), other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * gap**2
        return RunningMoments(self.rows + other.rows, self.mean + share * gap, variance)


def profile(rows: Array) -> RunningMoments:
    """Of centred columns and their sizes, which show a move and a change of spread."""
    return RunningMoments.of(np.hstack([rows, np.abs(rows)]))


def rows_drifted(before: RunningMoments, batch: RunningMoments) -> bool:
    """Whether any column moved both noticeably and beyond chance."""
    gap, larger = np.abs(batch.mean - before.mean), np.maximum(before.variance, batch.variance)
    critical = -special.stdtrit(min(before.rows, batch.rows), FALSE_ALARMS / 2 / len(gap))
    chance = critical * np.sqrt(larger / before.rows + larger / batch.rows)
    return bool((gap > np.maximum(chance, LEAST_MOVE * np.sqrt(larger)) + 1e-9).any())


def errors_rose(wrong: int, rows: int, usual: float) -> bool:
    """Whether so many errors are both noticeably and improbably more than the `usual` share gives."""
    return wrong > 0 and bool(special.bdtrc(wrong - 1, rows, min(usual + LEAST_RISE, 1)) < FALSE_ALARMS)
