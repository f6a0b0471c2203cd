"""Biased matrix factorisation of the rated pairs alone, by least squares on one factor of one side at a time.

Each update is the exact minimum over its block, and costs a few passes over the ratings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from acclimate.core.types import Array
from acclimate.tasks.recommendation.ratings import ITEMS, SIDES, USERS, Ratings

#: A sweep that lowers the objective by less than this share is the last.
TOLERANCE = 3e-4
#: The biases settle first, so that the factors do not start by standing in for them.
BIAS_SWEEPS = 3
START_SPREAD = 0.1


@dataclass(kw_only=True)
class Factors:
    """rating = mean + user's bias + item's bias + user's vector . item's vector."""

    mean: float
    #: The users', then the items'.
    biases: list[Array]
    #: Likewise, with a row a factor and a column an id.
    vectors: list[Array]
    #: The objective after each sweep.
    history: list[float] = field(default_factory=list)

    def predict(self, pairs: Array) -> Array:
        users, items = pairs
        return self.mean + self.biases[USERS][users] + self.biases[ITEMS][items] + products(self.vectors, pairs)


def products(vectors: Sequence[Array], pairs: Array) -> Array:
    total = np.zeros(pairs.shape[1])
    for of_users, of_items in zip(*vectors, strict=True):
        total += of_users.take(pairs[USERS]) * of_items.take(pairs[ITEMS])
    return total


@dataclass(frozen=True, kw_only=True)
class Prior:
    """What one side's biases and vectors are drawn towards, and how hard: one penalty, or one an id."""

    bias_penalty: float | Array
    penalty: float | Array
    #: Biases are drawn to a multiple of these, and the multiple is fitted with them.
    biases: Array | None = None
    vectors: Array | None = None


@dataclass(frozen=True, kw_only=True)
class Choice:
    """All that validation chooses. Penalties are for ratings of unit spread."""

    user_penalty: float = 4.0
    item_penalty: float = 4.0
    penalty: float = 12.0
    transfer: float = 0.0
    #: Multiplies the penalties of ids that the source has told of.
    firmness: float = 1.0
    #: How many coordinates CST takes, and from what.
    rank: float = 0.0
    coordinates: str = ""
    #: How far TIF draws in the ends of its intervals.
    narrowing: float = 0.0
    sides: tuple[int, ...] = ()

    def priors(self) -> list[Prior]:
        return [Prior(bias_penalty=each, penalty=self.penalty) for each in (self.user_penalty, self.item_penalty)]


