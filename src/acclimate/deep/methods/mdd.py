"""Margin disparity discrepancy."""

from collections.abc import Sequence
from typing import Any

from acclimate.core.backend import F, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import reverse_gradient
from acclimate.deep.networks import mlp
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

REVERSAL = 0.1


def margin_disparity(outputs: Sequence[Tensor], adversary: Sequence[Tensor], margin: float = 4.0) -> Tensor:
    """Low when the adversary agrees with the main head on the source, and disagrees on the target.

    Each argument is the source's logits and the target's. The main head's get no gradient.
    """
    agreeing = F.cross_entropy(adversary[0], outputs[0].argmax(1))
    others = adversary[1].scatter(1, outputs[1].argmax(1, keepdim=True), -torch.inf).logsumexp(1)
    return margin * agreeing + (adversary[1].logsumexp(1) - others).mean()


def regression_disparity(outputs: Sequence[Tensor], adversary: Sequence[Tensor], margin: float = 1.0) -> Tensor:
    """The same by absolute gaps. The target's counts by its logarithm, or the adversary would run away."""
    source, target = ((own - main.detach()).abs() for main, own in zip(outputs, adversary, strict=True))
    return margin * source.mean() - target.log1p().mean()


@settings
class MDD(DeepAdapter):
    """A second head learns to agree with the first on the source and to disagree on the target; the features resist.

    The reversal is ramped to `0.1 strength`. It does harm when class shares differ. For regression the disparity is the
    absolute gap, with `log(1 + gap)` on the target in place of bounded outputs, which stall once they reach the bound.
    A changed range of the label is not corrected.

    margin
        The weight of the source's term. The default is 4, or 1 for regression.
    """

    facts = Facts(
        summary="Trains features on which an opposed classifier cannot disagree on the target alone",
        paper="Zhang, Liu, Long and Jordan, ICML 2019",
        shift="conditional",
        search=STRENGTHS,
    )

    margin: float | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.margin is not None:
            check_number("margin", self.margin, low=0, above=True)

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"adversary": mlp(run.width, run.width, run.n_outputs)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        opposed = parts.adversary(reverse_gradient(batch.all_features, REVERSAL * self.strength * batch.ramp))
        if not batch.run.problem.is_regression:
            return {"disparity": margin_disparity(batch.outputs, batch.split(opposed), self.margin or 4.0)}
        return {"disparity": regression_disparity(batch.outputs, batch.split(opposed), self.margin or 1.0)}
