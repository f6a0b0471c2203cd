"""Keypoints and the regions that hold them, in every form that is accepted, and the one check that all go through."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError, listed
from acclimate.core.types import Array
from acclimate.tasks.checks import Place, place_in
from acclimate.tasks.images import CORNERS, check_images, size_of

MAX_KEYPOINTS = 1000
#: A point that is just out of sight is often placed a little beyond the edge: up to this share of the side.
OVERHANG = 0.05
#: `x0`, `x_nose` or `nose_x`.
X_COLUMN = re.compile(r"x(?P<after>\d+|[_. -].+)|(?P<stem>.+[_. -]|.*\d)x", re.IGNORECASE)


class Region(NamedTuple):
    """One object: its image, and its box there as (xmin, ymin, xmax, ymax) if that is known."""

    image: Any
    box: Any = None


@dataclass(frozen=True)
class Named:
    """One object's keypoints from a file. As an array, a row of x and y for each name, with NaN for a gap."""

    names: tuple[str, ...]
    points: Array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.points, dtype=dtype, copy=copy)


@dataclass(frozen=True)
class Objects:
    """Checked regions."""

    images: list[Any]
    #: Each image's width and height, and each box or NaN.
    sizes: Array
    boxes: Array
    place: Place

    @classmethod
    def of(cls, X: Any, name: str, place: Place | None = None) -> "Objects":
        place = place or place_in(name)
        if hasattr(X, "columns") and {"image", *CORNERS} <= set(X.columns):
            X = list(zip(X["image"], X[list(CORNERS)].to_numpy(), strict=True))
        if isinstance(X, list | tuple):
            regions = [Region(*item) if isinstance(item, tuple) and len(item) == 2 else Region(item) for item in X]
            images = check_images([region.image for region in regions], name)
        else:
            regions = [Region(image) for image in check_images(X, name)]
            images = [region.image for region in regions]
        sizes = np.array(list(map(size_of, images)), float).reshape(-1, 2)
        boxes = [_checked_box(region.box, sizes[at], place(at)) for at, region in enumerate(regions)]
        return cls(images, sizes, np.reshape(boxes, (-1, 4)), place)

    def __len__(self) -> int:
        return len(self.images)

    @property
    def unboxed(self) -> Array:
        return np.flatnonzero(np.isnan(self.boxes[:, 0]))

    @property
    def extents(self) -> Array:
        """The longer side of each box, or else of its image."""
        return np.where(np.isnan(self.boxes[:, :2]), self.sizes, self.boxes[:, 2:] - self.boxes[:, :2]).max(1)

    def points(self, y: Any, names: tuple[str, ...] | None = None) -> tuple[tuple[str, ...], Array]:
        """The keypoints' names, and an array of (objects, keypoints, 2) in which NaN marks what is not labelled."""
        labels = from_table(y, "The table of keypoints") if hasattr(y, "columns") else list(y)
        found = {at: _named(label, self.place(at)) for at, label in enumerate(labels) if label is not None}
        if names is None:
            first = next(iter(found.values()), Named((), np.empty((0, 2))))
            names = first.names or tuple(map(str, range(len(first.points))))
        if len(names) > MAX_KEYPOINTS:
            raise InputError(f"There are {len(names):,} keypoints an object; the limit is {MAX_KEYPOINTS:,}.")
        points = np.full((len(self), len(names), 2), np.nan)
        for at, label in found.items():
            points[at] = _in_order(label, names, self.place(at))
        self._check_points(names, points)
        return names, points

    def _check_points(self, names: Sequence[str], points: Array) -> None:
        points[(points == 0).all(2) | (points == -1).all(2)] = np.nan
        shares = points / self.sizes[:, None]
        for at, which in np.argwhere(np.isnan(points).sum(2) == 1)[:1].tolist():
            raise InputError(f"{self.place(at)}: the keypoint {names[which]!r} has only one of x and y.")
        for at, which in np.argwhere((abs(shares - 0.5) > 0.5 + OVERHANG).any(2))[:1].tolist():
            (x, y), (width, height) = points[at, which], self.sizes[at]
            raise InputError(
                f"{self.place(at)}: the keypoint {names[which]!r} at ({x:g}, {y:g}) lies outside its image of "
                f"{width:g} x {height:g} pixels. Correct it, or leave it empty."
            )
        if len(labelled := np.flatnonzero(is_labelled(points))) and np.nanmax(points) <= 1 + OVERHANG:
            raise InputError(f"{self.place(labelled[0])}: all keypoints lie between 0 and 1. Give them in pixels.")


