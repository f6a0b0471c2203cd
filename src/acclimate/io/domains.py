"""A source file, and other files read like it, as the arguments of `fit` and of `predict`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import TypeAlias

import numpy as np
import pandas as pd

from acclimate.core.cells import LONE_COLUMN
from acclimate.core.checks import check_rows
from acclimate.core.errors import InputError, listed
from acclimate.core.labels import infer_task
from acclimate.core.progress import announce
from acclimate.core.types import Array, ColumnKind, Rows, Task
from acclimate.io.arrays import ArrayFile
from acclimate.io.files import DataFile
from acclimate.io.folders import CLASS, PATH, ImageFolder
from acclimate.io.images import are_image_names
from acclimate.io.kinds import infer_kinds, sample_cells
from acclimate.io.label_column import class_labels, matching_labels, row_block, spellings
from acclimate.io.parser import Parser, Wanted
from acclimate.io.table import Block, Reading, Table

MATCHED_LEVELS, LEVEL_ROWS = 1000, 100_000

#: Each column's kind, and the categories that the source has in it.
Schema: TypeAlias = Mapping[str, tuple[ColumnKind, Sequence[str]]]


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
    source = Source(_with_rows(file).matrix(), ignore=roles.ignore, keep=roles.keep)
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
    return Target(file, _with_rows(file).matrix(), y, domains=domains)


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
        shared |= set(_image_columns(table))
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
        _name_by_position(table, source.columns, without_label, list(source.schema or ()))
    _match_lone_column(table, source.schema or {})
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


def stream_rows(
    file: DataFile,
    schema: Schema | None,
    names: Sequence[str],
    widths: Sequence[int],
    reading: Reading,
    aside: Mapping[str, ColumnKind] | None = None,
) -> Iterator[tuple[Block | None, Rows, dict[str, Array]]]:
    """Each block as typed and as a model wants it, with the values of the columns that are set `aside`.

    A model of a table has a `schema` and the `names` of all its source's columns; any model has their counts, `widths`.
    """
    aside = aside or {}
    if isinstance(file, ArrayFile):
        if not any(kind == "image" for kind, _ in (schema or {}).values()):
            _check_width(file, file.width, widths)
        values, done = {name: file.values(name, "the model") for name in aside}, 0
        for rows in _with_rows(file).blocks():
            own = slice(done, done := done + len(rows))
            yield None, check_rows(rows, str(file.path)), {name: each[own] for name, each in values.items()}
        return
    _match_lone_column(file, schema or {})
    if schema is None:
        if isinstance(file, ImageFolder):
            raise InputError(f"{file.path} holds images, but the model was fitted on an array of numbers.")
        names = [name for at, name in enumerate(file.columns) if at not in file.positions(aside).values()]
        _check_width(file, len(names), widths)
        schema = dict.fromkeys(names, ("number", ()))
    elif not file.has_header and (len(file.columns) in widths or not set(names) <= set(file.columns)):
        _name_by_position(file, names)
    features, schema = schema, {**{name: (kind, ()) for name, kind in aside.items()}, **schema}
    found = file.positions(schema)
    if lacking := [name for name in schema if name not in found]:
        raise InputError(f"{file.path} lacks {listed(lacking)}, which the model needs. It has {listed(file.columns)}.")
    blocks = file.blocks()
    if (first := next(blocks, None)) is None:
        raise _no_rows(file)
    wanted = {name: Wanted(position, *schema[name]) for name, position in found.items()}
    parser = Parser(file, wanted, reading, [first], fitted=True)
    for block in chain([first], blocks):
        rows = parser.coded_frame(block)
        values = {name: (rows[name] if name in features else rows.pop(name)).to_numpy() for name in aside}
        yield block, rows, values


def _match_lone_column(table: Table, schema: Schema) -> None:
    """A folder's images, or a bare list's texts, have no name of their own: they match the other side's one column."""
    images = [name for name, (kind, _) in schema.items() if kind == "image"]
    if len(images) == 1 and (isinstance(table, ImageFolder) or images[0] in (PATH, LONE_COLUMN)):
        wanted, own = images[0], _image_columns(table)
    elif list(schema) == [LONE_COLUMN]:
        wanted, own = LONE_COLUMN, table.columns
    else:
        return
    if len(own) == 1 and not table.positions([wanted]):
        table.columns = [wanted if name == own[0] else name for name in table.columns]


def _image_columns(table: Table) -> list[str]:
    cells = sample_cells(list(islice(table.blocks(), 1)) or _load(table), range(len(table.columns)))
    return [
        name for name, column in zip(table.columns, cells.values(), strict=True) if are_image_names(column.tolist())
    ]


def _name_by_position(table: Table, *choices: Sequence[str]) -> None:
    """Where either file has no header, columns are matched in order, with or without the label."""
    for names in choices:
        if len(names) == len(table.columns):
            table.columns = list(names)
            table.header = table.header if table.has_header else list(names)
            return
    raise InputError(
        f"{table.path} has {len(table.columns)} columns and the source has {len(choices[0])}, "
        "so without a header in both they cannot be matched."
    )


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
    if not (blocks := list(table.blocks())):
        raise _no_rows(table)
    return blocks


def _parse(
    table: Table, blocks: Sequence[Block], wanted: Mapping[str, Wanted], reading: Reading, *, fitted: bool = False
) -> pd.DataFrame:
    return Parser(table, wanted, reading, blocks, fitted).frame(blocks, f"Reading {table.path.name}")


def _check_width(file: DataFile, found: int, needed: Sequence[int]) -> None:
    if found not in needed:
        raise InputError(
            f"{file.path} has {found:,} columns, but the model needs {needed[0]:,}, in the source's order."
        )


def _with_rows(file: ArrayFile) -> ArrayFile:
    if not file.rows:
        raise _no_rows(file)
    return file


def _no_rows(file: DataFile) -> InputError:
    return InputError(f"{file.path} has no rows of data.")
