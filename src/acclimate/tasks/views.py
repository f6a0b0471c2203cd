"""Batches of images for training, each turned, scaled, moved and recoloured a little at random."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from acclimate.core.backend import F
from acclimate.core.types import Array, Tensor
from acclimate.deep.plan import Moment
from acclimate.deep.sampling import Cycle
from acclimate.distances.samples import like
from acclimate.tasks.images import Kept, as_tensor

#: The most that an image is turned, in radians; scaled, as a logarithm; and moved, as a share of half its side.
TURN, ZOOM, MOVE = 0.4, 0.25, 0.2
#: The most that brightness, contrast and saturation are scaled, and that one colour is, as logarithms.
TONE, TINT = 0.3, 0.1


@dataclass(frozen=True)
class View:
    """Nothing is mirrored, since labels may tell left from right."""

    rows: Array
    images: Tensor
    #: A 2 x 3 matrix an image, from a place in the view to that in the original. Both run from -1 to 1.
    maps: Array

    def sampled(self, planes: Tensor, mode: str, padding: str) -> Tensor:
        """Planes that lie over the original images, as this view sees them."""
        grid = F.affine_grid(like(self.maps, planes), planes.shape, align_corners=False)
        return F.grid_sample(planes, grid, mode, padding, align_corners=False)

    def moved(self, points: Array) -> Array:
        """Points of the original images, as shares of the width and the height, in this view."""
        inverse = np.linalg.inv(self.maps[:, :, :2])
        return (1 + (2 * points - 1 - self.maps[:, None, :, 2]) @ inverse.transpose(0, 2, 1)) / 2


@dataclass(frozen=True)
class Views:
    pixels: Kept
    cycle: Cycle
    device: Any

    def __len__(self) -> int:
        return len(self.cycle.rows)

    def at(self, moment: Moment) -> View:
        rows = self.cycle.at(moment)
        rng = np.random.default_rng((*moment.key, moment.step, 4, self.cycle.stream))
        images = as_tensor(self.pixels.take(rows), self.device)
        maps = _random_maps(rng, len(rows), images.shape[3] / images.shape[2])
        return View(rows, _toned(View(rows, images, maps).sampled(images, "bilinear", "border"), rng), maps)


def _random_maps(rng: np.random.Generator, count: int, aspect: float) -> Array:
    turn, zoom, across, down = rng.uniform(-1, 1, (4, count))
    cos, sin = np.exp(ZOOM * zoom) * [np.cos(TURN * turn), np.sin(TURN * turn)]
    return np.array([[cos, -sin / aspect, MOVE * across], [sin * aspect, cos, MOVE * down]]).transpose(2, 0, 1)


def _toned(images: Tensor, rng: np.random.Generator) -> Tensor:
    brightness, contrast, saturation = like(np.exp(rng.uniform(-TONE, TONE, (3, len(images), 1, 1, 1))), images)
    tint = like(np.exp(rng.uniform(-TINT, TINT, (len(images), 3, 1, 1))), images)
    grey = images.mean(1, keepdim=True)
    images = grey.mean((2, 3), keepdim=True).lerp(grey.lerp(images, saturation), contrast)
    return (images * (brightness * tint)).clamp_(0, 1)
