"""The user's labels to numbers and back. A missing label is None or NaN, never a special value."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from acclimate.core.checks import to_numpy
from acclimate.core.errors import InputError, listed
from acclimate.core.limits import MAX_CLASSES, MAX_VALUE
from acclimate.core.records import record
from acclimate.core.types import Array, Task

FEW_VALUES = 10


def known_labels(y: Any, rows: int, name: str) -> tuple[Array, Array]:
    """The positions of the rows that have a label, and those labels in their natural dtype."""
    # A list goes through objects: NumPy would turn ["a", nan] into two strings.
    values = np.array(y, dtype=object) if isinstance(y, list | tuple) else to_numpy(y)
    if values.ndim == 2 and values.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, stacklevel=3)
        values = values[:, 0]
    if values.shape != (rows,):
        raise InputError(f"{name} must hold one label for each of the {rows:,} rows, but has shape {values.shape}.")
    positions = np.flatnonzero(~pd.isna(values))
    values = values[positions]
    if values.dtype == object:
        kind = pd.api.types.infer_dtype(values)
        if kind in ("integer", "floating", "mixed-integer-float", "boolean"):
            values = np.array(values.tolist())
        elif kind == "decimal":
            values = values.astype(float)
        elif kind not in ("string", "empty"):
            raise InputError(f"Unknown label type: {name} must be all numbers, all booleans or all text.")
    if values.dtype.kind == "S":
        values = values.astype(str)
    if values.dtype.kind not in "biufUO":
        raise InputError(f"Unknown label type: {name} holds {values.dtype} values, not numbers, booleans or text.")
    if values.dtype.kind == "f" and (np.abs(values) > np.float64(MAX_VALUE)).any():
        raise InputError(f"{name} holds an infinite value, or one beyond {MAX_VALUE:g}.")
    return positions, values


def infer_task(labels: Array) -> Task:
    """Whole numbers are classes if they are few, or if they count 0, 1, 2, ... with no rare value."""
    if labels.dtype.kind not in "iuf":
        return "classification"
    values, counts = np.unique(labels, return_counts=True)
    if (values != np.round(values)).any():
        return "regression"
    few = len(values) <= min(FEW_VALUES, max(2, len(labels) // 2))
    counted = values[0] in (0, 1) and values[-1] == values[0] + len(values) - 1
    codes = counted and len(values) <= MAX_CLASSES and counts.min() >= max(2, counts.max() / 20)
    return "classification" if few or codes else "regression"


def real_values(labels: Array, name: str) -> Array:
    try:
        return labels.astype(np.float64)
    except ValueError as error:
        raise InputError(f"Regression needs numbers in {name}: {error}.") from None


@record("classes")
class Classes:
    """The distinct labels in order. A label's position is its class number."""

    values: tuple[str | int | float | bool, ...]
    dtype: str

    @classmethod
    def of(cls, labels: Array, target_labels: Array) -> "Classes":
        values = np.sort(pd.unique(labels)).astype(labels.dtype)
        if values.dtype.kind == "f" and len(values) > FEW_VALUES and (values != np.round(values)).any():
            raise InputError("Unknown label type: continuous. These labels are measurements, so use regression.")
        if len(target_labels) and (target_labels.dtype.kind in "UO") != (labels.dtype.kind in "UO"):
            raise InputError("The labels are text in one domain and numbers in the other.")
        if new := set(target_labels.tolist()) - set(values.tolist()):
            values = np.sort(np.concatenate([values, np.array(list(new))]))
        if len(values) > MAX_CLASSES:
            raise InputError(f"The labels have {len(values):,} classes; the limit is {MAX_CLASSES:,}.")
        if len(values) < 2:
            raise InputError(f"Every label is {values.tolist()[0]!r}: there is only one class, and two are needed.")
        return cls(tuple(values.tolist()), values.dtype.str)

    def array(self) -> Array:
        return np.array(self.values, dtype=self.dtype)

    def known_numbers(self, labels: Array) -> Array:
        """For a model that can learn no new class."""
        if new := set(labels.tolist()) - set(self.values):
            raise InputError(f"The model has no class {listed(sorted(map(str, new)))}. To learn one, fit again.")
        return self.numbers(labels)

    def numbers(self, labels: Array) -> Array:
        return np.searchsorted(self.array(), labels) if len(labels) else np.zeros(0, dtype=np.intp)
