"""Rows as tensors, by number. The source's rows come first, and the target's follow."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import joblib
import numpy as np
from scipy import sparse

from acclimate.core.backend import torch
from acclimate.core.checks import to_numpy
from acclimate.core.errors import InputError
from acclimate.core.pixels import Shape, is_image, planar_order, planar_shape
from acclimate.core.problem import Problem, stack_rows
from acclimate.core.steps import IDENTITY, Step
from acclimate.core.types import Array, Tensor
from acclimate.encode.encoders import Pick

Kind = Literal["numbers", "pixels", "tokens"]
#: Items are read this many at a time when a whole data set is gone through.
READ_ROWS = 256


class Inputs:
    """Pixels come as (rows, channels, height, width), whatever the shape in which they were given."""

    kind: Kind
    #: The shape of one row as the user has it, and as `take` returns it.
    given_shape: Shape
    shape: Shape

    def _set_shape(self, given: Shape) -> None:
        self.kind, self.given_shape = "pixels" if is_image(given) else "numbers", given
        self.shape = planar_shape(given) if self.kind == "pixels" else given

    @property
    def arrangement(self) -> Step:
        """From flattened rows as given to flattened rows as taken."""
        moved = self.kind == "pixels" and len(self.given_shape) == 3 and self.given_shape != self.shape
        return Pick(planar_order(self.given_shape), dense=True) if moved else IDENTITY

    def take(self, rows: Array) -> Tensor:
        raise NotImplementedError

    def digest(self) -> str:
        """Tells one run's rows from another's, for its checkpoint."""
        raise NotImplementedError


class MatrixInputs(Inputs):
    """A problem's rows, in memory. Sparse ones are made dense a batch at a time."""

    def __init__(self, problem: Problem) -> None:
        self._set_shape(problem.shape or problem.X.shape[1:])
        parts = (X.astype(np.float32, copy=False) for X in (problem.X, problem.X_target))
        self._matrix = self.arrangement(stack_rows(*parts))

    def take(self, rows: Array) -> Tensor:
        block = self._matrix[rows]
        return torch.from_numpy((block.toarray() if sparse.issparse(block) else block).reshape(len(rows), *self.shape))

    def digest(self) -> str:
        return joblib.hash(self._matrix)


class TorchData:
    """A Dataset, or the items that one pass of a DataLoader visits. An item is a tensor, or a tensor and its label."""

    def __init__(self, data: Any, name: str, *, in_order: bool = False) -> None:
        library, self.name = torch.utils.data, name
        is_loader = isinstance(data, library.DataLoader)
        self._items = data.dataset if is_loader else data
        self._collate: Callable[[list[Any]], Any] = library.default_collate
        if is_loader and data.batch_sampler is not None:
            self._collate = data.collate_fn
        elif is_loader:
            raise InputError(f"{name} is a DataLoader with batch_size=None. Give it a batch size, or pass its dataset.")
        if isinstance(self._items, library.IterableDataset):
            self._items = list(self._items)
            self._positions: Sequence[int] = range(len(self._items))
        else:
            # A sampler may choose a part, as for training. A last batch that the loader drops is kept.
            sampler = getattr(data.batch_sampler, "sampler", None) if is_loader else range(len(data))
            visited = [row for rows in data.batch_sampler for row in rows] if sampler is None else sampler
            shuffling = library.RandomSampler | library.SubsetRandomSampler | library.WeightedRandomSampler
            if in_order and isinstance(sampler, shuffling):
                raise InputError(f"{name} shuffles its items, so their order would be lost. Pass its dataset instead.")
            self._positions = list(visited) if in_order else sorted(visited)
        if not len(self):
            raise InputError(f"{name} has no items.")

    def __len__(self) -> int:
        return len(self._positions)

    def read(self, rows: Sequence[int] | Array) -> tuple[Tensor, Any]:
        """The inputs, and the labels if there are any."""
        try:
            batch = self._collate([self._items[self._positions[row]] for row in rows])
        except (TypeError, RuntimeError) as error:
            raise InputError(f"The items of {self.name} cannot be put in a batch: {error}") from error
        inputs, labels, *_ = (*batch, None) if isinstance(batch, list | tuple) else (batch, None)
        if not isinstance(inputs, torch.Tensor) or inputs.ndim < 2:
            raise InputError(f"An item of {self.name} must be a tensor, or a tensor and its label.")
        inputs = inputs.detach().cpu()
        return inputs.float() if inputs.is_floating_point() or inputs.dtype == torch.uint8 else inputs, labels

    def blocks(self) -> Iterator[tuple[Tensor, Any]]:
        return (self.read(range(len(self))[start : start + READ_ROWS]) for start in range(0, len(self), READ_ROWS))

    def labels(self) -> Array:
        if self.read([0])[1] is None:
            raise InputError(f"The items of {self.name} have no labels. Make each (input, label), or pass y.")
        return np.concatenate([to_numpy(labels) for _, labels in self.blocks()])


def by_blocks(answer: Callable[[Tensor], Array], data: Any) -> Array:
    """The answers for a Dataset's or a DataLoader's items in order, from a function of flat rows."""
    return np.concatenate([answer(rows.flatten(1)) for rows, _ in TorchData(data, "X", in_order=True).blocks()])


class DatasetInputs(Inputs):
    """Items are read when they are needed, so a data set may be larger than memory, and may augment its items."""

    def __init__(self, source: TorchData, target: TorchData | None) -> None:
        self._sides = [source, *([target] if target else [])]
        first, *later = (side.read([0])[0] for side in self._sides)
        if later and later[0].shape != first.shape:
            shapes = tuple(first.shape[1:]), tuple(later[0].shape[1:])
            raise InputError(f"The source's items have the shape {shapes[0]}, but the target's have {shapes[1]}.")
        self._set_shape(tuple(first.shape[1:]))
        if not first.is_floating_point():
            self.kind, self.shape = "tokens", self.given_shape

    def take(self, rows: Array) -> Tensor:
        first = len(self._sides[0])
        parts = rows[rows < first], rows[rows >= first] - first
        read = torch.cat([side.read(part)[0] for side, part in zip(self._sides, parts, strict=False) if len(part)])
        read = read[np.argsort(np.argsort(rows >= first, kind="stable"))]
        if not torch.isfinite(read).all():
            raise InputError("An item of the data set holds NaN or an infinite value.")
        return read.reshape(len(rows), *self.shape) if self.arrangement is IDENTITY else read.permute(0, 3, 1, 2)

    def digest(self) -> str:
        """Of the sizes and some items spread through each side, since all of them may take long to read."""
        return joblib.hash(
            [(len(side), side.read(range(0, len(side), 1 + len(side) // 64))[0].numpy()) for side in self._sides]
        )
