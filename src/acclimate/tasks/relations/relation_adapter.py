"""Domain-adversarial relation extraction."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_choice, check_number, to_numpy
from acclimate.core.errors import InputError, listed
from acclimate.core.facts import Facts
from acclimate.core.steps import Affine, Softmax
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.losses import adversarial_loss
from acclimate.deep.networks import discriminator
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.processes import Processes
from acclimate.deep.sampling import Cycle
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.checks import Place
from acclimate.tasks.classifying import LOOSENESS, ClassifyingTask, Material
from acclimate.tasks.encoder_task import EncoderTask, Reader
from acclimate.tasks.relations.files import RelationFiles
from acclimate.tasks.relations.metrics import is_no_relation, relation_scores
from acclimate.tasks.relations.pairs import Pair, guesses, pairs_of
from acclimate.tasks.relations.vectors import Spans, pair_vectors, tokenized

#: The width of the features that the classifier and the discriminator share, unless there are more classes.
WIDTH = 64
#: Over the frozen encoder: the passes, unless they make too few steps to converge; the batch; the learning rate.
EPOCHS, FEWEST_STEPS, BATCH_SIZE, RATE = 10, 200, 64, 0.01
#: Then with the encoder's top layers.
TUNING_EPOCHS, TUNING_BATCH_SIZE = 2, 16


@settings
class RelationAdapter(ClassifyingTask, EncoderTask):
    """Classify the relation of two spans from vectors that are moved towards the source's, or that hide the domain.

    A pair's vector joins the encoder's mean states over each span, the token before each and the tokens between them.
    A linear layer makes features of it, and the loss is `CE(source relations)`, in which relations count equally, as
    they do in macro F1. With `reversal`, the paper's `BCE(domain)` is added, whose gradient is reversed and ramped.

    It assumes that the domains word the same relations differently, and cannot learn one that the source barely has.
    Making the domains alike also forces the source's shares of the relations on the target, and real domains differ in
    those. So the default is only a light `centring`, which is no part of the paper. With `layers=0` it costs one pass
    of the encoder over each distinct text. The paper's encoder is convolutional and reads entity types; this one is a
    pretrained transformer, and needs none.

    `X` is a DataFrame, or a sequence of mappings or of `(text, head, tail)`. A span is its words, or `(start, end)`.

    reversal
        The reversed gradient's factor at `strength=1`. Try 0.1 where the relations' shares are known to be alike.
    markers
        Whether each span is wrapped in signs, so that the encoder sees which pair is meant. A text then passes it once
        for each of its pairs. None does so if any layer is trained.
    no_relation
        The label, if any, of unrelated pairs, which F1 leaves out. None takes the usual names, such as "no_relation".
    """

    facts = Facts(
        summary="Classifies pairs of spans by features that hide the domain",
        paper="Fu, Nguyen, Min and Grishman, IJCNLP 2017",
        shift="feature",
        tasks=("relations",),
    )
    files = RelationFiles()
    metric = "macro F1"

    layers: int = 0
    centring: float = 0.25
    reversal: float = 0.0
    markers: bool | None = None
    no_relation: Any = None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("reversal", self.reversal, low=0, high=1e30)
        check_choice("markers", self.markers, (None, True, False))

    def _checked(self, X: Any, name: str, place: Place) -> list[Pair]:
        return pairs_of(X, place)

    def _learn(self, material: Material, seed: int) -> State:
        unrelated = is_no_relation(material.classes.values, self.no_relation)
        if self.no_relation is not None and not unrelated.any():
            labels = listed(list(map(str, material.classes.values)))
            raise InputError(f"no_relation={self.no_relation!r} is no label: they are {labels}.")
        for sentence in guesses(material.source + material.target):
            self.note(sentence)
        markers = self.layers > 0 if self.markers is None else self.markers
        with self._seeded(seed) as processes:
            reader = Reader.loaded(self._pretrained(), self.layers, self.max_tokens, processes.device)
            pairs = tokenized(reader, material.labelled + (material.target if self.reversal else []), markers=markers)
            vectors = _read(reader, pairs, keep=True)
            weight = _class_weights(material.y, unrelated)
            head = self._train_on(reader, pairs, vectors, material.y, weight, processes, seed)
            offset = self._offset(material, lambda some: _read(reader, tokenized(reader, some, markers=markers)), seed)
        return {**reader.state(), "markers": markers, "head": head, "offset": offset}

    def _train_on(
        self,
        reader: Reader,
        pairs: list[Spans],
        vectors: Tensor,
        y: Array,
        weight: Array,
        processes: Processes,
        seed: int,
    ) -> Affine:
        """The labelled pairs come first, and the target's follow. The two linear layers are returned as one."""
        count, device = len(y), processes.device
        centre, spread = vectors[:count].mean(0), float(vectors[:count].var(0).sum().sqrt()) or 1.0
        width = max(WIDTH, len(weight))
        features, classifier = nn.Linear(len(centre), width, bias=False), nn.Linear(width, len(weight))
        judge = discriminator(width)
        heads = nn.ModuleList([features, classifier, judge]).to(device)
        model = nn.ModuleDict({"encoder": reader.top.encoder, "heads": heads})
        labels, weights = torch.as_tensor(y, device=device), torch.as_tensor(weight, dtype=torch.float32, device=device)

        def losses(vectors_of: Callable[[list[int]], Tensor], cycles: list[Cycle], moment: Moment) -> Losses:
            source, target = (cycle.at(moment).tolist() for cycle in cycles)
            found = features((vectors_of(source + target) - centre) / spread)
            each = F.cross_entropy(classifier(found[: len(source)]), labels[source], weights, reduction="none")
            # Logistic regression's penalty, on what the two layers do together.
            terms = {
                "relation": each.mean(),
                "penalty": _squared_product(classifier, features) / (2 * LOOSENESS * count),
            }
            if target:
                reversal = self.reversal * self.strength * moment.ramp
                terms["domain"] = adversarial_loss(judge, found[: len(source)], found[len(source) :], reversal)
            return terms

        def stage(name: str, vectors_of: Any, size: int, steps: int, updates: Module, rate: float = 1.0) -> Stage:
            cycles = [Cycle(np.arange(count), size, 0), Cycle(np.arange(count, len(pairs)), size, 1)]
            return Stage(name, steps, [Phase(partial(losses, vectors_of, cycles), [updates])], rate, frozen=[model])

        size = self.batch_size or BATCH_SIZE
        rate = RATE if self.layers else self.learning_rate or RATE
        steps = math.ceil(count / size)
        all_steps = self.epochs * steps if self.epochs and not self.layers else max(EPOCHS * steps, FEWEST_STEPS)
        stages = [stage("Learning the relations", lambda rows: vectors[rows], size, all_steps, heads)]
        if self.layers:
            size = self.batch_size or TUNING_BATCH_SIZE
            steps = math.ceil(count / size)

            def tuned(rows: list[int]) -> Tensor:
                return pair_vectors(reader, [pairs[at] for at in rows], keep=True)

            all_steps = (self.epochs or TUNING_EPOCHS) * steps
            stages.append(stage("Fine-tuning", tuned, size, all_steps, model, self._encoder_rate(reader) / rate))
        self._train(
            model,
            stages,
            processes,
            seed=seed,
            data=lambda: (pairs, y),
            epoch_steps=steps,
            learning_rate=rate,
        )
        both = (classifier.weight @ features.weight).T / spread
        return Affine(to_numpy(both).copy(), to_numpy(classifier.bias - centre @ both))

    def _probabilities(self, examples: list[Pair]) -> Array:
        state, reader = self.state_, self.built

        def probabilities(pairs: Any) -> Tensor:
            vectors = to_numpy(pair_vectors(reader, pairs, keep=False)).astype(np.float64)
            return torch.tensor(Softmax()(state["head"](vectors - state["offset"])))

        return to_numpy(_read(reader, tokenized(reader, examples, markers=state["markers"]), outputs=probabilities))

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        return relation_scores(*self._scored(y, predictions), self.no_relation)


def _read(reader: Reader, pairs: list[Spans], *, keep: bool = False, outputs: Any = None) -> Tensor:
    """In the order of their texts, so that a text's pairs share one pass."""
    order = sorted(range(len(pairs)), key=lambda at: pairs[at].tokens.tobytes())
    outputs = outputs or partial(pair_vectors, reader, keep=keep)
    return reader.read([pairs[at] for at in order], outputs, "Reading the pairs")[np.argsort(order).tolist()]


def _class_weights(y: Array, unrelated: Array) -> Array:
    """The relations share their total weight equally. Unrelated pairs keep theirs, or few would be called so."""
    counts = np.bincount(y)
    return np.where(unrelated, 1, counts[~unrelated].sum() / max((~unrelated).sum(), 1) / counts)


def _squared_product(second: Module, first: Module) -> Tensor:
    return (second.weight @ first.weight).square().sum()
