"""What one fit of a detector works on, and the boxes that the detector proposes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from acclimate.core.backend import torch
from acclimate.core.progress import announce
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.processes import Processes
from acclimate.tasks.detection.geometry import cornered
from acclimate.tasks.detection.objects import Label
from acclimate.tasks.detection.scenes import Scenes

#: An image's proposals are its best few queries, and all whose probability of being an object is this or more.
FEW_PROPOSALS, LIKELY = 10, 0.3


@dataclass(kw_only=True)
class Course:
    """One fit."""

    classes: Sequence[Label]
    source: Scenes
    target: Scenes
    #: The part of the detector that learns, and frozen stages for describing crops.
    late: Module
    crop_stages: Module
    has_new_classes: bool
    processes: Processes
    seed: int
    #: What matched the frozen stages to the target.
    correction: dict[str, Array] | None = None

    def for_crops(self, scenes: Scenes) -> Scenes:
        """The same images, seen through `crop_stages`."""
        if len(scenes.early.layers) == len(self.crop_stages.layers):
            return scenes
        return replace(scenes, early=self.crop_stages.corrected(self.correction if scenes is self.target else None))


class Proposals(NamedTuple):
    """One image's queries: corners in shares of its sides, and the probabilities of each class and of no object."""

    boxes: Array
    probabilities: Array

    @classmethod
    def of(cls, late: Module, maps: list[Tensor]) -> "Proposals":
        with torch.no_grad():
            seen = late(maps)
        return cls(cornered(seen.boxes[0].cpu().numpy()).clip(0, 1), seen.logits[0].softmax(1).cpu().numpy())

    @property
    def objectness(self) -> Array:
        return 1 - self.probabilities[:, -1]

    def likeliest(self) -> "Proposals":
        """The best few, and any others that may well be objects."""
        order = np.argsort(-self.objectness, kind="stable")[: max(FEW_PROPOSALS, np.sum(self.objectness >= LIKELY))]
        return Proposals(self.boxes[order], self.probabilities[order])


def announced(items: Any, stage: str) -> Iterator[Any]:
    for done, item in enumerate(items):
        announce(stage, done, len(items))
        yield item


def sample(rows: Array, most: int, *seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).permutation(rows)[:most])
