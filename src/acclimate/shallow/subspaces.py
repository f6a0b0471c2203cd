"""What the subspace methods share: centring each domain, principal subspaces, and the geodesic between two."""

import numpy as np

from acclimate.core.checks import check_choice, check_number
from acclimate.core.problem import Problem
from acclimate.core.steps import IDENTITY, Affine, Rescale, Step
from acclimate.core.types import Array
from acclimate.estimator import settings
from acclimate.shallow.base import Adapter
from acclimate.shallow.linalg import Spectrum, mean_of
from acclimate.shallow.squashed_columns import Undone

#: Unless their number is given, a subspace has the fewest axes that hold this share of each domain's variance.
HELD_VARIANCE = 0.99


@settings
class CentringAdapter(Adapter):
    """A method whose paper gives both domains one map, and whose experiments first centre each domain."""

    centre: bool = True

    def _check_settings(self) -> None:
        check_choice("centre", self.centre, (True, False))

    def _undone(self) -> Undone:
        return "offset" if self.centre else "nothing"

    def _centring(self, problem: Problem) -> tuple[Step, Step]:
        """The source's step and the target's."""
        if not self.centre:
            return IDENTITY, IDENTITY
        return centring(mean_of(problem.X, problem.weight)), centring(mean_of(problem.X_target))


def check_components(n_components: int | None) -> None:
    if n_components is not None:
        check_number("n_components", n_components, low=1, whole=True)


def centring(mean: Array) -> Rescale:
    return Rescale(mean, np.ones(len(mean)))


def projection(mean: Array, matrix: Array) -> Affine:
    """`(X - mean) @ matrix`."""
    return Affine(np.ascontiguousarray(matrix), -mean @ matrix)


def principal_subspaces(problem: Problem, n_components: int | None, most: int) -> tuple[Spectrum, Spectrum]:
    """The source's and the target's leading axes: `n_components` of them, or if that is None at most `most`."""
    source = Spectrum.of(problem, problem.X, problem.weight, count=n_components or most)
    target = Spectrum.of(problem, problem.X_target, count=n_components or most)
    count = n_components or 1 + max(
        int(np.searchsorted(np.cumsum(side.variances), HELD_VARIANCE * side.total_variance))
        for side in (source, target)
    )
    return source.leading(count), target.leading(count)


def geodesic_map(source_axes: Array, target_axes: Array) -> Array:
    """A thin matrix `R` with `R R' = G`, the mean of the projectors on the geodesic between two subspaces."""
    left, cosines, right = np.linalg.svd(source_axes.T @ target_axes, full_matrices=False)
    start = source_axes @ left
    turn = target_axes @ right.T - start * cosines
    sines = np.linalg.norm(turn, axis=0)
    turning = sines > 1e-6
    turn /= np.where(turning, sines, np.inf)
    angles = np.arctan2(sines, cosines)
    # Each pair of principal vectors turns in its own plane, where G's axes bisect the angle and lie across it.
    overlap = np.sinc(angles / np.pi)
    along = (start * np.cos(angles / 2) + turn * np.sin(angles / 2)) * np.sqrt((1 + overlap) / 2)
    across = (turn * np.cos(angles / 2) - start * np.sin(angles / 2)) * np.sqrt((1 - overlap) / 2)
    return np.hstack([along, across[:, turning]])
