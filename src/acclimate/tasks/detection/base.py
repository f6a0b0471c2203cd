"""What the detectors share: the checks, training on boxes, the state and prediction."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_number
from acclimate.core.errors import InputError, listed
from acclimate.core.progress import announce
from acclimate.core.types import Array, Module
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.sampling import Cycle
from acclimate.encode.pretrained import Pretrained
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.detection.course import Course, Proposals, announced, sample
from acclimate.tasks.detection.files import DetectionFiles
from acclimate.tasks.detection.losses import detection_losses
from acclimate.tasks.detection.objects import Label, Objects, check_annotations, classes_of, refuse_boxless
from acclimate.tasks.detection.precision import mean_precisions
from acclimate.tasks.detection.scenes import STRIDE, Scenes, Truth
from acclimate.tasks.images import check_images, fingerprint, size_of
from acclimate.tasks.trained import TrainedTask, set_weights, weights_of

NETWORK = "facebook/detr-resnet-50"
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 2, 3e-5, 1e-4
#: Multiples of the learning rate: for the backbone, and for the layers that give classes and boxes.
BACKBONE_RATE, HEAD_RATE = 0.3, 3.0
#: The learning rate of small new networks.
FRESH_RATE = 1e-3
#: The passes over the source when the pretrained head knows every class, and when it does not.
EPOCHS, EPOCHS_FOR_NEW_CLASSES = 3, 8
#: The head first learns new classes alone: for so many steps, each on so many images of at most so many.
HEAD_STEPS, HEAD_BATCH, HEAD_IMAGES = 200, 8, 1000
#: The range of the default `image_size`, and the largest that may be set.
USUAL_SIZES, LARGEST_SIZE = (256, 640), 2048
#: The stages whose frozen features describe a crop.
CROP_STAGES = 3
#: Statistics are measured on at most so many images a domain.
MATCHED_IMAGES = 200
#: COCO's metrics count no more boxes of an image.
MOST_BOXES = 100
#: Gives further terms, from the moment and what the detector saw in the source's batch.
MoreLosses = Callable[[Moment, Any], Losses]


class Built(NamedTuple):
    early: Module
    late: Module
    device: Any
    #: The frozen stages and the classifier that name a box, where the detector does not.
    naming: tuple[Module, Module] | None = None


@settings
class Detector(TrainedTask):
    """The settings of every detector.

    image_size
        The shorter side at which images are seen. By default the source's usual one, brought between 256 and 640.
    frozen_stages
        How many of the backbone's four stages do not learn. An image goes through those once, memory allowing.
    min_score
        Boxes with a lower score are not predicted.
    """

    files: ClassVar[DetectionFiles] = DetectionFiles()
    metric = "mAP"

    image_size: int | None = None
    frozen_stages: int = 3
    min_score: float = 0.05

    def _learn(self, course: Course) -> State:
        """Train `course.late`, and give whatever else the state needs."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.image_size is not None:
            check_number("image_size", self.image_size, low=STRIDE, high=LARGEST_SIZE, whole=True)
        check_number("frozen_stages", self.frozen_stages, low=0, high=4, whole=True)
        check_number("min_score", self.min_score, low=0, high=1)

    @property
    def classes_(self) -> list[Label]:
        return list(self.state_["classes"])

    def _fit(self, X: Any, y: Any, X_target: Any, y_target: Any, seed: int) -> State:
        images = check_images(X, "X")
        target_images = [] if X_target is None else check_images(X_target, "X_target")
        source, target = self._checked(images, y, "y"), self._checked(target_images, y_target, "y_target")
        if None in source:
            self.note(f"Source images that are not annotated were left out: {source.count(None):,}.")
            images = [image for image, objects in zip(images, source, strict=True) if objects]
            source = [objects for objects in source if objects]
        if all(objects.crowd.all() for objects in source if objects):
            raise InputError("The source has no boxes, and a detector needs some to learn from.")
        for image in target_images:
            size_of(image)  # Names a missing file before any training.
        classes = classes_of([*source, *target])
        numbers = {str(label): number for number, label in enumerate(classes)}
        usual = np.median([min(objects.size) for objects in source if objects])
        image_size = int(self.image_size or np.clip(usual, *USUAL_SIZES))

        from acclimate.tasks.detection.network import EarlyStages, LateStages, load_detr

        pretrained = Pretrained.named(self.network or NETWORK)
        with self._seeded(seed) as processes:
            detr, device = load_detr(pretrained), processes.device
            if max(len(objects.boxes) for objects in source if objects) > (queries := detr.config.num_queries):
                self.note(f"The network finds at most {queries} objects an image, and some have more: cut them up.")
            rows = self._head_rows(classes, detr.config.id2label)
            early = EarlyStages(detr, self.frozen_stages).to(device)
            sides = [
                Scenes(each, [Truth.of(it, numbers) if it else None for it in known], image_size, early, device)
                for each, known in ((images, source), (target_images, target))
            ]
            course = Course(
                classes=classes,
                source=sides[0],
                target=sides[1],
                late=LateStages(detr, self.frozen_stages, rows).to(device),
                crop_stages=EarlyStages(detr, CROP_STAGES).to(device),
                has_new_classes=rows is None or -1 in rows,
                processes=processes,
                seed=seed,
            )
            own = self._learn(course)
        return {
            "network": tuple(pretrained),
            "classes": tuple(classes),
            "category_ids": _category_ids(y),
            "head_rows": rows,
            "image_size": image_size,
            "frozen_stages": int(self.frozen_stages),
            "correction": course.correction,
            "weights": weights_of(course.late, trained_only=True),
            **own,
        }

    def _checked(self, images: Sequence[Any], y: Any, name: str) -> list[Objects | None]:
        annotations = check_annotations(images, y, name)
        for at, objects in enumerate(annotations):
            if objects and objects.present and not self.files.takes_boxless:
                raise refuse_boxless(f"{name}[{at}]", objects.present[0])
        return annotations

    def _head_rows(self, classes: Sequence[Label], names: Mapping[int, str]) -> tuple[int, ...] | None:
        """The row of the pretrained head that each class starts from, or -1. None finds objects of any class."""
        known = {_spelling(name): int(row) for row, name in names.items()}
        rows = tuple(known.get(_spelling(label), -1) for label in classes)
        if new := [str(label) for label, row in zip(classes, rows, strict=True) if row < 0]:
            self.note(f"The pretrained network has no class named {listed(new)}: such a class is learned from nothing.")
        return rows

    def _match_statistics(self, course: Course) -> None:
        """Give the target frozen stages of its own, whose first channels have the source's mean and variance."""
        announce("Matching the target's statistics")
        source, target = (
            map(scenes.pixels, sample(np.arange(len(scenes)), MATCHED_IMAGES, course.seed))
            for scenes in (course.source, course.target)
        )
        course.correction = course.source.early.correction(source, target, min(1.0, self.strength))
        course.target = replace(course.target, early=course.source.early.corrected(course.correction))

    def _cycle(self, rows: Array, stream: int) -> Cycle:
        return Cycle(rows, min(len(rows), self.batch_size or BATCH_SIZE), stream)

    def _epoch_steps(self, images: int) -> int:
        return math.ceil(images / (self.batch_size or BATCH_SIZE))

    def _learn_boxes(self, course: Course, more: MoreLosses | None = None, *parts: Module) -> None:
        if course.has_new_classes:
            self._learn_head(course)
        epochs = self.epochs or (EPOCHS_FOR_NEW_CLASSES if course.has_new_classes else EPOCHS)
        losses = self._box_losses(course, more)
        self._tune(course, "Training the detector", losses, epochs, len(course.source.labelled), *parts)

    def _box_losses(self, course: Course, more: MoreLosses | None) -> Callable[[Moment], Losses]:
        """On the source's boxes and any of the target's."""
        sides = {"": course.source, "target's ": course.target}
        cycles = {name: self._cycle(scenes.labelled, at) for at, (name, scenes) in enumerate(sides.items())}

        def losses(moment: Moment) -> Losses:
            terms: Losses = {}
            for name, scenes in sides.items():
                if len(rows := cycles[name].at(moment)):
                    seen = course.late(scenes.maps(rows))
                    terms |= detection_losses(seen.logits, seen.boxes, [scenes.truths[at] for at in rows], name)
                    terms |= more(moment, seen) if more and scenes is course.source else {}
            return terms

        return losses

    def _learn_head(self, course: Course) -> None:
        """A new class's large first errors would otherwise undo the pretrained layers. These steps cost little."""
        late, sides = course.late, (course.source, course.target)
        known = [(scenes, at) for scenes in sides for at in sample(scenes.labelled, HEAD_IMAGES, course.seed)]
        with torch.no_grad():
            queries = torch.cat([late(scenes.maps([at])).queries for scenes, at in announced(known, "Reading images")])
            boxes = late.heads(queries)[1]
        truths, cycle = [scenes.truths[at] for scenes, at in known], Cycle(np.arange(len(known)), HEAD_BATCH, 0)

        def losses(moment: Moment) -> Losses:
            rows = cycle.at(moment)
            terms = detection_losses(late.classes(queries[rows]), boxes[rows], [truths[row] for row in rows])
            return {"new classes": terms["classes"]}

        self._train_small(course, "Learning the new classes", late.classes, losses, HEAD_STEPS, rate=3 * FRESH_RATE)

    def _tune(
        self, course: Course, name: str, losses: Callable[[Moment], Losses], epochs: int, images: int, *parts: Module
    ) -> None:
        """Train the detector, and any new `parts` with it."""
        late, rate, steps = course.late, self.learning_rate or LEARNING_RATE, self._epoch_steps(images)
        rates = {late.backbone: BACKBONE_RATE, late.classes: HEAD_RATE, late.boxes: HEAD_RATE}
        model = nn.ModuleList([late, *parts])
        stage = Stage(name, epochs * steps, [Phase(losses, [model])])
        rates |= dict.fromkeys(parts, FRESH_RATE / rate)
        self._run(course, model, stage, epoch_steps=steps, learning_rate=rate, rates=rates, weight_decay=WEIGHT_DECAY)

    def _train_small(
        self,
        course: Course,
        name: str,
        model: Module,
        losses: Callable[[Moment], Losses],
        steps: int,
        *,
        rate: float = FRESH_RATE,
        decay: float = WEIGHT_DECAY,
    ) -> None:
        stage = Stage(name, steps, [Phase(losses, [model])])
        self._run(course, model, stage, learning_rate=rate, weight_decay=decay)

    def _run(self, course: Course, model: Module, stage: Stage, **options: Any) -> None:
        def data() -> Any:
            return [(fingerprint(scenes.images), scenes.truths) for scenes in (course.source, course.target)]

        processes = course.processes
        model.to(processes.device)
        with processes.own_randomness():  # Networks that are built later start alike, even if this stage was resumed.
            self._train(model, [stage], processes, seed=course.seed, data=data, **options)

    def _build(self, state: State) -> Built:
        from acclimate.tasks.detection.network import EarlyStages, LateStages, load_detr

        with self._seeded() as processes:
            detr, device = load_detr(Pretrained(*state["network"])), processes.device
            naming = self._build_naming(detr, state, device)
        early = EarlyStages(detr, state["frozen_stages"]).corrected(state["correction"])
        late = set_weights(LateStages(detr, state["frozen_stages"], state["head_rows"]), state["weights"])
        return Built(early.to(device), late.to(device), device, naming)

    def _build_naming(self, detr: Any, state: State, device: Any) -> tuple[Module, Module] | None:
        return None

    def _detect(self, scene: Scenes, proposals: Proposals) -> tuple[Array, Array, Array]:
        """The boxes, class numbers and scores for the one image of `scene`."""
        scores = proposals.probabilities[:, :-1]
        return proposals.boxes, scores.argmax(1), scores.max(1)

    def predict(self, X: Any) -> list[dict[str, Any]]:
        """For each image `boxes` (xmin, ymin, xmax and ymax, in its own pixels), `labels` and `scores`, best first."""
        built, classes, predictions = self.built, self.classes_, []
        check_number("min_score", self.min_score, low=0, high=1)
        for image in announced(check_images(X, "X"), "Finding objects"):
            scene = Scenes([image], [None], self.state_["image_size"], built.early, built.device)
            boxes, numbers, scores = self._detect(scene, Proposals.of(built.late, [built.early(scene.pixels(0))[0]]))
            best = np.argsort(-scores, kind="stable")[: min(MOST_BOXES, np.sum(scores >= self.min_score))]
            pixels, labels = boxes[best] * np.tile(size_of(image), 2), [classes[number] for number in numbers[best]]
            predictions.append({"boxes": pixels, "labels": labels, "scores": scores[best].astype(float)})
        return predictions

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        """COCO's mAP over the overlaps from 0.5 to 0.95, and AP50 and AP75 at one overlap each."""
        return mean_precisions(check_annotations(check_images(X, "X"), y, "y"), predictions)


def _spelling(label: Label) -> str:
    return re.sub(r"[\s_-]+", " ", str(label)).casefold()


def _category_ids(y: Any) -> dict[str, Any]:
    """Those of the first COCO file among the annotations."""
    return next((dict(each["category_ids"]) for each in y if isinstance(each, Mapping) and "category_ids" in each), {})
