"""The files that are no tables: JSON, and text with an example a line."""

import json
import re
from pathlib import Path
from typing import Any

from acclimate.core.errors import InputError
from acclimate.io.images import is_file
from acclimate.io.text import encoding_of, lines_of
from acclimate.tasks.files import Layout

MAX_JSON_BYTES = 2**31
PACKED = r"(?:\.gz|\.bz2|\.xz)?"


def read_lines(path: Path, layout: Layout) -> list[str]:
    return list(lines_of(path, encoding_of(path, layout.reading.encoding)))


def is_plain_text(path: Path, layout: Layout) -> bool:
    """A .txt file, or one with no suffix. It is a table instead if its first line has a tab, or with --separator."""
    if not (path.is_file() and re.fullmatch(rf"(.+\.txt|[^.]+){PACKED}", path.name, re.IGNORECASE)):
        return False
    first = next(lines_of(path, encoding_of(path, layout.reading.encoding)), "")
    return "\t" not in first and not layout.reading.separator


def read_json(path: Path) -> Any:
    if not is_file(path):
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path} is larger than {MAX_JSON_BYTES:,} bytes, the limit. Split it.")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, allow_nan=False), encoding="utf-8")
