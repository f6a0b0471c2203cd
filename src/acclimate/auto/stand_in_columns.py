"""How each column moved, when only a stand-in for the encoded source is at hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from acclimate.auto.column_change import UNCHANGED
from acclimate.auto.column_shift import ColumnShift, column_shifts
from acclimate.auto.evidence import FEWEST_ROWS
from acclimate.auto.media_shift import held_out_size
from acclimate.auto.stand_in import comparable
from acclimate.core.types import Array, Matrix
from acclimate.encode.columns import CategoryColumn, Column, DateColumn, NumberColumn
from acclimate.encode.encoders import FEWEST_LEVELS, Pick, SparseEncoder, TableEncoder
from acclimate.estimator import Prepared

MEDIA_ROWS = 3000


def stand_in_shifts(prepared: Prepared, *, of_source: bool = True) -> tuple[ColumnShift, ...]:
    """As `column_shifts`. If the stand-in is not `of_source`, the target too is cut to what the encoder keeps."""
    problem, encoder, rng = prepared.problem, prepared.encoder, prepared.problem.rng()
    if min(len(problem.y), problem.X_target.shape[0]) < FEWEST_ROWS:
        return ()
    if not isinstance(encoder, TableEncoder):
        shifts = column_shifts(problem.X, problem.X_target, rng)
        if isinstance(encoder, SparseEncoder):
            return tuple(replace(shift, name=str(encoder.used[int(shift.name)])) for shift in shifts)
        return shifts
    cells, target, media, sample = {}, {}, [], problem.sampled(MEDIA_ROWS, MEDIA_ROWS)
    given = encoder.table(prepared.X_target)
    for name, start in encoder.positions.items():
        column = next(column for column in encoder.columns if column.name == name)
        span = slice(start, start + column.width)
        if column.kind in ("text", "image"):
            own = comparable(sample.mapped(Pick(np.r_[span], dense=False)))
            size = held_out_size(own.X, own.X_target, len(encoder.kinds), rng)
            words = "worded differently" if column.kind == "text" else "different in content or style"
            change = ("content", words) if size else UNCHANGED
            media.append(ColumnShift(name, size, column.kind, *change, 0.0, 0.0, 0.0, None))  # type: ignore[arg-type]
        else:
            cells[name], target[name] = _cells(column, problem.X[:, span], "source"), given[name].to_numpy()
            if not of_source or len(getattr(column, "levels", ())) >= FEWEST_LEVELS:  # Some levels may have been cut.
                target[name] = _cells(column, problem.X_target[:, span], "target")
    source = pd.DataFrame({name: cells[name] for name in encoder.kinds if name in cells})
    shifts = column_shifts(source, pd.DataFrame(target), rng) if cells else ()
    shifts = tuple(_without_rare(shift, source[shift.name]) for shift in shifts)
    return tuple(sorted([*shifts, *media], key=lambda shift: (shift.change != "units", -shift.size)))


def _cells(column: Column, features: Matrix, side: str) -> Array:
    """Cells with the distribution that a column's features imply, in no order."""
    is_centred = sparse.issparse(features)
    features = features.toarray() if is_centred else features
    if isinstance(column, DateColumn):
        middle = (column.first + column.last) / 2
        # Only a gap has a cosine of exactly zero.
        days = _with_gaps(features[:, 0] + middle, middle, int((features[:, -1] == 0).sum()) * bool(column.cycles))
        return pd.to_datetime(days, unit="D").to_numpy()
    if isinstance(column, NumberColumn):
        values = np.round(features[:, 0] + column.fill, 9) if is_centred else features[:, 0]
        # With no flag, a gap shows as the fill, unless that is so round that it may be a value.
        filled = np.isclose(values, column.fill, rtol=1e-9).sum() * (column.fill != round(column.fill, 3))
        return _with_gaps(values, column.fill, round(features[:, 1].sum()) if column.flags_gaps else filled)
    assert isinstance(column, CategoryColumn)
    counts = features.sum(axis=0)
    if column.width == len(column.levels):  # A gap is written as the source's shares.
        gaps = np.count_nonzero(features[:, 0] == column.gap[0].astype(features.dtype)) * (column.gap[0] < 1)
        counts = np.append(np.maximum(counts - gaps * column.gap, 0), gaps)
    counts = np.diff(np.round(counts.cumsum()), prepend=0).astype(int)
    known = np.repeat(np.array([*column.levels, None], dtype=object), counts)[: len(features)]
    # The other rows had levels too rare to keep. Each gets one of its own, which is never shown.
    return np.append(known, [f"\0{side}{number}" for number in range(len(features) - len(known))])


def _with_gaps(values: Array, fill: float, count: int) -> Array:
    values = values.astype(np.float64)
    values[np.argsort(np.abs(values - fill))[:count]] = np.nan
    return values


def _without_rare(shift: ColumnShift, cells: pd.Series) -> ColumnShift:
    """The source's rare levels were not kept, so only a larger share than theirs can be new."""
    if not shift.unseen:
        return shift
    return replace(shift, unseen=max(shift.unseen - float(cells.str.startswith("\0", na=False).mean()), 0.0))
