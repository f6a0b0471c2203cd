"""A source file, and other files read like it, as the arguments of `fit`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from acclimate.core.checks import check_rows
from acclimate.core.errors import InputError, listed
from acclimate.core.labels import infer_task
from acclimate.core.progress import announce
from acclimate.core.types import Array, ColumnKind, Rows, Task
from acclimate.io.arrays import ArrayFile
from acclimate.io.files import DataFile
from acclimate.io.folders import CLASS, ImageFolder
from acclimate.io.kinds import infer_kinds
from acclimate.io.label_column import class_labels, matching_labels, row_block, spellings
from acclimate.io.matching import Schema, image_columns, match_lone_column, name_by_position
from acclimate.io.parser import Parser, Wanted
from acclimate.io.table import Block, Reading, Table

MATCHED_LEVELS, LEVEL_ROWS = 1000, 100_000


@dataclass(frozen=True)
class Roles:
    """What the user says about columns, by names that need not match in case or spacing."""

    label: str | None = None
    task: Task | None = None
    domain: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
    texts: Sequence[str] = ()
    index: str | None = None


@dataclass
class Source:
    X: Rows
    label: str | None = None
    y: Array | None = None
    task: Task | None = None
    domains: Array | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    text: Sequence[str] = ()
    #: None for an array.
    schema: Schema | None = None
    #: Every column of the first file, for matching by position where either file has no header.
    columns: Sequence[str] = ()
    has_header: bool = True
    #: Whether only a saved model tells of it, so that no column's kind can be changed.
    is_fitted: bool = False
    index: Array | None = None


@dataclass
class Target:
    file: DataFile
    X: Rows
    #: None or NaN where a row has no label.
    y: Array
    #: The rows as typed. An array has none.
    blocks: Sequence[Block] = ()
    domains: Array | None = None
    schema: Schema = field(default_factory=dict)
    index: Array | None = None


def read_source(file: DataFile, target: DataFile | None, roles: Roles, reading: Reading, *, labelled: bool) -> Source:
    """The `target` is only glanced at, for its names. A folder must have classes if it is to be `labelled`."""
    if isinstance(file, ArrayFile):
        return _array_source(file, roles)
    if isinstance(file, ImageFolder):
        return _folder_source(file, target, roles, reading, labelled=labelled)
    return _table_source(file, target, roles, reading)


def read_like(
    file: DataFile, source: Source, reading: Reading, domain: str | None, *, index: str | None, own_columns: bool
) -> Target:
    """A file's rows with the source's columns, and with its `own_columns` too if so asked."""
    if isinstance(file, ArrayFile):
        return replace(_array_target(file, source, domain), index=_array_index(file, index))
    target = _table_target(file, source, reading, (domain, index), own_columns)
    return replace(target, index=_table_index(file, target.blocks, index, reading))


def read_labels(
    table: Table, blocks: Sequence[Block], position: int, source: Source, reading: Reading, *, defused: bool = False
) -> Array:
    """A column of labels, spelled as the source's. If it was `defused`, an apostrophe may stand before a class."""
    classes = spellings(source.y) if source.y is not None and source.task == "classification" else None
    wanted = Wanted(position, "category", list(classes)) if classes else Wanted(position, "number")
    y = Parser(table, {"y": wanted}, reading, blocks).frame(blocks)["y"]
    if classes and defused:
        y = y.replace({f"'{text}": text for text in classes if f"'{text}" not in classes})
    return matching_labels(table, blocks, y.to_numpy(), classes) if classes else y.to_numpy()


def _folder_source(
    folder: ImageFolder, target: DataFile | None, roles: Roles, reading: Reading, *, labelled: bool
) -> Source:
    if not labelled and len(set(folder.subfolders) - {None}) < 2:
        return _table_source(folder, target, replace(roles, label=None), reading)
    label = roles.label or CLASS
    classes = () if roles.task == "regression" else (label,)
    return _table_source(folder.with_classes(label), target, replace(roles, label=label, categories=classes), reading)


