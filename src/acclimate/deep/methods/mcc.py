"""Minimum class confusion."""

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import certainty_weights
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.estimator import settings


def class_confusion(logits: Tensor, temperature: float = 2.5) -> Tensor:
    """How much the classes share a batch's rows: 0 for sure predictions of every class, `1 - 1/K` for equal ones."""
    probabilities = (logits / temperature).softmax(1)
    confusion = probabilities.T @ (certainty_weights(logits / temperature)[:, None] * probabilities)
    return 1 - (confusion.diagonal() / confusion.sum(1).clamp_min(1e-12)).mean()


@settings
class MCC(DeepAdapter):
    """Penalise target rows that are torn between two classes, with every class counting equally.

    It needs no discriminator, and adds to any method. It favours using every class, so it does harm when the target
    lacks some. The batch should have more rows than there are classes. The term is ramped.
    """

    facts = Facts(
        summary="Lowers the confusion between classes in the target's predictions",
        paper="Jin, Wang, Long and Wang, ECCV 2020",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    temperature: float = 2.5

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("temperature", self.temperature, low=0, above=True)

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        return {"confusion": self.strength * batch.ramp * class_confusion(batch.outputs.target, self.temperature)}
