"""Keypoints' files: COCO JSON, or a table with a row an object."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from acclimate.core.errors import InputError
from acclimate.core.types import Array
from acclimate.tasks.checks import Place
from acclimate.tasks.coco import Coco, has_box, is_coco, is_crowd, open_coco
from acclimate.tasks.files import Examples, Layout, Lesson, TaskFiles
from acclimate.tasks.images import CORNERS, canvas, colour, images_in, listed_images
from acclimate.tasks.keypoints.points import Named, Objects, Region, from_table, is_labelled, point_columns
from acclimate.tasks.plain_files import write_json
from acclimate.tasks.tables import Sheet, write_rows

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class Origin:
    """For each object: its image as the file names it, and the ids that COCO's results need."""

    names: Sequence[str]
    ids: Sequence[tuple[Any, Any]] = ()


class KeypointFiles(TaskFiles):
    columns = ("image", *CORNERS)
    results: ClassVar[dict[str, str]] = {
        "predictions.csv": "the keypoints of each target object, in pixels",
        "predictions.json": "the same as COCO results",
    }
    unit = "object"
    unlabelled = "holds no keypoints. A source is COCO JSON, or a table with columns such as x0 and y0."

    def read(self, path: Path, layout: Layout) -> Examples:
        if found := images_in(path):
            images, notes = found
            return Examples(path=path, X=images, y=[None] * len(images), notes=notes, origin=Origin(images))
        return _read_coco(open_coco(path)) if is_coco(path) else _read_table(path, Sheet.open(path, layout))

    def lesson(self, sources: Sequence[Examples], target: Examples, *, learn_all: bool) -> Lesson:
        lesson = super().lesson(sources, target, learn_all=learn_all)
        if lesson.scored:  # Other names would otherwise show only after training.
            names = sources[0].y[sources[0].labelled[0]].names
            Objects.of(target.X[:1], "X", lambda _: str(target.path)).points(target.y[:1], names)
        return lesson

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        if path.suffix == ".json":
            write_json(path, list(_coco_results(examples, predictions)))
            return
        boxes = [item.box if isinstance(item, Region) else ("",) * 4 for item in examples.X]
        sides = 4 * any(isinstance(item, Region) for item in examples.X)
        forms = [f"{{}}{name}" if name.isdigit() else f"{name}_{{}}" for name in model.keypoints]
        header = [
            "image",
            *CORNERS[:sides],
            *(axis.join(form.rsplit("{}", 1)) for form in forms for axis in "xy"),
            "score",
        ]
        rows = (
            [name, *box[:sides], *points[:, :2].round(2).ravel().tolist(), _score(points)]
            for name, box, points in zip(examples.origin.names, boxes, predictions, strict=True)
        )
        write_rows(path, header, rows)

    def pictures(self, examples: Examples, predictions: Any, model: Any) -> Iterator[tuple[str, "Image"]]:
        from PIL import ImageDraw

        for at, (image, rows) in enumerate(_by_image(examples.X).items()):
            name, picture, scale = canvas(image, at)
            draw, radius = ImageDraw.Draw(picture), max(picture.size) / 160
            for points in predictions[rows]:
                for number, centre in enumerate((scale * points[:, :2]).tolist()):
                    draw.circle(centre, radius, fill=colour(number), outline="black")
            yield name, picture


def _read_table(path: Path, sheet: Sheet) -> Examples:
    images = listed_images(sheet)
    synonyms = {side: (f"{side[0]}_{side[1:]}",) for side in CORNERS}
    has_boxes = any(sheet.position(side, *synonyms[side]) is not None for side in CORNERS)
    boxes = sheet.frame(
        dict.fromkeys(CORNERS, "number"), optional=() if has_boxes else CORNERS, synonyms=synonyms
    ).to_numpy()
    X = [
        image if np.isnan(box).all() else Region(image, tuple(box.tolist()))
        for image, box in zip(images, boxes, strict=True)
    ]
    others = [column for column in sheet.table.columns if column not in sheet.layout.columns.values()]
    columns = [column for each in point_columns(others, str(path)).values() for column in each]
    y = from_table(sheet.frame(dict.fromkeys(columns, "number")), str(path)) if columns else [None] * len(X)
    names = [
        str(Path(image).relative_to(path.parent)) if Path(image).is_relative_to(path.parent) else image
        for image in images
    ]
    return Examples(path=path, X=X, y=_checked(X, y, sheet.place), notes=sheet.notes, origin=Origin(names))


def _read_coco(coco: Coco) -> Examples:
    """A file without annotations gives its whole images. Otherwise each annotation is an object."""
    kinds = [key for key, category in coco.categories.items() if category.get("keypoints")]
    if not coco.is_labelled:
        ids = [(entry["id"], next(iter(kinds or coco.categories), 1)) for entry in coco.entries]
        origin = Origin([entry["file_name"] for entry in coco.entries], ids)
        return Examples(path=coco.path, X=coco.images, y=[None] * len(ids), origin=origin)
    found = [
        (image, entry, annotation)
        for image, entry, annotations in zip(coco.images, coco.entries, coco.annotations, strict=True)
        for annotation in annotations
        if not is_crowd(annotation) and (not kinds or annotation["category_id"] in kinds)
    ]
    annotations = [annotation for *_, annotation in found]
    X = [_region(coco, image, annotation) for image, _, annotation in found]
    y = _checked(X, [_keypoints(coco, each) for each in annotations], lambda at: coco.place(annotations[at]))
    ids = [(annotation["image_id"], annotation["category_id"]) for annotation in annotations]
    return Examples(path=coco.path, X=X, y=y, origin=Origin([entry["file_name"] for _, entry, _ in found], ids))


def _region(coco: Coco, image: str, annotation: dict[str, Any]) -> Any:
    return Region(image, tuple(coco.corners(annotation))) if has_box(annotation) else image


def _keypoints(coco: Coco, annotation: dict[str, Any]) -> Named | None:
    if not annotation.get("keypoints"):
        return None
    names = coco.categories[annotation["category_id"]].get("keypoints") or []
    if not isinstance(names, list) or len(set(map(str, names))) < len(names):
        raise InputError(f"{coco.place(annotation)}: its category must list distinct names as its 'keypoints'.")
    if len(values := coco.numbers(annotation, "keypoints", 3 * len(names) or None)) % 3:
        raise InputError(f"{coco.place(annotation)}: 'keypoints' must hold x, y and a visibility for each point.")
    return Named(tuple(map(str, names or range(len(values) // 3))), values.reshape(-1, 3))


def _checked(X: list[Any], y: Sequence[Any], place: Place) -> list[Named | None]:
    names, points = Objects.of(X, "X", place).points(y)
    return [Named(names, each) if has_any else None for each, has_any in zip(points, is_labelled(points), strict=True)]


def _by_image(X: Sequence[Any]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for at, item in enumerate(X):
        rows[item.image if isinstance(item, Region) else item].append(at)
    return rows


def _coco_results(examples: Examples, predictions: Array) -> Iterator[dict[str, Any]]:
    numbers = {at: number for number, rows in enumerate(_by_image(examples.X).values(), 1) for at in rows}
    for at, (name, points) in enumerate(zip(examples.origin.names, predictions, strict=True)):
        image_id, category_id = examples.origin.ids[at] if examples.origin.ids else (numbers[at], 1)
        keypoints = points.round(3).ravel().tolist()
        yield {
            "image_id": image_id,
            "file_name": name,
            "category_id": category_id,
            "keypoints": keypoints,
            "score": _score(points),
        }


def _score(points: Array) -> float:
    return round(float(points[:, 2].mean()), 4)
