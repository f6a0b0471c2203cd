"""The deep transfer network."""

from dataclasses import replace
from typing import Any

from acclimate.core.backend import F, torch
from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.plan import Losses, Moment, Stage
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

FEATURE_WEIGHT, PREDICTION_WEIGHT = 0.25, 2.5
#: A batch's share in the running means.
RENEWED = 0.05
#: The share of the steps after which the target's guessed labels are learned from.
GUESSING_FROM = 0.4


@settings
class DTN(DeepAdapter):
    """Match mean features and mean predictions, and learn from the target's guessed labels, renewed each epoch.

    Matching mean predictions forces the source's class shares on the target, so it does harm when they differ. The
    paper's batches have 4,000 rows; a small batch's gaps are mostly noise, so here they are running means.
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
        return {"guesses": torch.full_like(run.labels, -1), "gaps": torch.zeros(run.width + run.n_outputs)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        weight = self.strength * batch.ramp
        source, target = batch.split(torch.cat([batch.all_features, batch.all_outputs.softmax(1)], 1))
        gaps = source.mean(0) - target.mean(0)
        parts.gaps.lerp_(gaps.detach(), max(1 / (batch.moment.step + 1), RENEWED))
        # The value is the running mean's, and the gradient reaches this batch's rows.
        squares = (parts.gaps + gaps - gaps.detach()).square()
        losses = {
            "mean gap": FEATURE_WEIGHT * weight * squares[: batch.run.width].sum(),
            "prediction gap": PREDICTION_WEIGHT * weight * squares[batch.run.width :].sum(),
        }
        if (guesses := parts.guesses[batch.rows.target])[0] >= 0:
            losses["pseudo-labels"] = min(self.strength, 1) * F.cross_entropy(batch.outputs.target, guesses)
        return losses

    def _stages(self, run: Run) -> list[Stage]:
        def guess(moment: Moment) -> None:
            if moment.progress >= GUESSING_FROM:
                run.parts.guesses[run.target_rows] = run.evaluate(run.target_rows, run.body, run.head).argmax(1)

        return [replace(super()._stages(run)[0], before_epoch=guess)]
