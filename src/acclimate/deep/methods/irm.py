"""Invariant risk minimisation."""

import math
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from acclimate.core.backend import torch
from acclimate.core.checks import check_choice, to_numpy
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.domain_batches import DomainSampler, drawn, source_sampler
from acclimate.deep.generalising import Generaliser
from acclimate.deep.invariance import differ_by_domain, domain_sums, invariance_penalties, residuals, widest_axes
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

#: The share of the steps before any penalty, and the fewest such steps, unless that is over half.
WARM_UP, FEWEST_STEPS = 0.1, 100
#: The penalty's weight on a batch, and on all the rows at once.
BATCH_WEIGHT, WEIGHT = 1.0, 1e5
#: On a batch in the paper's procedure, as DomainBed has it.
PAPER_WEIGHT = 100.0
#: The head's own steps, the most rows that it sees in each, and its multiple of the learning rate.
HEAD_STEPS, HEAD_ROWS, HEAD_RATE = 200, 20_000, 5.0


class _HeadObjective:
    """The loss on all the rows at once, for a frozen body. Its features are worked out when first needed."""

    def __init__(self, sampler: DomainSampler, weight: float) -> None:
        run = self.run = sampler.run
        kept = run.sample(np.arange(len(run.source_rows)), HEAD_ROWS)
        self.weight, self.rows = weight, run.source_rows[kept]
        self.y, self.domains = run.labels[self.rows], run.tensor(np.unique_inverse(sampler.places[kept])[1])
        self.shares = run.tensor(sampler.row_shares[kept] / sampler.row_shares[kept].sum())

    @cached_property
    def features(self) -> Tensor:
        return self.run.evaluate(self.rows, self.run.body)

    @cached_property
    def narrow_features(self) -> Tensor:
        features, y, shares = map(to_numpy, (self.features, self.y, self.shares))
        axes = self.run.tensor(widest_axes(features, y, shares, self.run.problem.rng()))
        return self.features - (self.features - self.shares @ self.features) @ axes @ axes.T

    def _slopes(self, outputs: Tensor) -> Tensor:
        """Each row's derivative of its loss in a factor on what the widest axes add to the outputs."""
        return (residuals(outputs, self.y) * (outputs - self.run.head(self.narrow_features))).sum(1)

    def look_for_gap(self) -> None:
        with torch.no_grad():
            slopes = self._slopes(self.run.head(self.features))
        self.run.parts.has_gap.fill_(differ_by_domain(slopes, self.domains, self.shares))

    def __call__(self, moment: Moment) -> Losses:
        if not self.run.parts.has_gap:
            return {}
        outputs = self.run.head(self.features)
        risk, slopes = self.shares @ self.run.label_loss(outputs, self.y, reduction="none"), self._slopes(outputs)
        gaps = domain_sums(self.shares * (slopes - self.shares @ slopes), self.domains)
        penalty = (gaps.square() / domain_sums(self.shares, self.domains)).sum()
        return {"head's labels": risk / max(self.weight, 1), "head's invariance": min(self.weight, 1) * penalty}


@settings
class IRM(Generaliser):
    """Keep the cues on which one head is best in every domain: `mean R_e + weight mean (dR_e/ds)^2`, at `s = 1`.

    `R_e` is a domain's risk when the outputs are multiplied by `s`. It assumes that a misleading cue is more reliable
    in some source domains than in others, and that the true one is equally reliable in all. It does harm where the
    domains rightly differ, in their class shares or their noise, and it needs thousands of rows to see a small gap.

    A whole network meets a heavy penalty by memorising rows, and a batch is too small to measure a gap, so the
    default departs from the paper. After a tenth of the steps with no penalty, the domains' `dR_e/ds` are compared
    on all the rows. Here `s` scales only what the features' widest directions within the classes add to the outputs:
    a cue that the network leans on is among those, and what it has memorised mostly is not. If they differ by more than
    chance, the body is frozen and the head lowers their variance, at a weight of `100,000 strength`. If not, the whole
    network trains on, with the paper's penalty at a weight of `strength`.

    procedure
        "paper" is plain IRMv1: after the steps with no penalty, the whole network trains at a weight of `100 strength`.
    found_gap_
        Whether they differed.
    """

    facts = Facts(
        summary="Keeps the cues whose link to the label is the same in every source domain",
        paper="Arjovsky, Bottou, Gulrajani and Lopez-Paz, 2019",
        shift="conditional",
        setting="generalisation",
        search={"strength": (0.0001, 0.01, 1.0)},
    )
    saved_attributes: ClassVar[tuple[str, ...]] = (*Generaliser.saved_attributes, "found_gap_")

    procedure: Literal["head", "paper"] = "head"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("procedure", self.procedure, ("head", "paper"))

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"has_gap": torch.tensor(False)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        penalties = invariance_penalties(batch.outputs.source, batch.y, drawn(batch).place)
        weight = PAPER_WEIGHT if self.procedure == "paper" else BATCH_WEIGHT
        return {"invariance": weight * self.strength * drawn(batch).shares @ penalties}

    def _stages(self, run: Run) -> list[Stage]:
        sampler, whole = source_sampler(run), self._objective()
        objective = _HeadObjective(sampler, WEIGHT * self.strength)
        first = min(max(math.ceil(WARM_UP * run.steps), FEWEST_STEPS), math.ceil(run.steps / 2))
        warm_up = self._stage_on(sampler, first, self._label_losses)
        if self.procedure == "paper":
            return [warm_up, self._stage_on(sampler, run.steps - first, whole)]
        head = Stage(
            "Making the head invariant",
            min(HEAD_STEPS, run.steps),
            [Phase(objective, [run.head])],
            rate=HEAD_RATE,
            frozen=run.modules,
            batches=lambda moment: moment,
            start=objective.look_for_gap,
        )
        return [
            warm_up,
            head,
            self._stage_on(sampler, run.steps - first, lambda batch: {} if run.parts.has_gap else whole(batch)),
        ]

    def _finish(self, run: Run) -> None:
        self.found_gap_ = bool(run.parts.has_gap)
