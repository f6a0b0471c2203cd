"""Many small networks computed as one. Importing this imports torch, so others import it where they use it."""

import torch

from acclimate.core.types import Tensor


class SideBySide(torch.nn.Module):
    """`count` networks that share no weights, each with one hidden layer of `units` and one output column."""

    def __init__(self, count: int, inputs: int, units: int) -> None:
        super().__init__()
        self.first = torch.nn.Linear(inputs, count * units)
        self.second = torch.nn.Parameter(torch.empty(count, units).uniform_(-(units**-0.5), units**-0.5))
        self.bias = torch.nn.Parameter(torch.zeros(count))

    def _hidden(self, x: Tensor) -> Tensor:
        return self.first(x).relu().unflatten(1, self.second.shape)

    def forward(self, x: Tensor) -> Tensor:
        return (self._hidden(x) * self.second).sum(2) + self.bias

    def slopes(self, x: Tensor) -> Tensor:
        """Each output's gradient by the inputs, as (networks, rows, inputs), in closed form."""
        with torch.no_grad():
            open_units = self._hidden(x).sign() * self.second
            return open_units.transpose(0, 1) @ self.first.weight.unflatten(0, self.second.shape)
