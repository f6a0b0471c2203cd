"""The base of the deep methods that give each source a head."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from acclimate.core.backend import nn
from acclimate.core.errors import InputError
from acclimate.core.problem import Problem
from acclimate.core.steps import Step
from acclimate.core.types import Module
from acclimate.deep.base import DeepAdapter
from acclimate.deep.domain_batches import drawn, source_sampler
from acclimate.deep.plan import Losses, Stage
from acclimate.deep.run import Batch, Model, Run
from acclimate.estimator import settings
from acclimate.shallow.method import MIN_TARGET_ROWS

MAX_SOURCES = 1000


@settings
class SeveralSources(DeepAdapter):
    """Each step draws from every source alike. Labelled target rows are one more source."""

    saved_attributes: ClassVar[tuple[str, ...]] = (*DeepAdapter.saved_attributes, "source_weights_")

    def _lacking(self, problem: Problem) -> str | None:
        if len(problem.domain_names) > MAX_SOURCES:
            raise InputError(f"There are {len(problem.domain_names):,} source domains; the limit is {MAX_SOURCES:,}.")
        too_few = problem.X_target.shape[0] < MIN_TARGET_ROWS
        return super()._lacking(problem) or (f"at least {MIN_TARGET_ROWS} target rows (X_target)" if too_few else None)

    def _head(self, run: Run) -> Module:
        from acclimate.deep.source_heads import SourceHeads

        sampler, is_regression = source_sampler(run), run.problem.is_regression
        holds = np.zeros((len(sampler), run.n_outputs), dtype=bool)
        holds[sampler.places, 0 if is_regression else run.labels[run.source_rows].cpu().numpy()] = True
        weights = run.tensor(sampler.shares)
        return SourceHeads(super()._head(run), run.width, weights, run.tensor(holds), is_regression=is_regression)

    def _label_losses(self, batch: Batch) -> Losses:
        run, draw = batch.run, drawn(batch)
        shared, each = run.head.each(batch.features.source, run.tensor(draw.domains))
        own = each[np.arange(len(each)), draw.place]
        losses = sum(run.label_loss(outputs, batch.y, reduction="none") for outputs in (shared, own))
        return {"labels": draw.row_shares @ losses / 2}

    def _stages(self, run: Run) -> list[Stage]:
        return [replace(super()._stages(run)[0], batches=source_sampler(run).source_batch)]

    def _exported(self, run: Run, model: Model) -> tuple[Step, Step]:
        features = super()._exported(run, Model(model.body, nn.Identity()))[0]
        return features, features.then(model.head.as_step(), self._decoder(run))

    def _finish(self, run: Run) -> None:
        self.source_weights_ = source_sampler(run).by_name(run.head.weights / run.head.weights.sum())
