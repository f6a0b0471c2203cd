"""Which columns hold free text or images, and which encoders describe them."""

import os
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from acclimate.core.cells import is_picture, spread_sample
from acclimate.core.errors import InputError, MissingExtraError
from acclimate.core.types import ColumnKind
from acclimate.encode import hub
from acclimate.encode.columns import Column, kind_of
from acclimate.encode.embedded import EmbeddedColumn
from acclimate.encode.networks import Network
from acclimate.encode.ngrams import NgramColumn
from acclimate.encode.words import FEWEST_WORDS, as_texts, is_free_text, mean_words
from acclimate.io.images import are_image_names, is_file

IMAGE_ENCODER = "facebook/dinov2-small"
TEXT_ENCODER = "intfloat/e5-small-v2"
#: For text that is mostly not in Latin letters, which the English encoder's vocabulary cannot spell.
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LARGER = {IMAGE_ENCODER: "facebook/dinov2-base", TEXT_ENCODER: "intfloat/e5-base-v2"}
#: As an encoder's name, asks for no sentence encoder by default.
NGRAMS = "ngrams"
#: A column with more characters than this would take a CPU hours, so it gets a sentence encoder only by name.
MOST_CHARACTERS = 30_000_000
#: The characters of a text that a sentence encoder gets through, roughly.
READ_CHARACTERS = 2500

Note = Callable[[str], None]


@dataclass(frozen=True)
class Media:
    """What the user says about text and images."""

    encoders: tuple[str, ...] = ()
    #: Columns to read as text, whatever they look like.
    text: Collection[str] = ()
    note: Note = lambda sentence: None
    #: Whether a text that has a sentence encoder gets n-grams as well.
    both: bool = True
    #: Whether a default encoder is joined by its larger relative.
    larger: bool = False


def encoder_names(setting: Any) -> tuple[str, ...]:
    """The `encoder` setting as distinct names."""
    given = setting if isinstance(setting, list | tuple) else [] if setting is None else [setting]
    if not all(isinstance(name, str | os.PathLike) and name != "" for name in given):
        raise InputError(f"encoder must be a model's name, a folder, {NGRAMS!r} or a list of these, not {setting!r}.")
    return tuple(dict.fromkeys(map(os.fspath, given)))


def column_kind(column: pd.Series, target: pd.Series, *, alone: bool) -> ColumnKind:
    """`kind_of`, with text and images told from categories. A column declared as categories stays so."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return kind_of(column)
    cells = spread_sample(column, 200).tolist()
    if any(map(is_picture, cells)):
        return "image"
    if are_image_names(cells):
        # Beside other columns, the names of files that are not here only name the rows.
        return "image" if alone or any(map(is_file, cells)) else "category"
    if (kind := kind_of(column)) == "category" and is_free_text(column, target, alone=alone):
        return "text"
    return kind


def target_column(X_target: Any, X: pd.DataFrame, name: str) -> pd.Series:
    is_there = isinstance(X_target, pd.DataFrame) and name in X_target.columns
    return X_target[name] if is_there else X[name].iloc[:0]


def fit_media(X: pd.DataFrame, X_target: Any, kinds: dict[str, ColumnKind], media: Media) -> list[Column]:
    """A column's features by each of its encoders."""
    named = [Network.named(name) for name in media.encoders if name != NGRAMS]
    for network in named:
        if network.modality not in kinds.values():
            what = "free text" if network.modality == "text" else "images"
            raise InputError(f"The encoder {network.title} is for {what}, and no column in use holds {what}.")
    columns: list[Column] = []
    for name, kind in kinds.items():
        source, target = X[name], target_column(X_target, X, name)
        networks = [network for network in dict.fromkeys(named) if network.modality == kind]
        if kind == "image":
            networks = networks or _with_larger([_default_for_images(source)], media)
            media.note(f"Column {name!r} is read as images, by {' and '.join(net.title for net in networks)}.")
        elif kind == "text":
            reason = ""
            if not networks and NGRAMS not in media.encoders:
                networks, reason = _default_for_text(source, target)
                networks = _with_larger(networks, media)
            counted = media.both or not networks or NGRAMS in media.encoders
            titles = " and ".join(["n-grams"] * counted + [network.title for network in networks])
            media.note(f"Column {name!r} is read as free text, by {titles}. {reason}".strip())
            columns += [NgramColumn.fit(source, target)] if counted else []
        columns += [EmbeddedColumn.fit(source, network, alone=len(kinds) == 1) for network in networks]
    return columns


def _with_larger(networks: list[Network], media: Media) -> list[Network]:
    try:
        return networks + [
            Network.named(LARGER[each.name]) for each in networks if media.larger and each.name in LARGER
        ]
    except hub.HubError as error:
        media.note(f"A thorough fit would add a larger encoder. {error}")
        return networks


def _default_for_images(column: pd.Series) -> Network:
    cells = spread_sample(column, 200).tolist()
    if not any(is_picture(cell) or is_file(cell) for cell in cells):
        raise InputError(f"Column {column.name!r} names image files that are not there, such as {str(cells[0])!r}.")
    if not hub.has_extra():
        raise MissingExtraError(f"Learning from the images in column {column.name!r}", "pretrained")
    return Network.named(IMAGE_ENCODER)


def _default_for_text(source: pd.Series, target: pd.Series) -> tuple[list[Network], str]:
    """The sentence encoder, or why there is none."""
    texts = as_texts(spread_sample(source)) + as_texts(spread_sample(target))
    if mean_words(texts) < FEWEST_WORDS / 2:
        return [], ""
    if not hub.has_extra():
        return [], "The 'pretrained' extra adds a sentence encoder, which is usually much more accurate."
    name = _encoder_for(texts)
    length = sum(min(len(text), READ_CHARACTERS) for text in texts) / len(texts)
    if length * (source.count() + target.count()) > MOST_CHARACTERS:
        return [], f"With this much text a sentence encoder can take hours. To add one, name {name} as the encoder."
    try:
        return [Network.named(name)], ""
    except hub.HubError as error:
        return [], f"A sentence encoder is usually much more accurate. {error}"


def _encoder_for(texts: Sequence[str]) -> str:
    letters = [letter for text in texts for letter in text[:50] if letter.isalpha()]
    latin = sum("LATIN" in unicodedata.name(letter, "") for letter in letters)
    return TEXT_ENCODER if latin >= 0.7 * len(letters) else MULTILINGUAL_ENCODER
