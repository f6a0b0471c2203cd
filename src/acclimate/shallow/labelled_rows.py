"""For the methods that weigh, sample or rewrite the labelled rows themselves."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from acclimate.core.problem import Problem, at_most
from acclimate.core.progress import announce
from acclimate.core.steps import Step
from acclimate.core.types import Array, Matrix

FOLDS = 5
#: Candidates are compared on at most this many rows a domain.
COMPARED_ROWS = 5000


def all_as_source(problem: Problem, X: Matrix, y: Array, weight: Array) -> Problem:
    """The problem whose source is these rows, from either domain, and whose target has no labels left."""
    return replace(
        problem.without_labels(),
        X=X,
        y=y,
        weight=weight / weight.mean(),
        weight_scale=float(weight.mean()),
        domains=None,
        domain_names=(),
        index=None,
        target_index=None,
    )


def bounded(problem: Problem, rows: int) -> Problem:
    """About `rows` rows a domain, for work that grows faster than the rows: labelled target rows are capped too."""
    if len(problem.X_target) > rows:
        problem = problem.with_labels(at_most(rows // 2, len(problem.labelled), problem.rng()))
    return problem.sampled(rows, rows)


def as_outputs(y: Array, n_classes: int, dtype: DTypeLike = float) -> Array:
    """Labels as the outputs of a perfect model."""
    return (y[:, None] == np.arange(n_classes)).astype(dtype) if n_classes else y[:, None]


def best_on_target(problem: Problem, candidates: Callable[[Problem], Iterable[Step]]) -> int:
    """Which of the models that `candidates` fits does best on held-out labelled target rows, by squared error.

    Candidates come most cautious first. Few labels make the errors noisy, so the first within one standard error of the
    best is chosen.
    """
    if len(problem.labelled) < 2:
        return 0
    rng = problem.rng()
    problem = problem.sampled(COMPARED_ROWS, COMPARED_ROWS)
    known = rng.permutation(len(problem.labelled))[:COMPARED_ROWS]
    folds = []
    for held in np.array_split(known, min(FOLDS, len(known))):
        kept = np.setdiff1d(known, held)
        X, truth = problem.X_target[problem.labelled[held]], as_outputs(problem.y_labelled[held], problem.n_classes)
        models = candidates(problem.with_labels(kept))
        folds.append([np.square(model(X) - truth).sum(axis=1) for model in models])
        announce("Comparing on the target's labels", len(folds), min(FOLDS, len(known)))
    errors = np.hstack(folds)
    excess = errors - errors[errors.mean(axis=1).argmin()]
    return int((excess.mean(axis=1) <= excess.std(axis=1) / len(known) ** 0.5).argmax())
