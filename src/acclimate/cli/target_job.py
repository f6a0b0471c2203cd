"""What `fit` and `adapt` share: reading targets' labels, and writing a model's results for those targets."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from acclimate.cli.doubt import Doubt
from acclimate.cli.target_rows import TargetRows
from acclimate.cli.terminal import json_text, table_lines
from acclimate.core.checks import check_rows, take_rows
from acclimate.core.problem import at_most
from acclimate.core.progress import announce
from acclimate.core.types import Array, Rows
from acclimate.io.domains import Source, Target
from acclimate.io.files import DataFile, notes_on
from acclimate.io.predictions import Predicted, write_predictions
from acclimate.io.results import MODEL, PREDICTIONS, REPORT, SUMMARY, TO_LABEL, Results, writing_results
from acclimate.io.table import Block, Reading
from acclimate.io.to_label import LabelSheet
from acclimate.report import Run, closing_lines, galleries, render_report, summarize

RESULTS = {
    REPORT: "what shifted and what was done: open it in a browser",
    PREDICTIONS: "the target's rows with their predictions",
    TO_LABEL: "the rows most worth labelling: fill in its first column and run again",
    MODEL: "for more rows: acclimate predict, or adapt if they drift",
    SUMMARY: "the findings, for programs",
}
#: The share of unfamiliar rows is judged on this many.
JUDGED_ROWS = 20_000


@dataclass(frozen=True, kw_only=True)
class TargetJob:
    targets: Sequence[Path]
    reading: Reading = field(default_factory=Reading)
    #: Filled-in copies of to_label.csv.
    labels: Sequence[Path] = ()
    learn_target_labels: bool = False
    doubt: Doubt = field(default_factory=Doubt)
    seed: int = 0

    @contextmanager
    def writing(self, folder: Path, files: Sequence[DataFile]) -> Iterator[tuple[Self, Results]]:
        """The job with the folder's own label sheet among its inputs, and where to write meanwhile."""
        earlier = [
            path.name
            for path in folder.glob("predictions_*.csv")
            if re.fullmatch(r"predictions_target\d+.csv", path.name)
        ]
        sheet = folder / TO_LABEL
        # That sheet is read like any other, and its labels are carried into the one that replaces it.
        others = [path for path in self.labels if path.resolve() != sheet.resolve()]
        job = replace(self, labels=[*others, sheet] if sheet.is_file() or len(others) < len(self.labels) else others)
        inputs = [*(file.path for file in files), *filter(Path.exists, others)]
        with writing_results(folder, list(dict.fromkeys([*self.results(), *earlier])), inputs) as results:
            yield job, results

    def results(self) -> dict[str, str]:
        further = {_predictions_name(at): f"the same for {path}" for at, path in enumerate(self.targets) if at}
        return dict([*list(RESULTS.items())[:2], *further.items(), *RESULTS.items()])


