"""How each column moved, when only a stand-in for the encoded source is at hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from acclimate.auto.column_change import UNCHANGED
from acclimate.auto.column_shift import ColumnShift, column_shifts
from acclimate.auto.evidence import FEWEST_ROWS
from acclimate.auto.media_shift import held_out_size
from acclimate.core.types import Array, Matrix
from acclimate.encode.columns import CategoryColumn, Column, DateColumn, NumberColumn
from acclimate.encode.encoders import SparseEncoder, TableEncoder
from acclimate.estimator import Prepared


def stand_in_shifts(prepared: Prepared) -> tuple[ColumnShift, ...]:
    """As `column_shifts`. Only the problem holds the source."""
    problem, encoder, rng = prepared.problem, prepared.encoder, prepared.problem.rng()
    if min(len(problem.y), problem.X_target.shape[0]) < FEWEST_ROWS:
        return ()
    if not isinstance(encoder, TableEncoder):
        shifts = column_shifts(problem.X, problem.X_target, rng)
        if isinstance(encoder, SparseEncoder):
            return tuple(replace(shift, name=str(encoder.used[int(shift.name)])) for shift in shifts)
        return shifts
    cells, media, sample = {}, [], problem.sampled(3000, 3000)
    for name, start in encoder.positions.items():
        column = next(column for column in encoder.columns if column.name == name)
        span = slice(start, start + column.width)
        if column.kind in ("text", "image"):
            size = held_out_size(sample.X[:, span], sample.X_target[:, span], len(encoder.kinds), rng)
            words = "worded differently" if column.kind == "text" else "different in content or style"
            change = ("content", words) if size else UNCHANGED
            media.append(ColumnShift(name, size, column.kind, *change, 0.0, 0.0, 0.0, None))  # type: ignore[arg-type]
        else:
            cells[name] = _cells(column, problem.X[:, span])
    source = pd.DataFrame({name: cells[name] for name in encoder.kinds if name in cells})
    shifts = column_shifts(source, encoder.table(prepared.X_target)[list(source)], rng) if cells else ()
    shifts = tuple(_without_rare(shift, source[shift.name]) for shift in shifts)
    return tuple(sorted([*shifts, *media], key=lambda shift: (shift.change != "units", -shift.size)))


def _cells(column: Column, features: Matrix) -> Array:
    """Cells with the distribution that a column's features imply, in no order."""
    is_centred = sparse.issparse(features)
    features = features.toarray() if is_centred else features
    if isinstance(column, DateColumn):
        return pd.to_datetime(features[:, 0] + (column.first + column.last) / 2, unit="D").to_numpy()
    if isinstance(column, NumberColumn):
        values = np.round(features[:, 0] + column.fill, 9) if is_centred else features[:, 0].copy()
        values[np.argsort(np.abs(values - column.fill))[: round(features[:, 1:].sum())]] = np.nan
        return values
    assert isinstance(column, CategoryColumn)
    levels = np.array([*column.levels, None][: column.width], dtype=object)
    known = np.repeat(levels, np.diff(np.round(features.sum(axis=0).cumsum()), prepend=0).astype(int))[: len(features)]
    # The other rows had levels too rare to keep. Each gets one of its own, which is never shown.
    return np.append(known, [f"\0{number}" for number in range(len(features) - len(known))])


def _without_rare(shift: ColumnShift, cells: pd.Series) -> ColumnShift:
    """The source's rare levels were not kept, so only a larger share than theirs can be new."""
    if not shift.unseen:
        return shift
    return replace(shift, unseen=max(shift.unseen - float(cells.str.startswith("\0", na=False).mean()), 0.0))
