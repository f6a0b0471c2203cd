"""The few modules that are not torch's own. Importing this imports torch, so others import it where they use it."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from scipy import sparse

from acclimate.core.pixels import Shape
from acclimate.core.steps import row_blocks
from acclimate.core.types import Array, Matrix, Module, Tensor


class ChannelsLast(torch.nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).contiguous()


class UnitLength(torch.nn.Module):
    """Scale each row to `length`."""

    def __init__(self, length: float = 1.0) -> None:
        super().__init__()
        self.length = length

    def forward(self, x: Tensor) -> Tensor:
        return self.length * torch.nn.functional.normalize(x, dim=1)


class Averaged(torch.nn.Module):
    """The weighted mean of several modules' outputs."""

    def __init__(self, members: Sequence[Module], weights: Sequence[float] | Array | None = None) -> None:
        super().__init__()
        self.members = torch.nn.ModuleList(members)
        self.weights = np.full(len(members), 1 / len(members)) if weights is None else np.asarray(weights)

    def forward(self, x: Tensor) -> Tensor:
        return sum(float(weight) * member(x) for weight, member in zip(self.weights, self.members, strict=True))


class OwnNetwork:
    """A module that cannot be written as steps, as a function of flat rows. A model file holds it by pickle."""

    def __init__(self, module: Module, shape: Shape, dtype: torch.dtype) -> None:
        self.module, self.shape, self.dtype = deepcopy(module).cpu().eval(), shape, dtype

    def transform(self, X: Matrix) -> Array:
        return np.concatenate([self._block(X[rows]) for rows in row_blocks(*X.shape)])

    def _block(self, X: Matrix) -> Array:
        rows = torch.tensor(X.toarray() if sparse.issparse(X) else X).to(self.dtype)
        with torch.inference_mode():
            return self.module(rows.reshape(len(rows), *self.shape)).flatten(1).numpy()