def _array_source(file: ArrayFile, roles: Roles) -> Source:
    if roles.categories or roles.texts:
        raise InputError(
            f"{'--text' if roles.texts else '--category'} needs a table, and {file.path} is an array of numbers."
        )
    source = Source(file.matrix(), ignore=roles.ignore, keep=roles.keep)
    if roles.label or file.find("y"):
        source.label = roles.label or "y"
        source.y = file.values(source.label, "--label")
        source.task = _task(file, source.label, source.y, roles)
    if roles.domain:
        source.domains = file.values(roles.domain, "--domain")
    return replace(source, index=_array_index(file, roles.index))


def _array_index(file: ArrayFile, name: str | None) -> Array | None:
    return file.values(name, "--index") if name and file.find(name) else None


def _table_index(table: Table, blocks: Sequence[Block], name: str | None, reading: Reading) -> Array | None:
    """Numbers or dates, if the table has such a column."""
    if not (name and table.positions([name])):
        return None
    if (wanted := _inferred(table, blocks, [name], reading))[name].kind not in ("number", "date"):
        raise InputError(f"--index needs numbers or dates, and {name!r} in {table.path} holds neither.")
    index = Parser(table, wanted, reading, blocks).frame(blocks)[name]
    if (gaps := np.flatnonzero(index.isna())).size:
        raise InputError(f"{table.place(row_block(blocks, gaps[0]).lines[0])}: the index {name!r} is empty.")
    return index.to_numpy()


def _array_target(file: ArrayFile, source: Source, domain: str | None) -> Target:
    name = source.label and (file.find(source.label) or file.find("y"))
    y = file.values(name, "--label") if name else np.full(file.rows, None)
    y = np.where(y == "", np.array(None), y) if y.dtype.kind == "U" else y
    domains = file.values(domain, "--domain") if domain and file.find(domain) else None
    return Target(file, file.matrix(), y, domains=domains)


def _table_source(table: Table, target: DataFile | None, roles: Roles, reading: Reading) -> Source:
    def named(names: Sequence[str], flag: str) -> list[str]:
        return [table.column_named(name, flag) for name in names]

    ignore, keep = named(roles.ignore, "--ignore"), named(roles.keep, "--keep")
    domain = table.column_named(roles.domain, "--domain") if roles.domain else None
    # The index is not learned from as a column, unless it is also to be kept.
    indexes = [table.columns[at] for at in table.positions([roles.index] if roles.index else []).values()]
    ignore += [name for name in indexes if name not in (*keep, *ignore, domain)]
    label = table.column_named(roles.label, "--label") if roles.label else _lone_label(table, target, [domain, *ignore])
    if label and label in (domain, *ignore, *indexes):
        raise InputError(f"Column {label!r} is the label, so it cannot be given to --domain, --index or --ignore.")
    features = [name for name in table.columns if name not in (label, domain)]
    if not features:
        raise InputError(f"{table.path} has no column to learn from besides {listed(table.columns)}.")

    numbers = [*named(roles.numbers, "--number"), label if roles.task == "regression" else None]
    stated, texts = named(roles.categories, "--category"), named(roles.texts, "--text")
    categories = [*stated, *texts, *ignore, domain]
    blocks = _load(table)
    wanted = _inferred(table, blocks, table.columns, reading, numbers, categories)
    X = _parse(table, blocks, wanted, reading)
    schema = {
        name: (wanted[name].kind, _levels(X[name]) if wanted[name].kind == "category" else ()) for name in features
    }
    # As pandas' own categories, they are never taken for free text.
    X = X.astype({name: "category" for name in stated if name in features})
    source = Source(X, label, ignore=ignore, keep=keep, text=texts, schema=schema)
    source.columns, source.has_header = table.columns, table.has_header
    source.index = _table_index(table, blocks, roles.index, reading)
    if domain:
        source.domains = X.pop(domain).to_numpy()
    if label:
        if wanted[label].kind == "date":
            raise InputError(f"The label {label!r} holds dates. To predict them as classes, name it in --category.")
        y = X.pop(label).to_numpy()
        source.task = _task(table, label, y, roles)
        source.y = y if source.task == "regression" else class_labels(table, blocks, wanted[label].position, y)
    return source


