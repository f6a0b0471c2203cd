"""Texts, images and categories as the cells of a table's column."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from acclimate.core.types import Array

#: The name of a column that came as a bare list.
LONE_COLUMN = "input"
#: Pixel arrays with sides this long are photographs. Smaller ones, such as digits, are flattened to numbers.
PHOTOGRAPH_SIDE = 64
CHANNELS = (1, 3, 4)


def lone_column(cells: Sequence[Any] | Array, name: str = LONE_COLUMN) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(np.fromiter(cells, object, len(cells)), dtype=object)})


def as_categorical(codes: Array, levels: Array) -> pd.Categorical:
    """From each row's place among distinct levels, or -1 for a gap."""
    return pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object), validate=False)


def is_picture(cell: object) -> bool:
    """An image in memory: Pillow's, or an array of pixels."""
    return hasattr(cell, "getbands") or (isinstance(cell, np.ndarray) and picture_sides(cell.shape) is not None)


def is_text_or_picture(cell: object) -> bool:
    return isinstance(cell, str | os.PathLike) or is_picture(cell)


def picture_sides(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Height and width, if this can be the shape of one image: grey, or with its channels last or first."""
    if len(shape) == 3:
        return shape[:2] if shape[2] in CHANNELS else shape[1:] if shape[0] in CHANNELS else None
    return shape if len(shape) == 2 else None


def are_photographs(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """From the shape of one row. Without channels, only 8 or 16 bits tell an image from, say, a set of time series."""
    sides = picture_sides(shape)
    is_pixels = dtype.kind in "iuf" if len(shape) == 3 else dtype in (np.uint8, np.uint16)
    return sides is not None and min(sides) >= PHOTOGRAPH_SIDE and is_pixels


def spread_sample(column: pd.Series, most: int = 1000) -> pd.Series:
    """Up to about `most` of the cells that are not gaps, from all through the column."""
    filled = column.iloc[:: 1 + len(column) // (4 * most)].dropna()
    if len(filled) < most:
        filled = column.dropna()
    return filled.iloc[:: 1 + len(filled) // most]
