"""What segmentation and keypoints share: a network from an image to maps, its batches, and its state."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import InputError
from acclimate.core.progress import announce
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.normalisation import keeping_statistics, running_statistics
from acclimate.deep.plan import Stage
from acclimate.deep.processes import Processes
from acclimate.deep.sampling import Cycle
from acclimate.encode.pretrained import Pretrained
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.images import Kept, Size, as_tensor
from acclimate.tasks.trained import TrainedTask, set_weights, weights_of
from acclimate.tasks.views import Views

Statistics = Literal["own", "source"]

NETWORK, SMALL = "microsoft/resnet-50", "small"
#: Sides are multiples of the first. The longer is at most the second by default, and never above the third.
SIDE_STEP, USUAL_SIDE, MAX_SIDE = 32, 256, 2048
BATCH_SIZE, EPOCHS, LEARNING_RATE = 8, 15, 3e-3
#: A small set is passed over more often than usual, to make up this many steps.
FEWEST_STEPS = 600
#: The share of the learning rate that pretrained weights get.
PRETRAINED_RATE = 0.1
#: Fewer images than this show what they hold more than their domain.
FEWEST_TARGETS = 4
PREDICTED_PIXELS = 2**19


@dataclass(frozen=True, kw_only=True)
class Training:
    """One fit's networks and batches."""

    #: What predicts: `body` and `head`.
    network: Module
    processes: Processes
    source: Views
    #: Empty unless the fit adapts.
    target: Views
    #: The target's labelled images.
    taught: Views
    steps: int
    #: Whether batch normalisation keeps the target's statistics for prediction, and not the source's.
    own_statistics: bool

    def on_source(self) -> AbstractContextManager[None]:
        return keeping_statistics(self.network) if self.own_statistics else nullcontext()

    def on_target(self) -> AbstractContextManager[None]:
        return nullcontext() if self.own_statistics else running_statistics(self.network)

    def through(self, function: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """`function(images)`, shared out if there are several processes."""
        part = _Applied(self.network, function)
        return self.processes.spread(part, len(images), images.__getitem__)


@settings
class DenseTask(TrainedTask):
    """`network` may also be "small": a network of a few layers, trained from nothing."""

    #: The longer side, in pixels, at which the network sees an image; or a width and a height.
    size: Any = None
    #: The channels of the maps that the heads read.
    width: int = 32
    #: Whether a pretrained network's own weights are trained too.
    fine_tune: bool = False
    #: What batch normalisation uses for the target's images: their "own" statistics, or the "source"'s.
    statistics: Statistics = "own"

    def _head(self, state: State) -> Module:
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("statistics", self.statistics, get_args(Statistics))
        check_number("width", self.width, low=1, high=2048, whole=True)
        is_pair = isinstance(self.size, tuple | list) and len(self.size) == 2
        for side in self.size if is_pair else [self.size] * (self.size is not None):
            check_number("size", side, low=SIDE_STEP, high=MAX_SIDE, whole=True)

    def _plan(self, source: Array, target: Array) -> State:
        """The part of the state that describes the body, from the sizes of each domain's images."""
        if not len(source):
            raise InputError("X holds no images.")
        name = NETWORK if self.network is None else self.network
        return {
            "network": None if name == SMALL else tuple(Pretrained.named(name)),
            "size": self._input_size([np.median(sizes, axis=0) for sizes in (source, target) if len(sizes)]),
            "width": int(self.width),
        }

    def _input_size(self, medians: list[Array]) -> Size:
        """The target's shape at the smaller domain's size, since detail that one domain lacks is only a shift."""
        if isinstance(self.size, tuple | list):
            sides = np.array(self.size)
        else:
            longer = self.size or min(USUAL_SIDE, *(median.max() for median in medians))
            sides = medians[-1] * (longer / medians[-1].max())
        width, height = (SIDE_STEP * max(1, round(side / SIDE_STEP)) for side in sides.tolist())
        return width, height

    def _network(self, state: State, device: Any) -> Module:
        from acclimate.tasks.pyramid import PretrainedEncoder, Pyramid, SmallEncoder

        if state["network"] is None:
            encoder = SmallEncoder(state["width"])
        else:
            encoder = PretrainedEncoder(Pretrained(*state["network"])).requires_grad_(self.fine_tune)
        body = Pyramid(encoder, state["width"], state["size"][::-1])
        return placed(nn.ModuleDict({"body": body, "head": self._head(state)}), device)

    def _training(self, state: State, processes: Processes, sets: Sequence[tuple[Kept, Sequence[int]]]) -> Training:
        """`sets` are the images and the rows to draw of the source, the target, and the target's labelled part."""
        batch = self.batch_size or BATCH_SIZE
        if batch * math.prod(state["size"]) <= SIDE_STEP**2:
            raise InputError("One image of this size is too little to normalise by. Raise batch_size or size.")
        adapts = self._adapts(len(sets[1][1]), FEWEST_TARGETS)
        source, target, taught = (
            Views(pixels, Cycle(np.array(rows if adapts or at != 1 else [], int), batch, at), processes.device)
            for at, (pixels, rows) in enumerate(sets)
        )
        epoch = math.ceil(len(source) / batch)
        return Training(
            network=self._network(state, processes.device),
            processes=processes,
            source=source,
            target=target,
            taught=taught,
            steps=epoch * self.epochs if self.epochs else max(epoch * EPOCHS, FEWEST_STEPS),
            own_statistics=bool(len(target)) and self.statistics == "own",
        )

    def _trained_weights(
        self, run: Training, aids: Module, stages: Sequence[Stage], seed: int, data: Callable[[], Any]
    ) -> dict[str, Array]:
        """Train. `aids` are the modules that only training needs."""
        network, is_pretrained = run.network, self.network != SMALL
        self._train(
            nn.ModuleList([network, aids]),
            stages,
            run.processes,
            seed=seed,
            data=data,
            epoch_steps=max(math.ceil(len(run.source) / run.source.cycle.size), run.steps // 50),
            learning_rate=self.learning_rate or LEARNING_RATE,
            weight_decay=0.01,
            rates={network.body.encoder: PRETRAINED_RATE if is_pretrained else 1.0},
        )
        frozen = {name for name, values in network.named_parameters() if not values.requires_grad}
        return {name: values for name, values in weights_of(network).items() if name not in frozen}

    def _build(self, state: State) -> Module:
        with self._seeded() as processes:
            return set_weights(self._network(state, processes.device), state["weights"])

    def _features(self, count: int, load: Callable[[int], Array]) -> Iterator[Tensor]:
        """The body's finest maps of `count` images, a batch at a time."""
        body, batch = self.built.body, max(1, PREDICTED_PIXELS // math.prod(self.state_["size"]))
        for start in range(0, count, batch):
            announce("Predicting", start, count)
            pixels = np.stack([load(at) for at in range(start, min(start + batch, count))])
            yield body(as_tensor(pixels, next(body.parameters()).device))[0]


def placed(module: Module, device: Any) -> Module:
    return module.to(device, memory_format=torch.channels_last)


@dataclass(frozen=True)
class _Applied:
    """A function of a network, which shows that network's layers to `Processes.spread`."""

    network: Module
    function: Callable[[Tensor], Tensor]

    def __call__(self, images: Tensor) -> Tensor:
        return self.function(images)

    def modules(self) -> Iterator[Module]:
        return self.network.modules()
