"""The default networks, and the small ones that methods add. All are plain sequences of standard layers."""

import math
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.errors import InputError
from acclimate.core.pixels import Shape
from acclimate.core.types import Module, Tensor
from acclimate.deep.inputs import Inputs
from acclimate.deep.trainer import evaluating

#: The first block's channels, which double in each later one, and the side at which pooling stops.
CHANNELS, MOST_CHANNELS, LAST_SIDE = 16, 128, 4
#: Rows with this many columns are mostly features already, and one layer serves them better than two.
MANY_COLUMNS = 256
DISCRIMINATOR_WIDTH = 256
DROPOUT, DROPOUT_WIDTH = 0.5, 64
BOUNDED = ("Sigmoid", "Tanh")


def bottleneck(inputs: int, width: int, activation: str = "ReLU") -> list[Module]:
    return [nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), getattr(nn, activation)()]


def perceptron(shape: Shape, width: int, activation: str = "ReLU") -> Module:
    columns = math.prod(shape)
    first = [nn.Flatten()] * (len(shape) > 1) + (bottleneck(columns, width) if columns < MANY_COLUMNS else [])
    return nn.Sequential(*first, *bottleneck(width if columns < MANY_COLUMNS else columns, width, activation))


def convolutional(shape: Shape, width: int, activation: str = "ReLU") -> Module:
    """Blocks that each halve the image, then a dense layer. Pooling comes first, so the rest has less to do."""
    (channels, height, breadth), count = shape, CHANNELS
    layers: list[Module] = []
    while not layers or min(height, breadth) > LAST_SIDE:
        side = 3 if layers else 5
        convolution = nn.Conv2d(channels, count, side, padding=side // 2, bias=False)
        layers += [convolution, nn.MaxPool2d(2), nn.BatchNorm2d(count), nn.ReLU()]
        channels, count, height, breadth = count, min(2 * count, MOST_CHANNELS), height // 2, breadth // 2
    network = nn.Sequential(*layers, nn.Flatten(), *bottleneck(channels * height * breadth, width, activation))
    return network.to(memory_format=torch.channels_last)


def mlp(*widths: int) -> Module:
    """Linear layers of these widths, the input's first, with ReLU between them: a discriminator, say, or a head."""
    layers: list[Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(*widths[-2:]))


def classifier(width: int, outputs: int) -> Module:
    """A linear head, after dropout unless that would starve a few features."""
    linear = nn.Linear(width, outputs)
    return nn.Sequential(nn.Dropout(DROPOUT), linear) if width >= DROPOUT_WIDTH else linear


def linear_layer(weight: Tensor, bias: Tensor | None = None) -> Module:
    """A layer that holds a copy of these values, on their device."""
    layer = nn.Linear(*weight.T.shape, bias=bias is not None, device=weight.device)
    layer.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": bias}))
    return layer


def last_weighted(network: Module) -> int:
    """The position of a sequence's last layer that has weights."""
    return max(position for position, layer in enumerate(network) if list(layer.parameters()))


def residual(change: Module) -> Module:
    """`x + change(x)`, for a sequence of layers that is made to start with no change."""
    from acclimate.deep.modules import Averaged

    for parameter in change[last_weighted(change)].parameters():
        nn.init.zeros_(parameter)
    return Averaged([nn.Identity(), change], [1.0, 1.0])


def body_for(inputs: Inputs, own: Any, width: int, activation: str = "ReLU") -> Module:
    """From the inputs to the features: the user's own network, or the default for this kind of input."""
    if hasattr(inputs, "backbone"):
        backbone = inputs.backbone()
        with evaluating(backbone):
            embedding = backbone(inputs.take(np.zeros(1, dtype=int)).to(next(backbone.parameters()).device)).shape[1]
        return nn.Sequential(backbone, *(bottleneck(embedding, width, activation) if own is None else [own_copy(own)]))
    if own is None:
        if inputs.kind == "tokens":
            raise InputError("The items are whole numbers, such as tokens, so they need a network of your own.")
        return (convolutional if inputs.kind == "pixels" else perceptron)(inputs.shape, width, activation)
    from acclimate.deep.modules import ChannelsLast

    layers = [own_copy(own), *([getattr(nn, activation)()] if activation in BOUNDED else [])]
    if inputs.given_shape != inputs.shape:  # The user's network gets rows in the user's shape.
        layers.insert(0, nn.Flatten(1, 2) if len(inputs.given_shape) == 2 else ChannelsLast())
    return layers[0] if len(layers) == 1 else nn.Sequential(*layers)


def own_copy(network: Any) -> Module:
    if not isinstance(network, nn.Module):
        raise InputError(
            f"network must be a torch.nn.Module, or a pair of a body and a head, not {network!r}. "
            "To name a pretrained network, use encoder=."
        )
    return deepcopy(network).float()


def discriminator(inputs: int, outputs: int = 1) -> Module:
    return mlp(inputs, DISCRIMINATOR_WIDTH, DISCRIMINATOR_WIDTH, outputs)


def tried(network: Module, x: Any, name: str) -> Any:
    """The outputs for a few rows, or an error that says what is wrong with the network."""
    try:
        with evaluating(network):
            outputs = network(x)
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"The {name} cannot take a batch of the shape {tuple(x.shape)}: {error}") from error
    if not (isinstance(outputs, torch.Tensor) and outputs.ndim > 1 and len(outputs) == len(x)):
        raise InputError(f"The {name} must return one tensor, with a row of numbers for each row that it is given.")
    return outputs
