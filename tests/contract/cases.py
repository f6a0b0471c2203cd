"""How the contract builds and fits a method. A module cases_*.py adds what the methods of its settings need.

Such a module may define, each by a method's name or by a setting:

SETTINGS   the settings to build with
FITS       a function (model, X, y, X_target, y_target, arguments) that fits, and returns the fitted model
EXCUSED    {(method, test): the reason why that promise cannot apply to it}
"""

from importlib import import_module
from pathlib import Path

import numpy as np

MODULES = [import_module(f"contract.{path.stem}") for path in sorted(Path(__file__).parent.glob("cases_*.py"))]
SETTINGS, FITS, EXCUSED = (
    {key: value for module in MODULES for key, value in getattr(module, name, {}).items()}
    for name in ("SETTINGS", "FITS", "EXCUSED")
)
#: A few dozen steps of a small network are enough for the contract's problems.
BRIEFLY = {"epochs": 5, "width": 16, "learning_rate": 0.02}


def build(method, task="classification", **settings):
    accepted = method().get_params()
    usual = {
        name: value for name, value in {"task": task, **(BRIEFLY if method.extra else {})}.items() if name in accepted
    }
    own = SETTINGS.get(method.__name__, SETTINGS.get(method.facts.setting, {}))
    return method(**{"random_state": 0, **usual, **own, **settings})


def some_labels(y_target, count=10):
    known = np.full(len(y_target), None, dtype=object)
    known[:count] = list(np.asarray(y_target)[:count].tolist())
    return known


def fit(model, X, y, X_target, y_target, /, **arguments):
    """Fit with whatever else the method's setting calls for."""
    setting = model.facts.setting
    if setting == "few target labels":
        arguments.setdefault("y_target", some_labels(y_target))
    if setting in ("several sources", "generalisation"):
        arguments.setdefault("domains", np.arange(len(y)) // 2 % 2)
    if setting == "several targets":
        arguments.setdefault("target_domains", np.arange(len(y_target)) // 2 % 2)
    if own := FITS.get(type(model).__name__, FITS.get(setting)):
        return own(model, X, y, X_target, y_target, arguments)
    return model.fit(X, y, X_target=X_target, **arguments)
