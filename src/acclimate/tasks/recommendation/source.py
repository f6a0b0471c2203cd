"""What a source's own factorisation says of the users, or the items, that it shares with the target."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from acclimate.core.types import Array
from acclimate.tasks.recommendation.factors import Choice, Factoriser, Factors, Prior
from acclimate.tasks.recommendation.ratings import ITEMS, USERS, Ratings
from acclimate.tasks.recommendation.validation import Validation


@dataclass(frozen=True, kw_only=True)
class Source:
    #: On the source's own scale.
    ratings: Ratings
    #: How many users and items the target names. They have the lowest numbers.
    named: tuple[int, ...]
    factoriser: Factoriser
    _parts: dict[int, Ratings] = field(default_factory=dict)
    _factors: dict[Ratings, Factors] = field(default_factory=dict)

    def part(self, side: int) -> Ratings:
        """The ratings that are linked to the target's ids of that side.

        So one file with the target's users and another with its items are factorised apart.
        """
        if side not in self._parts:
            shape, (users, items) = self.ratings.shape, self.ratings.pairs
            graph = sparse.coo_array((np.ones(len(users), bool), (users, shape[USERS] + items)), (sum(shape),) * 2)
            groups = connected_components(graph, directed=False)[1][users]
            linked = np.isin(groups, groups[self.ratings.pairs[side] < self.named[side]])
            self._parts[side] = self.ratings if linked.all() else self.ratings.take(linked)
        return self._parts[side]

    def knows(self, side: int) -> Array:
        return self.part(side).counts(side) > 0

    def factors(self, side: int) -> Factors:
        """Of that part at unit spread, with penalties chosen on its own ratings."""
        if (part := self.part(side)) not in self._factors:
            ratings = part.standardised(*part.scale())
            choice, _ = Validation.carved(ratings, self.factoriser.seed).penalties(self.factoriser, None, "source")
            self._factors[part] = self.factoriser(ratings, choice)
        return self._factors[part]

    def priors(self, choice: Choice) -> list[Prior]:
        """Priors that draw the shared ids' biases to a multiple of the source's."""
        priors = choice.priors()
        for side in choice.sides:
            penalties = priors[side].bias_penalty * np.where(self.knows(side), choice.firmness, 1.0)
            priors[side] = replace(priors[side], bias_penalty=penalties, biases=self.factors(side).biases[side])
        return priors


def principal_axes(vectors: list[Array]) -> tuple[list[Array], Array]:
    """The SVD of the matrix that these vectors multiply to: each side's orthonormal rows, and the singular values."""
    (of_users, left), (of_items, right) = (np.linalg.qr(vectors[side].T) for side in (USERS, ITEMS))
    turn, values, turn_back = np.linalg.svd(left @ right.T, full_matrices=False)
    return [turn.T @ of_users.T, turn_back @ of_items.T], values
