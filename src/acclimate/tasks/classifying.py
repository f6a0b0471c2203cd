"""The base of the tasks that give each example a class."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from acclimate.core.errors import InputError
from acclimate.core.labels import Classes, known_labels
from acclimate.core.types import Array, Matrix
from acclimate.estimator import settings
from acclimate.tasks.base import State, TaskEstimator
from acclimate.tasks.checks import Place, check_lengths, place_in

#: A smaller target says too little about its domain.
FEWEST_TARGET_EXAMPLES = 10
#: Logistic regression's `C`, for rows of about length 1.
LOOSENESS = 10.0


@dataclass(frozen=True, kw_only=True)
class Material:
    """Checked examples to learn from."""

    #: The source's, then the target's, with their class numbers.
    labelled: list[Any]
    y: Array
    classes: Classes
    source: list[Any]
    #: With or without a label. Empty if there is to be no adapting.
    target: list[Any]


@settings
class ClassifyingTask(TaskEstimator):
    def _checked(self, X: Any, name: str, place: Place) -> list[Any]:
        """The examples, in the one form that the method takes."""
        raise NotImplementedError

    def _learn(self, material: Material, seed: int) -> State:
        raise NotImplementedError

    def _probabilities(self, examples: list[Any]) -> Array:
        raise NotImplementedError

    def _examples(self, X: Any, name: str) -> list[Any]:
        check_lengths(X, X, name, name)  # One text alone would be read as its letters.
        return self._checked(X, name, place_in(name))

    def _fit(self, X: Any, y: Any, X_target: Any, y_target: Any, seed: int) -> State:
        source, target = self._examples(X, "X"), self._examples([] if X_target is None else X_target, "X_target")
        rows, labels = known_labels(y, len(source), "y")
        if not len(rows):
            raise InputError("y holds no labels.")
        target_rows, target_labels = known_labels(
            [None] * len(target) if y_target is None else y_target, len(target), "y_target"
        )
        classes = Classes.of(labels, target_labels)
        material = Material(
            labelled=[source[at] for at in rows] + [target[at] for at in target_rows],
            y=np.r_[classes.numbers(labels), classes.numbers(target_labels)],
            classes=classes,
            source=source,
            target=target if self._adapts(len(target), FEWEST_TARGET_EXAMPLES) else [],
        )
        return {"classes": classes, **self._learn(material, seed)}

    @property
    def classes_(self) -> Array:
        return self.state_["classes"].array()

    def predict_proba(self, X: Any) -> Array:
        """A row an example, and a column a class in the order of `classes_`."""
        check_is_fitted(self, "state_")
        examples = self._examples(X, "X")
        return self._probabilities(examples) if examples else np.zeros((0, len(self.classes_)))

    def predict(self, X: Any) -> Array:
        numbers = self.predict_proba(X).argmax(axis=1)
        return self.classes_[numbers]

    def _scored(self, y: Any, predictions: Any) -> tuple[Array, Array]:
        """The labels that there are, and the predictions for them."""
        rows, labels = known_labels(y, len(predictions), "y")
        if not len(rows):
            raise InputError("y holds no labels to score by.")
        if (labels.dtype.kind in "UO") != isinstance(self.state_["classes"].values[0], str):
            raise InputError("Of y and the model's classes, one holds text and the other numbers.")
        return labels, np.asarray(predictions)[rows]


def logistic_weights(X: Matrix, y: Array) -> tuple[Array, Array]:
    """Logistic regression on rows of about length 1: its weights, as features by classes, and its biases."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(C=LOOSENESS, max_iter=300).fit(X, y)
    if len(model.classes_) > 2:
        return model.coef_.T, model.intercept_
    return model.coef_.T * [-0.5, 0.5], model.intercept_ * [-0.5, 0.5]
