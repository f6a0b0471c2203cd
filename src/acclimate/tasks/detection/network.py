"""DETR from transformers, cut in two: early stages that stay frozen, and the rest. Importing this imports torch."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from acclimate.core.errors import InputError, listed
from acclimate.core.types import Array, Module, Tensor
from acclimate.encode.pretrained import Pretrained
from acclimate.tasks.images import normalised

TIMM_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
#: Lest a dead channel be blown up: a share of the mean variance that is added to each, and the largest factor.
VARIANCE_FLOOR, MOST_GAIN = 0.01, 30.0
#: The positions along a side of 800 pixels, the size at which DETR is pretrained.
PRETRAINED_POSITIONS = 25
#: Pretrained DETR takes an object to lie about this share of a cell short of the position that is coded.
CODE_LEAD = 0.25


def load_detr(pretrained: Pretrained) -> Any:
    """With transformers' own ResNet, also where the weights were saved from timm's."""
    config, options = pretrained.config(), {}
    backbone: Any = getattr(config, "backbone_config", None)
    depths = TIMM_DEPTHS.get(getattr(backbone, "backbone", ""))
    is_plain = config.model_type == "detr" and not config.dilation and config.position_embedding_type == "sine"
    if not (is_plain and (depths or backbone.model_type == "resnet")):
        raise InputError(
            f"The network {pretrained.name} cannot be used: detection needs a DETR on an undilated ResNet, "
            "such as facebook/detr-resnet-50."
        )
    if depths:
        from transformers import ResNetConfig

        config.backbone_config = ResNetConfig(depths=depths, out_features=["stage4"])
        options["key_mapping"] = _timm_names()
    config.auxiliary_loss = False
    attention = {"": "sdpa", "backbone_config": "eager"}
    detr, missing = pretrained.model("DetrForObjectDetection", config=config, attn_implementation=attention, **options)
    if missing:
        raise InputError(f"The network {pretrained.name} lacks the weights {listed(missing, 3)}.")
    return detr


def _timm_names() -> dict[str, str]:
    names = {}
    for old, part, new in (("conv", 0, "convolution"), ("bn", 1, "normalization")):
        names[rf"\.model\.{old}1\."] = f".model.embedder.embedder.{new}."
        for stage in range(4):
            block, renamed = rf"\.layer{stage + 1}\.(\d+)\.", rf".encoder.stages.{stage}.layers.\1."
            names[rf"{block}downsample\.{part}\."] = f"{renamed}shortcut.{new}."
            names |= {rf"{block}{old}{layer + 1}\.": f"{renamed}layer.{layer}.{new}." for layer in range(3)}
    return names


class EarlyStages(nn.Module):
    """From pixels between 0 and 1 to feature maps. Each normalisation is folded into its convolution."""

    def __init__(self, detr: Any, stages: int) -> None:
        super().__init__()
        resnet = detr.model.backbone.model
        self.layers = deepcopy(nn.Sequential(resnet.embedder, *resnet.encoder.stages[:stages])).requires_grad_(False)
        for unit in [each for each in self.modules() if hasattr(each, "normalization")]:
            norm, unit.normalization = unit.normalization, nn.Identity()
            scale = norm.weight * (norm.running_var + 1e-5).rsqrt()
            unit.convolution.bias = nn.Parameter(torch.zeros_like(scale), requires_grad=False)
            _rescale(unit.convolution, scale, norm.bias - norm.running_mean * scale)
        for layer in self.modules():
            if isinstance(layer, nn.ReLU):
                layer.inplace = True
        #: The colour, normalised, that the first convolution sees beyond the image's edge.
        self.backdrop = nn.Buffer(torch.zeros(3, 1, 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(normalised(pixels) - self.backdrop)

    @property
    def first(self) -> Module:
        """The first convolution."""
        return self.layers[0].embedder.convolution

    def moments(self, images: Iterable[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Each channel's mean and variance in the first convolution, away from the edges, and the mean colour."""
        found = []
        for pixels in map(normalised, images):
            maps = F.conv2d(pixels - self.backdrop, self.first.weight, self.first.bias, stride=4)
            found.append((*torch.var_mean(maps, (0, 2, 3)), pixels.mean((0, 2, 3))))
        variances, means, colours = map(torch.stack, zip(*found, strict=True))
        return means.mean(0), variances.mean(0) + means.var(0, correction=0), colours.mean(0)

    def correction(self, source: Iterable[Tensor], target: Iterable[Tensor], share: float) -> dict[str, Array]:
        """What moves the target's `moments` that `share` of the way to the source's.

        The padding takes the target's colour, or the step at a faint image's edge would be amplified with the rest.
        """
        (wanted_mean, wanted_variance, _), (mean, variance, colour) = self.moments(source), self.moments(target)
        floor, backdrop = VARIANCE_FLOOR * variance.mean() + 1e-12, share * colour
        scale = ((wanted_variance + floor) / (variance + floor)).sqrt().clamp(max=MOST_GAIN) ** share
        shift = mean.lerp(wanted_mean, share) - scale * (mean - self.first.weight.sum((2, 3)) @ backdrop)
        return {"scale": scale.cpu().numpy(), "shift": shift.cpu().numpy(), "backdrop": backdrop.cpu().numpy()}

    def corrected(self, correction: dict[str, Array] | None) -> "EarlyStages":
        if correction is None:
            return self
        copy = deepcopy(self)
        scale, shift, backdrop = (self.backdrop.new_tensor(correction[key]) for key in ("scale", "shift", "backdrop"))
        _rescale(copy.first, scale, shift)
        copy.backdrop = backdrop[:, None, None]
        return copy


