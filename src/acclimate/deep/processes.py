"""Training in several processes, as under torchrun.

Every process draws the same batch and runs the network on its own share of the rows. The outputs are then gathered,
with their gradients, so each loss sees the whole batch, and the result is that of a single process.
"""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from acclimate.core.backend import F, best_device, nn, torch
from acclimate.core.errors import InputError
from acclimate.core.types import Module, Tensor


class Processes:
    """This process among those that train together, and its device. Usually it is the only one."""

    def __init__(self, device: Any = None) -> None:
        try:
            self.device = best_device() if device is None else torch.device(device)
            if self.device.type != "cpu" and self.device.index is None:
                self.device = torch.device(self.device.type, int(os.environ.get("LOCAL_RANK", 0)))
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise InputError(f"The device {device!r} cannot be used: {str(error).splitlines()[0]}") from None
        group = torch.distributed
        if torch.distributed.is_available() and group.is_torchelastic_launched() and not group.is_initialized():
            group.init_process_group()
            atexit.register(lambda: group.is_initialized() and group.destroy_process_group())
        joined = group.is_available() and group.is_initialized()
        self.rank: int = group.get_rank() if joined else 0
        self.count: int = group.get_world_size() if joined else 1
        self._own_seeds = np.random.default_rng(0)

    def from_first(self, number: int) -> int:
        """The first process's value."""
        if self.count == 1:
            return number
        return int(_summed(torch.tensor([number * (self.rank == 0)], device=self.device)))

    def seed(self, *key: int) -> None:
        """Seed torch alike in every process."""
        self._own_seeds = np.random.default_rng(key)
        self._seed_torch(int(self._own_seeds.integers(2**62)))

    def _seed_torch(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":  # The module's own `manual_seed` would seed its current device, not this one.
            state = torch.Generator(self.device).manual_seed(seed).get_state()
            torch.get_device_module(self.device).set_rng_state(state, self.device)

    @contextmanager
    def own_randomness(self) -> Iterator[None]:
        """Leave torch's random state as it was."""
        on_cpu = self.device.type == "cpu"
        with torch.random.fork_rng([] if on_cpu else [self.device], device_type="cuda" if on_cpu else self.device.type):
            yield

    def spread(self, network: Module, rows: int, take: Callable[[slice], Tensor]) -> Tensor:
        """`network(take(all rows))` in float32, for which each process takes and computes only its share."""
        if self.count == 1 or rows < self.count:
            return network(take(slice(None))).float()
        start, stop = (rows * rank // self.count for rank in (self.rank, self.rank + 1))
        with self.own_randomness(), _pooling_statistics(network):
            self._seed_torch(int(self._own_seeds.integers(2**62)) + self.rank)
            own = network(take(slice(start, stop))).float()
        return _summed(F.pad(own, (0, 0) * (own.ndim - 1) + (start, rows - stop)))

    def averaged(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        if self.count == 1:
            return gradients
        flat = _summed(torch.cat([gradient.flatten() for gradient in gradients])) / self.count
        parts = flat.split([gradient.numel() for gradient in gradients])
        return [part.view(gradient.shape) for part, gradient in zip(parts, gradients, strict=True)]


def _summed(values: Tensor) -> Tensor:
    """The sum over the processes. Its gradient is summed in turn, as each process holds a part of it."""
    total = values.clone(memory_format=torch.contiguous_format)
    torch.distributed.all_reduce(total.detach())
    if total.requires_grad:
        total.register_hook(_summed)
    return total


def norm_layers(network: Module) -> list[Module]:
    """The batch normalisation layers, in the order in which they were added."""
    return [layer for layer in network.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]


@contextmanager
def _pooling_statistics(network: Module) -> Iterator[None]:
    """Normalise by the whole batch. torch's own SyncBatchNorm does not run on a CPU."""
    layers = [layer for layer in norm_layers(network) if layer.training or layer.running_mean is None]
    for layer in layers:
        layer.forward = partial(_pooled_norm, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _pooled_norm(layer: Module, x: Tensor) -> Tensor:
    x = x.float().movedim(1, -1)
    values = x.flatten(0, -2)
    sums = _summed(F.pad(values.sum(0), (0, 1), value=len(values)))
    count = sums[-1].detach()
    mean = sums[:-1] / count
    variance = _summed((values - mean).square().sum(0)) / count
    if layer.training and layer.track_running_stats:
        layer.num_batches_tracked += 1
        share = 1 / float(layer.num_batches_tracked) if layer.momentum is None else layer.momentum
        layer.running_mean.lerp_(mean.detach(), share)
        layer.running_var.lerp_(variance.detach() * count / (count - 1), share)
    x = (x - mean) * (variance + layer.eps).rsqrt()
    return (x * layer.weight + layer.bias if layer.affine else x).movedim(-1, 1)
