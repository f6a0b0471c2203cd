"""Whether training improved a network that could answer already, judged without any answer of the target."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from acclimate.core.problem import at_most
from acclimate.core.types import Array
from acclimate.tasks.files import take
from acclimate.tasks.gain import is_clear
from acclimate.tasks.qa.examples import Example
from acclimate.tasks.qa.metrics import answer_scores
from acclimate.tasks.qa.reader import Reader

#: Fewer questions than the first tell nothing, and more than the second tell little more.
FEWEST, MOST = 10, 500
#: Training moves a reader away from every other domain, so a smaller gain in F1 on the source is not worth having.
LEAST_GAIN = 0.05


def split(source: list[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """What to train on, and whole passages with about that `share` of the questions, unless those are too few."""
    passages = _passage_numbers(source)
    ranks = np.random.default_rng(seed).permutation(passages.max() + 1)[passages]
    is_held = np.bincount(ranks).cumsum()[ranks] <= min(share * len(source), MOST)
    rest, held = (take(source, np.flatnonzero(side).tolist()) for side in (~is_held, is_held))
    return (rest, held) if len(held) >= FEWEST and any(each.answers for each in rest) else (source, [])


def head_start(reader: Reader, source: list[Example], target: list[Example], seed: int) -> float:
    """How much surer the reader is of the target's questions than of the source's, which is about its lead in F1."""
    if not (asked := [example for example in target if example.question]):
        return 0.0
    rng = np.random.default_rng(seed)
    own, theirs = (reader.confidence(take(side, at_most(MOST, len(side), rng).tolist())) for side in (source, asked))
    return max(theirs - own, 0.0)


class Trial:
    """Made before training. The trained reader must beat the first one's F1 on `held`, plus its `lead` on the target.

    A reader seldom does better on the target than on the domain that it was trained on. So if it is not clearly
    above that bar, the target is better served by the network as it was.
    """

    def __init__(self, answer: Callable[[list[Example]], Sequence[str]], held: list[Example], lead: float) -> None:
        self._answer, self._held, self._lead = answer, held, lead
        self._before = self._scores()

    def _scores(self) -> Array:
        given = zip(self._answer(self._held), self._held, strict=True)
        return np.array([answer_scores([found], [example.answers or ()])["F1"] for found, example in given])

    def verdict(self) -> tuple[bool, str]:
        """Whether to keep what was trained, and a sentence that says why."""
        after, passages = self._scores(), _passage_numbers(self._held)
        surplus = after - self._before - LEAST_GAIN
        finding = (
            f"On {len(after):,} held-out source questions, training took F1 from {self._before.mean():.2f} "
            f"to {after.mean():.2f}."
        )
        if is_clear(surplus - self._lead, passages):
            return True, finding
        if is_clear(surplus, passages):
            expected = min(self._before.mean() + self._lead, 1)
            cause = f"But the network as it is should score about {expected:.2f} on the target"
        else:
            cause = "That is no clear gain"
        return False, f"{finding} {cause}, so the network was kept untrained. hold_out=0 trains it regardless."


def _passage_numbers(examples: list[Example]) -> Array:
    return pd.factorize(np.array([example.context for example in examples], dtype=object))[0]
