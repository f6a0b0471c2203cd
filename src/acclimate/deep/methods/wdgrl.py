"""Wasserstein distance guided representation learning."""

from typing import Any

from acclimate.core.backend import torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.networks import mlp
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

WEIGHT, PENALTY_WEIGHT, CRITIC_WIDTH = 0.2, 10.0, 100


def wasserstein_estimate(judge: Module, source: Tensor, target: Tensor) -> Tensor:
    return judge(source).mean() - judge(target).mean()


def gradient_penalty(judge: Module, points: Tensor) -> Tensor:
    """The mean of `(|gradient| - 1)^2` at the points. It trains the critic, and not what made the points."""
    points = points.detach().requires_grad_()
    (slopes,) = torch.autograd.grad(judge(points).sum(), points, create_graph=True)
    return (torch.linalg.vector_norm(slopes, dim=1) - 1).square().mean()


@settings
class WDGRL(DeepAdapter):
    """Lower the Wasserstein distance between the domains' features, as a critic with a gradient penalty estimates it.

    Unlike a discriminator's loss, the estimate keeps growing with the distance, so it still guides when the domains do
    not overlap. It does harm when class shares differ. Each step also takes `critic_steps` of the critic. The paper's
    weight of 1 is for features that are not normalised; here it is 0.2, and ramped.
    """

    facts = Facts(
        summary="Lowers the Wasserstein distance that a critic finds between the features",
        paper="Shen, Qu, Zhang and Yu, AAAI 2018",
        shift="feature",
        search=STRENGTHS,
    )

    critic_steps: int = 5

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("critic_steps", self.critic_steps, low=1, whole=True)

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"critic": mlp(run.width, CRITIC_WIDTH, 1)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        distance = wasserstein_estimate(parts.critic, *batch.features)
        return {"Wasserstein": WEIGHT * self.strength * batch.ramp * distance}

    def _critic_losses(self, batch: Batch) -> Losses:
        judge, (source, target) = batch.run.parts.critic, batch.split(batch.fixed_features())
        between = source.lerp(target, batch.run.tensor(batch.rng.random((len(source), 1))))
        return {
            "critic": -wasserstein_estimate(judge, source, target),
            "gradient penalty": PENALTY_WEIGHT * gradient_penalty(judge, torch.cat([source, target, between])),
        }

    def _stages(self, run: Run) -> list[Stage]:
        judging = Phase(self._critic_losses, [run.parts], repeats=self.critic_steps)
        return [
            Stage(self._title, run.steps, [judging, Phase(self._objective(), [run.body, run.head, run.term_parts])])
        ]
