"""Whole tables and arrays to the finite float matrices that methods work on."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
import pandas as pd
from scipy import sparse

from acclimate.core.cells import LONE_COLUMN, lone_column
from acclimate.core.errors import InputError, listed
from acclimate.core.limits import MAX_FLOAT32_VALUE, MAX_VALUE, check_size
from acclimate.core.pixels import resized
from acclimate.core.records import record
from acclimate.core.steps import IDENTITY, Step
from acclimate.core.types import Array, ColumnKind, Matrix, Rows
from acclimate.encode.columns import CategoryColumn, Column, DateColumn, NumberColumn, as_numbers
from acclimate.encode.embedded import EmbeddedColumn
from acclimate.encode.media import NGRAMS, Media, column_kind, fit_media, target_column
from acclimate.encode.ngrams import NgramColumn
from acclimate.io.table import distinct

#: Flags shared among a table's category columns, and the least and most that one column may get.
LEVEL_BUDGET, FEWEST_LEVELS, MOST_LEVELS = 1024, 16, 256


@record("pick")
class Pick(Step):
    """Some of the columns, as a dense matrix or as they come."""

    positions: Array
    dense: bool

    def __call__(self, X: Matrix) -> Matrix:
        picked = X[:, self.positions]
        return picked.toarray() if self.dense and sparse.issparse(picked) else picked


class Encoder(Step):
    """The first step of every model."""

    @property
    def n_inputs(self) -> int:
        raise NotImplementedError

    @property
    def input_widths(self) -> tuple[int, ...]:
        """Every number of columns that an array may have."""
        return (self.n_inputs,)

    @property
    def width(self) -> int:
        raise NotImplementedError

    @property
    def dense_width(self) -> int:
        """The features that take memory in every row."""
        return self.width

    @property
    def representations(self) -> dict[str, Step]:
        """Alternative descriptions of the rows, by name. Each step picks one out of this encoder's matrix."""
        return {"": IDENTITY}

    def blank_row(self) -> Rows:
        """A valid input that comes from no data, for trying a model out."""
        raise NotImplementedError

    def unreadable(self, encoded: Matrix) -> Array:
        """Whether each row of this encoder's output has an image that could not be read. Those alone hold NaN."""
        return np.zeros(encoded.shape[0], dtype=bool)

    def _check_width(self, X: Rows) -> None:
        if X.shape[1] != self.n_inputs:
            raise InputError(
                f"X has {X.shape[1]} features, but acclimate is expecting {self.n_inputs} features as input."
            )


@record("array_encoder")
class ArrayEncoder(Encoder):
    """Dense columns, matched by position, with each gap filled by the source's mean."""

    fill: Array

    @property
    def n_inputs(self) -> int:
        return len(self.fill)

    width = n_inputs

    def blank_row(self) -> Array:
        return self.fill[None]

    def __call__(self, X: Rows) -> Array:
        self._check_width(X)
        values = _floats(X.toarray() if sparse.issparse(X) else X)
        return np.where(np.isnan(values), self.fill.astype(values.dtype), values) if _has_gaps(values) else values


@record("resizing_encoder")
class ResizingEncoder(ArrayEncoder):
    """For small images whose size or channels differed between the domains. It takes rows of either shape."""

    shape: tuple[int, ...]
    #: Rows come flattened, so where both shapes have as many values, they are taken to have the first.
    given: tuple[tuple[int, ...], ...]

    @property
    def input_widths(self) -> tuple[int, ...]:
        return (self.n_inputs, *map(math.prod, self.given))

    def __call__(self, X: Rows) -> Array:
        shape = next((shape for shape in self.given if math.prod(shape) == X.shape[1]), self.shape)
        return super().__call__(resized(_floats(X), shape, self.shape))


