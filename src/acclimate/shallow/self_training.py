"""Self-training: label the target with the model, and learn from the surest of those labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution, at_most
from acclimate.core.steps import IDENTITY, Rescale, Softmax, Step, UnitRows
from acclimate.core.types import Array, Matrix
from acclimate.encode.scaling import principal_projection
from acclimate.estimator import settings
from acclimate.shallow.base import Adapter
from acclimate.shallow.discriminant import Scatter, nearness
from acclimate.shallow.graphs import mean_graph, propagated
from acclimate.shallow.labelled_rows import all_as_source
from acclimate.shallow.linalg import mean_of

TARGET_ROWS, AGREEMENT_ROWS, NEIGHBOURS = 8000, 1500, 10
MOST_SMOOTHING, CENTRE_STEPS = 0.85, 4
#: In the last fit the target outweighs the source this many times, since it is the target that will be predicted.
FINAL_WEIGHT = 4.0

Smoother = Callable[[Array], Array]

_softmax = Softmax()


def _directions(X: Array) -> Array:
    return UnitRows()((X - X.mean(axis=0)).astype(np.float32))


def neighbour_graph(X: Array, n_classes: int) -> Matrix:
    """Each row's weights, summing to 1, over the rows nearest in direction. Small classes get fewer neighbours."""
    return mean_graph(_directions(X), int(np.clip(len(X) / n_classes / 3, 2, NEIGHBOURS)))


def neighbour_agreement(problem: Problem) -> float:
    """How far neighbouring source rows share a label: 0 as by chance, 1 always."""
    rows = at_most(AGREEMENT_ROWS, len(problem.y), problem.rng())
    labels = np.eye(problem.n_classes)[problem.y[rows]]
    shared = (labels * (neighbour_graph(problem.X[rows], problem.n_classes) @ labels)).sum(axis=1).mean()
    chance = (labels.mean(axis=0) ** 2).sum()
    return float(np.clip((shared - chance) / max(1 - chance, 1e-9), 0, 1))


def surest_rows(probabilities: Array, share: float) -> Array:
    """The surest `share` of the rows given to each class, so that hard classes are not starved."""
    labels = probabilities.argmax(axis=1)
    order = np.lexsort((-probabilities.max(axis=1), labels))
    counts = np.bincount(labels, minlength=probabilities.shape[1])
    rank = np.arange(len(order)) - (np.cumsum(counts) - counts)[labels[order]]
    return order[rank < share * counts[labels[order]]]


def _balancing(probabilities: Array, shares: Array, strength: float) -> Array:
    """Log factors that pull the mean prediction towards `shares`: all the way at strength 1."""
    factors = np.ones(len(shares))
    for _ in range(6 if strength else 0):
        found = (1 / (probabilities @ factors + 1e-300)) @ probabilities / len(probabilities)
        factors = np.clip((shares + 1e-12) / (found + 1e-12), 1e-12, 1e12) ** strength
    return np.log(factors)


