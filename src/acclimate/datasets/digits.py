"""The field's usual shifts, made from any digit images: an array of (rows, height, width), dark where it is empty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from acclimate.core.checks import check_number, check_seed, to_numpy
from acclimate.core.errors import InputError
from acclimate.core.pixels import resized
from acclimate.core.types import Array

#: A made-up background has random colours at this many points a side, and at twice and four times as many.
COARSEST = 2


def _checked(digits: Any) -> Array:
    digits = to_numpy(digits)
    if digits.ndim != 3 or digits.dtype.kind not in "iuf" or not digits.size or not np.isfinite(digits).all():
        raise InputError(f"digits must be finite grey images of the shape (rows, height, width), not {digits.shape}.")
    return digits


def _as_fractions(pixels: Array) -> Array:
    """From 0 to 1. Bytes have a known range; other values are taken to span theirs."""
    low, high = (0.0, 255.0) if pixels.dtype == np.uint8 else (min(float(pixels.min()), 0), float(pixels.max()))
    return (pixels.astype(np.float32) - low) / (high - low or 1)


def blended_digits(digits: Any, photographs: Sequence[Any] | None = None, *, random_state: Any = None) -> Array:
    """MNIST-M style (Ganin and Lempitsky, ICML 2015): `|patch - digit|` as bytes of (rows, height, width, 3).

    Each patch is a random crop of one of the colour `photographs`, or else a made-up cloud of colours.
    """
    ink, rng = _as_fractions(_checked(digits))[..., None], np.random.default_rng(check_seed(random_state))
    rows, height, width, _ = ink.shape
    patches = (
        _clouds(rows, height, width, rng) if photographs is None else _crops(photographs, rows, height, width, rng)
    )
    return np.rint(255 * np.abs(patches - ink)).astype(np.uint8)


def _crops(photographs: Sequence[Any], rows: int, height: int, width: int, rng: np.random.Generator) -> Array:
    given = [to_numpy(photograph) for photograph in photographs]
    if not given or any(p.shape[2:] != (3,) or p.shape[0] < height or p.shape[1] < width for p in given):
        raise InputError(f"Each photograph must be (height, width, 3), and at least {height} by {width} pixels.")
    given, patches = list(map(_as_fractions, given)), np.empty((rows, height, width, 3), dtype=np.float32)
    for patch, chosen in zip(patches, rng.integers(len(given), size=rows), strict=True):
        top, left = rng.integers(np.subtract(given[chosen].shape[:2], (height, width)) + 1)
        patch[:] = given[chosen][top : top + height, left : left + width]
    return patches


def _clouds(rows: int, height: int, width: int, rng: np.random.Generator) -> Array:
    clouds = rng.random((rows, 3, 1, 1), dtype=np.float32)
    for points in (COARSEST, 2 * COARSEST, 4 * COARSEST):
        noise = rng.standard_normal((rows * 3, points, points), dtype=np.float32) * 0.3 / points
        clouds = clouds + resized(noise.reshape(rows * 3, -1), (points, points), (height, width)).reshape(
            rows, 3, height, width
        )
    return clouds.clip(0, 1).transpose(0, 2, 3, 1)


def rotated_digits(digits: Any, degrees: Any) -> Array:
    """Each image turned anticlockwise about its centre, by one angle or by its own, on the same canvas."""
    digits, angles = _checked(digits), to_numpy(degrees)
    if angles.shape not in ((), (len(digits),)) or angles.dtype.kind not in "iuf" or not np.isfinite(angles).all():
        raise InputError(f"degrees must be one angle, or one for each of the {len(digits):,} images.")
    turned, empty = np.empty_like(digits), float(digits.min())
    for image, angle, out in zip(digits, np.broadcast_to(angles, len(digits)), turned, strict=True):
        ndimage.rotate(image, float(angle), reshape=False, output=out, order=1, mode="grid-constant", cval=empty)
    return turned


def coloured_digits(
    digits: Any, labels: Any, flip: float, *, label_noise: float = 0.25, random_state: Any = None
) -> tuple[Array, Array]:
    """Coloured MNIST (Arjovsky, Bottou, Gulrajani and Lopez-Paz, 2019): images of (rows, height, width, 3), and labels.

    The label says whether the digit is below 5, and is wrong for a share `label_noise`. The digit is green for label 1
    and red for label 0, except for a share `flip`. So the colour predicts better than the shape wherever `flip` is the
    smaller share, and misleads where it is above a half.
    """
    digits, labels, rng = _checked(digits), to_numpy(labels), np.random.default_rng(check_seed(random_state))
    check_number("flip", flip, low=0, high=1)
    check_number("label_noise", label_noise, low=0, high=1)
    if labels.shape != (len(digits),) or not np.isin(labels, range(10)).all():
        raise InputError(f"labels must hold a digit from 0 to 9 for each of the {len(digits):,} images.")
    y = (labels < 5) ^ (rng.random(len(labels)) < label_noise)
    colours = y ^ (rng.random(len(labels)) < flip)
    images = np.full((*digits.shape, 3), digits.min(), dtype=digits.dtype)
    images[np.arange(len(digits)), :, :, colours.astype(int)] = digits
    return images, y.astype(int)
