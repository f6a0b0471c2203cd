"""Whatever holds users, items and ratings, checked and numbered."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError, listed
from acclimate.core.limits import MAX_VALUE
from acclimate.core.types import Array
from acclimate.io.table import tidy
from acclimate.tasks.checks import Place, place_in

USERS, ITEMS = SIDES = (0, 1)
#: Each side's column, and its other usual names.
NAMES = {"user": ("user_id", "customer", "customer_id"), "item": ("item_id", "movie_id", "movie", "product_id")}


@dataclass(frozen=True, eq=False)
class Ratings:
    #: A row of user numbers above a row of item numbers.
    pairs: Array
    #: The ends of each rating's interval, which are equal for an exact one.
    low: Array
    high: Array
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.low)

    @property
    def are_exact(self) -> bool:
        return np.array_equal(self.low, self.high)

    @property
    def keys(self) -> Array:
        return np.ravel_multi_index(tuple(self.pairs), self.shape)

    def counts(self, side: int) -> Array:
        return np.bincount(self.pairs[side], minlength=self.shape[side])

    def take(self, rows: Array) -> Self:
        return replace(self, pairs=np.ascontiguousarray(self.pairs[:, rows]), low=self.low[rows], high=self.high[rows])

    def followed_by(self, more: Self) -> Self:
        low, high = np.append(self.low, more.low), np.append(self.high, more.high)
        return replace(more, pairs=np.hstack([self.pairs, more.pairs]), low=low, high=high)

    def scale(self) -> tuple[float, float]:
        """The mean and the spread of exact ratings."""
        return float(self.low.mean()), float(self.low.std()) if np.ptp(self.low) else 1.0

    def standardised(self, mean: float, spread: float) -> Self:
        return replace(self, low=(self.low - mean) / spread, high=(self.high - mean) / spread)

    def merged(self) -> Self:
        """A rating a pair, in order of user and item. A pair that was rated several times gets the mean."""
        _, first, group, times = np.unique(self.keys, return_index=True, return_inverse=True, return_counts=True)
        low, high = (np.bincount(group, end) / times for end in (self.low, self.high))
        return replace(self.take(first), low=low, high=high)


@dataclass(frozen=True, kw_only=True)
class Domains:
    """Both domains under one numbering, in which the target's ids come first."""

    ids: tuple[Array, ...]
    #: How many users and items the target names.
    named: tuple[int, ...]
    source: Ratings
    target: Ratings
    #: The target's pairs that have no rating.
    asked: Array
    #: One number a pair, for each row as given: the target's, then the source's.
    row_keys: Array
    notes: list[str]

    @classmethod
    def of(cls, X: Any, y: Any, X_target: Any, y_target: Any) -> Self:
        frames = [pair_frame([] if X_target is None else X_target, "X_target"), pair_frame(X, "X")]
        cut = len(frames[0])
        sides = [_numbered([ids_of(frames[0], name, "X_target"), ids_of(frames[1], name, "X")]) for name in NAMES]
        pairs, ids = np.array([codes for codes, _ in sides]), tuple(names for _, names in sides)
        shape = tuple(map(len, ids))
        known = np.full(cut, np.nan) if y_target is None else exact(y_target, "y_target")
        target = Ratings(pairs[:, :cut], known, known, shape)
        source = Ratings(pairs[:, cut:], *intervals(y, place_in("y")), shape)
        if np.isnan(source.low).all():
            raise InputError("y holds no ratings, and a source needs them. Give a click or a purchase the rating 1.")
        notes, kept = [], []
        for name, given in (("source", source), ("target", target)):
            rated = given.take(~np.isnan(given.low))
            kept.append(rated.merged())
            if repeats := len(rated) - len(kept[-1]):
                notes.append(
                    f"The {name} rates some pairs again ({repeats:,} in all). Each pair counts once, by its mean."
                )
        if blank := int(np.isnan(source.low).sum()):
            notes.append(f"The source's rows without a rating ({blank:,}) were left out.")
        return cls(
            ids=ids,
            named=tuple(int(codes.max(initial=-1)) + 1 for codes in target.pairs),
            source=kept[0],
            target=kept[1],
            asked=target.pairs[:, np.isnan(target.low)],
            row_keys=np.concatenate([target.keys, source.keys]),
            notes=notes,
        )