def _lone_label(table: Table, target: DataFile | None, other_uses: Collection[str | None]) -> str | None:
    if not (isinstance(target, Table) and table.has_header and target.has_header) or isinstance(table, ImageFolder):
        return None
    shared = {*target.positions(table.columns), *other_uses}
    if isinstance(target, ImageFolder):
        shared |= set(image_columns(table))
    if len(lacking := [name for name in table.columns if name not in shared]) != 1:
        return None
    table.note(f"{lacking[0]!r} is taken as the label: it is the one column that the target lacks.")
    return lacking[0]


def _task(file: DataFile, label: str, y: Array, roles: Roles) -> Task:
    if not (known := pd.notna(y)).any():
        raise InputError(f"{label!r} in {file.path} holds no labels. The labelled file comes first.")
    return roles.task or infer_task(y[known])


def _table_target(
    table: Table, source: Source, reading: Reading, aside: tuple[str | None, str | None], own_columns: bool
) -> Target:
    """`aside` names the domain's column and the index's, which are not among an array's columns."""
    domain = aside[0]
    if source.schema is None and isinstance(table, ImageFolder):
        return Target(table, check_rows(table.files, "X"), np.full(len(table.files), None), _load(table))
    if source.columns and not (table.has_header and source.has_header):
        without_label = [name for name in source.columns if name != source.label]
        name_by_position(table, source.columns, without_label, list(source.schema or ()))
    match_lone_column(table, source.schema or {})
    blocks, label = _load(table), source.label or ""
    found = table.positions([*(source.schema or ()), label, *filter(None, aside)])
    matched = {table.columns[position] for position in found.values()}
    others = [name for name in table.columns if name not in matched]
    if source.schema is None:
        wanted = _inferred(table, blocks, others, reading, numbers=set(others))
    else:
        wanted = {name: Wanted(found[name], *about) for name, about in source.schema.items() if name in found}
        wanted |= _inferred(table, blocks, others if own_columns else [], reading)
    if not wanted:
        raise InputError(
            f"{table.path} has none of the source's columns: it has {listed(table.columns)}, "
            f"and the source has {listed(list(source.schema or ()))}."
        )
    schema = {name: (column.kind, column.levels) for name, column in wanted.items()}
    if domain in found:
        wanted[domain] = Wanted(found[domain], "category")
    X = _parse(table, blocks, wanted, reading, fitted=source.is_fitted)
    y = read_labels(table, blocks, found[label], source, reading) if label in found else np.full(len(X), None)
    domains = X.pop(domain).to_numpy() if domain in found else None
    return Target(table, X, y, blocks, domains if domains is not None and pd.notna(domains).any() else None, schema)


def _inferred(
    table: Table,
    blocks: Sequence[Block],
    names: Sequence[str],
    reading: Reading,
    numbers: Collection[str | None] = (),
    categories: Collection[str | None] = (),
) -> dict[str, Wanted]:
    stated: dict[str | None, ColumnKind] = {**dict.fromkeys(numbers, "number"), **dict.fromkeys(categories, "category")}
    found = table.positions(names)
    kinds = infer_kinds(table, blocks, [found[name] for name in names if name not in stated], reading.missing)
    return {name: Wanted(position, stated.get(name) or kinds[position]) for name, position in found.items()}


def _levels(column: pd.Series) -> list[str]:
    """The commonest categories. Those of an id column, which never repeat, are not worth matching."""
    counts = column.iloc[:: 1 + len(column) // LEVEL_ROWS].value_counts()
    return counts.index[counts > 1][:MATCHED_LEVELS].tolist()


def _load(table: Table) -> list[Block]:
    announce(f"Reading {table.path.name}")
    return list(table.filled_blocks())


def _parse(
    table: Table, blocks: Sequence[Block], wanted: Mapping[str, Wanted], reading: Reading, *, fitted: bool = False
) -> pd.DataFrame:
    return Parser(table, wanted, reading, blocks, fitted).frame(blocks, f"Reading {table.path.name}")
