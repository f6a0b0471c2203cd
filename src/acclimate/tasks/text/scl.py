"""Structural correspondence learning."""

import numpy as np
import pandas as pd
from scipy import sparse

from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.problem import at_most, stack_rows
from acclimate.core.steps import Softmax, UnitRows
from acclimate.core.types import Array, Matrix
from acclimate.encode.columns import MIN_GROUP
from acclimate.encode.ngrams import NgramColumn
from acclimate.estimator import settings
from acclimate.shallow.linalg import leading_eigenvectors, rounding_floor
from acclimate.tasks.base import State
from acclimate.tasks.classifying import Material, logistic_weights
from acclimate.tasks.text.base import TextClassifier
from acclimate.tasks.text.pivots import PIVOT_TEXTS, choose_pivots, label_information, pivot_predictors, words_in

#: The most texts of each domain that the pivots' predictors learn from.
UNLABELLED_TEXTS = 50_000
#: A few thousand labels single out only so many terms for each class, and the next ones are noise.
PIVOTS_A_CLASS, MOST_USUAL_PIVOTS, MOST_PIVOTS = 50, 1000, 5000


@settings
class SCL(TextClassifier):
    """Terms that predict the same pivots mean the same, so a word that only the target uses gets a weight.

    Pivots are the words and pairs of words, common in both domains, that say most about the label. On both domains'
    texts a linear model predicts each from the terms that share no word with it. With `T` the leading left singular
    vectors of those models' weights, logistic regression learns from `[x, c T'x]`. At `strength=1`, `c` gives `T'x`
    a total variance of 1, the squared length of `x`.

    It assumes that pivots mean the same in both domains, and does harm where they do not, as "predictable" for a plot
    and for a kettle. It costs a few sparse products for every 64 pivots. Unlike the paper, terms are weighted by
    TF-IDF, and the predictors are ridge regressions, solved together and then given one length, so that common pivots
    do not outweigh the rest.

    pivots
        The most pivots. None is 50 a class, up to the paper's 1,000. `pivots_` lists them, the most telling first.
    n_components
        The singular vectors kept.
    """

    facts = Facts(
        summary="Ties each domain's own words to pivot words that both use",
        paper="Blitzer, Dredze and Pereira, ACL 2007",
        shift="feature",
        tasks=("text",),
        handles_sparse=True,
    )
    extra = None

    pivots: int | None = None
    n_components: int = 50

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.pivots is not None:
            check_number("pivots", self.pivots, low=1, high=MOST_PIVOTS, whole=True)
        check_number("n_components", self.n_components, low=1, whole=True)

    def _learn(self, material: Material, seed: int) -> State:
        terms = NgramColumn.fit(_column(material.labelled), _column(material.target))
        if not terms.width:
            raise InputError(f"No word is in {MIN_GROUP} different texts, so there is nothing to learn from.")
        X = terms.features(_column(material.labelled))
        pivots, shared = np.zeros(0, dtype=int), np.zeros((terms.width, 0), dtype=X.dtype)
        if material.target:
            rng = np.random.default_rng(seed)
            source, target = (
                terms.features(_column([texts[at] for at in at_most(UNLABELLED_TEXTS, len(texts), rng)]))
                for texts in (material.source, material.target)
            )
            count = self.pivots or min(PIVOTS_A_CLASS * len(material.classes.values), MOST_USUAL_PIVOTS)
            pivots = choose_pivots(label_information(X, material.y), source, target, count)
            if len(pivots):
                shared = self._shared_directions(stack_rows(source, target), pivots, terms)
            else:
                self.note(f"Nothing was adapted: no word is in more than {PIVOT_TEXTS} texts of each domain.")
        projected = X @ shared
        centre = projected.mean(axis=0)
        joined = sparse.hstack([X, sparse.csr_array(projected - centre)], format="csr")
        weights, bias = logistic_weights(joined, material.y)
        own, through_shared = weights[: terms.width], weights[terms.width :]
        weights, bias = own + shared @ through_shared, bias - centre @ through_shared
        return {"terms": terms, "pivots": pivots, "weights": weights.astype(np.float32), "bias": bias}

    def _shared_directions(self, X: Matrix, pivots: Array, terms: NgramColumn) -> Array:
        """`c T`, as terms by components."""
        predictors = UnitRows()(pivot_predictors(X, pivots, words_in(terms)).T).T
        values, vectors = leading_eigenvectors(predictors.T @ predictors, self.n_components)
        kept = values > rounding_floor(predictors) * values[0]
        directions = predictors @ (vectors[:, kept] / np.sqrt(values[kept]))
        return directions * float(self.strength / np.sqrt((X @ directions).var(axis=0).sum() or 1))

    @property
    def pivots_(self) -> list[str]:
        return [self.state_["terms"].term(at) for at in self.state_["pivots"]]

    def _probabilities(self, examples: list[str]) -> Array:
        X = self.built["terms"].features(_column(examples)).astype(np.float64)
        return Softmax()(X @ self.built["weights"] + self.built["bias"])


def _column(texts: list[str]) -> pd.Series:
    return pd.Series(texts, dtype=object, name="text")
