"""Deep correlation alignment."""

from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.distances import coral_distance
from acclimate.estimator import settings

#: The distance is a mean over pairs of features, so it is tiny beside the label loss.
WEIGHT = 100.0


@settings
class DeepCORAL(DeepAdapter):
    """Match the features' covariances: `labels + 100 strength |C_s - C_t|^2 / (4 d^2)`.

    It does not match the means, and does harm when class shares differ. The paper adapts the logits, and weighs the
    term so that it ends near the label loss; here it is on the features, and ramped.
    """

    facts = Facts(
        summary="Matches the covariances of the domains' features",
        paper="Sun and Saenko, ECCV Workshops 2016",
        shift="feature",
        search=STRENGTHS,
    )

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        return {"CORAL": WEIGHT * self.strength * batch.ramp * coral_distance(*batch.features)}
