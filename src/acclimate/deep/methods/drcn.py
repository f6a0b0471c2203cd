"""The deep reconstruction-classification network."""

from dataclasses import replace
from typing import Any

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.augment import masked, mild_view
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.generators import decoder
from acclimate.deep.plan import Losses, Moment, Stage
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

#: The share of a target row's values that is blanked before it is encoded.
NOISE = 0.2


@settings
class DRCN(DeepAdapter):
    """One encoder serves two tasks: the source's labels, and rebuilding target rows from noisy copies.

    No term compares the domains, so class shares do not mislead it, but nothing makes their features match. As in the
    paper, source images are warped a little, which is a part of the gain. Both tasks share each step, where the paper
    alternates them by epoch. The error is relative to the batch's variance.
    """

    facts = Facts(
        summary="Shares the encoder with a decoder that rebuilds target rows",
        paper="Ghifary, Kleijn, Zhang, Balduzzi and Li, ECCV 2016",
        shift="feature",
        search=STRENGTHS,
    )

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"decoder": decoder(run.width, run.inputs)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        clean = batch.moment.kept["clean"]
        error = F.mse_loss(batch.run.through(parts.decoder, batch.features.target), clean)
        return {"reconstruction": self.strength * error / clean.var(0).mean().clamp_min(1e-3)}

    def _stages(self, run: Run) -> list[Stage]:
        def corrupted(moment: Moment) -> Batch:
            batch = run.batch(moment)
            source, target = batch.split(run.take(np.concatenate(batch.rows)))
            noisy = masked(target, moment.rng, NOISE, target.mean(0))
            moment.kept["clean"], batch.all_inputs = target, torch.cat([mild_view(run, source, moment.rng), noisy])
            return batch

        return [replace(super()._stages(run)[0], batches=corrupted)]
