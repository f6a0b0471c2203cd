"""Deep domain confusion."""

from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.estimator import settings

WEIGHT = 0.25


def mean_gap(source: Tensor, target: Tensor) -> Tensor:
    """The squared distance between two batches' means."""
    return (source.mean(0) - target.mean(0)).square().sum()


@settings
class DDC(DeepAdapter):
    """Draw the domains' mean features together: `labels + 0.25 strength |mean f_s - mean f_t|^2`.

    It sees nothing but the means, and does harm when class shares differ. The paper searches for the adapted layer's
    depth and width; here it is the last layer, of `width` units. The term is ramped.
    """

    facts = Facts(
        summary="Matches the domains' mean features",
        paper="Tzeng, Hoffman, Zhang, Saenko and Darrell, 2014",
        shift="feature",
        search=STRENGTHS,
    )

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        return {"mean gap": WEIGHT * self.strength * batch.ramp * mean_gap(*batch.features)}
