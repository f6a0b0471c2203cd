"""Every method by name, and model files back into estimators."""

import importlib
import os
import pkgutil
from functools import cache
from typing import Any

from acclimate.core.errors import InputError, ModelFileError
from acclimate.encode.predictor import Predictor
from acclimate.estimator import Estimator
from acclimate.io.model_file import damaged, read_model
from acclimate.io.saved import SavedModel, SavedTask

PACKAGES = ("acclimate.shallow", "acclimate.selection", "acclimate.deep.methods")


@cache
def _estimators_in(*packages: str) -> dict[str, type[Estimator]]:
    modules = (
        importlib.import_module(module.name)
        for package in packages
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    )
    found = {
        value.__name__: value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Estimator) and "facts" in vars(value)
    }
    return dict(sorted(found.items(), key=lambda item: item[0].lower()))


def methods() -> dict[str, type[Estimator]]:
    """Each method's class by its name. A class's `facts` say what it is for."""
    return dict(_estimators_in(*PACKAGES))


def method_named(name: str) -> type[Estimator]:
    for known, method in methods().items():
        if known.lower() == name.lower():
            return method
    raise InputError(f"There is no method {name!r}. The methods are {', '.join(methods())}.")


def load(path: str | os.PathLike[str], *, trust: bool = False) -> Any:
    """Open a model file. No code from it runs, unless it holds its author's own estimator and you `trust` it."""
    estimators = _estimators_in(*PACKAGES, "acclimate.auto")
    saved = read_model(path, trust=trust)
    if isinstance(saved, SavedTask):
        tasks = importlib.import_module("acclimate.tasks")
        if saved.method not in tasks.__all__ or not hasattr(method := getattr(tasks, saved.method), "from_saved"):
            raise _too_new(saved.method)
        return method.from_saved(saved)
    if not (isinstance(saved, SavedModel) and isinstance(saved.predictor, Predictor)):
        raise damaged(path, "it holds no predictor")
    if saved.method not in estimators:
        raise _too_new(saved.method)
    try:
        saved.predictor.outputs(saved.predictor.encoder.blank_row())
        return estimators[saved.method].from_saved(saved)
    except Exception as error:
        raise damaged(path, f"its parts do not fit together: {error}") from error


def _too_new(method: str) -> ModelFileError:
    return ModelFileError(f"The model is a {method}, which this release does not have. Upgrade acclimate.")
