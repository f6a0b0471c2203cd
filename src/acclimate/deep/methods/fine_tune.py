"""Fine-tuning on a few target labels."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from acclimate.core.backend import torch
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem
from acclimate.core.types import Array, Tensor
from acclimate.deep.base import DeepAdapter
from acclimate.deep.few_labels import labelled_target_cycle, source_cycle
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.run import Batch, Run, Sides, holder
from acclimate.estimator import settings

#: Each of the two target stages takes this share of the steps, or this many passes over the labels if that is more.
STEPS, PASSES = 0.2, 10
#: The pull of the source's weights against a single labelled row.
ANCHOR = 0.3
#: The source's class shares count as this many labelled rows a class.
PRIOR_ROWS = 2
#: Fewer target rows than this give no normalisation statistics worth having.
FEWEST_ROWS = 32


def anchor_penalty(weights: Iterable[Tensor], starts: Iterable[Tensor]) -> Tensor:
    """L2-SP: half the squared distance between weights and where they started."""
    return sum((weight - start).square().sum() for weight, start in zip(weights, starts, strict=True)) / 2


@settings
class FineTune(DeepAdapter):
    """Train on the source, then on the target's labels: first the head alone, then every layer.

    It assumes nothing about the shift, so it is the method for labels that mean something else in the target. It learns
    only normalisation statistics from the unlabelled rows, so where the classes are the same and those rows are many,
    MME usually does better. It costs a little less than DANN. Four things keep a few labels from being
    overfitted, and none of them spends a label on validation:

    - The head is tuned first, so that its errors do not distort the features.
    - For `n` labels, `0.3 / (strength n)` times `anchor_penalty` holds the weights near the source's. More labels, or
      more `strength`, let them move further.
    - The normalisation statistics stay as they are, since a few rows would give poor ones.
    - The labels' class shares are believed only as far as their number warrants, so a class that happens to have no
      label is not unlearned.
    """

    facts = Facts(
        summary="Trains on the source, then tunes on the target's labels without straying far",
        paper="Li, Grandvalet and Davoine, ICML 2018; Kumar, Raghunathan, Jones, Ma and Liang, ICLR 2022",
        shift="any",
        setting="few target labels",
        search={"strength": (0.01, 0.1, 1.0, 10.0)},
    )

    def _parts(self, run: Run) -> dict[str, Any]:
        starts = {f"start_{number}": torch.zeros_like(weight) for number, weight in enumerate(_tuned_weights(run))}
        return {"starts": holder(starts), "offsets": run.tensor(_share_offsets(run.problem))}

    def _target_losses(self, batch: Batch, *, head_only: bool) -> Losses:
        run = batch.run
        outputs = run.head(batch.fixed_features()) if head_only else batch.all_outputs
        pull = ANCHOR / (self.strength * len(run.problem.labelled))
        return {
            "target labels": run.label_loss(outputs + run.parts.offsets, batch.y),
            "anchor": pull * anchor_penalty(_tuned_weights(run), run.parts.starts.buffers()),
        }

    def _stages(self, run: Run) -> list[Stage]:
        run.cycles = Sides([source_cycle(run, run.batch_size)], run.cycles.target)
        if self.terms or (self.statistics == "own" and len(run.target_rows) >= FEWEST_ROWS):
            first = Stage("Training on the source", run.steps, [Phase(self._objective(), run.modules)])
        else:
            run.source_body = run.body
            first = self._source_stage(run)
        count = len(run.problem.labelled)
        labelled = Sides([labelled_target_cycle(run, min(run.batch_size, count))], [])
        steps = max(math.ceil(STEPS * run.steps), PASSES * count // run.batch_size) if self.strength else 0
        stage = partial(Stage, steps=steps, frozen=[run.body], batches=partial(run.batch, cycles=labelled))
        head = Phase(partial(self._target_losses, head_only=True), [run.head])
        every_layer = Phase(partial(self._target_losses, head_only=False), [run.body, run.head])
        return [
            first,
            stage("Tuning the head", phases=[head], start=lambda: _keep_starts(run)),
            stage("Tuning every layer", phases=[every_layer]),
        ]


def _tuned_weights(run: Run) -> list[Tensor]:
    return [weight for module in (run.body, run.head) for weight in module.parameters() if weight.requires_grad]


def _keep_starts(run: Run) -> None:
    for start, weight in zip(run.parts.starts.buffers(), _tuned_weights(run), strict=True):
        start.copy_(weight.detach())


def _share_offsets(problem: Problem) -> Array:
    """Added to the logits in training, these account for the labels' class shares, so that the network need not."""
    if problem.is_regression:
        return np.zeros(1)
    counts = np.bincount(problem.y_labelled, minlength=problem.n_classes) + 0.01
    return np.log(counts / (counts + PRIOR_ROWS * problem.n_classes * problem.class_shares()))
