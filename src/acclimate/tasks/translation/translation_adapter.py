"""Fine-tuning a translator for a domain: mixed fine-tuning, a domain tag and data selection."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from acclimate.core.backend import F
from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.deep.losses import domain_loss, reverse_gradient
from acclimate.deep.networks import discriminator
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.processes import Processes
from acclimate.deep.sampling import Cycle
from acclimate.deep.trainer import JUDGED_EPOCHS, evaluating
from acclimate.encode.pretrained import Pretrained
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.files import take
from acclimate.tasks.language import Tokens
from acclimate.tasks.seq2seq import RELATIVE_RATE, Seq2Seq
from acclimate.tasks.trained import TrainedTask, set_weights, weights_of
from acclimate.tasks.translation.corpus import Corpus, Pairs, checked_pairs, input_tokens
from acclimate.tasks.translation.files import TranslationFiles
from acclimate.tasks.translation.metrics import signatures, translation_scores
from acclimate.tasks.translation.prompt import language_pair, prompt_for
from acclimate.tasks.translation.selection import selected

NETWORK, EPOCHS, BATCH_SIZE = "google-t5/t5-small", 2, 16
#: How many times as often a selected pair is drawn as another, at a strength of 1.
SELECTED_WEIGHT = 10
#: One in-domain pair in this many judges the training, if that makes between these numbers of them.
JUDGING_EVERY, FEWEST_JUDGING, MOST_JUDGING = 10, 5, 200
#: The points of the loss curve, at most.
MOST_POINTS = 500
#: The domain classifier is new, so its weights have no size to go by.
CLASSIFIER_SCALE = 0.3


@settings
class TranslationAdapter(TrainedTask):
    """Fine-tunes a pretrained translator on general pairs, towards the domain of the target's sentences.

    - Mixed fine-tuning: after a stage on general pairs, a share `strength / (1 + strength)` of each batch is in-domain
      pairs. Of 50 or more a tenth is held out, and the weights with the least loss on those are kept.
    - Domain tag: a vector, learned from zero, marks in-domain input. The paper's tag is one more token. This one is
      added to every token, so that a pretrained network starts undisturbed.
    - Data selection: the general pairs whose sentences are most like the target's are drawn `1 + 9 * strength` times
      as often as the others. It is all that adapts when the target has no translations.

    Selection assumes that some general pairs resemble the domain, and gains nothing if none does. Fine-tuning on a
    narrow source can leave a network worse than it was, and any of it forgets: score `domain="source"` too.
    A step costs a pass forward and back, without dropout. The papers trained recurrent networks from nothing.
    Here the network is pretrained, so the first stage is only the steps that `repeats` leaves over.

    `X` and `X_target` are sentences, and `y` and `y_target` their translations. `learning_rate` is relative to the
    size of each layer's weights.
    """

    #: As "en-fr", to choose among the prompts in the network's config. By default, the names of `X` and `y`.
    languages: Any = None
    #: Put before each sentence, in place of the config's prompt.
    prompt: str | None = None
    #: The share of the general pairs that is selected. 1 treats all alike.
    selection: float = 0.25
    tag: bool = True
    #: A classifier of the domain on the encoder's mean state, which the encoder helps or fights (Britz et al., 2017).
    domain_classifier: Literal["cooperative", "adversarial"] | None = None
    #: The passes over the in-domain pairs at most, or a few would be learned by heart. They fill the last steps.
    repeats: int = 10
    #: The top layers of the encoder and of the decoder that are trained. None for all. Embeddings never are.
    trained_layers: int | None = None
    max_steps: int | None = None
    beams: int = 1

    facts = Facts(
        summary="Fine-tunes a translator on selected general pairs and a few in-domain ones",
        paper="Chu, Dabre and Kurohashi, ACL 2017",
        shift="any",
        tasks=("translation",),
    )
    files = TranslationFiles()
    metric = "BLEU"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("selection", self.selection, low=0, high=1, above=True)
        check_number("repeats", self.repeats, low=1, whole=True)
        check_number("beams", self.beams, low=1, high=64, whole=True)
        check_choice("domain_classifier", self.domain_classifier, (None, "cooperative", "adversarial"))
        for name, least in (("trained_layers", 1), ("max_steps", 0)):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low=least, whole=True)
        if self.batch_size is not None:
            check_number("batch_size", self.batch_size, low=2, whole=True)
        if self.languages is not None:
            language_pair(self.languages)
        if not isinstance(self.prompt, str | None):
            raise InputError(f"prompt must be text, not {self.prompt!r}.")

    def _fit(self, X: Any, y: Any, X_target: Any, y_target: Any, seed: int) -> State:
        source = checked_pairs(X, y)
        target = checked_pairs([] if X_target is None else X_target, y_target, "X_target")
        if not any(source.translations):
            raise InputError("The source has no translations, and needs them.")
        _check_direction(target, source.names)
        network = Pretrained.named(self.network or NETWORK)
        languages = source.names if self.languages is None else language_pair(self.languages)
        _check_direction(source, languages)
        prompt = prompt_for(network.config(), languages) if self.prompt is None else self.prompt
        prompt += " " * bool(prompt[-1:].strip())
        self._tell(source, target)
        with self._seeded(seed) as processes:
            translator = Seq2Seq(network, self.trained_layers, processes.device)
            general = Corpus.of(source, translator, prompt, self.note, is_target=False)
            in_domain = Corpus.of(target, translator, prompt, self.note, is_target=True)
            self._learn(translator, general, in_domain if self.strength else Corpus(), processes, seed)
        weights = weights_of(translator.parts, trained_only=True)
        return {
            "network": tuple(network),
            "prompt": prompt,
            "names": source.names,
            "weights": {name: each for name, each in weights.items() if not name.startswith("classifier.")},
        }

    def _tell(self, source: Pairs, target: Pairs) -> None:
        if bare := sum(map(bool, source.sentences)) - sum(map(bool, source.translations)):
            self.note(f"Source sentences with no translation were left out: {bare:,}.")
        if self._adapts(sum(map(bool, target.sentences))):
            if not any(target.translations) and self.selection < 1:
                self.note("With no target translations, the source pairs most like the target were favoured.")
        elif any(target.sentences):
            self.note("At strength 0 nothing of the target is used, its translations included.")

    def _learn(self, translator: Seq2Seq, general: Corpus, in_domain: Corpus, processes: Processes, seed: int) -> None:
        size, parts = self.batch_size or BATCH_SIZE, translator.parts
        pairs = np.random.default_rng(seed).permutation(in_domain.pairs)
        held = min(len(pairs) // JUDGING_EVERY, MOST_JUDGING)
        judging, pairs = np.split(pairs, [held if held >= FEWEST_JUDGING else 0])
        steps = math.ceil((self.epochs or EPOCHS) * (len(general.outputs) + len(pairs)) / size)
        steps = steps if self.max_steps is None else min(steps, self.max_steps)
        weight = np.ones(len(general.inputs))
        if in_domain.inputs:
            chosen = selected(general.sentences, in_domain.sentences, self.selection)
            weight += (SELECTED_WEIGHT - 1) * self.strength * chosen
        own = in_domain_count(size, self.strength) if len(pairs) else 0
        rates = translator.rates()
        if self.domain_classifier and in_domain.inputs:
            parts["classifier"] = discriminator(parts.tag.embedding_dim).to(processes.device)
            rates[parts.classifier] = CLASSIFIER_SCALE
        sentences = Cycle(np.arange(len(in_domain.inputs)), size // 2, 2)

        def translation_loss(usual: Any, wanted: Any) -> Any:
            inputs = take(general.inputs, usual) + take(in_domain.inputs, wanted)
            outputs = take(general.outputs, usual) + take(in_domain.outputs, wanted)
            return translator.loss(inputs, outputs, [False] * len(usual) + [bool(self.tag)] * len(wanted))

        def stage(name: str, steps: int, own: int) -> Stage:
            usual, wanted = Cycle(general.pairs, size - own, 0, weight), Cycle(pairs, own, 1)

            def losses(moment: Moment) -> Losses:
                rows = usual.at(moment).tolist()
                terms = {"translation": translation_loss(rows, wanted.at(moment) if own else ())}
                if "classifier" in parts:
                    sides = (
                        take(general.inputs, rows[: size // 2]),
                        take(in_domain.inputs, sentences.at(moment).tolist()),
                    )
                    terms["domain"] = self._domain_loss(translator, *sides, moment.ramp)
                return terms

            return Stage(name, steps, [Phase(losses, [parts])], frozen=[parts])

        def judge() -> float:
            with evaluating(parts):
                return -float(translation_loss((), judging))

        first = max(steps - math.ceil(self.repeats * len(pairs) / own), 0) if own else 0
        self._train(
            parts,
            [stage("Training on general pairs", first, 0), stage("Training the translator", steps - first, own)],
            processes,
            seed=seed,
            data=lambda: (general, in_domain),
            epoch_steps=max(math.ceil((steps - first) / JUDGED_EPOCHS), math.ceil(steps / MOST_POINTS), 1),
            learning_rate=self.learning_rate or RELATIVE_RATE,
            rates=rates,
            judge=judge if len(judging) else None,
        )

    def _domain_loss(self, translator: Seq2Seq, general: Tokens, in_domain: Tokens, ramp: float) -> Any:
        """The sentences have no tag here, which would give their domain away."""
        pooled = translator.pooled([*general, *in_domain], [False] * (len(general) + len(in_domain)))
        reversal = self.strength * ramp * (1 if self.domain_classifier == "adversarial" else -1)
        features = reverse_gradient(F.layer_norm(pooled, pooled.shape[1:]), reversal)
        return domain_loss(translator.parts.classifier(features), len(general))

    def _build(self, state: State) -> Seq2Seq:
        with self._seeded() as processes:
            translator = Seq2Seq(Pretrained(*state["network"]), 0, processes.device)
        set_weights(translator.parts, state["weights"])
        return translator

    def predict(self, X: Any, *, domain: str = "target") -> list[str]:
        """A translation a sentence. `domain="source"`, also called "general", leaves the tag off."""
        check_choice("domain", domain, ("target", "source", "general"))
        self._check_settings()
        pairs, translator = checked_pairs(X), self.built
        _check_direction(pairs, self.state_["names"])
        rows = input_tokens(translator, self.state_["prompt"], pairs)
        filled = [row for row, text in zip(rows, pairs.sentences, strict=True) if text]
        written = iter(translator.write(filled, "Translating", tagged=domain == "target", beams=self.beams))
        return [next(written) if text else "" for text in pairs.sentences]

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        scores = translation_scores(predictions, checked_pairs(X, y).translations)
        return {name: score for name, (score, _) in scores.items()}

    def signatures(self, y: Any) -> dict[str, str]:
        """sacreBLEU's signature of each metric on these references, to be quoted with its score."""
        return signatures(checked_pairs(y, name="y").sentences)


def in_domain_count(batch_size: int, strength: float) -> int:
    """How many of a batch's pairs are in-domain. Both domains keep one at least."""
    return min(max(round(batch_size * strength / (1 + strength)), 1), batch_size - 1)


def _check_direction(pairs: Pairs, names: Sequence[str | None]) -> None:
    start, end, own = (name and name.casefold() for name in (*names, pairs.names[0]))
    if end and start != end == own:
        raise InputError(
            f"The sentences are named {pairs.names[0]!r}, which is the language translated into, not from. "
            "In a file, name their column with --column text=NAME."
        )
