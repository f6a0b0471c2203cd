"""Maximum mean discrepancy (Gretton, Borgwardt, Rasch, Schölkopf and Smola, JMLR 2012) and its relatives.

Each function returns the *squared* discrepancy, `E k(x, x') + E k(y, y') - 2 E k(x, y)`, by one of three estimators:

"unbiased"
    Leaves out each row's pair with itself. It averages zero without a shift, so it can be negative.
"biased"
    Plain means of the kernel. It is never negative, and zero for identical samples.
"linear"
    Unbiased and noisier, from disjoint pairs of rows drawn with `random_state`. Its time is linear in the rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from itertools import combinations_with_replacement, pairwise
from operator import mul
from typing import Any, Literal

import numpy as np
from array_api_compat import array_namespace

from acclimate.core.checks import check_choice, check_number, check_seed, to_numpy
from acclimate.core.errors import InputError
from acclimate.core.types import Array, Tensor
from acclimate.distances.kernels import exponential, gaussian_kernel, median_width, squared_distances
from acclimate.distances.samples import centred_together, check_samples, in_full_precision, like, sum_over

EstimatorName = Literal["unbiased", "biased", "linear"]
#: Two sets of rows to their matrix of kernel values; leading axes are batches.
Kernel = Callable[[Tensor, Tensor], Tensor]

TILE_ROWS = 512
#: Multiples of the median distance whose squares run from a quarter to four.
WIDTH_FACTORS = tuple(2 ** (step / 2) for step in range(-2, 3))


@in_full_precision
def mmd(
    X: Any,
    Y: Any,
    *,
    width: float | None = None,
    kernel: Literal["gaussian", "linear"] = "gaussian",
    estimator: EstimatorName = "unbiased",
    random_state: Any = 0,
) -> Tensor:
    """Squared MMD under `exp(-|x - y|^2 / (2 width^2))`, or under the inner product.

    The default `width` is the pooled median distance, which gradients treat as a constant.
    """
    check_choice("kernel", kernel, ("gaussian", "linear"))
    X, Y = _checked(X, Y, estimator)
    if kernel == "linear":
        return discrepancy(lambda A, B: A @ B.mT, X, Y, estimator, random_state)
    return discrepancy(partial(gaussian_kernel, width=check_width(width, X, Y)), X, Y, estimator, random_state)


@in_full_precision
def mk_mmd(
    X: Any,
    Y: Any,
    *,
    widths: Sequence[float] | None = None,
    kernel_weights: Any = None,
    estimator: EstimatorName = "unbiased",
    random_state: Any = 0,
) -> Tensor:
    """Squared MMD under a mixture of Gaussian kernels: by default five equal ones around the median distance.

    `kernel_weights` are scaled to sum to 1; `mk_mmd_weights` finds the most powerful ones.
    """
    X, Y = _checked(X, Y, estimator)
    return discrepancy(_mixture(_widths(widths, X, Y), kernel_weights), X, Y, estimator, random_state)


def mk_mmd_weights(X: Any, Y: Any, *, widths: Sequence[float] | None = None, random_state: Any = 0) -> Array:
    """The kernel weights that maximise the linear-time MMD over its standard deviation (Gretton et al., 2012).

    A test that uses them must run on other rows.
    """
    from scipy import linalg, optimize

    X, Y = centred_together(*map(to_numpy, check_samples(X, Y, min_rows=4)))
    kernels = [partial(gaussian_kernel, width=width) for width in _widths(widths, X, Y)]
    seed = check_seed(random_state)
    terms = np.array([_pair_terms(kernel, X, Y, seed) for kernel in kernels], dtype=np.float64)
    means, covariance = terms.mean(axis=1), np.atleast_2d(np.cov(terms))
    covariance += (1e-3 * covariance.diagonal().mean() or 1.0) * np.eye(len(means))
    if means.max() <= 0:
        return np.eye(len(means))[(means / np.sqrt(covariance.diagonal())).argmax()]
    # The least of w'Qw / 2 - means'w over w >= 0 has the same direction, and is a least-squares problem.
    factor = linalg.cholesky(covariance)
    weights = optimize.nnls(factor, linalg.solve_triangular(factor, means, trans="T"))[0]
    return weights / weights.sum()


@in_full_precision
def joint_mmd(
    X_layers: Sequence[Any],
    Y_layers: Sequence[Any],
    *,
    widths: Sequence[float | Sequence[float] | None] | None = None,
    estimator: EstimatorName = "unbiased",
    random_state: Any = 0,
) -> Tensor:
    """Squared MMD under the product of a kernel a layer (Long, Zhu, Wang and Jordan, ICML 2017).

    A layer is one view of the rows, such as features or predicted probabilities. Its entry in `widths` is one width,
    several to be mixed equally, or None for the mixture of `mk_mmd`.
    """
    if not all(isinstance(layers, list | tuple) and layers for layers in (X_layers, Y_layers)):
        raise InputError("X_layers and Y_layers must be lists with an array for each layer.")
    widths = [None] * len(X_layers) if widths is None else widths
    if np.isscalar(widths) or not len(X_layers) == len(Y_layers) == len(widths):
        raise InputError("X_layers, Y_layers and widths must have one entry for each layer.")
    layers = [_checked(X, Y, estimator) for X, Y in zip(X_layers, Y_layers, strict=True)]
    if len({(type(X), X.shape[0], Y.shape[0]) for X, Y in layers}) > 1:
        raise InputError("Every layer of a sample must have the same rows, and all must be arrays or all tensors.")
    kernels = [_mixture(_widths(width, X, Y)) for width, (X, Y) in zip(widths, layers, strict=True)]
    edges = np.cumsum([0] + [X.shape[1] for X, _ in layers]).tolist()
    spans = [*map(slice, edges, edges[1:])]

    def product(A: Tensor, B: Tensor) -> Tensor:
        return reduce(mul, (kernel(A[..., span], B[..., span]) for kernel, span in zip(kernels, spans, strict=True)))

    X, Y = (array_namespace(*side).concat(side, axis=1) for side in zip(*layers, strict=True))
    return discrepancy(product, X, Y, estimator, random_state)


def discrepancy(kernel: Kernel, X: Tensor, Y: Tensor, estimator: EstimatorName, random_state: Any = 0) -> Tensor:
    """Squared MMD of checked samples under any kernel, a tile of the pooled kernel matrix at a time."""
    xp = array_namespace(X, Y)
    if estimator == "linear":
        return xp.mean(_pair_terms(kernel, X, Y, check_seed(random_state)))
    m, n, unbiased = X.shape[0], Y.shape[0], estimator == "unbiased"
    dtype = "float32" if X.dtype == xp.float32 else "float64"

    def tile_sum(tile: tuple[slice, slice], pooled: Tensor) -> Tensor:
        rows, columns = tile
        weights = _tile_weights(m, n, unbiased, rows.start, columns.start, dtype)
        own = pooled if m + n <= TILE_ROWS else pooled[rows]
        return (kernel(own, own if rows == columns else pooled[columns]) * like(weights, pooled)).sum()

    spans = [slice(start, start + TILE_ROWS) for start in range(0, m + n, TILE_ROWS)]
    total = sum_over([*combinations_with_replacement(spans, 2)], tile_sum, xp.concat([X, Y]))
    return total if unbiased else xp.abs(total)  # Only rounding makes it negative.


@lru_cache(maxsize=2)  # Training asks for the same tile at every step.
def _tile_weights(m: int, n: int, unbiased: bool, top: int, left: int, dtype: str) -> Array:
    """What each pair in a tile counts for. A tile above the diagonal stands for its mirror image too."""
    down, across = ((np.arange(start, min(start + TILE_ROWS, m + n)) >= m).astype(np.intp) for start in (top, left))
    weights = (pair_factors(m, n, unbiased=unbiased) * (1 if top == left else 2)).astype(dtype)[:, across][down]
    if top == left and unbiased:
        np.fill_diagonal(weights, 0)
    return weights


def pair_factors(m: int, n: int, *, unbiased: bool) -> Array:
    """What the kernel's sums within and between samples of `m` and `n` rows each count for."""
    return 1 / np.array([[m * (m - unbiased), -m * n], [-m * n, n * (n - unbiased)]], dtype=np.float64)


