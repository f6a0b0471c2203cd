"""Is there a shift, how large, where, and of what kind."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from acclimate.auto.baseline import fit_baseline
from acclimate.auto.column_shift import ColumnShift, column_shifts
from acclimate.auto.effort import Effort
from acclimate.auto.evidence import FEWEST_ROWS, Evidence, gather_evidence
from acclimate.auto.findings import ClassShares, Diagnosis, ShiftSize
from acclimate.auto.new_classes import NewClass, find_new_class
from acclimate.auto.screened import Screened
from acclimate.auto.views import narrowest
from acclimate.core.checks import check_choice, check_rows
from acclimate.core.facts import Facts
from acclimate.core.types import Array, Task
from acclimate.encode.encoders import TableEncoder
from acclimate.estimator import Prepared, settings
from acclimate.shallow.method import TaskSetting
from acclimate.shallow.wild_values import without_wild_values

#: The AUCs of one column moved by 0.75 and by 1.5 standard deviations.
MODERATE, LARGE = 0.7, 0.85
#: Class shares count as changed once this much of the target would have to be relabelled to undo it.
SHARES_CHANGE = 0.05
#: The source rows on which a diagnosis alone fits its classifier.
CLASSIFIER_ROWS = 5000


@settings
class _Reader(Screened):
    """Reads input exactly as the automatic mode does."""

    facts = Facts(summary="Reads input for a diagnosis", paper=None, shift="any")
    task: TaskSetting

    def _declared_task(self) -> Task | None:
        return None if self.task == "auto" else self.task


def diagnose(
    X: Any,
    X_target: Any,
    y: Any = None,
    *,
    task: TaskSetting = "auto",
    ignore: Collection[str] = (),
    keep: Collection[str] = (),
    text: Collection[str] = (),
    encoder: Any = None,
    random_state: Any = 0,
) -> Diagnosis:
    """Compare a target with its source. With the source's classes in `y`, also test whether their shares explain it."""
    check_choice("task", task, ("auto", "classification", "regression"))
    if y is None:
        y, task = np.zeros(check_rows(X, "X").shape[0]), "regression"
    reader = _Reader(task=task, ignore=ignore, keep=keep, text=text, encoder=encoder, random_state=random_state)
    prepared = reader.prepare(X, y, X_target)
    sample = without_wild_values(prepared.problem.sampled(2 * CLASSIFIER_ROWS, CLASSIFIER_ROWS), reader.note)[0]
    problem = narrowest(sample, prepared.encoder.representations)
    baseline = (
        None if problem.is_regression else fit_baseline(problem.sampled(CLASSIFIER_ROWS, CLASSIFIER_ROWS), Effort())
    )
    evidence, notes = gather_evidence(problem, baseline), vars(reader).get("notes_", [])
    return write_up(prepared, evidence, moved_columns(prepared), notes, find_new_class(problem))


def moved_columns(prepared: Prepared) -> tuple[ColumnShift, ...]:
    X, X_target = prepared.X, prepared.X_target
    if min(X.shape[0], X_target.shape[0]) < FEWEST_ROWS:
        return ()
    if isinstance(encoder := prepared.encoder, TableEncoder):
        X, X_target = (encoder.table(rows)[list(encoder.kinds)] for rows in (X, X_target))
    elif isinstance(X_target, pd.DataFrame):
        X_target = X_target.to_numpy(float)
    return column_shifts(X, X_target, prepared.problem.rng(), encoder)


def write_up(
    prepared: Prepared,
    evidence: Evidence,
    columns: tuple[ColumnShift, ...],
    notes: list[str],
    new: NewClass | None = None,
) -> Diagnosis:
    separation, problem = evidence.separation, prepared.problem
    return Diagnosis(
        source_rows=problem.X.shape[0],
        target_rows=problem.X_target.shape[0],
        size=_size(evidence),
        auc=separation.auc,
        p_value=separation.p_value,
        outside=separation.outside * separation.is_real,
        columns=columns,
        class_shares=_class_shares(prepared, evidence, evidence.shares),
        notes=tuple(notes),
        new_class=new.share if new else 0.0,
    )


def with_adapted_shares(diagnosis: Diagnosis, prepared: Prepared, evidence: Evidence, outputs: Array) -> Diagnosis:
    """Where more than the shares changed, an adapted model's predictions are the better guide to them."""
    if evidence.shares is None or evidence.shares_explain:
        return diagnosis
    return replace(diagnosis, class_shares=_class_shares(prepared, evidence, outputs.mean(axis=0)))


def _size(evidence: Evidence) -> ShiftSize:
    if not evidence.has_rows:
        return "unknown"
    if not evidence.separation.is_real:
        return "negligible"
    return (
        "large" if evidence.separation.auc >= LARGE else "moderate" if evidence.separation.auc >= MODERATE else "small"
    )


def _class_shares(prepared: Prepared, evidence: Evidence, target: Array | None) -> ClassShares | None:
    if target is None or prepared.classes is None:
        return None
    source = prepared.problem.class_shares()
    shares = ClassShares(
        tuple(map(str, prepared.classes.values)),
        tuple(source.tolist()),
        tuple(target.tolist()),
        evidence.explained,
        "explains",
    )
    if evidence.shares_explain:
        return shares
    if not evidence.separation.is_real or np.abs(target - source).sum() / 2 < SHARES_CHANGE:
        return replace(shares, verdict="unchanged")
    return replace(shares, verdict="partly explains" if evidence.explained >= 0.25 else "does not explain")
