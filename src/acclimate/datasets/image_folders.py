"""A folder a domain, with a subfolder a class: Office-31, Office-Home, VisDA-2017, DomainNet, PACS, VLCS and others."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acclimate.core.errors import InputError, listed
from acclimate.core.progress import announce
from acclimate.datasets.domain_set import DomainRows, DomainSet, parsing, visible
from acclimate.io.folders import image_folder

#: Subfolders that hold parts of a domain, not classes. All but the first two repeat them, or are for validation.
PARTS = ("train", "test", "crossval", "val", "full")
VISDA_CLASSES = (
    *("aeroplane", "bicycle", "bus", "car", "horse", "knife"),
    *("motorcycle", "person", "plant", "skateboard", "train", "truck"),
)
#: Each domain's published number of images, by a pattern for its folder's name. They only name and check a copy.
PUBLISHED = {
    "Office-31": {"amazon": 2817, "dslr": 498, "webcam": 795},
    "Office-Home": {"art": 2427, "clipart": 4365, "product": 4439, "real.?(world)?": 4357},
    "PACS": {"art.?painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929},
    "VLCS": {"caltech(101)?": 1415, "labelme": 2656, "sun(09)?": 3282, "voc2007|pascal": 3376},
    "VisDA-2017": {"train": 152_397, "validation": 55_388},
    "DomainNet": {
        **{"clipart": 48_129, "infograph": 51_605, "painting": 72_266},
        **{"quickdraw": 172_500, "real": 172_947, "sketch": 69_128},
    },
}


def read_image_folders(folder: Path, list_folders: Sequence[Path]) -> DomainSet | None:
    """The makers' lists of a domain's parts, such as real_train.txt, are looked for in `list_folders`."""
    lists = {path.name.lower(): path for each in list_folders if each.is_dir() for path in visible(each)}
    domains, classes = {}, _Classes()
    for own in filter(Path.is_dir, visible(folder)):
        announce(f"Listing {own.name}")
        found = [
            lists.get(f"{own.name.lower()}_{part}.txt") or lists.get(f"{own.name.lower()}_{part}_kfold.txt")
            for part in PARTS[:2]
        ]
        if any(found) and not all(found):
            raise InputError(f"{found[0] or found[1]} lists one part of {own.name}, and the other's list is missing.")
        if rows := _from_lists(folder, list(filter(None, found)), classes) if all(found) else _from_folders(own):
            domains[own.name] = rows
    if {"train", "validation"} <= domains.keys() and set(domains["train"].y) == set(VISDA_CLASSES):
        return _visda(folder, domains)
    if len(domains) < 2:
        return None
    named = _named(DomainSet(domains=domains, layout="image folders"), PUBLISHED.keys() - {"VisDA-2017"})
    if named.layout == "DomainNet" and (whole := [name for name, rows in domains.items() if rows.test is None]):
        note = f"No train and test lists were found for {listed(whole)}, so these are used whole, unlike in DomainNet."
        return replace(named, notes=[*named.notes, note])
    return named


def _from_folders(folder: Path) -> DomainRows | None:
    try:
        paths, names = image_folder(folder)
    except InputError:  # It holds no images.
        return None
    if not (found := set(filter(None, names))):
        return None
    # A lone level such as images/, or parts such as train/, stand above the classes if they have subfolders in turn.
    if len(found) == 1 and (inner := _from_folders(folder / next(iter(found)))) and len(set(inner.y)) > 1:
        return inner
    if set(PARTS[:2]) <= found <= set(PARTS):
        train, test = (_from_folders(folder / part) for part in PARTS[:2])
        if train and test:
            is_train = np.arange(len(train.y) + len(test.y)) < len(train.y)
            paths = [*train.X.iloc[:, 0], *test.X.iloc[:, 0]]
            return DomainRows.of_images(paths, [*train.y, *test.y], train=is_train, test=~is_train)
    labelled = [(path, name) for path, name in zip(paths, names, strict=True) if name]
    return DomainRows.of_images(*zip(*labelled, strict=True))


def _entries(path: Path) -> Iterator[tuple[int, str, int | None]]:
    """Each line's number, image and class number. An image's name may hold spaces."""
    with parsing(path, "a list of images"):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    for number, line in enumerate(lines, 1):
        if entry := re.fullmatch(r"(.+?)(?:\s+(\d{1,9}))?", line.strip()):
            yield number, entry[1].replace("\\", "/"), int(entry[2]) if entry[2] else None


class _Classes:
    """Names a list's class by its folder, so that it matters not whether numbers start at 0 or at 1."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._numbers: dict[str, int] = {}

    def name(self, image: str, number: int | None, place: str) -> str:
        *folders, _ = image.split("/")
        if number is None or not folders:
            raise InputError(f"{place} must be a path such as domain/class/image.jpg, a space and a class number.")
        name = folders[-1]
        if (other := self._names.setdefault(number, name)) != name:
            raise InputError(f"{place} gives {name!r} the number {number}, which stands for {other!r} elsewhere.")
        if (first := self._numbers.setdefault(name, number)) != number:
            raise InputError(f"{place} gives {name!r} the number {number}, but it is {first} elsewhere.")
        return name


def _from_lists(root: Path, lists: Sequence[Path], classes: _Classes) -> DomainRows:
    train, test = (
        {image: classes.name(image, number, f"{path}, line {line},") for line, image, number in _entries(path)}
        for path in lists
    )
    if not (train and test):
        raise InputError(f"{lists[bool(train)]} lists no images.")
    # PACS's test list is the whole domain. Any other overlap would score a model on what it was shown.
    if 0 < len(both := train.keys() & test.keys()) < len(train):
        raise InputError(f"{min(both)} is in both {lists[0]} and {lists[1].name}.")
    labels = train | test
    is_train, is_test = (np.array([image in part for image in labels]) for part in (train, test))
    return DomainRows.of_images([root / image for image in labels], list(labels.values()), train=is_train, test=is_test)


def _visda(folder: Path, found: dict[str, DomainRows]) -> DomainSet:
    """The test part's subfolders are not classes. It can be scored only if its list has the labels."""
    domains, listing = {name: found[name] for name in ("train", "validation")}, folder / "test" / "image_list.txt"
    visda = _named(DomainSet(domains=domains, metric="class-mean", pairs=[("train", "validation")]), ["VisDA-2017"])
    entries = list(_entries(listing)) if listing.is_file() else []
    if all(number is None for *_, number in entries):
        return visda
    labels = {}
    for line, image, number in entries:
        if number is None or number >= len(VISDA_CLASSES):
            raise InputError(f"{listing}, line {line}, must end in a class number from 0 to {len(VISDA_CLASSES) - 1}.")
        labels[listing.parent / image] = VISDA_CLASSES[number]
    return replace(visda, domains=domains | {"test": DomainRows.of_images(list(labels), list(labels.values()))})


def _named(found: DomainSet, known: Iterable[str]) -> DomainSet:
    for layout in known:
        sizes = {
            name: size
            for pattern, size in PUBLISHED[layout].items()
            for name in found.domains
            if re.fullmatch(pattern, name, re.IGNORECASE)
        }
        if len(sizes) == len(found.domains) == len(PUBLISHED[layout]):
            counts = ((name, len(found.domains[name].y), size) for name, size in sizes.items())
            gaps = "; ".join(f"{name} has {own:,} images, not {size:,}" for name, own, size in counts if own != size)
            return replace(found, layout=layout, notes=[f"This copy differs from {layout}: {gaps}."] if gaps else [])
    return found
