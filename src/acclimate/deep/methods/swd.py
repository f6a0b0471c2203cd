"""Sliced Wasserstein discrepancy."""

from acclimate.core.facts import Facts
from acclimate.core.types import Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.methods.mcd import MCD
from acclimate.deep.run import Batch
from acclimate.distances import sliced_wasserstein
from acclimate.estimator import settings


@settings
class SWD(MCD):
    """MCD, with the heads' disagreement taken as the squared sliced Wasserstein distance between their target outputs.

    It compares two heads on the same rows, not the two domains. The outputs are probabilities, or for regression the
    predictions through tanh, which keeps the heads from drifting apart without limit. The `directions` are drawn anew
    each time. The distance is weighted by the number of classes, since a direction sees only that share of it.
    """

    facts = Facts(
        summary="MCD with a sliced Wasserstein distance between the classifiers' outputs",
        paper="Lee, Batra, Baig and Ulbricht, CVPR 2019",
        shift="conditional",
        search=STRENGTHS,
    )

    directions: int = 128

    def _disagreement(self, batch: Batch, first: Tensor, second: Tensor) -> Tensor:
        outputs = [each.tanh() if batch.run.problem.is_regression else each.softmax(1) for each in (first, second)]
        distance = sliced_wasserstein(*outputs, directions=self.directions, random_state=batch.rng)
        return first.shape[1] * distance**2
