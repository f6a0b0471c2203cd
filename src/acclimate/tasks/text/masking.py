"""Masked-word training: hiding tokens, and guessing them with a network's own head."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from acclimate.core.backend import F, nn, torch
from acclimate.core.errors import InputError
from acclimate.core.types import Array, Module, Tensor
from acclimate.tasks.encoder_task import Reader

#: Of the tokens to be guessed, BERT masks this share, replaces this share at random, and leaves the rest.
MASKED, REPLACED = 0.8, 0.1


class MaskedWords:
    """The loss of guessing a `share` of some texts' tokens. The head is frozen, so that the encoder must learn.

    The head runs at the chosen positions only, and chooses among the tokens that `rows` hold, not its whole vocabulary.
    """

    def __init__(self, model: Module, reader: Reader, rows: Sequence[Array], share: float) -> None:
        self._model, self._reader, self._share = model, reader, share
        self._special = reader.tokenizer.all_special_ids
        self.vocabulary = np.setdiff1d(np.concatenate(rows), self._special)
        self._narrow_head()

    def hidden(self, row: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The row as the network is to see it, and the positions to be guessed: one at least, if it has a word."""
        words = np.flatnonzero(~np.isin(row, self._special))
        chosen = rng.permutation(words)[: max(1, round(self._share * len(words)))]
        luck, row = rng.random(len(chosen)), row.copy()
        row[chosen[luck < MASKED]] = self._reader.tokenizer.mask_token_id
        replaced = chosen[luck > 1 - REPLACED]
        row[replaced] = rng.choice(self.vocabulary, len(replaced))
        return row, chosen

    def loss(self, rows: Sequence[Array], rng: np.random.Generator) -> Tensor:
        shown, chosen = zip(*(self.hidden(row, rng) for row in rows), strict=True)
        states = self._reader.top.states(shown, keep=False)
        logits = self._logits(torch.cat([each[at.tolist()] for each, at in zip(states, chosen, strict=True)]))
        answers = self.vocabulary.searchsorted(np.concatenate([row[at] for row, at in zip(rows, chosen, strict=True)]))
        total = F.cross_entropy(logits, torch.as_tensor(answers, device=logits.device), reduction="sum")
        return total / max(len(answers), 1)

    def _logits(self, states: Tensor) -> Tensor:
        """Heads differ in name and form, so the whole model runs on one token, and its head is handed `states`."""

        def substitute(encoder: Module, inputs: Any, output: Any) -> None:
            output.last_hidden_state = states[None]

        with self._model.base_model.register_forward_hook(substitute):
            return self._model(input_ids=states.new_ones((1, 1), dtype=torch.long)).logits[0]

    def _narrow_head(self) -> None:
        last, kept = self._model.get_output_embeddings(), self.vocabulary.tolist()
        try:
            for name, values in list(last.named_parameters(recurse=False)):
                setattr(last, name, nn.Parameter(values.detach()[kept], requires_grad=False))
            if self._logits(last.weight.new_zeros(2, self._model.config.hidden_size)).shape != (2, len(kept)):
                raise RuntimeError("its outputs have another shape")
        except (AttributeError, IndexError, RuntimeError) as error:
            name = self._reader.network.name
            raise InputError(f"The masked-word head of {name} cannot be used ({error}). Set masking=0.") from error
