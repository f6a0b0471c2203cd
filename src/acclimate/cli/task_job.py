"""`fit` and `predict` for the tasks beyond a class or a number a row."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from acclimate.auto.phrases import counted
from acclimate.cli.doubt import Doubt
from acclimate.cli.fit import FitJob
from acclimate.cli.method_settings import apply_settings, named_values
from acclimate.cli.target_job import written_lines
from acclimate.cli.terminal import Findings, json_text
from acclimate.core.errors import InputError
from acclimate.core.progress import announce
from acclimate.io.results import MODEL, REPORT, SUMMARY, writing_results
from acclimate.io.table import Reading
from acclimate.report.task import TaskRun, render_task_report, summarize_task, task_lines
from acclimate.tasks.base import TaskEstimator
from acclimate.tasks.files import Examples, Layout, TaskFiles
from acclimate.tasks.names import METHODS, task_of
from acclimate.tasks.registry import method_for

PICTURES, MOST_PICTURES = "pictures", 24


def fit_task_into(folder: Path, job: FitJob, task: str) -> Findings:
    if task not in METHODS:
        raise InputError(f"{job.method} is a method for {task_of(job.method)}, not for {task}.")
    if len(job.targets) != 1:
        raise InputError(f"--task {task} needs a SOURCE and one TARGET.")
    roles = {f"--{name}": value for name, value in vars(job.roles).items() if name not in ("label", "task")}
    others = {"--labels": job.labels, "--encoder": job.encoders, "--not-adaptable": not job.adaptable}
    others |= {"--effort": job.effort != "normal", "--time-budget": job.time_budget}
    refuse_unused(task, roles | others, job.doubt)
    model = method_for(task, job.method)(random_state=job.seed)
    model.check_installed()
    _set_up(model, job)
    files = model.files
    layout = Layout(_columns(files, job.columns, job.roles.label), job.reading)
    written = {
        REPORT: "what was done: open it in a browser",
        **files.results,
        MODEL: "for more examples: acclimate predict",
        SUMMARY: "the findings, for programs",
    }
    with writing_results(folder, [*written, PICTURES], [*job.sources, *job.targets]) as results:
        announce("Reading the examples")
        layout = files.settled(job.sources[0], layout)
        *sources, target = (files.examples(path, layout) for path in (*job.sources, *job.targets))
        lesson = files.lesson(sources, target, learn_all=job.learn_target_labels)
        model.fit(lesson.X, lesson.y, **lesson.target)
        model.columns_ = dict(layout.columns)
        announce("Predicting the target")
        predictions = files.predicted(model, target.X)
        for name in files.results:
            files.write(results.scratch / name, target, predictions, model)
        pictures = _write_pictures(results.scratch / PICTURES, model, target, predictions)
        written |= {PICTURES: "predictions drawn on the target's first images"} if pictures else {}
        notes = [*lesson.notes, *model.notes_, *(note for each in (*sources, target) for note in each.notes)]
        judge = lesson.judge or partial(files.scores, target, lesson.scored, predictions)
        run = TaskRun(
            model=model,
            sources=sources,
            target=target,
            notes=list(dict.fromkeys(notes)),
            scores=judge(model) if len(lesson.scored) else {},
            scored=len(lesson.scored),
            pictures=pictures if job.thumbnails else (),
        )
        model.save(results.scratch / MODEL)
        (results.scratch / SUMMARY).write_text(json_text(summary := summarize_task(run)), encoding="utf-8")
        (results.scratch / REPORT).write_text(render_task_report(run), encoding="utf-8", errors="replace")
    return Findings([*task_lines(run), *written_lines(folder, written, results)], summary)


def predict_task_into(
    out: Path, model: TaskEstimator, model_path: Path, data: Path, reading: Reading, columns: Sequence[str]
) -> Findings:
    files = model.files
    model.check_installed()
    if out.suffix.lower() not in (suffixes := [Path(name).suffix for name in files.results]):
        forms = " or ".join(dict.fromkeys(f"a {suffix} file" if suffix else "a folder" for suffix in suffixes))
        raise InputError(f"For this model --out must name {forms}, not {out}.")
    if out.name in ("", ".."):
        raise InputError(f"--out must give the new folder a name of its own, not {out}.")
    with writing_results(out.parent, [out.name], [model_path, data]) as results:
        examples = files.examples(data, Layout(model.columns_ | _columns(files, columns, None), reading))
        scratch = results.scratch / (out.stem + out.suffix.lower())
        files.write(scratch, examples, files.predicted(model, examples.X), model)
        scratch.rename(results.scratch / out.name)
    notes = [*examples.notes, *[f"The earlier {out.name} was moved to {results.previous}."] * bool(results.previous)]
    lines = [*notes, f"Wrote predictions for {counted(len(examples.y), files.unit)} to {out}."]
    return Findings(lines, {"rows": len(examples.y), "out": str(out), "notes": notes})


def refuse_unused(task: str, flags: Mapping[str, object], doubt: Doubt) -> None:
    doubts = {"--doubt": doubt.flag, "--coverage": doubt.coverage, "--unknown": doubt.unknown}
    if given := [flag for flag, value in {**flags, **doubts}.items() if value]:
        raise InputError(f"{given[0]} is for classification and regression, and the task is {task}.")


def _set_up(model: TaskEstimator, job: FitJob) -> None:
    """`--network NAME` is short for `--set network=NAME`."""
    apply_settings(model, job.settings, ("random_state",))
    if not job.network:
        return
    if "network" not in (given := model.get_params()):
        raise InputError(f"{type(model).__name__} starts from no network, so --network has no use.")
    if given["network"] not in (None, job.network):
        raise InputError("--network and --set network= name different networks. Give one of them.")
    model.set_params(network=job.network)


def _columns(files: TaskFiles, given: Sequence[str], label: str | None) -> dict[str, str]:
    if label and not files.label:
        raise InputError("This task's labels are not one column, so --label has no use. Name columns with --column.")
    return ({files.label: label} if files.label and label else {}) | named_values(given, "--column", "ROLE=NAME")


def _write_pictures(folder: Path, model: TaskEstimator, target: Examples, predictions: Any) -> list[tuple[str, Any]]:
    pictures = list(islice(model.files.pictures(target, predictions, model), MOST_PICTURES))
    for number, (name, picture) in enumerate(pictures, 1):
        folder.mkdir(exist_ok=True)
        stem = re.sub(r"[^\w.-]+", "_", Path(name).stem)[:60]
        picture.save(folder / f"{number:02}_{stem}.png")
    return pictures
