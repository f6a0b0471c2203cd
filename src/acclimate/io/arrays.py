"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

import math
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from acclimate.core.cells import are_photographs
from acclimate.core.errors import InputError, listed
from acclimate.core.limits import check_size
from acclimate.core.types import Array
from acclimate.io.table import BLOCK_CELLS


class ArrayFile:
    """The rows `X` and, in an .npz, whatever else holds a value a row, such as the labels `y`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        #: The arrays of an .npz.
        self.names: list[str] = []
        self._rows_name: str | None = None
        if zipfile.is_zipfile(path) and path.suffix.lower() == ".npz":
            with self._reading(), zipfile.ZipFile(path) as archive:
                self.names = [name.removesuffix(".npy") for name in archive.namelist()]
            self._rows_name = self.names[0] if len(self.names) == 1 else self.find("X")
            if self._rows_name is None:
                raise InputError(f"{path} must hold an array named X, but holds {listed(self.names) or 'none'}.")
        with self._opened(self._rows_name) as stream:
            shape, _, dtype = self._header(stream)
        if len(shape) < 2 or dtype.kind not in "biuf" or 0 in shape[1:]:
            raise InputError(f"{path} must hold rows of numbers, but holds {dtype} values in the shape {shape}.")
        if not shape[0]:
            raise InputError(f"{path} has no rows of data.")
        self.rows, self.width = shape[0], math.prod(shape[1:])
        #: The shape of one row, which tells an image from a list of numbers.
        self.row_shape = shape[1:]
        self._are_photographs = are_photographs(self.row_shape, dtype)
        self._check_size(1)

    def _check_size(self, rows: int) -> None:
        if self._are_photographs:
            check_size(str(self.path), rows, 1, stored=rows * self.width)
        else:
            check_size(str(self.path), rows, self.width)

    def find(self, name: str) -> str | None:
        return name if name in self.names else next((own for own in self.names if own.lower() == name.lower()), None)

    def matrix(self) -> Array:
        self._check_size(self.rows)
        with self._opened(self._rows_name) as stream:
            return self._finite(np.lib.format.read_array(stream, allow_pickle=False), 0)

    def values(self, name: str, flag: str) -> Array:
        """An array that has one value a row."""
        if (found := self.find(name)) is None:
            raise InputError(
                f"{self.path} holds no array {name!r} for {flag}. Use numpy.savez(FILE, X=rows, {name}=values)."
            )
        with self._opened(found) as stream:
            if (shape := self._header(stream)[0]) not in ((self.rows,), (self.rows, 1)):
                raise InputError(f"{self.path}: {found} must hold a value for each of {self.rows:,} rows, not {shape}.")
            stream.seek(0)
            values = np.lib.format.read_array(stream, allow_pickle=False).ravel()
            return values.astype(str) if values.dtype.kind == "S" else values

    def blocks(self) -> Iterator[Array]:
        size = min(2**16, max(1, BLOCK_CELLS // self.width))
        with self._opened(self._rows_name) as stream, tempfile.TemporaryFile() as unpacked:
            shape, by_column, dtype = self._header(stream)
            if by_column:
                # A row's values lie far apart, so the array is mapped instead of read in order.
                if self._rows_name:
                    shutil.copyfileobj(stream, unpacked)
                    unpacked.flush()
                file, offset = (unpacked, 0) if self._rows_name else (stream, stream.tell())
                mapped: Array = np.memmap(file, dtype, "r", offset, shape, "F")
            for start in range(0, self.rows, size):
                rows = min(size, self.rows - start)
                if by_column:
                    block = np.array(mapped[start : start + rows])
                else:
                    block = np.frombuffer(stream.read(rows * self.width * dtype.itemsize), dtype, rows * self.width)
                yield self._finite(block.reshape(rows, self.width), start)

    def _finite(self, rows: Array, start: int) -> Array:
        rows = rows.reshape(len(rows), self.width)
        if rows.dtype.kind == "f" and (infinite := np.isinf(rows).any(axis=1)).any():
            raise InputError(f"{self.path}, row {start + infinite.argmax()}: a value is infinite. Use NaN for a gap.")
        return rows.reshape(len(rows), *self.row_shape)

    def _header(self, stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
        old = np.lib.format.read_magic(stream) == (1, 0)
        header = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)
        if header[2].hasobject:
            raise InputError(
                f"{self.path} holds Python objects, and opening those could run code. "
                "Save numbers with .astype(float) and text with .astype(str)."
            )
        return header

    @contextmanager
    def _opened(self, name: str | None) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file, self._reading():
            if name is None:
                yield file
            else:
                with zipfile.ZipFile(file) as archive, archive.open(f"{name}.npy") as member:
                    yield member

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
            raise InputError(f"{self.path} is damaged or is not a NumPy file ({error}).") from None
