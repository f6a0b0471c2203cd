"""predictions.csv: each row as typed, then its prediction, a probability a class, and any columns of doubt."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from acclimate.core.streams import streamed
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

    def write(part: Predicted) -> None:
        nonlocal rows
        if not rows:
            file.write(_header(data, classes or (), part.doubt))
        file.write(_text(part, labels, rows))
        rows += len(part.outputs)

    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        list(streamed(write, parts, 1))
    return rows


def _text(part: Predicted, labels: list[str], first_row: int) -> str:
    outputs = part.outputs
    own = defused(part.block.csv_lines()) if part.block else list(map(str, range(first_row, first_row + len(outputs))))
    if labels:
        numbers, answers = outputs.argmax(axis=1), labels
        if part.is_unknown is not None:
            numbers[part.is_unknown], answers = -1, [*labels, *defused(join_rows([[part.unknown]]))]
        columns = [np.array(answers, dtype=object)[numbers].tolist(), _six_places(outputs)]
    else:
        columns = [[f"{value:.10g}" for value in outputs[:, 0].tolist()]]
    if part.doubt:
        columns.append(defused(join_rows(zip(*part.doubt.values(), strict=True))))
    # One join for the whole block: each row's cells, with a comma after each but the last.
    stride = 2 * (1 + len(columns))
    pieces = [*[","] * (stride - 1), "\n"] * len(own)
    for at, column in enumerate([own, *columns]):
        pieces[2 * at :: stride] = column
    for row in np.flatnonzero(np.isnan(outputs[:, 0])).tolist():
        pieces[row * stride + 1 : (row + 1) * stride - 1] = ["," * (1 + len(labels) + len(part.doubt))] + [""] * (
            stride - 3
        )
    return "".join(pieces)


def _six_places(probabilities: Array) -> list[str]:
    """Each row as cells like 0.250000. They all have one length, so their digits can be written at once."""
    millionths = np.rint(np.nan_to_num(probabilities).clip(0, 1) * 1e6).astype(np.uint32)
    letters = np.empty((*millionths.shape, 9), dtype=np.uint8)
    letters[..., 1], letters[..., 8], letters[:, -1, 8] = ord("."), ord(","), ord("\n")
    for place in (7, 6, 5, 4, 3, 2, 0):
        millionths, digits = np.divmod(millionths, 10)
        letters[..., place] = digits + ord("0")
    return letters.tobytes().decode().splitlines()


def _header(data: DataFile, classes: Sequence[object], doubt: Iterable[str]) -> str:
    own = data.header if isinstance(data, Table) else ["row"]
    usual = ["prediction", *(f"probability_{label}" for label in classes), *doubt]
    added = distinct(usual, taken=[name for typed in own for name in (typed, typed.strip().lower())])
    if added[0] != usual[0]:
        data.notes.append(f"{data.path} already has a column {usual[0]!r}, so the new one is {added[0]!r}.")
    return defused(join_rows([[*own, *added]]))[0] + "\n"
