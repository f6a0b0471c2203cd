"""Random changes to a batch that should not change its labels. All randomness comes from the generator given."""

from typing import Any

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.types import Tensor
from acclimate.deep.run import Run
from acclimate.distances.samples import like


def warped(images: Tensor, rng: np.random.Generator, amount: float = 1.0) -> Tensor:
    """Turn, shear, scale and move each image: at `amount=1` by up to 17 degrees, 0.3, a factor 1.4 and a tenth."""
    angle, shear, zoom, stretch, *move = amount * rng.uniform(-1, 1, (6, len(images)))
    cos, sin, shear = np.cos(0.3 * angle), np.sin(0.3 * angle), 0.3 * shear
    across, down = np.exp(0.25 * zoom + 0.1 * stretch), np.exp(0.25 * zoom - 0.1 * stretch)
    maps = [
        [across * cos, across * (shear * cos - sin), 0.2 * move[0]],
        [down * sin, down * (cos + shear * sin), 0.2 * move[1]],
    ]
    grid = F.affine_grid(like(np.array(maps).transpose(2, 0, 1), images), images.shape, align_corners=False)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def recoloured(images: Tensor, rng: np.random.Generator, value_range: tuple[float, float]) -> Tensor:
    """Change each channel's contrast and brightness, and invert some images, or some channels."""
    (low, high), size = value_range, (*images.shape[:2], 1, 1)
    contrast = rng.uniform(0.4, 1, size)
    level = (1 - contrast) * rng.random(size) * (rng.random((len(images), 1, 1, 1)) < 0.5)
    inverted = (rng.random((len(images), 1, 1, 1)) < 0.2) ^ (rng.random(size) < 0.1 * (size[1] > 1))
    gain, offset = np.where(inverted, -contrast, contrast), np.where(inverted, 1 - level, level)
    return (images - low) * like(gain, images) + like(low + (high - low) * offset, images)


def cut_out(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Blank a square, up to a third of the side, in each image."""
    reach = rng.uniform(0, 1 / 6, (len(images), 1))
    rows, columns = (abs(np.linspace(0, 1, side) - rng.random(reach.shape)) < reach for side in images.shape[2:])
    inside = like(rows[:, None, :, None] & columns[:, None, None, :], images)
    return images.lerp(images.mean((2, 3), keepdim=True), inside)


def masked(x: Tensor, rng: np.random.Generator, share: float, fill: Any) -> Tensor:
    return torch.where(torch.from_numpy(rng.random(x.shape, dtype=np.float32) < share).to(x.device), fill, x)


def mild_view(run: Run, x: Tensor, rng: np.random.Generator) -> Tensor:
    """Images are warped a little. Other rows have no change that is known to be harmless, and stay as they are."""
    return warped(x, rng, 0.5) if run.inputs.kind == "pixels" else x


def strong_view(run: Run, x: Tensor, rng: np.random.Generator) -> Tensor:
    """Images are warped, recoloured and cut. Other rows take some of their values from another row of the batch."""
    if run.inputs.kind == "pixels":
        return cut_out(recoloured(warped(x, rng), rng, run.value_range), rng)
    other = x[torch.from_numpy(rng.permutation(len(x)))]
    if run.inputs.kind == "tokens":  # Padding, which is negative, stays where it is.
        return masked(x, rng, 0.15, torch.where((x < 0) | (other < 0), x, other))
    noise = like(rng.standard_normal(x.shape, dtype=np.float32), x)
    return masked(x, rng, min(0.3, 0.01 * x[0].numel()), other) + 0.2 * x.std(0) * noise
