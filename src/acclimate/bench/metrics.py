"""Scores of predictions. This is the one place that reads the labels that are kept for scoring."""

from typing import Any

import numpy as np
import pandas as pd

from acclimate.core.types import Array, Task
from acclimate.datasets.domain_set import Metric

#: By task, and by whether they need groups of rows. A task's first is its default.
METRICS: dict[tuple[Task, bool], dict[Metric, str]] = {
    ("classification", False): {
        "accuracy": "accuracy",
        "class-mean": "mean of the classes' accuracies",
        "macro-f1": "mean of the classes' F1",
    },
    ("classification", True): {
        "worst-group": "accuracy of the worst group",
        "tenth-percentile": "10th percentile of the groups' accuracies",
    },
    ("regression", False): {"mae": "mean absolute error", "rmse": "root mean squared error"},
    ("regression", True): {"worst-correlation": "Pearson correlation of the worst group"},
}
TITLES = {metric: title for titles in METRICS.values() for metric, title in titles.items()}
ERRORS = tuple(METRICS["regression", False])


def all_scores(task: Task, truth: Array, predicted: Array, groups: Array | None) -> dict[str, float | None]:
    """Every metric that applies, so that a table can change its metric without a new fit. None if one is undefined."""
    scores = (_of_values if task == "regression" else _of_classes)(truth, predicted, groups)
    return {metric: float(score) if np.isfinite(score) else None for metric, score in scores.items()}


def _of_classes(truth: Array, predicted: Array, groups: Array | None) -> dict[Metric, Any]:
    """Means are over the classes that the target has."""
    numbers = pd.factorize(np.concatenate([truth.astype(object), predicted.astype(object)]))[0]
    true, answered = np.split(numbers, 2)
    right, rows = true == answered, np.bincount(true)
    hits, answers = np.bincount(true, right), np.bincount(answered, minlength=len(rows))[: len(rows)]
    scores: dict[Metric, Any] = {
        "accuracy": right.mean(),
        "class-mean": np.mean(hits / rows),
        "macro-f1": np.mean(2 * hits / (rows + answers)),
    }
    if groups is None or (groups < 0).all():
        return scores
    by_group = pd.Series(right[np.nonzero(groups >= 0)[0]]).groupby(groups[groups >= 0]).mean()
    return scores | {"worst-group": by_group.min(), "tenth-percentile": by_group.quantile(0.1)}


def _of_values(truth: Array, predicted: Array, groups: Array | None) -> dict[Metric, Any]:
    truth = truth.astype(float)
    scores: dict[Metric, Any] = {
        "mae": np.abs(predicted - truth).mean(),
        "rmse": np.sqrt(np.square(predicted - truth).mean()),
    }
    if groups is None or (groups < 0).all():
        return scores
    members = [(groups == number).any(axis=1) for number in np.unique(groups[groups >= 0])]
    with np.errstate(all="ignore"):
        worst = np.min([np.corrcoef(truth[rows], predicted[rows])[0, 1] for rows in members])
    return scores | {"worst-correlation": worst}
