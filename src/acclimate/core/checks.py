"""Checks that turn what users pass into a few known forms."""

import os
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from array_api_compat import is_torch_array
from scipy import sparse

from acclimate.core.cells import LONE_COLUMN, are_photographs, is_picture, is_text_or_picture, lone_column
from acclimate.core.errors import InputError, listed
from acclimate.core.limits import check_size
from acclimate.core.types import Array, Rows


def to_numpy(values: Any) -> Array:
    return values.detach().cpu().numpy() if is_torch_array(values) else np.asarray(values)


def is_torch_data(X: Any) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(X, data.Dataset | data.DataLoader)


def check_rows(X: Any, name: str) -> Rows:
    """A DataFrame with distinct text names, a 2-D numeric array, or a CSR array. It may have no rows.

    Texts, image paths and photographs become a table of one column.
    """
    if isinstance(X, str | os.PathLike):
        raise InputError(f"{name} is a single text or path. Pass a list of them, one a row.")
    if is_torch_data(X):
        raise InputError(f"{name} is a torch Dataset or DataLoader, which only a method of acclimate.deep can take.")
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if _holds_cells(X):
        X = lone_column(list(X), X.name if isinstance(X, pd.Series) and isinstance(X.name, str) else LONE_COLUMN)
    if isinstance(X, pd.DataFrame):
        rows = X.set_axis(pd.Index(map(str, X.columns), dtype=object), axis=1)
        if rows.columns.has_duplicates:
            raise InputError(f"{name} repeats the column name {listed(list(rows.columns[rows.columns.duplicated()]))}.")
    else:
        rows = _matrix_or_table(X, name)
    if rows.shape[1] == 0:
        raise InputError(f"{name} has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required.")
    check_size(name, *rows.shape, stored=rows.nnz if sparse.issparse(rows) else None)
    return sparse.csr_array(rows) if sparse.issparse(rows) else rows


def _holds_cells(X: Any) -> bool:
    """Whether this is a plain sequence of texts, paths or images. Pixel arrays of one shape are left to NumPy."""
    is_flat = isinstance(X, np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray) and X.ndim == 1
    if not (isinstance(X, list | tuple) or (is_flat and X.dtype.kind in "OUT")):
        return False
    first = next((cell for cell in X if is_picture(cell) or pd.isna(cell) is not True), None)
    if isinstance(first, np.ndarray) and not is_flat:
        return is_picture(first) and any(np.shape(cell) != first.shape for cell in X)
    return is_text_or_picture(first) or (first is None and len(X) > 0)


def _matrix_or_table(X: Any, name: str) -> Rows:
    try:
        values = X if sparse.issparse(X) else to_numpy(X)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    if values.ndim < 2:
        raise InputError(
            f"{name} must be a table of rows and columns, but has shape {values.shape}. Reshape your data: "
            "array.reshape(-1, 1) for one column, array.reshape(1, -1) for one row."
        )
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported, and {name} is complex.")
    if sparse.issparse(values):
        return values
    if are_photographs(values.shape[1:], values.dtype):
        return lone_column(values)
    if values.ndim > 2:
        values = values.reshape(values.shape[0], int(np.prod(values.shape[1:])))
    if values.dtype.kind in "biuf":
        return values
    cells = np.array(X, dtype=object).reshape(values.shape)
    return pd.DataFrame(cells).infer_objects().rename(columns=str)


def take_rows(X: Rows, positions: Array | slice) -> Rows:
    return X.iloc[positions] if isinstance(X, pd.DataFrame) else X[positions]


def check_weights(sample_weight: Any, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    try:
        weight = to_numpy(sample_weight).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}.") from None
    if weight.shape != (rows,):
        raise InputError(f"sample_weight must hold one weight for each of the {rows:,} rows, not {weight.shape}.")
    if not np.isfinite(weight).all() or (weight < 0).any():
        raise InputError("sample_weight must be finite and not negative.")
    if not weight.any():
        raise InputError("Every sample_weight is zero: at least one weight must be non-zero.")
    return weight


def check_seed(random_state: Any) -> int:
    """One integer seed from an integer, a NumPy generator or None."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    check_number("random_state", random_state, low=0, whole=True)
    return int(random_state) % (2**31 - 1)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_number(
    name: str, value: Any, *, low: float, high: float = np.inf, whole: bool = False, above: bool = False
) -> None:
    """Require `low <= value <= high`, or `low < value` if `above`."""
    is_number = isinstance(value, Integral if whole else Real)
    if not (is_number and (low < value if above else low <= value) and value <= high):
        bounds = f"{'above' if above else 'at least'} {low:g}" + (f" and at most {high:g}" if high < np.inf else "")
        raise InputError(f"{name} must be a {'whole ' if whole else ''}number {bounds}, not {value!r}.")
