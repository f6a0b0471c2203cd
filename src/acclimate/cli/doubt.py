"""What says how far to trust each prediction: further columns, and the answer "unknown".

Plain predictions import this too, so whatever would bring scikit-learn with it is imported where it is used.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from acclimate.core.errors import InputError
from acclimate.core.types import Array, Rows
from acclimate.io.predictions import Predicted
from acclimate.io.table import Block, distinct

#: Between the classes of a set.
SEPARATOR = " | "


def check_has_classes(task: str | None) -> None:
    if task == "regression":
        raise InputError("--unknown needs classes, and the task is regression.")


def unknown_label(classes: Iterable[object]) -> str:
    return distinct(["unknown"], taken=map(str, classes))[0]


@dataclass(frozen=True)
class Doubt:
    """What the user asked for."""

    flag: bool = False
    coverage: float | None = None
    unknown: bool = False

    def apply(self, model: Any) -> None:
        """Check that a saved model can give it, and let the model answer "unknown" if that is wanted."""
        if (self.flag or self.coverage) and not hasattr(model, "unfamiliar"):
            raise InputError(
                f"--doubt and --coverage need a model of the automatic mode, not a {type(model).__name__}."
            )

        if self.unknown:
            check_has_classes(model.task_)
            if not hasattr(model, "unknown_step_"):
                raise InputError(
                    "This model cannot answer unknown. Fit it again, with the automatic mode or an open-set method."
                )
            model.unknown = unknown_label(model.classes_.tolist()) if model.unknown is None else model.unknown

    def predicted(self, model: Any, block: Block | None, rows: Rows, outputs: Array) -> Predicted:
        columns = self._columns(model, rows, outputs)
        if getattr(model, "unknown", None) is None:
            return Predicted(block, outputs, columns)
        from acclimate.shallow.open_set import LIKELIER

        chances = model.unknown_probability(rows)
        columns["unknown_probability"] = [f"{chance:.6f}" for chance in chances.tolist()]
        return Predicted(block, outputs, columns, chances > LIKELIER, model.unknown)

    def _columns(self, model: Any, rows: Rows, outputs: Array) -> dict[str, list[str]]:
        columns = {}
        if self.flag:
            columns["unfamiliar"] = [str(flag).lower() for flag in model.unfamiliar(rows).tolist()]
        if self.coverage and model.task_ == "regression":
            for name, sign in (("low", -1), ("high", 1)):
                ends = outputs[:, 0] + sign * model.threshold(self.coverage)
                columns[name] = [f"{end:.10g}" for end in ends.tolist()]
        elif self.coverage:
            from acclimate.auto.doubt import prediction_sets

            order = np.argsort(-outputs, axis=1, kind="stable")
            sizes = prediction_sets(outputs, model.threshold(self.coverage)).sum(axis=1)
            classes = model.classes_.astype(str)
            columns["prediction_set"] = [
                SEPARATOR.join(classes[row[:size]]) for row, size in zip(order, sizes, strict=True)
            ]
        return columns
