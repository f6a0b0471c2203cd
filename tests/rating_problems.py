"""Two catalogues rated by the same users, whose tastes and generosity carry over."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

PAIR = ["user", "item"]


@dataclass
class Shops:
    source: pd.DataFrame
    #: The first fifth of the users have rated nothing here: their rows are the pairs to predict.
    target: pd.DataFrame
    truth: pd.DataFrame

    def fit(self, model):
        source, target = self.source, self.target
        return model.fit(source[PAIR], source["rating"], X_target=target[PAIR], y_target=target["rating"])

    def rmse(self, model):
        return model.evaluate(self.truth[PAIR], self.truth["rating"])["rmse"]


def shops(seed=0, users=100, items=40):
    rng = np.random.default_rng(seed)
    tastes, generosity = rng.normal(size=(users, 2)), rng.normal(0, 0.5, users)

    def shop(name, share):
        user, item = np.nonzero(rng.random((users, items)) < share)
        kinds, quality = rng.normal(0, 0.5, (items, 2)), rng.normal(0, 0.3, items)
        rating = 3 + generosity[user] + quality[item] + (tastes[user] * kinds[item]).sum(axis=1)
        rating = (rating + rng.normal(0, 0.2, len(user))).round(1)
        return pd.DataFrame({"user": [f"{u:03}" for u in user], "item": [f"{name}{i}" for i in item], "rating": rating})

    source, target = shop("book", 0.6), shop("film", 0.4)
    cold = target["user"].astype(int) < users // 5
    return Shops(source, target.assign(rating=target["rating"].mask(cold)), target[cold])
