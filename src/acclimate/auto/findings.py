"""What the automatic mode finds, as plain records for programs, the report and the model file."""

from typing import Literal

from acclimate.auto.column_shift import ColumnShift
from acclimate.core.records import record
from acclimate.selection.estimate import Estimate

ShiftSize = Literal["unknown", "negligible", "small", "moderate", "large"]


@record("class_shares")
class ClassShares:
    """Each class's share of the source, and its estimated share of the target."""

    classes: tuple[str, ...]
    source: tuple[float, ...]
    target: tuple[float, ...]
    #: The part of the shift, 0 to 1, that giving the source the target's class shares removes.
    explained: float
    verdict: Literal["unchanged", "explains", "partly explains", "does not explain"]


@record("diagnosis")
class Diagnosis:
    """How a target differs from its source. `str()` gives it in plain sentences."""

    source_rows: int
    target_rows: int
    #: "unknown" if there are too few rows to tell.
    size: ShiftSize
    #: Held-out AUC of telling target rows from source rows: 0.5 if they are alike, 1 if wholly apart.
    auc: float
    #: The chance of so high an AUC with no shift.
    p_value: float
    #: The share of target rows that lie where the source has almost none, beyond the share that chance gives.
    outside: float
    #: The columns, most shifted first.
    columns: tuple[ColumnShift, ...]
    #: None for regression, or without source labels.
    class_shares: ClassShares | None
    #: Columns left out, columns that copy the label, and the like.
    notes: tuple[str, ...]
    #: The share of target rows that seem to be of a class that the source lacks. Zero is no proof that there is none.
    new_class: float = 0.0

    def __str__(self) -> str:
        from acclimate.auto.wording import describe_diagnosis

        return "\n".join(describe_diagnosis(self))


#: The name of the one ordinary model that the target has a say in.
WITHOUT_STUCK = "Refitted without stuck columns"


@record("member")
class Member:
    """One model of the pool."""

    #: Short and distinct, such as "Per-domain scaling, boosted trees".
    name: str
    #: The public estimator, such as "DomainScaling". "NoAdaptation" marks an ordinary model.
    method: str
    #: Its share of the blend. Zero if it was fitted and left out.
    weight: float
    #: Accuracy, or mean absolute error, on held-out source rows.
    source_score: float
    #: Why it has that weight, in a sentence.
    reason: str

    @property
    def is_adapted(self) -> bool:
        return self.method != "NoAdaptation" or WITHOUT_STUCK in self.name


@record("source_use")
class SourceUse:
    """What one of several sources contributes."""

    name: str
    rows: int
    #: Its share of the training weight. Zero if it was left out.
    weight: float
    reason: str


@record("target_result")
class TargetResult:
    """What is expected on one of several targets."""

    name: str
    rows: int
    estimate: Estimate
