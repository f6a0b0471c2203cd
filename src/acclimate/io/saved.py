"""What a model file holds about an estimator."""

from typing import Any

import numpy as np

from acclimate.core.errors import InputError
from acclimate.core.records import record

#: These settings say where a run took place. They are no part of the model, or of its file.
OF_THE_MACHINE = ("checkpoint", "device")


@record("saved_model")
class SavedModel:
    #: The estimator's class name.
    method: str
    settings: dict[str, Any]
    predictor: Any
    attributes: dict[str, Any]


@record("saved_task")
class SavedTask:
    """A fitted estimator of `acclimate.tasks`."""

    method: str
    settings: dict[str, Any]
    state: dict[str, Any]
    notes: tuple[str, ...]
    history: dict[str, Any]
    #: The names that the fit's tables gave the task's columns.
    columns: dict[str, str]


@record("unsaved")
class Unsaved:
    """Stands in for a setting that was an object, such as a base estimator. Prediction does not need it."""

    description: str


def check_all_kept(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if isinstance(value, Unsaved):
            raise InputError(f"The model file did not keep {name}={value.description}. Set it again to refit.")


def saved_setting(value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = tuple(saved_setting(item) for item in value)
        return Unsaved("[...]") if any(isinstance(item, Unsaved) for item in items) else items
    if value is None or isinstance(value, bool | int | float | str | np.number | np.bool_ | Unsaved):
        return value
    return Unsaved(f"{type(value).__name__}(...)")
