"""Entropy minimisation."""

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import entropy, entropy_of_mean
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.estimator import settings

WEIGHT = 0.1


@settings
class EntropyMinimization(DeepAdapter):
    """Make the target's predictions confident, which moves the boundary out of dense regions.

    It can only firm up what the source model mostly gets right, one class everywhere also has no entropy, and the
    probabilities come out too sure. The term is ramped to `0.1 strength`.

    diversity
        How much of the mean prediction's entropy to subtract. At 1 it is information maximisation, which resists
        collapse but assumes equal class shares.
    """

    facts = Facts(
        summary="Makes the target's predictions confident",
        paper="Grandvalet and Bengio, NeurIPS 2004",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    diversity: float = 0.0

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("diversity", self.diversity, low=0)

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        weight, logits = WEIGHT * self.strength * batch.ramp, batch.outputs.target
        losses = {"entropy": weight * entropy(logits).mean()}
        return losses | {"diversity": -weight * self.diversity * entropy_of_mean(logits)} if self.diversity else losses
