"""The joint adaptation network."""

import math

from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import kernel_widths, mean_squared_distance
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.distances import joint_mmd
from acclimate.estimator import settings

#: The authors' `exp(-d^2 / 1.68)` on probabilities, as a Gaussian's width.
PREDICTION_WIDTH = math.sqrt(1.68 / 2)


@settings
class JAN(DeepAdapter):
    """Match features and predictions together: `labels + strength * MMD^2` under the product of a kernel on each.

    Rows then count as alike only if they are also predicted alike, which keeps classes apart better than DAN does.
    It still does harm when class shares differ. For regression, the second kernel is on the standardised prediction.
    The features' five kernels are averaged, where the authors' code adds them.
    """

    facts = Facts(
        summary="Matches the joint distribution of features and predictions",
        paper="Long, Zhu, Wang and Jordan, ICML 2017",
        shift="conditional",
        search=STRENGTHS,
    )

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        predictions = batch.all_outputs if batch.run.problem.is_regression else batch.all_outputs.softmax(1)
        source, target = zip(batch.features, batch.split(predictions), strict=True)
        widths = kernel_widths(mean_squared_distance(batch.all_features))
        distance = joint_mmd(source, target, widths=[widths, PREDICTION_WIDTH])
        return {"joint MMD": self.strength * batch.ramp * distance}
