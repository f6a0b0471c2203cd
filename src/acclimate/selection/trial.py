"""One candidate fitted to a problem, with everything that a criterion may ask about it worked out on demand."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import clone

from acclimate.core.errors import NotAdaptedWarning
from acclimate.core.parallel import in_parallel
from acclimate.core.problem import Problem, Solution
from acclimate.core.types import Array, Matrix
from acclimate.estimator import Estimator
from acclimate.selection.ranking import Predict, reverse_validation
from acclimate.selection.witness import views_of
from acclimate.shallow.folds import held_out_outputs

#: A candidate has collapsed if its target predictions keep less than this part of the variety that is expected.
COLLAPSED = 0.1

T = TypeVar("T")


@dataclass
class Trial:
    candidate: Estimator
    problem: Problem
    #: Each source row's fold.
    fold: Array

    @cached_property
    def solution(self) -> Solution:
        return self.candidate.solve(self.problem)

    @cached_property
    def on_target(self) -> Array:
        return self.solution.target(self.problem.X_target).astype(np.float64)

    @cached_property
    def held_out(self) -> Array:
        return held_out_outputs(clone(self.candidate).solve, self.problem, self.fold)

    @cached_property
    def losses(self) -> Array:
        """For each held-out source row: 1 for a wrong class, or the absolute error."""
        return self._losses(self.decide(self.held_out))

    def fitted(self) -> Self:
        """With the fits done that every criterion needs."""
        if np.isfinite(self.on_target).all():
            _ = self.losses
        return self

    @property
    def source_loss(self) -> float:
        return float(np.average(self.losses, weights=self.problem.weight))

    def decide(self, outputs: Array) -> Array:
        return outputs[:, 0] if self.problem.is_regression else outputs.argmax(axis=1)

    def predict(self, X: Matrix) -> Array:
        return self.decide(self.solution.target(X))

    def _losses(self, predictions: Any) -> Array:
        return (
            np.abs(predictions - self.problem.y)
            if self.problem.is_regression
            else 1.0 * (predictions != self.problem.y)
        )

    def features(self) -> Problem:
        """The rows and weights that the candidate's base estimator or head learns from, or else its outputs."""
        for seen in reversed(views_of(self.candidate, self.problem, self.solution, fits=True)):
            if np.array_equal(seen.y, self.problem.y) and seen.X_target.shape[0]:
                return seen
        return replace(self.problem, X=self.held_out, X_target=self.on_target)

    def reverse_score(self) -> float:
        return float(np.mean([self._there_and_back(self.fold == number) for number in np.unique(self.fold)]))

    def _there_and_back(self, held: Array) -> float:
        rest = self.problem.with_source_rows(np.flatnonzero(~held))

        def adapt(X: Matrix, y: Array, X_target: Matrix) -> Predict:
            # Weights, domains and target labels belong to the way there only.
            alike = {name: getattr(rest, name) for name in ("n_classes", "shape", "is_table", "seed")}
            bare = Problem(X=X, y=y, weight=np.ones(len(y)), X_target=X_target, **alike)
            solution = clone(self.candidate).solve(rest if X is rest.X else bare)
            return lambda rows: self.decide(solution.target(rows))

        held_out = self.problem.X[held], self.problem.y[held]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotAdaptedWarning)
            return reverse_validation(adapt, rest.X, rest.y, rest.X_target, *held_out, regression=rest.is_regression)

    def fault(self, baseline: "Trial", *, by_source: bool = True) -> str | None:
        """Why this candidate should not be chosen whatever its score, if there is a reason."""
        if not np.isfinite(self.on_target).all():
            return "its predictions are not finite"
        y = self.problem.y
        expected = min(self._variety(y), self._variety(self.decide(baseline.on_target)))
        if self._variety(self.decide(self.on_target)) < COLLAPSED * expected:
            return "it predicts nearly the same for every target row"
        if not by_source:
            return None
        guess = np.median(y) if self.problem.is_regression else self.problem.class_shares().argmax()
        guessing_loss = np.average(self._losses(guess), weights=self.problem.weight)
        noise = 2 * np.std(self.losses - baseline.losses) / np.sqrt(len(y))
        if not self.source_loss - baseline.source_loss <= max(abs(guessing_loss - baseline.source_loss) / 2, noise):
            return "it loses over half of the unadapted model's skill on the source"
        return None

    def _variety(self, labels: Array) -> float:
        return float(labels.std() if self.problem.is_regression else 1 - np.bincount(labels).max() / len(labels))


def for_each_trial(work: Callable[[Trial], T], trials: Sequence[Trial], stage: str) -> list[T]:
    """Side by side, but for networks: in one process they take turns, and in a known order."""
    inner = [part for trial in trials for part in (trial.candidate, *trial.candidate.get_params().values())]
    return in_parallel(work, trials, stage, threads=not any(getattr(part, "extra", None) == "deep" for part in inner))
