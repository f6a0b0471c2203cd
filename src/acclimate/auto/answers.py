"""What a fitted automatic model tells beside its predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from acclimate.auto.doubt import threshold_at
from acclimate.auto.to_label import worth_labelling
from acclimate.core.checks import check_number, check_rows, check_seed, take_rows
from acclimate.core.labels import known_labels
from acclimate.core.problem import at_most
from acclimate.core.steps import Step
from acclimate.core.types import Array
from acclimate.estimator import Estimator

CONSIDERED_ROWS = 10_000


class Answers(Estimator):
    unadapted_step_: Step
    novelty_step_: Step
    conformal_thresholds_: Array

    def predict_unadapted(self, X: Any) -> Array:
        """What the best model that ignores the shift predicts, for comparison."""
        check_is_fitted(self)
        return self.predictor_.decide(replace(self.predictor_, step=self.unadapted_step_).outputs(check_rows(X, "X")))

    def unfamiliar(self, X: Any) -> Array:
        """Whether each row is unlike anything in the source. About one source row in 200 would be flagged."""
        check_is_fitted(self)
        return replace(self.predictor_, step=self.novelty_step_, classes=None).outputs(check_rows(X, "X"))[:, 0] > 1

    def rows_to_label(self, X: Any, count: int | None = None, *, y: Any = None) -> Array:
        """Positions of the target rows most worth labelling, best first. `y` holds the labels known so far."""
        check_is_fitted(self)
        count = max(30, 3 * len(getattr(self, "classes_", ()))) if count is None else count
        check_number("count", count, low=1, whole=True)
        X, rng = check_rows(X, "X"), np.random.default_rng(check_seed(self.random_state))
        known = np.zeros(X.shape[0], dtype=bool)
        known[[] if y is None else known_labels(y, X.shape[0], "y")[0]] = True
        rows = np.union1d(at_most(CONSIDERED_ROWS, X.shape[0], rng), np.flatnonzero(known)[:CONSIDERED_ROWS])
        outputs = self.predictor_.outputs(take_rows(X, rows))
        rows, outputs = rows[~np.isnan(outputs[:, 0])], outputs[~np.isnan(outputs[:, 0])]
        encoded = self.predictor_.encoder(take_rows(X, rows))
        return rows[worth_labelling(encoded, outputs, known[rows], count, rng)]

    def threshold(self, coverage: float) -> float:
        """The absolute error, or 1 minus the true class's probability, that this share of rows stays within."""
        check_is_fitted(self)
        check_number("coverage", coverage, low=0, high=1, above=True)
        return threshold_at(self.conformal_thresholds_, coverage)