def check_width(width: float | None, *samples: Tensor) -> float:
    if width is None:
        return median_width(*samples)
    check_number("width", width, low=0, above=True)
    return float(width)


def _checked(X: Any, Y: Any, estimator: EstimatorName) -> tuple[Tensor, Tensor]:
    check_choice("estimator", estimator, ("unbiased", "biased", "linear"))
    return centred_together(*check_samples(X, Y, min_rows=1 if estimator == "biased" else 2))


def _widths(widths: Any, X: Tensor, Y: Tensor) -> list[float]:
    if widths is None:
        median = median_width(X, Y)
        return [median * factor for factor in WIDTH_FACTORS]
    if not np.size(widths):
        raise InputError("widths must hold at least one width.")
    return [check_width(width, X, Y) for width in np.ravel(widths).tolist()]


def _mixture(widths: list[float], kernel_weights: Any = None) -> Kernel:
    of_squares = gaussian_mixture(widths, kernel_weights)
    return lambda A, B: of_squares(squared_distances(A, B))


def gaussian_mixture(widths: list[float], kernel_weights: Any = None) -> Callable[[Tensor], Tensor]:
    """From squared distances to the weighted mean of Gaussian kernels."""
    weights = np.ones(len(widths)) if kernel_weights is None else to_numpy(kernel_weights).astype(np.float64)
    if weights.shape != (len(widths),) or (weights < 0).any() or not 0 < weights.sum() < np.inf:
        raise InputError(f"kernel_weights must be {len(widths)} finite numbers, none negative and not all zero.")
    rates, shares = [-0.5 / width**2 for width in widths], (weights / weights.sum()).tolist()
    # In the usual mixture each kernel is the square of the next wider one, so one exponential serves them all.
    is_ladder = len(set(shares)) == 1 and all(math.isclose(a, 2 * b) for a, b in pairwise(sorted(rates)))

    def kernel(squares: Tensor) -> Tensor:
        if not is_ladder:
            return sum(share * exponential(squares * rate) for share, rate in zip(shares, rates, strict=True))
        total = values = exponential(squares * max(rates))
        for _ in rates[1:]:
            values = values * values
            total = total + values
        return total * shares[0]

    return kernel


def _pair_terms(kernel: Kernel, X: Tensor, Y: Tensor, seed: int) -> Tensor:
    """The linear-time estimator's terms. Rows are shuffled, as neighbours in a sorted file are alike.

    The smaller sample's pairs are reused until the larger one's run out.
    """
    rng, pairs = np.random.default_rng(seed), np.arange(max(X.shape[0], Y.shape[0]) // 2)

    def halves(Z: Tensor) -> tuple[Tensor, Tensor]:
        order, first = rng.permutation(Z.shape[0]), 2 * (pairs % (Z.shape[0] // 2))
        return Z[order[first], None], Z[order[first + 1], None]

    (x, other_x), (y, other_y) = halves(X), halves(Y)
    return (kernel(x, other_x) + kernel(y, other_y) - kernel(x, other_y) - kernel(other_x, y))[:, 0, 0]
