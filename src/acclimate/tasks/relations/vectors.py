"""A pair as tokens, and as one vector made of an encoder's states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acclimate.core.backend import torch
from acclimate.core.types import Array, Tensor
from acclimate.tasks.encoder_task import Reader
from acclimate.tasks.relations.pairs import Pair, Span

#: A vector joins this many means of states, and ends in the spans' order.
PARTS = 5
#: Signs that every tokenizer has, since a frozen embedding could learn no new token.
MARKERS = (("[ ", " ]"), ("{ ", " }"))


class Spans(NamedTuple):
    """Tokens, and the range of them that each span covers."""

    tokens: Array
    head: Span
    tail: Span


def marked(pair: Pair) -> Pair:
    """With each span between its markers, which stay outside it."""
    spans = pair.head, pair.tail
    signs = sorted((span[side], -side, which) for which, span in enumerate(spans) for side in (0, 1))
    text, done, moved = "", 0, [[0, 0], [0, 0]]
    for at, closes, which in signs:
        text, done = text + pair.text[done:at], at
        sign = MARKERS[which][-closes]
        moved[which][-closes] = len(text) + (0 if closes else len(sign))
        text += sign
    head, tail = ((start, end) for start, end in moved)
    return Pair(text + pair.text[done:], head, tail)


def tokenized(reader: Reader, pairs: Sequence[Pair], *, markers: bool) -> list[Spans]:
    found = []
    for start in range(0, len(pairs), 1000):
        some = [marked(pair) if markers else pair for pair in pairs[start : start + 1000]]
        encoded = reader.tokenizer([pair.text for pair in some], return_offsets_mapping=True, verbose=False)
        for pair, ids, offsets in zip(some, encoded["input_ids"], encoded["offset_mapping"], strict=True):
            found.append(_within(reader.max_tokens, pair, np.array(ids or [0]), np.array(offsets or [(0, 0)])))
    return found


def _within(most: int, pair: Pair, tokens: Array, offsets: Array) -> Spans:
    """A text that is too long keeps the tokens nearest to either span, however far apart the two are."""
    starts, ends = offsets.T
    is_added = ends == 0
    # In characters: 0 or less for a token that overlaps the span.
    gaps = np.array([np.maximum(first - ends, starts - last) + 1 for first, last in (pair.head, pair.tail)])
    if len(tokens) > most:
        from_starts = np.minimum(abs(starts - pair.head[0]), abs(starts - pair.tail[0]))
        kept = np.sort(np.lexsort((from_starts, gaps.min(axis=0).clip(0), ~is_added))[:most])
        tokens, gaps, is_added = tokens[kept], gaps[:, kept], is_added[kept]
    gaps = np.where(is_added, np.inf, gaps.clip(0))
    # A span of signs that the tokenizer drops gets the token nearest to it.
    head, tail = (np.flatnonzero(gap == gap.min()) for gap in gaps)
    return Spans(tokens, (int(head[0]), int(head[-1]) + 1), (int(tail[0]), int(tail[-1]) + 1))


def pair_vectors(reader: Reader, pairs: Sequence[Spans], *, keep: bool) -> Tensor:
    """The mean state of each span, of the token before each, and of the tokens between them; then their order."""
    vectors = []
    for pair, states in zip(pairs, reader.top.states([pair.tokens for pair in pairs], keep=keep), strict=True):
        first, second = sorted((pair.head, pair.tail))
        before = [(max(start - 1, 0), start) for start, _ in (pair.head, pair.tail)]
        shares = np.zeros((PARTS, len(states)), dtype=np.float32)
        for share, (start, end) in zip(shares, (pair.head, pair.tail, *before, (first[1], second[0])), strict=True):
            share[start:end] = 1 / max(end - start, 1)
        vectors.append((torch.as_tensor(shares, device=states.device) @ states).flatten())
    joined = torch.stack(vectors)
    return torch.cat([joined, joined.new_tensor([[1.0 if pair.head < pair.tail else -1.0] for pair in pairs])], 1)
