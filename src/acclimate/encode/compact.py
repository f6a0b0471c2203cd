"""Large tables in less memory: categories as codes, and matrices in single precision if only rounding is lost."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from acclimate.core.cells import as_categorical, spread_sample
from acclimate.core.checks import take_rows
from acclimate.core.limits import MAX_FLOAT32_VALUE
from acclimate.core.steps import row_blocks
from acclimate.core.types import Array, Matrix, Rows
from acclimate.encode.columns import as_numbers
from acclimate.encode.encoders import Encoder, TableEncoder
from acclimate.encode.media import column_kind, target_column

#: A gigabyte in double precision.
LARGE_CELLS = 125_000_000
#: Single precision keeps seven digits, and three of them must be left for how a column varies.
MOST_OFFSET = 1e4


def code_categories(X: Rows, X_target: Rows, text: Collection[str]) -> None:
    """In place, turn what a fit would take for categories into pandas' own, which take a byte or two a cell."""
    tables = [table for table in (X, X_target) if isinstance(table, pd.DataFrame)]
    for name in X.columns.difference(list(text)) if isinstance(X, pd.DataFrame) else ():
        if column_kind(X[name], target_column(X_target, X, name), alone=X.shape[1] == 1) == "category":
            for table in tables:
                if name in table and table[name].dtype == object:
                    table[name] = as_categorical(*pd.factorize(table[name].to_numpy()))


def encoded_domains(source: Encoder, X: Rows, target: Encoder, X_target: Rows) -> tuple[Matrix, Matrix]:
    is_large = (X.shape[0] + X_target.shape[0]) * source.width > LARGE_CELLS
    if is_large and source is target and isinstance(source, TableEncoder) and _suits_single(source, X):
        first = _in_single(source, X)
        if first is not None and (second := _in_single(source, X_target)) is not None:
            return first, second
        del first
    return source(X), target(X_target)


def _suits_single(encoder: TableEncoder, X: Rows) -> bool:
    table = encoder.table(X)
    numbers = (table[name] for name, kind in encoder.kinds.items() if kind == "number")
    return not encoder.has_media and all(map(_varies_enough, numbers))


def _varies_enough(column: pd.Series) -> bool:
    """Unlike a day's timestamps in seconds, which would run together."""
    low, middle, high = np.quantile(np.unique(as_numbers(spread_sample(column))), (0.25, 0.5, 0.75))
    spread = high - low or 1.0
    return bool(abs(middle) <= MOST_OFFSET * spread and spread >= 1 / MAX_FLOAT32_VALUE)


def _in_single(encoder: TableEncoder, X: Rows) -> Array | None:
    """None if a value is too large for it."""
    out = np.empty((X.shape[0], encoder.width), dtype=np.float32)
    for rows in row_blocks(len(out), encoder.width // 4):
        block = encoder(take_rows(X, rows))
        if max(block.max(), -block.min()) > MAX_FLOAT32_VALUE:
            return None
        out[rows] = block
    return out
