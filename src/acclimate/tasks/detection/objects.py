"""An image's annotation, and the one place where it is checked, whether it comes from a file or from Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from acclimate.core.checks import to_numpy
from acclimate.core.errors import InputError
from acclimate.core.types import Array
from acclimate.io.table import tidy
from acclimate.tasks.checks import Place
from acclimate.tasks.images import CORNERS, Size, size_of

Label: TypeAlias = str | int
#: The class of boxes that come with none.
UNNAMED = "object"
#: Annotation tools overshoot an edge a little. So much is cut off, as a share of the side, or else one pixel.
OVERSHOOT = 0.01


@dataclass(frozen=True)
class Objects:
    size: Size
    #: Corners in pixels, and each box's class.
    boxes: Array
    labels: list[Label]
    #: The boxes that surround a crowd. What is found in one is neither right nor wrong.
    crowd: Array
    #: Classes that the image shows, and that have no box for that.
    present: list[Label]

    @property
    def shares(self) -> Array:
        """The corners as shares of the image's sides."""
        return self.boxes / np.tile(self.size, 2)


def check_annotations(images: Sequence[Any], y: Any, name: str) -> list[Objects | None]:
    """None for an image that nobody has annotated."""
    if y is None:
        return [None] * len(images)
    if isinstance(y, Mapping | pd.DataFrame):
        raise InputError(f"{name} must be a list with one item an image. To read a table, use acclimate.tasks.read.")
    return [
        None if pd.isna(given) is True else check_objects(given, size_of(image), f"{name}[{at}]")
        for at, (image, given) in enumerate(zip(images, y, strict=True))
    ]


def check_objects(given: Any, size: Size, place: str, box_place: Place | None = None) -> Objects:
    """From a dict of `boxes`, `labels` and perhaps `crowd` and `present`; a table of boxes; or boxes alone."""
    fields = _fields(given, place)
    boxes = _boxes(fields.get("boxes", ()), place)
    labels = _items(fields.get("labels", [UNNAMED] * len(boxes)), place, "labels")
    crowd = _items(fields.get("crowd", fields.get("iscrowd", [False] * len(boxes))), place, "crowd")
    for name, values in (("labels", labels), ("crowd flags", crowd)):
        if len(values) != len(boxes):
            raise InputError(f"{place} has {len(boxes):,} boxes, but {len(values):,} {name}.")
    for at, box in enumerate(boxes.tolist()):
        where = box_place(at) if box_place else f"{place}, box {at}"
        if problem := _problem(box, size):
            raise InputError(f"{where}: the box from ({box[0]:g}, {box[1]:g}) to ({box[2]:g}, {box[3]:g}) {problem}.")
        labels[at] = _label(labels[at], where)
    present = [_label(label, place) for label in _items(fields.get("present", ()), place, "present")]
    boxes = boxes.clip(0, np.tile(size, 2))
    return Objects(size, boxes, labels, np.array(crowd, dtype=bool), list(dict.fromkeys(present)))


def _fields(given: Any, place: str) -> Mapping[str, Any]:
    if isinstance(given, pd.DataFrame):
        if not set(CORNERS) <= set(given.columns):
            raise InputError(f"{place} is a table, so it needs the columns {', '.join(CORNERS)} and label.")
        return {"boxes": given[list(CORNERS)]} | ({"labels": given["label"]} if "label" in given else {})
    if not isinstance(given, Mapping):
        return {"boxes": given}
    # Under another key, such as 'label', the classes would be lost without a word.
    if "present" not in given and not ("boxes" in given and ("labels" in given or len(given) == 1)):
        raise InputError(f"{place} needs the keys 'boxes' and 'labels', but has {list(given)!r:.80}.")
    return given


def _boxes(given: Any, place: str) -> Array:
    try:
        boxes = to_numpy(given).astype(float)
        if boxes.shape == (0,) or boxes.shape[1:] == (4,):
            return boxes.reshape(-1, 4)
    except (ValueError, TypeError):
        pass
    raise InputError(f"{place} must have its boxes as rows of four numbers, {', '.join(CORNERS)}, not {given!r:.60}.")


def _items(given: Any, place: str, key: str) -> list[Any]:
    items = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(items, list | tuple):
        raise InputError(f"{place}: {key!r} must be a list, not {given!r:.60}.")
    return list(items)


def _problem(box: Sequence[float], size: Size) -> str | None:
    (left, top, right, bottom), (width, height) = box, size
    across, down = (max(1, OVERSHOOT * side) for side in size)
    if not np.isfinite(box).all():
        return "lacks a coordinate"
    if min(box) >= 0 and 0 < max(box) <= 1:
        return "seems to be in shares of the image. Give it in pixels"
    if right <= left or bottom <= top:
        return "has no area: xmax must be above xmin, and ymax above ymin"
    overshoots = left < -across or top < -down or right > width + across or bottom > height + down
    if overshoots or left >= width or top >= height or min(right, bottom) <= 0:
        return f"lies outside its image of {width} x {height} pixels"
    return None


def _label(given: Any, place: str) -> Label:
    if isinstance(given, str) and (name := tidy(str(given))):
        return name
    if isinstance(given, Integral) or (isinstance(given, float) and given.is_integer()):
        return int(given)
    if pd.isna(given) is True or isinstance(given, str):
        raise InputError(f"{place}: the class is missing.")
    raise InputError(f"{place}: a class is a name or a whole number, not {given!r:.40}.")


def classes_of(annotations: Sequence[Objects | None]) -> list[Label]:
    """In order. The number 1 and the text "1" are one class."""
    labels = {str(label): label for each in annotations if each for label in (*each.labels, *each.present)}
    return sorted(labels.values(), key=lambda label: (isinstance(label, str), label))


def refuse_boxless(place: str, label: Label) -> InputError:
    return InputError(
        f"{place} names the class {label!r} but gives it no box ({', '.join(CORNERS)}), so the object would be "
        "learned as background. Add the box, or use the method LSDA, which learns from such labels."
    )
