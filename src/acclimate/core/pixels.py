"""Small images that come as arrays of pixels, such as digits, and are handled as rows of numbers."""

import math
from typing import Any

import numpy as np

from acclimate.core.cells import CHANNELS, picture_sides
from acclimate.core.types import Array

Shape = tuple[int, ...]

#: An array with a shorter side, or far from square, is more likely a set of short series than an image.
SHORTEST_SIDE, MOST_OBLONG = 8, 2


def row_shape(X: Any) -> Shape:
    """The shape of one row of an array, or of a list of arrays, if it has more than one axis."""
    first = X[0] if isinstance(X, list | tuple) and len(X) else None
    shape = tuple(getattr(X, "shape", ()))[1:] or tuple(getattr(first, "shape", ()))
    return shape if len(shape) > 1 else ()


def is_image(shape: Shape) -> bool:
    sides = picture_sides(shape)
    return sides is not None and min(sides) >= SHORTEST_SIDE and max(sides) <= MOST_OBLONG * min(sides)


def has_channels_last(shape: Shape) -> bool:
    return len(shape) == 3 and shape[2] in CHANNELS


def planar_shape(shape: Shape) -> Shape:
    """Channels, height and width."""
    return (shape[2], *shape[:2]) if has_channels_last(shape) else (1, *shape)[-3:]


def planar_order(shape: Shape) -> Array:
    """Which values of a flattened image to take, in turn, to have its channels first."""
    positions = np.arange(math.prod(shape)).reshape(shape)
    return (positions.transpose(2, 0, 1) if has_channels_last(shape) else positions).ravel()


def common_shape(source: Shape, target: Shape) -> Shape:
    """The target's channels and layout at the smaller size, since detail that one domain lacks is only a shift."""
    channels, *sides = planar_shape(target)
    height, width = map(min, sides, planar_shape(source)[1:])
    return (height, width, channels) if has_channels_last(target) else (channels, height, width)[-len(target) :]


def resized(rows: Array, shape: Shape, new_shape: Shape) -> Array:
    """Flattened images of one shape as flattened images of another."""
    if shape == new_shape:
        return rows
    images = rows[:, planar_order(shape)].reshape(-1, *planar_shape(shape))
    channels, height, width = planar_shape(new_shape)
    images = _resampler(height, images.shape[2]) @ images @ _resampler(width, images.shape[3]).T
    if images.shape[1] != channels:
        colours = images[:, :3].mean(axis=1, keepdims=True) if channels == 1 else images[:, :3]
        images = np.zeros((len(rows), channels, height, width))  # Transparency that one side lacks is left empty.
        images[:, :3] = colours
    return images.reshape(len(rows), math.prod(new_shape))[:, np.argsort(planar_order(new_shape))]


def _resampler(new: int, old: int) -> Array:
    """Bilinear weights, widened when shrinking so that every old pixel counts."""
    gaps = (np.arange(new)[:, None] + 0.5) * old / new - (np.arange(old) + 0.5)
    weights = np.maximum(1 - np.abs(gaps) / max(old / new, 1), 0)
    return weights / weights.sum(axis=1, keepdims=True)
