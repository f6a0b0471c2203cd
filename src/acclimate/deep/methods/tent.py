"""Test-time entropy minimisation."""

from typing import Any, ClassVar

from acclimate.core.backend import nn
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS
from acclimate.deep.losses import entropy
from acclimate.deep.plan import Losses, Stage
from acclimate.deep.run import Batch, Run
from acclimate.deep.source_free import SourceFreeAdapter
from acclimate.estimator import settings


def _scaling_norms(network: Module) -> list[Module]:
    kinds = nn.modules.batchnorm._NormBase | nn.LayerNorm | nn.GroupNorm | nn.RMSNorm
    norms = (layer for layer in network.modules() if isinstance(layer, kinds))
    return [layer for layer in norms if any(parameter.requires_grad for parameter in layer.parameters())]


@settings
class Tent(SourceFreeAdapter):
    """Normalise by the target's statistics, and lower its mean entropy by the normalisations' scales and shifts alone.

    It undoes offsets, gains and noise, and most of that comes from the statistics, as in AdaBN. It does harm when the
    target's class shares differ, and a long stream can collapse to one class: `reset` between domains. The paper
    predicts each batch as it adapts; here `adapt` comes first, and `predict` changes nothing. Batch, layer, group,
    instance and RMS normalisation all count. `strength` multiplies the learning rate. It makes 5 passes by default.
    """

    facts = Facts(
        summary="Makes the target's predictions confident through the normalisation layers alone",
        paper="Wang, Shelhamer, Liu, Olshausen and Darrell, ICLR 2021",
        shift="feature",
        setting="test time",
        tasks=("classification",),
        search=STRENGTHS,
    )
    _usual_target_epochs: ClassVar[int] = 5

    def _target_parts(self, run: Run) -> dict[str, Any]:
        if not _scaling_norms(run.body):
            raise InputError("Tent needs normalisation layers with a scale to train, and this network has none.")
        return {}

    def _parts(self, run: Run) -> dict[str, Any]:
        return self._target_parts(run)

    def _target_stages(self, run: Run) -> list[Stage]:
        return [self._target_stage(run, _entropy_losses, _scaling_norms(run.body), 1.0, by_batch=True)]


def _entropy_losses(batch: Batch) -> Losses:
    return {"entropy": entropy(batch.outputs.target).mean()}
