"""Small copies of a few images, for a report whose author asked for them."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from acclimate.auto.phrases import number, percent, printable
from acclimate.core.checks import check_rows
from acclimate.core.errors import InputError
from acclimate.core.problem import at_most
from acclimate.core.types import Array
from acclimate.encode.encoders import TableEncoder
from acclimate.io.images import open_picture

SIDE, SHOWN = 112, 16


@dataclass(frozen=True)
class Gallery:
    title: str
    #: Each image as a data URL, with its caption.
    images: Sequence[tuple[str, str]]


def galleries(model: Any, X: Any, y: Any, X_target: Any, outputs: Array | None = None) -> list[Gallery]:
    """Random images of each domain, and the target's least certain. They are drawn anew, so hold no metadata."""
    encoder = model.predictor_.encoder
    names = (
        [name for name, kind in encoder.kinds.items() if kind == "image"] if isinstance(encoder, TableEncoder) else []
    )
    if not names:
        raise InputError("Thumbnails need images, and no column in use holds any.")
    source, target = (encoder.table(check_rows(rows, "X")) for rows in (X, X_target))
    outputs, rng = model.outputs(target) if outputs is None else outputs, np.random.default_rng(0)
    predicted, known = model.predictor_.decide(outputs), np.flatnonzero(~np.isnan(outputs[:, 0]))

    def of_target(title: str, rows: Array) -> Gallery:
        captions = [
            f"{printable(predicted[row], 24)} {percent(outputs[row].max())}"
            if outputs.shape[1] > 1
            else number(predicted[row])
            for row in rows
        ]
        return _gallery(title, target[names[0]].iloc[rows], captions)

    rows = at_most(SHOWN, len(source), rng)
    labels = [printable(label, 24) for label in np.asarray(y, dtype=object)[rows]]
    found = [
        _gallery("The source, at random, with its labels", source[names[0]].iloc[rows], labels),
        of_target("The target, at random, with its predictions", known[at_most(SHOWN, len(known), rng)]),
    ]
    if outputs.shape[1] > 1:
        doubtful = known[np.argsort(outputs[known].max(axis=1), kind="stable")[:SHOWN]]
        found.append(of_target("The target's least certain predictions", doubtful))
    return found


def _gallery(title: str, cells: Any, captions: Sequence[str]) -> Gallery:
    return Gallery(title, [(url, text) for cell, text in zip(cells, captions, strict=True) if (url := _data_url(cell))])


def _data_url(cell: Any) -> str | None:
    return None if (picture := open_picture(cell, SIDE)) is None else picture_url(picture, SIDE)


def picture_url(picture: Any, side: int) -> str:
    picture = picture.convert("RGB")
    picture.thumbnail((side, side))
    picture.info.clear()
    picture.save(stream := io.BytesIO(), "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"
