"""Fine-tuning a pretrained encoder of texts or photographs. Importing this imports torch and transformers."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import torch

from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.inputs import Inputs
from acclimate.encode.forward import loaded
from acclimate.encode.networks import Network, Tuning
from acclimate.io.images import content_key


class Backbone(torch.nn.Module):
    """A trainable copy of a pretrained network, from its prepared inputs to its embeddings."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.model = network, deepcopy(loaded(network).model)

    def forward(self, inputs: Tensor) -> Tensor:
        return loaded(self.network).embeddings(self.model, inputs)

    def tuned(self) -> Network:
        weights = {name: np.array(values.cpu().numpy()) for name, values in self.model.state_dict().items()}
        return replace(self.network, tuning=Tuning(weights))


class MediaInputs(Inputs):
    """Texts or images, prepared for their network a batch at a time."""

    def __init__(self, network: Network, cells: Sequence[Any]) -> None:
        self._network, self._cells = network, cells
        self.kind = "tokens" if network.modality == "text" else "pixels"
        self.shape = self.given_shape = tuple(self.take(np.zeros(1, dtype=int)).shape[1:])

    def take(self, rows: Array) -> Tensor:
        return torch.from_numpy(loaded(self._network).inputs([self._cells[row] for row in rows]))

    def backbone(self) -> Module:
        return Backbone(self._network)

    def digest(self) -> str:
        return joblib.hash(self._cells if self.kind == "tokens" else list(map(content_key, self._cells)))
