"""Each selector as a function from the trials, the unadapted one first, to a score each. Higher is better."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.stats import rankdata

from acclimate.core.problem import Problem
from acclimate.core.types import Array
from acclimate.encode.scaling import standardizer
from acclimate.selection import accuracy, ranking, risk
from acclimate.selection.balancing import BOUND, DistanceOf, balancing_margins
from acclimate.selection.trial import Trial, for_each_trial
from acclimate.shallow.discriminator_weights import domain_logits
from acclimate.shallow.labelled_rows import as_outputs

Criterion: TypeAlias = Callable[[Sequence[Trial]], Array]


def _each(score: Callable[[Trial], float]) -> Criterion:
    return lambda trials: np.array([score(trial) for trial in trials])


def _refitting(score: Callable[[Trial], float]) -> Criterion:
    """For a score that takes further fits."""
    return lambda trials: np.array(for_each_trial(score, trials, "Judging candidates"))


def _estimated(estimate: Callable[[Array, Array, Array], float]) -> Criterion:
    return _each(lambda trial: estimate(*accuracy.temperature_scaled(trial.held_out, trial.problem.y, trial.on_target)))


def _importance(problem: Problem) -> Array:
    scaled = problem.mapped(standardizer(problem.X, problem.X_target))
    return np.exp(domain_logits(scaled)[0]) * problem.weight


def _iwv(trials: Sequence[Trial]) -> Array:
    importance = _importance(trials[0].problem)
    return -np.array([risk.importance_weighted_risk(trial.losses, importance) for trial in trials])


def _dev(trial: Trial) -> float:
    return -risk.deep_embedded_risk(trial.losses, _importance(replace(trial.features(), weight=trial.problem.weight)))


def _mixval(trials: Sequence[Trial]) -> Array:
    rates = [ranking.mixval(trial.predict, trial.problem.X_target, random_state=trial.problem.seed) for trial in trials]
    return rankdata(rates, axis=0).mean(axis=1)


def _iwa(trials: Sequence[Trial]) -> Array:
    """Aggregates the candidates' departures from the baseline, within bounds, since the importance is only rough."""
    baseline, *others = trials
    if not others:
        return np.ones(1)
    problem, importance = baseline.problem, _importance(baseline.problem)
    source = [trial.held_out - baseline.held_out for trial in others]
    target = [trial.on_target - baseline.on_target for trial in others]
    residuals = as_outputs(problem.y, problem.n_classes) - baseline.held_out
    weights = risk.aggregation_weights(source, residuals, target, importance / importance.mean(), bounded=True)
    rest = 1 - weights.sum()
    return np.append(rest if rest > 1e-9 else 0.0, weights)


def domain_distance(problem: Problem) -> float:
    """A linear domain classifier's held-out lead over chance, from 0 to 1."""
    source, target = domain_logits(problem)
    return max(float(np.average(source < 0, weights=problem.weight) + np.mean(target >= 0) - 1), 0.0)


def balancing(trials: Sequence[Trial], bound: float = BOUND, distance_of: DistanceOf = "stronger") -> Array:
    problem = trials[0].problem
    distances = _refitting(lambda trial: domain_distance(trial.features()))(trials)
    # A distance is known only to within its standard error: an adapted one is never taken for zero.
    error = np.sqrt(1 / len(problem.y) + 1 / problem.X_target.shape[0]) / 2
    distances = np.maximum(distances, error) if distances[0] > 2 * error else np.zeros(len(trials))
    predictions = [trial.decide(trial.on_target) for trial in trials]
    return balancing_margins(predictions, distances, bound=bound, distance_of=distance_of)


CRITERIA: dict[str, Criterion] = {
    "iwv": _iwv,
    "dev": _refitting(_dev),
    "iwa": _iwa,
    "reverse": _refitting(Trial.reverse_score),
    "agreement": lambda trials: ranking.ensemble_agreement([trial.on_target for trial in trials]),
    "infomax": _each(lambda trial: ranking.infomax(trial.on_target)),
    "snd": _each(lambda trial: ranking.snd(trial.on_target)),
    "nuclear_norm": _each(lambda trial: ranking.nuclear_norm(trial.on_target)),
    "mixval": _mixval,
    "atc": _estimated(accuracy.atc),
    "doc": _estimated(accuracy.doc),
    "cot": _estimated(accuracy.cot),
    "balancing": balancing,
}
#: These judge the source's errors as the target would weigh them, so a candidate may give up the rest of the source.
WEIGHTED_CRITERIA = ("iwv", "dev", "iwa")
REGRESSION_CRITERIA = (*WEIGHTED_CRITERIA, "reverse", "agreement")


def winner(criterion: str, scores: Array) -> int:
    """The last that passes the balancing principle, or else the first of the best, so a tie goes to no adaptation."""
    if criterion == "balancing":
        return int(np.flatnonzero(scores >= 0)[-1])
    return int(np.flatnonzero(np.isclose(scores, scores.max(), rtol=1e-9, atol=0))[0])
