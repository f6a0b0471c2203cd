"""Decoupled adaptation for detection, carried onto DETR."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.plan import Losses, Moment
from acclimate.deep.sampling import Cycle, evened
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.detection.base import Detector
from acclimate.tasks.detection.course import LIKELY, Course, Proposals, announced, sample
from acclimate.tasks.detection.geometry import best_overlaps, mostly_within, moved, offsets, without_duplicates
from acclimate.tasks.detection.losses import detection_losses
from acclimate.tasks.detection.scenes import Scenes, Truth

#: A round uses at most so many images of a domain. An adaptor takes so many steps, on so many crops a domain.
ROUND_IMAGES, ADAPTOR_STEPS, ADAPTOR_BATCH = 1000, 150, 32
#: How many times a box is enlarged for each adaptor, and the side of the grid that the box adaptor reads.
CATEGORY_CONTEXT, BOX_CONTEXT, GRID = 1.2, 2.0, 4
#: A source proposal is an object from this overlap up, and background below the second.
OBJECT_OVERLAP, BACKGROUND_OVERLAP = 0.5, 0.4
#: A target proposal is taught as an object from this probability up, and as background below the second.
SURE, DOUBTFUL = 0.5, 0.2
#: The adaptors do not train on a target proposal whose score is between this and `LIKELY`.
UNLIKELY = 0.05
#: The share of each class's target crops that each later round adds, and the power in their noise-tolerant loss.
CONFIDENT_SHARE, TOLERANCE = 0.1, 0.7
#: R-CNN's, which bring offsets to about unit size, and the most by which a box is moved, in those units.
OFFSET_SCALES, MOST_OFFSET = np.array([10.0, 10.0, 5.0, 5.0]), 3.0


class Crops(NamedTuple):
    """The proposals of many images, end to end."""

    images: Array
    proposals: Proposals
    features: Tensor

    def grids(self, scenes: Scenes, chosen: Array) -> Tensor:
        """What the box adaptor reads of the `chosen` proposals, which are in order."""
        groups = np.split(chosen, np.flatnonzero(np.diff(self.images[chosen])) + 1)
        maps = (scenes.crop_maps(self.images[rows[0]], self.proposals.boxes[rows], BOX_CONTEXT) for rows in groups)
        return torch.cat([F.adaptive_avg_pool2d(each, GRID).flatten(2).transpose(1, 2) for each in maps])


class Lessons(NamedTuple):
    """What the source's proposals teach. The class is -1 where the overlap is ambiguous."""

    features: Tensor
    classes: Array
    grids: Tensor | None
    offsets: Array


def pseudo_truth(boxes: Array, probabilities: Array) -> Truth:
    """The sure boxes without their duplicates. Doubtful ones are taught neither way."""
    classes, scores = probabilities[:, :-1].argmax(1), probabilities[:, :-1].max(1)
    kept = without_duplicates(boxes, scores, classes)
    sure, doubtful = kept[scores[kept] >= SURE], kept[(scores[kept] < SURE) & (scores[kept] >= DOUBTFUL)]
    return Truth(boxes[sure], classes[sure], boxes[doubtful])


