"""Intermediate domain labelling: gradual self-training that finds its own order."""

from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem
from acclimate.core.types import Array, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import domain_loss
from acclimate.deep.methods.gradual_self_training import MOST_STOPS, GradualSelfTraining, distances, rows_at
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.recipe import Statistics
from acclimate.deep.run import Batch, Run, Sides
from acclimate.deep.trainer import evaluating
from acclimate.estimator import settings
from acclimate.shallow.stretches import stretches

#: The discriminator's steps in each round, and how many times as many the first has.
ROUND_STEPS, FIRST_ROUND = 15, 4
#: A stop is chosen among this many times its size of the nearest rows that are left.
CANDIDATES = 2
CYCLE_STEPS, CYCLE_ROWS = 10, 500
#: The candidates' weights start between 0 and 1, and each step moves one by about this much.
WEIGHT_RATE = 0.02
#: The stop of a row that has none yet.
WAITING = -2


def cycle_loss(weights: Tensor, ahead: tuple[Tensor, Tensor], here: tuple[Tensor, Tensor]) -> Tensor:
    """How much of the present labelling is lost by self-training on the weighted rows `ahead`, and then back `here`.

    Each is a pair of features and logits. What is trained is a linear change to the logits, by steps that keep their
    gradient in the weights.
    """
    rate = 1 / here[0].square().sum(1).mean().clamp_min(1e-12)

    def trained(change: Tensor, features: Tensor, logits: Tensor, shares: Tensor) -> Tensor:
        labels = F.one_hot((logits + features @ change).argmax(1), logits.shape[1])
        for _ in range(CYCLE_STEPS):
            change = change - rate * features.T @ (shares * ((logits + features @ change).softmax(1) - labels))
        return change

    features, logits = here
    weights = weights.clamp_min(0)[:, None]
    change = trained(features.new_zeros(features.shape[1], logits.shape[1]), *ahead, weights / (weights.sum() + 1e-12))
    change = trained(change, features, logits, features.new_tensor(1 / len(features)))
    return F.cross_entropy(logits + features @ change, logits.argmax(1))


