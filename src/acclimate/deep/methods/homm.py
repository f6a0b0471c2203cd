"""The higher-order moment matching network."""

from typing import Any, ClassVar

from acclimate.core.backend import F, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Run
from acclimate.distances import homm
from acclimate.estimator import settings

#: The distance is a mean over tuples of features, so it is tiny beside the label loss.
WEIGHT = 300.0
CONFIDENCE, CLUSTERING_FROM, CENTRE_MOMENTUM = 0.9, 0.5, 0.5


@settings
class HoMM(DeepAdapter):
    """Match the mean products of every `order` features, and later draw confident target rows to their class centres.

    The network ends in tanh, since ReLU would zero most products. The moments are exact, by way of a polynomial kernel,
    where the paper samples them. They are centred, so the means are not matched. It does harm when class shares differ.

    order
        2 is DeepCORAL's distance. The paper uses 3 and 4.
    clustering
        The weight, in the second half of training, of the mean squared distance a feature to moving class centres.
    """

    facts = Facts(
        summary="Matches third or higher moments of the features",
        paper="Chen, Fu, Chen, Jin, Cheng, Jin and Hua, AAAI 2020",
        shift="feature",
        search=STRENGTHS,
    )
    _activation: ClassVar[str] = "Tanh"

    order: int = 3
    clustering: float = 1.0

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("clustering", self.clustering, low=0)

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"centres": torch.zeros(run.n_outputs, run.width)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        source, target = batch.bounded_features
        losses = {"HoMM": WEIGHT * self.strength * batch.ramp * homm(source, target, order=self.order)}
        if batch.run.problem.is_regression or not self.clustering:
            return losses
        confidence, guesses = batch.outputs.target.detach().softmax(1).max(1)
        sure = confidence > CONFIDENCE
        members = F.one_hot(torch.cat([batch.y, guesses[sure]]), len(parts.centres)).float().T
        counts = members.sum(1, keepdim=True)
        sums = members @ torch.cat([source, target[sure]]).detach()
        parts.centres += CENTRE_MOMENTUM * (sums - counts * parts.centres) / (counts + 1)
        if batch.moment.progress >= CLUSTERING_FROM:
            squares = (target - parts.centres[guesses]).square().mean(1)
            losses["clustering"] = self.clustering * self.strength * (squares * sure).mean()
        return losses
