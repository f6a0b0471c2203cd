"""Answering "unknown" for a row of a class that the source lacks."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from acclimate.core.checks import check_rows, to_numpy
from acclimate.core.errors import InputError
from acclimate.core.problem import Solution
from acclimate.core.steps import Step
from acclimate.core.types import Array
from acclimate.estimator import Domain, Estimator, Prepared

#: A row is called unknown when that is likelier than all the known classes together.
LIKELIER = 0.5


@dataclass(frozen=True, kw_only=True)
class OpenSolution(Solution):
    #: From target rows to one column: the probability that a row is of none of the classes.
    unknown: Step

    def after(self, source: Step, target: Step | None = None) -> "OpenSolution":
        moved = cast(OpenSolution, super().after(source, target))
        return replace(moved, unknown=(target or source).then(self.unknown))


def with_unknown(labels: Array, is_unknown: Array, unknown: Any) -> Array:
    """`labels` with `unknown` in some rows. They become objects only if they cannot hold it as they are."""
    if not is_unknown.any():
        return labels
    is_alike = (labels.dtype.kind == "U") == isinstance(unknown, str) and labels.dtype.kind in "Uiuf"
    common = np.result_type(labels, np.asarray(unknown)) if is_alike else np.dtype(object)
    keeps_kind = common.kind == labels.dtype.kind or common.kind == "i"
    answers = labels.astype(common if keeps_kind else object)
    answers[is_unknown] = unknown
    return answers


class OpenSet(Estimator):
    """An estimator that can answer with none of its classes. `classes_` and `predict_proba` cover the known ones only.

    A subclass has the setting `unknown`, names "unknown_step_" in `saved_attributes`, and solves to an `OpenSolution`.
    After any other solution, no row is unknown.
    """

    #: What `predict` answers for a row of no known class. None always answers with the likeliest known class.
    unknown: Any
    unknown_step_: Step

    def prepare(self, *arguments: Any, **named: Any) -> Prepared:
        is_label = isinstance(self.unknown, str | int | float | np.integer | np.floating) and not pd.isna(self.unknown)
        if not (is_label or self.unknown is None):
            raise InputError(f"unknown must be a text or a number to answer with, or None, not {self.unknown!r}.")
        prepared = super().prepare(*arguments, **named)
        if prepared.classes and self.unknown in prepared.classes.values:
            raise InputError(f"{self.unknown!r} is one of the classes, so set unknown to another label.")
        return prepared

    def _adopt(self, prepared: Prepared, solution: Solution) -> None:
        super()._adopt(prepared, solution)
        if isinstance(solution, OpenSolution):
            self.unknown_step_ = solution.unknown

    def unknown_probability(self, X: Any) -> Array:
        """For each target row, the probability that it is of none of `classes_`."""
        check_is_fitted(self)
        X = check_rows(X, "X")
        if not hasattr(self, "unknown_step_"):
            return np.zeros(X.shape[0])
        return self.predictor_.through(self.unknown_step_, X)[:, 0]

    def predict(self, X: Any, *, domain: Domain = "target", domain_index: Any = None) -> Array:
        """The likeliest known class, or `unknown` where `unknown_probability` is above one half."""
        labels = super().predict(X, domain=domain, domain_index=domain_index)
        if self.unknown is None or (isinstance(domain, str) and domain == "source"):
            return labels
        return with_unknown(labels, self.unknown_probability(X) > LIKELIER, self.unknown)

    def _scored(self, predictions: Array, y: Any, sample_weight: Any) -> float:
        """Accuracy. For a row whose label is not in `classes_`, the right answer is `unknown`."""
        if self.unknown is None:
            return super()._scored(predictions, y, sample_weight)
        classes, answers = pd.Index(self.classes_, dtype=object), predictions.astype(object)
        truth = to_numpy(np.array(y, dtype=object) if isinstance(y, list | tuple) else y).ravel()
        if len(truth) != len(answers):
            raise InputError(f"y must hold one label for each of the {len(answers):,} rows, but has {len(truth):,}.")
        is_right = classes.get_indexer(truth.astype(object)) == classes.get_indexer(answers)
        is_scored = ~pd.isna(truth) & ~pd.isna(answers)
        weights = None if sample_weight is None else to_numpy(sample_weight)[is_scored]
        return float(np.average(is_right[is_scored], weights=weights))
