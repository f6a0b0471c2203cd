"""The base of the deep methods that have no target."""

from collections.abc import Callable
from typing import ClassVar

from acclimate.deep.base import DeepAdapter
from acclimate.deep.domain_batches import DomainSampler, domain_risks, drawn, source_sampler
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings
from acclimate.shallow.without_target import WithoutTarget


@settings
class Generaliser(WithoutTarget, DeepAdapter):
    """Trains on the mean of the source domains' risks, so that a large domain counts no more than the others."""

    _trains_jointly: ClassVar[bool] = False

    def _label_losses(self, batch: Batch) -> Losses:
        return {"labels": drawn(batch).shares @ domain_risks(batch, batch.outputs.source)}

    def _stage_on(self, sampler: DomainSampler, steps: int, losses: Callable[[Batch], Losses]) -> Stage:
        return Stage(self._title, steps, [Phase(losses, sampler.run.modules)], batches=sampler.source_batch)

    def _stages(self, run: Run) -> list[Stage]:
        return [self._stage_on(source_sampler(run), run.steps, self._label_losses)]
