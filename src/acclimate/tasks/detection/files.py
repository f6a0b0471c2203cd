"""Boxes from COCO JSON or a table, and detections as a table, as COCO results and as pictures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from acclimate.core.errors import InputError, listed
from acclimate.core.types import ColumnKind
from acclimate.io.table import tidy
from acclimate.tasks.coco import Coco, has_box, is_coco, is_crowd, open_coco
from acclimate.tasks.detection.objects import Label, check_objects, refuse_boxless
from acclimate.tasks.detection.precision import coco_box
from acclimate.tasks.files import Examples, Layout, Lesson, TaskFiles
from acclimate.tasks.images import CORNERS, IMAGE_SYNONYMS, canvas, colour, images_in, listed_images, size_of
from acclimate.tasks.plain_files import write_json
from acclimate.tasks.tables import Sheet, write_rows

if TYPE_CHECKING:
    from PIL.Image import Image

SYNONYMS = {
    "xmin": ("x_min", "x1", "left"),
    "ymin": ("y_min", "y1", "top"),
    "xmax": ("x_max", "x2", "right"),
    "ymax": ("y_max", "y2", "bottom"),
    "label": ("class", "category", "class_name", "label_name", "labels", "class_id", "category_id"),
    "image": IMAGE_SYNONYMS,
}
#: In the label's place, on a row with no box: nobody has annotated this image.
NOT_ANNOTATED = "?"
#: Boxes with a lower score are not drawn.
DRAWN_SCORE = 0.5


@dataclass(frozen=True)
class Origin:
    """How a file names its images and classes."""

    names: Sequence[str]
    image_ids: Sequence[Any] = ()
    category_ids: dict[str, Any] = field(default_factory=dict)
    #: Each place at which a class has no box, and the class.
    boxless: Sequence[tuple[str, Label]] = ()


@dataclass(frozen=True)
class DetectionFiles(TaskFiles):
    #: Whether the method learns from a class that is named without a box.
    takes_boxless: bool = False

    columns = ("image", *CORNERS, "label")
    label = "label"
    unit = "image"
    results: ClassVar[dict[str, str]] = {
        "predictions.csv": "a row for each box, with its class and score",
        "predictions.json": "the same as COCO results",
    }

    def read(self, path: Path, layout: Layout) -> Examples:
        if found := images_in(path):
            images, notes = found
            root = path if path.is_dir() else path.parent
            names = [Path(image).absolute().relative_to(root.absolute()).as_posix() for image in images]
            return Examples(path=path, X=images, y=[None] * len(images), notes=notes, origin=Origin(names))
        return _read_coco(open_coco(path)) if is_coco(path) else _read_table(path, Sheet.open(path, layout))

    def lesson(self, sources: Sequence[Examples], target: Examples, *, learn_all: bool) -> Lesson:
        """A class with no box gives no score, so a target that has one is learned from."""
        boxless = [each for examples in (*sources, target) for each in examples.origin.boxless]
        if boxless and not self.takes_boxless:
            raise refuse_boxless(*boxless[0])
        lesson = super().lesson(sources, target, learn_all=learn_all or bool(target.origin.boxless))
        if lesson.scored and (new := sorted(_classes([target]) - _classes(sources))):
            note = f"The target has {listed(new)}, which the source lacks. Such a class scores 0."
            return replace(lesson, notes=[*lesson.notes, note])
        return lesson

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        if path.suffix == ".json":
            write_json(path, list(_coco_results(examples.origin, predictions, model)))
            return
        rows: list[list[object]] = []
        for name, prediction in zip(examples.origin.names, predictions, strict=True):
            found = [[name, *_rounded(box), label, round(score, 4)] for box, label, score in _each(prediction)]
            rows += found or [[name, *[""] * 6]]
        write_rows(path, [*self.columns, "score"], rows)

    def pictures(self, examples: Examples, predictions: Any, model: Any) -> Iterator[tuple[str, "Image"]]:
        from PIL import ImageDraw

        numbers = {label: number for number, label in enumerate(model.classes_)}
        for at, (image, prediction) in enumerate(zip(examples.X, predictions, strict=True)):
            name, picture, scale = canvas(image, at)
            pen = ImageDraw.Draw(picture)
            for box, label, score in reversed([each for each in _each(prediction) if each[2] >= DRAWN_SCORE]):
                corners, ink = [scale * value for value in box], colour(numbers[label])
                text, corner = f"{label!s:.30} {score:.2f}", (corners[0] + 2, corners[1] + 1)
                pen.rectangle(corners, outline=ink, width=2)
                pen.rectangle(pen.textbbox(corner, text), fill=ink)
                pen.text(corner, text, fill="black")
            yield name, picture


def _classes(files: Sequence[Examples]) -> set[str]:
    return {label for each in files for objects in each.y if objects for label in objects["labels"]}


def _each(prediction: Any) -> Iterator[tuple[list[float], Label, float]]:
    return zip(prediction["boxes"].tolist(), prediction["labels"], prediction["scores"].tolist(), strict=True)


def _rounded(values: Sequence[float]) -> list[float]:
    return [round(value, 2) for value in values]


def _checked(fields: dict[str, Any], image: str, places: Sequence[str]) -> dict[str, Any]:
    """As `fit` takes it. `places` are those of the boxes."""
    objects = check_objects(fields, size_of(image), image, places.__getitem__)
    return {**fields, "boxes": objects.boxes, "labels": objects.labels, "present": objects.present}


def _read_coco(coco: Coco) -> Examples:
    names = {key: tidy(str(category["name"])) for key, category in coco.categories.items()}
    category_ids = {name: key for key, name in names.items()}
    y, boxless = [], []
    for image, annotations in zip(coco.images, coco.annotations, strict=True):
        boxed = [each for each in annotations if has_box(each)]
        bare = [(coco.place(each), names[each["category_id"]]) for each in annotations if not has_box(each)]
        fields = {
            "boxes": list(map(coco.corners, boxed)),
            "labels": [names[each["category_id"]] for each in boxed],
            "crowd": list(map(is_crowd, boxed)),
            "present": [label for _, label in bare],
            "category_ids": category_ids,
        }
        y.append(_checked(fields, image, list(map(coco.place, boxed))) if coco.is_labelled else None)
        boxless += bare
    files, ids = [str(entry["file_name"]) for entry in coco.entries], [entry["id"] for entry in coco.entries]
    return Examples(path=coco.path, X=coco.images, y=y, origin=Origin(files, ids, category_ids, boxless))


def _read_table(path: Path, sheet: Sheet) -> Examples:
    images = listed_images(sheet)
    typed = sheet.frame({"image": "text"}, synonyms=SYNONYMS)["image"].tolist()
    has_corners = any(sheet.position(name, *SYNONYMS[name]) is not None for name in CORNERS)
    has_labels = sheet.position("label", *SYNONYMS["label"]) is not None
    kinds: dict[str, ColumnKind] = dict.fromkeys(CORNERS, "number")
    optional = [*CORNERS * (not has_corners), *["label"] * (not (has_corners and "label" in sheet.layout.columns))]
    table = sheet.frame(kinds | {"label": "text"}, optional=optional, synonyms=SYNONYMS)
    boxes = table[list(CORNERS)].to_numpy(float)
    labels = [label.strip() if isinstance(label, str) else "" for label in table["label"]]
    is_boxed = ~np.isnan(boxes).all(1)
    rows_of = defaultdict(list)
    for row, image in enumerate(images):
        rows_of[image].append(row)
    is_labelled, y, boxless = is_boxed.any() or any(labels), [], []
    for image, rows in rows_of.items():
        boxed = [row for row in rows if is_boxed[row]]
        bare = [(sheet.place(row), labels[row]) for row in rows if labels[row] and not is_boxed[row]]
        unknown = [place for place, label in bare if label == NOT_ANNOTATED]
        if unknown and len(unknown) < len(boxed) + len(bare):
            raise InputError(f"{unknown[0]}: '?' says that the image is not annotated, but other rows annotate it.")
        fields = {"boxes": boxes[boxed], "present": [label for _, label in bare]}
        fields |= {"labels": [labels[row] for row in boxed]} if has_labels else {}
        y.append(_checked(fields, image, list(map(sheet.place, boxed))) if is_labelled and not unknown else None)
        boxless += [] if unknown else bare
    empty = sum(1 for each in y if each and not (each["labels"] or each["present"]))
    note = (
        f"Images of {path.name} that have no box count as showing no object: {empty:,} of {len(y):,}. "
        f"Give {NOT_ANNOTATED} as the label of an image that is not annotated."
    )
    origin = Origin([typed[rows[0]].strip() for rows in rows_of.values()], boxless=boxless)
    return Examples(path=path, X=list(rows_of), y=y, notes=sheet.notes + [note] * bool(empty), origin=origin)


def _coco_results(origin: Origin, predictions: Any, model: Any) -> Iterator[dict[str, Any]]:
    """Ids are those of the file that is predicted. Failing that, a class has the source's, or else a new one."""
    ids = dict(origin.category_ids or model.state_["category_ids"])
    unused = count(1 + int(max((key for key in ids.values() if not isinstance(key, str)), default=0)))
    ids |= {str(label): next(unused) for label in model.classes_ if str(label) not in ids}
    for image_id, name, prediction in zip(origin.image_ids or count(1), origin.names, predictions, strict=False):
        for box, label, score in _each(prediction):
            found = {"category_id": ids[str(label)], "bbox": _rounded(coco_box(box)), "score": round(score, 6)}
            yield {"image_id": image_id, **found, "file_name": name, "category": label}
