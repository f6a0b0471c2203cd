"""Adversarial discriminative domain adaptation."""

import math
from copy import deepcopy
from typing import Any, ClassVar

from acclimate.core.backend import F, torch
from acclimate.core.facts import Facts
from acclimate.core.types import Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import domain_loss
from acclimate.deep.networks import discriminator
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.run import Batch, Model, Run
from acclimate.estimator import settings

#: The second stage's share of the steps and of the learning rate.
STEPS, RATE = 0.5, 0.1
#: The target's encoder learns only while the discriminator is right more often than this.
LEAST_ACCURACY = 0.6


def inverted_label_loss(logits: Tensor) -> Tensor:
    """For target rows to pass as the source's. Its gradient stays large when the discriminator is sure."""
    return F.softplus(-logits).mean()


@settings
class ADDA(DeepAdapter):
    """Train on the source, freeze that network, and train a copy of its body until the target's features pass for it.

    Nothing ties the copy to the labels, so it can drift: `strength` multiplies the second stage's small learning rate.
    The copy's batch normalisation follows the target, which is a part of the gain. It does harm when class shares
    differ.
    """

    facts = Facts(
        summary="Trains a separate target encoder against a discriminator",
        paper="Tzeng, Hoffman, Saenko and Darrell, CVPR 2017",
        shift="feature",
        search=STRENGTHS,
    )
    _trains_jointly: ClassVar[bool] = False

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"target_body": deepcopy(run.body), "discriminator": discriminator(run.width)}

    def _source_features(self, batch: Batch) -> Tensor:
        return batch.run.through(batch.run.body, batch.rows.source)

    def _discriminator_losses(self, batch: Batch) -> Losses:
        run, rows = batch.run, len(batch.rows.source)
        with torch.no_grad():
            source = self._source_features(batch)
        target = batch.moment.kept["target"] = run.through(run.parts.target_body, batch.rows.target)
        logits = run.parts.discriminator(torch.cat([source, target.detach()]))
        batch.moment.kept["accuracy"] = float((logits[:rows] > 0).sum() + (logits[rows:] < 0).sum()) / len(logits)
        return {"domain": domain_loss(logits, rows)}

    def _encoder_losses(self, batch: Batch) -> Losses:
        if batch.moment.kept["accuracy"] <= LEAST_ACCURACY:
            return {}
        return {"inverted labels": inverted_label_loss(batch.run.parts.discriminator(batch.moment.kept["target"]))}

    def _adversarial_stage(self, run: Run) -> Stage:
        parts = run.parts
        return Stage(
            self._title,
            math.ceil(STEPS * run.steps),
            [
                Phase(self._discriminator_losses, [parts.discriminator], rate=1 / RATE),
                Phase(self._encoder_losses, [parts.target_body], rate=self.strength),
            ],
            rate=RATE,
            momentum=0.5,
            frozen=[run.body, run.head],
            start=lambda: parts.target_body.load_state_dict(run.body.state_dict()),
        )

    def _stages(self, run: Run) -> list[Stage]:
        return [self._source_stage(run), self._adversarial_stage(run)]

    def _model(self, run: Run) -> Model:
        return Model(run.parts.target_body, run.head)

    def _source_model(self, run: Run) -> Model:
        return Model(run.body, run.head)
