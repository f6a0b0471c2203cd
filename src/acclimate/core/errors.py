"""Errors and warnings whose messages are written for the user."""

from collections.abc import Sequence


class AcclimateError(Exception):
    """A problem that the user can fix. The command line prints it and exits with status 2."""


class InputError(AcclimateError, ValueError):
    """The data or a setting cannot be used."""


class ModelFileError(AcclimateError, ValueError):
    """A model file cannot be written or opened."""


class DivergenceError(AcclimateError, FloatingPointError):
    """A term of a network's loss grew without bound."""


class MissingExtraError(AcclimateError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(f"{purpose} needs the '{extra}' extra: in the project's folder, run pip install '.[{extra}]'")
        self._given = purpose, extra

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), self._given  # So that it can come back from a worker.


class NotAdaptedWarning(UserWarning):
    """A method lacked what it needs, so it was fitted without adapting."""


def listed(names: Sequence[str], most: int = 6) -> str:
    """Quote names for a message, cutting a long list short."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
