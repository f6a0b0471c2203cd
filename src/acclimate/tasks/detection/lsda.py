"""Large scale detection through adaptation, with DETR to propose the regions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import listed
from acclimate.core.facts import Facts
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.plan import Losses, Moment
from acclimate.deep.sampling import Cycle
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.detection.base import CROP_STAGES, Detector
from acclimate.tasks.detection.course import Course, Proposals, announced, sample
from acclimate.tasks.detection.files import DetectionFiles
from acclimate.tasks.detection.geometry import best_overlaps, mostly_within, without_duplicates
from acclimate.tasks.detection.objects import Label
from acclimate.tasks.detection.scenes import Scenes, Truth
from acclimate.tasks.trained import set_weights, weights_of

#: Each classifier takes at least so many steps, and so many passes over its rows, in batches of so many.
STEPS, PASSES, BATCH_SIZE = 300, 10, 64
#: The learning rate on regions, a fraction of that on images, so that the classes without boxes are not unlearned.
REGION_RATE, DECAY = 1e-4, 0.01
#: Regions are cut from at most so many images a domain, each enlarged so many times.
REGION_IMAGES, CONTEXT = 5000, 1.3
#: A region is an object from this overlap up, and background below the second. Where a class has no box, background
#: must overlap a known object by the third, or it might be that class.
OBJECT_OVERLAP, BACKGROUND_OVERLAP, NEAR_OVERLAP = 0.5, 0.3, 0.1
DUPLICATE_OVERLAP = 0.3


def transferred(rows: Array, offsets: Array, boxed: Array, neighbours: int) -> Array:
    """The offsets, where each class that is not `boxed` has the mean of its nearest boxed ones' by unit `rows`."""
    units = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    nearest = np.argsort(cdist(units[~boxed], units[boxed]), axis=1, kind="stable")[:, :neighbours]
    offsets = offsets.copy()
    for number, others in zip(np.flatnonzero(~boxed), np.flatnonzero(boxed)[nearest], strict=True):
        offsets[number] = offsets[others].mean(0)
    return offsets


def region_classes(boxes: Array, truth: Truth, background: int) -> Array:
    """What each region is, or -1 where that is unknown."""
    overlap, nearest = best_overlaps(boxes, truth.boxes)
    is_clear = (overlap < BACKGROUND_OVERLAP) & ~mostly_within(boxes, truth.ignored)
    classes = np.where(is_clear & (overlap >= NEAR_OVERLAP * bool(truth.present)), background, -1)
    classes[overlap >= OBJECT_OVERLAP] = truth.classes[nearest[overlap >= OBJECT_OVERLAP]]
    return classes


def _described(scenes: Scenes, at: int, boxes: Array) -> Tensor:
    return scenes.crop_maps(at, boxes, CONTEXT).amax((2, 3))