@record("sparse_encoder")
class SparseEncoder(Encoder):
    """The columns of a sparse matrix that either domain uses. A gap counts as zero."""

    inputs: int
    used: Array

    @classmethod
    def of_every_column(cls, inputs: int) -> "SparseEncoder":
        return cls(inputs, np.arange(inputs))

    @property
    def n_inputs(self) -> int:
        return self.inputs

    @property
    def width(self) -> int:
        return len(self.used)

    @property
    def dense_width(self) -> int:
        return 0

    def blank_row(self) -> Matrix:
        return sparse.csr_array((1, self.inputs))

    def __call__(self, X: Rows) -> Matrix:
        self._check_width(X)
        kept = sparse.csr_array(_floats(X))[:, self.used]
        kept.sum_duplicates()
        data = np.nan_to_num(kept.data) if _has_gaps(kept.data) else kept.data
        return _narrow(kept, data)


@record("table_encoder")
class TableEncoder(Encoder):
    """Columns matched by name. An array is taken to have the source's columns in their order.

    Ordinary columns come first, then embeddings, then n-grams, which make the matrix sparse. A column of text or
    images appears once for each of its encoders.
    """

    #: Every column of the source, used or not.
    names: tuple[str, ...]
    columns: tuple[Column, ...]

    @property
    def n_inputs(self) -> int:
        return len(self.names)

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def kinds(self) -> dict[str, ColumnKind]:
        """The columns that prediction needs."""
        return {column.name: column.kind for column in self.columns}

    @property
    def dense_width(self) -> int:
        return sum(column.width for column in self.columns if not isinstance(column, NgramColumn))

    @property
    def has_media(self) -> bool:
        return any(column.kind in ("text", "image") for column in self.columns)

    @property
    def positions(self) -> dict[str, int]:
        """Where each column's features start."""
        return {column.name: span.start for column, span in reversed(self._spans)}

    @property
    def representations(self) -> dict[str, Step]:
        return dict(self._representations)

    @cached_property
    def _spans(self) -> list[tuple[Column, range]]:
        starts = accumulate((column.width for column in self.columns), initial=0)
        return [(column, range(at, at + column.width)) for column, at in zip(self.columns, starts, strict=False)]

    @cached_property
    def _representations(self) -> dict[str, Step]:
        """Cached, since equal work in a blend is recognised by the identity of its steps."""
        groups: dict[object, list[int]] = {None: []}
        for column, span in self._spans:
            by = column.network if isinstance(column, EmbeddedColumn) else NGRAMS if column.kind == "text" else None
            groups.setdefault(by, []).extend(span)
        ordinary = groups.pop(None)
        if len(groups) < 2:
            return {"": IDENTITY}
        names = distinct("n-grams" if by == NGRAMS else getattr(by, "title", "") for by in groups)
        steps = (Pick(np.array(ordinary + own, dtype=np.int32), by != NGRAMS) for by, own in groups.items())
        return dict(zip(names, steps, strict=True))

    def blank_row(self) -> pd.DataFrame:
        return pd.DataFrame([dict.fromkeys(self.kinds)])

    def unreadable(self, encoded: Matrix) -> Array:
        if not (starts := [span.start for column, span in self._spans if column.kind == "image"]):
            return super().unreadable(encoded)
        return np.isnan(Pick(np.array(starts), dense=True)(encoded)).any(axis=1)

    def table(self, X: Rows) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            return named_like(X, list(self.kinds))
        shape = getattr(self.columns[0], "shape", ())
        if shape and self.n_inputs == 1 and X.shape[1] == math.prod(shape) and not sparse.issparse(X):
            return lone_column(X.reshape(-1, *shape), self.names[0])
        self._check_width(X)
        return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, columns=list(self.names))

    def __call__(self, X: Rows) -> Matrix:
        table = self.table(X)
        if missing := [name for name in self.kinds if name not in table.columns]:
            raise InputError(f"The rows lack the column{'s' * (len(missing) > 1)} {listed(missing)}.")
        # Embeddings are single precision anyway, and are written a row at a time.
        only_media = set(self.kinds.values()) <= {"text", "image"}
        out = np.zeros((len(table), self.dense_width), *((np.float32, "C") if only_media else (np.float64, "F")))
        counts = []
        for column, span in self._spans:
            if isinstance(column, NgramColumn):
                counts.append(column.features(table[column.name]))
            else:
                column.write(table[column.name], out[:, span.start : span.stop])
        if not counts:
            return out
        # Nothing can centre a sparse matrix later, and a column such as a year is useless until it is centred.
        for column, span in self._spans:
            if isinstance(column, NumberColumn):
                out[:, span.start] -= column.fill
        whole = sparse.hstack([sparse.csr_array(out), *counts], format="csr", dtype=out.dtype)
        return _narrow(whole, whole.data)


