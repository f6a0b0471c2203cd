"""Transferable curriculum learning."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from acclimate.core.backend import F, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.geometry import compared_parts, given_space, placed
from acclimate.deep.losses import domain_loss, entropy, reverse_gradient
from acclimate.deep.networks import discriminator
from acclimate.deep.plan import Losses, Stage
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings
from acclimate.shallow.labelled_rows import as_outputs
from acclimate.shallow.self_training import neighbour_graph

ENTROPY_WEIGHT = 0.1
#: How far the network moves a row's doubt each time that it sees the row. It is ramped up from zero.
RENEWAL = 0.3
#: This share of each class, the least doubtful, sets the class's standard, so that no class is ever dropped whole.
TRUSTED_SHARE = 0.25


def curriculum(losses: Tensor, source_logits: Tensor, confidence: float = 0.3, weight: float = 0.1) -> Tensor:
    """Which source rows to keep: those whose loss, plus `-weight log(1 - D)`, is small.

    `D` is a discriminator's probability of "source". The limit is that of a row whose label has the probability
    `confidence`, and about whose domain nothing can be told.
    """
    return losses + weight * F.softplus(source_logits) < weight * math.log(2) - math.log(confidence)


def _doubts_of_neighbours(X: Array, y: Array, n_classes: int) -> Array:
    """By how much, as a logarithm, the commonest label around each row outvotes its own."""
    graph = neighbour_graph(X, n_classes)
    votes = graph @ as_outputs(y, n_classes)
    votes = votes + graph @ votes + 0.01
    return np.log(votes.max(axis=1) / votes[np.arange(len(y)), y])


@settings
class TCL(DeepAdapter):
    """DANN with an entropy term, in which a source row counts only while its label looks right.

    `curriculum` keeps a row whose loss is small, and favours one that resembles the target. A row that is left out
    reaches neither the label loss nor the discriminator. `strength` multiplies the reversal and the entropy. It costs a
    little more than DANN, and one neighbour search. `doubted_` marks the labelled source rows that ended up left out.

    The paper warms up on every label, but a network memorises a small source within a few passes. So here the loss is a
    running *doubt*: by how much the likeliest class beats the label. It starts from the labels of the row's neighbours
    (from zero for pixels and tokens), and is measured from the best quarter of the row's class.

    It assumes that the right label is still the commonest in each region. Where classes truly overlap it drops hard
    rows that are right, and its probabilities come out too sure. Like DANN, it does harm when class shares differ.

    confidence
        A row is kept while its label is about this likely, relative to the likeliest class.
    warm_up
        The paper's rule in place of the doubt: every row counts for this share of the steps (0.15 there), and after
        that each batch's own losses decide.
    """

    facts = Facts(
        summary="Learns and aligns only the source rows whose labels look right",
        paper="Shu, Cao, Long and Wang, AAAI 2019",
        shift="feature",
        setting="noisy labels",
        tasks=("classification",),
        search=STRENGTHS,
    )

    confidence: float = 0.3
    warm_up: float | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("confidence", self.confidence, low=0, high=0.9, above=True)
        if self.warm_up is not None:
            check_number("warm_up", self.warm_up, low=0, high=1)

    def _parts(self, run: Run) -> dict[str, Any]:
        return {
            "discriminator": discriminator(run.width),
            "doubts": torch.zeros(len(run.labels)),
            "standards": torch.zeros(run.n_outputs),
        }

    def _stages(self, run: Run) -> list[Stage]:
        if self.warm_up is not None:
            return super()._stages(run)
        hooks: dict[str, Any] = {"start": lambda: _ask_neighbours(run), "before_epoch": lambda _: _set_standards(run)}
        return [replace(super()._stages(run)[0], **hooks)]

    def _label_losses(self, batch: Batch) -> Losses:
        return {}  # Which labels count depends on the discriminator.

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        (source, target), rows = batch.outputs, batch.run.tensor(batch.rows.source)
        logits = parts.discriminator(reverse_gradient(batch.all_features, self.strength * batch.ramp))[:, 0]
        losses = F.cross_entropy(source, batch.y, reduction="none")
        with torch.no_grad():
            if self.warm_up is None:
                doubts = parts.doubts[rows].lerp(losses + source.log_softmax(1).amax(1), RENEWAL * batch.ramp)
            else:
                doubts = losses * (batch.moment.progress >= self.warm_up)
            parts.doubts.scatter_reduce_(0, rows, doubts, "amax", include_self=False)
            kept = curriculum(doubts - parts.standards[batch.y], logits[: len(rows)], self.confidence)
            kept = (kept | (rows >= len(batch.run.problem.y))).float()  # The target's own labels are trusted.
        weights = torch.cat([kept * len(kept) / kept.sum().clamp_min(1), kept.new_ones(len(target))])
        return {
            "labels": (kept * losses).mean(),
            "domain": domain_loss(logits, len(rows), weights),
            "entropy": ENTROPY_WEIGHT * self.strength * batch.ramp * entropy(target).mean(),
        }

    def _finish(self, run: Run) -> None:
        rows = np.arange(len(run.problem.y))
        doubts = run.parts.doubts[rows] - run.parts.standards[run.labels[rows]]
        self.doubted_ = (doubts > -math.log(self.confidence)).cpu().numpy()


def _ask_neighbours(run: Run) -> None:
    if (space := given_space(run)) is None:
        return
    for rows in compared_parts(run, run.source_rows):
        doubts = _doubts_of_neighbours(placed(run, rows, space), run.labels[rows].cpu().numpy(), run.n_outputs)
        run.parts.doubts[rows] = run.tensor(doubts)


def _set_standards(run: Run) -> None:
    doubts, labels = (values[run.source_rows].cpu().numpy() for values in (run.parts.doubts, run.labels))
    standards = pd.Series(doubts).groupby(labels).quantile(TRUSTED_SHARE)
    run.parts.standards[run.tensor(standards.index)] = run.tensor(standards)