def is_labelled(points: Array) -> Array:
    return np.asarray(~np.isnan(points).all((1, 2)))


def point_columns(columns: Sequence[str], owner: str) -> dict[str, list[str]]:
    """For each keypoint's name, its columns: x, y and, if there is one, its visibility v. Numbers come in order."""
    by_case = {column.strip().lower(): column for column in columns}
    found = {}
    for column in columns:
        if match := X_COLUMN.fullmatch(column.strip()):
            before, after = match["stem"] or "", match["after"] or ""
            x, y, visibility = (by_case.get(f"{before}{axis}{after}".lower()) for axis in "xyv")
            if (name := (before + after).strip("_. -")).lower() in ("min", "max"):
                continue
            if not (x and y):
                raise InputError(f"{owner} has the column {column!r}, but not {before + 'y' + after!r}.")
            found[name] = [x, y, *([visibility] if visibility else [])]
    return {name: found[name] for name in sorted(found, key=int)} if all(map(str.isdecimal, found)) else found


def from_table(table: pd.DataFrame, owner: str) -> list[Named | None]:
    table = table.rename(columns=str)
    if not (columns := point_columns(list(table.columns), owner)):
        raise InputError(f"{owner} has no columns such as x0 and y0, or nose_x and nose_y.")
    try:
        points = np.stack([_visible(table[each].to_numpy(float, na_value=np.nan)) for each in columns.values()], 1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{owner} holds a cell that is no number: {error}.") from None
    names = tuple(columns)
    return [Named(names, each) if has_any else None for each, has_any in zip(points, is_labelled(points), strict=True)]


def _visible(points: Array) -> Array:
    """As in COCO, a third number of 0 marks a point that is not labelled."""
    return np.where(points[:, 2:] == 0, np.nan, points[:, :2]) if points.shape[1] == 3 else points


def _named(label: Any, place: str) -> Named:
    names = label.names if isinstance(label, Named) else tuple(map(str, label)) if isinstance(label, Mapping) else ()
    if isinstance(label, Mapping):
        label = [(np.nan, np.nan) if point is None else point for point in label.values()]
    try:
        points = np.asarray(label.cpu() if hasattr(label, "cpu") else label).astype(float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim != 2 or points.shape[1] not in (2, 3) or not len(points):
        raise InputError(f"{place}: its keypoints must be rows of x and y, or of x, y and visibility.")
    return Named(names, _visible(points))


def _in_order(label: Named, names: tuple[str, ...], place: str) -> Array:
    if label.names == names or (not label.names and len(label.points) == len(names)):
        return label.points
    if not label.names:
        raise InputError(f"{place} has {len(label.points):,} keypoints, where {len(names):,} are expected.")
    positions = {name.lower(): at for at, name in enumerate(names)}
    if unknown := [name for name in label.names if name.lower() not in positions]:
        if len(label.names) == len(names) and any(all(map(str.isdigit, each)) for each in (names, label.names)):
            return label.points  # One side only numbers them.
        raise InputError(f"{place} has the keypoint {unknown[0]!r}, which is not among {listed(names, 20)}.")
    points = np.full((len(names), 2), np.nan)
    points[[positions[name.lower()] for name in label.names]] = label.points
    return points


def _checked_box(box: Any, size: Array, place: str) -> Array:
    try:
        sides = np.full(4, np.nan) if box is None else np.asarray(box, float).reshape(4)
    except (TypeError, ValueError):
        raise InputError(f"{place}: a box must be four numbers, xmin, ymin, xmax and ymax.") from None
    if np.isnan(sides).all():
        return sides
    shown = "({:g}, {:g}, {:g}, {:g})".format(*sides)
    if not (sides[2:] > sides[:2]).all():
        raise InputError(f"{place}: the box {shown} has no area. Its order is xmin, ymin, xmax, ymax.")
    if (sides[:2] >= size).any() or (sides[2:] <= 0).any() or (abs(sides.reshape(2, 2) / size - 0.5) > 1).any():
        raise InputError(f"{place}: the box {shown} lies outside its image of {size[0]:g} x {size[1]:g} pixels.")
    return sides
