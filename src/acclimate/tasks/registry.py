"""The tasks' methods and readers, each imported when it is asked for."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from acclimate.core.checks import check_choice
from acclimate.core.errors import InputError, listed
from acclimate.tasks.base import TaskEstimator
from acclimate.tasks.files import Examples, Layout
from acclimate.tasks.names import METHODS


def methods() -> dict[str, type[TaskEstimator]]:
    """Each task method's class by its name."""
    return {name: method_for(task, name) for task, names in METHODS.items() for name in names}


def method_for(task: str, name: str | None = None) -> type[TaskEstimator]:
    check_choice("task", task, METHODS)
    for known in METHODS[task]:
        if name is None or name.lower() in (known.lower(), "auto"):
            return getattr(import_module("acclimate.tasks"), known)
    raise InputError(f"{name!r} is no method for {task}. That task has {listed(METHODS[task])}.")


def read(path: str | os.PathLike[str], task: str, columns: Mapping[str, str] | None = None) -> Examples:
    """A file or folder in one of the task's formats, as `X` and `y` for its estimators.

    `columns` gives a table's own name for any of the task's columns, as in `{"label": "stars"}`.
    """
    return method_for(task).files.examples(Path(path), Layout(columns=dict(columns or {})))
