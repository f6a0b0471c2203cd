"""What the user sees: progress and errors on stderr, findings on stdout. Users' text is never read as markup."""

import errno
import json
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TextIO

from typer import Exit

from acclimate.core.errors import AcclimateError
from acclimate.core.progress import Listener, listening

WIDEST = 110
#: In a log, work says nothing for this long, and then no more often than this.
QUIET_SECONDS = 5


@dataclass(frozen=True)
class Findings:
    #: For people. An indented line is a table's row, and is never wrapped.
    lines: Sequence[str]
    #: For programs.
    data: Any = None


def show(findings: Findings, as_json: bool) -> None:
    if as_json:
        print(json_text(findings.data), end="")
    else:
        _print(findings.lines, sys.stdout)


def json_text(data: Any) -> str:
    return json.dumps(data, indent=2, allow_nan=False) + "\n"


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


@contextmanager
def working() -> Iterator[None]:
    """Show progress, and end with one message on any problem that the user can fix."""
    try:
        with _live_progress() if sys.stderr.isatty() else listening(_logged_progress()):
            yield
    except AcclimateError as error:
        _stop(str(error))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _stop(f"There is no room for the results ({error.strerror}). Nothing was changed.")
        _stop(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except MemoryError:
        _stop("There is not enough memory. Fit on a sample of the rows: predict then takes a file of any size.")
    except KeyboardInterrupt as stop:
        _print(["Stopped.", *getattr(stop, "__notes__", ())], sys.stderr)
        raise Exit(130) from None


def _stop(message: str) -> NoReturn:
    _print([f"Error: {message}"], sys.stderr)
    raise Exit(2) from None


def _print(lines: Sequence[str], stream: TextIO) -> None:
    width = min(shutil.get_terminal_size().columns, WIDEST)
    for line in map(_safe, lines):
        if stream.isatty() and not line.startswith(" "):
            line = textwrap.fill(line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
        print(line, file=stream)


def _safe(text: str) -> str:
    from acclimate.auto.phrases import printable

    return printable(text, most=5000)


@contextmanager
def _live_progress() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn("line"), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Starting", total=None)
        with listening(lambda *state: progress.update(task, description=_describe(*state))):
            yield


def _logged_progress() -> Listener:
    last = time.monotonic()

    def log(stage: str, done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() - last >= QUIET_SECONDS:
            last = time.monotonic()
            print(_describe(stage, done, total), file=sys.stderr)

    return log


def _describe(stage: str, done: int, total: int | None) -> str:
    return _safe(f"{stage} ({done:,} of {total:,})" if total else f"{stage} ({done:,} so far)" if done else stage)
