"""Adaptive batch normalisation."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from copy import deepcopy
from typing import Any, ClassVar

from acclimate.core.backend import nn, torch
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import DeepAdapter
from acclimate.deep.plan import Stage
from acclimate.deep.processes import norm_layers
from acclimate.deep.run import Model, Run
from acclimate.deep.trainer import evaluating
from acclimate.estimator import settings

#: The statistics are those of this many target rows, at most.
MOST_ROWS = 20_000


def adapt_statistics(network: Module, batches: Callable[[], Iterable[Tensor]], share: float = 1.0) -> None:
    """Move each batch normalisation's mean and variance, by `share`, to those of the rows that `batches()` yields.

    The values are exact: it makes a pass for each layer, since a layer's input depends on those before it.
    """
    waiting = [layer for layer in norm_layers(network) if layer.running_mean is not None]
    seen: dict[Module, list[Tensor]] = {}

    def watch(layer: Module, inputs: tuple[Tensor]) -> None:
        if not seen or layer in seen:  # Only the first to run of those that wait.
            values = inputs[0].movedim(1, -1).flatten(0, -2).float()
            variance, mean = torch.var_mean(values, 0, correction=0)
            seen.setdefault(layer, []).append(torch.stack([torch.full_like(mean, len(values)), mean, variance]))

    with evaluating(network):
        while waiting:
            with ExitStack() as hooks:
                for layer in waiting:
                    hooks.enter_context(layer.register_forward_pre_hook(watch))
                for x in batches():
                    network(x)
            if not seen:
                return
            layer, parts = seen.popitem()
            counts, means, variances = torch.stack(parts, 1)
            mean = (counts * means).sum(0) / counts.sum(0)
            layer.running_var.lerp_((counts * (variances + (means - mean) ** 2)).sum(0) / counts.sum(0), share)
            layer.running_mean.lerp_(mean, share)
            waiting.remove(layer)


@settings
class AdaBN(DeepAdapter):
    """Train on the source, then give each batch normalisation layer the target's own mean and variance.

    No weight changes. It undoes offsets and gains, and does harm when class shares differ. A `strength` below 1 goes
    that part of the way; more than 1 counts as 1. Your own network must have such layers.
    """

    facts = Facts(
        summary="Normalises each layer by the target's own statistics",
        paper="Li, Wang, Shi, Liu and Hou, ICLR Workshop 2017",
        shift="feature",
        search={"strength": (0.25, 0.5, 0.75, 1.0)},
    )
    _trains_jointly: ClassVar[bool] = False

    def _parts(self, run: Run) -> dict[str, Any]:
        if not norm_layers(nn.Sequential(run.body, run.head)):
            raise InputError("AdaBN needs a network with batch normalisation layers, and this one has none.")
        return {}

    def _stages(self, run: Run) -> list[Stage]:
        return [self._source_stage(run)]

    def _model(self, run: Run) -> Model:
        adapted, blocks = (
            deepcopy(nn.Sequential(run.body, run.head)),
            run.blocks(run.sample(run.target_rows, MOST_ROWS)),
        )
        adapt_statistics(adapted, lambda: map(run.take, blocks), min(self.strength, 1.0))
        return Model(*adapted)

    def _source_model(self, run: Run) -> Model:
        return Model(run.body, run.head)
