"""Stochastic weight averaging, densely."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_choice
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.domain_batches import DomainSampler, source_domains
from acclimate.deep.generalising import Generaliser
from acclimate.deep.normalisation import adapt_statistics
from acclimate.deep.plan import Losses, Moment, Stage
from acclimate.deep.recipe import HELD_OUT_FOLDS, JUDGED_ROWS
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings
from acclimate.shallow.folds import source_folds

EVALUATIONS = 25
#: The evaluations in a row that open the window, and those that close it.
OPENING, CLOSING = 3, 6
#: How far the loss may rise above that of the opening, as a share of it.
TOLERANCE = 0.3
#: Batch normalisation is recomputed on this many steps' rows.
SETTLING_STEPS = 25


def flat_window(losses: Sequence[float], tolerance: float = TOLERANCE) -> tuple[int | None, int | None]:
    """The first evaluation to average and the first not to, each None while these validation losses leave it open."""
    starts = (at for at in range(len(losses) - OPENING + 1) if losses[at] <= min(losses[at : at + OPENING]))
    if (start := next(starts, None)) is None:
        return None, None
    limit = (1 + tolerance) * np.mean(losses[start : start + OPENING])
    ends = (at for at in range(start + 1, len(losses) - CLOSING + 1) if min(losses[at : at + CLOSING]) > limit)
    return start, next(ends, None)


class _Averager:
    """Works on the run's buffers. Sums since the first step are kept for the last few evaluations only."""

    def __init__(self, run: Run, tolerance: float) -> None:
        self.state, self.tolerance, self.weights = run.parts, tolerance, _weights(run)

    @staticmethod
    def buffers(run: Run) -> dict[str, Tensor]:
        # The last column counts the steps.
        columns = sum(weight.numel() for weight in _weights(run)) + 1
        return {
            "total": torch.zeros(columns),
            "recent": torch.zeros(CLOSING + 1, columns),
            "bounds": torch.zeros(2, columns),
            "losses": torch.zeros(EVALUATIONS),
            "evaluations": torch.tensor(0),
            "closed": torch.tensor(False),
        }

    def add_step(self) -> None:
        with torch.no_grad():
            self.state.total[:-1] += torch.cat([weight.flatten() for weight in self.weights])
        self.state.total[-1] += 1

    def add_loss(self, loss: Tensor) -> None:
        state, count = self.state, int(self.state.evaluations) + 1
        state.losses[count - 1], state.recent[count % len(state.recent)] = loss, state.total
        state.evaluations += 1
        start, end = flat_window(state.losses[:count].tolist(), self.tolerance)
        # A loss that never stops falling opens no window, and then the latest stretch is averaged.
        if start is None or start == count - OPENING:
            state.bounds[0] = state.recent[(count - 1 if start is None else start) % len(state.recent)]
        state.bounds[1] = state.recent[(count if end is None else end) % len(state.recent)]
        state.closed.fill_(end is not None)

    def load_mean(self) -> None:
        sums = self.state.bounds[1] - self.state.bounds[0]
        means = (sums[:-1] / sums[-1]).split([weight.numel() for weight in self.weights])
        with torch.no_grad():
            for weight, mean in zip(self.weights, means, strict=True):
                weight.copy_(mean.view(weight.shape))


def _weights(run: Run) -> list[Tensor]:
    return [weight for weight in nn.Sequential(run.body, run.head).parameters() if weight.requires_grad]


@settings
class SWAD(Generaliser):
    """Train at a constant rate, and keep the mean of the weights over the steps in which the validation loss was flat.

    A tenth of the source is held out and scored 25 times. The window opens at the first loss that the next two do not
    beat, and closes, ending the training, at six in a row more than `0.3 strength` above that level. Batch
    normalisation is then recomputed. The mean lies in a flat minimum, which a shift disturbs less. It needs no
    `domains`, and removes no spurious cue. It ignores `schedule`, and holds ten more copies of the weights.

    window_
        The first step that was averaged, and the step after the last.
    """

    facts = Facts(
        summary="Averages a network's weights over the flat part of its training",
        paper="Cha, Chun, Lee, Cho, Park, Lee and Park, NeurIPS 2021",
        shift="none",
        setting="generalisation",
        search={"strength": (0.3, 1.0, 3.0)},
    )
    saved_attributes: ClassVar[tuple[str, ...]] = (*Generaliser.saved_attributes, "window_")

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("SWAD chooses its own weights, so select", self.select, ("last",))

    def _lacking(self, problem: Problem) -> str | None:
        return None

    def _parts(self, run: Run) -> dict[str, Any]:
        return _Averager.buffers(run)

    def _label_losses(self, batch: Batch) -> Losses:
        return {} if batch.run.parts.closed else super()._label_losses(batch)

    def _stages(self, run: Run) -> list[Stage]:
        domains, held = source_domains(run), _held_out(run.problem)
        training = DomainSampler(run, run.source_rows[~held], domains[~held], run.weight[~held])
        judged = run.sample(np.flatnonzero(held if held.any() else ~held), JUDGED_ROWS)
        rows = run.source_rows[judged]
        shares = run.tensor(DomainSampler(run, run.source_rows, domains, run.weight).row_shares[judged])
        averager, interval = _Averager(run, TOLERANCE * self.strength), -(-run.steps // EVALUATIONS)

        def after_step(moment: Moment) -> None:
            if run.parts.closed:
                return
            averager.add_step()
            if (moment.steps - 1 - moment.step) % interval == 0:
                losses = run.label_loss(run.evaluate(rows, run.body, run.head), run.labels[rows], reduction="none")
                averager.add_loss(shares @ losses / shares.sum())

        def finish() -> None:
            averager.load_mean()
            _recompute_statistics(nn.Sequential(run.body, run.head), training)

        stage = self._stage_on(training, run.steps, self._label_losses)
        return [replace(stage, schedule="constant", after_step=after_step), Stage("Averaging", 0, start=finish)]

    def _finish(self, run: Run) -> None:
        self.window_ = tuple(int(steps) for steps in run.parts.bounds[:, -1])


def _held_out(problem: Problem) -> Array:
    """A fold of the source, without the rows of any class too rare to spare one."""
    held = source_folds(problem, HELD_OUT_FOLDS) == 0
    counts = len(held) if problem.is_regression else np.bincount(problem.y)[problem.y]
    return held & (counts >= HELD_OUT_FOLDS)


def _recompute_statistics(network: Module, sampler: DomainSampler) -> None:
    """On rows drawn as in training, so that the domains have the same shares."""
    moments = (Moment((sampler.run.problem.seed, 1), step, SETTLING_STEPS) for step in range(SETTLING_STEPS))
    batches = [sampler.at(moment).rows for moment in moments]
    adapt_statistics(network, lambda: map(sampler.run.take, batches))
