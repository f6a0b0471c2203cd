"""Selective adversarial networks."""

from typing import Any

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.losses import reverse_gradient
from acclimate.deep.partial import PartialAdapter
from acclimate.deep.plan import Losses
from acclimate.deep.recipe import Statistics
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

#: The hidden units of all the discriminators together, and the fewest and the most that one has.
UNITS, FEWEST_UNITS, MOST_UNITS = 512, 8, 128
#: Such small discriminators lose to a full reversal, which then throws target rows into the wrong classes.
REVERSAL = 0.2


def selective_domain_loss(logits: Tensor, probabilities: Tensor, class_weights: Tensor, source_rows: int) -> Tensor:
    """`sum_k g_k mean(p_k BCE(D_k))`, where `logits` has a column a class and the source's rows come first.

    No gradient reaches the class `probabilities` or the `class_weights`.
    """
    is_source = torch.arange(len(logits), device=logits.device)[:, None] < source_rows
    losses = F.softplus(logits.where(~is_source, -logits))
    return ((probabilities.detach() * losses) @ class_weights.detach()).mean()


@settings
class SAN(PartialAdapter):
    """A discriminator for each class, which sees a row as far as the row is predicted to be of that class.

    Class `k` counts by its estimated share of the target, over the largest share, so absent classes are not aligned.
    `strength` multiplies the reversal and the entropy. The discriminators are small and run as one, so up to 64 classes
    it costs about what DANN does.

    It assumes that the target's classes are among the source's, and does harm when the first predictions are mostly
    wrong, since it firms them up. It keeps the paper's pooled `statistics`: under the source's, the reversal can throw
    a whole cluster into another class, whose discriminator then holds it there.

    Unlike the paper's, its predictions follow the estimated class shares, as `PartialAdapter` describes.
    """

    facts = Facts(
        summary="Aligns class by class, and only the classes that the target seems to have",
        paper="Cao, Long, Wang and Jordan, CVPR 2018",
        shift="label",
        setting="partial",
        tasks=("classification",),
        search=STRENGTHS,
    )

    statistics: Statistics = "pooled"

    def _parts(self, run: Run) -> dict[str, Any]:
        from acclimate.deep.side_by_side import SideBySide

        units = int(np.clip(UNITS // run.n_outputs, FEWEST_UNITS, MOST_UNITS))
        return super()._parts(run) | {"discriminators": SideBySide(run.n_outputs, run.width, units)}

    def _aligning_losses(self, batch: Batch, parts: Module, target_logits: Tensor) -> Losses:
        logits = parts.discriminators(reverse_gradient(batch.all_features, REVERSAL * self.strength * batch.ramp))
        probabilities = torch.cat([batch.outputs.source, target_logits]).softmax(1)
        class_weights = parts.target_shares / parts.target_shares.max()
        return {"domain": selective_domain_loss(logits, probabilities, class_weights, len(batch.rows.source))}
