"""Rows of cells to lines of CSV and back, and keeping text from running as a spreadsheet formula."""

import csv
import re
from collections.abc import Iterable, Iterator
from types import SimpleNamespace

import numpy as np

from acclimate.core.types import Array
from acclimate.io.text import MAX_LINE

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

#: Lines are screened in runs of about this many characters, which stay in the processor's cache.
SCREENED_CHARACTERS = 2**18

_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![$€£¥]?[\d.,\s]*(?:[eE][+-]?\d+)?[%$€£¥]?\Z|-\Z))")
#: Finds every line that has a formula, and passes over plain negative numbers, quoted or not.
_SUSPECT = re.compile(
    r'[=@+-](?<![^,"\s].)(?!(?<=[+-])(?:(?<!["\s].)[\d.]++(?:[eE][+-]?\d+)?(?:,|\Z)|(?<=".)[\d.,]++"(?!")))'
)


def split_rows(lines: Iterable[str], separator: str = ",") -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator)


def join_rows(rows: Iterable[Iterable[object]], separator: str = ",") -> list[str]:
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lambda line: lines.append(line[:-2])), delimiter=separator).writerows(rows)
    return lines


def defused(lines: list[str]) -> list[str]:
    """Put an apostrophe before each cell that a spreadsheet would take for a formula."""
    safe = list(lines)
    step = 1 + SCREENED_CHARACTERS * len(lines) // (1 + sum(map(len, lines)))
    for start in range(0, len(lines), step):
        for at in _oddly_signed(lines[start : start + step]):
            if _SUSPECT.search(line := lines[start + at]):
                cells = next(split_rows([line]))
                safe[start + at] = join_rows([["'" + cell if _FORMULA.match(cell) else cell for cell in cells]])[0]
    return safe


def _oddly_signed(lines: list[str]) -> list[int]:
    """The positions of the lines in which a cell may start with a sign, and be more than a bare number.

    Each kind of character is one long integer, with a bit for each place in the text. A shift moves on by a place, and
    adding a bit to the start of a run of digits carries it to the place after that run.
    """
    letters = np.frombuffer(",".join(["", *lines, ""]).encode("ascii", "replace"), np.uint8)
    commas = _bits(letters == ord(","))
    signs = _bits((letters == ord("-")) | (letters == ord("+")))
    others = _bits((letters == ord("=")) | (letters == ord("@")))
    numerals = _bits((letters - ord("0") < 10) | (letters == ord(".")))
    # Spaces and quotes; and whatever is not ASCII, which has become a question mark and may be a space.
    padding = _bits((letters <= ord('"')) | (letters == ord("?")))
    after_numbers = (numerals + ((signs & commas << 1) << 1)) & ~numerals
    odd = (after_numbers & ~commas) | (others & commas << 1) | ((signs | others) & padding << 1)
    if not odd:
        return []
    marks = np.unpackbits(np.frombuffer(odd.to_bytes(len(letters) // 8 + 1, "little"), np.uint8), bitorder="little")
    starts = np.cumsum([0, *(len(line) + 1 for line in lines[:-1])])
    return np.flatnonzero(np.maximum.reduceat(marks, starts)).tolist()


def _bits(mask: Array) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
