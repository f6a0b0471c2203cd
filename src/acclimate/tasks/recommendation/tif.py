"""Transfer by integrative factorisation."""

from dataclasses import replace
from functools import cache

import numpy as np

from acclimate.core.facts import Facts
from acclimate.estimator import settings
from acclimate.tasks.recommendation.base import Recommender, Transfer
from acclimate.tasks.recommendation.factors import Choice, Factors, Solver
from acclimate.tasks.recommendation.ratings import SIDES, Ratings
from acclimate.tasks.recommendation.source import Source
from acclimate.tasks.recommendation.validation import PENALTY_RATIO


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
    is least squares on the clipped predictions.
    """

    facts = Facts(
        summary="Factorises ratings and intervals together",
        paper="Pan, Xiang and Yang, AAAI 2012",
        shift="covariate",
        setting="few target labels",
        tasks=("recommendation",),
    )
    takes_intervals = True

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
            both = target.followed_by(renumbered(choice.sides))
            is_added = np.arange(len(both)) >= len(target)
            weights, offset = np.where(is_added, choice.transfer, 1.0), is_added if has_own_scale else None
            return source.factoriser.solve(Solver(both, choice.priors(), weights, offset))

        return Transfer(
            fit=fit, starts=[replace(alone, transfer=0.25)], ratios={"transfer": 2, "penalty": PENALTY_RATIO}
        )
