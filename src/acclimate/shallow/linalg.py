"""Covariances, their spectra, matrix powers, ridge regression and class sums that several methods share."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from acclimate.core.checks import to_numpy
from acclimate.core.problem import Problem
from acclimate.core.steps import row_blocks
from acclimate.core.types import Array


def gram(problem: Problem, X: Array) -> Array:
    """`X'X`, computed on the problem's device."""
    moved = problem.on_device(X)
    return to_numpy(moved.T @ moved)


def mean_of(X: Array, weight: Array | None = None) -> Array:
    """The weighted mean row, in float64."""
    share = np.full(len(X), 1 / len(X)) if weight is None else weight / weight.sum()
    parts = (share[rows].astype(X.dtype) @ X[rows] for rows in row_blocks(len(X), max(X.shape[1], 256)))
    return sum(parts, np.zeros(X.shape[1]))


def mean_and_covariance(problem: Problem, X: Array, weight: Array | None = None) -> tuple[Array, Array]:
    """In float64, dividing by the total weight. The products run on the problem's device."""
    mean = mean_of(X, weight)
    roots = None if weight is None or np.ptp(weight) == 0 else np.sqrt(weight / weight.mean()).astype(X.dtype)
    covariance = np.zeros((X.shape[1], X.shape[1]))
    for rows in row_blocks(len(X), min(X.shape[1], 256)):
        centred = X[rows] - mean.astype(X.dtype)
        if roots is not None:
            centred *= roots[rows, None]
        covariance += gram(problem, centred)
    return mean, covariance / len(X)


def leading_eigenvectors(matrix: Array, count: int | None = None, metric: Array | None = None) -> tuple[Array, Array]:
    """The largest solutions of `matrix v = value * metric v`, largest first, each with `v' metric v = 1`."""
    size = len(matrix)
    # Solving for a subset is quicker only when the subset is small.
    subset = (size - count, size - 1) if count and 8 * count < size else None
    driver = None if subset or metric is not None else "evd"
    values, vectors = linalg.eigh(matrix, metric, subset_by_index=subset, driver=driver, check_finite=False)
    if subset and len(values) != count:  # LAPACK's subset solvers can come up short on repeated eigenvalues.
        values, vectors = linalg.eigh(matrix, metric, check_finite=False)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    peaks = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
    return values, vectors * np.sign(peaks)


def rounding_floor(X: Array) -> float:
    """Variances below this share of the largest are rounding error."""
    return max(10 * float(np.finfo(X.dtype).eps), 1e-11)


@dataclass(frozen=True)
class Spectrum:
    """A sample's mean and principal axes, without those along which it does not vary."""

    mean: Array
    variances: Array
    #: One axis a column, by falling variance. A sample of equal rows keeps one axis, of variance 1.
    axes: Array
    total_variance: float

    @classmethod
    def of(cls, problem: Problem, X: Array, weight: Array | None = None, *, count: int | None = None) -> "Spectrum":
        """At most `count` axes. The eigenproblem is as large as the rows or the columns, whichever are fewer."""
        wide = X.shape[1] > len(X)
        if wide:
            mean = mean_of(X, weight)
            centred = (X - mean) * np.sqrt(1 / len(X) if weight is None else weight[:, None] / weight.sum())
            products = gram(problem, centred.T)
        else:
            mean, products = mean_and_covariance(problem, X, weight)
        variances, axes = leading_eigenvectors(products, count)
        kept = variances > rounding_floor(X) * variances[0] + (np.finfo(X.dtype).eps * np.abs(mean).max()) ** 2
        if not kept.any():
            return cls(mean, np.ones(1), np.eye(X.shape[1], 1), 1.0)
        axes = centred.T @ (axes[:, kept] / np.sqrt(variances[kept])) if wide else axes[:, kept]
        return cls(mean, variances[kept], axes, float(np.trace(products)))

    def leading(self, count: int) -> "Spectrum":
        return Spectrum(self.mean, self.variances[:count], self.axes[:, :count], self.total_variance)


def symmetric_power(matrix: Array, power: float, floor: float = 1e-10) -> Array:
    """A power of a symmetric matrix whose eigenvalues are first raised to `floor` times the largest."""
    values, vectors = np.linalg.eigh((matrix + matrix.T).astype(np.float64) / 2)
    values = np.maximum(values, floor * values[-1]) if values[-1] > 0 else np.ones_like(values)
    return (vectors * values**power) @ vectors.T


def ridge_weights(X: Array, Y: Array, ridge: float) -> Array:
    """`(X'X + ridge I)^-1 X'Y`, by a system as large as the rows or the columns, whichever are fewer."""
    wide = X.shape[1] > len(X)
    products = (X @ X.T if wide else X.T @ X).astype(np.float64, copy=False)
    products[np.diag_indices_from(products)] += ridge
    solved = linalg.cho_solve(linalg.cho_factor(products), Y if wide else X.T @ Y)
    return X.T @ solved if wide else solved


def class_sums(X: Array, y: Array, weight: Array, n_classes: int) -> tuple[Array, Array]:
    """Each class's weighted sum of rows, and its total weight."""
    membership = sparse.csr_array((weight.astype(X.dtype), (y, np.arange(len(y)))), shape=(n_classes, len(y)))
    sums = membership @ X
    return sums.toarray() if sparse.issparse(sums) else sums, np.bincount(y, weight, n_classes)


def class_means(X: Array, y: Array, weight: Array, n_classes: int) -> tuple[Array, Array]:
    """Each class's weighted mean row, zero if it has none, and its total weight."""
    sums, totals = class_sums(X, y, weight, n_classes)
    return sums / np.where(totals > 0, totals, 1)[:, None], totals
