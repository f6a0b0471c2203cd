"""Extractive question answering in a new domain, after AdaMRC."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from acclimate.core.backend import nn
from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.deep.losses import adversarial_loss
from acclimate.deep.networks import discriminator
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.processes import Processes
from acclimate.deep.sampling import Cycle
from acclimate.encode.pretrained import Pretrained
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.files import take
from acclimate.tasks.language import mean_over
from acclimate.tasks.qa.examples import Answer, Example, checked_examples
from acclimate.tasks.qa.files import QAFiles
from acclimate.tasks.qa.held_out import Trial, head_start, split
from acclimate.tasks.qa.metrics import answer_scores
from acclimate.tasks.qa.questions import cloze_questions, generator_input, picked_answers
from acclimate.tasks.qa.reader import Reader, Window
from acclimate.tasks.seq2seq import RELATIVE_RATE, Seq2Seq
from acclimate.tasks.trained import TrainedTask, set_weights, weights_of

NETWORK = "distilbert/distilbert-base-cased-distilled-squad"
EPOCHS, BATCH_SIZE, LEARNING_RATE = 2, 16, 1e-4
#: The multiple of the learning rate for layers that start at random.
NEW_RATE = 10
#: What the discriminator's reversed gradient rises to, at a strength of 1.
REVERSAL = 0.1
#: A target answer counts as much as this many of the source's at most, or a few would be learned by heart.
MOST_WEIGHT = 10
#: The generator knows how to ask already, and needs only to pick up the source's manner.
GENERATOR_STEPS, QUESTION_TOKENS = 200, 32
#: Questions written for one passage, at most.
PER_PASSAGE = 4
#: The tokens that an answer may have, unless those learned from are often longer.
USUAL_LONGEST = 30


@settings
class QAAdapter(TrainedTask):
    """Fine-tunes a reader that marks answers in passages, while a discriminator aligns its source and target states.

    The loss is the cross-entropy of the answer's first and last token on the source, plus a discriminator's loss on
    the mean state of question and passage, whose gradient is reversed by `0.1 * strength`, ramped. Target passages
    that have no question get some written for them. Target answers, where some are known, are learned from.

    It assumes that the text differs, and that what counts as an answer does not. It cannot see that a domain's
    answers are longer, say: only target answers teach that. `generated_answers` helps where sentences are built
    differently, and does harm where the picked answers are unlike the real ones. The layers below `trained_layers`
    run once a window.

    More training can harm a network that answers already. So unless there are target answers to learn from, given or
    generated, it is kept as it was if training gains nothing clear on held-out source questions, or less than the
    network's own lead on the target, which is estimated from how much surer it is there.

    The paper's reader is recurrent, its generator is trained from nothing, and it picks named entities as answers.
    Here both networks are pretrained transformers, the answers are names, numbers and runs of uncommon words, and the
    questions are cloze questions unless a `generator` is named. People's questions are preferred to either, since the
    discriminator could otherwise learn who wrote a question instead of its domain.

    `X` holds pairs of a question and its context, or is a table with those columns. `X_target` may also hold passages
    alone. An answer is a text, a pair of it and its start, a SQuAD record, or a list of those: an empty list says
    that the passage holds no answer.
    """

    #: A text-to-text network to be fine-tuned on the source to write questions. None makes cloze questions.
    generator: Any = None
    #: The weight of the written questions' answers as labels. At 0, as in the paper, they only feed the discriminator.
    generated_answers: float = 0.0
    #: The share of the source's questions, up to 500, that judges whether training is kept. 0 keeps it regardless.
    hold_out: float = 0.2
    trained_layers: int = 2
    #: Tokens that are read at once, the question's included.
    window: int = 384
    max_steps: int | None = None

    facts = Facts(
        summary="Writes questions for target passages, and aligns a reader's two domains",
        paper="Wang, Gan, Liu, Liu, Gao and Wang, EMNLP 2019",
        shift="feature",
        tasks=("qa",),
    )
    files = QAFiles()
    metric = "F1"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("generated_answers", self.generated_answers, low=0, high=1e30)
        check_number("hold_out", self.hold_out, low=0, high=0.5)
        check_number("trained_layers", self.trained_layers, low=0, whole=True)
        check_number("window", self.window, low=24, whole=True)
        if self.max_steps is not None:
            check_number("max_steps", self.max_steps, low=0, whole=True)

    def _fit(self, X: Any, y: Any, X_target: Any, y_target: Any, seed: int) -> State:
        source = checked_examples(X, y)
        target = [] if X_target is None else checked_examples(X_target, y_target, name="X_target")
        if not any(example.answers for example in source):
            raise InputError("The source has no answers, and needs them.")
        if bare := sum(example.answers is None for example in source):
            self.note(f"Source examples with no answer given were left out: {bare:,}.")
        if target and not self.strength:
            self.note("At strength 0 nothing of the target is used, its answers included.")
        source, target = _labelled(source), target if self._adapts(len(target)) else []
        abstains = any(example.answers == () for example in source + target)
        network = Pretrained.named(self.network or NETWORK)
        with self._seeded(seed) as processes:
            reader = Reader(network, self.trained_layers, self.window, processes.device)
            if reader.is_new:
                self.note("The network is new to answering. It needs many examples, and more trained_layers.")
            is_judged = not (reader.is_new or _labelled(target) or (target and self.generated_answers))
            source, held = split(source, self.hold_out * (is_judged and self.max_steps != 0), seed)
            windows = {"source": reader.windows(source), "labelled": reader.windows(_labelled(target))}
            if not any(window.label[0] for window in windows["source"]):
                raise InputError(f"No source answer fits into a window of {reader.window} tokens. Raise window.")
            size = self.batch_size or BATCH_SIZE
            steps = self._capped(math.ceil((self.epochs or EPOCHS) * len(windows["source"]) / size))
            windows |= self._target_windows(reader, source, target, steps * size, processes, seed)
            lengths = [each.label[1] - each.label[0] + 1 for each in windows["source"] + windows["labelled"]]
            longest = max(USUAL_LONGEST, int(np.quantile(lengths, 0.99)))
            answer = partial(reader.answers, longest=longest, abstains=abstains)
            trial = Trial(answer, held, head_start(reader, source + held, target, seed)) if held else None
            self._learn(reader, windows, steps, processes, seed)
        weights = weights_of(reader.model, trained_only=True)
        if trial:
            is_better, sentence = trial.verdict()
            self.note(sentence)
            weights = weights if is_better else {}
        sizes = {"window": reader.window, "longest": longest}
        return {"network": tuple(network), **sizes, "abstains": abstains, "weights": weights}

    def _capped(self, steps: int) -> int:
        return steps if self.max_steps is None else min(steps, self.max_steps)

    def _target_windows(
        self, reader: Reader, source: list[Example], target: list[Example], most: int, processes: Processes, seed: int
    ) -> dict[str, list[Window]]:
        """Those for the discriminator, which prefers people's questions, and those whose answers were picked."""
        asked = [replace(example, answers=None) for example in target if example.question]
        have_questions = {example.context for example in asked}
        passages = [
            passage
            for passage in dict.fromkeys(example.context for example in target)
            if self.generated_answers or passage not in have_questions
        ]
        rng, answered = np.random.default_rng(seed), [example for example in source if example.answers]
        written = picked_answers(passages, min(most, PER_PASSAGE * len(passages)), rng)
        written = cloze_questions(written, answered, rng)
        if written and self.generator is not None:
            written = self._generated(written, answered, processes, seed)
        generated = reader.windows(written)
        unasked = [window for window in generated if written[window.example].context not in have_questions]
        if target and not asked:
            self.note(f"The target has passages alone, so {len(written):,} questions were written to adapt with.")
        return {"target": reader.windows(asked) + unasked, "generated": generated if self.generated_answers else []}

    def _generated(
        self, picked: list[Example], source: list[Example], processes: Processes, seed: int
    ) -> list[Example]:
        """The generator's questions in place of the cloze ones, wherever it writes any."""
        writer = Seq2Seq(Pretrained.named(self.generator), self.trained_layers, processes.device)

        def cut(texts: list[str], *, outputs: bool = False) -> list[Any]:
            return [row[: writer.most_tokens] for row in writer.tokens(texts, outputs=outputs)]

        inputs = cut(list(map(generator_input, source)))
        outputs = cut([example.question for example in source], outputs=True)
        cycle = Cycle(np.arange(len(source)), self.batch_size or BATCH_SIZE, 0)
        steps = self._capped(min(math.ceil(len(source) / cycle.size), GENERATOR_STEPS))

        def losses(moment: Moment) -> Losses:
            rows = cycle.at(moment).tolist()
            return {"questions": writer.loss(take(inputs, rows), take(outputs, rows), [False] * len(rows))}

        self._train(
            writer.parts,
            [Stage("Learning to write questions", steps, [Phase(losses, [writer.parts])], frozen=[writer.parts])],
            processes,
            seed=seed,
            data=lambda: (inputs, outputs),
            learning_rate=RELATIVE_RATE,
            rates=writer.rates(),
        )
        questions = writer.write(cut(list(map(generator_input, picked))), "Writing questions", most=QUESTION_TOKENS)
        return [replace(each, question=text or each.question) for each, text in zip(picked, questions, strict=True)]

    def _learn(
        self, reader: Reader, windows: dict[str, list[Window]], steps: int, processes: Processes, seed: int
    ) -> None:
        size = self.batch_size or BATCH_SIZE
        cycles = {
            name: Cycle(np.arange(len(own)), size if name == "source" else math.ceil(size / 2), stream)
            for stream, (name, own) in enumerate(windows.items())
            if own
        }
        weights = {"source": 1.0} | {
            name: self.strength * weight * min(MOST_WEIGHT * len(windows[name]) / len(windows["source"]), 1)
            for name, weight in (("labelled", 1), ("generated", self.generated_answers))
        }
        processes.seed(seed, 1)
        judge = discriminator(reader.head.in_features).to(processes.device)
        parts = nn.ModuleDict({"reader": reader.model, "discriminator": judge})

        def losses(moment: Moment) -> Losses:
            batch = {name: take(windows[name], cycle.at(moment).tolist()) for name, cycle in cycles.items()}
            states = {name: reader.states(own) for name, own in batch.items()}
            terms = {
                f"{name} answers": weight * reader.loss(states[name][0], batch[name])
                for name, weight in weights.items()
                if name in batch
            }
            if "target" in batch:
                pooled = mean_over(*states["source"]), mean_over(*states["target"])
                terms["domain"] = adversarial_loss(judge, *pooled, REVERSAL * self.strength * moment.ramp)
            return terms

        self._train(
            parts,
            [Stage("Training the reader", steps, [Phase(losses, [parts])])],
            processes,
            seed=seed,
            data=lambda: {name: [(each.ids, each.label) for each in own] for name, own in windows.items()},
            learning_rate=self.learning_rate or LEARNING_RATE,
            rates={judge: NEW_RATE, reader.head: NEW_RATE if reader.is_new else 1},
        )

    def _build(self, state: State) -> Reader:
        with self._seeded() as processes:
            reader = Reader(Pretrained(*state["network"]), self.trained_layers, state["window"], processes.device)
        set_weights(reader.model, state["weights"])
        return reader

    def predict(self, X: Any) -> list[Answer]:
        """Each question's answer: a string, with its position in the passage as `start`. Empty where there is none."""
        reader, examples = self.built, checked_examples(X)
        asked = [example for example in examples if example.question]
        answers = iter(reader.answers(asked, self.state_["longest"], abstains=self.state_["abstains"]))
        return [next(answers) if example.question else Answer() for example in examples]

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        golds = [example.answers for example in checked_examples(X, y)]
        if not (scored := [at for at, gold in enumerate(golds) if gold is not None]):
            raise InputError("y holds no answer to score against.")
        return answer_scores(take(predictions, scored), take(golds, scored))


def _labelled(examples: Sequence[Example]) -> list[Example]:
    return [example for example in examples if example.answers is not None]
