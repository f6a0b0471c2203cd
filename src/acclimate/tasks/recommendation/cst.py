"""Coordinate system transfer."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.utils.extmath import randomized_svd

from acclimate.core.checks import check_choice
from acclimate.core.facts import Facts
from acclimate.core.types import Array
from acclimate.estimator import settings
from acclimate.tasks.recommendation.base import Recommender, Transfer
from acclimate.tasks.recommendation.factors import Choice, Factors, Solver, products
from acclimate.tasks.recommendation.ratings import ITEMS, SIDES, USERS, Ratings
from acclimate.tasks.recommendation.source import Source, principal_axes

#: A coordinate whose singular value is below this share of the largest is what the penalty left of a factor.
FAINT = 0.02
CORE_STEPS = 5
KINDS = ("matrix", "completed")


@settings
class CST(Recommender):
    """Takes coordinates for the users, the items or both from the source's SVD, and fits the target near them.

    With U0 and V0 from the source, minimises the squared error of U B V' on the target's ratings, plus
    transfer * (users * |U - U0|^2 + items * |V - V0|^2) and a ridge on B, where U and V have orthonormal columns. B is
    the target's own, so the source's scale does not matter, and a source of clicks, all rated 1, will do.

    Assumes that the directions along which tastes differ are the same in both domains, and does harm where the target
    has others. After one factorisation of the source, a sweep costs target ratings * factors.

    Beyond the paper: a side that the source lacks is free; `biases` adds biases that are drawn to a fitted multiple of
    the source's; and `coordinates="completed"` takes the SVD of the source's factorisation, not of its "matrix" with
    zeros for gaps. "auto" validates both. `biases=False, coordinates="matrix"` is the paper's form.
    """

    facts = Facts(
        summary="Fits the target near the source's coordinates",
        paper="Pan, Xiang, Liu and Yang, AAAI 2010",
        shift="conditional",
        setting="few target labels",
        tasks=("recommendation",),
    )

    biases: bool = True
    coordinates: str = "auto"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("coordinates", self.coordinates, ("auto", *KINDS))

    def _coordinates(self, source: Source, side: int, kind: str) -> Array:
        """Orthonormal rows, the strongest first."""
        part, values = source.part(side), np.zeros(0)
        axes = [np.zeros((0, size)) for size in part.shape]
        if kind == "completed":
            axes, values = principal_axes(source.factors(side).vectors)
        elif self.factors:
            matrix = sparse.csr_array((part.low, tuple(part.pairs)), part.shape)
            left, values, right = randomized_svd(matrix, self.factors, random_state=source.factoriser.seed)
            axes = [left.T, right]
        return axes[side][values > FAINT * values.max(initial=0)] * source.knows(side)

    def _transfer(self, source: Source, alone: Choice, scale: tuple[float, float]) -> Transfer:
        coordinates = cache(partial(self._coordinates, source))

        def fit(target: Ratings, choice: Choice) -> Factors:
            anchors = {side: coordinates(side, choice.coordinates)[: round(choice.rank)] for side in choice.sides}
            solver = Solver(target, source.priors(choice) if self.biases else choice.priors())
            return solver.run(CoordinateFit(solver, anchors, choice, biases=self.biases).sweep, self.sweeps)

        ratios = {"penalty": 2, "transfer": 4, "rank": 2} if self.factors else {}
        start = replace(alone, transfer=4.0, penalty=32.0, firmness=2.0, rank=self.factors)
        starts = [replace(start, coordinates=kind) for kind in KINDS if self.coordinates in (kind, "auto")]
        return Transfer(fit=fit, starts=starts, ratios=ratios | ({"firmness": 2} if self.biases else {}))


class CoordinateFit:
    """The steps of CST, none of which raises its objective. Coordinates are rows here: the model is U' B V.

    A free side holds the product of B and its coordinates, which has B's norm and no constraint.
    """

    def __init__(self, solver: Solver, anchors: Mapping[int, Array], choice: Choice, *, biases: bool) -> None:
        self.solver, self.anchors, self.biases = solver, anchors, biases
        self.axes = dict(anchors)
        # In these units a coordinate's entries are of the same size however many ids there are.
        sizes = {side: max(1, int(anchor.any(axis=0).sum())) for side, anchor in anchors.items()}
        self.pulls = {side: choice.transfer * size for side, size in sizes.items()}
        self.ridge = choice.penalty * float(np.prod([max(1, len(anchors[side])) / sizes[side] for side in anchors]))
        self.free = [side for side in SIDES if side not in anchors]
        self.core = np.zeros([len(anchors.get(side, anchors.get(1 - side, ()))) for side in SIDES])
        solver.priors = [replace(prior, penalty=self.ridge) for prior in solver.priors]
        solver.model.vectors = [np.zeros((self.core.shape[USERS], size)) for size in solver.ratings.shape]
        self._publish()

    def sweep(self) -> float:
        solver = self.solver
        solver.fit_biases() if self.biases else solver.fit_mean()
        if self.core.size:
            solver.fit_vectors(self.free) if self.free else self._fit_core()
            for side in self.anchors:
                self._turn(side)
        core = solver.model.vectors[self.free[0]] if self.free else self.core
        drift = sum(self.pulls[side] * np.sum((self.axes[side] - self.anchors[side]) ** 2) for side in self.anchors)
        return solver.misfit() + float(self.ridge * np.sum(core**2) + drift)

    def _publish(self) -> None:
        if self.free:
            self.solver.set_vectors([self.axes.get(side, self.solver.model.vectors[side]) for side in SIDES])
        else:
            self.solver.set_vectors([self.axes[USERS], self.core @ self.axes[ITEMS]])

    def _fit_core(self) -> None:
        solver, (of_users, of_items) = self.solver, (self.axes[side] for side in SIDES)

        def gathered(values: Array) -> Array:
            return (of_users @ solver.sums(USERS, values, of_items.T)).ravel()

        def normal(core: Array) -> Array:
            vectors = [of_users, core.reshape(self.core.shape) @ of_items]
            return gathered(products(vectors, solver.ratings.pairs)) + self.ridge * core

        operator = LinearOperator((self.core.size,) * 2, normal, dtype=float)
        step, _ = cg(operator, gathered(solver.errors) - self.ridge * self.core.ravel(), maxiter=CORE_STEPS)
        self.core = self.core + step.reshape(self.core.shape)
        self._publish()

    def _turn(self, side: int) -> None:
        """Minimise a quadratic bound on the objective over orthonormal coordinates: a Procrustes problem."""
        solver = self.solver
        if self.free:
            other = solver.model.vectors[1 - side]
        else:
            other = self.core @ self.axes[ITEMS] if side == USERS else self.core.T @ self.axes[USERS]
        curvature = solver.sums(side, solver.weights, np.sum(other**2, axis=0)).max()
        descent = solver.sums(side, solver.errors, other.T).T
        pull = self.pulls[side]
        aim = (curvature * self.axes[side] + descent + pull * self.anchors[side]) / (curvature + pull)
        squares, turn = np.linalg.eigh(aim @ aim.T)
        self.axes[side] = turn / np.sqrt(squares) @ turn.T @ aim
        self._publish()
