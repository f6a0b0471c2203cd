"""A fitted factorisation under its users' and items' own ids, as a model file keeps it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from acclimate.core.errors import ModelFileError
from acclimate.core.types import Array
from acclimate.tasks.base import State
from acclimate.tasks.recommendation.factors import Factors
from acclimate.tasks.recommendation.ranking import best_items
from acclimate.tasks.recommendation.ratings import ITEMS, NAMES, USERS, Ratings, ids_of


def state_of(factors: Factors, learned: Ratings, ids: Sequence[Array], named: Sequence[int]) -> State:
    """`factors` were fitted to `learned` at unit spread. An id that is not `named` is kept if it is not all 0."""
    mean, spread = learned.scale()
    state: State = {
        "mean": mean + spread * float(factors.mean),
        "range": (float(learned.low.min()), float(learned.low.max())),
        "catalogue": named[ITEMS],
    }
    for side, name in enumerate(NAMES):
        biases = spread * factors.biases[side][: len(ids[side])]
        vectors = (np.sqrt(spread) * factors.vectors[side][:, : len(biases)].T).astype(np.float32)
        kept = (np.arange(len(biases)) < named[side]) | (biases != 0) | vectors.any(axis=1)
        state[name] = {"ids": tuple(ids[side][kept]), "biases": biases[kept], "vectors": vectors[kept]}
    return state


@dataclass(frozen=True, kw_only=True)
class Model:
    ids: list[pd.Index]
    #: Each side ends in an entry of zeros, which an unknown id's number, -1, finds.
    factors: Factors
    low: float
    high: float
    #: The first so many items are the target's, and may be recommended.
    catalogue: int

    @classmethod
    def of(cls, state: State) -> Self:
        sides = [state[name] for name in NAMES]
        ids, width = [pd.Index(side["ids"], dtype=object) for side in sides], np.shape(sides[USERS]["vectors"])[1]
        for own, side in zip(ids, sides, strict=True):
            shapes = np.shape(side["biases"]), np.shape(side["vectors"])
            if not own.is_unique or shapes != ((len(own),), (len(own), width)):
                raise ModelFileError("The model's ids, biases and vectors do not fit together.")
        factors = Factors(
            mean=state["mean"],
            biases=[np.append(side["biases"], 0.0) for side in sides],
            vectors=[np.hstack([side["vectors"].T, np.zeros((width, 1))]) for side in sides],
        )
        return cls(
            ids=ids, factors=factors, low=state["range"][0], high=state["range"][1], catalogue=state["catalogue"]
        )

    def numbers(self, frame: pd.DataFrame, side: int, name: str) -> Array:
        codes, texts = ids_of(frame, list(NAMES)[side], name)
        return self.ids[side].get_indexer(texts)[codes]

    def predict(self, pairs: pd.DataFrame) -> Array:
        numbers = np.array([self.numbers(pairs, side, "X") for side in (USERS, ITEMS)])
        return np.clip(self.factors.predict(numbers), self.low, self.high)

    def lists(self, users: pd.Series, k: int, rated: Sequence[pd.DataFrame]) -> pd.DataFrame:
        codes, texts = ids_of(users.to_frame("user"), "user", "users")
        merged, texts = pd.factorize(texts)
        given = users.iloc[np.unique(merged[codes], return_index=True)[1]].to_numpy()
        seen = self._marks(pd.Index(texts, dtype=object), rated)
        numbers, biases, vectors = self.ids[USERS].get_indexer(texts), self.factors.biases, self.factors.vectors
        offered = np.ascontiguousarray(vectors[ITEMS].T[: self.catalogue]), biases[ITEMS][: self.catalogue]
        chosen, scores = best_items(vectors[USERS].T[numbers], *offered, seen, min(k, self.catalogue))
        rows, ranks = np.nonzero(np.isfinite(scores))
        predictions = self.factors.mean + biases[USERS][numbers[rows]] + scores[rows, ranks]
        return pd.DataFrame(
            {
                "user": given[rows],
                "rank": ranks + 1,
                "item": self.ids[ITEMS].to_numpy()[chosen[rows, ranks]],
                "prediction": np.clip(predictions, self.low, self.high),
            }
        )

    def _marks(self, users: pd.Index, rated: Sequence[pd.DataFrame]) -> sparse.csr_array:
        """Which of these users rated which items of the catalogue."""
        marks = sparse.csr_array((len(users), self.catalogue), dtype=bool)
        for pairs in rated:
            codes, texts = ids_of(pairs, "user", "rated")
            rows, items = users.get_indexer(texts)[codes], self.numbers(pairs, ITEMS, "rated")
            used = (rows >= 0) & (items >= 0) & (items < self.catalogue)
            marks += sparse.csr_array((np.ones(used.sum(), bool), (rows[used], items[used])), marks.shape)
        return marks
