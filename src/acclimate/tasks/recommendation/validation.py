"""Choosing penalties and the amount of transfer on ratings that are carved from the training ratings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeAlias

import numpy as np

from acclimate.core.progress import announce
from acclimate.core.types import Array
from acclimate.tasks.gain import is_clear
from acclimate.tasks.recommendation.factors import Choice, Factoriser, Factors
from acclimate.tasks.recommendation.ratings import SIDES, USERS, Ratings

FOLDS = 5
#: Folds are used until they hold this many ratings.
ENOUGH = 2000
#: Before a source is turned down, it is judged on up to this many.
ENOUGH_TO_REFUSE = 20_000
FEWEST = 10
#: A step must lower the mean squared error, of ratings of unit spread, by this much.
LEAST_GAIN = 2e-4
MOST_STEPS = 12
PENALTY_RATIO = 1.5
#: Validation keeps some users warm whatever is asked, since lists are made for them too.
MOST_COLD, MOST_COLD_UNASKED = 0.8, 0.5

Fit: TypeAlias = Callable[[Ratings, Choice], Factors]


def cold_shares(ratings: Ratings, asked: Array) -> list[float]:
    """The share of users, and of items, to hold out whole, so that as many held pairs are new as `asked` ones."""
    shares = []
    for side in SIDES:
        counts = ratings.counts(side)
        wanted = np.mean(counts[asked[side]] == 0) if asked.size else 0.0
        by_chance = np.sum(counts == 1) / len(ratings)
        shares.append(float((wanted - by_chance) / (1 - by_chance)) if wanted > by_chance else 0.0)
    return shares


def cold_shares_to_serve(ratings: Ratings, asked: Array, source: Ratings) -> list[float]:
    """With no pairs to predict, the source's users are those to serve, if it shares any with the target."""
    if asked.size:
        return [min(share, MOST_COLD) for share in cold_shares(ratings, asked)]
    share = cold_shares(ratings, source.pairs)[USERS]
    return [min(share, MOST_COLD_UNASKED) if share < 1 else 0.0, 0.0]


def fold_numbers(ratings: Ratings, cold: Sequence[float], seed: int) -> Array:
    """Each rating's fold. A `cold` share of each side has all of its ratings in one."""
    rng = np.random.default_rng(seed)
    folds = rng.permutation(len(ratings)) % FOLDS
    for side in reversed(SIDES):
        rated, codes = np.unique(ratings.pairs[side], return_inverse=True)
        whole, own = rng.random(len(rated)) < cold[side], rng.permutation(len(rated)) % FOLDS
        folds = np.where(whole[codes], own[codes], folds)
    return folds


@dataclass(frozen=True)
class Validation:
    #: Ratings to learn from, and ratings to score on. Empty if there are too few.
    folds: list[tuple[Ratings, Ratings]]

    @classmethod
    def carved(cls, ratings: Ratings, seed: int, cold: Sequence[float] = (0, 0), enough: int = ENOUGH) -> "Validation":
        numbers, folds = fold_numbers(ratings, cold, seed), list[tuple[Ratings, Ratings]]()
        for fold in range(FOLDS if len(ratings) >= FEWEST else 0):
            held = numbers == fold
            if held.any() and not held.all() and sum(len(scored) for _, scored in folds) < enough:
                folds.append((ratings.take(~held), ratings.take(held)))
        return cls(folds)

    def errors(self, fit: Fit, choice: Choice) -> Array:
        """The squared error of each held rating."""
        errors = [np.zeros(0)]
        for learned, held in self.folds:
            predictions = np.clip(fit(learned, choice).predict(held.pairs), learned.low.min(), learned.low.max())
            errors.append((predictions - held.low) ** 2)
        return np.concatenate(errors)

    def best(self, fit: Fit, starts: Sequence[Choice], ratios: Mapping[str, float], stage: str) -> tuple[Choice, Array]:
        """From the best start, move each number in turn by its ratio while that helps. Also gives the errors."""
        errors = cache(lambda choice: self.errors(fit, choice))
        if not self.folds:
            return starts[0], errors(starts[0])
        best = min(starts, key=lambda choice: errors(choice).mean())
        for done, (name, ratio) in enumerate(ratios.items()):
            announce(stage, done, len(ratios))
            start = best
            for step in (1 / ratio, ratio):
                for steps in range(1, MOST_STEPS + 1):
                    tried = replace(start, **{name: getattr(start, name) * step**steps})
                    gain = errors(best).mean() - errors(tried).mean()
                    # Too high a penalty leaves no factors at all, so a level stretch below the start is crossed.
                    is_level = name == "penalty" and step < 1 and best is start and gain > -LEAST_GAIN
                    if gain > LEAST_GAIN:
                        best = tried
                    elif not is_level:
                        break
                if best is not start:
                    break
        return best, errors(best)

    def penalties(self, factoriser: Factoriser, penalty: float | None, whose: str) -> tuple[Choice, Array]:
        """For a factorisation of these ratings alone: the biases' penalties, then the factors'."""
        stage = f"Choosing the {whose}'s penalties"
        start = Choice() if penalty is None else Choice(penalty=penalty)
        choice, _ = self.best(replace(factoriser, factors=0), [start], {"user_penalty": 2, "item_penalty": 2}, stage)
        ratios = {"penalty": PENALTY_RATIO} if penalty is None and factoriser.factors else {}
        return self.best(factoriser, [choice], ratios, stage)

    def shows_gain(self, before: Array, after: Array) -> bool:
        """A user's ratings count together."""
        return is_clear(before - after, np.concatenate([held.pairs[USERS] for _, held in self.folds]))
