"""Rows whose image cannot be read: they are named, and fitting and predicting go on without them."""

from dataclasses import replace

import numpy as np

from acclimate.core.checks import take_rows
from acclimate.core.errors import InputError, listed
from acclimate.core.problem import Problem
from acclimate.core.types import Array, Rows
from acclimate.encode.encoders import Encoder, TableEncoder
from acclimate.encode.media import Note
from acclimate.io.images import image_name

NAMED_IMAGES = 10


class UnreadableImageWarning(UserWarning):
    """Some rows got no prediction."""


def unreadable_names(encoder: Encoder, X: Rows, rows: Array, *, first: int = 0, gaps: bool = True) -> list[str]:
    """What to call these rows of `X`, which starts at row `first`. Rows that name no image count only with `gaps`."""
    if not isinstance(encoder, TableEncoder) or not len(rows):
        return []
    table = encoder.table(X)
    columns = [table[name] for name, kind in encoder.kinds.items() if kind == "image"]
    if not gaps:
        rows = rows[np.any([column.notna().to_numpy()[rows] for column in columns], axis=0)]
    return [" or ".join(image_name(column.iloc[row], first + row) for column in columns) for row in rows.tolist()]


def unreadable_sentence(names: list[str], side: str = "") -> str:
    count = f"{len(names):,} {side + ' ' if side else ''}image{'s' * (len(names) > 1)}"
    outcome = "Left out" if side == "source" else "No prediction for"
    return f"{outcome} {count} that could not be read: {listed(names, NAMED_IMAGES)}."


def without_unreadable(
    X: Rows, X_target: Rows, problem: Problem, encoders: tuple[Encoder, Encoder], note: Note
) -> tuple[Rows, Rows, Problem]:
    """The rows and their problem, less the rows that the source's and the target's encoder could not read."""
    if (lost := encoders[0].unreadable(problem.X)).any():
        note(unreadable_sentence(unreadable_names(encoders[0], X, np.flatnonzero(lost)), "source"))
        X, problem = take_rows(X, np.flatnonzero(~lost)), problem.with_source_rows(np.flatnonzero(~lost))
        if len(problem.y) < 2 or (not problem.is_regression and len(np.unique(problem.y)) < 2):
            raise InputError("Too few of the source's images can be read: two are needed, of different classes.")
        if problem.domains is not None:
            present, numbers = np.unique(problem.domains, return_inverse=True)
            names = tuple(problem.domain_names[number] for number in present) if len(present) > 1 else ()
            problem = replace(problem, domains=numbers if names else None, domain_names=names)
    if (lost := encoders[1].unreadable(problem.X_target)).any():
        names = tuple(unreadable_names(encoders[1], X_target, np.flatnonzero(lost)))
        if lost.all():
            raise InputError(f"None of the target's images can be read: {listed(names)}.")
        note(unreadable_sentence(list(names), "target"))
        problem = problem.with_labels(~lost[problem.labelled])
        X_target, problem = take_rows(X_target, np.flatnonzero(~lost)), problem.with_target_rows(np.flatnonzero(~lost))
    return X, X_target, problem
