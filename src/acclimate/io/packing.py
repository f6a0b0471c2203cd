"""Records to JSON values with their bulky parts set aside, and back."""

import math
import pickle
import types
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

import numpy as np

from acclimate.core.errors import ModelFileError
from acclimate.core.records import RECORD_TAGS, RECORD_TYPES
from acclimate.core.steps import Foreign, Trees
from acclimate.core.types import Array


@dataclass
class Packer:
    """Collects the records, arrays and files that packed values refer to. A shared part is stored once."""

    records: list[dict[str, Any]] = field(default_factory=list)
    arrays: dict[str, Array] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    _packed: dict[int, tuple[Any, dict[str, Any]]] = field(default_factory=dict)

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple | list):
            return [self.pack(item) for item in value]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.pack(item) for key, item in value.items()}}
        if id(value) not in self._packed:
            self._packed[id(value)] = value, self._set_aside(value)
        return self._packed[id(value)][1]

    def _set_aside(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            name = str(len(self.arrays))
            self.arrays[name] = np.array(value, order="C")
            return {"array": name}
        if type(value) not in RECORD_TAGS:
            raise TypeError(f"a model file cannot hold a {type(value).__name__}")
        stored: dict[str, Any] = {}
        if isinstance(value, Trees):
            stored["text"] = {"text": self._file("trees", "txt", value.text.encode())}
        if isinstance(value, Foreign):
            stored["model"] = {"pickle": self._file("own", "pickle", _pickled(value.model))}
        stored |= {f.name: self.pack(getattr(value, f.name)) for f in fields(value) if f.name not in stored}
        self.records.append({"tag": RECORD_TAGS[type(value)], "fields": stored})
        return {"record": len(self.records) - 1}

    def _file(self, folder: str, suffix: str, content: bytes) -> str:
        name = f"{folder}/{len(self.files)}.{suffix}"
        self.files[name] = content
        return name


def _pickled(model: Any) -> bytes:
    try:
        return pickle.dumps(model)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ModelFileError(f"Your own estimator or network is saved with pickle, which failed: {error}") from error


class Unpacker:
    """Rebuilds values, and the records that they refer to. Each field must have its declared type."""

    def __init__(
        self,
        records: list[dict[str, Any]],
        arrays: dict[str, Array],
        read: Callable[[str], bytes],
        modules: Iterable[types.ModuleType],
        *,
        trust: bool,
    ) -> None:
        """`modules` imports one more at each step, and is gone through only as far as unknown tags need."""
        self._arrays, self._read, self._modules, self._trust = arrays, read, iter(modules), trust
        self._stored = records
        self._built: dict[int, Any] = {}

    def unpack(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(self.unpack(item) for item in value)
            case {"dict": dict(items)}:
                return {key: self.unpack(item) for key, item in items.items()}
            case {"float": str(text)}:
                return float(text)
            case {"array": str(name)}:
                return self._arrays[name]
            case {"record": int(position)}:
                if position not in self._built:
                    self._built[position] = self._build(self._stored[position]["tag"], self._stored[position]["fields"])
                return self._built[position]
            case {"text": str(name)}:
                return self._read(name).decode()
            case {"pickle": str(name)}:
                if not self._trust:
                    raise ModelFileError(
                        "This model holds its author's own estimator, and opening that runs code. If you trust "
                        "where the file came from, pass trust=True (--trust on the command line)."
                    )
                return pickle.loads(self._read(name))
            case dict():
                raise ValueError(f"unknown kind of value {sorted(value)}")
        return value

    def _build(self, tag: str, stored: dict[str, Any]) -> Any:
        if tag not in RECORD_TYPES and not any(tag in RECORD_TYPES for _ in self._modules):
            raise ModelFileError(f"The model has a part, {tag!r}, that this release does not know. Upgrade acclimate.")
        values = {name: self.unpack(value) for name, value in stored.items()}
        for name, value in values.items():
            if not _has_type(value, _field_types(tag)[name]):
                raise TypeError(f"{tag}.{name} has the wrong type")
        return RECORD_TYPES[tag](**values)


@cache
def _field_types(tag: str) -> dict[str, Any]:
    return typing.get_type_hints(RECORD_TYPES[tag])


def _has_type(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_has_type(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is tuple and arguments[-1] is Ellipsis:
        return isinstance(value, tuple) and all(_has_type(item, arguments[0]) for item in value)
    if hint is Any:
        return True
    if hint == Array:
        return isinstance(value, np.ndarray)
    return isinstance(value, (int, float) if hint is float else origin or hint)
