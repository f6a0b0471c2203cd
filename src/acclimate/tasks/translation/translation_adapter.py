"""Fine-tuning a translator for a domain: mixed fine-tuning, a domain tag and data selection."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Array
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
from acclimate.tasks.language import Place, Tokens, checked_texts, place_in
from acclimate.tasks.trained import TrainedTask, set_weights, weights_of
from acclimate.tasks.translation.files import TranslationFiles, checked_pairs
from acclimate.tasks.translation.metrics import translation_scores
from acclimate.tasks.translation.prompt import language_pair, prompt_for
from acclimate.tasks.translation.selection import selected
from acclimate.tasks.translation.seq2seq import RELATIVE_RATE, Seq2Seq

NETWORK, EPOCHS, BATCH_SIZE = "google-t5/t5-small", 2, 16
#: How many times as often a selected pair is drawn as another, at a strength of 1.
SELECTED_WEIGHT = 10
#: One in-domain pair in this many judges the training, if that makes between these numbers of them.
JUDGING_EVERY, FEWEST_JUDGING, MOST_JUDGING = 10, 5, 200
#: The shares of translations with a character that the network cannot write, to be told of and to be refused.
SOME_UNKNOWN, MOSTLY_UNKNOWN = 0.01, 0.9
#: The domain classifier is new, so its weights have no size to go by.
CLASSIFIER_SCALE = 0.3


@dataclass(frozen=True)
class Corpus:
    """One domain's sentences as tokens. `outputs` is by position, for those that have a translation."""

    inputs: Tokens = ()
    outputs: dict[int, Array] = field(default_factory=dict)
    #: The tokens at the start of each input that are the prompt's.
    prompt_tokens: int = 0

    @property
    def sentences(self) -> Tokens:
        return [row[self.prompt_tokens : -1] for row in self.inputs]

    @property
    def pairs(self) -> Array:
        return np.array(list(self.outputs), dtype=int)


