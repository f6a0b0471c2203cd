"""The universal adaptation network."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import special

from acclimate.core.backend import torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.layers import Activation
from acclimate.core.records import record
from acclimate.core.steps import Blend, Rescale, Softmax, Step
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.export import as_steps
from acclimate.deep.losses import adversarial_loss, domain_loss, entropy, mean_of_one
from acclimate.deep.networks import discriminator
from acclimate.deep.open_set import OpenSetAdapter
from acclimate.deep.plan import Losses
from acclimate.deep.recipe import Statistics
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

SOURCE_TEMPERATURE = 10
#: From a score below the threshold to the log odds of "unknown": half a unit makes it 99%.
STEEPNESS = 10.0
#: How much of the guess's weight goes as the alignment rises. Without the rest, new classes drift into known ones.
FADING = 0.9


@record("entropy")
class Entropy(Step):
    """From probabilities to one column: their entropy in nats."""

    def __call__(self, X: Array) -> Array:
        return special.entr(X).sum(axis=1, keepdims=True)


def transferability(logits: Tensor, domain_logits: Tensor) -> Tensor:
    """`D - H / log K` a row, from -1 to 1 and with no gradient: high for a sure row that passes for the source's."""
    return (domain_logits.flatten().sigmoid() - entropy(logits) / math.log(logits.shape[1])).detach()


@settings
class UAN(OpenSetAdapter):
    """DANN on the rows that seem to be of a class that both domains have. Either domain may have classes of its own.

    A second, unopposed discriminator `D` and the entropy `H` score each row by `D - H / log K`. A target row counts in
    the alignment if that is high, and a source row if it is low. A target row that scores below `threshold` is unknown:
    `unknown_probability` is a steep function of the gap, which ranks rows but is not calibrated. `strength` multiplies
    the reversal. It costs about one and a half times what DANN does.

    The rows that the guess of `OpenSetAdapter` takes for unknown are made unsure and the others sure. That term
    weakens as the alignment rises.

    It does harm where known classes overlap, since an unsure row looks unknown, and where a class moves so far that it
    seems to be absent. It rejects more known rows than OSBP.

    threshold
        From -1, which rejects nothing, to 1.
    """

    facts = Facts(
        summary="Aligns only the rows that seem shared, when either domain may have classes of its own",
        paper="You, Long, Cao, Wang and Jordan, CVPR 2019",
        shift="conditional",
        setting="open set",
        tasks=("classification",),
        search=STRENGTHS,
    )
    _has_all_classes: ClassVar[bool] = False

    statistics: Statistics = "pooled"
    threshold: float = -0.5

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("threshold", self.threshold, low=-1, high=1)

    def _parts(self, run: Run) -> dict[str, Any]:
        return super()._parts(run) | {"weigher": discriminator(run.width), "discriminator": discriminator(run.width)}

    def _open_losses(self, batch: Batch, parts: Module) -> Losses:
        domain_logits = parts.weigher(batch.all_features.detach())
        outputs, resemblance = batch.outputs, batch.split(domain_logits)
        scores = (
            -transferability(outputs.source / SOURCE_TEMPERATURE, resemblance.source),
            transferability(outputs.target, resemblance.target),
        )
        weights = torch.cat([mean_of_one(side - side.min()) for side in scores])
        return {
            "weigher": domain_loss(domain_logits, len(batch.rows.source)),
            "domain": adversarial_loss(parts.discriminator, *batch.features, self.strength * batch.ramp, weights),
        }

    def _guided(self, batch: Batch, is_unknown: Tensor) -> Tensor:
        logits = batch.outputs.target
        losses = torch.where(is_unknown, -logits.log_softmax(1).mean(1), entropy(logits))
        return (1 - FADING * batch.ramp) * losses.mean()

    def _unknown(self, run: Run, features: Tensor) -> Step:
        resemblance = as_steps(run.parts.weigher, features).then(Activation("sigmoid"))
        uncertainty = as_steps(run.head, features).then(Softmax(), Entropy())
        score = Blend((resemblance, uncertainty), np.array([1, -1 / math.log(run.n_outputs)]))
        return score.then(Rescale(np.array([self.threshold]), np.array([-STEEPNESS])), Activation("sigmoid"))
