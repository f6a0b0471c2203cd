"""A set of result files that appears all at once, and never at the cost of earlier results or of an input."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from acclimate.core.errors import InputError

PREDICTIONS, MODEL, REPORT, SUMMARY = "predictions.csv", "model.acclimate", "report.html", "summary.json"
TO_LABEL, PREVIOUS = "to_label.csv", "previous"
#: An empty file in each result that is a folder. No other folder is ever put away.
MARK = ".acclimate"


@dataclass
class Results:
    #: Where to write the files meanwhile.
    scratch: Path
    #: Once they are in place: where earlier files of the same names went, if there were any.
    previous: Path | None = None


@contextmanager
def writing_results(folder: Path, names: Sequence[str], inputs: Sequence[Path] = ()) -> Iterator[Results]:
    """Check `folder` at once, and move the named files into it when the block ends without an error.

    A name that the block does not write only has its earlier file put away.
    """
    _check_names(folder, names, inputs)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            results = Results(Path(tempfile.mkdtemp(prefix=".acclimate-", suffix=".part", dir=folder)))
        except OSError as error:
            raise InputError(f"Nothing can be written in {folder}: {error.strerror}. Choose another --out.") from None
        try:
            yield results
            results.previous = _swap(results.scratch, folder, names)
        finally:
            shutil.rmtree(results.scratch, ignore_errors=True)
    except BaseException:
        for path in created:
            _remove_if_empty(path)
        raise


def _check_names(folder: Path, names: Sequence[str], inputs: Sequence[Path]) -> None:
    taken = [folder / name for name in names if (folder / name).exists()]
    for needed in (folder, *([folder / PREVIOUS] if taken else [])):
        if needed.exists() and not needed.is_dir():
            raise InputError(f"{needed} is a file, and a folder of that name is needed. Choose another --out.")
    for path in taken:
        if not (path.is_file() or (path.is_dir() and not path.suffix)):
            raise InputError(f"{path} exists and is not an ordinary file. Choose another --out.")
        if path.is_dir() and not (path / MARK).is_file():
            raise InputError(f"The folder {path} is not an earlier result, so it is left alone. Choose another --out.")
        holders = (holder for source in inputs for holder in (source, *source.resolve().parents) if holder.exists())
        if any(map(path.samefile, holders)):
            raise InputError(f"{path} is an input, so no result can take its place. Choose another --out.")


def _swap(scratch: Path, folder: Path, names: Sequence[str]) -> Path | None:
    """Every earlier file leaves before a new one arrives, so two runs never mix. A failure undoes it all."""
    new = [name for name in names if (scratch / name).exists()]
    for name in new:
        if (scratch / name).is_dir():
            (scratch / name / MARK).touch()
            continue
        with (scratch / name).open("rb+") as written:
            os.fsync(written.fileno())
    moves = [(scratch / name, folder / name) for name in new]
    previous = None
    with ExitStack() as undo:
        if earlier := [name for name in names if os.path.lexists(folder / name)]:
            undo.callback(_remove_if_empty, folder / PREVIOUS)
            (folder / PREVIOUS).mkdir(exist_ok=True)
            used = [int(path.name) for path in (folder / PREVIOUS).iterdir() if path.name.isdecimal()]
            previous = folder / PREVIOUS / str(max(used, default=0) + 1)
            undo.callback(_remove_if_empty, previous)
            previous.mkdir()
            moves[:0] = [(folder / name, previous / name) for name in earlier]
            for name in earlier:
                if name in new and (folder / name).exists():
                    shutil.copymode(folder / name, scratch / name)
        for origin, destination in moves:
            undo.callback(_move_back, origin, destination)
            origin.rename(destination)
        undo.pop_all()
    return previous


def _move_back(origin: Path, destination: Path) -> None:
    if not os.path.lexists(origin):
        destination.rename(origin)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
