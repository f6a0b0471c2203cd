"""One case's rows as a kind of method takes them. They are encoded once, for all such methods and seeds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse

from acclimate.auto.estimators import Auto
from acclimate.bench.cases import Case
from acclimate.bench.content import as_encoded, media_kinds
from acclimate.bench.entries import Entry
from acclimate.core.errors import InputError, listed
from acclimate.core.labels import real_values
from acclimate.core.pixels import Shape, common_shape, is_image, resized, row_shape
from acclimate.core.problem import stack_rows
from acclimate.core.steps import row_blocks
from acclimate.core.types import Array, Rows
from acclimate.datasets.domain_set import DomainRows, DomainSet
from acclimate.encode.encoders import Encoder, fit_encoder
from acclimate.encode.media import Media, Note
from acclimate.encode.screening import screen_columns
from acclimate.encode.unreadable import unreadable_names, unreadable_sentence
from acclimate.io.pooled import stacked, stacked_values


@dataclass(frozen=True)
class Intake:
    """How a method takes its rows: what it does for itself."""

    encoders: tuple[str, ...]
    #: The automatic mode chooses its own columns and encoders.
    is_auto: bool
    is_fine_tuned: bool
    is_heterogeneous: bool

    @classmethod
    def of(cls, entry: Entry) -> "Intake":
        model = entry.model
        return cls(
            entry.encoders, isinstance(model, Auto), getattr(model, "fine_tune", False), model.facts.heterogeneous
        )


@dataclass(frozen=True)
class Staged:
    source: DomainRows
    #: The target rows that methods may adapt to, and those that they are scored on. Often they are one object.
    shown: DomainRows | None
    test: DomainRows
    #: The kinds of the columns that are still text or images.
    media: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    def mapped(self, change: Callable[[DomainRows, str], DomainRows]) -> "Staged":
        """`change` gets some rows and the name of their side."""
        source, test = change(self.source, "source"), change(self.test, "target")
        shown = test if self.shown is self.test else self.shown and change(self.shown, "target")
        return replace(self, source=source, shown=shown, test=test)

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return sum(8 * rows.X.size for rows in (self.source, self.test))


def stage(case: Case, intake: Intake, data: DomainSet, domains: Mapping[str, DomainRows]) -> Staged:
    notes: list[str] = []
    parts = [_learned_from(domains[name]) for name in case.sources]
    *parts, target = _alike([*parts, domains[case.target]], intake, notes.append)
    source, (shown, test) = _pooled(parts, case), _shown_and_scored(target)
    staged = Staged(source, None if case.protocol == "generalisation" else shown, test)
    if data.task == "detection":
        staged = staged.mapped(lambda rows, _: DomainRows(rows.X.iloc[:, 0].to_numpy(), rows.y, groups=rows.groups))
    elif isinstance(source.X, pd.DataFrame):
        staged = _from_tables(staged, intake, data, notes.append)
    return replace(staged, notes=tuple(dict.fromkeys(notes)))


def _from_tables(staged: Staged, intake: Intake, data: DomainSet, note: Note) -> Staged:
    """Without ids and the like, and with text and images in numbers, unless the method sees to that."""
    X, y = staged.source.X, staged.source.y
    # An unseen target has no say in the columns, or in how they are encoded.
    seen, columns = staged.shown.X if staged.shown else X[:0], list(X.columns)
    as_given = intake.is_auto or (intake.is_heterogeneous and not set(columns) <= set(seen.columns))
    if not as_given:
        numbers = real_values(y, "y") if data.task == "regression" else pd.factorize(y)[0]
        without, said = screen_columns(X, seen, numbers, (), [name for name in (*data.keep, *data.text) if name in X])
        columns = [name for name in columns if name not in without]
        for sentence in said:
            note(sentence)
    if not (as_given and staged.shown):
        staged = staged.mapped(lambda rows, _: replace(rows, X=rows.X.reindex(columns=columns)))
    media = frozenset(media_kinds(staged.source.X, seen, data.text).values())
    if not media or as_given or intake.is_fine_tuned:
        return replace(staged, media=media)
    encoder = fit_encoder(staged.source.X, seen, (), Media(intake.encoders, data.text, note, both=False))
    return staged.mapped(lambda rows, side: _encoded(rows, encoder, side, note))


def check_classes(case: Case, domains: Mapping[str, DomainRows], note: Note) -> None:
    """Labels that are spelled differently would otherwise only show as a low score."""
    known = {label for name in case.sources for label in pd.unique(_labels(domains[name], domains[name].train))}
    own = pd.unique(_labels(domains[case.target], domains[case.target].test)).tolist()
    new, sources = [str(label) for label in own if label not in known], listed(case.sources)
    if len(new) == len(own):
        raise InputError(
            f"{case.target!r} and {sources} have no class in common: the one has {listed(new)}, the other "
            f"{listed(sorted(map(str, known)))}. Spell labels alike, or pass --task regression if they are amounts."
        )
    if new:
        note(f"{case.target!r} has classes that are not in {sources}: {listed(new)}.")


def _labels(rows: DomainRows, mask: Array | None) -> Array:
    return rows.y[pd.notna(rows.y) & (True if mask is None else mask)]


def _within(rows: DomainRows, mask: Array | None) -> DomainRows:
    return rows if mask is None or mask.all() else rows.take(np.flatnonzero(mask))


def _learned_from(rows: DomainRows) -> DomainRows:
    return _within(rows, pd.notna(rows.y) & (True if rows.train is None else rows.train))


def _shown_and_scored(rows: DomainRows) -> tuple[DomainRows, DomainRows]:
    test = _within(rows, rows.test)
    is_separate = rows.train is not None and rows.test is not None and (rows.train & ~rows.test).any()
    return _within(rows, rows.train & ~rows.test) if is_separate else test, test  # type: ignore[operator]


def _alike(parts: list[DomainRows], intake: Intake, note: Note) -> list[DomainRows]:
    """The sources, then the target, with their images in one form."""
    parts = [replace(rows, X=as_encoded(rows.X, intake.encoders)) for rows in parts]
    if len({isinstance(rows.X, pd.DataFrame) for rows in parts}) > 1:
        raise InputError("The domains must all be tables, texts or images, or all be arrays.")
    shapes = [row_shape(rows.X) for rows in parts]
    if len(set(shapes)) == 1 or not all(map(is_image, shapes)):
        return parts
    shape = reduce(lambda target, source: common_shape(source, target), reversed(shapes))
    note(f"The images were all made {shape}.")
    return [replace(rows, X=_resized(rows.X, shape)) for rows in parts]


def _resized(X: Array, shape: Shape) -> Array:
    out = np.empty((len(X), *shape), dtype=np.float32)
    for rows in row_blocks(len(X), X[0].size):
        out[rows] = resized(X[rows].reshape(-1, X[0].size), X.shape[1:], shape).reshape(-1, *shape)
    return out


def _pooled(parts: list[DomainRows], case: Case) -> DomainRows:
    if len(parts) == 1:
        return replace(parts[0], domains=None) if case.protocol == "pairs" else parts[0]
    inputs, indexes = [rows.X for rows in parts], [rows.index for rows in parts if rows.index is not None]
    return DomainRows(
        stack_rows(*inputs) if sparse.issparse(inputs[0]) else stacked(inputs, "source"),
        stacked_values([rows.y for rows in parts]),
        domains=np.repeat(np.array(case.sources, dtype=object), [len(rows.y) for rows in parts]),
        index=np.concatenate(indexes) if len(indexes) == len(parts) else None,
    )


def _encoded(rows: DomainRows, encoder: Encoder, side: str, note: Note) -> DomainRows:
    matrix: Rows = encoder(rows.X)
    if (lost := encoder.unreadable(matrix)).any():
        note(unreadable_sentence(unreadable_names(encoder, rows.X, np.flatnonzero(lost)), side))
    return _within(replace(rows, X=matrix), ~lost)
