"""The Kullback-Leibler divergence of the first argument from the second, in nats. It is not symmetric."""

import math
from typing import Any

import numpy as np
import pandas as pd
from array_api_compat import array_namespace

from acclimate.core.checks import check_number, to_numpy
from acclimate.core.errors import InputError
from acclimate.core.steps import row_blocks
from acclimate.core.types import Array, Tensor
from acclimate.distances.kernels import nearest
from acclimate.distances.samples import check_floats, check_samples, in_full_precision, like, sum_over


def kl_divergence(p: Any, q: Any) -> Tensor:
    """`sum p log(p / q)` along the last axis, after scaling each to sum to 1. It is infinite where `q = 0 < p`.

    Two pandas Series, such as those of `value_counts`, are matched by their labels. One that is absent counts as zero.
    """
    if isinstance(p, pd.Series) and isinstance(q, pd.Series):
        p, q = _by_label(p, q)
    p, q = check_floats(p=p, q=q)
    xp = array_namespace(p, q)
    if p.shape != q.shape or not p.ndim:
        raise InputError(f"p and q must be arrays of one shape, not {tuple(p.shape)} and {tuple(q.shape)}.")
    totals = [xp.sum(values, axis=-1, keepdims=True) for values in (p, q)]
    if xp.any((p < 0) | (q < 0)) or xp.any((totals[0] == 0) | (totals[1] == 0)):
        raise InputError("p and q must be probabilities or counts: none negative, and not all zero.")
    p, q = p / totals[0], q / totals[1]
    empty = (p == 0) | (q == 0)
    terms = p * (xp.log(xp.where(empty, 1, p)) - xp.log(xp.where(empty, 1, q)))
    return xp.sum(xp.where((q == 0) & (p > 0), math.inf, terms), axis=-1)


@in_full_precision
def gaussian_kl(mean_p: Any, covariance_p: Any, mean_q: Any, covariance_q: Any) -> Tensor:
    """The divergence between two Gaussians. In one dimension, plain numbers serve as means and variances.

    Means that are pandas Series, and covariances that are DataFrames, are matched by column name.
    """
    if isinstance(mean_p, pd.Series):
        covariance_p, mean_q, covariance_q = (
            _in_order(each, mean_p.index) for each in (covariance_p, mean_q, covariance_q)
        )
    arrays = check_floats(mean_p=mean_p, covariance_p=covariance_p, mean_q=mean_q, covariance_q=covariance_q)
    xp = array_namespace(*arrays)
    size = math.prod(arrays[0].shape)
    if [tuple(values.shape) for values in arrays] not in ([(size,), (size, size)] * 2, [()] * 4):
        raise InputError("The means must be vectors of one length, and the covariances square matrices of that size.")
    gap = xp.reshape(arrays[2] - arrays[0], (size, 1))
    root_p, root_q = _cholesky(arrays[1], size, "covariance_p"), _cholesky(arrays[3], size, "covariance_q")
    whitened = xp.linalg.solve(root_q, xp.concat([root_p, gap], axis=1))
    log_ratio = xp.sum(xp.log(xp.linalg.diagonal(root_q) / xp.linalg.diagonal(root_p)))
    return (xp.sum(whitened * whitened) - size) / 2 + log_ratio


def sample_kl(X: Any, Y: Any, *, neighbours: int = 5) -> Tensor:
    """An estimate from each row's distance to its k-th neighbour in each sample (Wang, Kulkarni and Verdú, 2009).

    It can be negative, and is badly biased beyond a few dozen columns. It is meant for continuous values: copies of a
    row count once. The neighbours are found on the CPU.
    """
    check_number("neighbours", neighbours, low=1, whole=True)
    X, Y = check_samples(X, Y)
    xp = array_namespace(X, Y)
    X, Y = (Z[np.unique(to_numpy(Z), axis=0, return_index=True)[1]] for Z in (X, Y))
    if min(X.shape[0], Y.shape[0]) <= neighbours:
        raise InputError(f"Each sample needs more than neighbours={neighbours} distinct rows.")
    centre = to_numpy(X).mean(axis=0, dtype=np.float64)
    queries = to_numpy(X) - centre

    def log_density(Z: Tensor) -> Tensor:
        """The mean over the rows of `X` of the log density of `Z`, up to a constant."""
        references = to_numpy(Z) - centre
        found = _neighbours(queries, references, neighbours + 1)
        # A row is not its own neighbour, in its sample or, if it recurs there, in the other.
        itself = (references[found[:, 0]] == queries).all(axis=1)
        kth = np.where(itself, found[:, -1], found[:, -2])

        def log_squares(rows: slice, X: Tensor, Z: Tensor) -> Tensor:
            return xp.sum(xp.log(xp.sum((X[rows] - Z[kth[rows]]) ** 2, axis=1)))

        log_volume = X.shape[1] / 2 * sum_over([*row_blocks(*X.shape)], log_squares, X, Z) / X.shape[0]
        return -log_volume - like(np.log(len(references) - itself).mean(), X)

    return log_density(X) - log_density(Y)


def _by_label(p: pd.Series, q: pd.Series) -> tuple[pd.Series, pd.Series]:
    if p.index.equals(q.index):
        return p, q
    if not (p.index.is_unique and q.index.is_unique):
        raise InputError("p and q are matched by their labels, so neither may repeat one.")
    labels = p.index.union(q.index, sort=False)
    return p.reindex(labels, fill_value=0), q.reindex(labels, fill_value=0)


def _in_order(values: Any, names: pd.Index) -> Any:
    """Anything but a Series or a DataFrame is left as it is."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    if any(set(axis) != set(names) for axis in values.axes):
        raise InputError("The means and the covariances must name the same columns.")
    return values.loc[names] if values.ndim == 1 else values.loc[names, names]


def _neighbours(queries: Array, references: Array, count: int) -> Array:
    """A tree prunes well in few columns; in many, comparing every pair is quicker."""
    if queries.shape[1] > 8:
        return nearest(queries, references, count)[0]
    from scipy.spatial import KDTree

    return KDTree(references).query(queries, count)[1]


def _cholesky(covariance: Tensor, size: int, name: str) -> Tensor:
    xp = array_namespace(covariance)
    matrix = xp.reshape(covariance, (size, size))
    try:
        return xp.linalg.cholesky((matrix + matrix.T) / 2)
    except (np.linalg.LinAlgError, RuntimeError):
        raise InputError(f"{name} is not positive definite. Add a small multiple of the identity.") from None
