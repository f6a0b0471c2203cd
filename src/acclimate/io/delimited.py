"""CSV, TSV and their kin. Each record is made regular here, so that pandas' C parser can read whole blocks."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, repeat
from pathlib import Path
from statistics import mode
from typing import Self

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError
from acclimate.core.limits import check_size
from acclimate.core.types import Array
from acclimate.io.csv_lines import join_rows, split_rows
from acclimate.io.layout import HEAD_ROWS, extent, find_layout, without_footer
from acclimate.io.notation import GAP_WORDS, is_value
from acclimate.io.table import Block, Reading, Table, unnamed
from acclimate.io.text import MAX_LINE, chunks, encoding_of, line_runs, lines_of, says_nothing

#: The separator of a file with one column: a character that nobody types.
NO_SEPARATOR = "\x1f"
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": NO_SEPARATOR}
HEAD_CELLS = 100_000
#: pandas goes through a block once for each column, so it is quickest while the block stays in the processor's cache.
BLOCK_CHARACTERS, BLOCK_ROWS = 2**22, 2**16


@dataclass
class TextBlock(Block):
    #: Well quoted, and each with a cell for every column.
    records: list[str]
    lines: Array
    separator: str

    def take(self, rows: slice) -> Self:
        return replace(self, records=self.records[rows], lines=self.lines[rows])

    def cells(self, positions: Sequence[int], numbers: Mapping[int, str] | None = None) -> dict[int, Array]:
        if not numbers and len(self.records) <= 2000:
            grid = np.array(list(split_rows(self.records, self.separator)), dtype=object)
            return {position: grid[:, position] for position in positions}
        numbers = numbers or {}
        decimal = Counter(numbers.values()).most_common(1)[0][0] if numbers else "."
        quick = {position for position, mark in numbers.items() if mark == decimal != self.separator}
        texts = [position for position in positions if position not in quick]
        # With more columns than rows, a list of gaps for each costs more than a second pass for the text.
        later = texts if len(quick) > len(self.records) else []
        frame = pd.read_csv(
            io.BytesIO("\n".join(["", *self.records]).encode()),
            sep=self.separator,
            header=None,
            skiprows=1,
            usecols=list(quick if later else positions),
            dtype=dict.fromkeys(texts, object),
            na_values=dict.fromkeys(quick, GAP_WORDS) if texts and not later else GAP_WORDS if quick else (),
            keep_default_na=False,
            skip_blank_lines=False,
            decimal=decimal if quick else ".",
            low_memory=False,
        )
        columns = {position: column.to_numpy() for position, column in frame.items()}
        later = later + [position for position in quick if columns[position].dtype.kind not in "iuf"]
        return columns | self.cells(later) if later else columns

    def csv_lines(self) -> list[str]:
        if self.separator == ",":
            return self.records
        return [self._with_commas(record) for record in self.records]

    def _with_commas(self, record: str) -> str:
        if '"' in record:
            return join_rows(split_rows([record], self.separator))[0]
        if "," in record:
            return ",".join([f'"{cell}"' if "," in cell else cell for cell in record.split(self.separator)])
        return record.replace(self.separator, ",")


@dataclass(kw_only=True)
class TextTable(Table):
    separator: str
    start: int
    #: The cells that a row may have, where the file ends its rows with empty ones.
    padded_width: int
    stated_encoding: str | None

    @cached_property
    def encoding(self) -> str:
        encoding = encoding_of(self.path, self.stated_encoding)
        if not self.stated_encoding and not encoding.startswith("utf"):
            self.note(f"{self.path} was read as {encoding}. If its accents look wrong, name its --encoding.")
        return encoding

    def check_size(self) -> None:
        lines = 0
        for chunk in chunks(self.path):
            lines += chunk.count(b"\n") or chunk.count(b"\r")
            check_size(f"The first part of {self.path}", lines - self.start + 1, len(self.header))

    def blocks(self) -> Iterator[Block]:
        return without_footer(self, self._blocks())

    def _blocks(self) -> Iterator[Block]:
        """The last one is never short, so that what ends the table can be told from the rows above it."""
        records: list[str] = []
        numbers: list[int] = []
        size = 0
        for run, run_numbers in self._record_runs():
            records += run
            numbers += run_numbers
            size += sum(map(len, run))
            while size > BLOCK_CHARACTERS or len(records) > BLOCK_ROWS:
                ends = np.cumsum(np.fromiter(map(len, records), int, min(len(records), BLOCK_ROWS)))
                count = min(max(int(ends.searchsorted(BLOCK_CHARACTERS, "right")), HEAD_ROWS) + 1, BLOCK_ROWS)
                if len(records) < count + min(count, HEAD_ROWS):
                    break
                yield TextBlock(records[:count], np.fromiter(numbers, int, count), self.separator)
                records, numbers, size = records[count:], numbers[count:], size - ends[count - 1]
        if records:
            yield TextBlock(records, np.array(numbers), self.separator)

    def _record_runs(self) -> Iterator[tuple[list[str], Sequence[int]]]:
        """Regular records, with the lines that they start on. Most runs of lines are such records as they stand."""
        separator, width = self.separator, len(self.header)
        cell = rf'(?:"[^"]*+(?:""[^"]*+)*+"|[^"{re.escape(separator)}]*+)'
        well_quoted = re.compile(rf"{cell}(?:{re.escape(separator)}{cell}){{{width - 1}}}").fullmatch
        filler = f'{separator} \t"\xa0\x1a'
        lines = _Lines(self.path, self.encoding, separator)
        lines.skip_to(self.start)
        while run := lines.ahead():
            irregular = [
                separator == " " or not (well_quoted(line) if '"' in line else line.count(separator) == width - 1)
                for line in run
            ]
            first = lines.number + 1
            if not any(irregular) and all(map(str.strip, run, repeat(filler))):
                lines.skip_to(first + len(run))
                yield run, range(first, first + len(run))
                continue
            records = {}
            for number, line in lines:
                if line.strip(filler):
                    is_irregular = irregular[number - first]
                    records[number] = self._regular(number, lines.cells(number, line, width)) if is_irregular else line
                if lines.number + 1 >= first + len(run):
                    break
            yield list(records.values()), list(records)

    def _regular(self, number: int, cells: list[str]) -> str:
        width = len(self.header)
        if len(cells) > self.padded_width or any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{self.place(number)} has {len(cells)} cells, but the table has {width} columns. "
                f"Put quotes around a cell that holds {self.separator!r}, or name another --separator."
            )
        if 1 < len(cells) < width and not any("fewer cells" in note for note in self.notes):
            self.note(f"{self.place(number)} is the first with fewer cells than columns. The rest were read as gaps.")
        return join_rows([cells[:width] + [""] * (width - len(cells))], self.separator)[0]


class _Lines:
    """Numbered lines, from which a record takes more when a quoted cell runs on."""

    def __init__(self, path: Path, encoding: str, separator: str) -> None:
        self.path, self.separator = path, separator
        self.widest = 0
        #: Of the last line that was taken.
        self.number = 0
        self._runs = line_runs(path, encoding)
        self._unread: deque[str] = deque()

    def __iter__(self) -> Iterator[tuple[int, str]]:
        while self._has_more():
            self.number += 1
            yield self.number, self._unread.popleft()

    def ahead(self) -> list[str]:
        """Some of the next lines, without taking them. At the end of the file there are none."""
        return list(self._unread) if self._has_more() else []

    def skip_to(self, number: int) -> None:
        while self.number + 1 < number and self._has_more():
            count = min(number - self.number - 1, len(self._unread))
            self._unread = deque(islice(self._unread, count, None))
            self.number += count

    def _has_more(self) -> bool:
        if not self._unread:
            self._unread.extend(next(self._runs, ()))
        return bool(self._unread)

    def cells(self, number: int, line: str, width: int | None = None) -> list[str]:
        """The cells of the record that starts with this line."""
        taken: list[str] = []
        line = line.strip() if self.separator == " " else line

        def record_lines() -> Iterator[str]:
            yield re.sub(rf'" +(?={re.escape(self.separator)}|$)', '"', line) + "\n"
            size = 0
            for _, text in self:
                taken.append(text)
                yield text + "\n"
                if (size := size + len(text) + 1) > MAX_LINE:
                    return

        try:
            cells = next(csv.reader(record_lines(), delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            cells = None
        # Where nothing needs quoting, a quotation mark is often just part of a sentence.
        plain = line.split(self.separator)
        are_rows = {text.count("\t") + 1 for text in taken} == {len(plain)} and len(plain) >= (width or self.widest)
        if cells is not None and not (self.separator == "\t" and len(plain) > 1 and are_rows):
            self.widest = max(self.widest, len(cells))
            return cells
        if width and (width != len(plain) or (taken and self.separator not in ("\t", NO_SEPARATOR))):
            raise InputError(
                f"{self.path}, line {number}: a quotation mark opens a cell and does not close it. "
                "Inside a quoted cell, write each quotation mark twice."
            )
        self._unread.extendleft(reversed(taken))
        self.number -= len(taken)
        return plain

    def filled_width(self, least: int, most: int, start: int) -> int:
        """How far the rows of at most `most` cells are filled, from line `start` on."""
        self.skip_to(start)
        for number, line in self:
            if '"' in line or not line.endswith(self.separator * (most - least)):
                cells = self.cells(number, line)
                least = max(least, extent(cells) if len(cells) <= most else 0)
            if least == most:
                break
        return least

    def head(self) -> list[tuple[int, list[str]]]:
        rows: list[tuple[int, list[str]]] = []
        for number, line in self:
            if line.strip():
                rows.append((number, self.cells(number, line)))
            if len(rows) >= np.clip(HEAD_CELLS // (self.widest + 1), 15, HEAD_ROWS):
                break
        return rows


def open_delimited(path: Path, reading: Reading) -> TextTable:
    # An ASCII header needs no search through the whole file for its encoding.
    encoding = "latin_1" if says_nothing(next(chunks(path), b"")) else encoding_of(path, reading.encoding)
    first_line = next(lines_of(path, encoding), "")
    stated = re.fullmatch(r'"?sep=(.)"?', first_line)
    separator = SEPARATOR_NAMES.get(reading.separator or "", reading.separator) or (stated and stated[1])
    if separator and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise InputError(f"The separator must be one character, or tab, space or none, not {separator!r}.")
    separator = separator or _find_separator(path, encoding)
    head = _Lines(path, encoding, separator).head()[bool(stated) :]
    layout = find_layout(path, head, reading.header)
    header, padded_width = layout.header, max(len(layout.header), mode(len(row) for _, row in reversed(head)))
    if not layout.has_header and padded_width > len(header):
        # Empty cells at the end of the first rows may be padding, or columns that fill later.
        width = _Lines(path, encoding, separator).filled_width(len(header), padded_width, layout.start)
        header = list(map(unnamed, range(width)))
    return TextTable(
        path=path,
        header=header,
        has_header=layout.has_header,
        usual_decimal="." if separator in ", " else None,
        row_word="line",
        notes=layout.notes,
        separator=separator,
        start=layout.start,
        padded_width=padded_width,
        stated_encoding=reading.encoding,
    )


def _find_separator(path: Path, encoding: str) -> str:
    """The separator that gives most rows the same number of cells. On a tie, the one that is rarer in text."""
    text = "\n".join(islice(lines_of(path, encoding), HEAD_ROWS))
    best, most = NO_SEPARATOR, 0.0
    for separator in filter(text.__contains__, "\t;|,"):
        rows = [row for _, row in _Lines(path, encoding, separator).head()]
        widths = [len(row) for row in rows]
        if max(widths, default=1) == 1:
            continue
        even = Counter(width for width in widths if width > 1).most_common(1)[0][1]
        below_titles = len(widths) - next(index for index, width in enumerate(widths) if width > 1)
        is_prose = separator != "\t" and text.count(f"{separator} ") > 0.8 * text.count(separator)
        is_even, has_title = even >= max(2, 0.8 * below_titles), widths[0] == 1
        if is_prose:
            is_table = (is_even or len(rows) == 1) and not (has_title and not any(map(is_value, rows[-1][1:])))
        else:
            is_table = is_even or not has_title
        if is_table and (score := even - has_title / 2) > most:
            best, most = separator, score
    body = [line.split() for line in text.split("\n")[1:] if line.strip()]
    if not most and len({len(row) for row in body}) == 1 and len(body[0]) > 2:
        return " " if sum(map(is_value, body[0])) > len(body[0]) / 2 else best
    return best
