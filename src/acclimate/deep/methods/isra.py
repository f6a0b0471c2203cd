"""Implicit semantic response alignment."""

import math
from typing import Any

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.losses import adversarial_loss, certainty_weights, mean_of_one
from acclimate.deep.networks import discriminator
from acclimate.deep.partial import PartialAdapter
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

REGRESSOR_UNITS, SPARSITY, GAP_WEIGHT = 16, 0.5, 0.1
#: At first, this share of the source's batch also stands on the target's side. It falls to none.
LENT = 0.25


def response_masks(slopes: Tensor, errors: Tensor) -> Tensor:
    """How each topic's squared error responds to each feature of each row, scaled to a norm of the number of rows.

    `slopes` is the regressors' gradient as (topics, rows, features), and `errors` is (rows, topics).
    """
    masks = (slopes * errors.T[:, :, None]).detach().abs_()
    return masks.mul_(len(errors) / masks.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12))


def response_gap(masks: Tensor, features: Tensor, source_rows: int) -> Tensor:
    """Over the topics, the sum of the mean squared gaps between the domains' mean masked features."""
    signs = features.new_full((len(features),), -1 / (len(features) - source_rows))
    signs[:source_rows] = 1 / source_rows
    return (masks * (signs[:, None] * features)).sum(1).square().mean(1).sum()


@settings
class ISRA(PartialAdapter):
    """Align the domains topic by topic, each topic being the features that predict one hidden factor.

    An autoencoder sums the features up in `topics` numbers, and a small regressor predicts each. Where a regressor's
    error responds to a feature, that feature belongs to the topic, and `response_gap` matches the domains' means there.
    Beneath that is DANN weighted by class ratio and certainty, with some source rows lent to the target at first.
    `strength` multiplies every term that reaches the features. It costs about twice what DANN does.

    It assumes that the target's classes are among the source's, and does harm when the first predictions are mostly
    wrong. The paper sums over 256 topics and matches the mean of the whole source, which draws the target towards the
    classes that it lacks. Here a few topics are averaged, and source rows count by their class ratios as far as
    `follow_shares` says (see `PartialAdapter`). The complement entropy of the paper's base method is left out.

    topics
        At 0, only the weighted DANN is left.
    """

    facts = Facts(
        summary="Aligns the features that each hidden topic responds to, on top of class-weighted DANN",
        paper="Xiao, Ding and Liu, NeurIPS 2021",
        shift="label",
        setting="partial",
        tasks=("classification",),
        search=STRENGTHS,
    )

    topics: int = 8

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("topics", self.topics, low=0, high=1024, whole=True)

    def _parts(self, run: Run) -> dict[str, Any]:
        from acclimate.deep.side_by_side import SideBySide

        parts = super()._parts(run) | {"discriminator": discriminator(run.width)}
        if not self.topics:
            return parts
        return parts | {
            "to_topics": nn.Linear(run.width, self.topics),
            "from_topics": nn.Linear(self.topics, run.width),
            "regressors": SideBySide(self.topics, run.width, REGRESSOR_UNITS),
        }

    def _aligning_losses(self, batch: Batch, parts: Module, target_logits: Tensor) -> Losses:
        losses = {"domain": self._balanced_domain_loss(batch, parts, target_logits)}
        return losses | self._topic_losses(batch, parts) if self.topics else losses

    def _balanced_domain_loss(self, batch: Batch, parts: Module, target_logits: Tensor) -> Tensor:
        source, target = batch.features
        lent = math.floor(LENT * len(source) * (1 - batch.moment.progress))
        certainty = certainty_weights(batch.outputs.source)
        weights = (
            certainty * self._ratios(parts)[batch.y],
            torch.cat([certainty_weights(target_logits), certainty[:lent]]),
        )
        return adversarial_loss(
            parts.discriminator,
            source,
            torch.cat([target, source[:lent]]),
            self.strength * batch.ramp,
            torch.cat([mean_of_one(side) for side in weights]),
        )

    def _topic_losses(self, batch: Batch, parts: Module) -> Losses:
        features, weight = batch.all_features, GAP_WEIGHT * self.strength * batch.ramp
        topics = parts.to_topics(features)
        errors = parts.regressors(features.detach()) - topics.detach()
        masks = response_masks(parts.regressors.slopes(features), errors)
        masks[:, : len(batch.y)] *= mean_of_one(self._ratios(parts)[batch.y] ** self.follow_shares)[:, None]
        return {
            "reconstruction": self.strength * F.mse_loss(parts.from_topics(topics), features),
            "regressors": errors.square().mean() + SPARSITY * parts.regressors.first.weight.abs().mean(),
            "response gap": weight / self.topics * response_gap(masks, features, len(batch.rows.source)),
        }
