"""Continuously indexed domain adaptation."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_choice
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.pixels import is_image
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import IDENTITY, Step
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.course import (
    CentredProblem,
    Course,
    Indexed,
    interpolated,
    labels_stay_in_place,
    locator,
    within_spread,
)
from acclimate.deep.estimator import StoredProblem
from acclimate.deep.export import as_steps
from acclimate.deep.losses import reverse_gradient
from acclimate.deep.networks import mlp
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.run import Batch, Run, Sides
from acclimate.deep.trainer import check_last_step
from acclimate.encode.scaling import standardizer
from acclimate.estimator import settings
from acclimate.shallow.stretches import distance_beyond

DISCRIMINATOR_WIDTH = 64
#: By default a run has at least this many steps for each stretch of the index.
STRETCH_STEPS = 64
#: The share of the steps over which the target's rows are let in, and the share of that in which the terms rise from 0.
REACHING, WARMING = 0.7, 0.07
REVERSAL, DRIFT_WEIGHT = 0.1, 3.0


def index_loss(guesses: Tensor, index: Tensor) -> Tensor:
    """The squared error of a discriminator that gives one guess a row."""
    return F.mse_loss(guesses[:, 0], index)


def drift_loss(outputs: Tensor, drifted: Tensor, others: Tensor) -> Tensor:
    """How much the outputs change when each row is moved along the drift, against when it is swapped for another.

    It lies between 0 and 1, and outputs that merely shrink gain nothing.
    """
    along, anyhow = (drifted - outputs).square().sum(1), (others - outputs).square().sum(1)
    return (along / (along + anyhow + 0.1 * anyhow.mean().detach() + 1e-6)).mean()


@settings
class CIDA(DeepAdapter):
    """The network gets each row's index `u`, and learns outputs from which a discriminator cannot regress `u`.

    Fit with `domain_index` and `target_domain_index`, and predict with `domain_index`. Without it, each row's index is
    estimated from the row, which is poor where rows of distant indices look alike.

    The discriminator minimises `(D(z) - u)^2` and the network maximises it, times `0.1 strength`, so that the mean of
    `u` is the same for every `z`. That does harm when class shares change along the index. It also leaves the network
    free to swap the classes somewhere, so there are four departures from the paper. The index is cut into up to 32
    stretches; rows are measured from their stretch's mean, and each stretch adds a learned shift to that of its
    neighbour on the source's side. Target rows are let in gradually, the nearest to the source first. `z` is the
    output itself. And there is a term for `along_drift`. An index beyond those fitted counts as the nearest one.

    plain
        Leave out all four: the index is one more input, and `z` is the last hidden layer, as in the paper.
    along_drift
        Whether moving a row in the direction in which the mean drifts must leave its output unchanged. That is right
        where one rule gives the label at every index, and the rows drift along its boundary. "auto" takes it to be so
        if the source's labels show it clearly; `along_drift_` has the verdict.
    """

    facts = Facts(
        summary="Trains outputs from which a continuous domain index cannot be regressed",
        paper="Wang, He and Katabi, ICML 2020",
        shift="feature",
        setting="continuous",
        search=STRENGTHS,
    )
    saved_attributes: ClassVar[tuple[str, ...]] = (*DeepAdapter.saved_attributes, "along_drift_")
    _trains_jointly: ClassVar[bool] = False
    _uses_target_domains = True

    plain: bool = False
    along_drift: bool | Literal["auto"] = "auto"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("along_drift", self.along_drift, ("auto", True, False))
        if self.select != "last":
            raise InputError(f"{type(self).__name__} reaches the far end of the index last, so select must be 'last'.")

    def _lacking(self, problem: Problem) -> str | None:
        if lacking := super()._lacking(problem):
            return lacking
        if problem.index is None or problem.target_index is None:
            return "each row's index (domain_index and target_domain_index)"
        return None if np.ptp(np.append(problem.index, problem.target_index)) else "an index that varies"

    def _adapt(self, problem: Problem) -> Solution:
        if isinstance(problem, StoredProblem) or sparse.issparse(problem.X):
            raise InputError(
                f"{type(self).__name__} centres its rows, so it takes no Dataset, no fine_tune, and no sparse rows "
                "for a network of your own."
            )
        X, index, count = np.concatenate([problem.X, problem.X_target]), _whole_index(problem), len(problem.y)
        course = Course.of(X, index)
        course, places = replace(course, centres=0 * course.centres) if self.plain else course, course.places(index)
        locate, X = locator(X, places, problem.rng()), course.centred(X, places)
        self.along_drift_ = not self.plain and (
            labels_stay_in_place(problem, X[:count]) if self.along_drift == "auto" else bool(self.along_drift)
        )
        rescales = self._has_no_body(problem) and self.preprocess == "auto"
        scale: Step = replace(standardizer(X), centre=None) if rescales else IDENTITY
        X = scale(X)
        drift = within_spread(scale(course.drift), X) if self.along_drift_ else None
        centred = vars(problem) | {"X": X[:count], "X_target": X[count:]}
        self.note("Without domain_index, a prediction rests on an index that is estimated from the row.")
        return super()._adapt(
            CentredProblem(**centred, course=course, locate=locate, scale=scale, places=places, drift=drift)
        )

    def _solution(self, run: Run) -> Solution:
        problem, x = _centred(run), run.take(run.sample(np.arange(len(run.stored)), 8))
        first = nn.Sequential(run.body, run.head[0])
        check_last_step(hidden := first(x).detach())
        body = problem.scale.then(run.inputs.arrangement, as_steps(first, x))
        shifts = (run.parts.basis @ run.parts.shifts).detach().cpu().numpy()
        head = as_steps(run.head[1:], hidden).then(self._decoder(run))
        return Solution(Indexed(problem.course, problem.index_is_dates, problem.locate, body, shifts, head))

    def _has_no_body(self, problem: Problem) -> bool:
        return self.network is None and not is_image(problem.shape)

    def _build(self, run: Run) -> None:
        """Plain columns go straight to the head, whose first layer the index shifts."""
        DeepAdapter._build(replace(self, network=nn.Flatten()) if self._has_no_body(run.problem) else self, run)

    def _head(self, run: Run) -> Module:
        return mlp(run.width, self.width, self.width, run.n_outputs)

    def _discriminator_outputs(self, n_stretches: int) -> int:
        return 1

    def _index_loss(self, outputs: Tensor, run: Run, rows: Array) -> Tensor:
        return index_loss(outputs, run.parts.index[rows])

    def _reversal(self) -> float:
        return REVERSAL

    def _parts(self, run: Run) -> dict[str, Any]:
        """A stretch's shift is its row of `basis` times `shifts`."""
        places, index, knots = _centred(run).places, _whole_index(run.problem), _centred(run).course.knots
        if self.plain:
            basis = (knots[:, None] - index.mean()) / index.std()
        else:  # The steps from one stretch to the next that lie between the source's middle and each stretch.
            basis = np.tri(len(knots), k=-1)
            basis -= basis[round(np.median(places[: len(run.problem.y)]))]
        shifts = torch.rand(1, self.width) - 0.5 if self.plain else torch.zeros(len(knots), self.width)
        seen, widths = self.width if self.plain else run.n_outputs, (DISCRIMINATOR_WIDTH,) * 2
        return {
            "discriminator": mlp(seen, *widths, self._discriminator_outputs(len(knots))),
            "shifts": nn.Parameter(shifts),
            "basis": run.tensor(basis),
            "index": run.tensor((index - index.mean()) / index.std()),
            "stretch": run.tensor(np.rint(places).astype(np.int64)),
        }

    def _stages(self, run: Run) -> list[Stage]:
        places = _centred(run).places
        distances = distance_beyond(places[run.target_rows], places[: len(run.problem.y)])
        order = run.target_rows[np.lexsort((run.problem.rng().random(len(distances)), distances))]

        def reaching(moment: Moment) -> Batch:
            reach = max(math.ceil(len(order) * (moment.step + 1) / moment.steps), min(run.batch_size, len(order)))
            target = order[moment.rng.integers(reach, size=run.batch_size)]
            return Batch(run, moment, Sides(run.source_batch(moment).rows.source, target))

        steps = run.steps if self.epochs else max(run.steps, STRETCH_STEPS * len(run.parts.basis))
        first, warming = math.ceil(REACHING * steps), partial(self._indexed_losses, warming=WARMING)
        return [
            Stage(
                self._title,
                first,
                [Phase(warming, run.modules)],
                schedule="constant",
                batches=None if self.plain else reaching,
            ),
            Stage(self._title, steps - first, [Phase(self._indexed_losses, run.modules)]),
        ]

    def _indexed_losses(self, batch: Batch, warming: float = 0.0) -> Losses:
        run, rows, count = batch.run, np.concatenate(batch.rows), len(batch.rows.source)
        parts, places, drift, x = run.parts, _centred(run).places[rows], _centred(run).drift, batch.all_inputs
        shifts = run.tensor(interpolated(parts.basis.cpu().numpy(), places)) @ parts.shifts
        if drift is not None:
            moves = run.inputs.arrangement(interpolated(drift, places)) * batch.rng.standard_normal((len(rows), 1))
            x = torch.cat([x, x + run.tensor(moves).reshape(x.shape)])
        hidden = run.head[0](run.through(run.body, x)).unflatten(0, (-1, len(rows)))
        hidden = hidden if drift is None else torch.cat([hidden, hidden[:1].roll(1, 1)])
        hidden = run.head[1:-1](hidden + shifts)
        outputs = run.head[-1](hidden)
        # A constant added to every logit means nothing, and could hide the index from the discriminator.
        z, *changed = outputs if run.problem.is_regression else outputs - outputs.mean(2, keepdim=True)
        weight = self.strength * (min(batch.moment.progress / warming, 1.0) if warming else 1.0)
        guesses = parts.discriminator(reverse_gradient(hidden[0] if self.plain else z, weight * self._reversal()))
        losses = {"labels": run.label_loss(z[:count], batch.y), "index": self._index_loss(guesses, run, rows)}
        return losses | {"drift": DRIFT_WEIGHT * weight * drift_loss(z, *changed)} if changed else losses


def _whole_index(problem: Problem) -> Array:
    return np.concatenate([index for index in (problem.index, problem.target_index) if index is not None])


def _centred(run: Run) -> CentredProblem:
    assert isinstance(run.problem, CentredProblem)
    return run.problem
