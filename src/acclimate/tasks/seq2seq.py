"""A pretrained text-to-text network: its tokens, its loss and its output. It translates, and it writes questions."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import islice
from typing import Any

import numpy as np

from acclimate.core.backend import F, nn, torch
from acclimate.core.errors import InputError
from acclimate.core.progress import announce
from acclimate.core.types import Module, Tensor
from acclimate.deep.trainer import evaluating
from acclimate.encode.pretrained import Pretrained
from acclimate.encode.tokens import GPU_FACTOR, by_length
from acclimate.tasks.language import (
    Tokens,
    mean_over,
    most_tokens,
    token_batch,
    tokenizer_of,
    train_only_top,
)

MOST_TOKENS = 512
#: An output ends at this multiple of its input's tokens plus a few, which stops one that repeats itself.
GROWTH, SPARE_TOKENS = 3, 10
#: Outputs written side by side on a CPU. Each new token reads all the weights, so a few would waste most of the time.
WRITTEN_TOGETHER = 64
#: A tensor of smaller weights than this, such as a bias of zeros, learns as if it had this size.
LEAST_SCALE = 1e-3
#: The share of its own size by which a weight moves in a step, at the most.
RELATIVE_RATE = 2e-3


class Seq2Seq:
    """`parts` holds all that is trained: the top `layers` of the encoder and the decoder, and the domain tag."""

    def __init__(self, network: Pretrained, layers: int | None, device: Any) -> None:
        config = network.config()
        if not config.is_encoder_decoder:
            raise InputError(f"The network {network.name} is no text-to-text network, such as T5 or BART.")
        self.tokenizer, self.device = tokenizer_of(network), device
        if hasattr(self.tokenizer, "tgt_lang"):
            raise InputError(
                f"The network {network.name} marks languages with tokens of its own. That is not supported."
            )
        self.most_tokens = most_tokens(self.tokenizer, config, MOST_TOKENS)
        self.model = network.model("AutoModelForSeq2SeqLM", config=config)[0].requires_grad_(False)
        for half in (self.model.get_encoder(), self.model.get_decoder()):
            train_only_top(half, sys.maxsize if layers is None else layers)
        self._embeddings = self.model.get_encoder().get_input_embeddings()
        tag = nn.Embedding.from_pretrained(torch.zeros(1, self._embeddings.weight.shape[1]), freeze=False)
        self.parts = nn.ModuleDict({"network": self.model, "tag": tag}).to(device)

    def tokens(self, texts: Sequence[str], *, outputs: bool = False) -> list[Any]:
        """Of any length: the caller refuses or cuts those past `most_tokens`."""
        rows: list[Any] = []
        for start in range(0, len(texts), 4096):
            given = {"text_target" if outputs else "text": list(texts[start : start + 4096])}
            rows += [np.array(row, np.int32) for row in self.tokenizer(**given, verbose=False)["input_ids"]]
        return rows

    def rates(self) -> dict[Module, float]:
        """Each layer's root mean square, so that one learning rate suits networks whose weights differ in size."""

        def scale(layer: Module) -> float:
            return max(float(layer.weight.detach().square().mean().sqrt()), LEAST_SCALE)

        layers = (layer for layer in self.model.modules() if getattr(layer, "weight", None) is not None)
        return {layer: scale(layer) for layer in layers} | {self.parts.tag: scale(self._embeddings)}

    def encoded(self, rows: Tokens, tagged: Sequence[bool]) -> tuple[Any, Tensor]:
        """The encoder's output, and which positions are real. The tag is added to each token of a tagged row."""
        ids, real = token_batch(rows, self.tokenizer.pad_token_id, self.device)
        tags = torch.tensor(tagged, device=self.device)[:, None, None] * self.parts.tag.weight
        hook = self._embeddings.register_forward_hook(lambda *call: call[-1] + tags) if any(tagged) else nullcontext()
        with hook:
            return self.model.get_encoder()(input_ids=ids, attention_mask=real.long()), real

    def pooled(self, rows: Tokens, tagged: Sequence[bool]) -> Tensor:
        encoded, real = self.encoded(rows, tagged)
        return mean_over(encoded.last_hidden_state, real)

    def loss(self, rows: Tokens, outputs: Tokens, tagged: Sequence[bool]) -> Tensor:
        """Cross-entropy a token. Padding does not count, nor does a token that the vocabulary lacks."""
        total, count = 0, 0
        # Each part of a batch adds a gradient of all the weights, which costs more than some padding does.
        for batch in by_length(list(map(len, outputs)), 2 if self.device.type == "cpu" else GPU_FACTOR):
            encoded, real = self.encoded([rows[at] for at in batch], [tagged[at] for at in batch])
            labels, counted = token_batch([outputs[at] for at in batch], self.tokenizer.pad_token_id, self.device)
            if self.tokenizer.unk_token_id is not None:
                counted &= labels != self.tokenizer.unk_token_id
            total, count = total + self._summed_loss(encoded, real, labels.long(), counted), count + int(counted.sum())
        return total / max(count, 1)

    def _summed_loss(self, encoded: Any, real: Tensor, labels: Tensor, counted: Tensor) -> Tensor:
        # The last layer is the largest by far, so it is given only the positions that count.
        with self.model.get_output_embeddings().register_forward_pre_hook(lambda layer, given: given[0][counted]):
            logits = self.model(
                encoder_outputs=encoded,
                attention_mask=real.long(),
                decoder_input_ids=self.model.prepare_decoder_input_ids_from_labels(labels),
                use_cache=False,
            ).logits
        return F.cross_entropy(logits, labels[counted], reduction="sum")

    def write(
        self, rows: Tokens, stage: str, *, tagged: bool = False, beams: int = 1, most: int = MOST_TOKENS
    ) -> list[str]:
        """An output a row, of `most` tokens at the most. Equal rows are run once, and rows of like length together."""
        keys = [np.asarray(row).tobytes() for row in rows]
        distinct = dict(zip(keys, rows, strict=True))
        waiting = iter(sorted(distinct, key=len, reverse=True))
        size = max(WRITTEN_TOGETHER * (1 if self.device.type == "cpu" else GPU_FACTOR) // beams, 1)
        written: dict[bytes, str] = {}
        with evaluating(self.parts):
            while batch := list(islice(waiting, size)):
                announce(stage, len(written), len(distinct))
                outputs = self._generated([distinct[key] for key in batch], tagged, beams, most)
                texts = self.tokenizer.batch_decode(
                    outputs, skip_special_tokens=True, clean_up_tokenization_spaces=False
                )
                written |= zip(batch, map(str.strip, texts), strict=True)
        return [written[key] for key in keys]

    def _generated(self, rows: Tokens, tagged: bool, beams: int, most: int) -> Tensor:
        encoded, real = self.encoded(rows, [tagged] * len(rows))
        limits = (GROWTH * real.sum(1) + SPARE_TOKENS).clamp(max=min(most, self.most_tokens - 1))
        limits, end = limits.repeat_interleave(beams), self.tokenizer.eos_token_id

        def ending_at_limits(so_far: Tensor, scores: Tensor) -> Tensor:
            """Each row has its own limit, so that its output does not depend on the others."""
            if (full := limits <= so_far.shape[1]).any():
                scores[full], scores[full, end] = -torch.inf, 0
            return scores

        self.model.generation_config.max_length = None
        return self.model.generate(
            encoder_outputs=encoded,
            attention_mask=real.long(),
            num_beams=beams,
            do_sample=False,
            max_new_tokens=int(limits.max()),
            logits_processor=[ending_at_limits],
        )
