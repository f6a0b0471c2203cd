"""Tables with a class a row: labels read as the main job reads them, and its predictions.csv."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError, listed
from acclimate.core.types import Array
from acclimate.io.domains import Source, read_labels
from acclimate.io.kinds import infer_kinds
from acclimate.io.label_column import class_labels
from acclimate.io.parser import Parser, Wanted
from acclimate.io.predictions import Predicted, write_predictions
from acclimate.tasks.files import Examples, Lesson, TaskFiles
from acclimate.tasks.tables import Sheet


@dataclass(frozen=True)
class LabelledSheet:
    sheet: Sheet
    #: The label's column, if the table has one.
    position: int | None

    def labels(self, like: Sequence[Any] = ()) -> list[Any]:
        """None for a gap. `like` are another file's labels, whose spelling these take."""
        table, blocks, reading = self.sheet.table, self.sheet.blocks, self.sheet.layout.reading
        if self.position is None:
            return [None] * len(self.sheet.lines)
        if like:
            source = Source(pd.DataFrame(), y=np.array(like, dtype=object), task="classification")
            return read_labels(table, blocks, self.position, source, reading).tolist()
        is_number = infer_kinds(table, blocks, [self.position], reading.missing)[self.position] == "number"
        wanted = {"y": Wanted(self.position, "number" if is_number else "category")}
        parsed = Parser(table, wanted, reading, blocks, fitted=True).frame(blocks)["y"].to_numpy()
        return class_labels(table, blocks, self.position, parsed).tolist()

    def examples(self, X: Any) -> Examples:
        return Examples(path=self.sheet.table.path, X=X, y=self.labels(), notes=self.sheet.notes, origin=self)


class ClassFiles(TaskFiles):
    """`read` ends in `LabelledSheet.examples`."""

    results: ClassVar[Mapping[str, str]] = {"predictions.csv": "the target's rows, each with its prediction"}

    def lesson(self, sources: Sequence[Examples], target: Examples, *, learn_all: bool) -> Lesson:
        for source in sources:
            if source.origin.position is None:
                sheet = source.origin.sheet
                name = sheet.layout.columns.get(self.label)
                raise InputError(
                    f"{source.path} has no column {repr(name) if name else f'that is clearly the {self.label}'}. It "
                    f"has {listed(sheet.table.columns, 30)}: name it with --label. The labelled file comes first."
                )
        if sources[0].labelled:
            for later in (*sources[1:], target):
                _respell(later, sources[0].y)
        return super().lesson(sources, target, learn_all=learn_all)

    def predicted(self, model: Any, X: Any) -> Array:
        return model.predict_proba(X)

    def scores(self, examples: Examples, scored: Sequence[int], predictions: Any, model: Any) -> dict[str, float]:
        return super().scores(examples, scored, model.classes_[predictions.argmax(axis=1)], model)

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        sheet = examples.origin.sheet
        parts = np.split(predictions, np.cumsum([len(block.lines) for block in sheet.blocks])[:-1])
        write_predictions(path, sheet.table, model.classes_.tolist(), map(Predicted, sheet.blocks, parts))


def _respell(examples: Any, like: Sequence[Any]) -> None:
    """What was said of the labels when they were read alone, such as that NA is a class, no longer holds."""
    said = examples.origin.sheet.table.notes
    said[:] = [note for note in said if " is a class. " not in note]
    examples.y[:] = examples.origin.labels(like)
    examples.notes[:] = examples.origin.sheet.notes
