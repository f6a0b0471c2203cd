"""Adaptive batch normalisation."""

from copy import deepcopy
from typing import Any, ClassVar

from acclimate.core.backend import nn
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.deep.base import DeepAdapter
from acclimate.deep.plan import Stage
from acclimate.deep.processes import norm_layers
from acclimate.deep.run import Model, Run
from acclimate.estimator import settings


@settings
class AdaBN(DeepAdapter):
    """Train on the source, then give each batch normalisation layer the target's own mean and variance.

    No weight changes. It undoes offsets and gains, and does harm when class shares differ. A `strength` below 1 goes
    that part of the way; more than 1 counts as 1. Your own network must have such layers.
    """

    facts = Facts(
        summary="Normalises each layer by the target's own statistics",
        paper="Li, Wang, Shi, Liu and Hou, ICLR Workshop 2017",
        shift="feature",
        search={"strength": (0.25, 0.5, 0.75, 1.0)},
    )
    _trains_jointly: ClassVar[bool] = False

    def _parts(self, run: Run) -> dict[str, Any]:
        if not norm_layers(nn.Sequential(run.body, run.head)):
            raise InputError("AdaBN needs a network with batch normalisation layers, and this one has none.")
        return {}

    def _stages(self, run: Run) -> list[Stage]:
        return [self._source_stage(run)]

    def _model(self, run: Run) -> Model:
        adapted = deepcopy(nn.Sequential(run.body, run.head))
        run.take_statistics(adapted, run.target_rows, min(self.strength, 1.0))
        return Model(*adapted)

    def _source_model(self, run: Run) -> Model:
        return Model(run.body, run.head)
