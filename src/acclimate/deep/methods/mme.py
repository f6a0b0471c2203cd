"""Minimax entropy."""

import numpy as np

from acclimate.core.backend import nn
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.few_labels import labelled_target_cycle, source_cycle
from acclimate.deep.losses import entropy, reverse_gradient
from acclimate.deep.plan import Losses, Stage
from acclimate.deep.run import Batch, Run, Sides
from acclimate.estimator import settings

WEIGHT = 0.1


def minimax_entropy_loss(head: Module, features: Tensor) -> Tensor:
    """Descending it raises the entropy through the head's weights, and lowers it through the features."""
    return -entropy(head(reverse_gradient(features))).mean()


@settings
class MME(DeepAdapter):
    """The head raises the entropy of the target's rows, and the features lower it.

    The logits are `W f / (|f| temperature)`, so each row of `W` is a class's prototype. Raising the entropy draws the
    prototypes towards the target, and lowering it gathers the target's rows around them. The term is ramped to
    `0.1 strength`. Labelled target rows fill half of each labelled batch, or less if they cover only some classes.

    It assumes that the target's classes are clusters, and does harm where they overlap. It costs less than DANN. The
    paper takes two steps, one for the labels and one for the entropy; here they are one.
    """

    facts = Facts(
        summary="Moves class prototypes towards the unlabelled rows, and clusters those rows around them",
        paper="Saito, Kim, Sclaroff, Darrell and Saenko, ICCV 2019",
        shift="conditional",
        setting="few target labels",
        tasks=("classification",),
        search=STRENGTHS,
    )

    temperature: float = 0.05

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("temperature", self.temperature, low=1e-6, high=1e6)

    def _head(self, run: Run) -> Module:
        from acclimate.deep.modules import UnitLength

        return nn.Sequential(UnitLength(1 / self.temperature), nn.Linear(run.width, run.n_outputs, bias=False))

    def _stages(self, run: Run) -> list[Stage]:
        # Labels for a few of the classes must not crowd out the others.
        covered = len(np.unique(run.problem.y_labelled)) / run.n_outputs
        own = max(1, round(covered * run.batch_size / 2))
        labelled = [source_cycle(run, run.batch_size - own), labelled_target_cycle(run, own)]
        run.cycles = Sides(labelled, run.cycles.target)
        return super()._stages(run)

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        loss = minimax_entropy_loss(batch.run.head, batch.features.target)
        return {"minimax entropy": WEIGHT * self.strength * batch.ramp * loss}
