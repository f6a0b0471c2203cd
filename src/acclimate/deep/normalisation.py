"""Which statistics a network's batch normalisation layers use, and which they keep."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from acclimate.core.backend import nn, torch
from acclimate.core.types import Module, Tensor
from acclimate.deep.processes import norm_layers
from acclimate.deep.trainer import evaluating


@contextmanager
def keeping_statistics(*networks: Module) -> Iterator[None]:
    """Normalise by the batch, as in training, without adding it to the statistics that prediction uses."""
    layers = [layer for layer in norm_layers(nn.ModuleList(networks)) if layer.track_running_stats and layer.training]
    for layer in layers:
        layer.track_running_stats = False
    try:
        yield
    finally:
        for layer in layers:
            layer.track_running_stats = True


@contextmanager
def running_statistics(network: Module) -> Iterator[None]:
    """Normalise as at prediction, and leave the other layers as they are."""
    layers = [layer for layer in norm_layers(network) if layer.training]
    for layer in layers:
        layer.training = False
    try:
        yield
    finally:
        for layer in layers:
            layer.training = True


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
