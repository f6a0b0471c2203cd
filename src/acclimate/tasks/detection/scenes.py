"""One domain's images as the detector sees them: resized, and put through its frozen stages once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.types import Array, Module, Tensor
from acclimate.tasks.detection.geometry import centred, enlarged
from acclimate.tasks.detection.objects import Objects
from acclimate.tasks.images import Kept, Size, as_tensor, open_image, size_of

#: The backbone's stride, of which each side is a multiple, and the longest side as a multiple of `image_size`.
STRIDE, LONGEST = 32, 2
#: A crop's side is `image_size` divided by this, but not above the 224 pixels of an image classifier.
CROPS_ACROSS, LARGEST_CROP = 3, 224
NO_BOXES = np.zeros((0, 4))


class Truth(NamedTuple):
    """What to teach about an image. Boxes are corners, in shares of its sides."""

    boxes: Array
    classes: Array
    #: Regions in which a find is not taught to be wrong.
    ignored: Array = NO_BOXES
    #: Classes that are somewhere in the image.
    present: tuple[int, ...] = ()

    @classmethod
    def of(cls, objects: Objects, numbers: dict[str, int]) -> "Truth":
        classes, single = np.array([numbers[str(label)] for label in objects.labels], dtype=int), ~objects.crowd
        present = tuple(numbers[str(label)] for label in objects.present)
        return cls(objects.shares[single], classes[single], objects.shares[objects.crowd], present)


def working_size(size: Size, image_size: int) -> Size:
    scale = min(image_size / min(size), LONGEST * image_size / max(size))
    width, height = (STRIDE * max(1, round(side * scale / STRIDE)) for side in size)
    return width, height


@dataclass(frozen=True, eq=False)
class Scenes:
    images: Sequence[Any]
    #: None for an image that is not annotated.
    truths: Sequence[Truth | None]
    image_size: int
    early: Module
    device: Any
    #: Restyles an image before anything sees it.
    translator: Module | None = None

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def labelled(self) -> Array:
        return np.flatnonzero([truth is not None for truth in self.truths])

    def pixels(self, at: int) -> Tensor:
        """A batch of one, between 0 and 1."""
        picture = open_image(self.images[at], working_size(size_of(self.images[at]), self.image_size))
        pixels = as_tensor(np.asarray(picture)[None], self.device)
        with torch.no_grad():
            return pixels if self.translator is None else self.translator(pixels).clamp(0, 1)

    @cached_property
    def _maps(self) -> Kept:
        return Kept(lambda at: self.early(self.pixels(at))[0].cpu().numpy())

    def retold(self, truths: Sequence[Truth | None]) -> "Scenes":
        """With other truths, and the same memory of maps."""
        other = replace(self, truths=truths)
        vars(other)["_maps"] = self._maps
        return other

    def maps(self, rows: Iterable[int]) -> list[Tensor]:
        return [torch.as_tensor(self._maps[int(at)], device=self.device) for at in rows]

    def crop_maps(self, at: int, boxes: Array, context: float) -> Tensor:
        """The frozen stages' maps of those boxes of an image, each enlarged `context` times and made square."""
        side = int(np.clip(self.image_size // CROPS_ACROSS, STRIDE, LARGEST_CROP))
        crops = F.avg_pool2d(_cut_out(self.pixels(at), enlarged(boxes, context), 2 * side), 2)
        return self.early(crops.contiguous(memory_format=torch.channels_last))


def _cut_out(pixels: Tensor, boxes: Array, side: int) -> Tensor:
    """Beyond the image, its edge is repeated."""
    x, y, width, height = centred(boxes).T
    maps = np.array([[width, 0 * x, 2 * x - 1], [0 * y, height, 2 * y - 1]]).transpose(2, 0, 1)
    grid = F.affine_grid(pixels.new_tensor(maps), (len(boxes), 3, side, side), align_corners=False)
    return F.grid_sample(pixels.expand(len(boxes), -1, -1, -1), grid, padding_mode="border", align_corners=False)
