"""The residual transfer network."""

from collections.abc import Sequence
from typing import Any

from acclimate.core.backend import F, nn, torch
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import entropy, kernel_widths
from acclimate.deep.networks import mlp, residual
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Model, Run
from acclimate.distances.mean_discrepancy import discrepancy, gaussian_mixture
from acclimate.estimator import settings

MMD_WEIGHT, ENTROPY_WEIGHT = 5.0, 0.1


def fused_mmd(source: Sequence[Tensor], target: Sequence[Tensor]) -> Tensor:
    """MK-MMD^2 between the outer products of each row's (features, logits), which are never built."""
    width = source[0].shape[1]

    def squares(A: Tensor, B: Tensor) -> Tensor:
        first, second = (Z[:, :width].square().sum(1) * Z[:, width:].square().sum(1) for Z in (A, B))
        products = (A[:, :width] @ B[:, :width].T) * (A[:, width:] @ B[:, width:].T)
        return (first[:, None] + second - 2 * products).clamp_min(0)

    X, Y = (torch.cat(list(side), 1).float() for side in (source, target))
    pooled = torch.cat([X, Y]).detach()
    kernel = gaussian_mixture(kernel_widths(squares(pooled, pooled).mean()))
    return discrepancy(lambda A, B: kernel(squares(A, B)), X, Y, "unbiased")


@settings
class RTN(DeepAdapter):
    """Let the two domains' classifiers differ by a small residual.

    The head gives the target's logits `z`, and the source's are `z + R(z)`. The loss adds the target's entropy, and
    MK-MMD^2 between the outer products of features and logits. It does harm when class shares differ.
    """

    facts = Facts(
        summary="Matches features, and lets the source's classifier differ by a residual",
        paper="Long, Zhu, Wang and Jordan, NeurIPS 2016",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"to_source": residual(mlp(*[run.n_outputs] * 3))}

    def _label_losses(self, batch: Batch) -> Losses:
        return {"labels": F.cross_entropy(batch.run.parts.to_source(batch.outputs.source), batch.y)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        weight = self.strength * batch.ramp
        return {
            "MMD": MMD_WEIGHT * weight * fused_mmd(*zip(batch.features, batch.outputs, strict=True)),
            "entropy": ENTROPY_WEIGHT * weight * entropy(batch.outputs.target).mean(),
        }

    def _source_model(self, run: Run) -> Model:
        return Model(run.source_body, nn.Sequential(run.head, run.parts.to_source))
