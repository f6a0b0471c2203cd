"""A fitted model as a function: rows as the user has them in, predictions out."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from acclimate.core.checks import take_rows
from acclimate.core.errors import InputError
from acclimate.core.labels import Classes
from acclimate.core.records import record
from acclimate.core.steps import IDENTITY, Chain, Foreign, IndexedStep, Step, holds
from acclimate.core.streams import borrowed_threads, streamed
from acclimate.core.types import Array, Matrix, Rows
from acclimate.encode.encoders import Encoder, TableEncoder
from acclimate.encode.index import index_values
from acclimate.encode.unreadable import UnreadableImageWarning, unreadable_names, unreadable_sentence

BLOCK_ROWS, BLOCK_CELLS = 8192, 8_000_000


@record("predictor")
class Predictor:
    encoder: Encoder
    step: Step
    #: The same for rows of the source domain.
    source_encoder: Encoder
    source_step: Step
    #: None for regression.
    classes: Classes | None

    def outputs(self, X: Rows, *, source: bool = False, index: Any = None) -> Array:
        """A probability column a class, or one column of values. Float64 keeps a row's answer free of its batch.

        A row whose image cannot be read is NaN throughout. A model that has no use for the rows' `index` ignores it.
        """
        encoder, step = (self.source_encoder, self.source_step) if source else (self.encoder, self.step)
        width = len(self.classes.values) if self.classes else 1
        *before, last = step.steps if isinstance(step, Chain) and step.steps else (step,)
        if index is None or not isinstance(last, IndexedStep):
            return _in_blocks(encoder, step, X, width)
        values, is_dates = index_values(index, X.shape[0], "domain_index")
        if is_dates != last.is_dates and len(values):
            raise InputError(f"domain_index must hold {'dates' if last.is_dates else 'numbers'}, as it did in fit.")
        first, given = IDENTITY.then(*before), last.given
        return _in_blocks(encoder, step, X, width, lambda encoded, rows: given(first(encoded), values[rows]))

    def try_out(self) -> None:
        """Fails if the parts do not fit together."""
        self.outputs(self.encoder.blank_row())

    def through(self, step: Step, X: Rows) -> Array:
        """The outputs of another step from the encoded target rows."""
        width = step(self.encoder(self.encoder.blank_row()).astype(np.float64)).shape[1]
        return _in_blocks(self.encoder, step, X, width)

    def decide(self, outputs: Array) -> Array:
        """The predicted labels or values. A row with no prediction gets None for a label, or NaN for a value."""
        if not self.classes:
            return outputs[:, 0]
        labels, lost = self.classes.array()[outputs.argmax(axis=1)], np.isnan(outputs[:, 0])
        return np.where(lost, np.array(None), labels) if lost.any() else labels


def _in_blocks(
    encoder: Encoder, step: Step, X: Rows, width: int, run: Callable[[Matrix, slice], Array] | None = None
) -> Array:
    """`run` takes the step's place where the rows' positions are needed."""
    size = min(BLOCK_ROWS, BLOCK_CELLS // max(encoder.dense_width, 1) + 1)
    blocks = round(X.shape[0] / size) or min(X.shape[0], 1)
    out = np.empty((X.shape[0], width))
    lost = np.zeros(len(out), dtype=bool)

    def encoded_blocks() -> Iterator[tuple[Matrix, slice]]:
        for number in range(blocks):
            rows = slice(number * len(out) // blocks, (number + 1) * len(out) // blocks)
            encoded = encoder(take_rows(X, rows)).astype(np.float64, copy=False)
            lost[rows] = encoder.unreadable(encoded)
            if lost[rows].any():
                np.nan_to_num(encoded.data if sparse.issparse(encoded) else encoded, copy=False)
            yield encoded, rows

    def predict(block: tuple[Matrix, slice]) -> None:
        out[block[1]] = run(*block) if run else step(block[0])

    # Neither pandas nor a user's own model is known to be safe in threads, and a network has threads of its own.
    has_media = isinstance(encoder, TableEncoder) and encoder.has_media
    with borrowed_threads(blocks > 1 and not has_media and not holds(step, Foreign)) as threads:
        list(streamed(predict, encoded_blocks(), threads))
    if lost.any():
        out[lost] = np.nan
        if names := unreadable_names(encoder, X, np.flatnonzero(lost), gaps=False):
            warnings.warn(unreadable_sentence(names), UnreadableImageWarning, stacklevel=3)
    return out
