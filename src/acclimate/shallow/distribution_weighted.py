"""The distribution-weighted combination of several sources."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution, at_most
from acclimate.core.progress import announce
from acclimate.core.steps import Mixture, Rescale, Step
from acclimate.core.types import Array
from acclimate.estimator import settings
from acclimate.shallow.base import Adapter
from acclimate.shallow.heads import fit_head
from acclimate.shallow.label_shift import tilt
from acclimate.shallow.mlls import likeliest_shares
from acclimate.shallow.source_trust import agreements, belief_from_sources, evidence_from_labels

MAX_SOURCES = 200
#: Target rows on which the sources' shares are estimated and reported.
SHARE_ROWS = 20_000
#: A source is called nearly unused, or doubted, below this fraction of an even share, or of the best trust.
LITTLE = 0.2


@settings
class DistributionWeighted(Adapter):
    """Fit a model to each source, and weigh them, row by row, by how typical the row is of each.

    The prediction is `sum_k w_k(x) h_k(x)`, with `w_k(x)` proportional to `t_k (z_k D_k(x) / sum_j z_j D_j(x) + s / p)`
    for `p` sources. A classifier of the sources gives their densities `D` up to a common factor, and `z` is the mix of
    sources that explains the target's rows best.

    It assumes that the target is a mix of the sources and that all follow one rule. It promises nothing outside them,
    and pooling is better when the sources are small and alike. It costs one fit a source, or two with target labels,
    and one fit of the discriminator.

    Departures from the papers: `z` comes from the target's rows by EM, and the trust `t` is new. It falls for a source
    whose labels the other sources, or the labelled target rows, contradict. Of two sources, neither can outvote
    the other.

    discriminator
        The classifier of the sources. The default, logistic regression, sees differences of location only.
    smoothing
        The `s` above: the weight spread evenly over the sources, as a guard against an overconfident discriminator.
    check_labels
        False sets every trust to 1. Use it when sources that lie apart rightly follow different rules.
    source_weights_
        Each source's mean weight on the target's rows, by name.
    trust_
        Each source's trust by name, the best being 1.
    """

    discriminator: Any = None
    smoothing: float = 0.1
    check_labels: bool = True

    facts = Facts(
        summary="A model for each source, weighted by how typical a row is of it",
        paper="Mansour, Mohri and Rostamizadeh, NeurIPS 2008; Cortes, Mohri, Suresh and Zhang, ICML 2021",
        shift="covariate",
        setting="several sources",
        search={"smoothing": (0.001, 0.1, 1.0, 10.0)},
        handles_sparse=True,
    )
    saved_attributes = ("source_weights_", "trust_")

    def _check_settings(self) -> None:
        check_number("smoothing", self.smoothing, low=0, above=True)
        check_choice("check_labels", self.check_labels, (True, False))

    def _adapt(self, problem: Problem) -> Solution:
        if len(problem.domain_names) > MAX_SOURCES:
            raise InputError(f"There are {len(problem.domain_names):,} source domains; the limit is {MAX_SOURCES}.")
        present, domains = np.unique(np.asarray(problem.domains), return_inverse=True)
        names = [problem.domain_names[number] for number in present]
        members = [np.flatnonzero(domains == number) for number in range(len(names))]
        judged = problem.X_target if problem.X_target.shape[0] else problem.X
        judged = judged[at_most(SHARE_ROWS, judged.shape[0], problem.rng())]

        weight = problem.weight_scale * problem.weight
        origin = fit_head(self.discriminator, problem.X, domains, weight, n_classes=len(names), seed=problem.seed)
        sizes = np.bincount(domains, weight) / weight.sum()
        mix = likeliest_shares(origin(judged).astype(np.float64), sizes, prior_rows=len(names))
        typical = origin.then(tilt(np.log(mix / sizes)))

        unlabelled = problem.without_labels()
        models = self._fit_each(unlabelled, members)
        trust = self._trust(problem, models, members, typical, names) if self.check_labels else np.ones(len(names))
        if len(problem.labelled):
            models = self._fit_each(problem, members)

        gate = typical.then(Rescale(np.full(len(names), -self.smoothing / len(names)), trust))
        target = Mixture(gate, tuple(model.target for model in models))
        self._report(names, target.shares(judged).mean(axis=0, dtype=np.float64), trust)
        if models[0].source is None:
            return Solution(target)
        return Solution(target, Mixture(gate, tuple(model.for_source for model in models)))

    def _fit_each(self, problem: Problem, members: list[Array]) -> list[Solution]:
        models = []
        for rows in members:
            models.append(self._fit_head(replace(problem.with_source_rows(rows), domains=None, domain_names=())))
            announce("Fitting each source", len(models), len(members))
        return models

    def _trust(
        self, problem: Problem, models: list[Solution], members: list[Array], typical: Step, names: list[str]
    ) -> Array:
        agreement, noise = agreements(problem, [model.for_source for model in models], members)
        log_odds = belief_from_sources(agreement, noise)
        if len(problem.labelled):
            relevance = np.minimum(1, len(names) * typical(problem.X_target[problem.labelled]) + self.smoothing)
            log_odds += evidence_from_labels(problem, [model.target for model in models], relevance)
        log_belief = special.log_expit(log_odds)
        trust = np.exp(log_belief - log_belief.max())
        believed = trust >= LITTLE
        for first, second in np.argwhere(np.triu(agreement < -noise) & believed & believed[:, None])[:1]:
            self.note(
                f"The labels of the sources {names[first]!r} and {names[second]!r} contradict each other, and nothing "
                "shows which is right. A few labelled target rows would."
            )
        return trust

    def _report(self, names: list[str], shares: Array, trust: Array) -> None:
        self.source_weights_ = dict(zip(names, shares.tolist(), strict=True))
        self.trust_ = dict(zip(names, trust.tolist(), strict=True))
        doubted = trust < LITTLE
        for marked, reason in (
            (doubted, "lost weight, because the other sources or the target's labels contradict its labels"),
            (~doubted & (shares < LITTLE / len(names)), "is nearly unused, because few target rows resemble it"),
        ):
            for number in np.flatnonzero(marked):
                self.note(f"The source {names[number]!r} {reason}: its weight is {shares[number]:.1%}.")
