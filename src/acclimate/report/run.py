"""What a report is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from acclimate.auto.findings import Diagnosis
from acclimate.auto.phrases import number, percent
from acclimate.report.thumbnails import Gallery


@dataclass(frozen=True)
class Run:
    #: A fitted AutoClassifier or AutoRegressor.
    model: Any
    source_name: str
    target_name: str
    label: str
    #: Sentences to show beside the model's own notes.
    notes: Sequence[str] = ()
    #: Accuracy (0 to 1) or mean absolute error, if every target row had a label that was kept from fitting.
    true_score: float | None = None
    unadapted_true_score: float | None = None
    #: The same for those of several targets that have one, by name.
    true_scores: Mapping[str, float] = field(default_factory=dict)
    #: The target rows whose labels were learned from.
    learned_labels: int = 0
    #: The share of target rows that the model flags as unlike any in the source.
    unfamiliar: float | None = None
    #: The share answered as unknown, if the model was to answer so.
    unknown: float | None = None
    #: Images to show, from `galleries`. Without them the page holds nothing of any one row.
    galleries: Sequence[Gallery] = ()

    @property
    def all_notes(self) -> list[str]:
        return list(dict.fromkeys([*self.notes, *self.model.notes_]))

    @property
    def is_regression(self) -> bool:
        return self.model.task_ == "regression"

    @property
    def method_name(self) -> str | None:
        """The one method used in place of the blend, if any."""
        if hasattr(self.model, "method_used_"):
            return self.model.method_used_
        if (method := self.model.method) is None:
            return None
        # A model from an earlier release keeps no estimator among its settings, but its members remember the name.
        return type(method).__name__ if hasattr(method, "facts") else self.model.members_[0].method

    @property
    def drift(self) -> Diagnosis | None:
        """How the target differs from the model's last one, if it had one."""
        return getattr(self.model, "drift_", None)

    def score_text(self, score: float) -> str:
        return number(score) if self.is_regression else percent(score)
