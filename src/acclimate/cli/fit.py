"""The main job: sources and targets in, a folder of results out. With no target, a model to hand over."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

import acclimate
from acclimate.cli.doubt import check_has_classes, unknown_label
from acclimate.cli.method_settings import chosen_method
from acclimate.cli.target_job import TargetJob, Targets, run_lines, save_with_summary, written_lines
from acclimate.cli.terminal import Findings
from acclimate.core.cells import are_photographs
from acclimate.core.errors import InputError, listed
from acclimate.encode.compact import code_categories
from acclimate.io.domains import Roles, Source
from acclimate.io.files import DataFile, notes_on, open_data
from acclimate.io.notation import written_number
from acclimate.io.pooled import names_of, read_domains
from acclimate.io.results import MODEL, SUMMARY
from acclimate.io.table import Table
from acclimate.report import Run, handover_lines, summarize_handover
from acclimate.shallow.open_set import OpenSet
from acclimate.tasks.names import METHODS, task_of

HANDED_OVER = {MODEL: "to hand over: acclimate adapt MODEL TARGET --out DIR", SUMMARY: "the findings, for programs"}


@dataclass(frozen=True, kw_only=True)
class FitJob(TargetJob):
    sources: Sequence[Path]
    roles: Roles = field(default_factory=Roles)
    method: str | None = None
    #: The method's, each as NAME=VALUE.
    settings: Sequence[str] = ()
    encoders: Sequence[str] = ()
    #: For the tasks beyond classification and regression: the network to start from, and columns as ROLE=NAME.
    network: str | None = None
    columns: Sequence[str] = ()
    adaptable: bool = True
    effort: str = "normal"
    time_budget: float | None = None
    thumbnails: bool = False

    def open(self) -> list[DataFile]:
        return [open_data(path, self.reading) for path in (*self.sources, *self.targets)]


def fit_into(folder: Path, job: FitJob) -> Findings:
    if task := (job.roles.task if job.roles.task in METHODS else task_of(job.method)):
        from acclimate.cli.task_job import fit_task_into

        return fit_task_into(folder, job, job.roles.task or task)
    if job.network or job.columns:
        raise InputError(f"--network and --column need a --task among {listed(list(METHODS), 20)}.")
    if not job.targets:
        _check_without_target(job)
    files = job.open()
    with job.writing(folder, files) as (job, results):
        run, summary = run_job(job, files, results.scratch)
    lines, written = (run_lines(run), job.results()) if job.targets else (handover_lines(run), HANDED_OVER)
    return Findings([*lines, *written_lines(folder, written, results)], summary)


def run_job(job: FitJob, files: Sequence[DataFile], folder: Path) -> tuple[Run, dict[str, Any]]:
    """Fit, and write the results. `files` are the job's sources, then its targets."""
    method = chosen_method(job.method, job.settings)
    own_columns = method is not None and method.facts.heterogeneous
    split, names = len(job.sources), names_of(files)
    source, read = read_domains(files[:split], files[split:], job.roles, job.reading, own_columns=own_columns)
    if source.label is None or source.task is None:
        raise _no_label(files[0])
    if job.thumbnails and not _may_have_images(source, job):
        raise InputError(f"--thumbnails needs images, and {job.sources[0]} has none.")
    targets = Targets(job, source, read, names[split:]) if read else None
    if not own_columns:
        code_categories(source.X, targets.rows.X if targets else None, source.text)
    model = _fitted(job, method, source, targets)
    source_name = ", ".join(names[:split])
    notes = [_task_note(source, model.classes_.tolist() if source.task == "classification" else None, job)]
    if targets:
        return targets.write(model, folder, source_name, notes, files, thumbnails=job.thumbnails)
    run = Run(model, source_name, "", source.label, [*notes, *notes_on(*files)])
    save_with_summary(model, summary := summarize_handover(run), folder)
    return run, summary


def _fitted(job: FitJob, method: Any, source: Source, targets: Targets | None) -> Any:
    estimator = acclimate.AutoRegressor if source.task == "regression" else acclimate.AutoClassifier
    columns: dict[str, Any] = {"ignore": tuple(source.ignore), "keep": tuple(source.keep), "text": tuple(source.text)}
    encoder = tuple(job.encoders) or None
    model: Any = estimator(method=method, encoder=encoder, adaptable=job.adaptable, random_state=job.seed, **columns)
    model.set_params(effort=job.effort, time_budget=job.time_budget)
    if job.doubt.unknown:
        check_has_classes(source.task)
    if job.doubt.unknown or (isinstance(method, OpenSet) and source.task == "classification"):
        learned = () if targets is None else targets.rows.learned
        model.unknown = unknown_label([*pd.unique(source.y), *pd.unique(pd.Series(learned))])
    given = targets.arguments() if targets else {}
    model.fit(source.X, source.y, domains=source.domains, domain_index=source.index, **given)
    model.label_column_, model.index_column_ = source.label, job.roles.index
    if targets and model.targets_ and any(target.domains is not None for target in targets.rows.targets):
        model.domain_column_ = job.roles.domain
    return model


def _check_without_target(job: FitJob) -> None:
    needing = {
        "--labels": job.labels,
        "--learn-target-labels": job.learn_target_labels,
        "--doubt": job.doubt.flag,
        "--coverage": job.doubt.coverage,
        "--thumbnails": job.thumbnails,
    }
    if given := [flag for flag, value in needing.items() if value]:
        raise InputError(f"{given[0]} needs a TARGET, and none was given.")


def _may_have_images(source: Source, job: FitJob) -> bool:
    if source.schema is None:
        return source.X.ndim > 2 and bool(job.encoders or are_photographs(source.X.shape[1:], source.X.dtype))
    return any(kind == "image" for kind, _ in source.schema.values())


def _no_label(file: DataFile) -> InputError:
    if isinstance(file, Table):
        columns = file.columns if len(file.columns) <= 40 else [*file.columns[:20], "...", *file.columns[-20:]]
        return InputError(f"Name the column to predict with --label. {file.path} has {listed(columns, 41)}.")
    return InputError(f"{file.path} holds no labels. Save the source with numpy.savez(FILE, X=rows, y=labels).")


def _task_note(source: Source, classes: list[object] | None, job: FitJob) -> str:
    what = f"{len(classes)} classes ({listed(list(map(str, classes)))})" if classes else "a number"
    sentence = f"The task is {source.task}: {source.label!r} is predicted as {'one of ' * bool(classes)}{what}."
    if job.roles.task or not all(written_number(str(label)) for label in classes or ()):
        return sentence
    other = (
        "If it is an amount, pass --task regression." if classes else "If it is a class, pass --task classification."
    )
    return f"{sentence} {other}"
