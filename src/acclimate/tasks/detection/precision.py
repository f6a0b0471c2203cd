"""Average precision, as pycocotools works it out."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from acclimate.core.types import Array
from acclimate.tasks.detection.objects import Label, Objects, classes_of

#: Each metric's overlaps, among COCO's ten from 0.5 to 0.95.
OVERLAPS = {"mAP": slice(None), "AP50": slice(0, 1), "AP75": slice(5, 6)}


def mean_precisions(truths: Sequence[Objects | None], predictions: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Over the classes that have a box. With no box at all there is no precision, and each is NaN."""
    table = np.array(list(class_precisions(truths, predictions).values()))
    return {name: float(table[:, part].mean()) if len(table) else np.nan for name, part in OVERLAPS.items()}


def class_precisions(truths: Sequence[Objects | None], predictions: Sequence[Mapping[str, Any]]) -> dict[Label, Array]:
    """Each class's average precision at each overlap. Where a class is present without a box, no find is wrong."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    classes = classes_of(truths)
    numbers = {str(label): number for number, label in enumerate(classes)}
    true: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []

    def add(entries: list[dict[str, Any]], image: int, box: Any, label: Label, **more: float) -> None:
        if str(label) in numbers:
            ids = {"id": len(entries) + 1, "image_id": image, "category_id": numbers[str(label)]}
            entries.append({**ids, "bbox": coco_box(box), "area": 1, **more})

    for image, (truth, prediction) in enumerate(zip(truths, predictions, strict=True)):
        if truth is None:
            continue
        for box, label, crowd in zip(truth.boxes, truth.labels, truth.crowd, strict=True):
            add(true, image, box, label, iscrowd=int(crowd))
        for label in truth.present:
            add(true, image, (0, 0, *truth.size), label, iscrowd=1)
        for box, label, score in zip(prediction["boxes"], prediction["labels"], prediction["scores"], strict=True):
            add(found, image, box, label, score=float(score))
    if not true:
        return {}
    lists = {"images": [{"id": at} for at in range(len(truths))], "categories": [{"id": n} for n in numbers.values()]}
    with redirect_stdout(io.StringIO()):
        sets = COCO(), COCO()
        for each, entries in zip(sets, (true, found), strict=True):
            each.dataset = {**lists, "annotations": entries}
            each.createIndex()
        judge = COCOeval(*sets, "bbox")
        judge.params.areaRng, judge.params.maxDets = judge.params.areaRng[:1], judge.params.maxDets[-1:]
        judge.evaluate()
        judge.accumulate()
    precisions = judge.eval["precision"][..., 0, 0].mean(1).T
    return {label: row for label, row in zip(classes, precisions, strict=True) if row[0] >= 0}


def coco_box(corners: Any) -> list[float]:
    left, top, right, bottom = map(float, corners)
    return [left, top, right - left, bottom - top]
