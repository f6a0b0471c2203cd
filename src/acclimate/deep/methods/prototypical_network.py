"""Prototypical networks."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import linalg

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, members_of
from acclimate.core.types import Array, Module
from acclimate.deep.base import DeepAdapter
from acclimate.deep.few_labels import source_side
from acclimate.deep.geometry import compared_rows, placed, with_every_class
from acclimate.deep.losses import ABSENT
from acclimate.deep.methods.tpn import prototype_logits
from acclimate.deep.networks import linear_layer
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.run import Batch, Model, Run, Sides
from acclimate.distances.kernels import nearest
from acclimate.estimator import settings
from acclimate.shallow.discriminant import nearness
from acclimate.shallow.linalg import class_means

#: An episode has at most this many classes, and draws at least this many rows of each.
WAYS, FEWEST_ROWS = 20, 4


@dataclass(frozen=True)
class Episodes:
    """Some of the classes, and distinct rows of each, class after class."""

    members: list[Array]
    #: Each class's cumulative row weights.
    edges: list[Array]
    rows: int

    def at(self, moment: Moment) -> Array:
        classes = moment.rng.permutation(len(self.members))[:WAYS]
        marks = moment.rng.random((len(classes), max(FEWEST_ROWS, self.rows // len(classes))))
        drawn = (self.edges[k].searchsorted(mark * self.edges[k][-1]) for k, mark in zip(classes, marks, strict=True))
        return np.concatenate([self.members[k][pd.unique(rows)] for k, rows in zip(classes, drawn, strict=True)])


@settings
class PrototypicalNetwork(DeepAdapter):
    """Learn features in which a class is the mean of a few of its rows. The target's labels then define its classes.

    Each step is an episode: up to 20 source classes, with half of each one's rows giving a prototype `c` and the other
    half classified by `softmax(-|f - c|^2)`. No gradient step sees a target label, so the target's classes may be new.
    `strength` multiplies the learning rate. It costs about twice what SourceOnly does.

    It assumes that what separates the source's classes separates the new ones too, which takes many source classes.
    With few, or on a pretrained encoder's features, the nearest mean of the rows as given can do as well or better.

    Unlike the paper, it takes the prototypes before the last layer, which fits the source's classes too closely, and
    scales the distances by the spread within the classes.

    rounds
        Steps of k-means, in which the unlabelled target rows move the prototypes. They do harm if the classes are not
        clusters, or if the target has classes with no prototype. The paper has none.
    source_classes
        Whether a class with no labelled target row can be predicted, from its source rows. By default it can, unless
        the target's labels name two or more classes and all of them are new.
    """

    facts = Facts(
        summary="Learns features in which a few labelled rows define a class, even a new one",
        paper="Snell, Swersky and Zemel, NeurIPS 2017",
        shift="any",
        setting="few target labels",
        tasks=("classification",),
        search={"rounds": (0, 3, 10)},
    )
    _trains_jointly: ClassVar[bool] = False

    rounds: int = 3
    source_classes: bool | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("rounds", self.rounds, low=0, high=1000, whole=True)
        if not isinstance(self.source_classes, bool | np.bool_ | None):
            raise InputError(f"source_classes must be True, False or None, not {self.source_classes!r}.")

    def _keeps_source_classes(self, problem: Problem) -> bool:
        if self.source_classes is not None:
            return self.source_classes
        return len(np.unique(problem.y_labelled)) < 2 or bool(np.isin(problem.y_labelled, problem.y).any())

    def _head(self, run: Run) -> Module:
        return nn.Linear(run.width, run.width, bias=False)

    def _label_losses(self, batch: Batch) -> Losses:
        _, y, counts = batch.y.unique_consecutive(return_inverse=True, return_counts=True)
        is_query = (torch.arange(len(y), device=y.device) - (counts.cumsum(0) - counts)[y]) % 2 == 1
        points = batch.outputs.source
        logits = prototype_logits(points[is_query], points[~is_query], y[~is_query], len(counts))
        return {"labels": F.cross_entropy(logits, y[is_query])} if len(logits) else {}

    def _stages(self, run: Run) -> list[Stage]:
        rows, weight = source_side(run)
        groups = [group for group in members_of(run.problem.y[rows]) if len(group)]
        if len(groups) < 2:
            raise InputError("PrototypicalNetwork learns by telling source classes apart, and the source has only one.")
        episodes = Episodes([rows[g] for g in groups], [weight[g].cumsum() for g in groups], 2 * run.batch_size)

        def episode(moment: Moment) -> Batch:
            return Batch(run, moment, Sides(episodes.at(moment), rows[:0]))

        phases = [Phase(self._label_losses, run.modules)]
        return [Stage(self._title, run.steps, phases, rate=self.strength, batches=episode)]

    def _model(self, run: Run) -> Model:
        problem, (source, has_source, source_residuals) = run.problem, _source_prototypes(run)
        labelled = run.target_rows[problem.labelled]
        others = run.sample(np.setdiff1d(run.target_rows, labelled), compared_rows(run) if self.rounds else 0)
        X = placed(run, np.concatenate([labelled, others]), run.body)
        # A class's source prototype counts as one more labelled row.
        lent = np.flatnonzero(has_source & self._keeps_source_classes(problem))
        X, given = np.concatenate([source[lent], X]), np.concatenate([lent, problem.y_labelled])
        classes, y = np.unique(given), given
        prototypes = class_means(X[: len(y)], y, np.ones(len(y)), run.n_outputs)[0]
        for _ in range(self.rounds if len(others) else 0):
            y = np.concatenate([given, classes[nearest(X[len(given) :], prototypes[classes], 1)[0][:, 0]]])
            prototypes = class_means(X, y, np.ones(len(y)), run.n_outputs)[0]
        residuals = X - prototypes[y] if len(y) >= 2 * len(classes) else source_residuals
        return Model(run.body, _nearest_mean(run, prototypes, classes, residuals))

    def _source_model(self, run: Run) -> Model:
        prototypes, has_rows, residuals = _source_prototypes(run)
        return Model(run.body, _nearest_mean(run, prototypes, np.flatnonzero(has_rows), residuals))

    def _finish(self, run: Run) -> None:
        if not self._keeps_source_classes(run.problem):
            self.note("Only the classes among the target's labels are predicted. source_classes=True adds the others.")


def _source_prototypes(run: Run) -> tuple[Array, Array, Array]:
    """Each class's mean features in the source, whether it has any, and the rows' gaps from their means."""
    rows, weight = source_side(run)
    chosen = with_every_class(run, run.problem.y[rows])
    X, y = placed(run, rows[chosen], run.body), run.problem.y[rows[chosen]]
    means, totals = class_means(X, y, weight[chosen], run.n_outputs)
    return means, totals > 0, X - means[y]


def _nearest_mean(run: Run, prototypes: Array, classes: Array, residuals: Array) -> Module:
    """The linear layer of round Gaussian `classes`, which vary as `residuals` do along the lines between them."""
    origin = prototypes[classes].mean(axis=0)
    centres = (prototypes - origin)[classes]
    axes = linalg.orth(centres.T, rcond=1e-4)
    variance = np.square(residuals @ axes).sum() / max(len(residuals) * axes.shape[1], 1)
    rule = nearness(centres, max(variance, 1e-3 * np.square(centres).sum(axis=1).mean(), 1e-12), np.zeros(len(classes)))
    # The rule holds only the gaps between prototypes, so a class's one labelled row is not kept as it is.
    offsets = rule.bias - origin @ rule.weights
    # The mean of the others' weights is zero, so an absent class stays below their mean logit wherever a row lies.
    weight, bias = np.zeros((run.n_outputs, run.width)), np.full(run.n_outputs, offsets.mean() + ABSENT)
    weight[classes], bias[classes] = rule.weights.T, offsets
    return linear_layer(run.tensor(weight), run.tensor(bias))