def _rescale(convolution: Module, scale: Tensor, shift: Tensor) -> None:
    convolution.weight.mul_(scale[:, None, None, None])
    convolution.bias.mul_(scale).add_(shift)


class Seen(NamedTuple):
    """What the detector makes of a batch."""

    #: The backbone's projected features at each position, and which positions are not padding.
    positions: Tensor
    inside: Tensor
    queries: Tensor
    #: A query's classes and then "no object", and its box as centre and size, in shares of the image.
    logits: Tensor
    boxes: Tensor


class ClassHead(nn.Module):
    """The user's classes, and "no object", which takes in every other class of the pretrained head.

    A class that the pretrained head knows thus starts with the very probability that it had there.
    """

    def __init__(self, pretrained: Module, rows: Sequence[int] | None) -> None:
        """`rows` has each class's pretrained row, or -1 to start from the mean row. None makes all classes one."""
        super().__init__()
        self.pooled = rows is None
        own = range(pretrained.out_features - 1) if rows is None else rows
        others = [row for row in range(pretrained.out_features) if row not in own]
        self.sizes = [len(own), len(others)]
        self.weight, self.bias = (
            nn.Parameter(torch.cat([values, values[:-1].mean(0, keepdim=True)])[[*own, *others]].detach())
            for values in (pretrained.weight, pretrained.bias)
        )

    def forward(self, queries: Tensor) -> Tensor:
        own, others = F.linear(queries, self.weight, self.bias).split(self.sizes, -1)
        return torch.cat([own.logsumexp(-1, True) if self.pooled else own, others.logsumexp(-1, True)], -1)


def position_codes(inside: Tensor, width: int) -> Tensor:
    """DETR's sines and cosines of each position's row and column, so moved that they hold at any size of image.

    DETR codes a cell by its far edge, and has learned to allow for that in an 800-pixel image. In a small image a
    cell is a far larger share, and every box would lie too low and too far right.
    """
    periods = 10_000 ** (torch.arange(0, width // 2, 2, device=inside.device) / (width // 2))
    codes = []
    for axis in (1, 2):
        places = (inside.cumsum(axis) - CODE_LEAD) / inside.sum(axis, keepdim=True).clamp(min=1)
        angles = 2 * math.pi * (places + CODE_LEAD / PRETRAINED_POSITIONS)[..., None] / periods
        codes.append(torch.stack([angles.sin(), angles.cos()], -1).flatten(3))
    return torch.cat(codes, -1).flatten(1, 2)


class LateStages(nn.Module):
    """From the early stages' maps, one an image and of any sizes, to boxes. Dropout stays off."""

    def __init__(self, detr: Any, frozen_stages: int, rows: Sequence[int] | None) -> None:
        super().__init__()
        model = detr.model
        self.backbone = nn.Sequential(*model.backbone.model.encoder.stages[frozen_stages:])
        self.projection = model.input_projection
        self.query_places = model.query_position_embeddings
        self.encoder, self.decoder = model.encoder, model.decoder
        self.classes, self.boxes = ClassHead(detr.class_labels_classifier, rows), detr.bbox_predictor
        self.requires_grad_(True).eval()
        self.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> "LateStages":
        return super().train(False)

    def forward(self, maps: Sequence[Tensor]) -> Seen:
        height, width = (max(each.shape[axis] for each in maps) for axis in (1, 2))
        padded = torch.stack([F.pad(each, (0, width - each.shape[2], 0, height - each.shape[1])) for each in maps])
        features = self.projection(self.backbone(padded.contiguous(memory_format=torch.channels_last)))
        inside = torch.zeros_like(features[:, 0], dtype=torch.bool)
        for mask, each in zip(inside, maps, strict=True):
            mask[: each.shape[1] * mask.shape[0] // height, : each.shape[2] * mask.shape[1] // width] = True
        positions, places = features.flatten(2).transpose(1, 2), position_codes(inside, features.shape[1])
        inside = inside.flatten(1)
        memory = self.encoder(inputs_embeds=positions, attention_mask=inside, spatial_position_embeddings=places)
        query_places = self.query_places.weight.expand(len(maps), -1, -1)
        queries = self.decoder(
            inputs_embeds=torch.zeros_like(query_places),
            spatial_position_embeddings=places,
            object_queries_position_embeddings=query_places,
            encoder_hidden_states=memory.last_hidden_state,
            encoder_attention_mask=inside,
        ).last_hidden_state
        return Seen(positions, inside, queries, *self.heads(queries))

    def heads(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        return self.classes(queries), self.boxes(queries).sigmoid()
