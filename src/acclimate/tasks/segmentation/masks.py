"""Masks in the forms that people keep them in, and the legend that turns them into class numbers and back.

A pixel's *code* is its value if it is grey, and otherwise `COLOURED` plus its 24 bits of colour.
"""

import os
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError
from acclimate.core.progress import announce
from acclimate.core.types import Array
from acclimate.tasks.images import SIDEWAYS, AsStored, Size, called, opened, orientation, size_of

if TYPE_CHECKING:
    from PIL.Image import Image

#: Class numbers are bytes, the last of which marks a pixel that is left out.
MAX_CLASSES = IGNORED = 255
COLOURED, WHITE, ABSENT = 2**24, 255, -2
#: A mask with more values than this is checked for smoothed edges.
FEW_VALUES = 16
#: Below this, values are class numbers and not shades of grey.
DARK = 32
PLAIN_MODES = {"1": "L", "LA": "RGBA", "PA": "RGBA", "CMYK": "RGB", "YCbCr": "RGB"}
Form = Literal["numbers", "palette", "colours"]


@dataclass(frozen=True)
class Mask:
    #: Codes, or indices into `palette`, which then holds the code of each.
    pixels: Array
    palette: Array | None = None

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """Each pixel's position among the distinct values, and those."""
        if self.pixels.dtype == np.uint8:
            is_used = np.bincount(self.pixels.ravel(), minlength=256) > 0
            return (is_used.cumsum() - 1).astype(np.uint8)[self.pixels], np.flatnonzero(is_used)
        positions, values = pd.factorize(self.pixels.ravel(), sort=True)
        return positions.reshape(self.pixels.shape), values

    @property
    def values(self) -> list[int]:
        return self.factors[1].tolist()

    @property
    def colours(self) -> list[int]:
        return self.values if self.palette is None else self.palette[self.values].tolist()


@dataclass(frozen=True)
class Legend:
    """For each class, its value in masks and the code of its colour there. They differ only under a palette."""

    values: tuple[int, ...]
    colours: tuple[int, ...]
    form: Form
    ignored: tuple[int, ...]

    @classmethod
    def of(cls, masks: Iterable[Mask], ignore: Any) -> "Legend":
        plain: set[int] = set()
        indexed: set[tuple[int, int]] = set()
        for mask in masks:
            if mask.palette is None:
                plain.update(value for value in mask.values if value >= 0)
            else:
                indexed.update(zip(mask.values, mask.colours, strict=True))
            _check_count(len(plain))
        palette = dict(indexed)
        # An editor that saves space gives each file a palette of its own, whose indices mean nothing.
        is_shared = len(palette) == len(indexed) and max(palette.values(), default=0) >= COLOURED
        by_index = is_shared and max(plain, default=0) < COLOURED
        found = {code: code for code in plain} | (palette if by_index else {code: code for _, code in indexed})
        if ignore == "auto":
            ignore = WHITE if WHITE in found and _are_numbers(sorted(found.keys() - {WHITE})) else None
        ignored = set(ignored_codes(ignore))
        # Under a palette, what is ignored is known both by its index and by its colour.
        ignored.update(*[pair for pair in found.items() if pair[1] >= COLOURED and ignored.intersection(pair)])
        values = tuple(sorted(found.keys() - ignored))
        _check_count(len(values))
        form: Form = "palette" if by_index else "colours" if max(values, default=0) >= COLOURED else "numbers"
        return cls(values, tuple(found[value] for value in values), form, tuple(sorted(ignored)))

    @property
    def names(self) -> list[str]:
        return [self.name(value) for value in self.values]

    def name(self, value: int) -> str:
        return "#{:02x}{:02x}{:02x}".format(*rgb(value)) if self.form == "colours" else str(value)

    def numbers(self, mask: Mask) -> Array:
        """Each pixel's class, or `IGNORED`."""
        lookup = {value: number for number, value in enumerate(self.values)}
        keys = mask.values if self.form == "palette" else mask.colours
        return np.array([lookup.get(key, IGNORED) for key in keys], np.uint8)[mask.factors[0]]

    def joined(self, masks: Iterable[Mask]) -> tuple["Legend", "Legend"]:
        """With any classes that only these other masks have; and the legend that reads those masks into them."""
        other = Legend.of(masks, self.ignored or (None if WHITE in self.values else "auto"))
        if {self.values, other.values} == {(0, 1), (0, WHITE)}:
            return self, other
        is_painted = set(other.colours) <= set(self.colours) and len(set(self.colours)) == len(self.colours)
        by_colour = is_painted or "colours" in (self.form, other.form)
        own, keys = (self.colours, other.colours) if by_colour else (self.values, other.values)
        new = [at for at, key in enumerate(keys) if key not in own]
        if new and len(keys) - len(new) < 2:
            raise InputError(
                f"The target's masks hold the values {', '.join(other.names[:8])}, and the source's "
                f"{', '.join(self.names[:8])}. Give each class the same value in both."
            )
        _check_count(len(every := (*own, *(keys[at] for at in new))))
        theirs = dict(zip(keys, other.values, strict=True))
        reader = replace(other, values=tuple(theirs.get(key, ABSENT) for key in every))
        if not new:
            return self, reader
        colours = (*self.colours, *(keys[at] if self.form == "numbers" else other.colours[at] for at in new))
        return Legend(every, colours, "colours" if by_colour else self.form, self.ignored), reader

    def pixels(self, numbers: Array) -> Array:
        """Class numbers as the source's masks would hold them."""
        if self.form == "colours":
            return np.array([rgb(code) for code in self.colours], np.uint8)[numbers]
        return np.array(self.values, np.min_scalar_type(max(self.values)))[numbers]

    def picture(self, pixels: Array) -> "Image":
        from PIL import Image

        picture = Image.fromarray(pixels)
        if self.form == "palette":
            palette = np.zeros((256, 3), np.uint8)
            palette[list(self.values)] = [rgb(code) for code in self.colours]
            picture.putpalette(palette.tobytes())
        return picture


