"""Importance weighted adversarial nets."""

from typing import Any

from acclimate.core.backend import torch
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.losses import adversarial_loss, domain_loss, mean_of_one
from acclimate.deep.networks import discriminator
from acclimate.deep.partial import PartialAdapter
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings


def importance_weights(source_logits: Tensor) -> Tensor:
    """`1 - D` over its mean, from the logits of a discriminator `D` that says "source". They carry no gradient."""
    return mean_of_one((-source_logits.flatten()).sigmoid())


@settings
class IWAN(PartialAdapter):
    """DANN in which a source row counts as far as a second, unopposed discriminator takes it for the target's.

    The weight is `1 - D`, scaled to a mean of 1, so rows of classes that the target lacks drop out of the alignment.
    `strength` multiplies the reversal and the entropy. It costs about one and a half times what DANN does.

    It assumes that the target's classes are among the source's. It does harm if the shift is as large as the gaps
    between classes, since the wrong classes then resemble the target. The paper trains a separate body for the target;
    here the domains share one, and predictions follow the estimated class shares, as `PartialAdapter` describes.
    """

    facts = Facts(
        summary="Aligns only the source rows that resemble the target",
        paper="Zhang, Ding, Li and Ogunbona, CVPR 2018",
        shift="label",
        setting="partial",
        tasks=("classification",),
        search=STRENGTHS,
    )

    def _parts(self, run: Run) -> dict[str, Any]:
        return super()._parts(run) | {"weigher": discriminator(run.width), "discriminator": discriminator(run.width)}

    def _aligning_losses(self, batch: Batch, parts: Module, target_logits: Tensor) -> Losses:
        (source, target), logits = batch.features, parts.weigher(batch.all_features.detach())
        weights = importance_weights(logits[: len(source)])
        weights = torch.cat([weights, target.new_ones(len(target))])
        return {
            "weigher": domain_loss(logits, len(source)),
            "domain": adversarial_loss(parts.discriminator, source, target, self.strength * batch.ramp, weights),
        }
