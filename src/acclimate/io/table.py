"""What every table format offers: a header, and blocks of rows whose cells are still as the user typed them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from acclimate.core.errors import InputError, listed
from acclimate.core.types import Array, ColumnKind
from acclimate.io.csv_lines import join_rows
from acclimate.io.images import is_file

BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class Reading:
    """The user's answers to whatever a file leaves open."""

    separator: str | None = None
    encoding: str | None = None
    #: Whether the first row names the columns. None to judge from the file.
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None
    #: Further spellings of a gap.
    missing: tuple[str, ...] = ()


class Block:
    """Consecutive rows of a file."""

    #: Each row's line or row number, as an editor or a spreadsheet shows it.
    lines: Array

    def take(self, rows: slice) -> Self:
        raise NotImplementedError

    def cells(self, positions: Sequence[int], numbers: Mapping[int, str] | None = None) -> dict[int, Array]:
        """Columns by position: objects that are text or numbers, or a numeric or datetime array if stored as one.

        `numbers` gives the decimal mark of columns that may come back as a numeric array when that is quicker.
        """
        raise NotImplementedError

    def csv_lines(self) -> list[str]:
        """Each row as typed, separated by commas."""
        raise NotImplementedError


@dataclass
class GridBlock(Block):
    #: Objects that are text or numbers.
    grid: Array
    lines: Array

    def take(self, rows: slice) -> Self:
        return replace(self, grid=self.grid[rows], lines=self.lines[rows])

    def cells(self, positions: Sequence[int], numbers: Mapping[int, str] | None = None) -> dict[int, Array]:
        return {position: self.grid[:, position] for position in positions}

    def csv_lines(self) -> list[str]:
        return join_rows(self.grid.tolist())


@dataclass(kw_only=True)
class Table:
    path: Path
    #: As typed. Empty text stands for a column without a name.
    header: list[str]
    has_header: bool = True
    #: The decimal mark that the format suggests, for when no number shows it.
    usual_decimal: str | None = None
    #: Kinds that the format itself records, by position.
    stored_kinds: dict[int, ColumnKind] = field(default_factory=dict)
    row_word: str = "row"
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        names = [tidy(name) or unnamed(position) for position, name in enumerate(self.header)]
        #: Tidy and distinct.
        self.columns = distinct(names)
        if renamed := [new for old, new in zip(names, self.columns, strict=True) if old != new]:
            self.note(f"{self.path} repeats column names. The later ones are read as {listed(renamed)}.")

    def blocks(self) -> Iterator[Block]:
        """Every row once, from the start, in blocks that are never empty."""
        raise NotImplementedError

    def filled_blocks(self) -> Iterator[Block]:
        """The same, refusing a table that has no rows."""
        blocks = self.blocks()
        if (first := next(blocks, None)) is None:
            raise InputError(f"{self.path} has no rows of data.")
        yield first
        yield from blocks

    def check_size(self) -> None:
        """Refuse a table too large to hold in memory, without reading its cells."""
        raise NotImplementedError

    def located(self, name: str) -> str:
        """The file that a cell names: beside this table if it is there, or else from the working directory."""
        return beside if is_file(beside := str(self.path.parent / name)) else name

    def place(self, line: int) -> str:
        return f"{self.path}, {self.row_word} {line}"

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def positions(self, names: Iterable[str]) -> dict[str, int]:
        """Where the named columns are, leaving out any that is absent. An exact name wins over a loose match."""
        names = list(names)
        exact = {name: position for position, name in enumerate(self.columns)}
        taken = set(names)
        loose = {_loosely(name): position for name, position in reversed(exact.items()) if name not in taken}
        found = {name: exact[name] if name in exact else loose.pop(_loosely(name), None) for name in names}
        return {name: position for name, position in found.items() if position is not None}

    def column_named(self, name: str, flag: str) -> str:
        for position in self.positions([name]).values():
            return self.columns[position]
        raise InputError(f"{flag} names {name!r}, which {self.path} lacks. It has {listed(self.columns, 30)}.")


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).replace("\xa0", " ")


def unnamed(position: int) -> str:
    return f"column_{position + 1}"


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with _2, _3 and so on added to any that is already in use."""
    uses = dict.fromkeys(taken, 1)
    result = []
    for name in names:
        candidate = name
        while candidate in uses:
            uses[name] += 1
            candidate = f"{name}_{uses[name]}"
        uses[candidate] = 1
        result.append(candidate)
    return result


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())
