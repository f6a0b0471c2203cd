"""A continuous domain index, such as an age, an angle or a date, as one number a row."""

from typing import Any

import numpy as np
import pandas as pd
from array_api_compat import is_torch_array

from acclimate.core.checks import to_numpy
from acclimate.core.errors import InputError
from acclimate.core.types import Array
from acclimate.encode.columns import as_days, as_numbers


def index_values(index: Any, rows: int, name: str) -> tuple[Array, bool]:
    """Each row's number, or its date in days since 1970, and whether they are dates. One value serves every row."""
    index = _with_a_shape(index)
    if (shape := np.shape(index)) not in ((), (rows,), (rows, 1)):
        raise InputError(f"{name} must be one value, or one for each of the {rows:,} rows, but has shape {shape}.")
    column = pd.Series(index if len(shape) == 1 else np.asarray(index).ravel(), name=name).infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column), name=name)
    if missing := int(column.isna().sum()):
        raise InputError(f"{name} is missing for {missing if shape else rows:,} rows.")
    kind = pd.api.types.infer_dtype(column)
    if kind == "complex":
        raise InputError(f"{name} must hold real numbers or dates.")
    is_dates = kind.startswith(("date", "period")) or (
        kind == "string" and pd.to_numeric(column, errors="coerce").isna().all()
    )
    return np.broadcast_to((as_days if is_dates else as_numbers)(column), rows).copy(), is_dates


def both_indexes(source: Any, rows: int, target: Any, target_rows: int) -> tuple[Array | None, Array | None, bool]:
    """The values of `domain_index` and `target_domain_index`, where given, and whether they are dates."""
    given = (source, rows, "domain_index"), (target, target_rows, "target_domain_index")
    first, second = (None if each[0] is None else index_values(*each) for each in given)
    if first and second and target_rows and first[1] != second[1]:
        raise InputError("The index holds dates in one domain and numbers in the other.")
    return first[0] if first else None, second[0] if second else None, (first or second or (None, False))[1]


def order_of_domains(domains: Any, name: str) -> tuple[Array, list[str]]:
    """Each row's domain as its place in their order, and the domains' names in that order.

    Numbers, dates and ordered categories have an order. Names go as they come, if each one's rows are together.
    """
    domains = _with_a_shape(domains)
    if np.ndim(domains) != 1:
        raise InputError(f"{name} must hold one name for each row, but has shape {np.shape(domains)}.")
    column = pd.Series(domains).infer_objects()
    if missing := int(column.isna().sum()):
        raise InputError(f"{name} is missing for {missing:,} rows.")
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered:
        column = pd.Series(np.asarray(column))
    are_names = pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer")
    places, names = pd.factorize(column, sort=not are_names)
    if are_names and (np.diff(places) < 0).any():
        raise InputError(
            f"The order of the names in {name} is unknown. Give numbers or an ordered pandas Categorical, or put each "
            "domain's rows together, in order."
        )
    return places, list(map(str, names))


def _with_a_shape(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    return to_numpy(values) if is_torch_array(values) else values
