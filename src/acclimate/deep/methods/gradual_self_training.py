"""Gradual self-training."""

from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_number
from acclimate.core.errors import InputError, listed
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem
from acclimate.core.types import Array, Tensor
from acclimate.deep.augment import mild_view
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.processes import Processes, norm_layers
from acclimate.deep.recipe import MOST_STEPS
from acclimate.deep.run import Batch, Model, Run, Sides
from acclimate.deep.sampling import Cycle
from acclimate.encode.index import order_of_domains
from acclimate.estimator import Given, Prepared, settings
from acclimate.shallow.method import MIN_TARGET_ROWS
from acclimate.shallow.stretches import distance_beyond, stretches

#: The label of a row that is left out.
DROPPED = -1
#: By default there are up to this many stops, each with this many rows a class, and this many in all, or more.
MOST_STOPS, ROWS_A_CLASS, FEWEST_ROWS = 24, 20, 32
STOP_EPOCHS, FEWEST_STEPS = 10, 40
#: In standard deviations of each column at the stop.
NOISE = 0.5
#: The model for the whole path is kept if it gives this share of the last stop's labels.
AGREEMENT = 0.95


def confident_labels(logits: Tensor, dropped: float = 0.1) -> Tensor:
    """Each row's likeliest class, or -1 for the share of each class's rows that is least sure."""
    labels, sureness = logits.argmax(1), logits.log_softmax(1).amax(1) - logits.log_softmax(1).topk(2).values[:, 1]
    order = sureness.argsort(stable=True)
    order = order[labels[order].argsort(stable=True)]
    counts, ranked = labels.bincount(), labels[order]
    ranks = torch.arange(len(order), device=order.device) - (counts.cumsum(0) - counts)[ranked]
    return labels.index_fill(0, order[ranks + 1 <= dropped * counts[ranked]], DROPPED)


