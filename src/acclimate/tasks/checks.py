"""Checks of the examples that any task is given, and how a message names the one at fault."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import pandas as pd

from acclimate.core.errors import InputError

#: From an example's position to its place in a message, such as "reviews.csv, line 12" or "X[10]".
Place: TypeAlias = Callable[[int], str]

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def place_in(argument: str) -> Place:
    return lambda at: f"{argument}[{at}]"


def checked_texts(cells: Any, place: Place, what: str = "text", *, may_be_empty: bool = False) -> list[str]:
    """Valid Unicode with every character where it was, so that offsets hold. A gap that may be is ""."""
    texts = []
    for at, cell in enumerate(cells):
        if not isinstance(cell, str) and pd.isna(cell) is not True:
            raise InputError(f"{place(at)}: the {what} must be a string, not {type(cell).__name__}.")
        text = _HALF_CHARACTER.sub("\ufffd", cell) if isinstance(cell, str) else ""
        if not (may_be_empty or text.strip()):
            raise InputError(f"{place(at)}: the {what} is empty.")
        texts.append(text)
    return texts


def check_lengths(X: Any, y: Any, name: str, labels: str) -> None:
    for given, called in ((X, name), (y, labels)):
        if isinstance(given, str | os.PathLike) or not hasattr(given, "__len__"):
            raise InputError(f"{called} must hold one item an example. To read a file, use acclimate.tasks.read.")
    if len(X) != len(y):
        raise InputError(f"{name} has {len(X):,} examples, but {labels} has {len(y):,}.")