@settings
class LSDA(Detector):
    """Detects classes that have no boxes, only images that are known to show them.

    The shift is from classifying images to judging regions, so a target is not needed. A linear classifier `Wc` learns
    every class from whole images. On regions of the classes that have boxes it then learns a background class, a change
    to its features and an offset to each row. A class without boxes gets `Wc` plus the mean offset of its nearest boxed
    classes. The paper fine-tunes a whole network on the regions of selective search. Here a DETR that is trained to
    find objects of any class proposes them, and the change is a small network on frozen features. It fails for a class
    that looks like no object to that DETR, or that always appears with another. It costs about 1.5 times what a plain
    detector does. `strength` multiplies all that is learned on regions: at 0 the image classifier judges them as it
    is. The other settings are those of every detector.

    neighbours
        The number of boxed classes whose offsets are averaged.
    scoring
        "joint" multiplies a region's probability of being an object by the softmax over all classes and background.
        "margin", the paper's, is the sigmoid of the class's logit less the background's.
    """

    facts = Facts(
        summary="Turns image classifiers into detectors, for classes that have no boxes",
        paper="Hoffman, Guadarrama, Tzeng, Hu, Donahue, Girshick, Darrell and Saenko, NeurIPS 2014",
        shift="feature",
        tasks=("detection",),
    )
    files = DetectionFiles(takes_boxless=True)

    neighbours: int = 10
    scoring: str = "joint"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("neighbours", self.neighbours, low=1, whole=True)
        check_choice("scoring", self.scoring, ("joint", "margin"))

    def _head_rows(self, classes: Sequence[Label], names: Mapping[int, str]) -> None:
        return None

    def _learn(self, course: Course) -> State:
        sides = course.source, course.target
        boxed = np.zeros(len(course.classes), dtype=bool)
        boxed[np.concatenate([truth.classes for scenes in sides for truth in scenes.truths if truth])] = True
        if boxless := [str(label) for label, has in zip(course.classes, boxed, strict=True) if not has]:
            self.note(f"These classes were learned without any box: {listed(boxless)}.")
        if len(course.target.labelled) < len(course.target):
            self.note("LSDA adapts a classifier to regions, not to a domain: it did not learn from unlabelled images.")
        classifier = self._learn_images(course)
        source, target = map(_classless, sides)
        self._learn_boxes(replace(course, source=source, target=target))
        if self.strength:
            self._learn_regions(course, classifier, boxed)
        return {"classifier": weights_of(classifier), "strength": float(self.strength), "scoring": self.scoring}

    def _learn_images(self, course: Course) -> Module:
        from acclimate.tasks.detection.crop_networks import RegionClassifier

        known = [(side, at) for side in map(course.for_crops, (course.source, course.target)) for at in side.labelled]
        features = torch.stack([side.maps([at])[0].amax((1, 2)) for side, at in announced(known, "Reading images")])
        shown = features.new_zeros(len(known), len(course.classes))
        for row, (side, at) in zip(shown, known, strict=True):
            truth: Any = side.truths[at]
            row[[*truth.classes.tolist(), *truth.present]] = 1
        classifier = RegionClassifier(features, len(course.classes)).to(features.device)
        cycle = Cycle(np.arange(len(known)), BATCH_SIZE, 0)

        def losses(moment: Moment) -> Losses:
            rows = cycle.at(moment)
            return {
                "image classes": F.binary_cross_entropy_with_logits(classifier.of_images(features[rows]), shown[rows])
            }

        self._train_small(course, "Classifying images", classifier.whole, losses, _steps(len(known)), decay=DECAY)
        return classifier

    def _learn_regions(self, course: Course, classifier: Module, boxed: Array) -> None:
        features, classes = self._regions(course)
        cycle = Cycle(np.arange(len(classes)), BATCH_SIZE, 0)
        left_out = torch.as_tensor(np.append(~boxed, False), device=features.device)

        def losses(moment: Moment) -> Losses:
            rows = cycle.at(moment)
            return {"regions": F.cross_entropy(classifier(features[rows]).masked_fill(left_out, -1e9), classes[rows])}

        changed = nn.ModuleList([classifier.change, classifier.offsets, classifier.background])
        self._train_small(course, "Classifying regions", changed, losses, _steps(len(classes)), rate=REGION_RATE)
        rows = classifier.whole.weight.detach().cpu().numpy()
        for offsets in classifier.offsets.parameters():
            offsets.data = offsets.new_tensor(transferred(rows, offsets.detach().cpu().numpy(), boxed, self.neighbours))

    def _regions(self, course: Course) -> tuple[Tensor, Tensor]:
        """The features and the classes of the true boxes, and of the proposals whose class is known."""
        features, classes = [], []
        for scenes in (course.source, course.target):
            cropped = course.for_crops(scenes)
            for at in announced(sample(_classless(scenes).labelled, REGION_IMAGES, course.seed), "Proposing boxes"):
                truth: Any = scenes.truths[at]
                boxes = np.vstack([truth.boxes, Proposals.of(course.late, scenes.maps([at])).likeliest().boxes])
                found = region_classes(boxes, truth, len(course.classes))
                if (is_known := found >= 0).any():
                    features.append(_described(cropped, at, boxes[is_known]))
                    classes.append(found[is_known])
        return torch.cat(features), torch.as_tensor(np.concatenate(classes), device=course.processes.device)

    def _build_naming(self, detr: Any, state: State, device: Any) -> tuple[Module, Module]:
        from acclimate.tasks.detection.crop_networks import RegionClassifier
        from acclimate.tasks.detection.network import EarlyStages

        weights = state["classifier"]
        classifier = RegionClassifier(torch.zeros(1, len(weights["standardise.centre"])), len(state["classes"]))
        return EarlyStages(detr, CROP_STAGES).to(device), set_weights(classifier, weights).to(device)

    def _detect(self, scene: Scenes, proposals: Proposals) -> tuple[Array, Array, Array]:
        naming: Any = self.built.naming
        proposals, strength = proposals.likeliest(), self.state_["strength"]
        with torch.no_grad():
            logits = naming[1](_described(replace(scene, early=naming[0]), 0, proposals.boxes), strength)
        if self.state_["scoring"] == "margin":
            table = (logits[:, :-1] - logits[:, -1:]).cpu().double().sigmoid().numpy()
        else:
            shares = (logits if strength else logits[:, :-1]).softmax(1)[:, : len(self.classes_)]
            table = proposals.objectness[:, None] * shares.cpu().numpy()
        regions, classes = np.nonzero(table >= self.min_score)
        boxes, scores = proposals.boxes[regions], table[regions, classes]
        kept = without_duplicates(boxes, scores, classes, DUPLICATE_OVERLAP)
        return boxes[kept], classes[kept], scores[kept]


def _steps(rows: int) -> int:
    return max(STEPS, PASSES * rows // BATCH_SIZE)


def _classless(scenes: Scenes) -> Scenes:
    """With all boxes of one class. An image that shows an object and has no box at all teaches nothing here."""
    truths = [
        truth._replace(classes=0 * truth.classes) if truth and (len(truth.boxes) or not truth.present) else None
        for truth in scenes.truths
    ]
    return scenes.retold(truths)
