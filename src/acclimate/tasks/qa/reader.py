"""A network that marks an answer's first and last token, in overlapping windows of a passage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from acclimate.core.backend import F, torch
from acclimate.core.errors import InputError
from acclimate.core.progress import announce
from acclimate.core.types import Array, Tensor
from acclimate.deep.trainer import evaluating
from acclimate.encode.pretrained import Pretrained
from acclimate.tasks.language import TopLayers, most_tokens, tokenizer_of
from acclimate.tasks.qa.examples import Answer, Example

#: A window shares one part in this many with the one before it, and a question takes up one part in this many at most.
OVERLAP_PARTS, QUESTION_PARTS = 3, 6
TOKENISED_TOGETHER, READ_TOGETHER = 256, 64


@dataclass(frozen=True, slots=True)
class Window:
    """A question and a stretch of its passage, as tokens. Position 0 stands for "no answer here"."""

    example: int
    ids: Array
    types: Array | None
    #: The position of the passage's first token, and the characters that each of its tokens covers.
    first: int
    offsets: Array
    #: The positions of the answer's first and last token.
    label: tuple[int, int]


class Reader:
    def __init__(self, network: Pretrained, layers: int, window: int, device: Any) -> None:
        self.tokenizer, config = tokenizer_of(network), network.config()
        if config.is_encoder_decoder:
            raise InputError(f"The network {network.name} is no text encoder, such as BERT or RoBERTa.")
        self.window, self.device = most_tokens(self.tokenizer, config, window), device
        self.model, lacking = network.model("AutoModelForQuestionAnswering", config=config)
        if not hasattr(self.model, "qa_outputs"):
            raise InputError(f"The network {network.name} marks answers in a way of its own, which is not supported.")
        self.head, self.is_new = self.model.qa_outputs, any(name.startswith("qa_outputs") for name in lacking)
        self._top = TopLayers(self.model.to(device).base_model, layers, network)

    def windows(self, examples: Sequence[Example]) -> list[Window]:
        """Each example's in turn. Together they cover its whole passage."""
        windows = []
        for start in range(0, len(examples), TOKENISED_TOGETHER):
            some = examples[start : start + TOKENISED_TOGETHER]
            encoded = self.tokenizer(
                self._shortened([each.question for each in some]),
                [each.context for each in some],
                truncation="only_second",
                max_length=self.window,
                stride=self.window // OVERLAP_PARTS,
                return_overflowing_tokens=True,
            )
            for at, tokens in zip(encoded["overflow_to_sample_mapping"], encoded.encodings, strict=True):
                inside = [position for position, side in enumerate(tokens.sequence_ids) if side == 1]
                offsets, first = np.array(tokens.offsets, np.int32)[inside], inside[0] if inside else 1
                types = np.array(tokens.type_ids, np.int8) if "token_type_ids" in encoded else None
                label = _label(offsets, first, some[at])
                windows.append(Window(start + at, np.array(tokens.ids, np.int32), types, first, offsets, label))
        return windows

    def _shortened(self, questions: list[str]) -> list[str]:
        most = self.window // QUESTION_PARTS
        encoded = self.tokenizer(questions, add_special_tokens=False, verbose=False).encodings
        return [
            question[: tokens.offsets[most - 1][1]] if len(tokens) > most else question
            for question, tokens in zip(questions, encoded, strict=True)
        ]

    def states(self, windows: Sequence[Window], *, keep: bool = True) -> tuple[Tensor, Tensor]:
        """Each token's last state, and which positions are real."""
        types = [window.types for window in windows if window.types is not None]
        return self._top([window.ids for window in windows], types or None, keep=keep)

    def logits(self, states: Tensor, windows: Sequence[Window]) -> Tensor:
        """As (window, position, start or end). Only the passage and position 0 can be chosen."""
        allowed = np.zeros(states.shape[:2], dtype=bool)
        for row, window in zip(allowed, windows, strict=True):
            row[0] = row[window.first : window.first + len(window.offsets)] = True
        return self.head(states).masked_fill(~torch.as_tensor(allowed, device=self.device)[..., None], -torch.inf)

    def loss(self, states: Tensor, windows: Sequence[Window]) -> Tensor:
        labels = torch.tensor([window.label for window in windows], device=self.device)
        return F.cross_entropy(self.logits(states, windows), labels)

    def _read(self, windows: Sequence[Window], stage: str, *, keep: bool) -> Iterator[tuple[Window, Array]]:
        """Each window with its logits, the longest first."""
        windows = sorted(windows, key=lambda window: -len(window.ids))
        for done in range(0, len(windows), READ_TOGETHER):
            announce(stage, done, len(windows))
            some = windows[done : done + READ_TOGETHER]
            with evaluating(self.model):
                logits = self.logits(self.states(some, keep=keep)[0], some).cpu().numpy()
            yield from zip(some, logits, strict=True)

    def confidence(self, examples: Sequence[Example]) -> float:
        """The mean, over the questions, of the likeliest start's probability times the likeliest end's."""
        best = np.zeros(len(examples))
        for window, logits in self._read(self.windows(examples), "Trying the network as it is", keep=True):
            best[window.example] = max(best[window.example], softmax(logits, axis=0)[1:].max(axis=0).prod())
        return float(best.mean())

    def answers(self, examples: Sequence[Example], longest: int, *, abstains: bool) -> list[Answer]:
        """The best span of any window. If it `abstains`, none where every window likes "no answer" better."""
        answers = [Answer()] * len(examples)
        best, against = np.full(len(examples), -np.inf), np.full(len(examples), np.inf)
        for window, own in self._read(self.windows(examples), "Answering", keep=False):
            at = window.example
            against[at] = min(against[at], own[0].sum())
            if len(window.offsets):
                score, first, last = best_span(own[window.first :][: len(window.offsets)], longest)
                if score > best[at]:
                    characters = int(window.offsets[first, 0]), int(window.offsets[last, 1])
                    best[at], answers[at] = score, Answer.cut_from(examples[at].context, *characters)
        return [Answer() if abstains and none else each for each, none in zip(answers, against > best, strict=True)]


def best_span(logits: Array, longest: int) -> tuple[float, int, int]:
    """The highest sum of a start's and an end's logit, with the end not before the start, and those two positions."""
    longest = min(longest, len(logits))
    ends = np.pad(logits[:, 1], (0, longest - 1), constant_values=-np.inf)
    scores = logits[:, :1] + np.lib.stride_tricks.sliding_window_view(ends, longest)
    first, further = divmod(int(scores.argmax()), longest)
    return float(scores[first, further]), first, first + further


def _label(offsets: Array, first: int, example: Example) -> tuple[int, int]:
    """The first gold answer that lies wholly in the window."""
    for answer in example.answers or ():
        start, end = answer.span
        covered = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end))
        if len(covered) and offsets[0, 0] <= start and end <= offsets[-1, 1]:
            return first + int(covered[0]), first + int(covered[-1])
    return 0, 0
