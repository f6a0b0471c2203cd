"""Finding the table among a sheet's or a text file's rows: titles above it, units under its header, totals below."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acclimate.core.errors import InputError, listed
from acclimate.core.limits import check_size
from acclimate.io.notation import is_gap, is_unit, is_value, written_number
from acclimate.io.table import Block, Table, unnamed

HEAD_ROWS = 100
#: The columns at each end of a wide table that are enough to tell a header from data.
EDGE_COLUMNS = 30
FOOTER_ROWS = 10
_TOTAL = re.compile(r"(grand )?(totals?|totale|totaal|summe|gesamt):?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    header: list[str]
    has_header: bool
    #: The line of the first row of data.
    start: int
    notes: list[str]


def find_layout(path: Path, head: Sequence[tuple[int, list[str]]], header: bool | None) -> Layout:
    """Judge from the first rows, each with its line. `header` is the user's word on whether there is one."""
    head = [(line, row) for line, row in head if _filled(row)]
    if not head:
        raise InputError(f"{path} is empty.")
    lines, rows = [line for line, _ in head], [row for _, row in head]
    check_size(str(path), 0, max(map(extent, rows)))
    top = _top_row(rows)
    first, body = rows[top], rows[top + 1 :]
    valued = _valued_columns(body)
    named = any(_is_word(_cell(first, position)) for position in valued)
    notes = [f"{path}: the table starts on line {lines[top]}, and what is above it was skipped."] if top else []

    if header is False and not named:
        width = max(map(extent, rows[top:]))
        # Rows of data keep their place even if they are mostly gaps.
        while top and not any(_is_word(_cell(rows[top - 1], position)) for position in valued or [0]):
            top, notes = top - 1, []
        return Layout([unnamed(position) for position in range(width)], False, lines[top], notes)
    if header is None and not named and any(is_value(_cell(first, position)) for position in valued):
        _check_numbered_header(path, lines[top], first, body[0])

    names = first[: extent(first)]
    if body and all(len(row) == len(first) + 1 for row in body) and any(row[-1].strip() for row in body):
        names = ["", *first]  # R writes no heading above row names.
    elif body and first[0] == "#" and len(first) == len(body[0]) + 1:
        names = first[1:]  # NumPy writes its header as a comment.
    elif body:
        names += [""] * (min(len(first), max(map(extent, body))) - len(names))
    if body and _is_units(body[0], body[1:]):
        notes.append(f"{path}: line {lines[top + 1]} holds units, not data, and was skipped.")
        top += 1
    return Layout(names, True, lines[top + 1] if top + 1 < len(lines) else lines[top] + 1, notes)


def _top_row(rows: list[list[str]]) -> int:
    """The first row that spans the table, unless it is a comment or a partial row above a row of names."""
    counts = [_filled(row) + (not row[0].strip() and _filled(row) == len(row) - 1) for row in rows]
    most = sorted(counts)[-2] if len(counts) > 10 else max(counts)
    first = next(index for index, count in enumerate(counts) if count > most / 2)
    full = next(index for index, count in enumerate(counts) if count >= most)
    below_comments = next((index for index, row in enumerate(rows) if not row[0].startswith("#")), 0)
    for later in (below_comments, full):
        is_names = later > first and counts[later] > most / 2 and all(map(_is_word, filter(str.strip, rows[later])))
        if is_names and _valued_columns(rows[later + 1 :]):
            return later
    return first


def _valued_columns(body: list[list[str]]) -> list[int]:
    """The columns that hold mostly numbers or dates."""
    width = max(map(len, body), default=0)
    valued = []
    for position in {*range(width)[:EDGE_COLUMNS], *range(width)[-EDGE_COLUMNS:]}:
        cells = [cell for row in body[:20] if not is_gap(cell := _cell(row, position))]
        if sum(map(is_value, cells)) > len(cells) / 2:
            valued.append(position)
    return valued


def _check_numbered_header(path: Path, line: int, first: list[str], second: list[str]) -> None:
    """Numbers pass as names only if they run in order, as 0, 1, 2 and wavelengths do, and the data does not."""

    def runs_in_order(row: list[str]) -> bool:
        steps = np.diff([number.value(".") or 0 for cell in row if (number := written_number(cell))])
        long_enough = len(steps) >= 7 or (len(steps) >= 2 and row[0].strip() in ("", "0") and (steps == 1).all())
        return long_enough and bool((steps > 0).all() or (steps < 0).all())

    if not runs_in_order(first) or runs_in_order(second):
        cells = listed([cell[:30] for cell in first], 4)
        raise InputError(
            f"{path} seems to have no header: line {line} holds {cells}. Pass --no-header, and the columns are "
            f"named {unnamed(0)} to {unnamed(len(first) - 1)}; or --header if these are their names."
        )


def _is_units(row: list[str], below: list[list[str]]) -> bool:
    """Unlike data with a stray word: no value, no word that recurs, and known units or words above numbers only."""
    words = {position: cell for position, cell in enumerate(row) if _is_word(cell)}
    if not words or any(map(is_value, row)):
        return False
    if any(_cell(other, position) == word for other in below for position, word in words.items()):
        return False
    valued = _valued_columns(below)
    if len(valued) > 1 and len(below) > 1 and all(at in valued for at in words if at < EDGE_COLUMNS):
        return True
    are_units = [is_unit(word) for position, word in words.items() if position in valued]
    return 2 * sum(are_units) >= len(are_units) > 0


def without_footer(table: Table, blocks: Iterator[Block]) -> Iterator[Block]:
    """The blocks, less a row of totals and any remarks at the very end."""
    last = next(blocks, None)
    if last is None:
        return
    for block in blocks:
        yield last
        last = block
    tail = last.take(slice(-HEAD_ROWS, None))
    cells = tail.cells(range(len(table.header))[:EDGE_COLUMNS])
    rows = [list(map(str, row)) for row in zip(*cells.values(), strict=True)]
    end = len(rows)
    for index in range(len(rows) - 1, max(0, len(rows) - FOOTER_ROWS), -1):
        text = next((cell.strip() for cell in rows[index] if cell.strip()), "")
        alone = len(table.header) > 1 and _filled(rows[index]) == 1 and _is_word(rows[index][0])
        set_apart = text.startswith(("#", "```")) or (" " in text and tail.lines[index] > tail.lines[index - 1] + 1)
        is_total = _TOTAL.fullmatch(text) and any(map(is_value, rows[index]))
        if (alone and set_apart) or (is_total and not any(text in row for row in rows[:index])):
            end = index
        elif not alone:
            break
    if end < len(rows):
        table.note(f"{table.place(tail.lines[end])}: totals or remarks below the table were skipped.")
        last = last.take(slice(end - len(rows)))
    yield last


def _cell(row: list[str], position: int) -> str:
    return row[position] if position < len(row) else ""


def _is_word(cell: str) -> bool:
    return not is_gap(cell) and not is_value(cell)


def _filled(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def extent(row: list[str]) -> int:
    return next((position + 1 for position in reversed(range(len(row))) if row[position].strip()), 0)
