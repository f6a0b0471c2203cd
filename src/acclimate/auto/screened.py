"""The base of estimators that choose a table's columns themselves."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from acclimate.core.cells import lone_column, picture_sides
from acclimate.core.checks import to_numpy
from acclimate.core.errors import InputError
from acclimate.core.pixels import row_shape
from acclimate.core.types import Array, Rows
from acclimate.encode.encoders import Encoder, fit_encoder, named_like
from acclimate.encode.media import NGRAMS, Media, encoder_names
from acclimate.encode.screening import screen_columns
from acclimate.estimator import Estimator, Prepared, settings


@settings
class Screened(Estimator):
    ignore: Collection[str] = ()
    keep: Collection[str] = ()
    text: Collection[str] = ()
    encoder: Any = None
    random_state: Any = None

    def prepare(self, X: Any, y: Any, X_target: Any = None, *others: Any, **named: Any) -> Prepared:
        if set(encoder_names(self.encoder)) - {NGRAMS}:
            X, X_target = _as_pictures(X), _as_pictures(X_target)
        return super().prepare(X, y, X_target, *others, **named)

    def _fit_encoders(self, X: Rows, X_target: Rows, y: Array) -> tuple[Encoder, Encoder]:
        ignore, keep, text = map(_names, (self.ignore, self.keep, self.text))
        without: list[str] = []
        if isinstance(X, pd.DataFrame):
            target = named_like(X_target, X.columns) if isinstance(X_target, pd.DataFrame) else X
            without, notes = screen_columns(X, target, y, ignore, keep + text)
            for sentence in notes:
                self.note(sentence)
        elif ignore or keep or text:
            raise InputError("ignore, keep and text name the columns of a table, and an array has no names.")
        encoder = fit_encoder(X, X_target, without, self._media(text))
        return encoder, encoder

    def _media(self, text: list[str]) -> Media:
        return Media(encoder_names(self.encoder), text, self.note)


def _names(setting: Collection[str]) -> list[str]:
    return [setting] if isinstance(setting, str) else list(map(str, setting))


def _as_pictures(X: Any) -> Any:
    """With an encoder named, even the smallest pixel arrays are images."""
    return lone_column([to_numpy(pixels) for pixels in X]) if picture_sides(row_shape(X)) else X
