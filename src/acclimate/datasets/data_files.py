"""A file a domain: tables, NumPy arrays, or MATLAB features."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import loadmat

from acclimate.core.errors import InputError, listed
from acclimate.core.types import Array, Matrix
from acclimate.datasets.domain_set import DomainRows, DomainSet, parsing, task_of_labels, visible
from acclimate.io.domains import Roles, Source, read_source
from acclimate.io.files import PARQUET, WORKBOOKS, DataFile, has_column, notes_on, open_data
from acclimate.io.folders import CLASS
from acclimate.io.pooled import read_domains
from acclimate.io.table import Reading, Table

SUFFIXES = (".csv", ".tsv", ".npz", ".mat", *PARQUET, *WORKBOOKS)
COMPRESSED = (".gz", ".bz2", ".xz")
MAX_DOMAINS = 1000


def data_files(folder: Path) -> list[Path]:
    return [path for path in visible(folder) if path.is_file() and _unpacked(path).suffix.lower() in SUFFIXES]


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def read_data_files(paths: Sequence[Path], roles: Roles, reading: Reading) -> DomainSet:
    """Each file is a domain under its name, unless `roles.domain` names a column that tells them apart."""
    names = {path.name: _unpacked(path).stem for path in paths}
    if twins := [name for name, stem in names.items() if list(names.values()).count(stem) > 1]:
        raise InputError(f"{listed(twins)} in {paths[0].parent} would be domains of one name. Keep one of them.")
    if all(path.suffix.lower() == ".mat" for path in paths):
        if any(vars(replace(roles, label=None, task=None)).values()):
            raise InputError(f"{paths[0]} holds MATLAB features, so there are no columns for an option to name.")
        domains = {names[path.name]: _matlab_features(path) for path in paths}
        return DomainSet(domains=domains, layout="MATLAB features", task=roles.task or task_of_labels(domains))
    files = [open_data(path, reading) for path in paths]
    if len({isinstance(file, Table) for file in files}) > 1:
        raise InputError(f"{paths[0].parent} holds both tables and arrays: {listed(list(names))}. Keep one kind.")
    is_table = isinstance(files[0], Table)
    roles = replace(roles, label=_label(files, roles.label, CLASS if is_table else "y"))
    if lacking := [file for file in files if roles.index and not has_column(file, roles.index)]:
        raise InputError(f"--index names {roles.index!r}, which {lacking[0].path} lacks.")
    # Tables are read as one, so that a column has one kind throughout. Images may differ in size.
    if is_table:
        sources = [read_domains(files, [], roles, reading)[0]]
    else:
        sources = [read_source(file, None, roles, reading, labelled=True) for file in files]
    domains = {}
    for source, path in zip(sources, paths, strict=False):
        for name, rows in _split(source, path.name).items():
            if (name := names.get(name, name)) in domains:
                raise InputError(f"The domain {name!r} is in {path} and in another file. Keep its rows in one.")
            domains[name] = rows
    return DomainSet(
        domains=domains,
        layout="tables" if is_table else "arrays",
        task=roles.task or (is_table and sources[0].task) or task_of_labels(domains),
        keep=sources[0].keep,
        text=sources[0].text,
        notes=notes_on(*files),
    )


def _label(files: Sequence[DataFile], given: str | None, usual: str) -> str:
    for file in files:
        if not has_column(file, given or usual):
            has = listed(file.columns if isinstance(file, Table) else file.names, 30)
            if not given:
                raise InputError(f"Name the labels with --label. {file.path} has {has}.")
            raise InputError(f"Every domain needs its labels, and {file.path} lacks {given!r}. It has {has}.")
    return given or usual


def _split(source: Source, file_name: str) -> dict[str, DomainRows]:
    if (source.ignore or source.keep) and not isinstance(source.X, pd.DataFrame):
        raise InputError(f"--ignore and --keep need a table, and {file_name} is an array of numbers.")
    X = source.X.drop(columns=list(source.ignore)) if source.ignore else source.X
    whole = DomainRows(X, np.asarray(source.y), index=source.index)
    if source.domains is None:
        return {file_name: whole}
    numbers, names = pd.factorize(source.domains)
    if unnamed := int((numbers < 0).sum()):
        raise InputError(f"The column that --domain names is empty in {unnamed:,} rows.")
    if len(names) > MAX_DOMAINS:
        raise InputError(f"There are {len(names):,} domains; the limit is {MAX_DOMAINS:,}. Check --domain.")
    parts = {str(name): whole.take(np.flatnonzero(numbers == number)) for number, name in enumerate(names)}
    if not isinstance(X, pd.DataFrame):
        return parts
    # A column that only other domains have is no part of this one.
    return {name: replace(rows, X=rows.X.dropna(axis=1, how="all")) for name, rows in parts.items()}


def _matlab_features(path: Path) -> DomainRows:
    """One matrix whose last column is the label, or a matrix and a vector of labels."""
    with parsing(path, "a MATLAB file"):
        stored = {name: value for name, value in loadmat(path).items() if not name.startswith("__")}
    arrays = [sparse.csr_array(value) if sparse.issparse(value) else value for value in stored.values()]
    numeric = [values for values in arrays if values.dtype.kind in "biuf" and values.ndim == 2 and _cells(values) > 1]
    match sorted(numeric, key=_cells):
        case [matrix] if min(matrix.shape) > 1:
            return DomainRows(matrix[:, :-1], _vector(matrix[:, -1:]))
        case [labels, matrix] if 1 in labels.shape and _cells(labels) in matrix.shape:
            return DomainRows(matrix if matrix.shape[0] == _cells(labels) else matrix.T, _vector(labels))
    raise InputError(
        f"{path} must hold a matrix whose last column is the label, or a matrix and a vector of labels. "
        f"It holds {listed(list(stored)) or 'nothing'}."
    )


def _cells(matrix: Matrix) -> int:
    return matrix.shape[0] * matrix.shape[1]


def _vector(matrix: Matrix) -> Array:
    return (matrix.toarray() if sparse.issparse(matrix) else matrix).ravel()
