"""The base of every estimator: one way to check and encode input, predict and save.

A subclass declares its `facts` and implements `solve`, from a numeric `Problem` to the steps that predict.
"""

import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
from array_api_compat import is_torch_array
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from acclimate.core.checks import check_choice, check_rows, check_seed, check_weights, take_rows, to_numpy
from acclimate.core.errors import InputError, ModelFileError
from acclimate.core.facts import Facts
from acclimate.core.labels import Classes, infer_task, known_labels, real_values
from acclimate.core.limits import MAX_TARGETS
from acclimate.core.parallel import one_thread_pool
from acclimate.core.pixels import common_shape, is_image, resized, row_shape
from acclimate.core.problem import Problem, Solution
from acclimate.core.simplify import simplified
from acclimate.core.steps import Step
from acclimate.core.types import Array, Rows, Task
from acclimate.encode.compact import encoded_domains
from acclimate.encode.encoders import ArrayEncoder, Encoder, ResizingEncoder, TableEncoder, fit_encoder
from acclimate.encode.index import both_indexes, index_values
from acclimate.encode.media import Media
from acclimate.encode.predictor import Predictor
from acclimate.encode.unreadable import without_unreadable
from acclimate.io.atomic import replacing
from acclimate.io.model_file import read_model, write_model
from acclimate.io.saved import OF_THE_MACHINE, SavedModel, check_all_kept, saved_setting

T = TypeVar("T")
#: "target", "source", the name of one of several targets, or such a name for each row.
Domain: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]
CHECKED_ROWS = 32


@dataclass_transform(kw_only_default=True, eq_default=False)
def settings(cls: type[T]) -> type[T]:
    """Give an estimator the constructor that scikit-learn wants: a keyword a field, stored as it is."""
    return dataclass(eq=False, repr=False, kw_only=True)(cls)


@dataclass(frozen=True)
class Given:
    """The arguments of `fit`, unchecked, in the order in which `prepare` takes them."""

    X: Any
    y: Any
    X_target: Any = None
    y_target: Any = None
    domains: Any = None
    target_domains: Any = None
    sample_weight: Any = None
    domain_index: Any = None
    target_domain_index: Any = None


@dataclass(frozen=True)
class Prepared:
    """Checked input: the usable rows as given, and the same rows in numbers."""

    X: Rows
    X_target: Rows
    problem: Problem
    classes: Classes | None
    source_encoder: Encoder
    encoder: Encoder
    #: The rows of each target, if there are several.
    targets: dict[str, Array]


class Fittable(BaseEstimator):
    """What the estimators of rows and those of the other tasks share: facts, notes, and settings that are saved."""

    facts: ClassVar[Facts]
    #: The extra that fitting needs, if any.
    extra: ClassVar[str | None] = None

    #: Plain sentences on anything that the user would not expect.
    notes_: list[str]

    def note(self, sentence: str) -> None:
        notes = self.__dict__.setdefault("notes_", [])
        if sentence not in notes:
            notes.append(sentence)

    def _start_fit(self) -> None:
        """Check what holds for any method's settings, and forget the earlier fit."""
        check_all_kept(given := self.get_params(deep=False))
        for name, declared in inspect.signature(type(self)).parameters.items():
            if declared.annotation is bool:  # Or "no" would switch it on.
                check_choice(name, given[name], (True, False))
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self.notes_ = []

    def _saved_settings(self) -> dict[str, Any]:
        given = self.get_params(deep=False)
        return {name: saved_setting(value) for name, value in given.items() if name not in OF_THE_MACHINE}

    @classmethod
    def _from_settings(cls, saved: dict[str, Any], notes: Sequence[str]) -> Self:
        accepted = inspect.signature(cls).parameters.keys() - OF_THE_MACHINE
        model = cls(**{name: value for name, value in saved.items() if name in accepted})
        model.notes_ = list(notes)
        return model


