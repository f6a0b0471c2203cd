"""Domain Adaptive Faster R-CNN, carried onto DETR."""

from dataclasses import replace
from typing import Any

import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.losses import adversarial_loss
from acclimate.deep.networks import DISCRIMINATOR_WIDTH, discriminator, mlp
from acclimate.deep.plan import Losses, Moment
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.detection.base import FRESH_RATE, Detector
from acclimate.tasks.detection.course import Course
from acclimate.tasks.detection.pixel_stage import translation_stage

REVERSAL = 0.1


def objectness(seen: Any) -> Tensor:
    return 1 - seen.logits.detach().softmax(-1)[..., -1]


def consistency_loss(positions: Tensor, inside: Tensor, regions: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean gap between each region's probability and the mean one of its own image's positions."""
    image = (positions * inside).sum(1, keepdim=True) / inside.sum(1, keepdim=True)
    return ((image - regions).abs() * weights).sum() / weights.sum().clamp(min=1)


@settings
class DADetector(Detector):
    """Two discriminators tell the domains apart, and their reversed gradients make the detector's features alike.

    One judges each position of the backbone's map, and the other each object. A third term asks them to agree about an
    image. The paper's detector is Faster R-CNN. Here it is DETR, whose queries stand for the regions, each weighted by
    its probability of being an object. It assumes that the domains differ in looks, and does harm when they show other
    classes or very different numbers of objects. It costs twice what training on the source does. `strength` multiplies
    the reversal, which is ramped to 0.1, and the consistency. The other settings are those of every detector.

    match_statistics
        Not in the paper: first give each channel of the first convolution the same mean and variance on the target as
        on the source. Fog, light and colour casts act there, in a frozen layer that no gradient reaches.
    image_level, instance_level
        Whether to use each discriminator.
    consistency
        The weight of their agreement.
    pixel_level
        First restyle the source's images as the target's, with CyCADA's translators but without its semantic loss.
    """

    facts = Facts(
        summary="Aligns a detector's image and object features adversarially",
        paper="Chen, Li, Sakaridis, Dai and Van Gool, CVPR 2018",
        shift="feature",
        tasks=("detection",),
    )

    match_statistics: bool = True
    image_level: bool = True
    instance_level: bool = True
    consistency: float = 0.1
    pixel_level: bool = False

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("consistency", self.consistency, low=0, high=1e30)

    def _learn(self, course: Course) -> State:
        adapts = self._adapts(len(course.target))
        if adapts and self.match_statistics:
            self._match_statistics(course)
        if adapts and self.pixel_level:
            self._translate_source(course)
        if not (adapts and (self.image_level or self.instance_level)):
            self._learn_boxes(course)
            return {}
        judges, cycle = self._judges(course.late), self._cycle(np.arange(len(course.target)), 2)

        def alignment(moment: Moment, source: Any) -> Losses:
            return self._alignment(judges, source, course.late(course.target.maps(cycle.at(moment))), moment.ramp)

        self._learn_boxes(course, alignment, judges)
        return {}

    def _translate_source(self, course: Course) -> None:
        """The restyled images keep their boxes. They now look like the target, so they take its frozen stages."""
        pair, stage = translation_stage(course.source, course.target, self.strength, course.seed)
        self._run(course, pair, stage, learning_rate=FRESH_RATE / 2)
        course.source = replace(course.source, translator=pair.translators[0], early=course.target.early)

    def _judges(self, late: Module) -> Module:
        width = late.projection.out_channels
        return nn.ModuleDict({"image": mlp(width, DISCRIMINATOR_WIDTH, 1), "instance": discriminator(width)})

    def _alignment(self, judges: Module, source: Any, target: Any, ramp: float) -> Losses:
        sides, reversal, terms = (source, target), REVERSAL * self.strength * ramp, {}
        if self.image_level:
            positions = [side.positions[side.inside] for side in sides]
            terms["image domain"] = adversarial_loss(judges.image, positions[0], positions[1], reversal)
        if self.instance_level:
            # A domain's weights average 1, unless it shows less than one object.
            weights = torch.cat([w.flatten() * w.numel() / w.sum().clamp(min=1) for w in map(objectness, sides)])
            queries = [side.queries.flatten(0, 1) for side in sides]
            terms["instance domain"] = adversarial_loss(judges.instance, queries[0], queries[1], reversal, weights)
        if self.image_level and self.instance_level and self.consistency:
            gaps = [self._disagreement(judges, side) for side in sides]
            terms["consistency"] = self.strength * self.consistency * ramp * (gaps[0] + gaps[1]) / 2
        return terms

    def _disagreement(self, judges: Module, seen: Any) -> Tensor:
        """Its gradient is not reversed."""
        positions, regions = judges.image(seen.positions), judges.instance(seen.queries)
        return consistency_loss(positions[..., 0].sigmoid(), seen.inside, regions[..., 0].sigmoid(), objectness(seen))
