"""Cells as typed to the DataFrame that estimators get: floats, datetimes and text, with NaN for gaps."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, islice
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from acclimate.core.cells import as_categorical
from acclimate.core.errors import InputError
from acclimate.core.limits import MAX_VALUE
from acclimate.core.progress import announce
from acclimate.core.types import Array, ColumnKind
from acclimate.io import notation
from acclimate.io.images import is_file
from acclimate.io.kinds import commonest_unit, sample_cells
from acclimate.io.table import Block, Reading, Table, tidy

#: For numbers and for dates: the two ways to read them, and what a cell shows about which is meant.
_STYLES: dict[ColumnKind, tuple[tuple[str, str], Callable[[str], str | None]]] = {
    "number": (notation.DECIMAL_MARKS, notation.decimal_mark_shown),
    "date": (notation.DATE_ORDERS, notation.date_order_shown),
}
_DTYPES: dict[ColumnKind, str] = {"number": "float64", "date": "datetime64[us]"}


@dataclass(frozen=True)
class Wanted:
    """A column to read, and what it must hold."""

    position: int
    kind: ColumnKind
    #: The source's categories, which a later file may spell differently.
    levels: Sequence[str] = ()

    @cached_property
    def _respelled(self) -> dict[object, str]:
        keys = [_loosely(level) for level in self.levels]
        counts = Counter(keys)
        return {key: level for key, level in zip(keys, self.levels, strict=True) if counts[key] == 1}

    def level(self, text: str) -> str:
        """The source's spelling of a category, if just one of its categories is like this text."""
        return self._respelled.get(_loosely(text), text) if self.levels else text


