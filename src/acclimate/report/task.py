"""What a run of a task did, as sentences, as JSON and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import acclimate
from acclimate.auto.phrases import counted
from acclimate.core.types import Array
from acclimate.report.page import template
from acclimate.report.thumbnails import picture_url
from acclimate.tasks.base import TaskEstimator
from acclimate.tasks.files import Examples

PICTURE_SIDE = 320


@dataclass(frozen=True, kw_only=True)
class TaskRun:
    model: TaskEstimator
    sources: Sequence[Examples]
    target: Examples
    notes: Sequence[str]
    #: By the target's labels that were kept from the fit, and the number of those.
    scores: Mapping[str, float]
    scored: int
    #: Names and images to show on the page.
    pictures: Sequence[tuple[str, Any]] = ()

    @property
    def done(self) -> str:
        model, unit = self.model, self.model.files.unit
        return (
            f"{type(model).__name__} was given {counted(self.source_rows, unit)} of the source, "
            f"and predicted {counted(len(self.target.y), unit)} of the target."
        )

    @property
    def source_rows(self) -> int:
        return sum(len(source.labelled) for source in self.sources)

    @property
    def outcome(self) -> str:
        unit = self.model.files.unit
        if not self.scores:
            advice = self.model.files.how_to_measure or (
                f"give a target whose every {unit} has a label, "
                "and compare with a run without adapting: --set strength=0"
            )
            return f"How good the predictions are is unknown. To measure it, {advice}."
        scores = ", ".join(f"{name} {value:.4g}" for name, value in self.scores.items())
        return f"True scores on {counted(self.scored, unit)} of the target: {scores}."


def task_lines(run: TaskRun) -> list[str]:
    return [*run.notes, *[""] * bool(run.notes), run.done, run.outcome]


def summarize_task(run: TaskRun) -> dict[str, Any]:
    return {
        "version": acclimate.__version__,
        "task": run.model.facts.tasks[0],
        "method": type(run.model).__name__,
        "source_rows": run.source_rows,
        "target_rows": len(run.target.y),
        "scored_rows": run.scored,
        "true_scores": {name: float(value) if np.isfinite(value) else None for name, value in run.scores.items()},
        "notes": list(run.notes),
    }


def render_task_report(run: TaskRun) -> str:
    return template("task.html").render(
        run=run,
        model=run.model,
        method=type(run.model).__name__,
        curves={name: (_curve(values), values) for name, values in run.model.history_.items() if len(values) > 1},
        pictures=[(name, picture_url(picture, PICTURE_SIDE)) for name, picture in run.pictures],
        version=acclimate.__version__,
    )


def _curve(values: Array) -> str:
    """The points of a line in a box of 100 by 40."""
    heights = (values - values.min()) / (np.ptp(values) or 1)
    return " ".join(
        f"{x:.1f},{38 - 36 * y:.1f}" for x, y in zip(np.linspace(0, 100, len(values)), heights, strict=True)
    )
