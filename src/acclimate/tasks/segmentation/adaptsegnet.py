"""Segmentation, adapted in the output space."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.losses import least_squares_loss
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.dense import DenseTask, Training, placed
from acclimate.tasks.images import Kept, Size, called, check_images, fingerprint, open_image, resized, size_of
from acclimate.tasks.segmentation.files import MaskFiles
from acclimate.tasks.segmentation.masks import IGNORED, WHITE, Legend, Masks, each_mask, ignored_codes, read_mask
from acclimate.tasks.views import View

#: The paper's weights of each level's terms, the final level first: segmentation, and adversarial.
LABEL_WEIGHTS, ADVERSARIAL_WEIGHTS = (1.0, 0.1), (1.0, 0.2)
LEVELS = ("", " (earlier level)")
#: The discriminators' share of the learning rate.
DISCRIMINATOR_RATE = 0.1


@settings
class AdaptSegNet(DenseTask):
    """A discriminator tells the source's predicted maps from the target's, and the segmenter learns to fool it.

    With P the softmax at each pixel, the segmenter minimises the source's cross-entropy plus
    `strength * adversarial_weight * BCE(D(P_target), "source")`; then D learns from both domains' detached maps. With
    `multi_level`, a head on the previous level has its own D, at 0.1 and 0.2 of those two weights.

    It assumes that masks look alike in both domains, and does harm when the objects' sizes, number or shares differ.
    It costs a little over twice the source-only fit. Unlike the paper it runs on a feature pyramid, with AdamW, a far
    shorter schedule, ten times the adversarial weight, a narrower D, and the target's own normalisation statistics.
    """

    #: A mask value or a colour ('#e0e0c0') whose pixels are left out. "auto" is 255, among class numbers.
    ignore: Any = "auto"
    #: Of the adversarial term, before `strength`.
    adversarial_weight: float = 0.01
    #: "logistic" or "squares".
    gan_loss: str = "logistic"
    multi_level: bool = True
    #: The channels of the discriminator's first layer, which double in each of the next three. None is as many as
    #: there are classes, from 8 to 64.
    discriminator_width: int | None = None

    facts = Facts(
        summary="Makes the target's predicted masks look like the source's",
        paper="Tsai, Hung, Schulter, Sohn, Yang and Chandraker, CVPR 2018",
        shift="feature",
        tasks=("segmentation",),
    )
    files = MaskFiles()
    metric = "mean_iou"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("adversarial_weight", self.adversarial_weight, low=0, high=1e30)
        if self.discriminator_width is not None:
            check_number("discriminator_width", self.discriminator_width, low=1, high=512, whole=True)
        check_choice("gan_loss", self.gan_loss, ("logistic", "squares"))
        if self.ignore != "auto":
            ignored_codes(self.ignore)

    @property
    def legend(self) -> Legend:
        check_is_fitted(self, "state_")
        return Legend(**self.state_["legend"])

    def _fit(self, X: Any, y: Any, X_target: Any, y_target: Any, seed: int) -> State:
        source, target = check_images(X, "X"), [] if X_target is None else check_images(X_target, "X_target")
        masks, known = _listed(y), [None] * len(target) if y_target is None else _listed(y_target)
        taught = [at for at, mask in enumerate(known) if mask is not None]
        sizes = [np.array(list(map(size_of, images))) for images in (source, target)]
        legend, *readers = self._legends(source, masks, target, known)
        state = self._plan(*sizes)
        state["legend"] = asdict(legend)
        pixels, target_pixels = resized(source, state["size"]), resized(target, state["size"])
        labels = _labels(source, masks, readers[0], state["size"]), _labels(target, known, readers[1], state["size"])
        with self._seeded(seed) as processes:
            sets = (pixels, range(len(source))), (target_pixels, range(len(target))), (target_pixels, taught)
            run = self._training(state, processes, sets)
            aids = placed(self._aids(len(legend.values)), processes.device)
            phases = [
                Phase(partial(self._segmenter_losses, run, aids, labels), [run.network, aids.heads]),
                Phase(partial(self._discriminator_losses, aids), [aids.discriminators], rate=DISCRIMINATOR_RATE),
            ]

            def data() -> Any:
                rows = range(len(source)), taught
                kept = [zlib.crc32(each[at].tobytes()) for each, some in zip(labels, rows, strict=True) for at in some]
                return fingerprint(source), fingerprint(target), kept

            stages = [Stage("Training", run.steps, phases)]
            return state | {"weights": self._trained_weights(run, aids, stages, seed, data)}

    def _legends(self, source: list[Any], masks: list[Any], target: list[Any], known: list[Any]) -> list[Legend]:
        """The model's legend, and those that read the source's masks and the target's into its classes."""
        if bare := [at for at, mask in enumerate(masks) if mask is None]:
            others = f", and nor have {len(bare) - 1:,} more" * (len(bare) > 1)
            raise InputError(f"{called(source[bare[0]], bare[0])} has no mask{others}. Every source image needs one.")
        legend = Legend.of(each_mask(source, masks, "y"), self.ignore)
        if len(legend.values) < 2:
            raise InputError(f"The source's masks need two classes or more, and hold {len(legend.values)}.")
        own, (legend, other) = legend, legend.joined(each_mask(target, known, "y_target"))
        ignored = f" Pixels of {WHITE} are left out." * (self.ignore == "auto" and bool(legend.ignored))
        self.note(f"The classes in the masks are {', '.join(legend.names)}.{ignored}")
        return [legend, own, other]

    def _head(self, state: State) -> Module:
        return nn.Conv2d(state["width"], len(state["legend"]["values"]), 1)

    def _aids(self, classes: int) -> Module:
        heads = nn.ModuleList([nn.Conv2d(self.width, classes, 1)] * self.multi_level)
        width = self.discriminator_width or min(max(classes, 8), 64)
        judges = nn.ModuleList(patch_discriminator(classes, width) for _ in range(1 + self.multi_level))
        return nn.ModuleDict({"heads": heads, "discriminators": judges})

    def _logits(self, run: Training, aids: Module, view: View) -> list[Tensor]:
        """Each level's, at the size of the images."""
        from acclimate.tasks.pyramid import stretched

        heads = [run.network.head, *aids.heads]

        def levels(images: Tensor) -> Tensor:
            maps = run.network.body(images)
            logits = [stretched(head(each), maps[0].shape[2:]) for head, each in zip(heads, maps, strict=False)]
            return torch.cat(logits, 1)

        # A softmax over few channels is several times faster when they do not come last in memory.
        coarse = run.through(levels, view.images).chunk(len(heads), 1)
        return [stretched(each.contiguous(), view.images.shape[2:]) for each in coarse]

    def _segmenter_losses(self, run: Training, aids: Module, labels: Sequence[Kept], moment: Moment) -> Losses:
        view = run.source.at(moment)
        with run.on_source():
            source = self._logits(run, aids, view)
        losses = _label_losses("source labels", source, view, labels[0])
        with run.on_target():
            if len(run.taught):
                view = run.taught.at(moment)
                losses |= _label_losses("target labels", self._logits(run, aids, view), view, labels[1])
            if not len(run.target):
                return losses
            with torch.set_grad_enabled(self.adversarial_weight > 0):
                target = [logits.softmax(1) for logits in self._logits(run, aids, run.target.at(moment))]
        if self.adversarial_weight:
            moment.kept["maps"] = [(s.detach().softmax(1), t.detach()) for s, t in zip(source, target, strict=True)]
            weight = self.strength * self.adversarial_weight
            for level, share, judge, maps in zip(
                LEVELS, ADVERSARIAL_WEIGHTS, aids.discriminators, target, strict=False
            ):
                losses[f"adversarial{level}"] = weight * share * self._gan_term(judge(maps), is_source=True)
        return losses

    def _discriminator_losses(self, aids: Module, moment: Moment) -> Losses:
        losses = {}
        for level, judge, maps in zip(LEVELS, aids.discriminators, moment.kept.get("maps", ()), strict=False):
            source, target = judge(torch.cat(maps)).chunk(2)
            both = self._gan_term(source, is_source=True) + self._gan_term(target, is_source=False)
            losses[f"discriminator{level}"] = both / 2
        return losses

    def _gan_term(self, scores: Tensor, *, is_source: bool) -> Tensor:
        if self.gan_loss == "squares":
            return least_squares_loss(scores, real=is_source)
        return F.softplus(-scores if is_source else scores).mean()

    def predict(self, X: Any) -> Masks:
        """A mask an image, at that image's size and with the values or colours of the source's masks."""
        images = check_images(X, "X")
        return Masks(self.legend, self._class_numbers(images))

    def _class_numbers(self, images: list[Any]) -> Iterator[Array]:
        with torch.no_grad():
            batches = self._features(len(images), lambda at: np.asarray(open_image(images[at], self.state_["size"])))
            for image, logits in zip(images, (one for maps in batches for one in self.built.head(maps)), strict=True):
                yield _winners(logits, size_of(image))

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        """From one confusion matrix over all images. The mean is over the classes that occur or are predicted."""
        images, masks, own = check_images(X, "X"), _listed(y), self.legend
        legend, reader = own.joined(each_mask(images, masks, "y"))
        counts = np.zeros(256 * 256, int)
        for image, mask, predicted in zip(images, masks, predictions, strict=True):
            if mask is not None:
                truth, found = reader.numbers(read_mask(mask, image)), own.numbers(read_mask(predicted, image))
                counts += np.bincount((truth.astype(np.uint16) << 8 | found).ravel(), minlength=len(counts))
        if not (matrix := counts.reshape(256, 256)[: len(legend.values)]).any():
            raise InputError("The masks hold no labelled pixel to score by.")
        right = matrix.diagonal()
        unions = matrix.sum(1) + matrix.sum(0)[: len(right)] - right
        each = {f"iou_{name}": float(a / b) for name, a, b in zip(legend.names, right, unions, strict=True) if b}
        return {
            "mean_iou": float(np.mean([*each.values()])),
            "pixel_accuracy": float(right.sum() / matrix.sum()),
        } | each


