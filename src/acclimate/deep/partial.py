"""What the partial methods share: an estimate of the target's class shares, and predictions under those shares."""

from typing import Any, ClassVar

import numpy as np

from acclimate.core.backend import torch
from acclimate.core.checks import check_number
from acclimate.core.steps import Rescale, Softmax, Step
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.base import DeepAdapter
from acclimate.deep.losses import entropy
from acclimate.deep.plan import Losses
from acclimate.deep.recipe import Statistics
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

ENTROPY_WEIGHT = 0.1
#: The running shares remember about this many batches, and no fewer than this many rows a class.
REMEMBERED_BATCHES, REMEMBERED_ROWS = 20, 20
#: No class is made rarer than this, so that one that was written off too early can return.
LEAST_RATIO = 1e-3
ONE_CLASS = 0.95


def _source_shares(run: Run) -> Array:
    labels = run.labels[run.source_rows].cpu().numpy()
    return np.bincount(labels, run.weight, run.n_outputs) / run.weight.sum()


@settings
class PartialAdapter(DeepAdapter):
    """A method for a target that lacks some of the source's classes. A subclass gives `_aligning_losses`.

    The network learns the source's labels as they are. Adding `log(target share / source share)` to its logits gives
    the target's, whose entropy is lowered and whose running mean is the next estimate of the shares: that is
    expectation-maximisation, a batch at a time. `target_shares_` and `class_ratios_` hold the result.

    follow_shares
        How far, from 0 to 1, the estimated shares serve as the prior. The papers have 0.
    """

    saved_attributes: ClassVar[tuple[str, ...]] = (*DeepAdapter.saved_attributes, "class_ratios_", "target_shares_")

    statistics: Statistics = "source"
    follow_shares: float = 1.0

    def _aligning_losses(self, batch: Batch, parts: Module, target_logits: Tensor) -> Losses:
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("follow_shares", self.follow_shares, low=0, high=1)

    def _parts(self, run: Run) -> dict[str, Any]:
        shares = _source_shares(run)
        return {"source_shares": run.tensor(shares), "target_shares": run.tensor(shares)}

    def _ratios(self, parts: Module) -> Tensor:
        """Each class's share of the target over its share of the source. One with no labelled row has the least."""
        return (parts.target_shares / parts.source_shares).where(parts.source_shares > 0, 0).clamp_min(LEAST_RATIO)

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        # A class that is written off loses its rows for good, so the prior comes in after the features have adapted.
        trust = self.follow_shares * batch.moment.progress**2
        logits = batch.outputs.target + trust * self._ratios(parts).log()
        remembered = max(REMEMBERED_BATCHES, REMEMBERED_ROWS * logits.shape[1] / len(logits))
        with torch.no_grad():
            parts.target_shares.lerp_(logits.softmax(1).mean(0), 1 / remembered)
        uncertainty = ENTROPY_WEIGHT * self.strength * batch.ramp * entropy(logits).mean()
        return {"entropy": uncertainty} | self._aligning_losses(batch, parts, logits)

    def _decoder(self, run: Run) -> Step:
        offsets = self.follow_shares * self._ratios(run.parts).log().cpu().double().numpy()
        return Rescale(-offsets, np.ones_like(offsets)).then(Softmax())

    def _finish(self, run: Run) -> None:
        self.class_ratios_ = self._ratios(run.parts).cpu().double().numpy()
        self.target_shares_ = run.parts.target_shares.cpu().double().numpy()
        if self.target_shares_.max() > ONE_CLASS:
            self.note(
                "Nearly every target row went to one class. Unless the target has only that one, the shift is too "
                'large for this method: try statistics="own", or the automatic mode.'
            )
