"""Moment matching for several sources."""

import math
from collections.abc import Sequence

from acclimate.core.backend import F, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.domain_batches import drawn
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.deep.several_sources import SeveralSources
from acclimate.distances.samples import root
from acclimate.estimator import settings

WEIGHT = 0.5


def moment_distance(
    sources: Sequence[Tensor], target: Tensor, order: int = 2, shares: Tensor | None = None, y: Tensor | None = None
) -> Tensor:
    """For each power up to `order`, the mean distance of the sources' moments from the target's and from each other.

    `shares` weigh the sources. Given the classes `y` of all their rows, in order, each source's moments are first
    moved to where the pooled class shares would put them.
    """
    shares = target.new_ones(len(sources)) if shares is None else shares
    pairs, sizes = torch.outer(shares, shares).triu(1), [len(rows) for rows in sources]
    total = target.new_zeros(())
    for power in range(1, order + 1):
        powers = torch.cat(list(sources)).pow(power)
        if y is not None:
            members = F.one_hot(y).to(powers.dtype)
            powers = powers + powers.mean(0) - members @ ((members / members.sum(0).clamp_min(1)).T @ powers)
        moments = torch.stack([rows.mean(0) for rows in (*powers.split(sizes), target.pow(power))])
        gaps = root((moments[:-1, None] - moments).square().sum(2))
        between = (pairs * gaps[:, :-1]).sum() / pairs.sum().clamp_min(1e-30)
        total = total + shares @ gaps[:, -1] / shares.sum() + between
    return total


@settings
class M3SDA(SeveralSources):
    """Match each source's feature moments with the target's and with the other sources', and average their heads.

    The distance is divided by the root of the number of features, and ramped to `0.5 strength`. It does harm when the
    target's class shares differ from the sources'. Departures from the paper: a source's moments are corrected for its
    own class shares, so it may lack classes; the heads share a part; and a class is predicted by the sources that have
    it. This is the plain variant, without the pairs of opposed classifiers.

    order
        The highest power that is matched.
    source_weights_
        Each head's weight by name. They are equal, unless a source is very small or its rows weigh less.
    """

    facts = Facts(
        summary="Matches the moments of every source and the target, with a head for each source",
        paper="Peng, Bai, Xia, Huang, Saenko and Wang, ICCV 2019",
        shift="feature",
        setting="several sources",
        search=STRENGTHS,
    )

    order: int = 2

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("order", self.order, low=1, high=8, whole=True)

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        draw, (source, target) = drawn(batch), batch.features
        y = None if batch.run.problem.is_regression else batch.y
        distance = moment_distance(draw.split(source), target, self.order, draw.shares, y)
        return {"moments": WEIGHT * self.strength * batch.ramp * distance / math.sqrt(batch.run.width)}
