"""The deep baseline."""

from acclimate.core.facts import Facts
from acclimate.deep.base import DeepAdapter
from acclimate.deep.plan import Stage
from acclimate.deep.run import Run
from acclimate.estimator import settings


@settings
class SourceOnly(DeepAdapter):
    """Train on the labels alone. Every other deep method is exactly this at `strength=0`.

    Target rows reach only the scaling of the columns, unless `terms` are added.
    """

    facts = Facts(summary="Trains a network on the source and ignores the shift", paper=None, shift="none")

    def _stages(self, run: Run) -> list[Stage]:
        return super()._stages(run) if self.terms else [self._source_stage(run)]

    def _is_off(self) -> bool:
        return bool(self.terms) and not any(term.strength for term in self.terms)

    def _normalises_apart(self) -> bool:
        return bool(self.terms) and super()._normalises_apart()

    def _assumes_shift(self) -> bool:
        return bool(self.terms)