@settings
class DAdapt(Detector):
    """Self-training, with pseudo-labels from two separate networks that adapt adversarially on crops.

    In each round the detector proposes boxes in the target. A category adaptor (CDAN) relabels them, a box adaptor
    (disparity discrepancy) moves them, and the detector trains on the result beside the source. No adversarial gradient
    reaches the detector, and it predicts alone. The paper's adaptors are whole ResNets beside Faster R-CNN. Here they
    are small networks on the frozen features of crops, centred in each domain, beside DETR. What is never proposed is
    never learned, and steady mistakes are reinforced. A round costs about as much as training on the source.
    `strength` multiplies the pseudo-labels' loss and the adaptors' reversals. Other settings are every detector's.

    rounds
        Each is one pass over up to 1,000 of the target's images.
    trust
        The adaptors' share in a pseudo-label, the rest being the detector's own. The paper's is 1.
    match_statistics
        Not in the paper: as in `DADetector`.
    """

    facts = Facts(
        summary="Self-trains a detector on boxes that separate adaptors relabel and refine",
        paper="Jiang, Chen, Wang and Long, ICLR 2022",
        shift="feature",
        tasks=("detection",),
    )

    rounds: int = 2
    trust: float = 0.5
    match_statistics: bool = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("rounds", self.rounds, low=1, whole=True)
        check_number("trust", self.trust, low=0, high=1)

    def _learn(self, course: Course) -> State:
        adapts = self._adapts(len(course.target))
        if adapts and self.match_statistics:
            self._match_statistics(course)
        self._learn_boxes(course)
        unlabelled = np.setdiff1d(np.arange(len(course.target)), course.target.labelled)
        if adapts and len(unlabelled):
            lessons = self._lessons(course)
            for number in range(self.rounds):
                rows = sample(unlabelled, ROUND_IMAGES, course.seed, number)
                self._learn_pseudo_labels(course, self._pseudo_labels(course, lessons, rows, number))
        return {}

    def _crops(self, course: Course, scenes: Scenes, rows: Array) -> Crops:
        found = [Proposals.of(course.late, scenes.maps([at])).likeliest() for at in announced(rows, "Proposing boxes")]
        cropped = course.for_crops(scenes)
        maps = (cropped.crop_maps(at, each.boxes, CATEGORY_CONTEXT) for at, each in zip(rows, found, strict=True))
        images = np.repeat(rows, [len(each.boxes) for each in found])
        joined = Proposals(*map(np.concatenate, zip(*found, strict=True)))
        return Crops(images, joined, torch.cat([each.mean((2, 3)) for each in maps]))

    def _lessons(self, course: Course) -> Lessons:
        crops = self._crops(course, course.source, sample(course.source.labelled, ROUND_IMAGES, course.seed))
        boxes, background = crops.proposals.boxes, len(course.classes)
        classes, wanted = np.full(len(boxes), -1), boxes.copy()
        for at in np.unique(crops.images):
            truth: Any = course.source.truths[at]
            rows = np.flatnonzero(crops.images == at)
            overlap, nearest = best_overlaps(boxes[rows], truth.boxes)
            classes[rows[(overlap < BACKGROUND_OVERLAP) & ~mostly_within(boxes[rows], truth.ignored)]] = background
            hit = overlap >= OBJECT_OVERLAP
            classes[rows[hit]], wanted[rows[hit]] = truth.classes[nearest[hit]], truth.boxes[nearest[hit]]
        hits = sample(
            np.flatnonzero((classes >= 0) & (classes < background)), ADAPTOR_STEPS * ADAPTOR_BATCH, course.seed
        )
        grids = crops.grids(course.for_crops(course.source), hits) if len(hits) else None
        return Lessons(crops.features, classes, grids, offsets(boxes[hits], wanted[hits]) * OFFSET_SCALES)

    def _pseudo_labels(self, course: Course, lessons: Lessons, rows: Array, number: int) -> dict[int, Truth]:
        crops = self._crops(course, course.target, rows)
        boxes, probabilities = crops.proposals.boxes.copy(), crops.proposals.probabilities
        if lessons.grids is None:
            self.note("The detector found none of the source's objects, so the adaptors had nothing to learn from.")
        elif self.trust:
            relabelled = self._relabelled(course, lessons, crops, number)
            probabilities = self.trust * relabelled + (1 - self.trust) * probabilities
            if len(sure := np.flatnonzero(probabilities[:, :-1].max(1) >= SURE)):
                moves = self._moves(course, lessons, crops.grids(course.for_crops(course.target), sure))
                boxes[sure] = moved(boxes[sure], self.trust * moves).clip(0, 1)
        return {at: pseudo_truth(boxes[crops.images == at], probabilities[crops.images == at]) for at in rows}

    def _relabelled(self, course: Course, lessons: Lessons, crops: Crops, number: int) -> Array:
        from acclimate.tasks.detection.crop_networks import CategoryAdaptor

        adaptor = CategoryAdaptor(lessons.features, len(course.classes) + 1)
        known, device = np.flatnonzero(lessons.classes >= 0), crops.features.device
        features = _recentred(crops.features, lessons.features)
        objectness, guesses = crops.proposals.objectness, crops.proposals.probabilities.argmax(1)
        clear = np.flatnonzero((objectness >= LIKELY) | (objectness < UNLIKELY))
        confident = _most_confident(crops.proposals.probabilities, number * CONFIDENT_SHARE)
        clear = clear if len(clear) else np.arange(len(guesses))
        # Both domains show their classes evenly, or the adversary would tell them apart by their shares.
        source = Cycle(known, ADAPTOR_BATCH, 0, evened(lessons.classes[known]))
        target = Cycle(clear, ADAPTOR_BATCH, 1, evened(guesses[clear]))
        guessed = Cycle(confident, ADAPTOR_BATCH, 2)

        def cross_entropies(features: Tensor, classes: Array) -> Tensor:
            return F.cross_entropy(adaptor(features), torch.as_tensor(classes, device=device), reduction="none")

        def losses(moment: Moment) -> Losses:
            rows, others, reversal = source.at(moment), features[target.at(moment)], self.strength * moment.ramp
            terms = {
                "crop classes": cross_entropies(lessons.features[rows], lessons.classes[rows]).mean(),
                "crop domain": adaptor.opposed(lessons.features[rows], others, reversal),
            }
            if len(rows := guessed.at(moment)):
                errors = cross_entropies(features[rows], guesses[rows])
                terms["confident crops"] = (1 - (-TOLERANCE * errors).exp()).mean() / TOLERANCE
            return terms

        return self._adapted(course, "category", adaptor, losses, features).softmax(1).cpu().numpy()

    def _moves(self, course: Course, lessons: Lessons, grids: Tensor) -> Array:
        from acclimate.tasks.detection.crop_networks import BoxAdaptor

        known: Tensor = lessons.grids
        grids = _recentred(grids, known)
        adaptor, wanted = BoxAdaptor(known), grids.new_tensor(lessons.offsets)
        source, target = (Cycle(np.arange(len(side)), ADAPTOR_BATCH, at) for at, side in enumerate((known, grids)))

        def losses(moment: Moment) -> Losses:
            rows = source.at(moment)
            return {
                "crop offsets": F.smooth_l1_loss(adaptor(known[rows]), wanted[rows]),
                "crop disparity": adaptor.opposed(known[rows], grids[target.at(moment)], self.strength * moment.ramp),
            }

        moves = self._adapted(course, "box", adaptor, losses, grids).cpu().numpy()
        return moves.clip(-MOST_OFFSET, MOST_OFFSET) / OFFSET_SCALES

    def _adapted(
        self, course: Course, kind: str, adaptor: Module, losses: Callable[[Moment], Losses], crops: Tensor
    ) -> Tensor:
        """Train the adaptor, and give its outputs for the target's crops."""
        self._train_small(course, f"Training the {kind} adaptor", adaptor, losses, ADAPTOR_STEPS)
        with torch.no_grad():
            return adaptor(crops)

    def _learn_pseudo_labels(self, course: Course, truths: dict[int, Truth]) -> None:
        if not any(len(truth.boxes) for truth in truths.values()):
            self.note("No box in the target was sure enough to learn from, so a round was left out.")
            return
        cycle = self._cycle(np.array(list(truths)), 2)

        def pseudo_losses(moment: Moment, source: Any) -> Losses:
            seen = course.late(course.target.maps(rows := cycle.at(moment)))
            terms = detection_losses(seen.logits, seen.boxes, [truths[at] for at in rows], "pseudo-labelled ")
            return {name: self.strength * term for name, term in terms.items()}

        self._tune(course, "Training on pseudo-labels", self._box_losses(course, pseudo_losses), 1, len(truths))


def _recentred(target: Tensor, source: Tensor) -> Tensor:
    """Frozen features cannot close the gap between the domains' means, and a small adaptor would be lost in it."""
    return target - target.mean(0) + source.mean(0)


def _most_confident(probabilities: Array, share: float) -> Array:
    """That share of the rows that each class wins."""
    order = np.argsort(-probabilities.max(1), kind="stable")
    groups = [order[probabilities.argmax(1)[order] == number] for number in range(probabilities.shape[1])]
    return np.concatenate([rows[: int(share * len(rows))] for rows in groups])
