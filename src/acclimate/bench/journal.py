"""Finished runs, a line of JSON each, so that long work can be stopped, resumed and shared out."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

Record = dict[str, Any]


class Journal:
    """Several processes may add to one file. Without a `path`, the records last as long as this object."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._read = path, 0
        self._records: dict[str, Record] = {}
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab").close()

    def get(self, key: object) -> Record | None:
        """The last record under this key, which is any JSON value."""
        if self._path and self._path.stat().st_size > self._read:
            self._catch_up(self._path)
        return self._records.get(json.dumps(key))

    def add(self, key: object, values: Record) -> Record:
        line = json.dumps({"key": key, **values})
        if self._path:
            with self._path.open("ab+", buffering=0) as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
                # A line that a crash cut short is ended first, so that it cannot spoil this one.
                start = b"" if file.read(1) in (b"", b"\n") else b"\n"
                file.write(start + line.encode() + b"\n")
        # As it will be read back, so that a fresh result and a resumed one are alike.
        self._records[json.dumps(key)] = record = json.loads(line)
        return record

    def _catch_up(self, path: Path) -> None:
        with path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                self._read += len(line) * line.endswith(b"\n")
                with suppress(ValueError, KeyError, TypeError):
                    record = json.loads(line)
                    self._records[json.dumps(record["key"])] = record
