"""A domain as a benchmark uses it, and what its results depend on."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from acclimate.core.cells import are_photographs, lone_column, picture_sides
from acclimate.core.checks import check_rows, to_numpy
from acclimate.core.errors import InputError, listed
from acclimate.core.labels import known_labels
from acclimate.core.pixels import row_shape
from acclimate.core.problem import at_most
from acclimate.core.progress import announce
from acclimate.core.types import Array, ColumnKind, Rows
from acclimate.datasets.domain_set import DomainRows
from acclimate.encode.embedded import EmbeddedColumn
from acclimate.encode.media import NGRAMS, Media, Note, column_kind, fit_media, target_column
from acclimate.io.images import content_key, image_name

#: The rows from which a domain's encoders are told.
PROBED_ROWS = 32


def given_rows(name: str, given: Any) -> DomainRows:
    """From a pair of rows and labels. Images keep their shape."""
    if not isinstance(given, DomainRows):
        if not (isinstance(given, list | tuple) and len(given) == 2):
            raise InputError(f"The domain {name!r} must be a pair (X, y).")
        given = DomainRows(*given)
    X = check_rows(given.X, f"The domain {name!r}")
    X = X.reshape(len(X), *row_shape(given.X)) if isinstance(X, np.ndarray) and row_shape(given.X) else X
    known, labels = known_labels(given.y, X.shape[0], f"The y of {name!r}")
    if not len(known):
        raise InputError(f"The domain {name!r} has no labels.")
    y = labels if len(known) == X.shape[0] else pd.Series(labels, known, object).reindex(range(X.shape[0])).to_numpy()
    others = {field.name: getattr(given, field.name) for field in fields(given)[2:]}
    return DomainRows(X, y, **{field: None if values is None else to_numpy(values) for field, values in others.items()})


def as_encoded(X: Rows, encoders: Collection[str]) -> Rows:
    """Pixels that an encoder will read become a column of images."""
    shape = row_shape(X)
    is_read = picture_sides(shape) and (set(encoders) - {NGRAMS} or are_photographs(shape, X.dtype))
    return lone_column(X) if is_read else X


def media_kinds(X: Rows, X_target: Rows, text: Collection[str]) -> dict[str, ColumnKind]:
    """The columns of text and of images."""
    kinds = {
        name: "text" if name in text else column_kind(X[name], target_column(X_target, X, name), alone=X.shape[1] == 1)
        for name in (X.columns if isinstance(X, pd.DataFrame) else ())
    }
    return {name: kind for name, kind in kinds.items() if kind in ("text", "image")}


@dataclass(frozen=True)
class Content:
    rows: DomainRows
    #: The digests of the images, by column.
    images: dict[str, list[bytes | None]]

    @classmethod
    def of(cls, name: str, rows: DomainRows, max_rows: int | None, note: Note) -> "Content":
        """Rows that are only an image come in the order of their content, since folders sort them by class."""
        rows = _sampled(rows, max_rows) if max_rows else rows
        columns = [column for column, kind in media_kinds(rows.X, None, ()).items() if kind == "image"]
        announce(f"Checking {name}")
        with ThreadPoolExecutor(4) as pool:
            images = {column: list(pool.map(content_key, rows.X[column])) for column in columns}
        if not columns or rows.X.shape[1] > 1:
            return cls(rows, images)
        keys = images[columns[0]]
        if missing := [image_name(rows.X.iloc[row, 0], row) for row, key in enumerate(keys) if not key]:
            if len(missing) == len(keys):
                raise InputError(f"None of the images of {name!r} is there, such as {rows.X.iloc[0, 0]}.")
            note(f"Left out {len(missing):,} of the images of {name!r}, which are not there: {listed(missing)}.")
        order = [row for _, row in sorted((key, row) for row, key in enumerate(keys) if key)]
        return cls(rows.take(np.array(order)), {columns[0]: [keys[row] for row in order]})

    @cached_property
    def digest(self) -> str:
        """Of all that the rows hold, and not of where their files are."""
        X = self.rows.X
        if isinstance(X, pd.DataFrame):
            X = [(name, str(X[name].dtype), _hashed(self.images.get(name, X[name]))) for name in X.columns]
        else:
            X = (X.shape, X.data, X.indices, X.indptr) if sparse.issparse(X) else np.ascontiguousarray(X)
        others = [getattr(self.rows, field.name) for field in fields(DomainRows)[1:]]
        return joblib.hash([X, *(None if values is None else _hashed(np.ravel(values)) for values in others)], "sha1")

    def networks(self, encoders: tuple[str, ...], text: Collection[str]) -> list[str]:
        """What would encode the rows here and now, down to its weights' revision."""
        X = as_encoded(self.rows.X, encoders)
        if not (kinds := media_kinds(X, None, text)) and not set(encoders) - {NGRAMS}:
            return []
        probed = X[:: 1 + X.shape[0] // PROBED_ROWS] if kinds else pd.DataFrame()
        kinds = {name: kind for name, kind in kinds.items() if probed[name].notna().any()}
        columns = fit_media(probed, None, kinds, Media(encoders, both=False))
        return [repr(replace(column.network, name="")) for column in columns if isinstance(column, EmbeddedColumn)]


def _hashed(values: Any) -> Array:
    return pd.util.hash_pandas_object(pd.Series(values), index=False, categorize=False).to_numpy()


def _sampled(rows: DomainRows, most: int) -> DomainRows:
    parts = np.zeros(len(rows.y), dtype=int)
    for mask in (rows.train, rows.test):
        parts = 2 * parts + (0 if mask is None else mask)
    places = [np.flatnonzero(parts == part) for part in np.unique(parts)]
    return rows.take(
        np.sort(np.concatenate([own[at_most(most, len(own), np.random.default_rng(0))] for own in places]))
    )
