"""Masked-word training on the target while fine-tuning."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_number, to_numpy
from acclimate.core.facts import Facts
from acclimate.core.steps import Affine, Softmax
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.processes import Processes
from acclimate.deep.sampling import Cycle
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.classifying import Material, logistic_weights
from acclimate.tasks.encoder_task import EncoderTask, Reader
from acclimate.tasks.text.base import TextClassifier
from acclimate.tasks.text.masking import MaskedWords

EPOCHS, BATCH_SIZE = 2, 16
#: The share of a long text's tokens that come from its start. The rest are its end, where a verdict often stands.
FROM_THE_START = 0.5


@settings
class AdaptivePretraining(TextClassifier, EncoderTask):
    """Fine-tune an encoder on the source's labels while it guesses masked words in the target's texts.

    The loss is `CE(source labels) + strength * CE(masked target tokens)`, with a linear head on a text's mean state.
    It assumes that the domains differ in their words and not in their class shares, and needs much target text to
    gain much. A step costs about three times a step of fine-tuning, since a masked text passes the frozen layers anew.

    The paper trains all of BERT, and on masked target words alone first. Here only the top `layers` are trained, the
    head starts as a logistic regression on the untuned encoder, there is no dropout, and a token is guessed among
    those that the target uses. `centring=0` leaves out the one addition.

    masking
        The share of a target text's tokens that are guessed.
    """

    facts = Facts(
        summary="Guesses masked words in the target while fine-tuning on the source",
        paper="Karouzos, Paraskevopoulos and Potamianos, NAACL 2021",
        shift="feature",
        tasks=("text",),
    )

    masking: float = 0.15

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("masking", self.masking, low=0, high=1)

    def _learn(self, material: Material, seed: int) -> State:
        with self._seeded(seed) as processes:
            reader, guesser = self._load(processes.device, masks=bool(material.target and self.masking))
            labelled, target = _tokens(reader, material.labelled), _tokens(reader, material.target)
            head = _probe(to_numpy(_read(reader, labelled, keep=True)), material.y)
            if self.layers:
                words = guesser and MaskedWords(guesser, reader, target, self.masking)
                head = self._fine_tune(reader, head, words, labelled, material.y, target, processes, seed)
            offset = self._offset(material, lambda texts: _read(reader, _tokens(reader, texts)), seed)
        return {**reader.state(), "head": head, "offset": offset}

    def _load(self, device: Any, *, masks: bool) -> tuple[Reader, Module | None]:
        """The encoder, and the whole masked-word model of which it is a part, if that is wanted and can be had."""
        network = self._pretrained()
        if masks and not self.layers:
            self.note("No words were masked: with layers=0 the encoder is not trained.")
        elif masks:
            model, lacking = network.model("AutoModelForMaskedLM")
            reader = Reader.of(network, model.to(device).requires_grad_(False).base_model, self.layers, self.max_tokens)
            if not lacking and reader.tokenizer.mask_token_id is not None:
                return reader, model
            self.note("No words were masked: this network was saved without the head that guesses them.")
        return Reader.loaded(network, self.layers, self.max_tokens, device), None

    def _fine_tune(
        self,
        reader: Reader,
        start: Affine,
        words: MaskedWords | None,
        labelled: list[Array],
        y: Array,
        target: list[Array],
        processes: Processes,
        seed: int,
    ) -> Affine:
        head = nn.Linear(*start.weights.shape)
        head.load_state_dict({"weight": torch.tensor(start.weights.T), "bias": torch.tensor(start.bias)})
        model = nn.ModuleDict({"encoder": reader.top.encoder, "head": head}).to(processes.device)
        size = self.batch_size or BATCH_SIZE
        sources, targets = Cycle(np.arange(len(labelled)), size, 0), Cycle(np.arange(len(target)), size, 1)

        def losses(moment: Moment) -> Losses:
            rows = sources.at(moment)
            logits = head(_mean_states(reader, [labelled[at] for at in rows], keep=True))
            terms = {"label": F.cross_entropy(logits, torch.as_tensor(y[rows], device=processes.device))}
            if words:
                texts = [target[at] for at in targets.at(moment)]
                terms["masked words"] = self.strength * words.loss(texts, moment.rng)
            return terms

        steps = math.ceil(len(labelled) / size)
        stage = Stage("Fine-tuning", (self.epochs or EPOCHS) * steps, [Phase(losses, [model])], frozen=[model])
        self._train(
            model,
            [stage],
            processes,
            seed=seed,
            data=lambda: (labelled, y, target),
            epoch_steps=steps,
            learning_rate=self._encoder_rate(reader),
        )
        return Affine(to_numpy(head.weight).T.copy(), to_numpy(head.bias))

    def _probabilities(self, examples: list[str]) -> Array:
        vectors = to_numpy(_read(self.built, _tokens(self.built, examples))).astype(np.float64)
        return Softmax()(self.state_["head"](vectors - self.state_["offset"]))


def _tokens(reader: Reader, texts: Sequence[str]) -> list[Array]:
    """A text that is too long loses its middle."""
    first = int(FROM_THE_START * reader.max_tokens)
    rows = []
    for start in range(0, len(texts), 1000):
        for ids in reader.tokenizer(texts[start : start + 1000], verbose=False)["input_ids"]:
            rows.append(np.array(ids[:first] + ids[first:][first - reader.max_tokens :] or [0]))
    return rows


def _mean_states(reader: Reader, rows: Sequence[Array], *, keep: bool) -> Tensor:
    return torch.stack([states.mean(0) for states in reader.top.states(rows, keep=keep)])


def _read(reader: Reader, rows: Sequence[Array], *, keep: bool = False) -> Tensor:
    return reader.read(rows, partial(_mean_states, reader, keep=keep), "Reading the texts")


def _probe(vectors: Array, y: Array) -> Affine:
    """A head that fits the encoder as it is. A random one would first spoil what pretraining taught."""
    centre, spread = vectors.mean(axis=0), np.sqrt(vectors.var(axis=0).sum()) or 1
    weights, bias = logistic_weights((vectors - centre) / spread, y)
    return Affine((weights / spread).astype(np.float32), (bias - centre @ weights / spread).astype(np.float32))
