"""What every COCO file has: images, categories, and annotations that point at both. A task checks the rest."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from acclimate.core.errors import InputError
from acclimate.core.types import Array
from acclimate.io.images import is_file
from acclimate.tasks.images import as_annotated
from acclimate.tasks.plain_files import read_json

Entry = dict[str, Any]


@dataclass(frozen=True)
class Coco:
    path: Path
    #: Each image's file, and its entry as written.
    images: list[str]
    entries: list[Entry]
    #: By id.
    categories: dict[Any, Entry]
    #: Those of each image. All are empty if the file only lists images.
    annotations: list[list[Entry]]

    @property
    def is_labelled(self) -> bool:
        return any(self.annotations)

    def place(self, annotation: Entry) -> str:
        """The file and the annotation, for a message."""
        return _place(self.path, annotation)

    def numbers(self, annotation: Entry, key: str, count: int | None = None) -> Array:
        """An annotation's list of finite numbers, such as its `bbox`."""
        values: Any = annotation.get(key)
        if isinstance(values, list) and count in (None, len(values)):
            numbers = np.array(list(map(_number, values)))
            if (abs(numbers) < 1e15).all():
                return numbers
        wanted = f"{count} numbers" if count else "numbers"
        raise InputError(f"{self.place(annotation)}: {key!r} must be a list of {wanted}, not {values!r:.60}.")

    def corners(self, annotation: Entry) -> list[float]:
        left, top, width, height = self.numbers(annotation, "bbox", 4).tolist()
        return [left, top, left + width, top + height]


def has_box(annotation: Entry) -> bool:
    return annotation.get("bbox") not in (None, [])


def is_crowd(annotation: Entry) -> bool:
    return annotation.get("iscrowd") in (1, "1")


def is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def open_coco(path: Path) -> Coco:
    content = read_json(path)
    if not (isinstance(content, dict) and "images" in content):
        raise InputError(f"{path} is not a COCO data set: it has no list of 'images'.")
    entries = _by_id(path, _section(path, content, "images", ("id", "file_name")), "image")
    categories = _by_id(path, _section(path, content, "categories", ("id", "name")), "category")
    annotations: dict[Any, list[Entry]] = {key: [] for key in entries}
    for annotation in _section(path, content, "annotations", ("image_id", "category_id")):
        for key, known, section in (("image_id", entries, "images"), ("category_id", categories, "categories")):
            if annotation[key] not in known:
                raise InputError(f"{_place(path, annotation)}: no entry of {section!r} has its {key}.")
        annotations[annotation["image_id"]].append(annotation)
    images = _files(path, list(entries.values()))
    return Coco(path, images, list(entries.values()), categories, list(annotations.values()))


def _number(value: Any) -> float:
    """NaN for what is none. Converters from XML leave numbers as text."""
    with suppress(TypeError, ValueError, OverflowError):
        return np.nan if isinstance(value, bool) else float(value)
    return np.nan


def _place(path: Path, annotation: Entry) -> str:
    which = f"annotation {annotation['id']!r}" if "id" in annotation else "an annotation"
    return f"{path}, {which} of image {annotation['image_id']!r}"


def _section(path: Path, content: Mapping[str, Any], name: str, keys: Iterable[str]) -> list[Entry]:
    if not isinstance(entries := content.get(name) or [], list):
        raise InputError(f"{path}: {name!r} must be a list.")
    for number, entry in enumerate(entries, 1):
        for key in keys:
            if not (isinstance(entry, dict) and isinstance(entry.get(key), str | int | float)):
                raise InputError(f"{path}: entry {number:,} of {name!r} has no {key!r}.")
    return entries


def _by_id(path: Path, entries: list[Entry], kind: str) -> dict[Any, Entry]:
    found: dict[Any, Entry] = {}
    for entry in entries:
        if found.setdefault(entry["id"], entry) is not entry:
            raise InputError(f"{path} gives the id {entry['id']!r} to more than one {kind}.")
    return found


def _files(path: Path, entries: list[Entry]) -> list[str]:
    """Images lie beside the file, in `images`, or as in COCO itself: `annotations/instances_val.json` and `val/`."""
    names = [str(entry["file_name"]).replace("\\", "/") for entry in entries]
    if not names:
        return []
    here, split = path.parent, path.stem.rpartition("_")[2]
    inner = [f"images/{path.stem}", f"images/{split}", path.stem, split, "images", "data"]
    folders = [here, *(here / name for name in inner), *(here / ".." / name for name in [*inner, "."]), Path()]
    # Exports may name files by the paths that they had on another machine.
    bare = [PurePosixPath(name).name for name in names]
    spellings = [names, bare] if len(set(bare)) == len(set(names)) else [names]
    ends = ((folder, each) for each in spellings for folder in folders)
    found = next((end for end in ends if any(is_file(end[0] / end[1][at]) for at in (0, -1))), (here, names))
    files = []
    for entry, name in zip(entries, found[1], strict=True):
        place, file = f"{path}, image {entry['id']!r}", str(found[0] / name)
        if not is_file(file):
            raise InputError(f"{place}: there is no file {file}. Put the images beside the JSON file, or in 'images'.")
        stated: Any = _number(entry.get("width")), _number(entry.get("height"))
        files.append(as_annotated(file, stated, place) if all(side > 0 for side in stated) else file)
    return files
