"""The conditional domain adversarial network."""

import math
from collections.abc import Sequence
from typing import Any

from acclimate.core.backend import torch
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import certainty_weights, domain_loss, reverse_gradient
from acclimate.deep.networks import discriminator
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

#: A product wider than this is replaced by a random one of `RANDOM_WIDTH`.
WIDEST, RANDOM_WIDTH = 4096, 1024


def conditioned(features: Tensor, probabilities: Tensor, maps: Sequence[Tensor] | None = None) -> Tensor:
    """Each row's outer product, flattened, or its sketch by two standard-normal `maps`. Only features learn."""
    probabilities = probabilities.detach()
    if maps is None:
        return (probabilities[:, :, None] * features[:, None, :]).flatten(1)
    return (features @ maps[0]) * (probabilities @ maps[1] / math.sqrt(maps[0].shape[1]))


@settings
class CDAN(DeepAdapter):
    """DANN whose discriminator sees the product of the features and the predicted probabilities.

    Each class is then matched with itself, as far as the predictions are right. It does harm when class shares differ.

    entropy_weights
        CDAN+E: a row counts by `1 + exp(-entropy)`. The weights have no gradient, and average 1 over the whole batch.
    """

    facts = Facts(
        summary="DANN conditioned on the predicted class",
        paper="Long, Cao, Wang and Jordan, NeurIPS 2018",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    entropy_weights: bool = False

    def _parts(self, run: Run) -> dict[str, Any]:
        if run.width * run.n_outputs <= WIDEST:
            return {"discriminator": discriminator(run.width * run.n_outputs)}
        return {
            "discriminator": discriminator(RANDOM_WIDTH),
            "feature_map": torch.randn(run.width, RANDOM_WIDTH),
            "class_map": torch.randn(run.n_outputs, RANDOM_WIDTH),
        }

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        maps = (parts.feature_map, parts.class_map) if hasattr(parts, "class_map") else None
        features = reverse_gradient(batch.all_features, self.strength * batch.ramp)
        logits = parts.discriminator(conditioned(features, batch.all_outputs.softmax(1), maps))
        weights = certainty_weights(batch.all_outputs) if self.entropy_weights else None
        return {
            "domain": domain_loss(logits, len(batch.rows.source), None if weights is None else weights / weights.mean())
        }
