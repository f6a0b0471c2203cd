"""An adaptation problem in numbers, as methods receive it, and what they hand back."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from acclimate.core.steps import Step
from acclimate.core.types import Array, Matrix, Tensor


def _no_rows() -> Array:
    return np.zeros(0, dtype=np.intp)


def _of_rows(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]


def stack_rows(*parts: Matrix) -> Matrix:
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def at_most(count: int, rows: int, rng: np.random.Generator) -> Array:
    """The positions, in order, of all `rows` rows or of a random `count` of them."""
    return np.arange(rows) if rows <= count else np.sort(rng.choice(rows, count, replace=False))


def members_of(groups: Array) -> list[Array]:
    """The positions of each number from 0 to the largest."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Finite float matrices, which a method must not write to, and what is known about their rows."""

    X: Matrix
    #: Class numbers below `n_classes`, or real values. A class may have no source rows.
    y: Array
    #: A positive weight a source row, with mean 1.
    weight: Array
    #: The mean of the user's own weights. Base estimators get it back, since their penalties depend on it.
    weight_scale: float = 1.0
    X_target: Matrix
    #: Zero for regression.
    n_classes: int
    #: Positions of the target rows whose label is known, and those labels.
    labelled: Array = field(default_factory=_no_rows)
    y_labelled: Array = field(default_factory=_no_rows)
    #: How many source rows a labelled target row counts as: one number, or one a class.
    label_weight: float | Array = 1.0
    #: The number of each source row's domain, if there are several, and the domains' names.
    domains: Array | None = None
    domain_names: tuple[str, ...] = ()
    #: The number of each target row's domain, if there are several.
    target_domains: Array | None = None
    #: Each row's place on a continuous scale, such as time, if it is known. Dates count in days since 1970.
    index: Array | None = None
    target_index: Array | None = None
    index_is_dates: bool = False
    #: The shape that each row had before it was flattened, if it had more than one axis.
    shape: tuple[int, ...] = ()
    #: Whether the columns were made from a table's, and so are not numbers that the user has seen.
    is_table: bool = False
    seed: int = 0
    #: The torch device that the input came on, if it did.
    device: Any = None

    @property
    def is_regression(self) -> bool:
        return self.n_classes == 0

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def class_shares(self) -> Array:
        return np.bincount(self.y, self.weight, self.n_classes) / self.weight.sum()

    def on_device(self, values: Array) -> Tensor:
        """Move an array to where heavy kernels should run."""
        if self.device is None:
            return values
        import torch

        return torch.tensor(np.ascontiguousarray(values), device=self.device)

    def mapped(self, source: Step, target: Step | None = None) -> Self:
        """The problem after a map of each domain, or one map of both."""
        X = source(self.X)
        shape = self.shape if X.shape[1] == self.X.shape[1] else ()
        return replace(self, X=X, X_target=(target or source)(self.X_target), shape=shape)

    def reweighted(self, factors: Array) -> Self:
        """Multiply the source rows' weights. The floor keeps every row, and so every class, in play."""
        weight = self.weight * factors
        weight = np.maximum(weight, 1e-9 * weight.max()) if weight.max() > 0 else self.weight
        return replace(self, weight=weight / weight.mean())

    def with_class_shares(self, shares: Array) -> Self:
        """Weigh the source's rows so that its classes have these shares."""
        return self.reweighted((shares / np.maximum(self.class_shares(), 1e-300))[self.y])

    def with_source_rows(self, rows: Array) -> Self:
        weight = self.weight[rows]
        domains, index = _of_rows(self.domains, rows), _of_rows(self.index, rows)
        return replace(
            self, X=self.X[rows], y=self.y[rows], weight=weight / weight.mean(), domains=domains, index=index
        )

    def with_target_rows(self, rows: Array) -> Self:
        """Keep these target rows and every labelled one."""
        rows = np.union1d(rows, self.labelled)
        domains, index = _of_rows(self.target_domains, rows), _of_rows(self.target_index, rows)
        labelled = np.searchsorted(rows, self.labelled)
        return replace(
            self, X_target=self.X_target[rows], labelled=labelled, target_domains=domains, target_index=index
        )

    def for_target(self, rows: Array) -> Self:
        """One of several targets: these rows, in order, with their labels only."""
        return replace(self.with_labels(np.isin(self.labelled, rows)).with_target_rows(rows), target_domains=None)

    def with_labels(self, kept: Array) -> Self:
        """Only these of the target's labels, given by position or by mask."""
        return replace(self, labelled=self.labelled[kept], y_labelled=self.y_labelled[kept])

    def without_labels(self) -> Self:
        return self.with_labels(_no_rows())

    def sampled(self, source_rows: int, target_rows: int) -> Self:
        """At most this many rows of each domain, with every labelled target row and a few rows of every class."""
        rng, problem = self.rng(), self
        if len(self.y) > source_rows:
            rows = at_most(source_rows, len(self.y), rng)
            if not self.is_regression:
                order = np.argsort(self.y, kind="stable")
                rank = np.arange(len(order)) - np.searchsorted(self.y[order], self.y[order])
                rows = np.union1d(rows, order[rank < 3])
            problem = problem.with_source_rows(rows)
        if self.X_target.shape[0] > target_rows:
            problem = problem.with_target_rows(at_most(target_rows, self.X_target.shape[0], rng))
        return problem

    def training_set(self) -> tuple[Matrix, Array, Array]:
        """Every row with a label, from either domain: rows, labels and weights."""
        if not len(self.labelled):
            return self.X, self.y, self.weight_scale * self.weight
        own = self.label_weight[self.y_labelled] if isinstance(self.label_weight, np.ndarray) else self.label_weight
        return (
            stack_rows(self.X, self.X_target[self.labelled]),
            np.concatenate([self.y, self.y_labelled]),
            self.weight_scale * np.concatenate([self.weight, np.broadcast_to(own, len(self.labelled))]),
        )


@dataclass(frozen=True)
class Solution:
    """Steps from a problem's rows to a probability column a class, or to one column of values."""

    target: Step
    #: For rows of the source domain, which selection scores. None if they take the same steps.
    source: Step | None = None
    #: To the features that a network has learned, for the source's rows and for the target's.
    features: tuple[Step, Step] | None = None
    #: Each target's own steps, by its number, where one fit served several.
    targets: tuple[Step, ...] = ()

    @property
    def for_source(self) -> Step:
        return self.source or self.target

    def after(self, source: Step, target: Step | None = None) -> "Solution":
        """The solution of a problem, given that of `problem.mapped(source, target)`."""
        first = target or source
        return replace(
            self,
            target=first.then(self.target),
            source=source.then(self.for_source) if target or self.source else None,
            features=self.features and (source.then(self.features[0]), first.then(self.features[1])),
            targets=tuple(first.then(step) for step in self.targets),
        )