class Masks(Sequence[Any]):
    """Predicted masks, as arrays. They are kept compressed, since a large set of them would not fit in memory."""

    def __init__(self, legend: Legend, numbers: Iterable[Array]) -> None:
        self._legend = legend
        self._packed = [(zlib.compress(each.tobytes(), 1), each.shape) for each in numbers]

    def __len__(self) -> int:
        return len(self._packed)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        packed, shape = self._packed[at]
        return self._legend.pixels(np.frombuffer(zlib.decompress(packed), np.uint8).reshape(shape))


def ignored_codes(ignore: Any) -> tuple[int, ...]:
    """The setting `ignore`: None, a value, a colour such as '#e0e0c0', or a list of these."""
    codes = []
    for each in ignore if isinstance(ignore, list | tuple) else [ignore] * (ignore is not None):
        if isinstance(each, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", each):
            codes.append(int(_codes(np.frombuffer(bytes.fromhex(each[1:]), np.uint8))))
        elif isinstance(each, int | np.integer) and not isinstance(each, bool):
            codes.append(int(each))
        else:
            raise InputError(f"ignore must be 'auto', None, a whole number or a colour like '#e0e0c0', not {ignore!r}.")
    return tuple(codes)


def rgb(code: int) -> tuple[int, int, int]:
    return (code >> 16 & 255, code >> 8 & 255, code & 255) if code >= COLOURED else (min(code, WHITE),) * 3


def each_mask(images: Sequence[Any], masks: Sequence[Any], name: str) -> Iterable[Mask]:
    """Those that are there, checked."""
    for at, (image, mask) in enumerate(zip(images, masks, strict=True)):
        announce("Checking the masks", at, len(masks))
        if mask is not None:
            yield read_mask(mask, image, called(mask, at, name))


def read_mask(mask: Any, image: Any, name: str = "A mask") -> Mask:
    """The mask of an image, lying as that image is shown."""
    if isinstance(mask, str | os.PathLike) or hasattr(mask, "getbands"):
        from PIL import ImageOps

        with opened(mask) as picture:
            is_lossy, upright = picture.format == "JPEG", ImageOps.exif_transpose(picture)
            read = _from_picture(upright.convert("L") if is_lossy else upright, name)
    else:
        is_lossy, read = False, Mask(_from_array(mask.cpu() if hasattr(mask, "cpu") else mask, name))
    if read.pixels.shape[::-1] != (size := size_of(image)):
        read = replace(read, pixels=_turned(read.pixels, image, size, name))
    if (is_lossy and not set(read.values) <= {0, WHITE}) or len(read.values) > FEW_VALUES:
        return _sharpened(read, name, is_lossy=is_lossy)
    return read


def _from_picture(picture: "Image", name: str) -> Mask:
    if picture.mode != "P":
        plain = picture.convert(PLAIN_MODES[picture.mode]) if picture.mode in PLAIN_MODES else picture
        return Mask(_from_array(np.asarray(plain), name))
    colours = np.array(picture.getpalette("RGB") or [], np.uint8).reshape(-1, 3)
    return Mask(np.asarray(picture), np.pad(_codes(colours), (0, 256 - len(colours))))


def _from_array(given: Any, name: str) -> Array:
    try:
        pixels = np.asarray(given)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    if pixels.ndim == 3 and 1 in (pixels.shape[0], pixels.shape[2]) and pixels.shape[2] not in (3, 4):
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[0]
    is_coloured = pixels.ndim == 3 and pixels.shape[2] in (3, 4)
    if pixels.dtype.kind not in "biuf" or not (pixels.ndim == 2 or is_coloured) or not pixels.size:
        raise InputError(f"{name} is no mask. A mask is a path, an image, or an array with a value for each pixel.")
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8)
    if pixels.dtype.kind == "f" and not (np.isfinite(pixels).all() and (pixels == pixels.round()).all()):
        raise InputError(f"{name} holds fractions or gaps, and a mask needs a whole number for each class.")
    if pixels.max() > (WHITE if is_coloured else 65535):
        raise InputError(f"{name} holds the value {pixels.max():g}, which is too large for a class.")
    if not is_coloured:
        return pixels if pixels.dtype == np.uint8 else np.maximum(pixels, np.int8(-1)).astype(np.int32)
    codes = _codes(pixels[..., :3])
    if pixels.shape[2] == 4 and (alpha := pixels[..., 3].astype(np.uint8)).min() < alpha.max():
        return np.where(alpha > 0, codes, 0) if np.ptp(codes) else alpha
    return codes


