"""Which of a table's columns are the source's, where their names do not say."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

from acclimate.core.cells import LONE_COLUMN
from acclimate.core.errors import InputError, listed
from acclimate.core.types import ColumnKind
from acclimate.io.folders import PATH, ImageFolder
from acclimate.io.images import are_image_names
from acclimate.io.kinds import sample_cells
from acclimate.io.table import Table

#: Each column's kind, and the categories that the source has in it.
Schema: TypeAlias = Mapping[str, tuple[ColumnKind, Sequence[str]]]


def match_lone_column(table: Table, schema: Schema) -> None:
    """A folder's images, or a bare list's texts, have no name of their own: they match the other side's one column."""
    images = [name for name, (kind, _) in schema.items() if kind == "image"]
    if len(images) == 1 and (isinstance(table, ImageFolder) or images[0] in (PATH, LONE_COLUMN)):
        wanted, own = images[0], image_columns(table)
    elif list(schema) == [LONE_COLUMN]:
        wanted, own = LONE_COLUMN, table.columns
    else:
        return
    if len(own) == 1 and not table.positions([wanted]):
        table.columns = [wanted if name == own[0] else name for name in table.columns]


def image_columns(table: Table) -> list[str]:
    cells = sample_cells([next(table.filled_blocks())], range(len(table.columns)))
    return [
        name for name, column in zip(table.columns, cells.values(), strict=True) if are_image_names(column.tolist())
    ]


def name_by_position(table: Table, *choices: Sequence[str]) -> None:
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


def check_has_all(table: Table, needed: Schema, found: Collection[str]) -> None:
    if lacking := [name for name in needed if name not in found]:
        raise InputError(
            f"{table.path} lacks {listed(lacking)}, which the model needs. It has {listed(table.columns)}."
        )
