"""One fit. What it is given holds no label that will score it, so it can be sent anywhere."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from acclimate.auto.estimators import Auto
from acclimate.bench.entries import Entry
from acclimate.bench.journal import Record
from acclimate.bench.metrics import all_scores
from acclimate.bench.staging import Staged
from acclimate.core.cluster import ClusterError
from acclimate.core.errors import AcclimateError, InputError
from acclimate.core.types import Array, Rows
from acclimate.datasets.domain_set import DomainSet
from acclimate.shallow.method import NOT_ADAPTED


@dataclass(frozen=True)
class Answers:
    #: Under "scores", and for the automatic mode also under "unadapted".
    predictions: dict[str, Array] = field(default_factory=dict)
    details: Record = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True)
class Attempt:
    model: Any
    arguments: dict[str, Any]
    X_test: Rows
    test_index: Array | None

    def run(self) -> Answers:
        model, started = clone(self.model), time.perf_counter()
        try:
            model.fit(**self.arguments)
            index = {} if self.test_index is None else {"domain_index": self.test_index}
            predictions = {"scores": np.asarray(model.predict(self.X_test, **index))}
            if isinstance(model, Auto):
                predictions["unadapted"] = model.predict_unadapted(self.X_test)
        except ClusterError:
            raise
        except Exception as error:
            kind = "" if isinstance(error, AcclimateError) else f"{type(error).__name__}: "
            return Answers(error=f"{kind}{error}")
        details = {"seconds": time.perf_counter() - started, "notes": model.notes_}
        if isinstance(model, Auto):
            details["estimate"] = float(model.estimate_.value)
        is_blend = isinstance(model, Auto) and model.method is None
        for sentence in () if is_blend else model.notes_:
            # A task's model is "trained". Either way, the score would be the baseline's under another name.
            cause, is_unadapted, _ = sentence.replace(" was trained ", " was fitted ").partition(NOT_ADAPTED)
            if is_unadapted:
                return Answers(error=self._lack(cause))
        return Answers(predictions, details)

    def _lack(self, cause: str) -> str:
        if "X_target" not in self.arguments and "target" in cause:
            return "It needs the target's rows, which the generalisation protocol hides."
        return f"{cause.replace('(y_target)', '(--target-labels)')}."


@dataclass(frozen=True)
class Run:
    """An attempt with what scores it, which stays in this process."""

    attempt: Attempt
    data: DomainSet
    staged: Staged
    #: Which of the shown rows the method has the labels of.
    given: Array

    @classmethod
    def of(cls, entry: Entry, seed: int, data: DomainSet, staged: Staged, target_labels: int) -> "Run":
        source, shown, model = staged.source, staged.shown, clone(entry.model).set_params(random_state=seed)
        if isinstance(model, Auto):
            for role in ("keep", "text"):
                stated = [name for name in getattr(data, role) if name in source.X.columns]
                model.set_params(**{role: getattr(model, role) or tuple(stated)})
        if staged.media and "encoder" in model.get_params(deep=False):
            model.set_params(encoder=entry.encoders or None)
        arguments, given = {"X": source.X, "y": source.y, "domains": source.domains}, np.zeros(0, dtype=np.intp)
        arguments["domain_index"] = source.index
        if shown:
            arguments |= {"X_target": shown.X, "target_domain_index": shown.index}
        if shown and target_labels:
            given = _drawn(shown.y, target_labels, seed, by_class=data.task == "classification")
            arguments["y_target"] = np.full(len(shown.y), None)
            arguments["y_target"][given] = shown.y[given]
        arguments = {name: value for name, value in arguments.items() if value is not None}
        return cls(Attempt(model, arguments, staged.test.X, staged.test.index), data, staged, given)

    def record(self, answers: Answers) -> Record:
        try:
            scores = {name: self._scores(values) for name, values in answers.predictions.items()}
        except InputError as error:
            return {"error": str(error)}
        return {**scores, **answers.details, "reading": self.staged.notes, "error": answers.error}

    def _scores(self, predicted: Array) -> dict[str, float | None]:
        staged, truth = self.staged, self.staged.test.y
        scored = pd.notna(truth)
        if staged.shown is staged.test:
            scored[self.given] = False
        if "image" in staged.media:  # One that cannot be read has no prediction.
            scored &= pd.notna(predicted)
        if not scored.any():
            raise InputError("No labelled target row is left to score.")
        if self.data.task == "regression" and not np.isfinite(predicted[scored]).all():
            raise InputError("Its predictions are not finite.")
        if (unknown := getattr(self.attempt.model, "unknown", None)) is not None:
            known = [*pd.unique(staged.source.y), *(staged.shown.y[self.given] if staged.shown else ())]
            truth = np.where(pd.Series(truth).isin(known), truth.astype(object), np.array(unknown, dtype=object))
        groups = None if staged.test.groups is None else staged.test.groups[scored]
        return all_scores(self.data.task, truth[scored], predicted[scored], groups)


def _drawn(y: Array, count: int, seed: int, *, by_class: bool) -> Array:
    order = np.random.default_rng(seed).permutation(np.flatnonzero(pd.notna(y)))
    return order[pd.Series(order).groupby(y[order]).cumcount().to_numpy() < count] if by_class else order[:count]
