"""Scores of predictions. This is the one place that reads the labels that are kept for scoring."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from acclimate.core.types import Array
from acclimate.datasets.domain_set import Metric, SetTask
from acclimate.tasks.detection.geometry import best_overlaps

#: By task, and by whether they need groups of rows. A task's first is its default.
METRICS: dict[tuple[SetTask, bool], dict[Metric, str]] = {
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
    ("detection", False): {"box-accuracy": "mean of the images' box accuracies"},
    ("detection", True): {"group-box-accuracy": "mean of the groups' box accuracies"},
}
TITLES = {metric: title for titles in METRICS.values() for metric, title in titles.items()}
ERRORS = tuple(METRICS["regression", False])
SHARES = tuple(metric for (task, _), titles in METRICS.items() if task != "regression" for metric in titles)
#: As in WILDS: a box counts above this score, and finds the object that it overlaps most, if by this much.
LEAST_SCORE, LEAST_OVERLAP = 0.5, 0.5


def all_scores(task: SetTask, truth: Array, predicted: Array, groups: Array | None) -> dict[str, float | None]:
    """Every metric that applies, so that a table can change its metric without a new fit. None if one is undefined."""
    groups = None if groups is None or (groups < 0).all() else groups.reshape(len(truth), -1)
    scores = {"classification": _of_classes, "regression": _of_values, "detection": _of_boxes}[task](
        truth, predicted, groups
    )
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
    if groups is None:
        return scores
    by_group = _group_means(right, groups)
    return scores | {"worst-group": by_group.min(), "tenth-percentile": by_group.quantile(0.1)}


def _of_values(truth: Array, predicted: Array, groups: Array | None) -> dict[Metric, Any]:
    truth = truth.astype(float)
    scores: dict[Metric, Any] = {
        "mae": np.abs(predicted - truth).mean(),
        "rmse": np.sqrt(np.square(predicted - truth).mean()),
    }
    if groups is None:
        return scores
    members = [(groups == number).any(axis=1) for number in np.unique(groups[groups >= 0])]
    with np.errstate(all="ignore"):
        worst = np.min([np.corrcoef(truth[rows], predicted[rows])[0, 1] for rows in members])
    return scores | {"worst-correlation": worst}


def _of_boxes(truth: Array, predicted: Array, groups: Array | None) -> dict[Metric, Any]:
    accuracies = np.array(list(map(_box_accuracy, truth, predicted)))
    scores: dict[Metric, Any] = {"box-accuracy": accuracies.mean()}
    return scores if groups is None else scores | {"group-box-accuracy": _group_means(accuracies, groups).mean()}


def _box_accuracy(truth: Mapping[str, Any], predicted: Mapping[str, Any]) -> float:
    """The objects found, over all objects and wrong boxes, whatever their classes. An object's second box is wrong."""
    objects, boxes = np.reshape(truth["boxes"], (-1, 4)), predicted["boxes"][predicted["scores"] > LEAST_SCORE]
    if not (len(objects) and len(boxes)):
        return float(len(objects) == len(boxes))
    overlaps, which = best_overlaps(boxes, objects)
    found = len(np.unique(which[overlaps >= LEAST_OVERLAP]))
    return found / (len(objects) + len(boxes) - found)


def _group_means(values: Array, groups: Array) -> pd.Series:
    return pd.Series(values[np.nonzero(groups >= 0)[0]]).groupby(groups[groups >= 0]).mean()
