"""The domain-adversarial neural network."""

from typing import Any

from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import domain_loss, reverse_gradient
from acclimate.deep.networks import discriminator
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings


@settings
class DANN(DeepAdapter):
    """A discriminator learns to tell the domains' features apart, and its reversed gradient makes them alike.

    `strength` multiplies the reversal, which is ramped, and not the discriminator's own learning. It matches the
    features whatever their class, so it does harm when class shares differ, and it varies from seed to seed.
    """

    facts = Facts(
        summary="Trains features that a domain discriminator cannot tell apart",
        paper="Ganin and Lempitsky, ICML 2015",
        shift="feature",
        search=STRENGTHS,
    )

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"discriminator": discriminator(run.width)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        logits = parts.discriminator(reverse_gradient(batch.all_features, self.strength * batch.ramp))
        return {"domain": domain_loss(logits, len(batch.rows.source))}
