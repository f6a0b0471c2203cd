"""A file of any length as a fitted model wants it, a block at a time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from acclimate.core.checks import check_rows
from acclimate.core.errors import InputError
from acclimate.core.types import Array, ColumnKind, Rows
from acclimate.io.arrays import ArrayFile
from acclimate.io.files import DataFile
from acclimate.io.folders import ImageFolder
from acclimate.io.matching import Schema, check_has_all, match_lone_column, name_by_position
from acclimate.io.parser import Parser, Wanted
from acclimate.io.table import Block, Reading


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
        for rows in file.blocks():
            own = slice(done, done := done + len(rows))
            yield None, check_rows(rows, str(file.path)), {name: each[own] for name, each in values.items()}
        return
    match_lone_column(file, schema or {})
    if schema is None:
        if isinstance(file, ImageFolder):
            raise InputError(f"{file.path} holds images, but the model was fitted on an array of numbers.")
        set_aside = file.positions(aside).values()
        names = [name for at, name in enumerate(file.columns) if at not in set_aside]
        _check_width(file, len(names), widths)
        schema = dict.fromkeys(names, ("number", ()))
    elif not file.has_header and (len(file.columns) in widths or not set(names) <= set(file.columns)):
        name_by_position(file, names)
    features, schema = schema, {**{name: (kind, ()) for name, kind in aside.items()}, **schema}
    found = file.positions(schema)
    check_has_all(file, schema, found)
    first = next(blocks := file.filled_blocks())
    wanted = {name: Wanted(position, *schema[name]) for name, position in found.items()}
    parser = Parser(file, wanted, reading, [first], fitted=True)
    for block in chain([first], blocks):
        rows = parser.coded_frame(block)
        values = {name: (rows[name] if name in features else rows.pop(name)).to_numpy() for name in aside}
        yield block, rows, values


def _check_width(file: DataFile, found: int, needed: Sequence[int]) -> None:
    if found not in needed:
        raise InputError(
            f"{file.path} has {found:,} columns, but the model needs {needed[0]:,}, in the source's order."
        )
