"""The base of the methods that couple source rows with target rows, whole or in batches."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from array_api_compat import array_namespace

from acclimate.core.checks import check_number, to_numpy
from acclimate.core.problem import Problem, at_most
from acclimate.core.steps import Affine
from acclimate.core.types import Array, Tensor
from acclimate.distances.exact_transport import check_exact_size, exact_plan
from acclimate.distances.samples import like
from acclimate.distances.sinkhorn import Plan, entropic_plan
from acclimate.estimator import settings
from acclimate.shallow.base import Adapter
from acclimate.shallow.forms import Form, check_form, is_exact
from acclimate.shallow.linalg import mean_of, ridge_weights
from acclimate.shallow.squashed_columns import Undone

#: The mass by which a plan may miss its marginals, and the miss past which the user is told.
TOLERANCE, POOR_FIT = 1e-3, 0.02
#: Rounds end once the labels that target rows receive move by less than this share, or standard deviation, on average.
SETTLED = 0.005
SPREAD_ROWS, IMITATED_ROWS = 512, 4096


@dataclass(frozen=True)
class Batch:
    """Positions of source and target rows that are coupled with each other."""

    source: Array
    target: Array


@dataclass(frozen=True)
class Geometry:
    """The squared distance between rows, less the terms of one row alone, which change no plan: `-2 (s - ms).(t - mt)`.

    It is divided by its standard deviation over pairs, so that settings mean the same in any units and dimension.
    """

    problem: Problem

    @cached_property
    def means(self) -> tuple[Array, Array]:
        X, X_target = self.problem.X, self.problem.X_target
        return mean_of(X, self.problem.weight).astype(X.dtype), mean_of(X_target).astype(X.dtype)

    @cached_property
    def spread(self) -> float:
        rng = self.problem.rng()
        source, target = (
            Z[at_most(SPREAD_ROWS, len(Z), rng)] - mean
            for Z, mean in zip((self.problem.X, self.problem.X_target), self.means, strict=True)
        )
        return 2 * float(np.std(source @ target.T, dtype=np.float64)) or 1.0

    def factors(self, batch: Batch) -> tuple[Array, Array]:
        """Two matrices whose rows' inner products are the costs."""
        source = self.problem.X[batch.source] - self.means[0]
        source *= -2 / self.spread
        return source, self.problem.X_target[batch.target] - self.means[1]


@settings
class TransportAdapter(Adapter):
    """The settings, batches and plans that SinkhornOT and JDOT share."""

    regularization: float | None = None
    form: Form = "auto"
    batch_size: int = 1024
    rounds: int = 10

    saved_attributes: ClassVar[tuple[str, ...]] = ("form_",)
    #: The default regularization for classes and for regression, which suffers more from a blurred plan.
    _default_regularization: ClassVar[tuple[float, float]]

    def _check_settings(self) -> None:
        if self.regularization is not None:
            check_number("regularization", self.regularization, low=0, high=1e6)
        check_number("batch_size", self.batch_size, low=2, whole=True)
        check_number("rounds", self.rounds, low=1, whole=True)
        check_form(self.form)

    def _undone(self) -> Undone:
        return "offset"

    def _batches(self, problem: Problem) -> list[Batch]:
        """Every row is in a batch, and each batch has the source's mix of labels. The smaller domain's rows recur."""
        sizes = len(problem.X), len(problem.X_target)
        exact = is_exact(problem, self.form, 4 * self.batch_size)
        self.form_ = "exact" if exact else "scalable"
        count = 1 if exact else -(-max(sizes) // self.batch_size)
        lengths = [min(size, -(-max(sizes) // count)) for size in sizes]
        if self.regularization == 0:
            check_exact_size(lengths[0], lengths[1], 'Use a positive regularization, or form="scalable".')
        rng = problem.rng()
        orders = np.lexsort((rng.random(sizes[0]), problem.weight, problem.y)), rng.permutation(sizes[1])
        dealt = [
            np.sort(order[np.arange(length * count) * len(order) // (length * count)].reshape(length, count).T)
            for order, length in zip(orders, lengths, strict=True)
        ]
        return [*map(Batch, *dealt)]

    def _plan(self, problem: Problem, batch: Batch, source: Array, target: Array, start: Tensor = None) -> Plan:
        """The plan of a batch whose costs are the inner products of the rows of `source` and `target`."""
        A, B = problem.on_device(source), problem.on_device(np.ascontiguousarray(target.T))
        a = problem.weight[batch.source] / problem.weight[batch.source].sum()
        if self.regularization == 0:
            whole = like(exact_plan(to_numpy(A @ B), a).toarray(), A)
            return Plan(lambda: iter([(slice(None), whole)]))
        shares = like(a, A), like(np.full(len(target), 1 / len(target)), A)
        epsilon = float(self.regularization or self._default_regularization[problem.is_regression])
        plan = entropic_plan(lambda rows: A[rows] @ B, *shares, epsilon, tolerance=TOLERANCE, start=start)
        if plan.error > POOR_FIT:
            self.note("The transport plan did not settle. A larger regularization would help.")
        return plan


def destinations(plan: Plan, targets: Array) -> Array:
    """For each source row, the mean of the target rows that its mass goes to."""
    parts, moved = [], None
    for _, block in plan.blocks():
        moved = like(targets, block) if moved is None else moved
        mass = array_namespace(block).sum(block, axis=1, keepdims=True)
        parts.append(to_numpy(block @ moved / (mass + (mass == 0))))
    return np.concatenate(parts)


def arrivals(plan: Plan, values: Array) -> Array:
    """For each target row, the mean of the source rows' `values`, weighted by the mass that they send it."""
    totals: Tensor = sum(to_numpy(block.T @ like(values[rows], block)) for rows, block in plan.blocks())
    return totals * len(totals)


def averaged(parts: Iterable[tuple[Array, Array]], template: Array) -> Array:
    """Each row's mean over the batches that hold it, from each batch's positions and values."""
    totals, counts = np.zeros_like(template), np.zeros((len(template), 1), dtype=template.dtype)
    for positions, values in parts:
        totals[positions] += values
        counts[positions] += 1
    totals /= counts
    return totals


def imitation(problem: Problem, X: Array, moved: Array) -> Affine:
    """The ridge regression of where rows went on where they were: a map for new source rows that holds no rows."""
    rows = at_most(IMITATED_ROWS, len(X), problem.rng())
    origin, destination = mean_of(X), mean_of(moved)
    before, after = X[rows] - origin.astype(X.dtype), moved[rows] - destination.astype(X.dtype)
    weights = ridge_weights(before, after, np.square(before).sum(dtype=np.float64) / len(before) or 1.0)
    return Affine(weights, destination - origin @ weights)
