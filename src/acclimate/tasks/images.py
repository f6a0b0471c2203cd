"""The images of the visual tasks: finding, opening, batching and drawing on them.

An image is a path, an array of pixels or a Pillow image. Sizes are (width, height), and annotations are in the pixels
of the image as a viewer shows it, after any turn that its EXIF data asks for.
"""

import colorsys
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from acclimate.core.backend import torch
from acclimate.core.cells import is_picture
from acclimate.core.errors import InputError
from acclimate.core.types import Array, Tensor
from acclimate.io.files import notes_on
from acclimate.io.folders import open_folder
from acclimate.io.images import FORMATS, as_rgb, content_key, from_pixels, has_image_name, image_name, is_file
from acclimate.tasks.tables import Sheet

if TYPE_CHECKING:
    from PIL.Image import Image

Size: TypeAlias = tuple[int, int]

MAX_PIXELS = 80_000_000
#: Resized images are kept in memory up to this many bytes a set. The rest are read again whenever they are needed.
KEPT_BYTES = 2**30
#: The EXIF tag of an image's orientation, and its values that swap width and height.
ORIENTATION, SIDEWAYS = 274, (5, 6, 7, 8)
#: The longer side of a picture of a prediction is brought into this range.
CANVAS_SIDES = (384, 1024)
#: The colours' means and standard deviations in ImageNet, which nearly all pretrained networks expect.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CORNERS = ("xmin", "ymin", "xmax", "ymax")
IMAGE_SYNONYMS = ("path", "file", "filename", "file_name", "image_path")


class AsStored(str):
    """The path of an image whose annotations are known to ignore its EXIF turn, which is therefore not made."""


def check_images(X: Any, name: str) -> list[Any]:
    """The images of a list, an array or a table's one column."""
    if hasattr(X, "columns"):
        if X.shape[1] != 1 and "image" not in X.columns:
            raise InputError(f"{name} is a table, so it needs a column 'image'.")
        X = X.iloc[:, 0] if X.shape[1] == 1 else X["image"]
    if isinstance(X, str | os.PathLike) or hasattr(X, "getbands") or not isinstance(X, Iterable):
        raise InputError(f"{name} must be a list of images. To read a file or a folder, use acclimate.tasks.read.")
    images = [image.detach().cpu().numpy() if hasattr(image, "detach") else image for image in X]
    for at, image in enumerate(images):
        if not (isinstance(image, str | os.PathLike) or is_picture(image)):
            found = f"has the shape {image.shape}" if isinstance(image, np.ndarray) else f"is {image!r:.40}"
            raise InputError(f"{name}[{at}] {found}. An image is a path, an array of pixels or a Pillow image.")
    return images


def called(image: Any, at: int, name: str = "X") -> str:
    """An image, for a message."""
    return os.fspath(image) if isinstance(image, str | os.PathLike) else f"{name}[{at}]"


def images_in(path: Path) -> tuple[list[str], list[str]] | None:
    """The images under a folder, or the one that `path` is, and notes on them. None for any other file."""
    if path.is_dir():
        folder = open_folder(path)
        return folder.files, notes_on(folder)
    return ([str(path)], []) if has_image_name(path) and is_file(path) else None


def listed_images(sheet: Sheet) -> list[str]:
    """The file that each row names in the column `image`. It must be there."""
    images = sheet.frame({"image": "image"}, synonyms={"image": IMAGE_SYNONYMS})["image"].tolist()
    for row, image in enumerate(images):
        if not is_file(image):
            problem = f"there is no image {image}" if isinstance(image, str) else "it names no image"
            raise InputError(f"{sheet.place(row)}: {problem}. Paths start from the table's folder.")
    return images