@settings
class GradualSelfTraining(DeepAdapter):
    """Cross a wide shift in small steps: label the next stop on the way, train on those labels alone, and go on.

    The order comes from `target_domain_index`, or from `target_domains` that have one. With `domain_index` as well,
    the rows go by their distance from the source. It needs a gap between the classes, steps that are small against
    it, and steady class shares; its errors add up. The least sure tenth of each class is left out, where the paper
    takes a tenth of all. `strength` multiplies the learning rate on the way. `stop_` has each target row's stop.

    stops
        The most stops. By default up to 24, with at least 20 rows a class in each.
    target_epochs
        Passes over each stop: 10 by default. `epochs` counts those over the source.
    augment
        Whether images are warped a little on the way, and other rows get noise. Labels that the model already gives
        teach it little; changed rows push its boundary to the middle of the gap.
    remember
        Finish on all the stops together, so that the model serves every target row and not the last stop alone. That
        is undone, with a note, if it contradicts the last stop. With this and `augment` False it is the paper's method.
    """

    facts = Facts(
        summary="Self-trains along ordered domains, from the source to the far target",
        paper="Kumar, Ma and Liang, ICML 2020",
        shift="conditional",
        setting="gradual",
        tasks=("classification",),
        search=STRENGTHS,
    )
    _trains_jointly: ClassVar[bool] = False
    _uses_target_domains = True

    stops: int | None = None
    target_epochs: int | None = None
    augment: bool = True
    remember: bool = True

    def _check_settings(self) -> None:
        super()._check_settings()
        for name, most in (("stops", 1000), ("target_epochs", np.inf)):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low=1, high=most, whole=True)

    def prepare(self, *arguments: Any, **named: Any) -> Prepared:
        """Ordered domains become an index, since a problem's domains are numbered by name."""
        given = Given(*arguments, **named)
        if given.target_domains is not None:
            if given.target_domain_index is not None:
                raise InputError("Give the order as target_domain_index or as target_domains, not as both.")
            order, names = order_of_domains(given.target_domains, "target_domains")
            given = replace(given, target_domains=None, domain_index=None, target_domain_index=order)
            self.note(f"The target's domains were taken in the order {listed(names)}.")
        return super().prepare(**vars(given))

    def _lacking(self, problem: Problem) -> str | None:
        unordered = "the order of the target's rows (target_domain_index or target_domains), which IDOL can find"
        return super()._lacking(problem) or (unordered if distances(problem) is None else None)

    def _new_run(self, problem: Problem, processes: Processes) -> tuple[Run, Array]:
        """The source is trained for as long as it would be alone, however long the path."""
        run, held_out = super()._new_run(problem, processes)
        alone = self.unadapted()._new_run(problem, processes)[0]
        run.steps, run.epoch_steps = alone.steps, alone.epoch_steps
        return run, held_out

    def _first_stops(self, run: Run) -> tuple[Array, int]:
        """Each target row's stop, and the number of stops."""
        given = distances(run.problem)
        assert given is not None
        stops = stretches(given, self.stops or MOST_STOPS, self._fewest_rows(run))
        return stops, int(stops.max()) + 1

    def _fewest_rows(self, run: Run) -> int:
        return MIN_TARGET_ROWS if self.stops else max(ROWS_A_CLASS * run.n_outputs, FEWEST_ROWS)

    def _parts(self, run: Run) -> dict[str, Any]:
        """`stops` and `guesses` go by the row's number, so their entries for source rows mean nothing."""
        stops = np.append(np.full(len(run.problem.y), -1), self._first_stops(run)[0])
        return {
            "stops": run.tensor(stops),
            "guesses": torch.full_like(run.labels, DROPPED),
            "source_model": deepcopy(nn.Sequential(run.body, run.head)),
            "far_model": deepcopy(nn.Sequential(run.body, run.head)),
        }

    def _stages(self, run: Run) -> list[Stage]:
        count, model = self._first_stops(run)[1], nn.Sequential(run.body, run.head)
        stages = [self._source_stage(run), Stage("", 0, start=partial(_copy, model, run.parts.source_model))]
        stages += self._ordering_stages(run)
        usual = -(-len(run.target_rows) // (count * run.batch_size)) * (self.target_epochs or STOP_EPOCHS)
        steps = usual if self.target_epochs else max(min(usual, MOST_STEPS // count), FEWEST_STEPS)
        for stop in range(count):
            stage = self._training_stage(run, f"Stop {stop + 1} of {count}", steps, stop, stop)
            stages += [*self._choosing_stages(run, stop), replace(stage, start=partial(self._label, run, stop))]
        if self.remember and count > 1:
            stage = self._training_stage(
                run, "Training on the whole path", max(count * steps // 3, steps), 0, count - 1
            )
            stages.append(replace(stage, start=partial(_copy, model, run.parts.far_model)))
        return stages

    def _ordering_stages(self, run: Run) -> list[Stage]:
        return []

    def _choosing_stages(self, run: Run, stop: int) -> list[Stage]:
        return []

    def _label(self, run: Run, stop: int) -> None:
        rows = rows_at(run, stop)
        if self.statistics == "own":
            run.take_statistics(run.body, rows)
        run.parts.guesses[rows] = confident_labels(run.evaluate(rows, run.body, run.head))
        known = np.intersect1d(rows, run.source_rows)
        run.parts.guesses[known] = run.labels[known]

    def _training_stage(self, run: Run, name: str, steps: int, first: int, last: int) -> Stage:
        @cache
        def cycle() -> Cycle:
            """The last stop has a quarter of the draws or more, so that it wins where others contradict it."""
            stops, guesses = run.parts.stops.cpu().numpy(), run.parts.guesses.cpu().numpy()
            rows = np.flatnonzero((stops >= first) & (stops <= last) & (guesses != DROPPED))
            is_last = stops[rows] == last
            return Cycle(rows, run.batch_size, 1, np.where(is_last, max((~is_last).sum() / 3 / is_last.sum(), 1), 1))

        def batches(moment: Moment) -> Batch:
            return run.batch(moment, Sides([], [cycle()]))

        phases, frozen = [Phase(self._guessed_losses, [run.body, run.head])], norm_layers(run.body)
        return Stage(
            name, steps, phases, self.strength, frozen=() if self.statistics == "own" else frozen, batches=batches
        )

    def _guessed_losses(self, batch: Batch) -> Losses:
        if self.augment:
            run, x = batch.run, batch.all_inputs
            if run.inputs.kind == "numbers":
                x = x + NOISE * x.std(0) * run.tensor(batch.rng.standard_normal(x.shape, dtype=np.float32))
            batch.all_inputs = mild_view(run, x, batch.rng)
        return {"pseudo-labels": F.cross_entropy(batch.all_outputs, batch.run.parts.guesses[batch.rows.target])}

    def _finish(self, run: Run) -> None:
        self.stop_ = run.parts.stops[run.target_rows].cpu().numpy()
        if not (self.remember and self.stop_.max()):
            return
        rows = rows_at(run, self.stop_.max())
        guesses = run.parts.guesses[rows]
        whole, far = (
            (run.evaluate(rows, *model).argmax(1) == guesses).sum() for model in (self._model(run), run.parts.far_model)
        )
        if whole < AGREEMENT * far:
            _copy(run.parts.far_model, nn.Sequential(run.body, run.head))
            self.note(
                "Rows that look alike have other labels earlier on the path, so the model serves its far end only."
            )

    def _source_model(self, run: Run) -> Model:
        return Model(*run.parts.source_model)


def distances(problem: Problem) -> Array | None:
    """What orders the target's rows, from the source outwards."""
    if problem.target_index is None:
        return problem.target_domains
    return problem.target_index if problem.index is None else distance_beyond(problem.target_index, problem.index)


def rows_at(run: Run, stop: int) -> Array:
    return np.flatnonzero(run.parts.stops.cpu().numpy() == stop)


def _copy(model: Any, to: Any) -> None:
    to.load_state_dict(model.state_dict())
