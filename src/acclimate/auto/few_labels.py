"""Using a few target labels: to train, to weigh the members, and to check the estimate.

Everything that judges a member by a label uses a fit that did not see that label.
"""

from dataclasses import replace

import numpy as np

from acclimate.auto.checked_estimate import checked_estimate
from acclimate.auto.correction import Correction
from acclimate.auto.learners import Linear
from acclimate.auto.outcome import Outcome, judged_rows
from acclimate.auto.pool import Fitted, blend_of, sharing
from acclimate.core.problem import Problem, at_most
from acclimate.core.progress import announce
from acclimate.core.types import Array
from acclimate.encode.scaling import standardizer
from acclimate.estimator import Estimator
from acclimate.selection.conformal import conformal_scores
from acclimate.shallow.folds import fold_numbers
from acclimate.shallow.mlls import likeliest_shares

#: The labels that are cross-fitted, and that self-training sees.
FOLDS, CHECKED_ROWS = 3, 2000
#: The members' weights before any label is seen count as this many labelled rows.
PRIOR_ROWS = 6
#: A member starts to lose that first weight once its log likelihood is this far below the best.
REFUTED = 6
#: Together, the labelled target rows weigh up to this share of the source, and one at most this many source rows.
SOURCE_SHARE, HEAVIEST = 0.5, 20
POOLED_ROWS, ALONE_ROWS, TREE_ROWS = 20_000, 4, 100
#: The first weights of: the blend refitted with the labels, its correction, the pooled model, the labels alone.
PRIOR = (0.45, 0.3, 0.22, 0.03)


def with_labels(problem: Problem, outcome: Outcome) -> Outcome:
    """Improve an outcome that was reached without the problem's target labels."""
    everything = problem
    problem = problem.with_labels(at_most(CHECKED_ROWS, len(problem.labelled), problem.rng()))
    X, y = problem.X_target[problem.labelled], problem.y_labelled
    oversampling = _oversampling(problem, outcome)
    heaviness = float(np.clip(SOURCE_SHARE * len(problem.y) / len(y), 1, HEAVIEST))
    problem = replace(problem, label_weight=heaviness if problem.is_regression else heaviness / oversampling)
    members = _members(problem, outcome, oversampling, replace(everything, label_weight=problem.label_weight))
    fold = fold_numbers(X, np.zeros(len(y)) if problem.is_regression else y, FOLDS, problem.rng())
    # A member that a fold's fit lacks is stood in for by the blend without labels.
    held_out = np.repeat(outcome.step(X)[None].astype(np.float64), len(members), axis=0)
    for number in np.unique(fold):
        announce("Checking against the target's labels", int(number), FOLDS)
        rest = problem.with_labels(fold != number)
        steps = (
            {member.name: member.step for member in _members(rest, outcome, oversampling, rest)}
            if len(rest.labelled)
            else {}
        )
        for position, member in enumerate(members):
            if step := steps.get(member.name):
                held_out[position, fold == number] = step(X[fold == number])

    prior = np.array([member.weight for member in members])
    likelihood = _likelihood(problem, held_out, prior, oversampling)
    blended = np.empty(held_out.shape[1:])
    for number in np.unique(fold):
        weights = _weights(likelihood[fold != number], prior)
        blended[fold == number] = np.tensordot(weights, held_out[:, fold == number], 1)
    members = [replace(m, weight=w) for m, w in zip(members, _weights(likelihood, prior).tolist(), strict=True)]
    estimate = checked_estimate(problem, outcome, blend_of(members), blended, oversampling)
    return Outcome(members, estimate, outcome.parts, conformal_scores(blended, y, problem.is_regression))


def _oversampling(problem: Problem, outcome: Outcome) -> Array:
    """Equal counts mean that rows were picked class by class, so the counts say nothing of the target's shares."""
    if problem.is_regression:
        return np.ones(1)
    counts = np.bincount(problem.y_labelled, minlength=problem.n_classes)
    if np.count_nonzero(counts) < 2 or np.ptp(counts[counts > 0]):
        return np.ones(problem.n_classes)
    shares = outcome.step(judged_rows(problem)).mean(axis=0) + 0.05 / problem.n_classes
    return shares.mean() / shares


def _members(problem: Problem, outcome: Outcome, oversampling: Array, everything: Problem) -> list[Fitted]:
    """`everything` is the problem with all of its labels, which the plain learners can afford."""
    best = max(outcome.parts, key=lambda part: part[1])[0]
    described = everything.sampled(POOLED_ROWS, POOLED_ROWS).mapped(best.step)
    score, labels = best.source_score, len(everything.labelled)

    def member(name: str, method: str, learner: Estimator, given: Problem, weight: float) -> Fitted:
        reason = "It learns from the labelled target rows, and is weighed by how it does on those held out."
        return Fitted(name, method, best.step.then(learner.solve(given).target), weight, score, reason)

    corrected = Correction(base=outcome.step, view=best.step, oversampling=oversampling).solve(problem).target
    reason = "It mends what the blend gets wrong on the labelled target rows."
    members = [
        *sharing(outcome.refitted(problem), PRIOR[0]),
        Fitted("Blend corrected by target labels", "TargetLabels", corrected, PRIOR[1], score, reason),
        member("Source and target labels pooled", "TargetLabels", best.baseline.learner, described, PRIOR[2]),
    ]
    if labels >= ALONE_ROWS:
        X = described.X_target[described.labelled]
        alone = Problem(
            X=X, y=described.y_labelled, weight=np.ones(labels), X_target=X[:0], n_classes=problem.n_classes
        )
        learner = (
            best.baseline.learner if labels >= TREE_ROWS else Linear(penalty=0.1, view=standardizer(described.X_target))
        )
        members.append(member("Target labels alone", "TargetLabels", learner, alone, PRIOR[3]))
    return sharing(members, 1.0)


def _likelihood(problem: Problem, held_out: Array, prior: Array, oversampling: Array) -> Array:
    """Of each labelled row under each member."""
    y = problem.y_labelled
    if not problem.is_regression:
        drawn = held_out * oversampling
        return (drawn[:, np.arange(len(y)), y] / drawn.sum(axis=2)).T + 0.02 / problem.n_classes
    errors = np.abs(held_out[:, :, 0] - y).T
    scale = errors.mean(axis=0)[prior > 0].min() + np.finfo(float).tiny
    return np.exp(-np.minimum((errors - errors.min(axis=1, keepdims=True)) / scale, 50))


def _weights(likelihood: Array, prior: Array) -> Array:
    """The likeliest mixture of the members: the same sum as that for class shares."""
    totals = np.log(likelihood).sum(axis=0)
    # The prior would otherwise keep weight on a member that the labels plainly refute.
    prior = prior * np.exp(np.clip(totals - totals[prior > 0].max() + REFUTED, -100, 0) / 3)
    prior /= prior.sum()
    return likeliest_shares(likelihood * prior, prior, PRIOR_ROWS)