def _codes(colours: Array) -> Array:
    red, green, blue = np.moveaxis(colours, -1, 0).astype(np.int32)
    return np.where((red == green) & (green == blue), red, COLOURED | red << 16 | green << 8 | blue)


def _turned(pixels: Array, image: Any, size: Size, name: str) -> Array:
    """A mask that fits only its image's stored pixels was drawn on those, and needs the same EXIF turn."""
    with opened(image) as picture:
        turn = 1 if isinstance(image, AsStored) else orientation(picture)
    if turn not in SIDEWAYS or pixels.shape != size:
        found, owner = "{} x {}".format(*pixels.shape[::-1]), f" {image}" * isinstance(image, str | os.PathLike)
        raise InputError(f"{name} is {found} pixels, but its image{owner} is {size[0]} x {size[1]}.")
    return pixels.T[:: -1 if turn in (7, 8) else 1, :: -1 if turn in (6, 7) else 1]


def _sharpened(mask: Mask, name: str, *, is_lossy: bool) -> Mask:
    """Smoothing and JPEG leave values that belong to no class. Only black and white can be put right."""
    positions, colours = mask.factors[0], np.array(mask.colours)
    corner = positions[1:, 1:]
    is_solid = (corner == positions[:-1, 1:]) & (corner == positions[1:, :-1]) & (corner == positions[:-1, :-1])
    areas = np.bincount(corner[is_solid], minlength=len(colours))
    if not is_lossy and 2 * np.count_nonzero(areas) >= len(colours):
        return mask
    is_between = (colours >= DARK) & (colours <= WHITE - DARK)
    is_bright = (colours > WHITE - DARK) & (colours <= WHITE)
    if colours.max() <= WHITE and areas[is_between].sum() < 0.05 * areas[is_bright].sum():
        return Mask(np.where(colours > WHITE // 2, WHITE, 0).astype(np.uint8)[positions])
    cause = "is a JPEG, which blurs the values of its classes" if is_lossy else "has smoothed edges or is a photograph"
    raise InputError(f"{name} {cause}. Save masks as PNG, and resize them by nearest neighbour.")


def _are_numbers(others: list[int]) -> bool:
    """Whether the values beside 255 are class numbers, where it means "ignore", and not shades or colours."""
    if len(others) < 2 or others[-1] >= COLOURED:
        return False
    return others[-1] < DARK or 1 in np.diff(others)


def _check_count(classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(f"The masks hold more than {MAX_CLASSES} values, the limit. Each must stand for a class.")
