"""The findings as plain values that `json.dumps` accepts."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

import acclimate
from acclimate.auto.findings import Diagnosis
from acclimate.auto.wording import describe_diagnosis, drift_sentence
from acclimate.report.run import Run
from acclimate.report.verdict import judge


def summarize(run: Run) -> dict[str, Any]:
    model = run.model
    return _plain(
        {
            "version": acclimate.__version__,
            "source": run.source_name,
            "target": run.target_name,
            "label": run.label,
            "task": model.task_,
            "classes": None if run.is_regression else model.classes_.tolist(),
            "method": run.method_name or "auto",
            "verdict": judge(run),
            "estimate": model.estimate_,
            "unadapted_estimate": model.unadapted_estimate_,
            "source_score": model.source_score_,
            "true_score": run.true_score,
            "unadapted_true_score": run.unadapted_true_score,
            "changed": model.changed_,
            "notes": run.all_notes,
            "learned_labels": run.learned_labels,
            "unfamiliar": run.unfamiliar,
            "unknown": run.unknown,
            "sources": model.sources_,
            "targets": [{**_plain(each), "true_score": run.true_scores.get(each.name)} for each in model.targets_],
            "members": model.members_,
            "diagnosis": summarize_diagnosis(model.diagnosis_),
            "drift": run.drift and {"sentences": [drift_sentence(run.drift)], **_plain(run.drift)},
        }
    )


def summarize_handover(run: Run) -> dict[str, Any]:
    """Of a model that has met no target yet."""
    kept = ("version", "source", "label", "task", "classes", "method", "source_score", "notes", "sources", "members")
    return {name: value for name, value in summarize(run).items() if name in kept} | {"target": None}


def summarize_diagnosis(diagnosis: Diagnosis) -> dict[str, Any]:
    return {"sentences": describe_diagnosis(diagnosis), **_plain(diagnosis)}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
