"""The bench command and its options. Its work is imported only when it runs."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from acclimate.cli import terminal
from acclimate.cli.options import Cluster, Encoders, Index, column_options, file_options, with_options

if TYPE_CHECKING:
    from acclimate.io.domains import Roles
    from acclimate.io.table import Reading


class ProtocolName(StrEnum):
    pairs = "pairs"
    several_sources = "several-sources"
    generalisation = "generalisation"


@with_options(roles=column_options, reading=file_options)
def bench(
    folder: Annotated[
        Path,
        Argument(
            metavar="FOLDER",
            help="Labelled domains, a file or a folder of images each, or a public data set in its makers' layout.",
        ),
    ],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the tables. Runs that it holds are not repeated.")],
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="auto (the default), a method, or NAME(SETTING=VALUE, ...). Repeatable."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A setting for every method that has it. Repeatable."),
    ] = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="How many times each case is run.")] = 3,
    pair: Annotated[
        list[str] | None,
        Option(metavar="SOURCE:TARGET", help="Only this pair. An empty side is any domain. Repeatable."),
    ] = None,
    protocol: Annotated[ProtocolName | None, Option(help="Default: the one that each method is made for.")] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Such as accuracy, class-mean, macro-f1, mae or rmse.")
    ] = None,
    encoder: Encoders = None,
    max_rows: Annotated[int | None, Option(min=2, metavar="N", help="A fixed sample of each domain.")] = None,
    target_labels: Annotated[
        int, Option(min=0, metavar="N", help="Give methods this many labelled target rows a class, and score the rest.")
    ] = 0,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Repeat the runs that failed before.")] = False,
    jobs: Annotated[int, Option(min=1, metavar="N", help="Runs at a time on this machine, a process each.")] = 1,
    cluster: Cluster = None,
    roles: "Roles",
    index: Index = None,
    json: Annotated[bool, Option("--json", help="Print JSON in place of the tables.")] = False,
    reading: "Reading",
) -> None:
    """Compare methods on labelled domains, over seeds."""
    with terminal.working():
        from acclimate.cli.bench_job import bench_into, workers_from

        with workers_from(cluster, jobs):
            findings = bench_into(
                out,
                folder,
                {**vars(roles), "index": index, "reading": reading},
                method or ["auto"],
                settings or (),
                pair or (),
                seeds=seeds,
                protocol=protocol and protocol.value,
                metric=metric,
                encoder=encoder,
                max_rows=max_rows,
                target_labels=target_labels,
                retry_failed=retry_failed,
            )
    terminal.show(findings, json)
