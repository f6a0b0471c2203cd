"""Image files and pixel arrays to upright 8-bit RGB pictures."""

import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from acclimate.core.cells import CHANNELS, is_picture
from acclimate.core.types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

#: HEIC is among them so that such photographs are named as unreadable, not passed over.
SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".avif",
    ".ppm",
    ".pgm",
    ".heic",
)
#: Whatever a file's name, only these decoders see it. Some of Pillow's others start a program.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM")
MAX_FILE_BYTES = 2**29
#: A longer strip is cut to its middle, since scaling its short side up could take any amount of memory.
MAX_ASPECT = 8
#: The values that stand for white at the usual bit depths.
FULL_SCALES = (255, 1023, 4095, 16383, 65535)


def has_image_name(cell: object) -> bool:
    return isinstance(cell, str | os.PathLike) and str(cell).rstrip().lower().endswith(SUFFIXES)


def are_image_names(cells: Sequence[object]) -> bool:
    return 2 * sum(map(has_image_name, cells)) > len(cells)


def is_file(path: Any) -> bool:
    """Unlike `Path.is_file`, never fails on text that cannot be a path."""
    return isinstance(path, str | os.PathLike) and os.path.isfile(path)  # noqa: PTH113


def image_name(cell: object, row: int) -> str:
    """A file's name and its folder's, which tell it apart and say nothing of the machine."""
    return "/".join(Path(cell).parts[-2:]) if isinstance(cell, str | os.PathLike) else f"row {row}"


def content_key(cell: Any) -> bytes | None:
    """A digest of the file's bytes or of the pixels, or None if there are none to be had."""
    try:
        if isinstance(cell, np.ndarray):
            return hashlib.sha256(f"{cell.shape}{cell.dtype}".encode() + cell.tobytes()).digest()
        if is_picture(cell):
            return content_key(np.asarray(as_rgb(cell)))
        return hashlib.sha256(_file_bytes(cell)).digest()
    except (OSError, ValueError):
        return None


def open_picture(cell: Any, side: int) -> "Image | None":
    """None if it cannot be read. A large image is shrunk on the way, while its shorter side stays above `side`."""
    from PIL import Image

    try:
        if isinstance(cell, np.ndarray):
            picture = as_rgb(from_pixels(cell))
        elif is_picture(cell):
            picture = as_rgb(cell)
        else:
            Image.init()
            formats = [name for name in FORMATS if name in Image.OPEN]
            with Image.open(io.BytesIO(_file_bytes(cell)), formats=formats) as opened:
                opened.draft(None, (side, side))
                picture = as_rgb(opened)
    except MemoryError:
        raise
    except Exception:  # Decoders report damage with errors of every type.
        return None
    width, height = (min(length, MAX_ASPECT * min(picture.size)) for length in picture.size)
    left, top = (picture.width - width) // 2, (picture.height - height) // 2
    return picture.reduce(max(1, min(width, height) // side), (left, top, left + width, top + height))


def _file_bytes(path: Any) -> bytes:
    # A pipe or a device might never end.
    if not is_file(path) or Path(path).stat().st_size > MAX_FILE_BYTES:
        raise ValueError("not an image file")
    return Path(path).read_bytes()


def as_rgb(picture: "Image") -> "Image":
    from PIL import Image, ImageOps

    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):
        picture = from_pixels(np.asarray(picture))  # Pillow's own conversion clips at 255.
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def from_pixels(pixels: Array) -> "Image":
    from PIL import Image

    if pixels.ndim == 3 and pixels.shape[2] not in CHANNELS:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not (pixels.size and np.isfinite(pixels).all()):
        raise ValueError("not a picture")
    if pixels.dtype != np.uint8:
        low, high = float(pixels.min()), float(pixels.max())
        scales = FULL_SCALES if pixels.dtype.kind in "iu" else (1, *FULL_SCALES)
        # Resampling leaves floats a little outside their range. Any others are stretched to fill it.
        slack = 0.1 * (pixels.dtype.kind == "f")
        white = next((scale for scale in scales if -slack * scale <= low and high <= (1 + slack) * scale), None)
        black, span = (0, white) if white else (low, high - low or 1)
        pixels = np.rint((pixels.astype(np.float32) - black) * (255 / span)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(pixels))
