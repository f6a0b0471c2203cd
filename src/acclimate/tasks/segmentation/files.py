"""Segmentation's files: folders of images and of masks, or a table that names both."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from acclimate.core.errors import InputError
from acclimate.io.images import is_file
from acclimate.tasks.files import Examples, Layout, Lesson, TaskFiles
from acclimate.tasks.images import canvas, colour, images_in, listed_images
from acclimate.tasks.segmentation.masks import IGNORED, Legend, each_mask, read_mask
from acclimate.tasks.tables import Sheet

if TYPE_CHECKING:
    from PIL.Image import Image

#: Names of subfolders, in lower case. The first that is there is taken.
IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
MASK_FOLDERS = ("masks", "mask", "segmentationclass", "labels", "label", "annotations", "ann", "gt")
#: What a mask's name may add to its image's.
MASK_ENDING = re.compile(r"[_.-](mask|label|labels|seg|segmentation|gt)$", re.IGNORECASE)


class MaskFiles(TaskFiles):
    columns = ("image", "mask")
    label = "mask"
    results: ClassVar[dict[str, str]] = {"masks": "a mask for each target image, in the form of the source's"}
    unit = "image"
    unlabelled = (
        "holds no masks. A source is a folder with images/ and masks/, or a table with the columns image and mask."
    )

    def read(self, path: Path, layout: Layout) -> Examples:
        if path.is_dir():
            return _read_folder(path)
        if one := images_in(path):
            return Examples(path=path, X=one[0], y=[None])
        sheet = Sheet.open(path, layout)
        images = listed_images(sheet)
        named = sheet.frame({"mask": "image"}, optional=["mask"], synonyms={"mask": ("mask_path", "segmentation")})
        masks = [mask if isinstance(mask, str) else None for mask in named["mask"]]
        for row, mask in enumerate(masks):
            if mask and not is_file(mask):
                raise InputError(f"{sheet.place(row)}: there is no mask {mask}. Paths start from the table's folder.")
        return Examples(path=path, X=images, y=masks, notes=sheet.notes)

    def lesson(self, sources: Sequence[Examples], target: Examples, *, learn_all: bool) -> Lesson:
        lesson = super().lesson(sources, target, learn_all=learn_all)
        if lesson.scored:  # A fault in these would otherwise show only after training.
            legend = Legend.of(each_mask(lesson.X, lesson.y, "y"), "auto")
            legend.joined(each_mask(target.X, target.y, "y"))
        return lesson

    def scores(self, examples: Examples, scored: Sequence[int], predictions: Any, model: Any) -> dict[str, float]:
        return model.metrics(examples.X, examples.y, predictions)  # Taking some would unpack them all at once.

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        for name, pixels in zip(_mask_names(examples.X), predictions, strict=True):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            model.legend.picture(pixels).save(path / name)

    def pictures(self, examples: Examples, predictions: Any, model: Any) -> Iterator[tuple[str, "Image"]]:
        from PIL import Image

        palette = bytes(part for number in range(IGNORED) for part in colour(number))
        for at, (image, pixels) in enumerate(zip(examples.X, predictions, strict=True)):
            name, picture, _ = canvas(image, at)
            classes = Image.fromarray(model.legend.numbers(read_mask(pixels, image)))
            classes = classes.resize(picture.size, Image.Resampling.NEAREST)
            cover = np.where(np.asarray(classes) > 0, 110, 0).astype(np.uint8)  # The first class is left clear.
            classes.putpalette(palette)
            yield name, Image.composite(classes.convert("RGB"), picture, Image.fromarray(cover))


def _read_folder(folder: Path) -> Examples:
    inner = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    image_folder = next((inner[name] for name in IMAGE_FOLDERS if name in inner), folder)
    mask_folder = next((inner[name] for name in MASK_FOLDERS if name in inner), None)
    images, notes = images_in(image_folder) or ([], [])
    if mask_folder and any(path.is_file() and path.name[0] != "." for path in mask_folder.rglob("*")):
        masks = (images_in(mask_folder) or ([], []))[0]
    else:
        mask_folder, masks = image_folder, [image for image in images if MASK_ENDING.search(Path(image).stem)]
    images = sorted(set(images) - set(masks), key=lambda image: Path(image).parts)
    if not images:
        raise InputError(f"{folder} holds masks, but no images.")
    keys = [_key(Path(image).relative_to(image_folder).with_suffix("")) for image in images]
    whole = [_key(Path(image).relative_to(image_folder)) for image in images]
    owners = {key: at for names in (keys, whole) for at, key in enumerate(names)}
    shared = {key for key, count in Counter(keys).items() if count > 1}
    paired: list[str | None] = [None] * len(images)
    strays = []
    for mask in masks:
        key = _key(Path(mask).relative_to(mask_folder).with_suffix(""))
        key = key if key in owners else MASK_ENDING.sub("", key)
        if key not in owners:
            strays.append(mask)
        elif key in shared:
            raise InputError(f"{mask} could be the mask of several images of that name. Rename one of them.")
        elif other := paired[owners[key]]:
            raise InputError(f"{images[owners[key]]} has two masks, {other} and {mask}. Remove one.")
        else:
            paired[owners[key]] = mask
    if strays and not any(paired):
        raise InputError(f"No mask in {mask_folder} has the name of an image: {strays[0]} and {images[0]} differ.")
    if strays:
        notes.append(f"Masks without an image were passed over: {len(strays):,}, such as {Path(strays[0]).name}.")
    return Examples(path=folder, X=images, y=paired, notes=notes)


def _key(path: Path) -> str:
    return path.as_posix().casefold()


def _mask_names(images: Sequence[str]) -> list[Path]:
    """The images' paths from the folder that holds them all. Two that differ only in their suffixes keep those."""
    paths = [Path(os.path.normpath(Path(image).absolute())) for image in images]
    root = os.path.commonpath([path.parent for path in paths])
    counts = Counter(_key(path.with_suffix("")) for path in set(paths))
    stems = (path.with_suffix("") if counts[_key(path.with_suffix(""))] == 1 else path for path in paths)
    return [Path(f"{stem.relative_to(root)}.png") for stem in stems]
