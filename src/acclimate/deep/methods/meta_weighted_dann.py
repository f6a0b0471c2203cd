"""DANN with meta-learned row weights and a pull towards its own recent past."""

from collections.abc import Sequence
from typing import Any

from acclimate.core.backend import F, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.losses import entropy
from acclimate.deep.methods.dann import DANN
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

AVERAGE_MOMENTUM = 0.99


def meta_weights(losses: Tensor, goal: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    """A weight a row, with mean 1: higher where a step of the parameters on that row's loss would lower `goal`."""
    shares = torch.zeros_like(losses, requires_grad=True)
    steps = torch.autograd.grad(losses @ shares, parameters, create_graph=True)
    wanted = torch.autograd.grad(goal, parameters, retain_graph=True)
    (gains,) = torch.autograd.grad(steps, shares, wanted, retain_graph=True)
    weights = (gains / gains.abs().mean().clamp_min(1e-20)).sigmoid()
    return weights / weights.mean()


@settings
class MetaWeightedDANN(DANN):
    """DANN with two additions. It is our own design: the network that a survey gives this name has no published form.

    Source rows are weighted by one step of meta-learning (after Ren, Zeng, Yang and Urtasun, ICML 2018): a row counts
    for more if the head's step on it would make the target's predictions more certain, and a row whose label cuts
    through a target cluster counts for less. And the body is pulled towards a running average of its weights, which
    damps the swings of adversarial training. With both settings at 0 it is DANN.

    reweighting
        From 0, for equal weights, to 1.
    pull
        The weight of the squared distance to the average.
    """

    facts = Facts(
        summary="DANN with meta-learned row weights and a pull towards its average weights",
        paper=None,
        shift="feature",
        tasks=("classification",),
        search=STRENGTHS,
    )

    reweighting: float = 1.0
    pull: float = 0.01

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("reweighting", self.reweighting, low=0, high=1)
        check_number("pull", self.pull, low=0)

    def _parts(self, run: Run) -> dict[str, Any]:
        return super()._parts(run) | {"average": _flat(run.body).detach()}

    def _label_losses(self, batch: Batch) -> Losses:
        learning = [parameter for parameter in batch.run.head.parameters() if parameter.requires_grad]
        if not self.reweighting or not learning:
            return super()._label_losses(batch)
        losses = F.cross_entropy(batch.outputs.source, batch.y, reduction="none")
        weights = meta_weights(losses, entropy(batch.outputs.target).mean(), learning)
        return {"labels": (losses * (1 + self.reweighting * batch.ramp * (weights - 1))).mean()}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        if not self.pull:
            return super()._losses(batch, parts)
        weights = _flat(batch.run.body)
        parts.average.lerp_(weights.detach(), 1 - AVERAGE_MOMENTUM)
        return super()._losses(batch, parts) | {"pull": self.pull * F.mse_loss(weights, parts.average, reduction="sum")}


def _flat(body: Module) -> Tensor:
    return torch.cat([parameter.flatten() for parameter in body.parameters()])
