"""A text file's lines, read in constant memory."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, filterfalse
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from acclimate.core.errors import InputError

CHUNK = 2**20
MAX_LINE = 2**24
#: What opens a file of each such ending.
COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
#: Other legacy encodings cannot be told from Windows-1252 by a table's few words, so they have to be named.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
        try:
            yield file
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{path} cannot be read: {error}.") from None


def chunks(path: Path) -> Iterator[bytes]:
    with _opened(path) as file:
        while chunk := file.read(CHUNK):
            # End between characters. UTF-16, the encoding with zero bytes, already does.
            yield chunk if b"\0" in chunk else chunk + file.readline(MAX_LINE)


def says_nothing(chunk: bytes) -> bool:
    """Whether this is plain ASCII, which every encoding but UTF-16 and UTF-32 writes alike."""
    return chunk.isascii() and b"\0" not in chunk


def encoding_of(path: Path, stated: str | None) -> str:
    """Valid UTF-8 is read as UTF-8 whatever is `stated`, since a flag serves both of a job's files."""
    sample = next(filterfalse(says_nothing, chunks(path)), b"")
    # A table is not prose, so no amount of odd punctuation rules an encoding out.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    found = [match.encoding for match in matches]
    if "utf_8" in found and b"\0\n" not in sample:
        return "utf_8"
    if not (stated or found):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. If it is text, name its --encoding.")
    return stated or found[0]


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    return chain.from_iterable(line_runs(path, encoding))


def line_runs(path: Path, encoding: str) -> Iterator[list[str]]:
    """The lines without their endings, many at a time. Byte-order marks and the zeros that pad some exports go."""
    with _opened(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding)
            while chunk := text.read(CHUNK):
                rest = text.readline(MAX_LINE)
                if len(rest) == MAX_LINE:
                    raise InputError(f"{path} has a line of more than {MAX_LINE:,} characters, which is the limit.")
                yield (chunk + rest).replace("\0", "").replace("\ufeff", "").removesuffix("\n").split("\n")
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{path} cannot be read as {encoding} ({error}). Name its --encoding.") from None