class Parser:
    """Reads the wanted columns of any block of one table in the same way."""

    def __init__(
        self, table: Table, wanted: Mapping[str, Wanted], reading: Reading, seen: Sequence[Block], fitted: bool = False
    ) -> None:
        """`seen` are blocks already in memory. With a `fitted` model, a column's kind can no longer be changed."""
        self.table, self.wanted, self.reading, self.fitted = table, wanted, reading, fitted
        self._valued = {column.position: column.kind for column in wanted.values() if column.kind in _STYLES}
        self._shown: dict[ColumnKind, dict[int, str]] = {"number": {}, "date": {}}
        self._agreed: dict[ColumnKind, str] = {}
        sample = sample_cells(seen, list(self._valued))
        self._learn_styles(sample)
        self._units = {
            position: commonest_unit(list(islice(filterfalse(notation.is_gap, _texts(cells)), 9)))
            for position, cells in sample.items()
        }
        self._gaps = {"", "?", *reading.missing}
        self._gap_numbers = pd.to_numeric(list(reading.missing), errors="coerce").tolist()

    def frame(self, blocks: Sequence[Block], stage: str | None = None) -> pd.DataFrame:
        """Progress is announced if there is a `stage` to call it."""
        # Filled in place: memory that a million rows' pieces took would not go back to the system.
        rows, start = sum(len(block.lines) for block in blocks), 0
        columns = {name: np.empty(rows, _DTYPES.get(column.kind, object)) for name, column in self.wanted.items()}
        for done, block in enumerate(blocks):
            if stage:
                announce(stage, done, len(blocks))
            own = slice(start, start := start + len(block.lines))
            for name, cells in self._columns(block).items():
                columns[name][own] = cells
        return _frame(columns)

    def coded_frame(self, block: Block) -> pd.DataFrame:
        """With categories as pandas' own, which are quicker to encode. A fit would take those for the user's word."""
        return _frame(self._columns(block, coded=True))

    def _columns(self, block: Block, *, coded: bool = False) -> dict[str, Array]:
        marks = {
            position: mark
            for position, kind in self._valued.items()
            if kind == "number" and not self._units[position] and (mark := self._style(position))
        }
        cells = block.cells([column.position for column in self.wanted.values()], marks)
        read = {"number": self._numbers, "date": self._dates, "image": self._paths}
        read |= {"category": self._coded_categories} if coded else {}
        return {
            name: read.get(column.kind, self._categories)(column, cells[column.position], block.lines)
            for name, column in self.wanted.items()
        }

    def _categories(self, column: Wanted, cells: Array, lines: Array) -> Array:
        codes, levels = self._levels(column, cells)
        return levels[codes]

    def _coded_categories(self, column: Wanted, cells: Array, lines: Array) -> Array:
        codes, levels = self._levels(column, cells)
        merged, distinct = pd.factorize(levels)
        return as_categorical(merged[codes], distinct)

    def _levels(self, column: Wanted, cells: Array) -> tuple[Array, Array]:
        """Each row's place among the distinct cells, and what each of those is read as."""
        codes, values = pd.factorize(cells)
        levels = [np.nan if text in self._gaps else column.level(text) for text in map(tidy, map(str, values.tolist()))]
        return codes, np.array([*levels, np.nan], dtype=object)

    def _paths(self, column: Wanted, cells: Array, lines: Array) -> Array:
        """Unlike categories, these keep their very characters."""
        names = (cell if isinstance(cell, str) else "" for cell in cells.tolist())
        return np.array([np.nan if name.strip() in self._gaps else self._file(name) for name in names], dtype=object)

    def _file(self, name: str) -> str:
        """As typed, or else without the spaces around it and with Windows' separators turned."""
        spellings = [self.table.located(text) for text in (name, name.strip().replace("\\", "/"))]
        return next(filter(is_file, spellings), name.strip())

    def _numbers(self, column: Wanted, cells: Array, lines: Array) -> Array:
        if cells.dtype.kind in "iuf":
            values = cells.astype(np.float64)
        else:
            unit = self._units[column.position]
            cells = cells if cells.dtype == object else cells.astype(str).astype(object)
            values = self._values(column, cells, lines, lambda found, mark: _read_numbers(found, mark, unit))
        if self._gap_numbers:
            values[np.isin(values, self._gap_numbers)] = np.nan
        if (too_large := np.abs(values) > MAX_VALUE).any():
            self._refuse(column, cells, lines, too_large)
        return values

    def _dates(self, column: Wanted, cells: Array, lines: Array) -> Array:
        if cells.dtype.kind == "M":
            return cells.astype("datetime64[us]")
        missing = self.reading.missing
        dates = _iso_dates([cell if _is_iso(cell) and cell not in missing else None for cell in cells.tolist()])
        if (rest := np.isnat(dates)).any():
            dates[rest] = self._values(column, cells[rest], lines[rest], _read_dates)
        return dates

    def _values(self, column: Wanted, cells: Array, lines: Array, read: Callable[[list[Any], str], Array]) -> Array:
        """Read each distinct cell once, settling first what a cell such as 1.234 or 01/02/2024 means."""
        codes, found = pd.factorize(cells)
        missing = self.reading.missing
        distinct = [cell if str(cell).strip() not in missing else "" for cell in found.tolist()] + [""]
        style, styles = self._style(column.position), _STYLES[column.kind][0]
        values = read(distinct, style or styles[0])
        if style is None:
            other = read(distinct, styles[1])
            if (differs := (values != other) & ~(pd.isna(values) & pd.isna(other))).any():
                if (style := self._search_style(column.position)) is None:
                    self._ask(column, cells, lines, differs[codes])
                values = values if style == styles[0] else other
        if unread := [code for code in np.flatnonzero(pd.isna(values)) if not notation.is_gap(str(distinct[code]))]:
            self._refuse(column, cells, lines, np.isin(codes, unread))
        return values[codes]

    def _style(self, position: int) -> str | None:
        """The column's own evidence comes first, then the user's word, then the rest of the file."""
        kind = self._valued[position]
        stated, usual = (
            (self.reading.decimal, self.table.usual_decimal) if kind == "number" else (self.reading.dates, None)
        )
        return self._shown[kind].get(position) or stated or (self._agreed.get(kind) if self._shown[kind] else usual)

    def _learn_styles(self, cells: Mapping[int, Array]) -> None:
        for position, column in cells.items():
            kind = self._valued[position]
            if votes := Counter(islice(filter(None, map(_STYLES[kind][1], _texts(column))), 5)):
                self._shown[kind].setdefault(position, votes.most_common(1)[0][0])
        styles = {kind: set(shown.values()) for kind, shown in self._shown.items()}
        self._agreed = {kind: found.pop() for kind, found in styles.items() if len(found) == 1}

    def _search_style(self, position: int) -> str | None:
        alike = [other for other, kind in self._valued.items() if kind == self._valued[position]]
        for block in self.table.blocks():
            self._learn_styles(block.cells(alike))
            if style := self._style(position):
                return style
        return None

    def _first(self, column: Wanted, cells: Array, lines: Array, rows: Array) -> tuple[str, str, str]:
        row = rows.argmax()
        return self.table.place(lines[row]), self.table.columns[column.position], str(cells[row]).strip()[:80]

    def _ask(self, column: Wanted, cells: Array, lines: Array, rows: Array) -> NoReturn:
        place, name, text = self._first(column, cells, lines, rows)
        flags = (
            "--dates day-first or --dates month-first"
            if column.kind == "date"
            else "--decimal point or --decimal comma"
        )
        raise InputError(
            f"{place}: {text!r} in column {name!r} can be read in two ways, and the file does not show which. "
            f"Pass {flags}."
        )

    def _refuse(self, column: Wanted, cells: Array, lines: Array, rows: Array) -> NoReturn:
        place, name, text = self._first(column, cells, lines, rows)
        advice = f"Correct the cell, or pass --missing={shlex.quote(text)} if it marks a gap."
        if column.kind == "number" and (number := notation.written_number(text)) and _is_too_large(number):
            advice = f"The limit is {MAX_VALUE:g}. {advice}"
        elif column.kind == "date" and text.replace(".", "", 1).isdigit():
            advice = "If that is a spreadsheet's count of days, format the column as dates and save it again."
        elif column.kind == "number" and notation.is_date(text):
            advice = "If the source has a spreadsheet's count of days here, format that as dates and save it again."
        elif lines[rows.argmax()] == next(self.table.blocks()).lines[0] and not any(map(str.isdigit, text)):
            advice = f"If this row holds units or more names, delete it. If not, {advice[0].lower()}{advice[1:]}"
        if not self.fitted:
            advice += f" If the column holds categories, pass --category {shlex.quote(name)}."
        raise InputError(f"{place}: column {name!r} should hold {column.kind}s, but holds {text!r}. {advice}")


