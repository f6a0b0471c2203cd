"""Groups of options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from acclimate.tasks.names import METHODS

if TYPE_CHECKING:
    from acclimate.cli.doubt import Doubt
    from acclimate.io.domains import Roles
    from acclimate.io.table import Reading

Command = Callable[..., None]

Encoders = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="For text or images: a Hugging Face model or a folder, or ngrams for none. Repeatable, to blend several.",
    ),
]
Index = Annotated[
    str | None, Option(metavar="COLUMN", help="Numbers or dates along which the rows drift, such as time or age.")
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers do the fitting. The rows travel there.")
]

TASKS = ("classification", "regression", *METHODS)
TaskName: Any = StrEnum("TaskName", TASKS)  # type: ignore[misc]


class EffortName(StrEnum):
    quick = "quick"
    normal = "normal"
    thorough = "thorough"


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


class DateOrder(StrEnum):
    day_first = "day-first"
    month_first = "month-first"


def _column(description: str) -> Any:
    return Option(metavar="COLUMN", help=description)


def column_options(
    label: Annotated[
        str | None, _column("What to predict. Default: the one column that a target lacks, or for bench, label.")
    ] = None,
    task: Annotated[
        TaskName | None,
        Option(metavar="NAME", help=f"{', '.join(TASKS)}. Default: one of the first two, by the labels."),
    ] = None,
    domain: Annotated[str | None, _column("Names each row's origin, where a file pools several.")] = None,
    ignore: Annotated[list[str] | None, _column("Do not learn from this column. Repeatable.")] = None,
    keep: Annotated[
        list[str] | None, _column("Learn from this column even if it looks like an id. Repeatable.")
    ] = None,
    category: Annotated[list[str] | None, _column("Read this column as categories. Repeatable.")] = None,
    number: Annotated[list[str] | None, _column("Read this column as numbers. Repeatable.")] = None,
    text: Annotated[list[str] | None, _column("Read this column as free text. Repeatable.")] = None,
) -> "Roles":
    from acclimate.io.domains import Roles

    name: Any = task.value if task else None
    return Roles(label, name, domain, ignore or (), keep or (), category or (), number or (), text or ())


def file_options(
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names the columns.", show_default=False)
    ] = None,
    separator: Annotated[str | None, Option(metavar="CHAR", help="One character, or tab, space or none.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of text files, such as cp1250.")] = None,
    decimal: Annotated[DecimalMark | None, Option(help="How to read 1.234 where a file does not show.")] = None,
    dates: Annotated[DateOrder | None, Option(help="How to read 01/02/2024 where a file does not show.")] = None,
    missing: Annotated[list[str] | None, Option(metavar="TEXT", help="A cell that marks a gap. Repeatable.")] = None,
) -> "Reading":
    from acclimate.io.table import Reading

    mark = {DecimalMark.point: ".", DecimalMark.comma: ",", None: None}[decimal]
    return Reading(separator, encoding, header, mark, dates.value if dates else None, tuple(missing or ()))


def doubt_options(
    doubt: Annotated[bool, Option("--doubt", help="Add a column that flags rows unlike any in the source.")] = False,
    coverage: Annotated[
        float | None,
        Option(metavar="SHARE", min=0.01, max=0.99, help="Add a set of classes, or a range, that is right this often."),
    ] = None,
    unknown: Annotated[
        bool, Option("--unknown", help="Answer unknown for a row that seems to be of a new class.")
    ] = False,
) -> "Doubt":
    from acclimate.cli.doubt import Doubt

    return Doubt(doubt, coverage, unknown)


def with_options(**groups: Callable[..., object]) -> Callable[[Command], Command]:
    """Show Typer each group's options in place of the command's parameter of that name, which gets what they build."""

    def decorate(command: Command) -> Command:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @functools.wraps(command)
        def expanded(**given: Any) -> None:
            built = {name: groups[name](**{key: given.pop(key) for key in keys}) for name, keys in members.items()}
            command(**given, **built)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for parameter in members.get(name, {name: own}).values()
        ]
        vars(expanded)["__signature__"] = inspect.Signature(parameters)
        expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return expanded

    return decorate
