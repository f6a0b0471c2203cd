"""A task's columns out of any table file, and predictions beside its rows as typed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError, listed
from acclimate.core.types import Array, ColumnKind
from acclimate.io.csv_lines import defused, join_rows
from acclimate.io.files import notes_on, open_data
from acclimate.io.parser import Parser, Wanted
from acclimate.io.table import Block, Table, distinct
from acclimate.tasks.files import Layout


@dataclass(frozen=True)
class Sheet:
    """A table file, held in memory."""

    table: Table
    blocks: Sequence[Block]
    layout: Layout

    @classmethod
    def open(cls, path: Path, layout: Layout) -> "Sheet":
        if not isinstance(table := open_data(path, layout.reading), Table):
            raise InputError(f"{path} holds arrays, and this task needs a table with named columns.")
        table.check_size()
        if not (blocks := list(table.blocks())):
            raise InputError(f"{path} has no rows.")
        return cls(table, blocks, layout)

    @cached_property
    def lines(self) -> Array:
        return np.concatenate([block.lines for block in self.blocks])

    @property
    def notes(self) -> list[str]:
        return notes_on(self.table)

    def place(self, row: int) -> str:
        """The file and the line, for a message."""
        return self.table.place(int(self.lines[row]))

    def position(self, column: str, *synonyms: str) -> int | None:
        """Where a column is: under the user's name for it, or else under its own name or a synonym."""
        names = [self.layout.columns[column]] if column in self.layout.columns else [column, *synonyms]
        return next(iter(self.table.positions(names).values()), None)

    def frame(
        self,
        kinds: Mapping[str, ColumnKind],
        *,
        optional: Iterable[str] = (),
        synonyms: Mapping[str, Sequence[str]] | None = None,
    ) -> pd.DataFrame:
        """The named columns, with NaN for gaps. An `optional` one that the file lacks is all gaps.

        Text keeps its very characters, so that offsets into it hold. Images become paths that can be opened.
        """
        positions = {name: self.position(name, *(synonyms or {}).get(name, ())) for name in kinds}
        for name in [name for name, at in positions.items() if at is None and name not in optional][:1]:
            raise InputError(
                f"{self.table.path} has no column {self.layout.columns.get(name, name)!r}. "
                f"It has {listed(self.table.columns, 30)}: name the right one with --column {name}=NAME."
            )
        found = {name: at for name, at in positions.items() if at is not None}
        wanted = {name: Wanted(at, kinds[name]) for name, at in found.items() if kinds[name] != "text"}
        parsed = Parser(self.table, wanted, self.layout.reading, self.blocks, fitted=True).frame(self.blocks)
        texts = {name: self._texts(at) for name, at in found.items() if name not in wanted}
        return pd.DataFrame({**parsed, **texts}, index=range(len(self.lines))).reindex(columns=list(kinds))

    def _texts(self, position: int) -> pd.Series:
        cells = (cell for block in self.blocks for cell in block.cells([position])[position].tolist())
        return pd.Series([np.nan if pd.isna(cell) or not str(cell).strip() else str(cell) for cell in cells], dtype="O")

    def write_beside(self, path: Path, added: Mapping[str, Iterable[object]]) -> None:
        """Each row as typed, then the `added` columns."""
        names = distinct(added, taken=[name for own in self.table.header for name in (own, own.strip().lower())])
        typed = [line for block in self.blocks for line in block.csv_lines()]
        new = join_rows(zip(*added.values(), strict=True))
        _write(path, [*join_rows([[*self.table.header, *names]]), *map(",".join, zip(typed, new, strict=True))])


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """A CSV file in which no cell runs as a formula."""
    _write(path, join_rows([header]) + join_rows(rows))


def _write(path: Path, lines: list[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(f"{line}\n" for line in defused(lines))