def _frame(columns: Mapping[str, Array]) -> pd.DataFrame:
    """With no copy, and with text left as objects."""
    kept = {
        name: pd.Series(cells, dtype=object, copy=False) if cells.dtype == object else cells
        for name, cells in columns.items()
    }
    return pd.DataFrame(kept, copy=False)


def _texts(cells: Array) -> Iterable[str]:
    return (cell for cell in dict.fromkeys(cells.tolist()) if isinstance(cell, str)) if cells.dtype == object else ()


def _is_too_large(number: notation.Number) -> bool:
    return abs(number.value(".") or number.value(",") or 0) > MAX_VALUE


def _read_numbers(cells: list[Any], mark: str, unit: str) -> Array:
    def read(text: str) -> float | None:
        number = notation.written_number(text)
        return number.value(mark) if number and number.unit in ("", unit) else None

    return np.array([read(cell) if isinstance(cell, str) else cell for cell in cells], dtype=np.float64)


def _read_dates(cells: list[Any], order: str) -> Array:
    return _iso_dates([notation.iso_date(str(cell), order) for cell in cells])


def _is_iso(cell: object) -> bool:
    return isinstance(cell, str) and cell[4:5] == "-" and cell[0] in "012"


def _iso_dates(texts: list[str | None]) -> Array:
    """Datetimes in UTC, with NaT for whatever is not a date."""
    dates = pd.to_datetime(np.array(texts, dtype=object), format="ISO8601", utc=True, errors="coerce", cache=False)
    return dates.tz_localize(None).to_numpy().astype("datetime64[us]")


def _loosely(text: str) -> object:
    """One key for Yes and yes, and for 1, 1.0, 1,0 and 01."""
    if (number := notation.written_number(text)) and not number.unit and len(number.digits) < 16:
        return number.value(notation.decimal_mark_shown(text) or ".")
    return tidy(text).casefold()
