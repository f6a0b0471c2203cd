"""What the language tasks share: tokenizers, batches of tokens, and a transformer whose lower layers are frozen."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.errors import InputError
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.trainer import evaluating
from acclimate.encode.pretrained import Pretrained
from acclimate.encode.tokens import GPU_FACTOR, by_length, padded

#: A row of token numbers a text.
Tokens: TypeAlias = Sequence[Sequence[int] | Array]

#: What the frozen layers gave is kept up to this size, and the rest is worked out again whenever it is needed.
KEPT_BYTES = 2**31


def tokenizer_of(network: Pretrained) -> Any:
    """One that gives each token's offsets."""
    tokenizer = network.tokenizer()
    # With no files of its own, transformers makes one up that knows only the special tokens.
    if not getattr(tokenizer, "is_fast", False) or len(tokenizer) <= len(set(tokenizer.all_special_ids)):
        raise InputError(f"The network {network.name} has no tokenizer that can be used. Save one in its folder.")
    return tokenizer


def most_tokens(tokenizer: Any, config: Any, wanted: int) -> int:
    """`wanted`, or fewer if the network reads no more."""
    return int(min(wanted, tokenizer.model_max_length, getattr(config, "max_position_embeddings", None) or wanted))


def length_batches(rows: Tokens, device: Any) -> Iterator[list[int]]:
    """Every position once, in batches of like length and of a size that suits the device."""
    return by_length(list(map(len, rows)), 1 if device.type == "cpu" else GPU_FACTOR)


def token_batch(rows: Tokens, fill: int, device: Any) -> tuple[Tensor, Tensor]:
    """The rows filled out on the right, and which of the positions are real."""
    lengths = np.array(list(map(len, rows)))
    real = np.arange(lengths.max()) < lengths[:, None]
    return torch.as_tensor(padded(rows, fill), device=device), torch.as_tensor(real, device=device)


def mean_over(states: Tensor, chosen: Tensor) -> Tensor:
    """Each row's mean state at the chosen positions, or zeros if it has none."""
    shares = chosen.to(states.dtype) / chosen.sum(1, keepdim=True).clamp(min=1)
    return (shares[:, None] @ states)[:, 0]


def layer_stack(model: Module) -> Module:
    """The list of layers of an encoder or a decoder."""
    stacks = [module for module in model.modules() if isinstance(module, nn.ModuleList) and len(module)]
    if not stacks:
        raise InputError(f"The network, a {type(model).__name__}, has no stack of layers to train.")
    return max(stacks, key=lambda stack: sum(values.numel() for values in stack.parameters()))


def train_only_top(model: Module, layers: int) -> int:
    """Freeze the embeddings and all but the top `layers`, and count the layers frozen."""
    stack = layer_stack(model)
    frozen = max(len(stack) - layers, 0)
    model.requires_grad_(False)
    stack[frozen:].requires_grad_(True)
    return frozen


@dataclass
class _Kept:
    states: dict[tuple[Any, ...], Tensor] = field(default_factory=dict)
    size: int = 0


_shared: ContextVar[_Kept | None] = ContextVar("shared", default=None)


@contextmanager
def sharing_frozen_states() -> Iterator[None]:
    """Within this, a text passes a network's frozen layers once, however many models are fitted and asked."""
    token = _shared.set(_Kept())
    try:
        yield
    finally:
        _shared.reset(token)


class _ReachedError(Exception):
    """Ends a pass at the first trained layer, and carries what that was given."""


