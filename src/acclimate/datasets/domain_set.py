"""Labelled domains to compare methods on, with the protocol that comes with them."""

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.io.matlab import MatReadError

from acclimate.core.cells import lone_column
from acclimate.core.checks import take_rows
from acclimate.core.errors import AcclimateError, InputError
from acclimate.core.labels import infer_task
from acclimate.core.types import Array, Rows, Task
from acclimate.io.folders import CLUTTER, PATH

#: For detection, a row is an image's path and its label is an annotation, as the detectors take it.
SetTask = Literal[Task, "detection"]
Metric = Literal[
    "accuracy",
    "class-mean",
    "macro-f1",
    "worst-group",
    "tenth-percentile",
    "mae",
    "rmse",
    "worst-correlation",
    "box-accuracy",
    "group-box-accuracy",
]


@dataclass(frozen=True)
class DomainRows:
    """One domain. Each field has an entry a row."""

    X: Rows
    y: Array
    #: Masks of the makers' parts: the rows to learn from or adapt to, and the rows to score. None for every row.
    train: Array | None = None
    test: Array | None = None
    #: Each row's own domain, where this one pools several, such as hospitals.
    domains: Array | None = None
    #: The numbers of the groups that a row is scored in, padded with -1.
    groups: Array | None = None
    index: Array | None = None

    @classmethod
    def of_images(cls, paths: Sequence[str | os.PathLike[str]], labels: Any, **others: Any) -> "DomainRows":
        # Absolute, so that a worker with the same file system finds them.
        return cls(lone_column([str(Path(path).absolute()) for path in paths], PATH), np.asarray(labels), **others)

    def take(self, rows: Array) -> "DomainRows":
        values = (getattr(self, field.name) for field in fields(self))
        return DomainRows(*(None if each is None else take_rows(each, rows) for each in values))  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class DomainSet:
    domains: Mapping[str, DomainRows]
    #: What the files were recognised as.
    layout: str = "domains"
    task: SetTask = "classification"
    #: The makers' own. None for accuracy, or the mean absolute error.
    metric: Metric | None = None
    #: The makers' sources and targets. Empty for every ordered pair.
    pairs: Sequence[tuple[str, str]] = ()
    #: Columns to learn from although they look like ids, and columns to read as free text.
    keep: Sequence[str] = ()
    text: Sequence[str] = ()
    notes: Sequence[str] = ()


def task_of_labels(domains: Mapping[str, DomainRows]) -> Task:
    labels = pd.concat(pd.Series(rows.y) for rows in domains.values())
    return infer_task(labels.dropna().infer_objects().to_numpy())


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, less what systems and office programs leave behind."""
    entries = sorted(folder.iterdir())
    return [path for path in entries if not path.name.startswith((".", "~$")) and path.name.lower() not in CLUTTER]


@contextmanager
def parsing(path: Path, form: str) -> Iterator[None]:
    """Name the file in whatever error a library gives for it."""
    try:
        yield
    except AcclimateError:
        raise
    except KeyError as error:
        raise InputError(f"{path} cannot be read as {form}: it lacks {error}.") from None
    except (
        ValueError,
        IndexError,
        TypeError,
        EOFError,
        OSError,
        NotImplementedError,
        zlib.error,
        MatReadError,
    ) as error:
        raise InputError(f"{path} cannot be read as {form}: {str(error).rstrip('.')}.") from None
