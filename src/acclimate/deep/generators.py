"""Networks that make, translate or judge whole inputs: convolutional for images, and dense for other rows."""

import math

from acclimate.core.backend import nn
from acclimate.core.errors import InputError
from acclimate.core.types import Module
from acclimate.deep.inputs import Inputs
from acclimate.deep.networks import CHANNELS, mlp, residual

HIDDEN = 256


def _is_pixels(inputs: Inputs) -> bool:
    if inputs.kind == "tokens":
        raise InputError("This method generates inputs, which it cannot do for tokens. Use it without fine_tune.")
    return inputs.kind == "pixels"


def _flat(inputs: Inputs, *widths: int) -> list[Module]:
    return [*mlp(*widths, math.prod(inputs.shape)), nn.Unflatten(1, inputs.shape)]


def _halving(channels: int) -> list[Module]:
    first, second = nn.Conv2d(channels, CHANNELS, 3, 2, 1), nn.Conv2d(CHANNELS, 2 * CHANNELS, 3, 2, 1)
    return [first, nn.LeakyReLU(0.2), second, nn.LeakyReLU(0.2)]


def _doubling(inputs: Inputs) -> list[Module]:
    """From what `_halving` gives to an image. The last layer with weights is the third from the end."""
    channels, height, width = inputs.shape
    first = [nn.Conv2d(2 * CHANNELS, 4 * CHANNELS, 3, padding=1), nn.PixelShuffle(2), nn.ReLU()]
    crop = nn.ZeroPad2d((0, -(-width % 4), 0, -(-height % 4)))
    return [*first, nn.Conv2d(CHANNELS, 4 * channels, 3, padding=1), nn.PixelShuffle(2), crop]


def _quartered(inputs: Inputs) -> tuple[int, ...]:
    return (2 * CHANNELS, *(-(-side // 4) for side in inputs.shape[1:]))


def decoder(width: int, inputs: Inputs) -> Module:
    """From `width` numbers to an input."""
    if not _is_pixels(inputs):
        return nn.Sequential(*_flat(inputs, width, HIDDEN))
    start = [nn.Linear(width, math.prod(_quartered(inputs))), nn.ReLU(), nn.Unflatten(1, _quartered(inputs))]
    return nn.Sequential(*start, *_doubling(inputs))


def translator(inputs: Inputs) -> Module:
    """From an input to another. It learns a change to add, and starts with none."""
    if _is_pixels(inputs):
        middle = nn.Conv2d(2 * CHANNELS, 2 * CHANNELS, 3, padding=1)
        change = nn.Sequential(*_halving(inputs.shape[0]), middle, nn.ReLU(), *_doubling(inputs))
    else:
        change = nn.Sequential(nn.Flatten(), *_flat(inputs, math.prod(inputs.shape), HIDDEN))
    return residual(change)


def critic(inputs: Inputs) -> Module:
    """From an input to a score."""
    if not _is_pixels(inputs):
        return nn.Sequential(nn.Flatten(), *mlp(math.prod(inputs.shape), HIDDEN, 1))
    return nn.Sequential(*_halving(inputs.shape[0]), nn.Flatten(), *mlp(math.prod(_quartered(inputs)), HIDDEN // 4, 1))
