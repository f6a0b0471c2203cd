"""The deep transfer network."""

from dataclasses import replace
from typing import Any

from acclimate.core.backend import F, torch
from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.methods.ddc import mean_gap
from acclimate.deep.plan import Losses, Moment, Stage
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

FEATURE_WEIGHT, PREDICTION_WEIGHT = 0.25, 2.5
#: The share of the steps after which the target's guessed labels are learned from.
GUESSING_FROM = 0.4


@settings
class DTN(DeepAdapter):
    """Match mean features and mean predictions, and learn from the target's guessed labels, renewed each epoch.

    Matching mean predictions forces the source's class shares on the target, so it does harm when they differ. The
    paper's weights of 10 suit its batches of 4,000; a small batch's gaps are mostly noise, so they weigh less here.
    The first guesses come from the network trained with the two gaps, not from a separate model.
    """

    facts = Facts(
        summary="Matches mean features and mean predictions, and self-trains",
        paper="Zhang, Yu, Chang and Wang, 2015",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"guesses": torch.full_like(run.labels, -1)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        weight = self.strength * batch.ramp
        losses = {
            "mean gap": FEATURE_WEIGHT * weight * mean_gap(*batch.features),
            "prediction gap": PREDICTION_WEIGHT * weight * mean_gap(*batch.split(batch.all_outputs.softmax(1))),
        }
        if (guesses := parts.guesses[batch.rows.target])[0] >= 0:
            losses["guessed labels"] = min(self.strength, 1) * F.cross_entropy(batch.outputs.target, guesses)
        return losses

    def _stages(self, run: Run) -> list[Stage]:
        def guess(moment: Moment) -> None:
            if moment.progress >= GUESSING_FROM:
                run.parts.guesses[run.target_rows] = run.evaluate(run.target_rows, run.body, run.head).argmax(1)

        return [replace(super()._stages(run)[0], before_epoch=guess)]
