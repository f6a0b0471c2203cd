"""predictions.csv: each row as typed, then its prediction, a probability a class, and any columns of doubt."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from acclimate.core.types import Array
from acclimate.io.csv_lines import defused, join_rows
from acclimate.io.files import DataFile
from acclimate.io.table import Block, Table, distinct


@dataclass(frozen=True)
class Predicted:
    """Some consecutive rows."""

    #: As typed. An array has none.
    block: Block | None
    #: NaN for a row that has no prediction.
    outputs: Array
    #: Further columns by name, the same for every part of a file.
    doubt: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The rows that get `unknown` in place of a class, if the model can answer so.
    is_unknown: Array | None = None
    unknown: object = None


def write_predictions(path: Path, data: DataFile, classes: Sequence[object] | None, parts: Iterable[Predicted]) -> int:
    """Write each part and count the rows. An array's rows are numbered from 0."""
    labels = defused(join_rows([label] for label in classes or ()))
    rows = 0
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for part in parts:
            outputs, block = part.outputs, part.block
            if not rows:
                file.write(_header(data, classes or (), part.doubt))
            lines = defused(block.csv_lines()) if block else range(rows, rows + len(outputs))
            if labels:
                numbers, answers = outputs.argmax(axis=1), labels
                if part.is_unknown is not None:
                    numbers[part.is_unknown], answers = -1, [*labels, *defused(join_rows([[part.unknown]]))]
                columns = [[answers[number] for number in numbers.tolist()], *outputs.T.tolist()]
            else:
                columns = [[f"{value:.10g}" for value in outputs[:, 0].tolist()]]
            if part.doubt:
                columns.append(defused(join_rows(zip(*part.doubt.values(), strict=True))))
            template = "%s,%s" + ",%.6f" * len(labels) + ",%s" * bool(part.doubt) + "\n"
            text = [template % row for row in zip(lines, *columns, strict=True)]
            for row in np.flatnonzero(np.isnan(outputs[:, 0])).tolist():
                text[row] = f"{lines[row]}{',' * (1 + len(labels) + len(part.doubt))}\n"
            file.writelines(text)
            rows += len(outputs)
    return rows


def _header(data: DataFile, classes: Sequence[object], doubt: Iterable[str]) -> str:
    own = data.header if isinstance(data, Table) else ["row"]
    usual = ["prediction", *(f"probability_{label}" for label in classes), *doubt]
    added = distinct(usual, taken=[name for typed in own for name in (typed, typed.strip().lower())])
    if added[0] != usual[0]:
        data.notes.append(f"{data.path} already has a column {usual[0]!r}, so the new one is {added[0]!r}.")
    return defused(join_rows([[*own, *added]]))[0] + "\n"
