"""From images to maps of features, for segmentation and keypoints. Importing this imports torch."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F

from acclimate.core.errors import InputError
from acclimate.core.types import Module, Tensor
from acclimate.deep.trainer import evaluating
from acclimate.encode.pretrained import Pretrained
from acclimate.tasks.images import normalised

#: A position of the finest map stands for a square of pixels with this side.
STRIDE = 4
#: The channels of the small network's stem and stages, as multiples of half the pyramid's width.
SMALL_WIDTHS = (1, 2, 3, 4, 6)
#: A pretrained network's later stages hold most of its weights, and say little about where things are.
STAGES = 3


def block(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def stretched(maps: Tensor, sides: Sequence[int]) -> Tensor:
    return maps if maps.shape[2:] == tuple(sides) else F.interpolate(maps, tuple(sides), mode="bilinear")


class SmallEncoder(nn.Module):
    """Four stages of two convolutions, trained from nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [multiple * -(-width // 2) for multiple in SMALL_WIDTHS]
        self.stem = block(3, widths[0], stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(block(inputs, outputs, stride=2), block(outputs, outputs))
            for inputs, outputs in pairwise(widths)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class PretrainedEncoder(nn.Module):
    """The first stages of a network such as ResNet or ConvNeXt, or three layers from all through one such as DINOv2."""

    def __init__(self, files: Pretrained) -> None:
        super().__init__()
        config = files.config()
        with files.loading() as transformers:  # AutoBackbone would ask the hub about a folder, and then try timm.
            kind = transformers.MODEL_FOR_BACKBONE_MAPPING.get(type(config), None)
        if not (kind and (names := getattr(config, "stage_names", None))):
            raise InputError(
                f"The network {files.name} gives no maps of features. Name one that transformers offers as a backbone, "
                "such as microsoft/resnet-50."
            )
        last = len(names) - 1
        if hasattr(config, "depths") and hasattr(config, "hidden_sizes"):
            last = min(last, STAGES)
            config.depths, config.hidden_sizes = config.depths[:last], config.hidden_sizes[:last]
            config.stage_names, config.num_stages = names[: last + 1], last
        config.out_indices = sorted({-(-last * part // STAGES) for part in range(1, STAGES + 1)})
        self.network, lacking = files.model(kind.__name__, config=config)
        # A backbone may add a normalisation layer to each of its outputs.
        if missing := [name for name in lacking if "hidden_states_norms" not in name and "mask_token" not in name]:
            raise InputError(f"The files of the network {files.name} lack some weights, such as {missing[0]}.")

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.network(images).feature_maps)


class Pyramid(nn.Module):
    """An encoder, whose maps are merged from the coarsest to the finest (Lin et al., CVPR 2017)."""

    def __init__(self, encoder: Module, width: int, sides: tuple[int, int]) -> None:
        super().__init__()
        with evaluating(encoder):
            channels = [maps.shape[1] for maps in encoder(torch.zeros(1, 3, *sides))]
        self.encoder = encoder
        self.sideways = nn.ModuleList(block(each, width, side=1) for each in reversed(channels))
        self.merges = nn.ModuleList(block(width, width) for _ in channels)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """For images from 0 to 1: the finest merged map, at a quarter of their size, and the one before it."""
        levels = self.encoder(normalised(images))[::-1]
        finest = [side // STRIDE for side in images.shape[2:]]
        merged: list[Tensor] = []
        for maps, sideways, merge in zip(levels, self.sideways, self.merges, strict=True):
            own = stretched(sideways(maps), finest) if maps is levels[-1] else sideways(maps)
            merged.append(merge(own + stretched(merged[-1], own.shape[2:]) if merged else own))
        return merged[-1], merged[-2:][0]
