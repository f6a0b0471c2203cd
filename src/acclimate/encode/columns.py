"""One table column to numbers: plain numbers, dates and categories."""

from collections.abc import Collection
from typing import ClassVar

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError
from acclimate.core.limits import MAX_VALUE
from acclimate.core.records import record
from acclimate.core.types import Array, ColumnKind

#: A value that fewer rows share could identify them, so it is never stored or shown.
MIN_GROUP = 3
DAYS_A_YEAR = 365.2425
_FLAGS = (("false", "true"), ("0", "1"))


def kind_of(column: pd.Series) -> ColumnKind:
    inferred = pd.api.types.infer_dtype(column)
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal", "timedelta64", "timedelta"):
        return "number"
    if inferred == "complex":
        raise InputError(f"Complex data not supported, and column {column.name!r} is complex.")
    return "date" if inferred in ("datetime64", "datetime", "date", "period") else "category"


def as_numbers(column: pd.Series) -> Array:
    """Floats, with NaN for gaps."""
    if column.dtype.kind not in "biuf":
        if pd.api.types.infer_dtype(column).startswith("timedelta"):
            column = pd.to_timedelta(column).dt.total_seconds()
        column = _converted(column, pd.to_numeric(column.astype(object), errors="coerce"), "numbers")
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if (np.abs(values) > MAX_VALUE).any():
        raise InputError(
            f"Column {column.name!r} holds an infinite value, or one beyond {MAX_VALUE:g}. Leave a gap empty."
        )
    return values


def as_days(column: pd.Series) -> Array:
    """Days since 1970 in UTC, with NaN for gaps. Text must be ISO 8601, the one spelling that is never ambiguous."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind in "biuf" and column.notna().any():
        raise InputError(f"Column {column.name!r} should hold dates, but holds numbers.")
    dates = _converted(column, pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601"), "dates")
    return (dates.dt.tz_localize(None).to_numpy("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")


def _converted(column: pd.Series, result: pd.Series, expected: str) -> pd.Series:
    lost = result.isna().to_numpy() & column.notna().to_numpy()
    if lost.any():
        raise InputError(f"Column {column.name!r} should hold {expected}, but holds {column[lost].iloc[0]!r}.")
    return result


def as_levels(column: pd.Series, like: Collection[str] = ()) -> tuple[Array, list[str]]:
    """Each row's position in a list of distinct spellings, -1 for a gap. 1, 1.0 and "1" are one level.

    A flag is spelled as in the known levels, `like`: true and false, or 1 and 0.
    """
    # Given the Series itself, pandas would also build an Index, which takes longer than a small block's work.
    cells = column.to_numpy() if column.dtype == object else column.array
    try:
        codes, values = pd.factorize(cells)
    except TypeError:
        codes, values = pd.factorize(column.map(str, na_action="ignore"))
    spellings = [_spelling(value) for value in values.tolist()]
    for own, other in (_FLAGS, _FLAGS[::-1]):
        if 0 < len(like) <= 2 and set(like) <= set(own):
            spellings = [own[other.index(text)] if text in other else text for text in spellings]
    levels: dict[str, int] = {}
    merged = [levels.setdefault(text, len(levels)) for text in spellings]
    return np.array([*merged, -1])[codes], list(levels)


def _spelling(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = str(value).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def level_counts(column: pd.Series, like: Collection[str] = ()) -> pd.Series:
    codes, levels = as_levels(column, like)
    return pd.Series(np.bincount(codes[codes >= 0], minlength=len(levels)), index=pd.Index(levels, dtype=object))


class Column:
    """Writes one column's `width` features into a block of zeros. N-grams alone give a sparse block instead."""

    kind: ClassVar[ColumnKind]
    name: str

    @property
    def width(self) -> int:
        raise NotImplementedError

    def write(self, column: pd.Series, out: Array) -> None:
        raise NotImplementedError


@record("number_column")
class NumberColumn(Column):
    """The value with gaps filled, and a gap flag where the source has enough gaps to learn from."""

    kind: ClassVar[ColumnKind] = "number"
    name: str
    fill: float
    flags_gaps: bool

    @classmethod
    def fit(cls, column: pd.Series) -> "NumberColumn":
        values = as_numbers(column)
        gaps = np.isnan(values)
        fill = 0.0 if gaps.all() else float(values[~gaps].mean())
        return cls(column.name, fill, bool(gaps.sum() >= max(MIN_GROUP, 0.01 * len(values))))

    @property
    def width(self) -> int:
        return 1 + self.flags_gaps

    def write(self, column: pd.Series, out: Array) -> None:
        values = as_numbers(column)
        gaps = np.isnan(values)
        out[:, 0] = np.where(gaps, self.fill, values)
        if self.flags_gaps:
            out[:, 1] = gaps


@record("date_column")
class DateColumn(Column):
    """Time, held within the source's span so that no trend runs on for ever, and the cycles that the span covers."""

    kind: ClassVar[ColumnKind] = "date"
    name: str
    first: float
    last: float
    #: Lengths in days.
    cycles: tuple[float, ...]

    @classmethod
    def fit(cls, column: pd.Series) -> "DateColumn":
        days = as_days(column)
        days = days[~np.isnan(days)] if column.notna().any() else np.zeros(1)
        cycles = (1.0, 7.0, DAYS_A_YEAR) if np.ptp(days % 1) > 1e-6 else (7.0, DAYS_A_YEAR)
        covered = tuple(cycle for cycle in cycles if np.ptp(days) >= 0.8 * cycle)
        return cls(column.name, float(np.floor(days.min())), float(np.ceil(days.max())), covered)

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles)

    def write(self, column: pd.Series, out: Array) -> None:
        days = as_days(column)
        out[:, 0] = np.nan_to_num(np.clip(days, self.first, self.last) - (self.first + self.last) / 2)
        angles = 2 * np.pi * (days[:, None] / np.array(self.cycles) % 1)
        out[:, 1:] = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))


@record("category_column")
class CategoryColumn(Column):
    """A flag a common level. A rare or new level raises none; a gap has its own if the source has gaps."""

    kind: ClassVar[ColumnKind] = "category"
    name: str
    levels: tuple[str, ...]
    #: What a gap is written as: its own flag, or else the source's share of each level.
    gap: Array

    @classmethod
    def fit(cls, column: pd.Series, most_levels: int) -> "CategoryColumn":
        counts = level_counts(column).sort_index().sort_values(ascending=False, kind="stable")
        common = counts[counts >= MIN_GROUP].head(most_levels)
        gaps = len(column) - counts.sum()
        if gaps >= max(MIN_GROUP, 0.01 * len(column)):
            return cls(column.name, tuple(common.index), np.append(np.zeros(len(common)), 1.0))
        return cls(column.name, tuple(common.index), common.to_numpy() / max(counts.sum(), 1))

    @property
    def width(self) -> int:
        return len(self.gap)

    def write(self, column: pd.Series, out: Array) -> None:
        codes, levels = as_levels(column, self.levels)
        known = {level: position for position, level in enumerate(self.levels)}
        positions = np.array([*(known.get(level, -1) for level in levels), -1])[codes]
        rows = np.flatnonzero(positions >= 0)
        out[rows, positions[rows]] = 1
        out[np.flatnonzero(codes < 0)] = self.gap
