"""Every method by name, and model files back into estimators."""

import importlib
import os
import pkgutil
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

from acclimate.core.errors import InputError, ModelFileError
from acclimate.encode.predictor import Predictor
from acclimate.estimator import Estimator
from acclimate.io.model_file import damaged, read_model
from acclimate.io.saved import SavedModel, SavedTask

PACKAGES = ("acclimate.shallow", "acclimate.selection", "acclimate.deep.methods")


def _modules(*packages: str) -> Iterator[ModuleType]:
    """Each is imported only when it is reached."""
    for package in packages:
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
            yield importlib.import_module(module.name)


def _model_modules() -> Iterator[ModuleType]:
    """Wherever a saved estimator or one of its records may be defined, the likeliest first."""
    yield importlib.import_module("acclimate.auto.estimators")
    yield from _modules(*PACKAGES, "acclimate.auto")


def _estimators_in(modules: Iterator[ModuleType]) -> Iterator[type[Estimator]]:
    values = (value for module in modules for value in vars(module).values())
    return (each for each in values if isinstance(each, type) and issubclass(each, Estimator) and "facts" in vars(each))


@cache
def _methods() -> list[type[Estimator]]:
    return sorted(_estimators_in(_modules(*PACKAGES)), key=lambda method: method.__name__.lower())


def methods() -> dict[str, type[Estimator]]:
    """Each method's class by its name. A class's `facts` say what it is for."""
    return {method.__name__: method for method in _methods()}


def method_named(name: str) -> type[Estimator]:
    for known, method in methods().items():
        if known.lower() == name.lower():
            return method
    raise InputError(f"There is no method {name!r}. The methods are {', '.join(methods())}.")


def load(path: str | os.PathLike[str], *, trust: bool = False) -> Any:
    """Open a model file. No code from it runs, unless it holds its author's own estimator and you `trust` it."""
    saved = read_model(path, trust=trust, modules=_model_modules())
    if isinstance(saved, SavedTask):
        tasks = importlib.import_module("acclimate.tasks")
        if saved.method not in tasks.__all__ or not hasattr(method := getattr(tasks, saved.method), "from_saved"):
            raise _too_new(saved.method)
        return method.from_saved(saved)
    if not (isinstance(saved, SavedModel) and isinstance(saved.predictor, Predictor)):
        raise damaged(path, "it holds no predictor")
    estimator = next((each for each in _estimators_in(_model_modules()) if each.__name__ == saved.method), None)
    if estimator is None:
        raise _too_new(saved.method)
    try:
        saved.predictor.try_out()
        return estimator.from_saved(saved)
    except Exception as error:
        raise damaged(path, f"its parts do not fit together: {error}") from error


def _too_new(method: str) -> ModelFileError:
    return ModelFileError(f"The model is a {method}, which this release does not have. Upgrade acclimate.")
