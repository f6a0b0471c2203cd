"""A saved model on a file of any length, a block at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from acclimate.auto.phrases import counted
from acclimate.catalogue import load
from acclimate.cli.doubt import Doubt
from acclimate.cli.terminal import Findings
from acclimate.core.errors import InputError, listed
from acclimate.core.progress import announce
from acclimate.encode.columns import CategoryColumn
from acclimate.encode.encoders import Encoder, TableEncoder
from acclimate.encode.unreadable import unreadable_names, unreadable_sentence
from acclimate.estimator import Estimator
from acclimate.io.domains import Schema, stream_rows
from acclimate.io.files import ARRAYS, PARQUET, UNREAD, WORKBOOKS, DataFile, has_column, notes_on, open_data
from acclimate.io.predictions import Predicted, write_predictions
from acclimate.io.results import MODEL, writing_results
from acclimate.io.table import Reading


def predict_into(
    out: Path, model_path: Path, data: Path, reading: Reading, *, target: str | None, doubt: Doubt, trust: bool
) -> Findings:
    if out.is_dir() or out.suffix.lower() in (*ARRAYS, *PARQUET, *UNREAD, *WORKBOOKS, ".tsv", ".gz"):
        raise InputError(f"Predictions are written as CSV, so --out must name a .csv file, not {out}.")
    model_path = model_path / MODEL if model_path.is_dir() else model_path
    model = load(model_path, trust=trust)
    doubt.check(model)
    predictor, file = model.predictor_, open_data(data, reading)
    targets = list(getattr(model, "target_steps_", ()))
    if target is not None and target not in targets:
        known = f"its targets are {listed(targets, 20)}" if targets else "it has only one"
        raise InputError(f"The model has no target {target!r}: {known}.")
    encoder, column = predictor.encoder, None if target else _domain_column(model, file)
    names = encoder.names if isinstance(encoder, TableEncoder) else ()
    if targets and not (target or column):
        file.notes.append(
            f"Each row went to the target that it resembles. To name one of {listed(targets)}, pass --target."
        )
    unreadable: list[str] = []

    def predicted() -> Iterator[Predicted]:
        done = 0
        for block, rows, domains in stream_rows(file, _schema(encoder), names, encoder.input_widths, reading, column):
            announce("Predicting rows", done)
            outputs = model.outputs(rows, target or domains) if target or column else predictor.outputs(rows)
            unreadable.extend(unreadable_names(encoder, rows, np.flatnonzero(np.isnan(outputs[:, 0])), first=done))
            yield Predicted(block, outputs, doubt.columns(model, rows, outputs))
            done += len(rows)

    with writing_results(out.parent, [out.name], [model_path, file.path]) as results:
        classes = predictor.classes.values if predictor.classes else None
        rows = write_predictions(results.scratch / out.name, file, classes, predicted())
        if len(unreadable) == rows:
            raise InputError(f"None of the images of {data} can be read: {listed(unreadable)}.")
    notes = [*notes_on(file), *([unreadable_sentence(unreadable)] if unreadable else [])]
    if results.previous:
        notes.append(f"The earlier {out.name} was moved to {results.previous}.")
    lines = [*notes, f"Wrote predictions for {counted(rows - len(unreadable), 'row')} to {out}."]
    return Findings(lines, {"rows": rows, "out": str(out), "notes": notes})


def _domain_column(model: Estimator, file: DataFile) -> str | None:
    """The column that named the targets in fitting, if this file has it too."""
    column = getattr(model, "domain_column_", None)
    return column if has_column(file, column) else None


def _schema(encoder: Encoder) -> Schema | None:
    if not isinstance(encoder, TableEncoder):
        return None
    return {
        column.name: (column.kind, column.levels if isinstance(column, CategoryColumn) else ())
        for column in encoder.columns
    }