@settings
class TranslationAdapter(TrainedTask):
    """Fine-tunes a pretrained translator on general pairs, towards the domain of the target's sentences.

    - Mixed fine-tuning: a share `strength / (1 + strength)` of each batch is in-domain pairs, however few they are.
      A tenth of them is held out, and the weights with the least loss on those are kept.
    - Domain tag: a vector, learned from zero, marks in-domain input. The paper's tag is one more token. This one is
      added to every token, so that a pretrained network starts undisturbed.
    - Data selection: the general pairs whose sentences are most like the target's are drawn `1 + 9 * strength` times
      as often as the others. It is all that adapts when the target has no translations.

    Selection assumes that some general pairs resemble the domain, and gains nothing if none does. Fine-tuning on a
    narrow source can leave a network worse than it was, and any of it forgets: score `domain="general"` too.
    A step costs a pass forward and back, without dropout. The papers trained recurrent networks from nothing.
    Here pretraining stands for the first stage on general pairs, unless `general_first` asks for one.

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
    #: The share of the steps that come first, and have no in-domain pairs.
    general_first: float = 0.0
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
        check_number("general_first", self.general_first, low=0, high=0.99)
        check_number("beams", self.beams, low=1, high=64, whole=True)
        check_choice("tag", self.tag, (True, False))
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
        X, y, X_target = _column(X, "X"), _column(y, "y"), _column([] if X_target is None else X_target, "X_target")
        y_target = [None] * len(X_target) if y_target is None else _column(y_target, "y_target")
        places = _place(X, "X"), _place(X_target, "X_target")
        source, target = checked_pairs(X, y, places[0]), checked_pairs(X_target, y_target, places[1])
        if not any(source[1]):
            raise InputError("The source has no translations, and needs them.")
        names = [name if isinstance(name := getattr(side, "name", None), str) else None for side in (X, y)]
        _check_direction(X_target, names)
        network = Pretrained.named(self.network or NETWORK)
        languages = names if self.languages is None else language_pair(self.languages)
        prompt = prompt_for(network.config(), languages) if self.prompt is None else self.prompt
        prompt += " " * bool(prompt[-1:].strip())
        with self._seeded(seed) as processes:
            translator = Seq2Seq(network, self.trained_layers, processes.device)
            general = self._corpus(translator, prompt, *source, places[0], cut=True)
            in_domain = self._corpus(translator, prompt, *target, places[1], cut=False)
            self._tell(source, in_domain)
            self._learn(translator, general, in_domain if self.strength else Corpus(), processes, seed)
        weights = weights_of(translator.parts, trained_only=True)
        return {
            "network": tuple(network),
            "prompt": prompt,
            "names": tuple(names),
            "weights": {name: each for name, each in weights.items() if not name.startswith("classifier.")},
        }

    def _corpus(
        self,
        translator: Seq2Seq,
        prompt: str,
        texts: list[str],
        translations: list[str | None],
        place: Place,
        *,
        cut: bool,
    ) -> Corpus:
        """With `cut`, too long a sentence is left out. Otherwise it is refused, as it could not be predicted."""
        inputs = translator.tokens([prompt + text.strip() for text in texts])
        if not cut:
            _check_lengths(inputs, translator.most_tokens, place)
        given = [at for at, translation in enumerate(translations) if translation]
        outputs = dict(zip(given, translator.tokens(take(translations, given), outputs=True), strict=True))
        fitting = {at: row for at, row in outputs.items() if max(len(row), len(inputs[at])) <= translator.most_tokens}
        if outputs and not fitting:
            raise InputError(f"{place(given[0])}: every pair has over {translator.most_tokens} tokens. Split them up.")
        if left_out := len(outputs) - len(fitting):
            self.note(f"Pairs of over {translator.most_tokens} tokens were left out: {left_out:,} of {len(outputs):,}.")
        self._check_vocabulary(fitting, translator.tokenizer.unk_token_id, place)
        kept = [at for at, text in enumerate(texts) if (at in fitting if cut else text.strip())]
        outputs = {new: fitting[at] for new, at in enumerate(kept) if at in fitting}
        return Corpus(take(inputs, kept), outputs, len(translator.tokens([prompt.strip()])[0]) - 1)

    def _check_vocabulary(self, outputs: dict[int, Array], unknown: int | None, place: Place) -> None:
        lacking = [at for at, row in outputs.items() if unknown in row]
        if len(lacking) <= SOME_UNKNOWN * len(outputs):
            return
        finding = f"{len(lacking):,} of {len(outputs):,} translations have characters that the network cannot write"
        if len(lacking) > MOSTLY_UNKNOWN * len(outputs) and len(lacking) >= FEWEST_JUDGING:
            raise InputError(f"{place(lacking[0])}: {finding}. Choose a network that knows their language.")
        self.note(f"{finding}, so its own will lack those.")

    def _tell(self, source: tuple[list[str], list[str | None]], in_domain: Corpus) -> None:
        if bare := sum(bool(text.strip()) and not translation for text, translation in zip(*source, strict=True)):
            self.note(f"Source sentences with no translation were left out: {bare:,}.")
        if not in_domain.inputs:
            self.note("There are no target sentences, so the model was trained without adapting.")
        elif not self.strength:
            self.note("At strength 0 nothing of the target is used, its translations included.")
        elif not in_domain.outputs and self.selection < 1:
            self.note("No target translation was learned from, so the source pairs most like the target were favoured.")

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
            usual, wanted = Cycle(general.pairs, size - own, 0, weight), Cycle(pairs[: len(pairs) * bool(own)], own, 1)

            def losses(moment: Moment) -> Losses:
                rows = usual.at(moment)
                terms = {"translation": translation_loss(rows, wanted.at(moment))}
                if "classifier" in parts:
                    sides = take(general.inputs, rows[: size // 2]), take(in_domain.inputs, sentences.at(moment))
                    terms["domain"] = self._domain_loss(translator, *sides, moment.ramp)
                return terms

            return Stage(name, steps, [Phase(losses, [parts])], frozen=[parts])

        def judge() -> float:
            with evaluating(parts):
                return -float(translation_loss((), judging))

        first = int(self.general_first * steps) if own else 0
        self._train(
            parts,
            [stage("Training on general pairs", first, 0), stage("Training the translator", steps - first, own)],
            lambda moment: moment,
            processes,
            seed=seed,
            data=lambda: (general, in_domain),
            epoch_steps=max(math.ceil(steps / JUDGED_EPOCHS), 1),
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
        with torch.random.fork_rng([]):
            translator = Seq2Seq(Pretrained(*state["network"]), 0, Processes(self.device).device)
        set_weights(translator.parts, state["weights"])
        return translator

    def predict(self, X: Any, *, domain: Literal["target", "general"] = "target") -> list[str]:
        """A translation a sentence. `domain="general"` leaves the tag off, for sentences like the source's."""
        check_choice("domain", domain, ("target", "general"))
        self._check_settings()
        X, translator = _column(X, "X"), self.built
        _check_direction(X, self.state_["names"])
        texts = [text.strip() for text in checked_texts(X, _place(X, "X"), "sentence", may_be_empty=True)]
        rows = translator.tokens([self.state_["prompt"] + text for text in texts])
        _check_lengths(rows, translator.most_tokens, _place(X, "X"))
        filled = [row for row, text in zip(rows, texts, strict=True) if text]
        written = iter(translator.write(filled, "Translating", tagged=domain == "target", beams=self.beams))
        return [next(written) if text else "" for text in texts]

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        return {name: score for name, (score, _) in self._scores(y, predictions).items()}

    def signatures(self, y: Any) -> dict[str, str]:
        """sacreBLEU's signature of each metric on these references, to be quoted with its score."""
        return {name: signature for name, (_, signature) in self._scores(y, [""] * len(y)).items()}

    def _scores(self, y: Any, predictions: Any) -> dict[str, tuple[float, str]]:
        references = checked_texts(_column(y, "y"), place_in("y"), "translation", may_be_empty=True)
        if not (scored := [at for at, reference in enumerate(references) if reference.strip()]):
            raise InputError("y holds no translation to score against.")
        return translation_scores(take(predictions, scored), take(references, scored))