@settings
class IDOL(GradualSelfTraining):
    """Gradual self-training through a pool of rows whose order is unknown.

    Put the pool and the far target together in `X_target`, and give `target_domains=is_far`, True for the far target.
    (Of any other order only the last stop is used.) With no marks, the path grows from the source alone.

    First a discriminator learns the source against the far target, and in rounds the rows that it is surest of join
    either side: when a row joined gives its rank. Then each stop is chosen among the nearest rows that are left, by
    weights that descend `cycle_loss`. That loss trains a linear layer on fixed features, where the paper trains the
    whole network, and the candidates come in the source's class shares. It needs one path from the source to the far
    target, does harm when the class shares change along it, and costs under twice what the known order does.

    statistics
        A stop is made of rows that are alike, and may be of one class, which its "own" statistics would spread over
        all. Those gain some accuracy if the class shares are known to be steady.
    refining_steps
        Steps on the weights for each stop. At 0 the discriminator's order stands.
    """

    facts = Facts(
        summary="Finds the order of an unlabelled pool, and self-trains along it",
        paper="Chen and Chao, NeurIPS 2021",
        shift="conditional",
        setting="gradual",
        tasks=("classification",),
        search=STRENGTHS,
    )

    statistics: Statistics = "source"
    refining_steps: int = 10

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("refining_steps", self.refining_steps, low=0, whole=True)

    def _lacking(self, problem: Problem) -> str | None:
        return DeepAdapter._lacking(self, problem)

    def _first_stops(self, run: Run) -> tuple[Array, int]:
        given = distances(run.problem)
        marks = np.zeros(len(run.target_rows)) if given is None else stretches(given, MOST_STOPS, 2)
        is_far = (marks == marks.max()) & marks.any()
        most = max((self.stops or MOST_STOPS) - is_far.any(), 1)
        count = int(np.clip((~is_far).sum() // self._fewest_rows(run), 1, most))
        return np.where(is_far, count, WAITING), count + int(is_far.any())

    def _parts(self, run: Run) -> dict[str, Any]:
        return super()._parts(run) | {
            "discriminator": nn.Sequential(deepcopy(run.body), nn.Linear(run.width, 1)),
            # From 1 up on the source's side and from -1 down on the target's, by when a row joined. 0 if it has not.
            "joined": torch.zeros_like(run.labels),
            "weights": nn.Embedding.from_pretrained(torch.zeros(len(run.labels), 1), freeze=False),
        }

    def _pool(self, run: Run) -> tuple[Array, int]:
        """The rows to be ordered, and the number of stops that they make."""
        stops, count = self._first_stops(run)
        return run.target_rows[stops == WAITING], count - int(stops.max() >= 0)

    def _ordering_stages(self, run: Run) -> list[Stage]:
        (pool, rounds), parts = self._pool(run), run.parts
        far, source = np.setdiff1d(run.target_rows, pool), run.source_rows[run.source_rows < len(run.problem.y)]

        def batches(moment: Moment) -> Batch:
            joined = parts.joined.cpu().numpy()
            distant = np.append(far, np.flatnonzero(joined < 0)) if len(far) else pool[joined[pool] == 0]
            sides = np.append(source, np.flatnonzero(joined > 0)), distant
            return Batch(run, moment, Sides(*(moment.rng.choice(side, run.batch_size) for side in sides)))

        def admit(moment: Moment) -> None:
            done, rest = divmod(moment.step + 1, ROUND_STEPS)
            joined = parts.joined.cpu().numpy()
            if rest or done < FIRST_ROUND:
                return
            left = pool[joined[pool] == 0]
            left = left[np.argsort(-run.evaluate(left, parts.discriminator)[:, 0].cpu().numpy(), kind="stable")]
            count = len(left) // (rounds + FIRST_ROUND - done)
            near, distant = left[: count - (half := count // 2 * bool(len(far)))], left[::-1][:half].copy()
            parts.joined[near] = run.tensor(joined.max() + 1 + np.arange(len(near)))
            parts.joined[distant] = run.tensor(joined.min() - 1 - np.arange(len(distant)))

        return [
            Stage(
                "Ordering the pool",
                ROUND_STEPS * (rounds + FIRST_ROUND - 1),
                [Phase(_discriminator_losses, [parts.discriminator])],
                schedule="constant",
                batches=batches,
                start=lambda: parts.discriminator[0].load_state_dict(run.body.state_dict()),
                after_step=admit,
            )
        ]

    def _choosing_stages(self, run: Run, stop: int) -> list[Stage]:
        (pool, count), parts = self._pool(run), run.parts
        if stop == count:
            return []
        size, weights = len(np.array_split(pool, count)[stop]), parts.weights.weight

        @cache
        def candidates() -> Array:
            left = rows_at(run, WAITING)
            joined = parts.joined.cpu().numpy()[left]
            left = left[np.lexsort((joined, joined < 0))][: CANDIDATES**2 * size]
            guesses = run.evaluate(left, run.body, run.head).argmax(1).cpu().numpy()
            return left[_in_proportion(guesses, run.problem.class_shares())][: CANDIDATES * size]

        def seen(rows: Array) -> tuple[Tensor, Tensor]:
            features = run.evaluate(rows, run.body)
            with evaluating(run.head):
                return features, run.head(features)

        @cache
        def domains() -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
            return seen(candidates()), seen(run.sample(rows_at(run, stop - 1) if stop else run.source_rows, CYCLE_ROWS))

        def rank() -> None:
            weights.data[candidates(), 0] = torch.linspace(1, 0, len(candidates()), device=run.device)

        def choose() -> None:
            best = weights.data[candidates(), 0].argsort(descending=True, stable=True)[:size]
            parts.stops[candidates()[best.cpu().numpy()]] = stop

        phase = Phase(lambda moment: {"cycle": cycle_loss(weights[candidates(), 0], *domains())}, [parts.weights])
        steps, rate = self.refining_steps * (stop < count - 1), WEIGHT_RATE / self.learning_rate
        return [
            Stage("Choosing the next stop", steps, [phase], rate, batches=lambda moment: moment, start=rank),
            Stage("", 0, start=choose),
        ]


def _discriminator_losses(batch: Batch) -> Losses:
    logits = batch.run.through(batch.run.parts.discriminator, np.concatenate(batch.rows))
    return {"domain": domain_loss(logits, len(batch.rows.source))}


def _in_proportion(labels: Array, shares: Array) -> Array:
    """An order that keeps that within each class, and in which the classes come up as often as their shares say."""
    ranks = np.empty(len(labels))
    for label in np.unique(labels):
        ranks[labels == label] = (np.arange((labels == label).sum()) + 0.5) / (shares[label] + 1e-9)
    return ranks.argsort(kind="stable")
