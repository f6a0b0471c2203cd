"""AdamW and Nesterov SGD through torch's fused functions.

torch's optimiser classes import its compiler, which takes longer than a small fit, and add to every step.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Literal

from acclimate.core.backend import torch
from acclimate.core.types import Tensor

Algorithm = Literal["adam", "sgd"]


@dataclass
class Optimizer:
    """One state for each named parameter, whichever phases update it."""

    parameters: Mapping[str, Tensor]
    algorithm: Algorithm
    momentum: float
    weight_decay: float
    #: Multiples of the learning rate, for parameters that do not take it whole.
    rates: Mapping[str, float]
    state: dict[str, list[Tensor]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        name = "adamw" if self.algorithm == "adam" else "sgd"
        self._update = getattr(import_module(f"torch.optim.{name}"), name)

    def step(self, names: Sequence[str], gradients: Sequence[Tensor], rate: float) -> None:
        groups = defaultdict(list)
        for name, gradient in zip(names, gradients, strict=True):
            parameter = self.parameters[name]
            if name not in self.state:
                self.state[name] = self._first_state(parameter)
            if gradient.is_sparse or gradient.stride() != parameter.stride():  # A fused kernel ignores the layout.
                gradient = torch.empty_like(parameter).copy_(gradient.to_dense())
            groups[self.rates.get(name, 1.0)].append((parameter, gradient, *self.state[name]))
        with torch.no_grad():
            for factor, members in groups.items():
                tensors = [list(column) for column in zip(*members, strict=True)]
                shared = {"lr": rate * factor, "weight_decay": self.weight_decay, "fused": True, "maximize": False}
                if self.algorithm == "adam":
                    betas = {"beta1": self.momentum, "beta2": 0.999}
                    self._update(*tensors[:4], [], tensors[4], eps=1e-8, amsgrad=False, **betas, **shared)
                else:
                    self._update(*tensors, momentum=self.momentum, dampening=0.0, nesterov=True, **shared)

    def _first_state(self, parameter: Tensor) -> list[Tensor]:
        if self.algorithm == "sgd":
            return [torch.zeros_like(parameter)]
        return [torch.zeros_like(parameter), torch.zeros_like(parameter), torch.zeros((), device=parameter.device)]
