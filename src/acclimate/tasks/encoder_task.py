"""The base of the classifiers that read with a pretrained text encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from acclimate.core.backend import torch
from acclimate.core.checks import check_number, to_numpy
from acclimate.core.errors import InputError
from acclimate.core.problem import at_most
from acclimate.core.progress import announce
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.trainer import evaluating
from acclimate.encode.pretrained import Pretrained
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.classifying import Material
from acclimate.tasks.language import TopLayers, most_tokens, tokenizer_of
from acclimate.tasks.trained import TrainedTask, set_weights, weights_of

#: Examples are read this many at a time where nothing is trained.
READ_TOGETHER = 256
#: So many examples give a domain's mean closely enough.
CENTRED_EXAMPLES = 2000
#: BERT's usual learning rate times its width. Under Adam the best rate falls as a layer widens.
RATE_BY_WIDTH = 5e-5 * 768


@dataclass(frozen=True)
class Reader:
    """An encoder with its tokenizer."""

    network: Pretrained
    tokenizer: Any
    top: TopLayers
    layers: int
    max_tokens: int

    @classmethod
    def of(cls, network: Pretrained, encoder: Module, layers: int, max_tokens: int) -> "Reader":
        top, tokenizer = TopLayers(encoder, layers, network), tokenizer_of(network)
        return cls(network, tokenizer, top, layers, most_tokens(tokenizer, encoder.config, max_tokens))

    @classmethod
    def loaded(cls, network: Pretrained, layers: int, max_tokens: int, device: Any) -> "Reader":
        encoder, lacking = network.model()
        if missing := [name for name in lacking if "pooler" not in name]:
            raise InputError(f"The network {network.name} lacks some weights, such as {missing[0]}.")
        return cls.of(network, encoder.to(device), layers, max_tokens)

    def state(self) -> State:
        sizes = {"layers": self.layers, "max_tokens": self.max_tokens}
        return {"network": tuple(self.network), **sizes, "encoder": weights_of(self.top.encoder, trained_only=True)}

    def read(self, examples: Sequence[Any], vectors: Callable[[Sequence[Any]], Tensor], stage: str) -> Tensor:
        """The `vectors` of all the examples, with no gradient."""
        parts = []
        with evaluating(self.top.encoder):
            for start in range(0, len(examples), READ_TOGETHER):
                announce(stage, start, len(examples))
                parts.append(vectors(examples[start : start + READ_TOGETHER]))
        return torch.cat(parts)


@settings
class EncoderTask(TrainedTask):
    """Subclasses inherit these settings:

    layers
        How many of the encoder's layers are trained, from the top. Its embeddings never are.
    max_tokens
        The most tokens of a text that are read.
    centring
        The share of the gap between the domains' mean vectors that is taken off a vector before it is classified.
        The gap comes of style, which should go, and of class shares, which should stay, and without labels the two
        cannot be told apart. Half removes three quarters of the one's squared error, and adds a quarter of the other's.
    """

    default_network: ClassVar[str] = "distilbert/distilbert-base-uncased"

    layers: int = 2
    max_tokens: int = 128
    centring: float = 0.5

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("layers", self.layers, low=0, whole=True)
        check_number("max_tokens", self.max_tokens, low=8, whole=True)
        check_number("centring", self.centring, low=0, high=1)

    def _pretrained(self) -> Pretrained:
        return Pretrained.named(self.network or self.default_network)

    def _build(self, state: State) -> Reader:
        with self._seeded() as processes:
            reader = Reader.loaded(
                Pretrained(*state["network"]), state["layers"], state["max_tokens"], processes.device
            )
        set_weights(reader.top.encoder, state["encoder"])
        return reader

    def _encoder_rate(self, reader: Reader) -> float:
        return self.learning_rate or RATE_BY_WIDTH / reader.top.encoder.config.hidden_size

    def _offset(self, material: Material, vectors: Callable[[list[Any]], Tensor], seed: int) -> Array:
        """What `centring` takes off each vector."""
        if not (material.target and self.centring):
            return np.zeros(1, dtype=np.float32)
        rng = np.random.default_rng(seed)
        source, target = (
            to_numpy(vectors([side[at] for at in at_most(CENTRED_EXAMPLES, len(side), rng)]).mean(0))
            for side in (material.source, material.target)
        )
        return (target - source) * float(min(self.strength * self.centring, 1))
