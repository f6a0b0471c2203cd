"""The commands and their options. Each imports its work only when it runs, which keeps --help quick."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

import acclimate
from acclimate.cli import terminal
from acclimate.cli.bench import bench
from acclimate.cli.options import (
    Cluster,
    EffortName,
    Encoders,
    Index,
    column_options,
    doubt_options,
    file_options,
    with_options,
)

if TYPE_CHECKING:
    from acclimate.cli.doubt import Doubt
    from acclimate.io.domains import Roles
    from acclimate.io.table import Reading

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)

Sources = Annotated[
    list[Path],
    Argument(
        metavar="SOURCE...",
        help="The labelled rows: CSV, TSV, Excel, Parquet, .npz, or images in a subfolder a class. One or several.",
    ),
]
Target = Annotated[Path, Argument(metavar="TARGET", help="The rows to predict, from somewhere else.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, or the folder that fit or adapt wrote.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the predictions, model, report and summary.")]
Labels = Annotated[
    list[Path] | None, Option(metavar="FILE", help="A filled-in to_label.csv from another folder. Repeatable.")
]
LearnLabels = Annotated[
    bool, Option("--learn-target-labels", help="Learn from a fully labelled target, rather than score on it.")
]
Trust = Annotated[bool, Option("--trust", help="Let a model that holds its author's own estimator run code.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="Your table's name for one of a task's columns. Repeatable."),
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of sentences.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"acclimate {acclimate.__version__}")
        raise Exit


@app.callback()
def start(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn from labelled rows, and predict rows that come from somewhere else. To see how, run: acclimate demo"""


@app.command()
@with_options(roles=column_options, doubts=doubt_options, reading=file_options)
def fit(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="SOURCE... [TARGET]",
            help="The labelled rows, then the rows to predict: CSV, TSV, Excel, Parquet, .npz, or folders of images. "
            "A source alone gives a model to hand over, for adapt.",
        ),
    ],
    *,
    out: Out,
    roles: "Roles",
    index: Index = None,
    method: Annotated[str | None, Option(metavar="NAME", help="One method in place of the automatic blend.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting of that method. Repeatable.")
    ] = None,
    no_target: Annotated[bool, Option("--no-target", help="Take every path for a source.")] = False,
    more_targets: Annotated[
        list[Path] | None,
        Option("--target", metavar="PATH", help="A further target, adapted to on its own. Repeatable."),
    ] = None,
    labels: Labels = None,
    encoder: Encoders = None,
    network: Annotated[
        str | None, Option(metavar="NAME", help="The Hugging Face model or folder that a --task starts from.")
    ] = None,
    columns: Columns = None,
    doubts: "Doubt",
    thumbnails: Annotated[bool, Option("--thumbnails", help="Put small copies of some images in the report.")] = False,
    learn_target_labels: LearnLabels = False,
    adaptable: Annotated[
        bool, Option("--adaptable/--not-adaptable", help="Whether the model keeps the statistics that adapt needs.")
    ] = True,
    effort: Annotated[EffortName, Option(help="How hard the automatic mode tries.")] = EffortName.normal,
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", help="Start no optional part of the fit after this long.")
    ] = None,
    cluster: Cluster = None,
    seed: Seed = 0,
    json: Json = False,
    reading: "Reading",
) -> None:
    """Adapt to a target, predict it and write a report."""
    with terminal.working():
        from acclimate.cli.fit import FitJob, fit_into
        from acclimate.core.cluster import on_cluster

        split = len(paths) if no_target or len(paths) == 1 else -1
        job = FitJob(
            sources=paths[:split],
            targets=[*paths[split:], *(more_targets or ())],
            roles=replace(roles, index=index),
            reading=reading,
            method=method,
            settings=settings or (),
            adaptable=adaptable,
            effort=effort.value,
            time_budget=time_budget,
            encoders=encoder or (),
            network=network,
            columns=columns or (),
            labels=labels or (),
            learn_target_labels=learn_target_labels,
            doubt=doubts,
            thumbnails=thumbnails,
            seed=seed,
        )
        with on_cluster(cluster):
            findings = fit_into(out, job)
    terminal.show(findings, json)


@app.command()
@with_options(doubts=doubt_options, reading=file_options)
def adapt(
    model: Model,
    target: Target,
    *,
    out: Out,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The target's labels, if it has any. Default: as in the fit.")
    ] = None,
    index: Index = None,
    labels: Labels = None,
    doubts: "Doubt",
    learn_target_labels: LearnLabels = False,
    trust: Trust = False,
    seed: Seed = 0,
    json: Json = False,
    reading: "Reading",
) -> None:
    """Adapt a saved model to a target, without its source."""
    with terminal.working():
        from acclimate.cli.adapt import AdaptJob, adapt_into

        job = AdaptJob(
            model=model,
            targets=[target],
            reading=reading,
            label=label,
            index=index,
            labels=labels or (),
            learn_target_labels=learn_target_labels,
            doubt=doubts,
            trust=trust,
            seed=seed,
        )
        findings = adapt_into(out, job)
    terminal.show(findings, json)


@app.command()
@with_options(doubts=doubt_options, reading=file_options)
def predict(
    model: Model,
    data: Annotated[Path, Argument(metavar="DATA", help="Rows like the target's, as many as you like.")],
    *,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file to write.")],
    target: Annotated[str | None, Option(metavar="NAME", help="Which of several targets the rows come from.")] = None,
    index: Index = None,
    columns: Columns = None,
    doubts: "Doubt",
    trust: Trust = False,
    json: Json = False,
    reading: "Reading",
) -> None:
    """Predict more rows with a saved model."""
    with terminal.working():
        from acclimate.cli.predict import predict_into

        findings = predict_into(
            out,
            model,
            data,
            reading,
            target=target,
            index_column=index,
            columns=columns or (),
            doubt=doubts,
            trust=trust,
        )
    terminal.show(findings, json)


@app.command()
@with_options(roles=column_options, reading=file_options)
def diagnose(
    sources: Sources,
    target: Target,
    *,
    roles: "Roles",
    encoder: Encoders = None,
    seed: Seed = 0,
    json: Json = False,
    reading: "Reading",
) -> None:
    """Say how a target differs from its source."""
    with terminal.working():
        from acclimate.cli.diagnose import diagnose_files

        findings = diagnose_files([*sources, target], roles, reading, encoder or (), seed)
    terminal.show(findings, json)


app.command()(bench)


@app.command()
def methods(json: Json = False) -> None:
    """List the methods that fit --method takes."""
    from acclimate.cli.methods import list_methods

    terminal.show(list_methods(), json)


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the data and the results.")] = Path("demo"),
) -> None:
    """Run the whole job on sample data, and check the result."""
    with terminal.working():
        from acclimate.cli.demo import demo_into

        findings = demo_into(out)
    terminal.show(findings, False)
