"""Transfer by integrative factorisation."""

from dataclasses import replace
from functools import cache

import numpy as np

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Array
from acclimate.estimator import settings
from acclimate.tasks.recommendation.base import Recommender, Transfer
from acclimate.tasks.recommendation.factors import Choice, Factors, Solver
from acclimate.tasks.recommendation.ratings import SIDES, Ratings
from acclimate.tasks.recommendation.source import Source
from acclimate.tasks.recommendation.validation import PENALTY_RATIO

NARROWINGS = (0.0, 0.5, 1.0)


@settings
class TIF(Recommender):
    """One factorisation of the target's exact ratings and the source's uncertain ones, each an interval [a, b].

    Minimises sum (r - p)^2 + transfer * sum (clip(p, a, b) - p)^2 over the predictions p, with L2 penalties: a
    prediction inside its interval costs nothing. `y` holds the two ends a row, on the target's scale, and one end may
    be None. A source of exact ratings alone may have a scale of its own: it is brought to the target's spread and gets
    its own mean, and the method is then a collective factorisation.

    Assumes that a shared user or item has the same bias and vector in both domains, and does harm where tastes are
    related but not alike. A sweep costs (source + target ratings) * factors, at every step of validation.

    The paper shares both users and items, and uses stochastic gradient descent. Here one side is enough, and each sweep
    is least squares on the clipped predictions. Wide intervals alone would hold every prediction near their borders, so
    `narrowing` moves both ends that share of the way to the mean of the target's ratings between them. At 0 this is
    the paper's method, and None lets validation choose.
    """

    facts = Facts(
        summary="Factorises ratings and intervals together",
        paper="Pan, Xiang and Yang, AAAI 2012",
        shift="covariate",
        setting="few target labels",
        tasks=("recommendation",),
    )
    takes_intervals = True

    narrowing: float | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.narrowing is not None:
            check_number("narrowing", self.narrowing, low=0, high=1)

    def _transfer(self, source: Source, alone: Choice, scale: tuple[float, float]) -> Transfer:
        has_own_scale = source.ratings.are_exact
        given = source.ratings.standardised(*(source.ratings.scale() if has_own_scale else scale))

        @cache
        def renumbered(sides: tuple[int, ...]) -> Ratings:
            """On a side that is not shared, the source's ids are numbered past all the others."""
            pairs, shape = given.pairs.copy(), list(given.shape)
            for side in set(SIDES) - set(sides):
                own, codes = np.unique(pairs[side], return_inverse=True)
                pairs[side], shape[side] = shape[side] + codes, shape[side] + len(own)
            return replace(given, pairs=pairs, shape=tuple(shape))

        def fit(target: Ratings, choice: Choice) -> Factors:
            added = renumbered(choice.sides)
            both = target.followed_by(narrowed(added, target.low, choice.narrowing) if choice.narrowing else added)
            is_added = np.arange(len(both)) >= len(target)
            weights, offset = np.where(is_added, choice.transfer, 1.0), is_added if has_own_scale else None
            return source.factoriser.solve(Solver(both, choice.priors(), weights, offset))

        shares = (0.0,) if has_own_scale else NARROWINGS if self.narrowing is None else (self.narrowing,)
        starts = [replace(alone, transfer=0.25, narrowing=share) for share in shares]
        return Transfer(fit=fit, starts=starts, ratios={"transfer": 2, "penalty": PENALTY_RATIO})


def narrowed(intervals: Ratings, ratings: Array, share: float) -> Ratings:
    """Each interval drawn towards the mean of the `ratings` inside it, among which its middle counts as one."""
    ratings = np.sort(ratings)
    low = np.where(np.isinf(intervals.low), np.minimum(ratings[0], intervals.high), intervals.low)
    high = np.where(np.isinf(intervals.high), np.maximum(ratings[-1], intervals.low), intervals.high)
    first, last = np.searchsorted(ratings, low), np.searchsorted(ratings, high, side="right")
    totals = np.append(0, np.cumsum(ratings))
    centre = (totals[last] - totals[first] + (low + high) / 2) / (last - first + 1)
    return replace(intervals, low=(1 - share) * low + share * centre, high=(1 - share) * high + share * centre)