def named_like(X: Rows, names: Sequence[str]) -> Rows:
    """A bare list has no name, so it matches any one column."""
    is_lone = isinstance(X, pd.DataFrame) and X.shape[1] == len(names) == 1 and LONE_COLUMN in (X.columns[0], names[0])
    return X.set_axis(list(names), axis=1) if is_lone else X


def fit_encoder(X: Rows, X_target: Rows, without: Sequence[str] = (), media: Media | None = None) -> Encoder:
    """An encoder for rows like the source's, leaving out the named columns of a table."""
    if isinstance(X, pd.DataFrame):
        return _fit_table(X, named_like(X_target, X.columns), set(without), media or Media())
    if media and set(media.encoders) - {NGRAMS}:
        raise InputError("An encoder needs text or images. Give pixels the shape (rows, height, width[, channels]).")
    if sparse.issparse(X):
        target_used = X_target.indices if sparse.issparse(X_target) else np.zeros(0, dtype=int)
        used = np.union1d(np.append(X.indices, 0), target_used[target_used < X.shape[1]])
        return SparseEncoder(X.shape[1], used)
    if not _has_gaps(X):
        return ArrayEncoder(X.mean(axis=0, dtype=np.float64))
    return ArrayEncoder(np.nansum(X, axis=0, dtype=np.float64) / np.maximum((~np.isnan(X)).sum(axis=0), 1))


def _fit_table(X: pd.DataFrame, X_target: Rows, without: set[str], media: Media) -> TableEncoder:
    # A column with no value in the source teaches nothing, and its type is unknown.
    names = [name for name in X.columns if name not in without and X[name].notna().any()]
    kinds = {
        name: "text"
        if name in media.text
        else column_kind(X[name], target_column(X_target, X, name), alone=X.shape[1] == 1)
        for name in names
    }
    categories = sum(kind == "category" for kind in kinds.values())
    most_levels = int(np.clip(LEVEL_BUDGET // max(categories, 1), FEWEST_LEVELS, MOST_LEVELS))

    def fit(column: pd.Series, kind: ColumnKind) -> Column:
        if kind == "category":
            return CategoryColumn.fit(column, most_levels)
        return NumberColumn.fit(column) if kind == "number" else DateColumn.fit(column)

    ordinary = [fit(X[name], kind) for name, kind in kinds.items() if kind not in ("text", "image")]
    described = sorted(fit_media(X, X_target, kinds, media), key=lambda column: isinstance(column, NgramColumn))
    if not (columns := tuple(column for column in ordinary + described if column.width)):
        raise InputError("No column can be learned from: each is empty, left out, or has no value that rows share.")
    return TableEncoder(tuple(X.columns), columns)


def _narrow(matrix: Matrix, data: Array) -> Matrix:
    """scikit-learn and LightGBM want 32-bit positions."""
    check_size("The encoded table", *matrix.shape, stored=matrix.nnz)
    return sparse.csr_array((data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), shape=matrix.shape)


def _floats(X: Rows) -> Matrix:
    if isinstance(X, pd.DataFrame):
        return np.column_stack([as_numbers(X[name]) for name in X.columns])
    return X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)


def _has_gaps(values: Array) -> bool:
    if values.dtype.kind != "f" or not values.size:
        return False
    limit = MAX_FLOAT32_VALUE if values.dtype.itemsize <= 4 else MAX_VALUE
    if -limit <= float(values.min()) and float(values.max()) <= limit:
        return False
    if (np.abs(values) > np.float64(limit)).any():
        raise InputError(f"The rows hold an infinite value, or one beyond {limit:g}. If it is missing, make it NaN.")
    return True
