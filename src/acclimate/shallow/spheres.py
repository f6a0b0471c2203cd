"""Rows at unit length, as the methods that compare directions need them."""

import numpy as np

from acclimate.core.problem import Problem, stack_rows
from acclimate.core.records import record
from acclimate.core.steps import Step, UnitRows
from acclimate.core.types import Array
from acclimate.shallow.linalg import Spectrum
from acclimate.shallow.subspaces import projection


@record("sphere")
class Sphere(Step):
    """Append a column that holds `height`, then scale each row to length 1."""

    height: float

    def __call__(self, X: Array) -> Array:
        return UnitRows()(np.column_stack([X, np.full(len(X), self.height, dtype=X.dtype)]))


def sphere_for(*domains: Array) -> Sphere:
    """Unit rows that lose nothing. The height is twice a typical cell.

    Among hundreds of columns that is negligible, and this is the plain normalisation that papers apply to image
    features. Among a few, where a row's length says much about its class, the extra column keeps that length.
    """
    squares = sum(float(np.einsum("ij,ij->i", X, X).sum(dtype=np.float64)) for X in domains)
    return Sphere(2 * (squares / sum(X.size for X in domains)) ** 0.5 or 1.0)


def unit_principal_rows(problem: Problem, count: int, *domains: Array) -> Step:
    """Unit rows, cut to `count` principal components and made unit again, for `domains` or else for both."""
    pooled = stack_rows(*(domains or (problem.X, problem.X_target)))
    sphere = sphere_for(pooled)
    if pooled.shape[1] <= count:
        return sphere
    pooled = sphere(pooled)
    spectrum = Spectrum.of(problem, pooled, count=count)
    reduction = projection(spectrum.mean, spectrum.axes)
    return sphere.then(reduction, sphere_for(reduction(pooled)))
