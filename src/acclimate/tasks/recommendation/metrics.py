"""How well ratings are predicted, and ranked."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from acclimate.core.errors import InputError
from acclimate.core.types import Array
from acclimate.tasks.recommendation.ratings import ids_of

RANKED = 10


def rating_metrics(pairs: pd.DataFrame, ratings: Array, predictions: Array) -> dict[str, float]:
    """RMSE, MAE, and the NDCG of each user's rated items in the predicted order. Unrated rows are passed over."""
    if not (rated := ~np.isnan(ratings)).any():
        raise InputError("y holds no ratings to score on.")
    users, ratings, predictions = ids_of(pairs, "user", "X")[0][rated], ratings[rated], predictions[rated]
    errors, gains = predictions - ratings, ratings - ratings.min()
    found, ideal = _discounted(users, gains, predictions), _discounted(users, gains, gains)
    ranked = (np.bincount(users) > 1) & (ideal > 0)
    return {
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "mae": float(np.mean(abs(errors))),
        **({f"ndcg@{RANKED}": float(np.mean(found[ranked] / ideal[ranked]))} if ranked.any() else {}),
    }


def _discounted(users: Array, gains: Array, scores: Array) -> Array:
    """Each user's discounted gain. Tied items share theirs, so that the order of the rows counts for nothing."""
    order = np.lexsort((-scores, users))
    users, ranks = users[order], np.arange(len(order))
    ranks -= np.searchsorted(users, users)
    ties = np.cumsum((ranks == 0) | (np.diff(scores[order], prepend=0) != 0)) - 1
    shared = (np.bincount(ties, gains[order]) / np.bincount(ties))[ties]
    return np.bincount(users, shared * (ranks < RANKED) / np.log2(ranks + 2))


def held_out_scores(
    model: Any, X: Any, y: Any, X_target: pd.DataFrame, y_target: Array, held: Array
) -> dict[str, float]:
    """The scores of a model like this that never saw the `held` ratings, beside those of two that use no source."""

    def scores(**changes: float) -> dict[str, float]:
        other = clone(model).set_params(**changes)
        other.fit(X, y, X_target=X_target, y_target=np.where(held, np.nan, y_target))
        return other.evaluate(X_target[held], y_target[held])

    alone, biases = scores(strength=0), scores(strength=0, factors=0)
    # A model that left the source out must not be credited with a gain that a second fit finds in it.
    own = scores() if model.chosen_["shared"] else alone
    return own | {"target-only rmse": alone["rmse"], "biases-only rmse": biases["rmse"]}
