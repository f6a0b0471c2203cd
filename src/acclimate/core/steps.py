"""The general steps that a fitted model is made of.

A fitted model predicts by running steps and is saved by writing them down, so the two cannot disagree. A step maps
each row on its own, never changes its input, and keeps the input's float type.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from acclimate.core.forest import Forest
from acclimate.core.records import RECORD_TAGS, record
from acclimate.core.types import Array, Matrix

BLOCK_CELLS = 1_000_000
#: The least that a chain's block may hold: for arithmetic, and for steps that cost much to call.
FEW_ROWS, MANY_ROWS = 512, 16_384
#: From this many rows, laying trees out as a `Forest` is repaid at once.
FOREST_ROWS = 2000


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices that keep temporaries `width` columns wide small enough to stay in cache."""
    size = max(64, BLOCK_CELLS // max(width, 1))
    return (slice(start, start + size) for start in range(0, rows, size))


def _like(values: Array, X: Matrix) -> Array:
    return values.astype(X.dtype, copy=False)


class Step:
    def __call__(self, X: Matrix) -> Matrix:
        raise NotImplementedError

    def __deepcopy__(self, memo: object) -> "Step":
        return self  # Steps never change, and equal work is recognised by identity.

    def then(self, *later: "Step") -> "Step":
        steps = [part for step in (self, *later) for part in (step.steps if isinstance(step, Chain) else (step,))]
        return steps[0] if len(steps) == 1 else Chain(tuple(steps))


def holds(part: object, kinds: type | tuple[type, ...]) -> bool:
    """Whether a step is of such a kind, or has one anywhere within it."""
    if type(part) in RECORD_TAGS:
        return isinstance(part, kinds) or holds(tuple(vars(part).values()), kinds)
    return isinstance(part, tuple) and any(holds(inner, kinds) for inner in part)


class IndexedStep(Step):
    """A last step that can use each row's index, such as its time. Called as any other step, it does without."""

    is_dates: bool

    def given(self, X: Matrix, index: Array) -> Array:
        raise NotImplementedError


@record("chain")
class Chain(Step):
    steps: tuple[Step, ...]

    def __call__(self, X: Matrix) -> Matrix:
        if len(self.steps) < 2 or not isinstance(X, np.ndarray) or X.size <= BLOCK_CELLS:
            return self._run(X)
        # A block at a time, so that what passes between the steps stays in cache and is never held whole.
        size = max(BLOCK_CELLS // 8 // X[0].size, MANY_ROWS if self._wants_many_rows else FEW_ROWS)
        if len(X) < 2 * size:
            return self._run(X)
        if not isinstance(first := self._run(X[:size]), np.ndarray):
            return self._run(X)
        out = np.empty((len(X), *first.shape[1:]), dtype=first.dtype)
        out[:size] = first
        for start in range(size, len(X), size):
            out[start : start + size] = self._run(X[start : start + size])
        return out

    @cached_property
    def _wants_many_rows(self) -> bool:
        return holds(self, (Trees, Foreign))

    def _run(self, X: Matrix) -> Matrix:
        for step in self.steps:
            X = step(X)
        return X


IDENTITY = Chain(())


@record("blend")
class Blend(Step):
    """The weighted sum of several steps' outputs."""

    steps: tuple[Step, ...]
    weights: Array

    def __call__(self, X: Matrix) -> Array:
        return sum(float(weight) * step(X) for weight, step in zip(self.weights, self.steps, strict=True))  # type: ignore[return-value]


@record("mixture")
class Mixture(Step):
    """The mean of several steps' outputs, weighted row by row by the columns of `gate`."""

    gate: Step
    steps: tuple[Step, ...]

    def shares(self, X: Matrix) -> Array:
        weights = self.gate(X)
        return weights / weights.sum(axis=1, keepdims=True)

    def __call__(self, X: Matrix) -> Array:
        shares = self.shares(X)
        return sum(shares[:, [number]] * step(X) for number, step in enumerate(self.steps))  # type: ignore[return-value]


@record("rescale")
class Rescale(Step):
    """`(X - centre) * scale`, column by column. Sparse rows take no centre."""

    centre: Array | None
    scale: Array

    def __call__(self, X: Matrix) -> Matrix:
        if sparse.issparse(X):
            return sparse.csr_array((X.data * _like(self.scale, X)[X.indices], X.indices, X.indptr), shape=X.shape)
        if self.centre is None:
            return X * _like(self.scale, X)
        centred = X - _like(self.centre, X)
        centred *= _like(self.scale, X)
        return centred


@record("affine")
class Affine(Step):
    """`X @ weights + bias`. The output is dense."""

    weights: Array
    bias: Array | None = None

    def __call__(self, X: Matrix) -> Array:
        product = X @ _like(self.weights, X)
        if self.bias is not None:
            product += _like(self.bias, X)
        return product


@record("clip")
class Clip(Step):
    low: Array
    high: Array

    def __call__(self, X: Array) -> Array:
        return np.clip(X, _like(self.low, X), _like(self.high, X))


@record("tame")
class Tame(Step):
    """In these columns, a value below `low` or above `high` becomes `usual`."""

    columns: Array
    low: Array
    high: Array
    usual: Array

    def __call__(self, X: Array) -> Array:
        X, values = X.copy(), X[:, self.columns]
        X[:, self.columns] = np.where((values < self.low) | (values > self.high), self.usual, values)
        return X


@record("signed_root")
class SignedRoot(Step):
    def __call__(self, X: Matrix) -> Matrix:
        if sparse.issparse(X):
            return X.sign().multiply(abs(X).sqrt())
        roots = np.abs(X, dtype=np.result_type(X, np.float32))
        return np.copysign(np.sqrt(roots, out=roots), X, out=roots)


@record("power")
class Power(Step):
    """A power of values that should not be negative. Any that are count as zero."""

    exponent: float

    def __call__(self, X: Array) -> Array:
        return np.maximum(X, 0) ** self.exponent


@record("unit_rows")
class UnitRows(Step):
    """Scale each row to length 1. A zero row stays zero."""

    def __call__(self, X: Matrix) -> Matrix:
        squares = X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
        scale = 1 / np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        return sparse.csr_array(X.multiply(scale)) if sparse.issparse(X) else X * scale


@record("softmax")
class Softmax(Step):
    def __call__(self, X: Array) -> Array:
        X = np.asfortranarray(X) if X.shape[1] <= 32 else X  # NumPy is slow along a short, contiguous axis.
        odds = np.exp(X - X.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds


@record("log")
class Log(Step):
    """The logarithm of probabilities, floored so that it stays finite."""

    floor: float = 1e-12

    def __call__(self, X: Array) -> Array:
        return np.log(np.maximum(X, self.floor))


@record("spread")
class Spread(Step):
    """Put the input's columns at `positions` of a wider matrix of zeros: for classes that a model never saw."""

    positions: Array
    width: int

    def __call__(self, X: Array) -> Array:
        wide = np.zeros((len(X), self.width), dtype=X.dtype)
        wide[:, self.positions] = X
        return wide


@record("constant")
class Constant(Step):
    values: Array

    def __call__(self, X: Matrix) -> Array:
        return np.tile(_like(self.values, X), (X.shape[0], 1))


@record("trees")
class Trees(Step):
    """Boosted trees in LightGBM's text format. Gives a column a class, or one column of values."""

    text: str
    binary: bool

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    @cached_property
    def _forest(self) -> Forest | None:
        return Forest.read(self.text)

    def __call__(self, X: Matrix) -> Array:
        output = self._outputs(X)
        return _like(np.hstack([1 - output, output]) if self.binary else output, X)

    def _outputs(self, X: Matrix) -> Array:
        # LightGBM brings scikit-learn with it, and importing that takes longer than any few rows do.
        is_block = not sparse.issparse(X) and len(X) >= (FOREST_ROWS if "sklearn" in sys.modules else 1)
        if is_block and (forest := self._forest) and not np.isnan(X.min()):
            links: dict[str, Callable[[Array], Array]] = {"binary": special.expit, "multiclass": Softmax()}
            return links.get(forest.objective, IDENTITY)(forest.scores(X))
        rows = sparse.csr_matrix(X) if sparse.issparse(X) else X
        # Zero means every core, which only a large block repays.
        return self._booster.predict(rows, num_threads=int(X.shape[0] < 10_000)).reshape(X.shape[0], -1)


@record("foreign")
class Foreign(Step):
    """A call to the user's own fitted object. It is saved with pickle, so opening it takes `trust=True`."""

    model: Any
    method: str

    def __call__(self, X: Matrix) -> Matrix:
        output = getattr(self.model, self.method)(X)
        if sparse.issparse(output):
            return sparse.csr_array(output, dtype=X.dtype)
        return np.asarray(output, dtype=X.dtype).reshape(X.shape[0], -1)


@record("one_hot")
class OneHot(Step):
    """One column of class numbers to certain probabilities."""

    width: int

    def __call__(self, X: Array) -> Array:
        return _like(np.arange(self.width) == X, X)
