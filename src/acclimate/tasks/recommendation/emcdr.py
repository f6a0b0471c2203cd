"""Embedding and mapping for cross-domain recommendation."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor

from acclimate.core.checks import check_choice
from acclimate.core.facts import Facts
from acclimate.core.types import Array
from acclimate.estimator import settings
from acclimate.tasks.recommendation.base import Recommender, Transfer
from acclimate.tasks.recommendation.factors import Choice, Factors, Solver
from acclimate.tasks.recommendation.ratings import Ratings
from acclimate.tasks.recommendation.source import Source
from acclimate.tasks.recommendation.validation import PENALTY_RATIO

RIDGES = np.logspace(-4, 3, 15)
HIDDEN_UNITS_A_FACTOR, NETWORK_STEPS = 2, 100


@settings
class EMCDR(Recommender):
    """Factorises each domain, then learns a map g from a shared user's or item's source embedding to its target one.

    g minimises sum |g(source embedding) - target embedding|^2 over the ids that both domains rate, where an embedding
    is a bias and a vector. An id with no target ratings gets transfer * g(its source embedding).

    Assumes that enough ids are rated well in both domains to learn g, so it has little to carry but biases to a target
    that is sparse throughout. After one factorisation of each domain, a sweep costs target ratings * factors.

    `mapping` is "linear" (ridge regression) or "network" (one tanh layer). Beyond the paper, `refine` factorises the
    target again with each id drawn to its mapped embedding, which also helps those that have a few ratings.
    `mapping="network", refine=False` is the paper's form, but for the biases, which the paper's factorisation lacks.
    """

    facts = Facts(
        summary="Maps source embeddings to target ones",
        paper="Man, Shen, Jin and Cheng, IJCAI 2017",
        shift="feature",
        setting="few target labels",
        tasks=("recommendation",),
    )

    mapping: str = "linear"
    refine: bool = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("mapping", self.mapping, ("linear", "network"))

    def _transfer(self, source: Source, alone: Choice, scale: tuple[float, float]) -> Transfer:
        own = cache(lambda target: source.factoriser(target, alone))

        @cache
        def mapped(target: Ratings, side: int) -> Array:
            known, counts = source.knows(side), target.counts(side)
            # The share of an embedding that its ratings decide, and not its penalty.
            trust = known * counts / (counts + alone.penalty)
            given, wanted = (_embeddings(factors, side) for factors in (source.factors(side), own(target)))
            return learned_map(given, wanted, trust, self.mapping, source.factoriser.seed).T * known

        def plain(target: Ratings, choice: Choice) -> Factors:
            biases, vectors = list(own(target).biases), list(own(target).vectors)
            for side in choice.sides:
                given = choice.transfer * mapped(target, side) * (target.counts(side) == 0)
                biases[side], vectors[side] = biases[side] + given[0], vectors[side] + given[1:]
            return replace(own(target), biases=biases, vectors=vectors)

        def refined(target: Ratings, choice: Choice) -> Factors:
            priors = source.priors(choice)
            for side in choice.sides:
                given, penalties = mapped(target, side), np.where(source.knows(side), choice.firmness, 1.0)
                priors[side] = replace(
                    priors[side],
                    biases=given[0],
                    vectors=choice.transfer * given[1:],
                    penalty=choice.penalty * penalties,
                )
            return source.factoriser.solve(Solver(target, priors))

        if not self.refine:
            return Transfer(fit=plain, starts=[replace(alone, transfer=1.0)], ratios={"transfer": 1.5})
        ratios = {"firmness": 2, "transfer": 2, "penalty": PENALTY_RATIO} if self.factors else {"firmness": 2}
        return Transfer(fit=refined, starts=[replace(alone, transfer=1.0, firmness=2.0)], ratios=ratios)


def _embeddings(factors: Factors, side: int) -> Array:
    return np.column_stack([factors.biases[side], factors.vectors[side].T])


def learned_map(source: Array, target: Array, trust: Array, mapping: str, seed: int) -> Array:
    """g of every row of `source`, where g is fitted to the rows of `target` that have some `trust`."""
    if (paired := trust > 0).sum() < 3:
        return np.zeros_like(target)
    if mapping == "linear":
        model = RidgeCV(RIDGES, alpha_per_target=True).fit(source[paired], target[paired], trust[paired])
        return model.predict(source).reshape(target.shape)
    hidden = (HIDDEN_UNITS_A_FACTOR * source.shape[1],)
    model = MLPRegressor(
        hidden_layer_sizes=hidden,
        activation="tanh",
        solver="lbfgs",
        alpha=0.1,
        max_iter=NETWORK_STEPS,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(source[paired], target[paired].squeeze()).predict(source).reshape(target.shape)
