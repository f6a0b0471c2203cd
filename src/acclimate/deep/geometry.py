"""Where rows lie, for the methods that compare them with each other outside the training steps."""

import numpy as np

from acclimate.core.backend import nn
from acclimate.core.types import Array, Module
from acclimate.deep.run import Run
from acclimate.shallow.method import WIDEST

#: Rows are compared this many at a time, or this many a class if that is more, so that the cost stays linear.
COMPARED_ROWS, ROWS_A_CLASS = 4000, 40


def given_space(run: Run) -> Module | None:
    """What maps inputs to points whose distances mean something before training. Pixels and tokens have no such map.

    A trained network is a worse judge: it has memorised wrong labels, and dropped what sets new classes apart.
    """
    if hasattr(run.inputs, "backbone"):
        return run.body[0]
    is_vector = run.inputs.kind == "numbers" and len(run.inputs.shape) == 1 and run.inputs.shape[0] <= WIDEST
    return nn.Identity() if is_vector else None


def placed(run: Run, rows: Array, space: Module) -> Array:
    return run.evaluate(rows, space).cpu().numpy()


def compared_rows(run: Run) -> int:
    return max(COMPARED_ROWS, ROWS_A_CLASS * run.n_outputs)


def compared_parts(run: Run, rows: Array) -> list[Array]:
    """The rows in random parts that are small enough to compare among themselves."""
    return np.array_split(run.problem.rng().permutation(rows), -(-len(rows) // compared_rows(run)))


def with_every_class(run: Run, y: Array) -> Array:
    """The positions of as many of these labels as are compared at once, and of one of each class however rare."""
    return np.union1d(run.sample(np.arange(len(y)), compared_rows(run)), np.unique(y, return_index=True)[1])
