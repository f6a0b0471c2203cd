"""A table's rows: the methods that were asked for, and the unadapted model that each is measured against."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import cloudpickle
import joblib
from array_api_compat import is_torch_array
from sklearn.base import clone

from acclimate.auto.chosen import check_installed
from acclimate.auto.estimators import Auto, AutoClassifier, AutoRegressor
from acclimate.catalogue import method_named
from acclimate.core.checks import to_numpy
from acclimate.core.errors import InputError, listed
from acclimate.datasets.domain_set import SetTask
from acclimate.encode.media import encoder_names
from acclimate.io.table import distinct
from acclimate.shallow.method import BY_SOURCE_DOMAIN, Method
from acclimate.shallow.without_target import WithoutTarget
from acclimate.tasks.base import TaskEstimator
from acclimate.tasks.names import METHODS, task_of
from acclimate.tasks.registry import method_for

Protocol = Literal["pairs", "several-sources", "generalisation"]
#: Names or estimators, or either under names of your own.
Methods: TypeAlias = str | Sequence[Any] | Mapping[str, Any]

AUTO = "auto"


@dataclass(frozen=True)
class Entry:
    name: str
    #: Unfitted, and without its seed and its encoders.
    model: Any
    encoders: tuple[str, ...]
    protocol: Protocol
    #: The name of the row that it is measured against. None for such a row.
    baseline: str | None = None
    #: Whether this is the automatic mode's own unadapted model, which comes of the same fit.
    is_by_product: bool = False

    @cached_property
    def digest(self) -> str:
        try:
            return joblib.hash((_in_full(self.model), self.encoders, self.protocol), "sha1")
        except Exception as error:
            raise InputError(f"The settings of {self.name} cannot be recorded: {error}.") from error


def new_model(name: str, task: SetTask) -> Any:
    if (own := task_of(name)) or (task == "detection" and name.lower() == AUTO):
        return method_for(own or task, name)()
    if name.lower() == AUTO:
        return AutoRegressor() if task == "regression" else AutoClassifier()
    return method_named(name)()


def entries_for(methods: Methods, task: SetTask, encoder: Any, protocol: Protocol | None) -> list[Entry]:
    """The baselines, each once, then the methods."""
    if isinstance(methods, Mapping):
        named = list(methods.items())
    else:
        named = [("", each) for each in (methods if isinstance(methods, list | tuple) else [methods])]
    if not named:
        raise InputError("Name one or more methods to compare.")
    given = [_entry(str(name), each, task, encoder, protocol) for name, each in named]
    given = list({(entry.name, entry.digest): entry for entry in given}.values())
    plains = list(map(_unadapted, given))
    # A method that is given and is a baseline too keeps the name that it was given.
    as_given = {entry.digest: entry for entry in given if not isinstance(entry.model, Auto)}
    baselines = {plain.digest: as_given.get(plain.digest, plain) for plain in plains}
    others = [
        (entry, plain) for entry, plain in zip(given, plains, strict=True) if entry is not baselines[plain.digest]
    ]
    rows = [*baselines.values(), *(entry for entry, _ in others)]
    # Within a table, each row has a name of its own.
    names = {each: iter(distinct(row.name for row in rows if row.protocol == each)) for each in get_args(Protocol)}
    baselines = {digest: replace(row, name=next(names[row.protocol])) for digest, row in baselines.items()}
    return [
        *baselines.values(),
        *(replace(row, name=next(names[row.protocol]), baseline=baselines[plain.digest].name) for row, plain in others),
    ]


def _entry(name: str, given: Any, task: SetTask, encoder: Any, protocol: Protocol | None) -> Entry:
    if not isinstance(given, str | Auto | Method | TaskEstimator):
        raise InputError(
            f"A method must be 'auto', one of acclimate.methods() or its name, not {given!r}. "
            "Give an estimator of your own to one, as in NoAdaptation(estimator)."
        )
    model = new_model(given, task) if isinstance(given, str) else clone(given)
    if task not in model.facts.tasks and (task == "detection" or not isinstance(model, Method)):
        able = f" For that, use {listed(METHODS[task])}." if task in METHODS else ""
        raise InputError(f"{type(model).__name__} does {' and '.join(model.facts.tasks)} only, not {task}.{able}")
    model.check_installed() if isinstance(model, TaskEstimator) else check_installed(model)
    getattr(model, "_check_settings", lambda: None)()
    name, own = name or _name(model.set_params(random_state=None)), model.get_params(deep=False)
    fixed = {"random_state": None, "encoder": None, "task": task}
    model.set_params(**{setting: value for setting, value in fixed.items() if setting in own})
    return Entry(name, model, encoder_names(own.get("encoder") or encoder), protocol or _protocol_of(model))


def _protocol_of(model: Any) -> Protocol:
    if isinstance(model, Auto) and model.method is not None:
        model = method_named(model.method)() if isinstance(model.method, str) else model.method
    if isinstance(model, WithoutTarget) and model._ignores_target():
        return "generalisation"
    return "several-sources" if model.facts.setting in BY_SOURCE_DOMAIN else "pairs"


def _unadapted(entry: Entry) -> Entry:
    if isinstance(entry.model, Auto):
        return replace(entry, name=f"{entry.name}, unadapted", is_by_product=True)
    if isinstance(entry.model, TaskEstimator):
        plain = clone(entry.model).set_params(strength=0)
        return replace(entry, name=_name(plain), model=plain)
    plain = entry.model.unadapted().set_params(task="auto")
    return replace(entry, name=_name(plain), model=plain.set_params(task=entry.model.task))


def _name(model: Any) -> str:
    text = " ".join(repr(model).split()).removesuffix("()")
    return text.replace(type(model).__name__, AUTO, 1) if isinstance(model, Auto) else text


def _in_full(value: Any) -> Any:
    """A setting in a form that hashes alike in every process, with a network's weights and a function's code."""
    if isinstance(value, list | tuple):
        return list(map(_in_full, value))
    if isinstance(value, Mapping):
        return sorted(((str(key), _in_full(each)) for key, each in value.items()), key=lambda item: item[0])
    if is_torch_array(value):
        return to_numpy(value.double())
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(value, "get_params"):
        return _in_full([type(value), value.get_params(deep=False)])
    if hasattr(value, "state_dict"):
        return _in_full([type(value), repr(value), value.state_dict()])
    return hashlib.sha256(cloudpickle.dumps(value)).digest() if callable(value) else value
