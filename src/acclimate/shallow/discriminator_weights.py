"""Importance weights from a classifier that tells the domains apart."""

from typing import Any

import numpy as np

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, stack_rows
from acclimate.core.types import Array
from acclimate.estimator import settings
from acclimate.shallow.folds import fold_numbers
from acclimate.shallow.heads import fit_head
from acclimate.shallow.weighting import WeightingAdapter

FOLDS = 3
LEAST_PROBABILITY = 1e-6


def domain_logits(problem: Problem, classifier: Any = None) -> tuple[Array, Array]:
    """The log of target density over source density, at the source rows and at the target rows.

    Each value comes from a classifier that did not see the row, and that gave both domains the same total weight.
    """
    sources, targets = problem.X.shape[0], problem.X_target.shape[0]
    X, is_target = stack_rows(problem.X, problem.X_target), np.repeat([0, 1], [sources, targets])
    weight = np.concatenate([problem.weight / sources, np.full(targets, 1 / targets)]) * len(is_target) / 2
    fold = fold_numbers(X, is_target, FOLDS, problem.rng())
    logits = np.empty(len(is_target))
    for number in np.unique(fold):
        held = fold == number
        step = fit_head(classifier, X[~held], is_target[~held], weight[~held], n_classes=2, seed=problem.seed)
        logs = np.log(np.maximum(step(X[held]), LEAST_PROBABILITY))
        logits[held] = logs[:, 1] - logs[:, 0]
    return logits[:sources], logits[sources:]


@settings
class DiscriminatorWeights(WeightingAdapter):
    """Weigh each source row by a domain classifier's odds that it is a target row.

    With `q(x)` the probability of the target from a class-balanced classifier, `q / (1 - q)` estimates target density
    over source density. Each row's odds come from a classifier fitted without it.

    Assumes covariate shift with the target inside the source's range. Where the domains barely overlap, a few rows
    take all the weight and the model gets worse. Costs three fits of the classifier.

    classifier
        Any probabilistic classifier. The default is logistic regression.
    flattening
        The power, 0 to 1, that the weights are raised to. Less than 1 trades bias for variance.
    max_weight
        The cap on the odds, as a multiple of their mean. The capped odds are scaled to a mean of 1 again.
    """

    facts = Facts(
        summary="Weighs source rows by a domain classifier's odds",
        paper="Bickel, Brückner and Scheffer, ICML 2007",
        shift="covariate",
        search={"flattening": (0.25, 0.5, 1.0)},
        handles_sparse=True,
    )

    classifier: Any = None
    flattening: float = 1.0
    max_weight: float = 50.0

    def _check_settings(self) -> None:
        check_number("flattening", self.flattening, low=0, high=1)
        check_number("max_weight", self.max_weight, low=1)

    def _importance(self, problem: Problem) -> Array:
        odds = np.exp(self.flattening * domain_logits(problem, self.classifier)[0])
        capped = np.minimum(odds / odds.mean(), self.max_weight)
        return capped / capped.mean()
