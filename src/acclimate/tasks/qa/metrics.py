"""SQuAD's exact match and F1 (Rajpurkar et al., EMNLP 2016)."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def words_of(answer: str) -> list[str]:
    """In lower case, without ASCII punctuation or English articles."""
    return re.sub(r"\b(?:an?|the)\b", " ", answer.lower().translate(_NO_PUNCTUATION)).split()


def _f1(given: list[str], gold: list[str]) -> float:
    shared = (Counter(given) & Counter(gold)).total()
    return 2 * shared / (len(given) + len(gold)) if given or gold else 1.0


def answer_scores(predictions: Sequence[str], golds: Sequence[Sequence[str]]) -> dict[str, float]:
    """Each prediction is held against its closest gold answer. Where there is none, only the empty one is right."""
    exact, overlap = [], []
    for prediction, answers in zip(predictions, golds, strict=True):
        given, wanted = words_of(prediction), list(filter(None, map(words_of, answers))) or [[]]
        exact.append(given in wanted)
        overlap.append(max(_f1(given, gold) for gold in wanted))
    return {"exact match": float(np.mean(exact)), "F1": float(np.mean(overlap))}