class Estimator(Fittable):
    #: Fitted attributes that the model file keeps, beside `notes_`. None may hold a value for each training row.
    saved_attributes: ClassVar[tuple[str, ...]] = ()

    random_state: Any
    predictor_: Predictor
    #: Each target's own model, if there were several.
    target_steps_: dict[str, Step]

    def solve(self, problem: Problem) -> Solution:
        """Fit to a problem that is already in numbers. This is how one estimator uses another."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        X_target: Any = None,
        y_target: Any = None,
        domains: Any = None,
        target_domains: Any = None,
        sample_weight: Any = None,
        domain_index: Any = None,
        target_domain_index: Any = None,
    ) -> Self:
        """Learn from the labelled source `X`, `y` to predict rows like `X_target`.

        `y_target` holds whatever target labels are known, with None or NaN for the rest. `domains` and
        `target_domains` name each row's domain. `sample_weight` weighs the source rows. `domain_index` and
        `target_domain_index` place each row on a scale, such as time.
        """
        self._start_fit()
        try:
            prepared = self.prepare(
                X, y, X_target, y_target, domains, target_domains, sample_weight, domain_index, target_domain_index
            )
            with one_thread_pool():
                self._adopt(prepared, self._solve_prepared(prepared))
        except BaseException:
            self.__dict__.pop("predictor_", None)
            raise
        return self

    def _solve_prepared(self, prepared: Prepared) -> Solution:
        return self.solve(prepared.problem)

    def _adopt(self, prepared: Prepared, solution: Solution) -> None:
        target = simplified(solution.target)
        source = simplified(solution.source) if solution.source else target
        self.predictor_ = Predictor(prepared.encoder, target, prepared.source_encoder, source, prepared.classes)
        # A few rows stay in memory, never in the file, so that `save` can check what it wrote.
        rows = prepared.X_target if prepared.X_target.shape[0] else prepared.X
        self._checked_rows = take_rows(rows, np.arange(min(CHECKED_ROWS, rows.shape[0])))

    def prepare(self, X: Any, y: Any, X_target: Any = None, *others: Any, **named: Any) -> Prepared:
        """Check the arguments of `fit`, as `Given` lists them, and turn them into numbers."""
        given = Given(X, y, X_target, *others, **named)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, X_target, shape, resized_from = self._comparable_rows(X, X_target)
        X, problem, classes, target_names = self._without_columns(given, X, X_target)

        source_encoder, encoder = self._fit_encoders(X, X_target, problem.y)
        is_table = isinstance(encoder, TableEncoder)
        if not (is_table and isinstance(X_target, pd.DataFrame)) and X_target.shape[1] != encoder.n_inputs:
            raise InputError(f"The target has {X_target.shape[1]:,} columns, but the source has {X.shape[1]:,}.")
        encoded, encoded_target = encoded_domains(source_encoder, X, encoder, X_target)
        problem = replace(problem, X=encoded, X_target=encoded_target, shape=shape, is_table=is_table)

        X, X_target, problem = without_unreadable(X, X_target, problem, (source_encoder, encoder), self.note)
        targets = {name: np.flatnonzero(problem.target_domains == number) for number, name in enumerate(target_names)}
        if emptied := [name for name, rows in targets.items() if not len(rows)]:
            raise InputError(f"None of the images of the target {emptied[0]!r} can be read.")
        if resized_from and isinstance(encoder, ArrayEncoder):
            orders = resized_from, resized_from[::-1]
            source_encoder, encoder = (ResizingEncoder(encoder.fill, shape, order) for order in orders)
        return Prepared(X, X_target, problem, classes, source_encoder, encoder, targets)

    def _comparable_rows(self, X: Any, X_target: Any) -> tuple[Rows, Rows, Shape, tuple[Shape, ...]]:
        """Both domains checked, a row's shape, and the domains' own shapes if images had to be brought to that one."""
        shapes = row_shape(X), row_shape(X_target)
        X = check_rows(X, "X")
        X_target = take_rows(X, slice(0)) if X_target is None else check_rows(X_target, "X_target")
        shape = shapes[0] if isinstance(X, np.ndarray) else ()
        are_images = shape and isinstance(X_target, np.ndarray) and all(map(is_image, shapes))
        if not are_images or shape == shapes[1] or self.facts.heterogeneous:
            return X, X_target, shape, ()
        shape = common_shape(*shapes)
        self.note(f"The source's images are {shapes[0]} and the target's {shapes[1]}: both were made {shape}.")
        return resized(X, shapes[0], shape), resized(X_target, shapes[1], shape), shape, shapes

    def _usable_rows(self, given: Given, rows: int) -> tuple[Array, Array, Array]:
        """The positions, labels and weights of the source rows that have both."""
        known, labels = known_labels(given.y, rows, "y")
        if len(known) < rows:
            self.note(f"{rows - len(known):,} source rows have no label and were left out.")
        weight = check_weights(given.sample_weight, rows)[known]
        if (count := np.count_nonzero(weight)) < 2:
            raise InputError(f"The source has {count} sample(s) with a label (one class at most); two are needed.")
        return known[weight > 0], labels[weight > 0], weight[weight > 0]

    def _without_columns(
        self, given: Given, X: Rows, X_target: Rows
    ) -> tuple[Rows, Problem, Classes | None, tuple[str, ...]]:
        """The usable source rows, their problem with no columns yet, its classes, and the names of several targets."""
        rows, target_rows = X.shape[0], X_target.shape[0]
        known, labels, weight = self._usable_rows(given, rows)
        y_target = np.full(target_rows, np.nan) if given.y_target is None else given.y_target
        labelled, target_labels = known_labels(y_target, target_rows, "y_target")

        task = self._declared_task() or infer_task(labels)
        if task not in self.facts.tasks:
            raise InputError(f"{type(self).__name__} does {self.facts.tasks[0]} only, not {task}.")
        classes = Classes.of(labels, target_labels) if task == "classification" else None

        domains, domain_names = _domain_numbers(given.domains, rows, known, "domains")
        targets, target_names = _domain_numbers(given.target_domains, target_rows, slice(None), "target_domains")
        if len(target_names) > MAX_TARGETS:
            raise InputError(f"There are {len(target_names):,} target domains; the limit is {MAX_TARGETS}.")
        index, target_index, are_dates = both_indexes(given.domain_index, rows, given.target_domain_index, target_rows)
        problem = Problem(
            X=np.empty((len(known), 0)),
            y=classes.numbers(labels) if classes else real_values(labels, "y"),
            weight=weight / weight.mean(),
            weight_scale=float(weight.mean()),
            X_target=np.empty((target_rows, 0)),
            n_classes=len(classes.values) if classes else 0,
            labelled=labelled,
            y_labelled=classes.numbers(target_labels) if classes else real_values(target_labels, "y_target"),
            domains=domains,
            domain_names=domain_names,
            target_domains=targets,
            index=None if index is None else index[known],
            target_index=target_index,
            index_is_dates=are_dates,
            seed=check_seed(self.random_state),
            device=given.X.device if is_torch_array(given.X) else None,
        )
        return take_rows(X, known) if len(known) < rows else X, problem, classes, target_names

    def _fit_encoders(self, X: Rows, X_target: Rows, y: Array) -> tuple[Encoder, Encoder]:
        """The encoders of the source and of the target."""
        encoder = fit_encoder(X, X_target, media=Media(note=self.note))
        if self.facts.heterogeneous and not _has_columns_of(X, X_target):
            return fit_encoder(X, X), fit_encoder(X_target, X_target)
        return encoder, encoder

    def _declared_task(self) -> Task | None:
        """The task, if the settings fix it before any labels are seen."""
        return self.facts.tasks[0] if len(self.facts.tasks) == 1 else None

    @property
    def task_(self) -> Task:
        return "classification" if self.predictor_.classes else "regression"

    @property
    def classes_(self) -> Array:
        if self.predictor_.classes is None:
            raise AttributeError("a regression model has no classes_")
        return self.predictor_.classes.array()

    @property
    def n_features_in_(self) -> int:
        return self.predictor_.encoder.n_inputs

    @property
    def feature_names_in_(self) -> Array:
        if not isinstance(self.predictor_.encoder, TableEncoder):
            raise AttributeError("a model fitted on an array has no feature_names_in_")
        return np.array(self.predictor_.encoder.names, dtype=object)

    def predict(self, X: Any, *, domain: Domain = "target", domain_index: Any = None) -> Array:
        """Labels or values for any rows of the target domain, or of the one that `domain` names.

        `domain_index` is each row's index, or one for them all, for a model that was fitted along an index.
        """
        outputs = self.outputs(X, domain, domain_index)
        return self.predictor_.decide(outputs)

    @available_if(lambda self: self._known_task() != "regression")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, domain: Domain = "target", domain_index: Any = None) -> Array:
        """A probability column a class, in the order of `classes_`."""
        return self.outputs(X, domain, domain_index)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, domain_index: Any = None) -> float:
        """Accuracy, or R squared for regression, on labelled rows of the target domain."""
        return self._scored(self.predict(X, domain_index=domain_index), y, sample_weight)

    def _scored(self, predictions: Array, y: Any, sample_weight: Any) -> float:
        metric = accuracy_score if self.task_ == "classification" else r2_score
        if (lost := pd.isna(predictions)).any():  # An image that cannot be read has no prediction to score.
            y, predictions = to_numpy(y)[~lost], np.array(predictions[~lost].tolist())
            sample_weight = None if sample_weight is None else to_numpy(sample_weight)[~lost]
        return float(metric(to_numpy(y), predictions, sample_weight=sample_weight))

    def outputs(self, X: Any, domain: Domain = "target", domain_index: Any = None) -> Array:
        """What predictions are read from: a probability column a class, or one column of values."""
        check_is_fitted(self)
        X, steps = check_rows(X, "X"), getattr(self, "target_steps_", {})
        if np.ndim(domain) == 0:
            if (name := str(domain)) in steps:
                return replace(self.predictor_, step=steps[name]).outputs(X, index=domain_index)
            check_choice("domain", name, ("target", "source", *steps))
            return self.predictor_.outputs(X, source=name == "source", index=domain_index)
        # A row of an unnamed or new target is sent to the targets that it resembles.
        named, names = known_labels(domain, X.shape[0], "domain")
        outputs, left = np.empty((X.shape[0], len(getattr(self, "classes_", [0])))), np.ones(X.shape[0], dtype=bool)
        if np.ndim(domain_index):
            index_values(domain_index, X.shape[0], "domain_index")

        def of_rows(rows: Array, step: Step) -> Array:
            index = np.ravel(domain_index)[rows] if np.ndim(domain_index) else domain_index
            return replace(self.predictor_, step=step).outputs(take_rows(X, rows), index=index)

        for name, step in steps.items():
            rows = named[names.astype(str) == name]
            outputs[rows], left[rows] = of_rows(rows, step), False
        outputs[left] = of_rows(np.flatnonzero(left), self.predictor_.step)
        return outputs

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, replacing `path` only once the new file is seen to predict the same."""
        check_is_fitted(self)
        rows = getattr(self, "_checked_rows", self.predictor_.encoder.blank_row())
        with replacing(path) as scratch:
            write_model(scratch, self.to_saved())
            reread = read_model(scratch, trust=True).predictor.outputs(rows)
            if not np.allclose(reread, self.predictor_.outputs(rows), rtol=1e-6, atol=1e-9, equal_nan=True):
                raise ModelFileError("The saved model does not predict what this one does, so it was not kept.")

    def to_saved(self) -> SavedModel:
        return SavedModel(
            method=type(self).__name__,
            settings=self._saved_settings(),
            predictor=self.predictor_,
            attributes={
                name: vars(self)[name]
                for name in ("notes_", "target_steps_", *self.saved_attributes)
                if name in vars(self)
            },
        )

    @classmethod
    def from_saved(cls, saved: SavedModel) -> Self:
        model = cls._from_settings(saved.settings, saved.attributes["notes_"])
        model.predictor_ = saved.predictor
        for name in saved.attributes.keys() & {"target_steps_", *cls.saved_attributes}:
            setattr(model, name, saved.attributes[name])
        return model

    def _known_task(self) -> Task | None:
        return self.task_ if self.__sklearn_is_fitted__() else self._declared_task()

    def __sklearn_is_fitted__(self) -> bool:
        return "predictor_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        if (task := self._known_task()) == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier" if task else None, ClassifierTags()
        return tags


def _has_columns_of(X: Rows, X_target: Rows) -> bool:
    if isinstance(X, pd.DataFrame) and isinstance(X_target, pd.DataFrame):
        return set(X.columns) <= set(X_target.columns)
    return X.shape[1] == X_target.shape[1]


def _domain_numbers(domains: Any, rows: int, kept: Array | slice, name: str) -> tuple[Array | None, tuple[str, ...]]:
    if domains is None:
        return None, ()
    named, names = known_labels(domains, rows, name)
    if len(named) < rows:
        raise InputError(f"{name} is missing for {rows - len(named):,} rows.")
    distinct, numbers = np.unique(names[kept], return_inverse=True)
    return (numbers, tuple(map(str, distinct))) if len(distinct) > 1 else (None, ())