class Solver:
    """Minimises the sum of weight * (distance from a prediction to its interval)^2, and the priors' penalties.

    The rows that are `offset` share one more constant, which is no part of the model.
    """

    def __init__(
        self, ratings: Ratings, priors: Sequence[Prior], weights: Array | None = None, offset: Array | None = None
    ) -> None:
        self.ratings, self.priors, self.offset = ratings, priors, offset
        self.weights = np.ones(len(ratings)) if weights is None else weights
        self.model = Factors(
            mean=0.0, biases=[np.zeros(n) for n in ratings.shape], vectors=[np.zeros((0, n)) for n in ratings.shape]
        )
        self.are_exact = ratings.are_exact
        #: What each prediction aims at: the nearest point of its interval.
        self.aims = np.clip(0.0, ratings.low, ratings.high)
        self.errors = self.aims.copy()
        self.slopes = [0.0, 0.0]
        self._matrices = [sparse.coo_array((self.weights, tuple(ratings.pairs)), shape=ratings.shape)]
        self._matrices.append(self._matrices[USERS].T)
        self._totals = [self.sums(side, self.weights, np.ones(ratings.shape[1 - side])) for side in SIDES]

    def sums(self, side: int, values: Array, other: Array) -> Array:
        """For each id of `side`, the sum over its ratings of their `values` times the other side's entry."""
        self._matrices[side].data = values
        return self._matrices[side] @ other

    def set_vectors(self, vectors: list[Array]) -> None:
        """Any offset is forgotten, until the mean is next fitted."""
        self.model.vectors = vectors
        self.errors = self.aims - self.model.predict(self.ratings.pairs)

    def fit_mean(self) -> None:
        if self.offset is not None:
            self.errors[self.offset] -= np.average(self.errors[self.offset], weights=self.weights[self.offset])
        self.errors -= (step := float(self.weights @ self.errors / self.weights.sum()))
        self.model.mean += step

    def fit_biases(self) -> None:
        self.fit_mean()
        for side, prior in enumerate(self.priors):
            old, total = self.model.biases[side], self._totals[side]
            sums = self.sums(side, self.weights * self.errors, np.ones(self.ratings.shape[1 - side])) + total * old
            # With the biases solved for, the mean and the slope are a weighted regression over the ids.
            kept = prior.bias_penalty / (total + prior.bias_penalty)
            traits = np.array([np.ones(len(old)), np.zeros(len(old)) if prior.biases is None else prior.biases])
            shift, slope = np.linalg.solve((traits * kept * total) @ traits.T + np.diag([0, 1]), traits @ (kept * sums))
            new = (sums - total * shift + prior.bias_penalty * slope * traits[1]) / (total + prior.bias_penalty)
            self.errors -= (new - old + shift).take(self.ratings.pairs[side])
            self.model.biases[side], self.slopes[side] = new, slope
            self.model.mean += shift

    def fit_vectors(self, sides: Sequence[int] = SIDES) -> None:
        vectors, (users, items) = self.model.vectors, self.ratings.pairs
        for factor in range(len(vectors[USERS])):
            self.errors += vectors[USERS][factor].take(users) * vectors[ITEMS][factor].take(items)
            weighted = self.weights * self.errors
            for side in sides:
                prior, other = self.priors[side], vectors[1 - side][factor]
                pull = 0 if prior.vectors is None else prior.penalty * prior.vectors[factor]
                curvature = self.sums(side, self.weights, other**2) + prior.penalty
                vectors[side][factor] = (self.sums(side, weighted, other) + pull) / curvature
            self.errors -= vectors[USERS][factor].take(users) * vectors[ITEMS][factor].take(items)

    def aim(self) -> None:
        if not self.are_exact:
            predictions = self.aims - self.errors
            self.aims = np.clip(predictions, self.ratings.low, self.ratings.high)
            self.errors = self.aims - predictions

    def misfit(self) -> float:
        """The objective, less the penalties on the vectors."""
        total = self.weights @ self.errors**2
        for prior, biases, slope in zip(self.priors, self.model.biases, self.slopes, strict=True):
            centre = 0 if prior.biases is None else slope * prior.biases
            total += np.sum(prior.bias_penalty * (biases - centre) ** 2) + slope**2
        return float(total)

    def sweep(self) -> float:
        self.fit_biases()
        self.fit_vectors((ITEMS, USERS) if self.priors[ITEMS].vectors is None else SIDES)
        self.aim()
        return self.misfit() + sum(
            float(np.sum(prior.penalty * (vectors - (0 if prior.vectors is None else prior.vectors)) ** 2))
            for prior, vectors in zip(self.priors, self.model.vectors, strict=True)
        )

    def run(self, sweep: Callable[[], float], most: int) -> Factors:
        history: list[float] = []
        while len(history) < most and not (len(history) > 1 and history[-1] >= (1 - TOLERANCE) * history[-2]):
            history.append(sweep())
        return replace(self.model, history=history)


@dataclass(frozen=True, kw_only=True)
class Factoriser:
    factors: int
    sweeps: int
    seed: int

    def solve(self, solver: Solver) -> Factors:
        if self.factors:
            for _ in range(BIAS_SWEEPS):
                solver.fit_biases()
                solver.aim()
            rng, start = np.random.default_rng(self.seed), []
            for side, prior in enumerate(solver.priors):
                # Only rated ids draw numbers, so that the others cannot change the result.
                rated = solver.ratings.counts(side) > 0
                start.append(np.zeros((self.factors, len(rated))))
                start[side][:, rated] = rng.normal(0, START_SPREAD, (self.factors, rated.sum()))
                start[side] += 0 if prior.vectors is None else prior.vectors
            solver.set_vectors(start)
        return solver.run(solver.sweep, self.sweeps)

    def __call__(self, ratings: Ratings, choice: Choice) -> Factors:
        return self.solve(Solver(ratings, choice.priors()))
