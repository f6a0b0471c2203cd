"""Rows of token numbers in batches that waste little on padding."""

from collections.abc import Iterator, Sequence

import numpy as np

from acclimate.core.types import Array

#: A CPU is fastest while a batch's activations fit its cache. A GPU wants far more at once.
CPU_TOKENS, GPU_FACTOR = 1024, 16
#: One more call of the network costs a CPU about as much as this many tokens.
CALL_TOKENS = 32
#: Fills a batch of token numbers out to its longest text.
PADDING = -1


def padded(rows: Sequence[Sequence[int] | Array], fill: int = PADDING) -> Array:
    lengths = np.array(list(map(len, rows)))
    ids = np.full((len(rows), lengths.max()), fill)
    ids[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(rows)
    return ids


def by_length(lengths: Sequence[int], scale: int) -> Iterator[list[int]]:
    """Positions in batches, longest first. A batch ends when it is full, or when more padding would cost more."""
    batch: list[int] = []
    padding = 0
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        longest = lengths[batch[0] if batch else row]
        padding += longest - lengths[row]
        if batch and (longest * (len(batch) + 1) > scale * CPU_TOKENS or padding > scale**2 * CALL_TOKENS):
            yield batch
            batch, padding = [], 0
        batch.append(row)
    if batch:
        yield batch
