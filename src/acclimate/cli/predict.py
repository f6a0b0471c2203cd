"""A saved model on a file of any length, a block at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.auto.phrases import counted
from acclimate.cli.doubt import Doubt
from acclimate.cli.saved_model import column_names, open_model, schema_of
from acclimate.cli.terminal import Findings
from acclimate.core.errors import InputError, listed
from acclimate.core.progress import announce
from acclimate.core.steps import Chain, IndexedStep
from acclimate.core.streams import read_ahead
from acclimate.core.types import ColumnKind
from acclimate.encode.unreadable import unreadable_names, unreadable_sentence
from acclimate.io.files import (
    ARRAYS,
    PARQUET,
    UNREAD,
    WORKBOOKS,
    DataFile,
    check_has_column,
    has_column,
    notes_on,
    open_data,
)
from acclimate.io.predictions import Predicted, write_predictions
from acclimate.io.results import writing_results
from acclimate.io.streaming import stream_rows
from acclimate.io.table import Reading
from acclimate.io.text import COMPRESSED


def predict_into(
    out: Path,
    model_path: Path,
    data: Path,
    reading: Reading,
    *,
    target: str | None,
    index_column: str | None,
    columns: Sequence[str],
    doubt: Doubt,
    trust: bool,
) -> Findings:
    model, model_path = open_model(model_path, trust=trust, only_outputs=doubt == Doubt())
    if not hasattr(model, "predictor_"):
        from acclimate.cli.task_job import predict_task_into, refuse_unused

        refuse_unused(model.facts.tasks[0], {"--target": target, "--index": index_column}, doubt)
        return predict_task_into(out, model, model_path, data, reading, columns)
    if columns:
        raise InputError("--column is for a model of another task than classification or regression.")
    if out.is_dir() or out.suffix.lower() in (*ARRAYS, *PARQUET, *UNREAD, *WORKBOOKS, ".tsv", *COMPRESSED):
        raise InputError(f"Predictions are written as CSV, so --out must name a .csv file, not {out}.")
    doubt.apply(model)
    predictor, file = model.predictor_, open_data(data, reading)
    targets = list(getattr(model, "target_steps_", ()))
    if target is not None and target not in targets:
        known = f"its targets are {listed(targets, 20)}" if targets else "it has only one"
        raise InputError(f"The model has no target {target!r}: {known}.")
    encoder, column = predictor.encoder, None if target else _domain_column(model, file)
    index = _index_column(model, file, index_column)
    if targets and not (target or column) and model.facts.setting != "stream":
        file.notes.append(
            f"Each row went to the target that it resembles. To name one of {listed(targets)}, pass --target."
        )
    schema, names = schema_of(encoder), column_names(encoder)
    unreadable: list[str] = []

    def predicted() -> Iterator[Predicted]:
        done = 0
        aside: dict[str, ColumnKind] = {column: "category"} if column else {}
        blocks = stream_rows(file, schema, names, encoder.input_widths, reading, aside | index)
        for block, rows, values in read_ahead(blocks):
            announce("Predicting rows", done)
            places = next((values[name] for name in index), None)
            outputs = model.outputs(rows, values[column] if column else target or "target", places)
            unreadable.extend(unreadable_names(encoder, rows, np.flatnonzero(np.isnan(outputs[:, 0])), first=done))
            yield doubt.predicted(model, block, rows, outputs)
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


def _index_column(model: Any, file: DataFile, given: str | None) -> dict[str, ColumnKind]:
    """The column that places each row, with its kind, if the model has a use for one and the file has it."""
    check_has_column(file, given, "--index")
    steps = (model.predictor_.step, *getattr(model, "target_steps_", {}).values())
    last = (step.steps[-1] if isinstance(step, Chain) and step.steps else step for step in steps)
    if (indexed := next((step for step in last if isinstance(step, IndexedStep)), None)) is None:
        file.notes += ["--index was not used: the model is the same all along it."] * bool(given)
        return {}
    column = given or getattr(model, "index_column_", None)
    if column and has_column(file, column):
        return {column: "date" if indexed.is_dates else "number"}
    file.notes.append("Each row's place on the index was judged from the row. To give it, pass --index.")
    return {}


def _domain_column(model: Any, file: DataFile) -> str | None:
    """The column that named the targets in fitting, if this file has it too."""
    column = getattr(model, "domain_column_", None)
    return column if has_column(file, column) else None
