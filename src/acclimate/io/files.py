"""Opening a data file, whatever its format. A new kind of input is one more branch here."""

import re
from pathlib import Path
from typing import TypeAlias

from acclimate.core.errors import InputError
from acclimate.io.arrays import ArrayFile
from acclimate.io.delimited import open_delimited
from acclimate.io.folders import one_image, open_folder
from acclimate.io.images import has_image_name
from acclimate.io.table import Reading, Table
from acclimate.io.workbook import open_workbook

DataFile: TypeAlias = Table | ArrayFile

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
ARRAYS = (".npy", ".npz")
#: Formats that people may try, and that would be misread as text.
UNREAD = (".json", ".jsonl", ".zip", ".pkl", ".pickle", ".mat", ".h5", ".feather", ".sav", ".dta", ".rds", ".acclimate")


def open_data(path: Path, reading: Reading) -> DataFile:
    """Read no more of a file than its header. `book.xlsx:March` names a sheet."""
    sheet = None
    if not path.exists() and (named := re.fullmatch(rf"(.+(?:{'|'.join(WORKBOOKS)})):(.+)", str(path), re.IGNORECASE)):
        path, sheet = Path(named[1]), named[2]
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.is_dir():
        return open_folder(path)
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device, and a file is needed.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if has_image_name(path):
        return one_image(path)
    suffix = path.suffix.lower()
    if suffix in UNREAD:
        raise InputError(f"{path} is not in a format for data here. Use CSV, TSV, Excel, Parquet, .npz or .npy.")
    if suffix in ARRAYS:
        return ArrayFile(path)
    if suffix in WORKBOOKS:
        return open_workbook(path, sheet, reading)
    if suffix in PARQUET:
        from acclimate.io.parquet import open_parquet

        return open_parquet(path)
    return open_delimited(path, reading)


def has_column(file: DataFile, column: str | None) -> bool:
    return bool(column and (file.find(column) if isinstance(file, ArrayFile) else file.positions([column])))


def check_has_column(file: DataFile, column: str | None, flag: str) -> None:
    """If the flag was given at all."""
    if column and not has_column(file, column):
        raise InputError(f"{flag} names {column!r}, which {file.path} lacks.")


def notes_on(*files: DataFile) -> list[str]:
    """What was worth telling about reading them so far. Notes may be passed on, so they name no folder."""
    named = (
        note.replace(str(file.path), file.path.name) if file.path.name else note
        for file in files
        for note in file.notes
    )
    return list(dict.fromkeys(named))
