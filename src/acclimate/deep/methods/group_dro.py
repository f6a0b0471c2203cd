"""Group distributionally robust optimisation."""

from typing import Any, ClassVar

from acclimate.core.backend import torch
from acclimate.core.facts import Facts
from acclimate.core.types import Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.domain_batches import domain_risks, drawn, source_sampler
from acclimate.deep.generalising import Generaliser
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

RATE = 0.01


def robust_loss(risks: Tensor, log_weights: Tensor, rate: float = RATE) -> tuple[Tensor, Tensor]:
    """The groups' risks under weights that have each grown by `exp(rate * risk)`, and those weights' logarithms.

    Pass the second result back in at the next step. Start from zeros.
    """
    log_weights = log_weights + rate * risks.detach()
    return log_weights.softmax(0) @ risks, log_weights


@settings
class GroupDRO(Generaliser):
    """Lower the worst domain's risk: each step, a domain's weight grows by `exp(0.01 strength risk)`.

    It assumes that the target is some mix of the source's domains. For the worst group of a known spurious cue, name
    each pair of a class and a cue as a domain. A domain with noisy labels takes all the weight, and a network that fits
    every row leaves nothing to weigh, so lower `epochs` or `width` on small data. Where many domains take turns, each
    turn counts for the steps that the domain sat out.

    source_weights_
        Each domain's weight at the end, by name.
    """

    facts = Facts(
        summary="Lowers the risk of the worst source domain",
        paper="Sagawa, Koh, Hashimoto and Liang, ICLR 2020",
        shift="covariate",
        setting="generalisation",
        search={"strength": (*STRENGTHS["strength"], 10.0)},
    )
    saved_attributes: ClassVar[tuple[str, ...]] = (*Generaliser.saved_attributes, "source_weights_")

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"log_weights": run.tensor(source_sampler(run).shares).log()}

    def _label_losses(self, batch: Batch) -> Losses:
        domains, log_weights = torch.from_numpy(drawn(batch).domains), batch.run.parts.log_weights
        rate = RATE * self.strength * len(log_weights) / len(domains)
        loss, log_weights[domains] = robust_loss(domain_risks(batch, batch.outputs.source), log_weights[domains], rate)
        return {"labels": loss}

    def _finish(self, run: Run) -> None:
        self.source_weights_ = source_sampler(run).by_name(run.parts.log_weights.softmax(0))