@settings
class SelfTraining(Adapter):
    """Label the target with the model, refit on the surest share of each class, and repeat with a growing share.

    The default model is shrunk discriminant analysis on principal components. Each round it refines the class centres
    on the target by soft k-means and smooths the probabilities over the target's neighbour graph. A last fit to the
    smoothed labels gives a linear model, which predicts any row. With an `estimator`, that is refitted instead.

    It assumes that the target's classes form clusters and that the first model is mostly right. Where classes overlap
    it can drift to a wrong split and grow sure of it. It learns from at most 8,000 target rows, and costs one
    neighbour search and `rounds` fits.

    rounds
        The number of refits.
    n_components
        The most principal components kept.
    shrinkage
        From 0, the covariance as measured, to 1, a sphere.
    smoothing
        The weight of a row's neighbours, below 1. None sets it by how often the source's neighbours share a label.
    balance
        The pull, 0 to 1, of the predicted class shares towards the source's.
    follow_shares
        How far, 0 to 1, the predicted shares serve as the next round's prior.
    refine_centres, recentre
        Whether k-means refines the centres, and whether each round moves the target's mean to where the source's
        would be under the predicted shares.
    graph
        A ready `neighbour_graph` of the target rows, to save building it again.
    """

    facts = Facts(
        summary="Learns from its own surest target predictions, smoothed over neighbours",
        paper="Our own design, after Zou et al., ECCV 2018, and Wang and Breckon, AAAI 2020",
        shift="conditional",
        tasks=("classification",),
        search={"shrinkage": (0.05, 0.2, 0.6), "balance": (0.0, 0.3, 1.0)},
    )

    rounds: int = 10
    n_components: int = 128
    shrinkage: float = 0.2
    smoothing: float | None = None
    balance: float = 0.3
    follow_shares: float = 0.5
    refine_centres: bool = True
    recentre: bool = False
    graph: Any = None

    def _check_settings(self) -> None:
        for name in ("rounds", "n_components"):
            check_number(name, getattr(self, name), low=1, whole=True)
        for name in ("shrinkage", "balance", "follow_shares"):
            check_number(name, getattr(self, name), low=0, high=1)
        if self.smoothing is not None:
            check_number("smoothing", self.smoothing, low=0, high=0.999)

    def _adapt(self, problem: Problem) -> Solution:
        if self.graph is None:
            if len(problem.labelled) > TARGET_ROWS:  # Too many for the graph, so they join the source.
                problem = all_as_source(problem, *problem.training_set())
            problem = problem.sampled(len(problem.y), TARGET_ROWS)
        reduce: Step = Rescale(mean_of(problem.X_target), np.ones(problem.X.shape[1]))
        if problem.X.shape[1] > self.n_components:
            reduce = principal_projection(problem.X, problem.X_target, self.n_components, problem.rng())
        reduced = problem.mapped(reduce)
        smoothing = min(neighbour_agreement(reduced), MOST_SMOOTHING) if self.smoothing is None else self.smoothing
        graph = neighbour_graph(reduced.X_target, problem.n_classes) if self.graph is None else self.graph
        known = np.eye(problem.n_classes)[problem.y_labelled]

        def smooth(probabilities: Array) -> Array:
            probabilities[problem.labelled] = known
            smoothed = propagated(graph, probabilities.astype(np.float32), smoothing, steps=10).astype(np.float64)
            smoothed[problem.labelled] = known
            return smoothed

        if self.estimator is None:
            return self._discriminant_rounds(reduced, smooth).after(reduce)
        return self._estimator_rounds(problem, smooth)

    def _estimator_rounds(self, problem: Problem, smooth: Smoother) -> Solution:
        solution = self._fit_head(problem)
        for done in range(self.rounds):
            probabilities = solution.target(problem.X_target).astype(np.float64) + 1e-12
            probabilities = smooth(
                _softmax(np.log(probabilities) + _balancing(probabilities, problem.class_shares(), self.balance))
            )
            rows = np.union1d(surest_rows(probabilities, (done + 1) / self.rounds), problem.labelled)
            solution = self._fit_head(replace(problem, labelled=rows, y_labelled=probabilities[rows].argmax(axis=1)))
        return solution

    def _discriminant_rounds(self, problem: Problem, smooth: Smoother) -> Solution:
        classes, X = problem.n_classes, problem.X_target
        _, y, weight = problem.training_set()
        anchor = shares = np.bincount(y, weight, classes) / weight.sum()
        # Class weights say which shares to expect. A light class's rows still show its shape as well as any.
        counted = problem.with_class_shares(np.bincount(problem.y, minlength=classes) / len(problem.y))
        scatter = source = Scatter.of(*counted.training_set(), classes)
        row_weight = source.totals.sum() / len(X)
        offset, target_mean = np.zeros(X.shape[1]), mean_of(X)
        for done in range(self.rounds + 1):
            space, centres = scatter.discriminant_space(self.shrinkage)
            prior = self.follow_shares * np.log(shares + 1e-3) + np.where(anchor > 0, 0, -1e9)
            probabilities = smooth(self._posterior(space(X).astype(np.float64), centres, prior, anchor))
            shares, labels = probabilities.mean(axis=0), probabilities.argmax(axis=1)
            if self.recentre:
                offset = target_mean - shares @ source.means
                X = problem.X_target - offset.astype(X.dtype)
            rows = surest_rows(probabilities, (done + 1) / self.rounds)
            emphasis = FINAL_WEIGHT if done == self.rounds else 1
            scatter = source + Scatter.of(X[rows], labels[rows], np.full(len(rows), emphasis * row_weight), classes)
        space, centres = scatter.discriminant_space(self.shrinkage / 2)
        prior = np.log(np.bincount(labels, minlength=classes) + 0.1)
        head = space.then(
            nearness(centres, _variance(space(X), centres[labels]), prior + np.where(anchor > 0, 0, -1e9)), _softmax
        )
        return (
            Solution(head).after(IDENTITY, Rescale(offset, np.ones_like(offset))) if self.recentre else Solution(head)
        )

    def _posterior(self, rows: Array, centres: Array, prior: Array, anchor: Array) -> Array:
        # The target's own spread about the centres sets the temperature: the source's would be overconfident.
        variance = _variance(rows, centres[nearness(centres, 1.0, np.where(anchor > 0, 0, -1e9))(rows).argmax(axis=1)])

        def posterior(centres: Array) -> Array:
            logs = nearness(centres, variance, prior)(rows)
            return _softmax(logs + _balancing(_softmax(logs), anchor, self.balance)) if self.balance else _softmax(logs)

        refined = first = posterior(centres)
        for _ in range(CENTRE_STEPS * self.refine_centres):
            refined = posterior((refined.T @ rows + centres) / (refined.sum(axis=0) + 1)[:, None])
        return (first + refined) / 2


def _variance(rows: Array, own_centres: Array) -> float:
    return max(float(((rows - own_centres) ** 2).mean()), 0.05)