class TopLayers:
    """Runs an encoder, such as a task model's `base_model`, of which only the top `layers` are trained.

    The frozen layers run without dropout, and once a text. Move the encoder to its device first. This is no module:
    give the trainer the encoder itself.
    """

    def __init__(self, encoder: Module, layers: int, network: Pretrained) -> None:
        if encoder.config.is_encoder_decoder or encoder.main_input_name != "input_ids":
            raise InputError(f"The network {network.name} is no text encoder, such as BERT or RoBERTa.")
        self.encoder, self.device, self._stack = encoder, encoder.device, layer_stack(encoder)
        self._fill = getattr(encoder.config, "pad_token_id", None) or 0
        self._frozen = train_only_top(encoder, layers)
        if not self._can_be_cut():
            self._frozen = 0
        self._own, self._key = _Kept(), (network.revision, self._frozen)

    def __call__(self, rows: Tokens, types: Tokens | None = None, *, keep: bool = True) -> tuple[Tensor, Tensor]:
        """The last states, as (row, position, width) with zeros for padding, and which positions are real.

        `types` are token type numbers. Rows that will not come again, such as masked ones, need no `keep`.
        """
        states = self.states(rows, types, keep=keep)
        return nn.utils.rnn.pad_sequence(states, batch_first=True), token_batch(rows, self._fill, self.device)[1]

    def states(self, rows: Tokens, types: Tokens | None = None, *, keep: bool = True) -> list[Tensor]:
        """As a call gives them, but each row's apart. Equal rows are run once, and rows of like length together."""
        keys = [(*self._key, _bytes(row), types and _bytes(types[at])) for at, row in enumerate(rows)]
        distinct = dict(zip(keys, range(len(rows)), strict=True))

        def through(run: Callable[..., Tensor], wanted: list[Any], lower: dict[Any, Tensor]) -> dict[Any, Tensor]:
            found: dict[Any, Tensor] = {}
            for batch in length_batches([rows[distinct[key]] for key in wanted], self.device):
                chosen = [distinct[wanted[at]] for at in batch]
                inputs = self._inputs([rows[at] for at in chosen], types and [types[at] for at in chosen])
                given = [nn.utils.rnn.pad_sequence([lower[keys[at]] for at in chosen], True)] if lower else []
                outputs = run(inputs, *given).unbind()
                found |= {keys[at]: each[: len(rows[at])] for at, each in zip(chosen, outputs, strict=True)}
            return found

        if not self._frozen:
            found = through(self._whole, list(distinct), {})
            return [found[key] for key in keys]
        kept = _shared.get() or self._own
        found = through(self._lower, [key for key in distinct if key not in kept.states], {})
        for key, states in found.items():
            if (keep or kept is not self._own) and kept.size + states.nbytes <= KEPT_BYTES:
                kept.states[key], kept.size = states.to("cpu", copy=True), kept.size + states.nbytes
        found |= {key: kept.states[key].to(self.device) for key in distinct if key not in found}
        if self._frozen < len(self._stack):
            found = through(self._upper, list(distinct), found)
        return [found[key] for key in keys]

    def _inputs(self, rows: Tokens, types: Tokens | None) -> dict[str, Tensor]:
        ids, real = token_batch(rows, self._fill, self.device)
        inputs = {"input_ids": ids, "attention_mask": real.long()}
        return inputs | ({"token_type_ids": token_batch(types, 0, self.device)[0]} if types else {})

    def _whole(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.encoder(**inputs).last_hidden_state

    def _lower(self, inputs: dict[str, Tensor]) -> Tensor:
        def stop(layer: Module, arguments: tuple[Any, ...]) -> None:
            raise _ReachedError(arguments[0])

        with evaluating(self.encoder):
            if self._frozen == len(self._stack):
                return self._whole(inputs)
            try:
                with self._stack[self._frozen].register_forward_pre_hook(stop):
                    return self._whole(inputs)
            except _ReachedError as reached:
                return reached.args[0]

    def _upper(self, inputs: dict[str, Tensor], lower: Tensor) -> Tensor:
        """The encoder's own code makes the masks, but runs only the top layers, which start from `lower`."""
        layers = self._stack._modules
        self._stack._modules = self._stack[self._frozen :]._modules
        try:
            with self._stack[0].register_forward_pre_hook(lambda layer, arguments: (lower, *arguments[1:])):
                return self._whole(inputs)
        finally:
            self._stack._modules = layers

    def _can_be_cut(self) -> bool:
        """Some designs pass more than the states from layer to layer. They are run whole."""
        if self._frozen in (0, len(self._stack)):
            return True
        inputs = self._inputs([[4, 3, 2, 3], [3, 4]], None)
        with evaluating(self.encoder), suppress(RuntimeError, TypeError, LookupError):
            return bool(torch.allclose(self._upper(inputs, self._lower(inputs)), self._whole(inputs), atol=1e-5))
        return False


def _bytes(row: Sequence[int] | Array) -> bytes:
    return np.asarray(row, dtype=np.int32).tobytes()
