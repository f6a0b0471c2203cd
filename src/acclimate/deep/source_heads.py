"""A head for each of several sources. Importing this imports torch."""

import numpy as np
import torch

from acclimate.core.checks import to_numpy
from acclimate.core.steps import Affine, Blend, Log, Rescale, Softmax, Step
from acclimate.core.types import Module, Tensor
from acclimate.deep.losses import ABSENT


def combined(probabilities: Tensor, weights: Tensor, holds: Tensor) -> Tensor:
    """Each class's weighted mean probability over the sources that hold it.

    `probabilities` is rows by sources by classes, and `holds` sources by classes.
    """
    return (probabilities * class_weights(weights, holds)).sum(1)


def class_weights(weights: Tensor, holds: Tensor) -> Tensor:
    """Sources by classes. A class that no source holds takes the weights as they are."""
    parts = weights[:, None] * (holds | ~holds.any(0))
    return parts / parts.sum(0)


class SourceHeads(torch.nn.Module):
    """Each source's head is a shared one plus a change of its own, which starts at zero.

    So a source with few rows, or without some class, still has a whole head. The output is their combination, as
    logits or as a value.
    """

    weights: Tensor
    holds: Tensor

    def __init__(self, shared: Module, width: int, weights: Tensor, holds: Tensor, *, is_regression: bool) -> None:
        super().__init__()
        *before, self.shared = shared if isinstance(shared, torch.nn.Sequential) else [shared]
        self.dropout, self.is_regression = torch.nn.Sequential(*before), is_regression
        self.slopes = torch.nn.Parameter(torch.zeros(*holds.shape, width))
        self.offsets = torch.nn.Parameter(torch.zeros(holds.shape))
        self.register_buffer("weights", weights)
        self.register_buffer("holds", holds)

    def _outputs(self, features: Tensor, sources: Tensor | slice) -> tuple[Tensor, Tensor]:
        features = self.dropout(features)
        shared, changes = self.shared(features), torch.einsum("rw,sow->rso", features, self.slopes[sources])
        return shared, shared[:, None] + changes + self.offsets[sources]

    def each(self, features: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
        """For training: the shared head's outputs, and rows by these sources by outputs, each among its own classes."""
        shared, each = self._outputs(features, sources)
        return shared, each.masked_fill(~self.holds[sources], ABSENT)

    def forward(self, features: Tensor) -> Tensor:
        each = self._outputs(features, slice(None))[1]
        if self.is_regression:
            return combined(each, self.weights, self.holds)
        return combined(each.softmax(2), self.weights, self.holds).clamp_min(1e-12).log()

    def as_step(self) -> Step:
        """What `forward` does at prediction."""
        slopes, offsets = to_numpy(self.shared.weight + self.slopes), to_numpy(self.shared.bias + self.offsets)
        last = () if self.is_regression else (Softmax(),)
        members = tuple(
            Affine(np.ascontiguousarray(slopes[source].T), offsets[source]).then(*last, Rescale(None, parts))
            for source, parts in enumerate(to_numpy(class_weights(self.weights, self.holds)))
        )
        blend = Blend(members, np.ones(len(members)))
        return blend if self.is_regression else blend.then(Log())
