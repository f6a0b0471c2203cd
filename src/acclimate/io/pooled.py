"""Any number of source files as one source, and of target files as rows like it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError, listed
from acclimate.core.types import Array, Rows
from acclimate.io.domains import Roles, Source, Target, read_like, read_source
from acclimate.io.files import DataFile, check_has_column, has_column
from acclimate.io.folders import ImageFolder
from acclimate.io.table import Reading, Table, distinct


def read_domains(
    source_files: Sequence[DataFile],
    target_files: Sequence[DataFile],
    roles: Roles,
    reading: Reading,
    *,
    own_columns: bool = False,
    needs_labels: bool = True,
) -> tuple[Source, list[Target]]:
    """With `own_columns`, a target keeps the columns that the source lacks."""
    files = [*source_files, *target_files]
    for file in files:
        if isinstance(file, Table):
            file.check_size()
    first, *later = source_files
    # A column that some other file has need not be in the first, but one that none has is refused there.
    elsewhere = not has_column(first, roles.domain) and any(has_column(file, roles.domain) for file in files)
    # The source may lack the index, and is then taken to come before the target.
    for file in target_files or source_files:
        check_has_column(file, roles.index, "--index")
    source = read_source(
        first,
        next(iter(target_files), None),
        replace(roles, domain=None) if elsewhere else roles,
        reading,
        labelled=needs_labels,
    )
    if later:
        source = _pooled(source, later, names_of(files), roles, reading)
    return source, [
        read_like(file, source, reading, roles.domain, index=roles.index, own_columns=own_columns)
        for file in target_files
    ]


def names_of(files: Sequence[DataFile]) -> list[str]:
    """File names alone, since a report is passed on; with their folders' names where they are the same."""
    paths: list[Path] = [file.path if file.path.name not in ("", "..") else file.path.resolve() for file in files]
    names = [path.name for path in paths]
    return distinct(path.name if names.count(path.name) == 1 else "/".join(path.parts[-2:]) for path in paths)


def stacked(parts: Sequence[Rows], side: str) -> Rows:
    """One below the other. A column that a table lacks is empty in its rows."""
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, pd.DataFrame) for part in parts):
        return pd.concat(parts, ignore_index=True)
    if any(isinstance(part, pd.DataFrame) or part.shape[1:] != parts[0].shape[1:] for part in parts):
        raise InputError(f"The {side} files must all be tables or folders, or all be arrays with rows of one shape.")
    return np.concatenate(parts)


def stacked_values(parts: Sequence[Array]) -> Array:
    """As objects, since NumPy would turn numbers beside text into text."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.astype(object) for part in parts])


def domains_of(parts: Sequence[Source | Target], names: Sequence[str]) -> Array | None:
    """Each row's domain: what its file's column says, or else the file's name."""
    if len(parts) == 1:
        return parts[0].domains
    named = [
        np.full(len(part.X), name, dtype=object) if part.domains is None else _as_text(part.domains)
        for part, name in zip(parts, names, strict=False)
    ]
    return np.concatenate(named)


def index_of(parts: Sequence[Source | Target]) -> Array | None:
    """Each row's index, if every file has one."""
    indexes = [part.index for part in parts if part.index is not None]
    if len({index.dtype.kind in "iuf" for index in indexes}) > 1:
        raise InputError("The index holds dates in one file and numbers in another.")
    return np.concatenate(indexes) if len(indexes) == len(parts) else None


def _as_text(values: Array) -> Array:
    return pd.Series(values, dtype=object).map(str, na_action="ignore").to_numpy(object)


def _pooled(first: Source, files: Sequence[DataFile], names: Sequence[str], roles: Roles, reading: Reading) -> Source:
    """Later files are read as the first was. A column takes its kind from the first file with values in it."""
    parts: list[Source | Target] = [first]
    schema = first.schema and {name: about for name, about in first.schema.items() if first.X[name].notna().any()}
    so_far, labels = replace(first, schema=schema), [] if first.y is None else [first.y]
    for file in files:
        if isinstance(file, ImageFolder) and first.label:
            file = file.with_classes(first.label)
        part = read_like(file, so_far, reading, roles.domain, index=roles.index, own_columns=True)
        if first.label and not pd.notna(part.y).any():
            raise InputError(f"{file.path} has no labels in {first.label!r}. Every path but the last is a source.")
        if isinstance(file, Table) and so_far.schema:
            if lacking := [name for name in so_far.schema if name not in part.X]:
                file.note(f"{file.path} lacks {listed(lacking)}, so its rows have gaps there.")
            filled = {name: about for name, about in part.schema.items() if part.X[name].notna().any()}
            so_far.schema = {**filled, **so_far.schema}
        parts.append(part)
        if labels:
            labels.append(part.y)
            so_far.y = stacked_values(labels)
    X = stacked([part.X for part in parts], "source")
    if isinstance(X, pd.DataFrame):
        stated = [name for name, dtype in first.X.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
        X = X.infer_objects().astype(dict.fromkeys(stated, "category"))
    return replace(so_far, X=X, domains=domains_of(parts, names), index=index_of(parts))