@contextmanager
def opened(image: Any) -> Iterator["Image"]:
    """A file is not decoded until its pixels are asked for. Any failure within is reported as the image's."""
    from PIL import Image

    on_disk = isinstance(image, str | os.PathLike)
    if on_disk and not is_file(image):
        raise InputError(f"There is no image {image}.")
    try:
        if not on_disk:
            yield from_pixels(image) if isinstance(image, np.ndarray) else image
            return
        Image.init()
        with Image.open(image, formats=[name for name in FORMATS if name in Image.OPEN]) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if isinstance(image, AsStored) and orientation(picture) != 1:
                picture.getexif().pop(ORIENTATION, None)
            yield picture
    except (MemoryError, InputError):
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{image} has more than {MAX_PIXELS:,} pixels, the limit. Cut it into tiles.") from None
    except Exception as error:  # Decoders report damage with errors of every type.
        if on_disk:
            raise InputError(f"{image} cannot be read: it is damaged, or is none of {', '.join(FORMATS)}.") from error
        raise InputError(f"An image in memory cannot be used: {error}.") from error


def orientation(picture: "Image") -> int:
    """The EXIF turn that is still to be made. Pillow turns a TIFF itself, and would decode a PNG to look for one."""
    if picture.format == "TIFF" or (picture.format == "PNG" and "exif" not in picture.info):
        return 1
    return picture.getexif().get(ORIENTATION, 1)


def size_of(image: Any) -> Size:
    """From the header alone."""
    with opened(image) as picture:
        return (picture.height, picture.width) if orientation(picture) in SIDEWAYS else picture.size


def as_annotated(path: str, stated: Size, place: str) -> str:
    """The image whose size its annotations state, which may show that they were made without its EXIF turn."""
    for image in (path, AsStored(path)):
        if size_of(image) == stated:
            return image
    found = "{} x {}".format(*size_of(path))
    raise InputError(f"{place} says that {path} is {stated[0]:g} x {stated[1]:g} pixels, but it is {found}.")


def open_image(image: Any, size: Size | None = None) -> "Image":
    """In 8-bit RGB, at its true size or stretched to `size`."""
    from PIL import Image

    with opened(image) as picture:
        if size and isinstance(image, str | os.PathLike):
            picture.draft(None, (2 * max(size),) * 2)
        whole = as_rgb(picture)
    return whole.resize(size, Image.Resampling.BILINEAR, reducing_gap=3) if size else whole


def fingerprint(images: Sequence[Any]) -> list[bytes | None]:
    """What tells a checkpoint that the images are the same."""
    return [content_key(image) for image in images]


class Kept:
    """Arrays that `load` makes from a position, remembered while they fit in `KEPT_BYTES`."""

    def __init__(self, load: Callable[[int], Array]) -> None:
        self._load, self._bytes = load, 0
        self._arrays: dict[int, Array] = {}

    def __getitem__(self, at: int) -> Array:
        if at in self._arrays:
            return self._arrays[at]
        array = self._load(at)
        if self._bytes + array.nbytes <= KEPT_BYTES:
            self._arrays[at], self._bytes = array, self._bytes + array.nbytes
        return array

    def take(self, positions: Iterable[int]) -> Array:
        return np.stack([self[int(at)] for at in positions])


def resized(images: Sequence[Any], size: Size) -> Kept:
    """Each image as bytes of (height, width, 3), read when it is first asked for."""
    return Kept(lambda at: np.asarray(open_image(images[at], size)))


def as_tensor(pixels: Array, device: Any) -> Tensor:
    """Bytes of (images, height, width, 3) as (images, 3, height, width) from 0 to 1, channels last in memory."""
    return torch.tensor(pixels, device=device).permute(0, 3, 1, 2) / 255


def normalised(images: Tensor) -> Tensor:
    mean, deviation = (images.new_tensor(values)[:, None, None] for values in (MEAN, DEVIATION))
    return (images - mean) / deviation


def canvas(image: Any, at: int) -> tuple[str, "Image", float]:
    """The image's name, a copy of a size that is good to draw on, and the factor from its pixels to the copy's."""
    width, height = size_of(image)
    scale = float(np.clip(max(width, height), *CANVAS_SIDES)) / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return image_name(image, at + 1), open_image(image, size), scale


def colour(number: int) -> tuple[int, int, int]:
    """A bright colour, far in hue from those of the numbers near it."""
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + 0.618034 * number) % 1, 0.85, 1))
    return red, green, blue
