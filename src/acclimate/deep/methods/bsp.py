"""Batch spectral penalisation."""

from acclimate.core.backend import torch
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.methods.dann import DANN
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.estimator import settings

#: The paper's 1e-4 for batches of 36, a row.
WEIGHT = 36e-4


def spectral_penalty(features: Tensor) -> Tensor:
    """The square of a batch's largest singular value."""
    with torch.no_grad():
        leading = torch.linalg.eigh((features @ features.T).float().nan_to_num(0, 0, 0))[1][:, -1]
    return (leading @ features.float()).square().sum()


@settings
class BSP(DeepAdapter):
    """DANN, with a penalty on the largest singular value of each domain's batch of features.

    Adversarial training tends to put all that transfers into a few directions; this keeps the others, which tell
    classes apart. The penalty is divided by the batch's rows. As a term of another method, such as CDAN, it adds the
    penalty alone, which by itself aligns nothing.
    """

    facts = Facts(
        summary="DANN with a penalty on the features' largest singular value",
        paper="Chen, Wang, Long and Wang, ICML 2019",
        shift="feature",
        search=STRENGTHS,
    )

    def _companions(self) -> list[DeepAdapter]:
        return [DANN(strength=self.strength)]

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        return {"spectral": WEIGHT * self.strength * sum(spectral_penalty(side) / len(side) for side in batch.features)}
