"""The method that --method and --set describe."""

import ast
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from acclimate.auto.chosen import check_installed
from acclimate.catalogue import method_named
from acclimate.core.errors import InputError, listed

WORDS = {"true": True, "false": False, "none": None}
#: Settings that take a Python object, or that act while rows are read, which here the automatic mode does.
IN_PYTHON_ONLY = (
    *("estimator", "network", "method", "classifier", "discriminator", "candidates", "graph", "augment", "terms"),
    *("encoder", "fine_tune", "task"),
)


def chosen_method(name: str | None, settings: Sequence[str]) -> Any:
    """None for the automatic blend. Whatever can be checked without data is checked here."""
    if not name or name.lower() == "auto":
        if settings:
            raise InputError("--set gives the settings of one method, so it needs --method.")
        return None
    method = method_named(name)()
    check_installed(method)
    apply_settings(method, settings, IN_PYTHON_ONLY)
    return method


def apply_settings(method: Any, settings: Sequence[str], barred: Collection[str]) -> None:
    known = [setting for setting in method.get_params(deep=False) if setting not in barred]
    for setting, text in named_values(settings, "--set", "NAME=VALUE").items():
        if (setting := setting.replace("-", "_")) not in known:
            raise InputError(f"--set cannot give {type(method).__name__} {setting!r}. It takes {listed(known, 60)}.")
        method.set_params(**{setting: _value(text)})
    getattr(method, "_check_settings", lambda: None)()


def named_values(pairs: Sequence[str], flag: str, form: str) -> dict[str, str]:
    values = {}
    for given in pairs:
        name, equals, values[name] = (part.strip() for part in given.partition("="))
        if not (equals and values[name]):
            raise InputError(f"{flag} takes {form}, not {given!r}.")
    return values


def _value(text: str) -> object:
    """A number, a list of them, true, false or none; anything else is text."""
    with suppress(ValueError, SyntaxError, TypeError):
        return WORDS[text.lower()] if text.lower() in WORDS else ast.literal_eval(text)
    return text
