"""Questions for passages that have none: an answer is picked in each, and a question is written for it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from acclimate.tasks.qa.examples import Answer, Example

#: The commonest words, which make up this share of the text, are no answers.
COMMON_SHARE = 0.5
#: The words of an answer at most, and the characters on each side of it that a question is made from.
ANSWER_WORDS, AROUND = 6, 200
#: The share of a sentence's words that a cloze question leaves out, so that it is no mere copy.
DROPPED = 0.2
_WORD = re.compile(r"\w+(?:['\u2019.,-]\w+)*|[^\w\s]")
_SENTENCE_END = re.compile(r"[.!?]\s|[\n\u3002]")


def picked_answers(passages: Sequence[str], count: int, rng: np.random.Generator) -> list[Example]:
    """Up to `count` names, numbers and runs of uncommon words, spread evenly over the passages, with no questions."""
    common = _common_words(passages)
    examples = []
    for at in rng.permutation(len(passages))[:count]:
        spans = list(_candidates(passages[at], common))
        for chosen in rng.permutation(len(spans))[: max(count // len(passages), 1)]:
            examples.append(Example("", passages[at], (Answer.cut_from(passages[at], *spans[chosen]),)))
    return examples


def _common_words(passages: Sequence[str]) -> set[str]:
    counts = Counter(word.lower() for passage in passages for word in _WORD.findall(passage) if word[0].isalnum())
    common, left = set(), COMMON_SHARE * counts.total()
    for word, times in counts.most_common():
        if left <= 0 or times == 1:
            break
        common.add(word)
        left -= times
    return common


def _candidates(passage: str, common: set[str]) -> Iterator[tuple[int, int]]:
    def kind(word: re.Match[str]) -> str | None:
        return _kind(word[0]) if word[0][0].isalnum() and word[0].lower() not in common else None

    for found, run in groupby(_WORD.finditer(passage), kind):
        if found and len(words := list(run)) <= ANSWER_WORDS:
            yield words[0].start(), words[-1].end()


def _kind(text: str) -> str:
    return "number" if text[0].isdigit() else "name" if text[0].isupper() else "other"


def around(example: Example) -> tuple[str, Answer, str]:
    """The first answer, between what comes before and after it in its sentence."""
    answer = (example.answers or ())[0]
    start, end = answer.span
    before = _SENTENCE_END.split(example.context[max(start - AROUND, 0) : start])[-1]
    return before, answer, _SENTENCE_END.split(example.context[end : end + AROUND])[0]


def generator_input(example: Example) -> str:
    before, answer, after = around(example)
    return f'Write a question whose answer is "{answer[:AROUND]}": {before}{answer[:AROUND]}{after}'


def cloze_questions(picked: Sequence[Example], source: Sequence[Example], rng: np.random.Generator) -> list[Example]:
    """The words around each answer, with the length and first word of a source question about that kind of answer."""
    patterns = defaultdict(list)
    for example in source:
        patterns[_kind(around(example)[1])].append(example)
    asked = []
    for example in picked:
        before, answer, after = around(example)
        like = patterns[_kind(answer)] or source
        pattern = like[int(rng.integers(len(like)))].question
        opening, *rest = pattern.split()
        left, right = ([word for word in side.split() if rng.random() > DROPPED] for side in (before, after))
        while len(left) + len(right) > max(len(rest), 1):
            left, right = (left[1:], right) if len(left) > len(right) else (left, right[:-1])
        words = " ".join([opening, *left, *right]).rstrip(".!?,")
        asked.append(replace(example, question=words + "?" * pattern.endswith("?")))
    return asked
