"""Information-theoretic adaptation to several targets."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution, members_of
from acclimate.core.types import Array, Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.domain_batches import DomainSampler
from acclimate.deep.estimator import StoredProblem
from acclimate.deep.generators import decoder
from acclimate.deep.losses import entropy, entropy_of_mean, reverse_gradient
from acclimate.deep.networks import DISCRIMINATOR_WIDTH, convolutional, mlp, perceptron
from acclimate.deep.plan import Losses, Moment, Stage
from acclimate.deep.run import Batch, Model, Run, Sides
from acclimate.estimator import settings
from acclimate.shallow.several_targets import (
    FEWEST_ROWS,
    each_target,
    estimated_shares,
    for_each_target,
    pooled,
    target_numbers,
)

#: What the shared encoder takes of each term, and what the private one takes of the domain's.
REBUILDING, REVERSAL, INFORMATION, PRIVATE = 0.1, 0.2, 0.1, 0.1
#: A target lacks a class at under this part of the source's share, and is pooled if such classes are this much of it.
RARE, LACKED = 0.2, 0.3


def _lacks_classes(target: Problem) -> bool:
    if target.X_target.shape[0] < FEWEST_ROWS:
        return False
    shares = target.class_shares()
    return bool(shares[estimated_shares(target) < RARE * shares].sum() > LACKED)


def _has_own_statistics(run: Run) -> bool:
    """Rows that are read as they are needed cannot be sent to their targets later, so they share theirs."""
    return (
        run.source_body is not run.body
        and not isinstance(run.problem, StoredProblem)
        and bool(target_numbers(run.problem).any())
    )


@settings
class MTDAITA(DeepAdapter):
    """Split each row into features that all the domains share and private ones, and predict from the shared.

    One classifier of the domains, the source and each target, reads both kinds. The private encoder helps it and the
    shared one works against it, while a decoder rebuilds the row from the two. The targets' predictions are made
    confident and, taken together, balanced. So it does harm when class shares are unequal or differ. All the parts
    learn in one step, where the paper takes turns. One fit serves every target, and costs about three of DANN's.

    By default, each target is normalised by its own statistics: name it in `predict(X, domain=...)`. With other
    `statistics`, one network serves all. Targets that have under 20 rows, or seem to lack classes, are pooled with
    others.
    """

    facts = Facts(
        summary="Separates shared from private features across a source and several targets",
        paper="Gholami, Sahu, Rudovic, Bousmalis and Pavlovic, IEEE Transactions on Image Processing 2020",
        shift="feature",
        setting="several targets",
        tasks=("classification",),
        search=STRENGTHS,
    )
    _uses_target_domains = True

    def _adapt(self, problem: Problem) -> Solution:
        is_judged = problem.target_domains is not None and not isinstance(problem, StoredProblem)
        lacking = np.array([is_judged and _lacks_classes(target) for target in each_target(problem)])
        if lacking.any():
            self.note(f"{lacking.sum():,} of the targets seem to lack classes, and were pooled with others.")
        problem, groups = pooled(problem, lacking)
        return for_each_target(problem, groups, super()._adapt(problem))

    def _parts(self, run: Run) -> dict[str, Any]:
        rebuilder = decoder(2 * run.width, run.inputs)
        private = (convolutional if run.inputs.kind == "pixels" else perceptron)(run.inputs.shape, run.width)
        domains = mlp(run.width, DISCRIMINATOR_WIDTH, int(target_numbers(run.problem).max()) + 2)
        return {"private": private, "decoder": rebuilder, "domains": domains}

    def _stages(self, run: Run) -> list[Stage]:
        groups, is_apart = target_numbers(run.problem), _has_own_statistics(run)
        sampler = DomainSampler(run, run.target_rows, groups, is_target=True)
        domains = np.concatenate([np.zeros(len(run.problem.y), dtype=np.intp), 1 + groups])

        def of_every_domain(moment: Moment) -> Batch:
            draw = sampler.at(moment)
            batch = Batch(run, moment, Sides(run.cycles.source[0].at(moment), draw.rows))
            rows = np.concatenate(batch.rows)
            own, batch.all_inputs = domains[rows], run.take(rows)
            moment.kept["domains"] = run.tensor(own)
            if is_apart:
                batch.all_features = run.normalised_apart(batch.all_inputs, own)
            return batch

        return [replace(super()._stages(run)[0], batches=of_every_domain)]

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        run, x, shared, weight = batch.run, batch.all_inputs, batch.all_features, self.strength * batch.ramp
        private, domains, target = run.through(parts.private, x), batch.moment.kept["domains"], batch.outputs.target
        rebuilt = run.through(parts.decoder, torch.cat([reverse_gradient(shared, -REBUILDING * weight), private], 1))
        return {
            "reconstruction": F.l1_loss(rebuilt, x) / x.var(0).mean().clamp_min(1e-3).sqrt(),
            "shared domain": F.cross_entropy(parts.domains(reverse_gradient(shared, REVERSAL * weight)), domains),
            "private domain": F.cross_entropy(parts.domains(reverse_gradient(private, -PRIVATE)), domains),
            "information": INFORMATION * weight * (entropy(target).mean() - entropy_of_mean(target)),
        }

    def _solution(self, run: Run) -> Solution:
        if not _has_own_statistics(run):
            return super()._solution(run)
        steps = [
            self._exported(run, Model(_settled(run, run.target_rows[rows]), run.head))[1]
            for rows in members_of(target_numbers(run.problem))
        ]
        run.body = _settled(run, run.target_rows)
        return replace(super()._solution(run), targets=tuple(steps))


def _settled(run: Run, rows: Array) -> Module:
    """A copy of the body with the statistics of these rows."""
    body = deepcopy(run.body)
    run.take_statistics(body, rows)
    return body
