"""A saved model and a target in, a folder of results out. The source is not needed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import acclimate
from acclimate.auto.chosen import adapt_own, check_installed
from acclimate.auto.estimators import Auto
from acclimate.auto.phrases import number, percent
from acclimate.cli.saved_model import open_model, source_of
from acclimate.cli.target_job import RESULTS, TargetJob, Targets, run_lines, save_with_summary, written_lines
from acclimate.cli.terminal import Findings
from acclimate.core.errors import InputError
from acclimate.io.domains import read_like
from acclimate.io.files import DataFile, check_has_column, notes_on, open_data
from acclimate.io.matching import check_has_all
from acclimate.io.pooled import names_of
from acclimate.io.results import MODEL, PREDICTIONS, SUMMARY
from acclimate.io.table import Table

ALARMS = {
    "rows": "Drift alarm: this batch's rows differ from those before it.",
    "errors": "Drift alarm: this batch's labels show that the errors rose.",
}


@dataclass(frozen=True, kw_only=True)
class AdaptJob(TargetJob):
    model: Path
    label: str | None = None
    index: str | None = None
    trust: bool = False


def adapt_into(folder: Path, job: AdaptJob) -> Findings:
    """The model may be the folder's own, since the earlier one is kept with the other earlier results."""
    model, path = open_model(job.model, trust=job.trust)
    if not hasattr(model, "adapt"):
        raise InputError(
            f"A {type(model).__name__} model cannot adapt without its source. Fit one that can with: "
            "acclimate fit SOURCE --label COLUMN --out DIR"
        )
    if isinstance(model, Auto):
        model.check_adaptable()
        model.random_state = job.seed
    elif job.index:
        raise InputError(f"--index needs a model of the automatic mode, not a {type(model).__name__}.")
    check_installed(model)
    job.doubt.apply(model)
    file = open_data(job.targets[0], job.reading)
    with job.writing(folder, [file]) as (job, results):
        targets = _read(job, model, file)
        model.label_column_ = targets.source.label
        if isinstance(model, Auto):
            model.adapt(**targets.arguments())
            run, summary = targets.write(model, results.scratch, f"statistics in {path.name}", [], [file])
            lines, written = run_lines(run), RESULTS
        else:
            lines, summary = _adapt_alone(model, targets, file, results.scratch)
            written = {name: RESULTS[name] for name in (PREDICTIONS, MODEL, SUMMARY)}
    return Findings([*lines, *written_lines(folder, written, results)], summary)


def _read(job: AdaptJob, model: Any, file: DataFile) -> Targets:
    check_has_column(file, job.label, "--label")
    check_has_column(file, job.index, "--index")
    source, index = source_of(model, job.label), job.index or getattr(model, "index_column_", None)
    if job.label in (source.schema or ()):
        raise InputError(f"The model predicts from {job.label!r}, so that cannot be the label.")
    if isinstance(file, Table):
        file.check_size()
    target = read_like(file, source, job.reading, None, index=index, own_columns=False)
    if isinstance(file, Table):
        check_has_all(file, source.schema or {}, target.schema)
    model.index_column_ = index
    return Targets(job, source, [target], names_of([file]))


def _adapt_alone(model: Any, targets: Targets, file: DataFile, folder: Path) -> tuple[list[str], dict[str, Any]]:
    """By a method's own `adapt`, which has no diagnosis and no estimate."""
    given, name = targets.arguments(), type(model).__name__
    model.notes_ = []
    adapt_own(model, given["X_target"], given.get("y_target"))
    score = targets.true_score(model, *targets.predict(model, folder)[1:])
    summary = {
        "version": acclimate.__version__,
        "target": targets.names[0],
        "label": targets.source.label,
        "task": model.task_,
        "method": name,
        "alarm": getattr(model, "drift_", None),
        "true_score": score,
        "target_labels": targets.rows.use_of_labels,
        "notes": [*targets.notes, *notes_on(file), *model.notes_],
    }
    save_with_summary(model, summary, folder)
    lines = [*summary["notes"], f"The model was adapted with {name}, which gives no diagnosis and no estimate."]
    if summary["alarm"]:
        lines.append(ALARMS[summary["alarm"]])
    if score is not None:
        measure = (
            f"average error is {number(score)}" if model.task_ == "regression" else f"accuracy is {percent(score)}"
        )
        lines.append(f"By the target's own labels, the {measure}.")
    return lines, summary