class Targets:
    """A job's target files once they are read."""

    def __init__(self, job: TargetJob, source: Source, targets: Sequence[Target], names: Sequence[str]) -> None:
        self.job, self.source, self.names = job, source, names
        self._sheet = LabelSheet(source, targets, names)
        self._given, sheet_notes = self._sheet.read(job.labels, job.reading)
        self.rows = TargetRows(source, targets, names, self._given, learn_all=job.learn_target_labels)
        self.notes = [*sheet_notes, *self.rows.notes()]

    def arguments(self) -> dict[str, Any]:
        """What `fit` or `adapt` is told of them."""
        rows = self.rows
        given = {
            "y_target": rows.learned if rows.labelled else None,
            "target_domains": rows.domains,
            "target_domain_index": rows.index,
        }
        known = {name: values[rows.order] for name, values in given.items() if values is not None}
        return {"X_target": take_rows(rows.X, rows.order), **known}

    def predict(self, model: Any, folder: Path) -> tuple[Rows, Array, Array | None]:
        """Write the predictions. Gives the rows, their outputs, and which were answered as unknown if any can be."""
        announce("Predicting the target")
        rows, X = self.rows, check_rows(self.rows.X, "The target")
        outputs = model.outputs(X, rows.domains if getattr(model, "targets_", ()) else "target", rows.index)
        classes = model.classes_.tolist() if self.source.task == "classification" else None
        unknown: list[Array] = []

        def predicted(block: Block | None, span: slice) -> Predicted:
            part = self.job.doubt.predicted(model, block, take_rows(X, span), outputs[span])
            unknown.extend([] if part.is_unknown is None else [part.is_unknown])
            return part

        for at, target in enumerate(rows.targets):
            parts = (predicted(*piece) for piece in rows.pieces(at))
            write_predictions(folder / _predictions_name(at), target.file, classes, parts)
        return X, outputs, np.concatenate(unknown) if unknown else None

    def write(
        self,
        model: Any,
        folder: Path,
        source_name: str,
        notes: Sequence[str],
        files: Sequence[DataFile],
        *,
        thumbnails: bool = False,
    ) -> tuple[Run, dict[str, Any]]:
        """Every result of an automatic model. `notes` come first, and those on reading the `files` last."""
        (X, outputs, unknown), rows, source = self.predict(model, folder), self.rows, self.source
        announce("Choosing rows to label")
        chosen = model.rows_to_label(take_rows(X, rows.order), y=rows.learned[rows.order])
        self._sheet.write(folder / TO_LABEL, np.arange(len(outputs))[rows.order][chosen].tolist(), self._given)

        announce("Writing the model and the report")
        readable = np.flatnonzero(~np.isnan(outputs[:, 0]))
        judged = readable[at_most(JUDGED_ROWS, len(readable), np.random.default_rng(self.job.seed))]
        run = Run(
            model,
            source_name,
            ", ".join(self.names),
            source.label or "",
            [*notes, *self.notes, *notes_on(*files)],
            **self._true_scores(model, X, outputs, unknown),
            learned_labels=rows.labelled,
            unfamiliar=float(model.unfamiliar(take_rows(X, judged)).mean()),
            unknown=None if unknown is None else float(unknown[readable].mean()),
            galleries=galleries(model, source.X, source.y, X, outputs) if thumbnails else (),
        )
        summary = summarize(run) | {"target_labels": rows.use_of_labels}
        save_with_summary(model, summary, folder)
        (folder / REPORT).write_text(render_report(run), encoding="utf-8", errors="replace")
        return run, summary

    def true_score(self, model: Any, outputs: Array, unknown: Array | None, part: Array | bool = True) -> float | None:
        """By the labels that were held back, if there are any. A label that is no class is right as unknown."""
        if not (scored := self.rows.scored & ~np.isnan(outputs[:, 0]) & part).any():
            return None
        predicted, labels = model.predictor_.decide(outputs[scored]), self.rows.truth[scored]
        if model.task_ == "regression":
            return float(np.abs(predicted - labels.astype(float)).mean())
        is_right = predicted.astype(object) == labels.astype(object)
        if unknown is not None:
            is_right = np.where(unknown[scored], ~pd.Series(labels).isin(model.classes_.tolist()), is_right)
        return float(is_right.mean())

    def _true_scores(self, model: Any, X: Rows, outputs: Array, unknown: Array | None) -> dict[str, Any]:
        """The whole target has a true score only if each of its domains has one."""
        names = np.asarray(self.rows.domains).astype(str)
        own = {target.name: self.true_score(model, outputs, unknown, names == target.name) for target in model.targets_}
        each = {name: score for name, score in own.items() if score is not None}
        if len(each) < len(own) or (score := self.true_score(model, outputs, unknown)) is None:
            return {"true_scores": each}
        unadapted = self.true_score(model, model.predictor_.through(model.unadapted_step_, X), None)
        return {"true_score": score, "unadapted_true_score": unadapted, "true_scores": each}


def save_with_summary(model: Any, summary: dict[str, Any], folder: Path) -> None:
    model.save(folder / MODEL)
    (folder / SUMMARY).write_text(json_text(summary), encoding="utf-8")


def _predictions_name(target: int) -> str:
    return f"predictions_target{target + 1}.csv" if target else PREDICTIONS


def run_lines(run: Run) -> list[str]:
    return [*run.all_notes, *(line for part in closing_lines(run) for line in ("", part))]


def written_lines(folder: Path, files: dict[str, str], results: Results) -> list[str]:
    moved = [f"The earlier results were moved to {results.previous}."] if results.previous else []
    return ["", "Wrote:", *table_lines([(str(folder / name), about) for name, about in files.items()]), *moved]