def pair_frame(X: Any, name: str) -> pd.DataFrame:
    """The columns `user` and `item` of a table, or else the two cells of each row."""
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    if not isinstance(X, pd.DataFrame):
        cells = X if isinstance(X, np.ndarray) else np.array(list(X), dtype=object)
        if len(cells) and cells.shape[1:] != (2,):
            raise InputError(f"{name} must hold a user and an item in each row, but has shape {cells.shape}.")
        return pd.DataFrame(cells.reshape(-1, 2), columns=list(NAMES)).infer_objects()
    own = {str(column).casefold().replace("_", "").strip(): at for at, column in enumerate(X.columns)}
    found = [
        next((own[key] for spelling in (side, *others) if (key := spelling.replace("_", "")) in own), None)
        for side, others in NAMES.items()
    ]
    if None in found:
        if X.shape[1] != 2 or "rating" in own:
            raise InputError(f"{name} needs the columns 'user' and 'item'. It has {listed(list(map(str, X.columns)))}.")
        found = [1, 0] if found[USERS] == 1 or found[ITEMS] == 0 else [0, 1]
    return X.iloc[:, found].set_axis(list(NAMES), axis=1)


def ids_of(frame: pd.DataFrame, side: str, place: str | Place) -> tuple[Array, Array]:
    """Each row's number among the distinct ids, and those ids as text: 7, 7.0 and "7" are one id, "007" another."""
    codes, values = pd.factorize(frame[side])
    texts = np.array([*map(_id_text, values.tolist()), ""], dtype=object)
    if (blank := (texts == "")[codes]).any():
        where = place_in(place) if isinstance(place, str) else place
        raise InputError(f"{where(int(blank.argmax()))} has no {side}.")
    return codes, texts[:-1]


def _id_text(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else tidy(str(value))


def _numbered(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    numbers, ids = pd.factorize(np.concatenate([texts for _, texts in parts]))
    starts = np.cumsum([0, *(len(texts) for _, texts in parts[:-1])])
    return np.concatenate([numbers[start + codes] for start, (codes, _) in zip(starts, parts, strict=True)]), ids


def intervals(y: Any, place: Place) -> tuple[Array, Array]:
    """The low and high ends of ratings, each a number, a pair of ends or None. A missing end is infinite."""
    try:
        ends = np.array(y, dtype=np.float64)
    except (TypeError, ValueError):
        cells = y.to_numpy(dtype=object) if hasattr(y, "to_numpy") else y
        ends = np.array([_ends(cell, place, row) for row, cell in enumerate(cells)])
    if ends.shape[1:] not in ((), (1,), (2,)):
        raise InputError(f"{place(0)} must be a rating, or the low and high ends of one.")
    low, high = (ends, ends) if ends.ndim == 1 else (ends[:, 0], ends[:, -1])
    blank = ~(low > -np.inf) & ~(high < np.inf)
    low, high = (np.where(np.isnan(end), far, end) for end, far in ((low, -np.inf), (high, np.inf)))
    huge = [(abs(end) > MAX_VALUE) & (end != far) for end, far in ((low, -np.inf), (high, np.inf))]
    for row in np.flatnonzero(huge[0] | huge[1])[:1]:
        raise InputError(f"{place(row)} has a rating of {(low if huge[0][row] else high)[row]:g}, which is too large.")
    for row in np.flatnonzero(low > high)[:1]:
        raise InputError(f"{place(row)} has an interval whose low end, {low[row]:g}, is above its high, {high[row]:g}.")
    return np.where(blank, np.nan, low), np.where(blank, np.nan, high)


def _ends(cell: Any, place: Place, row: int) -> list[float]:
    ends = list(cell) if isinstance(cell, tuple | list | np.ndarray) and len(cell) == 2 else [cell, cell]
    if not all(isinstance(end, Real) or pd.isna(end) is True for end in ends):
        raise InputError(f"{place(row)} must be a rating, or the low and high ends of one, not {cell!r}.")
    return [np.nan if pd.isna(end) else float(end) for end in ends]


def exact(y: Any, place: str | Place) -> Array:
    """Ratings that may not be intervals, with NaN for none."""
    where = place_in(place) if isinstance(place, str) else place
    low, high = intervals(y, where)
    for row in np.flatnonzero(low < high)[:1]:
        raise InputError(f"{where(row)} is an interval. Only a source may hold those: the target's ratings are exact.")
    return low