def in_domain_count(batch_size: int, strength: float) -> int:
    """How many of a batch's pairs are in-domain. Both domains keep one at least."""
    return min(max(round(batch_size * strength / (1 + strength)), 1), batch_size - 1)


def _column(cells: Any, name: str) -> Any:
    """Sentences from a sequence, or from a table of one column."""
    if isinstance(cells, str) or not hasattr(cells, "__len__"):
        raise InputError(f"{name} must be a list of sentences. Put a single one in a list.")
    if getattr(cells, "ndim", 1) == 1:
        return cells
    if cells.shape[1:] != (1,):
        raise InputError(f"{name} must be one column of sentences, but has the shape {cells.shape}.")
    return cells.iloc[:, 0] if hasattr(cells, "iloc") else cells[:, 0]


def _place(cells: Any, name: str) -> Place:
    """In the file, for sentences that came from one."""
    place = getattr(cells, "attrs", {}).get("place")
    return (lambda at: place(cells.index[at])) if place else place_in(name)


def _check_direction(X: Any, names: Sequence[str | None]) -> None:
    if names[1] and names[0] != names[1] == getattr(X, "name", None):
        raise InputError(f"These sentences are named {names[1]!r}, which is the language translated into, not from.")


def _check_lengths(rows: Tokens, most: int, place: Place) -> None:
    for at, row in enumerate(rows):
        if len(row) > most:
            raise InputError(f"{place(at)} has {len(row):,} tokens; the limit is {most}. Split it into sentences.")
