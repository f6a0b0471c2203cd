"""Adversarial tight match."""

from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.methods.cdan import CDAN
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.distances import maximum_density_divergence
from acclimate.estimator import settings

WEIGHT = 0.1


@settings
class ATM(DeepAdapter):
    """CDAN+E, with the maximum density divergence: it draws the domains together, and each class's rows in each.

    The target's classes are its current predictions. The distance between the domains is taken over all pairs of rows,
    where the paper pairs them by position, and the divergence is divided by the number of features. A high `strength`
    collapses the features. As a term of another method it adds the divergence alone.
    """

    facts = Facts(
        summary="CDAN with a term that tightens each class",
        paper="Li, Chen, Ding, Zhu, Lu and Shen, IEEE TPAMI 2021",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    def _companions(self) -> list[DeepAdapter]:
        return [CDAN(strength=self.strength, entropy_weights=True)]

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        labels = {"X_labels": batch.y, "Y_labels": batch.outputs.target.argmax(1)}
        divergence = maximum_density_divergence(*batch.features, **labels) / batch.run.width
        return {"density divergence": WEIGHT * self.strength * batch.ramp * divergence}
