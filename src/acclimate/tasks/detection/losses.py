"""DETR's loss, extended to images that are annotated in part."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.types import Tensor
from acclimate.deep.plan import Losses
from acclimate.tasks.detection.geometry import centred, cornered, mostly_within
from acclimate.tasks.detection.scenes import Truth

#: DETR's weights: of a box's distance and of its overlap beside its class, and of "no object" beside a class.
DISTANCE_WEIGHT, OVERLAP_WEIGHT, NO_OBJECT_WEIGHT = 5.0, 2.0, 0.1
#: For each class that is present without a box, so many of the best unmatched queries are not taught "no object".
SPARED_QUERIES = 2


def detection_losses(logits: Tensor, boxes: Tensor, truths: Sequence[Any], prefix: str = "") -> Losses:
    """Each true box is matched with one query, which learns its class and place. The others learn "no object"."""
    from transformers.image_transforms import center_to_corners_format as corners
    from transformers.loss.loss_for_object_detection import HungarianMatcher, generalized_box_iou

    if not torch.isfinite(boxes).all():  # The matcher would fail, where the trainer names the cause.
        return {f"{prefix}boxes": boxes.sum()}
    classes = [torch.as_tensor(truth.classes, device=logits.device) for truth in truths]
    places = [boxes.new_tensor(centred(truth.boxes)) for truth in truths]
    matches = HungarianMatcher(1, DISTANCE_WEIGHT, OVERLAP_WEIGHT)(
        {"logits": logits, "pred_boxes": boxes},
        [{"class_labels": labels, "boxes": each} for labels, each in zip(classes, places, strict=True)],
    )
    taught = torch.full(logits.shape[:2], logits.shape[2] - 1, device=logits.device)
    weights = torch.full_like(logits[..., 0], NO_OBJECT_WEIGHT)
    for at, (queries, objects) in enumerate(matches):
        if len(truths[at].ignored) or truths[at].present:
            weights[at, _spared(logits[at].detach(), boxes[at].detach(), queries, truths[at])] = 0
        taught[at, queries], weights[at, queries] = classes[at][objects], 1
    found = torch.cat([boxes[at, queries] for at, (queries, _) in enumerate(matches)])
    true = torch.cat([places[at][objects] for at, (_, objects) in enumerate(matches)])
    misses = 1 - generalized_box_iou(corners(found), corners(true)).diagonal()
    errors = F.cross_entropy(logits.flatten(0, 1), taught.flatten(), reduction="none")
    distance = (found - true).abs().sum()
    return {
        f"{prefix}classes": errors @ weights.flatten() / weights.sum().clamp(min=NO_OBJECT_WEIGHT),
        f"{prefix}boxes": (DISTANCE_WEIGHT * distance + OVERLAP_WEIGHT * misses.sum()) / max(1, len(true)),
    }


def _spared(logits: Tensor, boxes: Tensor, matched: Tensor, truth: Truth) -> list[int]:
    by_score = logits.softmax(1)[:, -1].argsort().cpu().numpy()
    likeliest = by_score[~np.isin(by_score, matched.numpy())][: SPARED_QUERIES * len(truth.present)]
    return np.union1d(likeliest, np.flatnonzero(mostly_within(cornered(boxes.cpu().numpy()), truth.ignored))).tolist()
