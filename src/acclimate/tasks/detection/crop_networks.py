"""The small networks that read the frozen features of crops. Importing this imports torch."""

import torch
from torch import nn

from acclimate.core.types import Module, Tensor
from acclimate.deep.losses import adversarial_loss, reverse_gradient
from acclimate.deep.methods.cdan import conditioned
from acclimate.deep.methods.mdd import REVERSAL, regression_disparity
from acclimate.deep.networks import discriminator, mlp

WIDTH = 128
#: The box adaptor cuts each position of a crop to so many channels.
BOX_CHANNELS = 16
#: The weight of the box adaptor's disparity, and its margin.
DISPARITY_WEIGHT, MARGIN = 0.1, 4.0


class Standardise(nn.Module):
    """Centres each channel, the last axis, as it is in `rows`. One scale serves all, so a rare channel stays small."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        rows = rows.flatten(0, -2)
        self.centre = nn.Buffer(rows.mean(0))
        self.spread = nn.Buffer(rows.var(0, correction=0).mean(0, keepdim=True).sqrt().clamp(min=1e-6))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) / self.spread


def _silent(network: Module) -> Module:
    """The network, made to start by giving zeros."""
    for parameter in network[-1].parameters():
        nn.init.zeros_(parameter)
    return network


def _bounded(width: int) -> list[Module]:
    """Features that could grow would outrun their adversary by growing, until all the target is of one class."""
    return [nn.LayerNorm(width, elementwise_affine=False), nn.ReLU()]


class CategoryAdaptor(nn.Module):
    """D-adapt's classifier of crops, whose features CDAN aligns."""

    def __init__(self, source: Tensor, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(Standardise(source), nn.Linear(source.shape[-1], WIDTH), *_bounded(WIDTH))
        self.head, self.opponent = nn.Linear(WIDTH, outputs), discriminator(WIDTH * outputs)

    def forward(self, crops: Tensor) -> Tensor:
        return self.head(self.body(crops))

    def opposed(self, source: Tensor, target: Tensor, reversal: float) -> Tensor:
        sides = [conditioned(features, self.head(features).softmax(1)) for features in map(self.body, (source, target))]
        return adversarial_loss(self.opponent, sides[0], sides[1], reversal)


class BoxAdaptor(nn.Module):
    """D-adapt's regressor of a box's offsets from a grid of its crop, whose features a second head aligns."""

    def __init__(self, source: Tensor) -> None:
        super().__init__()
        narrowed, width = nn.Linear(source.shape[-1], BOX_CHANNELS), source.shape[1] * BOX_CHANNELS
        self.body = nn.Sequential(Standardise(source), narrowed, nn.Flatten(), *_bounded(width))
        self.head, self.opponent = _silent(mlp(width, WIDTH, 4)), mlp(width, WIDTH, 4)

    def forward(self, crops: Tensor) -> Tensor:
        return self.head(self.body(crops))

    def opposed(self, source: Tensor, target: Tensor, reversal: float) -> Tensor:
        sides = self.body(source), self.body(target)
        opposed = [self.opponent(reverse_gradient(features, REVERSAL * reversal)) for features in sides]
        return DISPARITY_WEIGHT * regression_disparity([self.head(features) for features in sides], opposed, MARGIN)


class RegionClassifier(nn.Module):
    """LSDA's classifier of whole images, and what makes it one of regions: `change`, `offsets` and `background`."""

    def __init__(self, images: Tensor, classes: int) -> None:
        super().__init__()
        width = images.shape[1]
        self.standardise, self.change = Standardise(images), _silent(mlp(width, WIDTH, width))
        self.whole, self.offsets, self.background = (_silent(mlp(width, rows))[0] for rows in (classes, classes, 1))

    def of_images(self, features: Tensor) -> Tensor:
        return self.whole(self.standardise(features))

    def forward(self, features: Tensor, strength: float = 1.0) -> Tensor:
        """A logit for each class, and then the background's."""
        features = self.standardise(features)
        features = features + strength * self.change(features)
        classes = self.whole(features) + strength * self.offsets(features)
        return torch.cat([classes, strength * self.background(features)], 1)
