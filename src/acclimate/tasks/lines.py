"""Plain text files with an example a line."""

import re
from pathlib import Path

from acclimate.io.text import encoding_of, lines_of
from acclimate.tasks.files import Layout

PACKED = r"(?:\.gz|\.bz2|\.xz)?"


def read_lines(path: Path, layout: Layout) -> list[str]:
    return list(lines_of(path, encoding_of(path, layout.reading.encoding)))


def is_plain_text(path: Path, layout: Layout) -> bool:
    """A .txt file, or one with no suffix. It is a table instead if its first line has a tab, or with --separator."""
    if not (path.is_file() and re.fullmatch(rf"(.+\.txt|[^.]+){PACKED}", path.name, re.IGNORECASE)):
        return False
    first = next(lines_of(path, encoding_of(path, layout.reading.encoding)), "")
    return "\t" not in first and not layout.reading.separator
