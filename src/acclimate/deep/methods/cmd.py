"""The central moment discrepancy network."""

from typing import ClassVar

from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.distances import cmd
from acclimate.estimator import settings


@settings
class CMD(DeepAdapter):
    """Match each feature's mean and central moments up to `order`: `labels + strength * CMD`.

    High moments need bounded features, so the network ends in a sigmoid; as a term of another method, it reads that
    one's features through tanh. It ignores how features vary together, and does harm when class shares differ.
    """

    facts = Facts(
        summary="Matches each feature's first five moments",
        paper="Zellinger, Grubinger, Lughofer, Natschläger and Saminger-Platz, ICLR 2017",
        shift="feature",
        search=STRENGTHS,
    )
    _activation: ClassVar[str] = "Sigmoid"

    order: int = 5

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        return {"CMD": self.strength * batch.ramp * cmd(*batch.bounded_features, order=self.order, span=1)}