def patch_discriminator(classes: int, width: int) -> Module:
    """Five convolutions that each halve the map, and give a logit for each patch."""
    layers: list[Module] = []
    for inputs, outputs in pairwise([classes, width, 2 * width, 4 * width, 8 * width, 1]):
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers[:-1])


def _listed(masks: Any) -> list[Any]:
    """A table's gap is a missing mask too."""
    return [None if isinstance(mask, float) and np.isnan(mask) else mask for mask in masks]


def _labels(images: list[Any], masks: list[Any], legend: Legend, size: Size) -> Kept:
    from PIL import Image

    def load(at: int) -> Array:
        numbers = Image.fromarray(legend.numbers(read_mask(masks[at], images[at])))
        return np.asarray(numbers.resize(size, Image.Resampling.NEAREST))

    return Kept(load)


def _label_losses(name: str, levels: list[Tensor], view: View, labels: Kept) -> Losses:
    numbers = torch.tensor(labels.take(view.rows), device=view.images.device)[:, None].float()
    # What lies beyond the image is sampled as 0, and so is left out.
    numbers = (view.sampled(numbers - IGNORED, "nearest", "zeros")[:, 0] + IGNORED).long()
    count = (numbers != IGNORED).sum().clamp(min=1)
    return {
        name + level: weight * F.cross_entropy(logits, numbers, ignore_index=IGNORED, reduction="none").sum() / count
        for level, weight, logits in zip(LEVELS, LABEL_WEIGHTS, levels, strict=False)
    }


def _winners(logits: Tensor, size: Size) -> Array:
    """Each pixel's class at an image's true size. One plane at a time, so that memory does not grow with classes."""
    best = logits.new_full(size[::-1], -torch.inf)
    winners = torch.zeros_like(best, dtype=torch.uint8)
    for number in logits.argmax(0).unique().tolist():
        plane = F.interpolate(logits[None, None, number], size[::-1], mode="bilinear")[0, 0]
        winners.masked_fill_(plane > best, number)
        torch.maximum(best, plane, out=best)
    return winners.cpu().numpy()
