"""Test-time template adjustment."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.steps import UnitRows
from acclimate.core.types import Array, Module
from acclimate.deep.losses import entropy
from acclimate.deep.networks import linear_layer
from acclimate.deep.rebuild import Pieces
from acclimate.deep.recipe import Statistics
from acclimate.deep.run import Run
from acclimate.deep.source_free import SourceFreeAdapter
from acclimate.estimator import settings

#: The mean of fewer rows would give them away.
FEWEST_SUPPORTS = 3
_unit = UnitRows()


@settings
class T3A(SourceFreeAdapter):
    """Replace each row of the last layer by a template: the mean direction of that class's surest target features.

    The original head gives the classes and their entropies, and nothing is trained, so it costs one pass and cannot
    collapse. It keeps working when class shares change, but cannot mend features that the shift has spoiled. A
    template starts as the head's own row, against which each support counts `strength` times.

    A model holds no rows, so between calls of `adapt` a class keeps only its supports' mean direction, mean entropy and
    number (`support_means_`, `support_entropies_`, `support_counts_`), and needs 3 to have any. The logits are scaled
    to the spread of the original ones, which changes no prediction.

    supports
        The most rows that a class keeps.
    """

    facts = Facts(
        summary="Replaces the last layer by templates from the target's surest rows",
        paper="Iwasawa and Matsuo, NeurIPS 2021",
        shift="conditional",
        setting="test time",
        tasks=("classification",),
        search={"supports": (5, 20, 100, 1000)},
    )
    _of_the_target: ClassVar[tuple[str, ...]] = ("support_means_", "support_entropies_", "support_counts_")
    saved_attributes: ClassVar[tuple[str, ...]] = (*SourceFreeAdapter.saved_attributes, *_of_the_target)

    statistics: Statistics = "source"
    supports: int = 100

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("supports", self.supports, low=FEWEST_SUPPORTS, whole=True)

    def _starting_pieces(self) -> Pieces:
        original = Pieces.of(self.predictor_.source_step, self.source_feature_step_)
        return replace(super()._starting_pieces(), head=original.head)

    def _target_parts(self, run: Run) -> dict[str, Any]:
        _split(run.head)
        return {}

    def _parts(self, run: Run) -> dict[str, Any]:
        return self._target_parts(run)

    def _conclude(self, run: Run) -> None:
        front, last = _split(run.head)
        features = run.evaluate(run.target_rows, run.body, front)
        with torch.no_grad():
            logits = last(features)
            self._keep_surest(
                _unit(features.cpu().numpy()),
                logits.argmax(1).cpu().numpy(),
                entropy(logits).cpu().numpy(),
                len(last.weight),
            )
            if (self.support_counts_ > 0).sum() < 2:
                return
            templates = run.tensor(self._templates(last.weight.cpu().numpy()))
            spread = logits.var(1).mean() / (features @ templates.T).var(1).mean().clamp_min(1e-12)
        run.head = nn.Sequential(*front, linear_layer(templates * spread.sqrt()))

    def _keep_surest(self, directions: Array, guesses: Array, entropies: Array, classes: int) -> None:
        """The earlier supports compete as so many copies of their mean."""
        means = np.array(getattr(self, "support_means_", np.zeros((classes, directions.shape[1]))))
        levels = np.array(getattr(self, "support_entropies_", np.zeros(classes)))
        counts = np.array(getattr(self, "support_counts_", np.zeros(classes, dtype=np.int64)))
        for number in np.unique(guesses):
            rows = np.flatnonzero(guesses == number)
            candidates = np.append(entropies[rows], np.full(counts[number], levels[number]))
            kept = candidates.argsort(kind="stable")[: self.supports]
            new = rows[kept[kept < len(rows)]]
            if len(kept) >= FEWEST_SUPPORTS:
                means[number] = (directions[new].sum(axis=0) + (len(kept) - len(new)) * means[number]) / len(kept)
                levels[number], counts[number] = candidates[kept].mean(), len(kept)
        self.support_means_, self.support_entropies_, self.support_counts_ = means, levels, counts

    def _templates(self, weights: Array) -> Array:
        templates = _unit(_unit(weights) + self.strength * self.support_counts_[:, None] * self.support_means_)
        # Features share much that a bare row of weights lacks, so a class with no supports could never win as it is.
        supported = self.support_counts_ > 0
        common = templates[supported].mean(axis=0)
        reach = np.linalg.norm(templates[supported] - common, axis=1).mean()
        templates[~supported] = _unit(common + reach * _unit(weights - weights.mean(axis=0)))[~supported]
        return templates


def _split(head: Module) -> tuple[Module, Module]:
    """All of a head but its last layer, and that layer."""
    layers = head if type(head) is nn.Sequential else nn.Sequential(head)
    if not len(layers) or type(layers[-1]) is not nn.Linear:
        raise InputError("T3A needs a head that ends in a linear layer. Give your own network as a body and a head.")
    return layers[:-1], layers[-1]
