"""Low-rank features of the Gaussian kernel."""

import numpy as np

from acclimate.core.checks import check_number, to_numpy
from acclimate.core.problem import Problem, at_most
from acclimate.core.records import record
from acclimate.core.steps import Affine, Blend, Step, row_blocks
from acclimate.core.types import Array
from acclimate.distances.kernels import gaussian_kernel
from acclimate.shallow.forms import MAX_EXACT_ROWS, Form, check_form
from acclimate.shallow.linalg import ridge_weights

#: A saved centre is the mean of at least `SMALLEST_GROUP` distinct rows, and of `LARGEST_GROUP` if there are enough.
SMALLEST_GROUP, LARGEST_GROUP = 3, 8


@record("gaussian_bumps")
class GaussianBumps(Step):
    """`k(X, centres) @ weights`. The centres are saved with the model, so they must not be training rows."""

    centres: Array
    width: float
    weights: Array

    def __call__(self, X: Array) -> Array:
        centres, weights = self.centres.astype(X.dtype, copy=False), self.weights.astype(X.dtype, copy=False)
        out = np.empty((len(X), weights.shape[1]), dtype=X.dtype)
        for rows in row_blocks(len(X), len(centres)):
            out[rows] = gaussian_kernel(X[rows], centres, self.width) @ weights
        return out


def nystrom_features(landmarks: Array, width: float) -> GaussianBumps:
    """Features whose inner products approximate the kernel, and equal it among the landmarks."""
    precise = landmarks.astype(np.float64)
    values, vectors = np.linalg.eigh(gaussian_kernel(precise, precise, width))
    kept = values > 100 * np.finfo(landmarks.dtype).eps * values[-1]
    return GaussianBumps(landmarks, width, vectors[:, kept] / np.sqrt(values[kept]))


def check_kernel_settings(width: float | None, n_landmarks: int, form: Form) -> None:
    if width is not None:
        check_number("width", width, low=0, above=True)
    check_number("n_landmarks", n_landmarks, low=1, high=MAX_EXACT_ROWS, whole=True)
    check_form(form)


def kernel_values(problem: Problem, X: Array, centres: Array, width: float) -> Array:
    """The whole kernel matrix between rows and centres, computed on the problem's device."""
    moved = problem.on_device(centres.astype(X.dtype, copy=False))
    out = np.empty((len(X), len(centres)), dtype=X.dtype)
    for rows in row_blocks(len(X), len(centres)):
        out[rows] = to_numpy(gaussian_kernel(problem.on_device(X[rows]), moved, width))
    return out


def group_centres(X: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` landmarks that are safe to save: the means of disjoint groups of nearby, distinct rows."""
    X = X[at_most(LARGEST_GROUP * count, len(X), rng)]
    X = X[np.sort(np.unique((X * rng.standard_normal(X.shape[1])).sum(axis=1), return_index=True)[1])]

    def split(rows: Array, groups: int) -> list[Array]:
        """Halve the rows along a rough principal axis until each part is one group."""
        mean = rows.mean(axis=0)
        if groups == 1:
            return [mean]
        centred = rows - mean
        scores = rng.standard_normal(len(rows)).astype(rows.dtype)
        for _ in range(2):
            scores = centred @ (scores @ centred)
            scores /= np.abs(scores).max() or 1
        order, left = scores.argsort(), groups // 2
        cut = len(rows) * left // groups
        return split(rows[order[:cut]], left) + split(rows[order[cut:]], groups - left)

    return np.array(split(X, max(1, min(count, len(X) // SMALLEST_GROUP))))


def without_rows(problem: Problem, X: Array, values: Array, width: float) -> Step:
    """A function that holds no rows and reproduces a kernel expansion's `values` on `X` as closely as it can.

    It is a least-squares fit of bumps at group centres and a linear term. The bumps carry the fit in few columns; in
    many, where the kernel is close to linear and the centres are too few to span the space, the linear term does.
    """
    X = X.astype(np.float64)
    bumps = nystrom_features(group_centres(X, len(X), problem.rng()), width)
    basis = np.hstack([kernel_values(problem, X, bumps.centres, width) @ bumps.weights, X / width])
    origin, level = basis.mean(axis=0), values.mean(axis=0)
    basis -= origin
    weights = ridge_weights(basis, values - level, 1e-8 * len(X))
    curved, straight = np.split(weights, [bumps.weights.shape[1]])
    parts = (
        GaussianBumps(bumps.centres, width, bumps.weights @ curved),
        Affine(straight / width, level - origin @ weights),
    )
    return Blend(parts, np.ones(2))
