"""Measurements of a shift, which the diagnosis reports and the blend acts on."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression

from acclimate.auto.baseline import Baseline, affordable_rows
from acclimate.auto.learners import SPARSE_TREE_COLUMNS, Boosted
from acclimate.auto.stand_in import comparable
from acclimate.core.parallel import in_parallel
from acclimate.core.problem import Problem
from acclimate.core.types import Array
from acclimate.encode.encoders import Pick
from acclimate.encode.scaling import standardizer
from acclimate.shallow.class_mixture import ClassMixture
from acclimate.shallow.discriminator_weights import domain_logits

COMPARED_ROWS, COMPARED_CELLS = 2500, 4_000_000
FEWEST_ROWS, SIGNIFICANCE = 10, 0.01
#: The AUC below which a shift is negligible: that of one column moved by a fifth of a standard deviation.
NEGLIGIBLE = 0.555
#: Class shares must account for this much of a shift to explain it: a small sample cannot show that the rest is real.
EXPLAINED = 0.85
#: With less skill the classes overlap so much that extreme shares can mimic any shift along the model's score.
LEAST_SKILL = 0.18
#: A row is outside the source if the odds that it is a target row pass this, and those of 99% of source rows.
OUTSIDE_ODDS = 4


def ramp(value: float, start: float, end: float) -> float:
    """0 up to `start`, 1 from `end`, and a straight line between."""
    return float(np.clip((value - start) / (end - start), 0, 1))


@dataclass(frozen=True)
class Separation:
    """How well a classifier tells the domains apart, on rows that it did not see."""

    auc: float = 0.5
    p_value: float = 1.0
    outside: float = 0.0
    #: The share of the source that importance weights would leave in effect.
    overlap: float = 1.0

    @property
    def is_real(self) -> bool:
        return self.auc >= NEGLIGIBLE and self.p_value < SIGNIFICANCE

    @property
    def strength(self) -> float:
        """0 with no shift, rising to 1 for a clear one."""
        return self.is_real * ramp(self.auc, 0.5, 0.8)


@dataclass(frozen=True)
class Evidence:
    separation: Separation
    #: For classes: the target's shares if nothing else changed, and the separation left once the source has them.
    shares: Array | None = None
    after_shares: Separation | None = None
    #: False if a domain is too small to tell anything.
    has_rows: bool = True
    #: The part of a guess's Brier score that the unadapted model removes, on held-out source rows.
    skill: float = 0.0
    #: Whether an offset accounts for the target better than new shares do. In a small sample each can mimic the other.
    is_offset: bool = False

    @property
    def explained(self) -> float:
        """The part of the shift that class shares account for."""
        if self.after_shares is None or not self.separation.is_real:
            return 0.0
        # Squared distances add up, where AUCs saturate.
        before, after = (
            stats.norm.ppf(np.clip(part.auc, 0.5, 0.999)) ** 2 for part in (self.separation, self.after_shares)
        )
        return float(max(0, 1 - after / before))

    @property
    def shares_explain(self) -> bool:
        removed = self.after_shares is not None and self.explained > EXPLAINED and not self.after_shares.is_real
        return removed and self.skill >= LEAST_SKILL and not self.is_offset


def gather_evidence(problem: Problem, baseline: Baseline | None, *, stand_in: bool = False) -> Evidence:
    """With `stand_in`, the source's rows were drawn from a summary of the real ones."""
    if min(problem.X.shape[0], problem.X_target.shape[0]) < FEWEST_ROWS:
        return Evidence(Separation(), has_rows=False)
    rows = affordable_rows(problem, COMPARED_ROWS, COMPARED_CELLS)
    sample = problem.sampled(rows, rows)
    separation = _separation(sample, stand_in)
    if baseline is None or problem.is_regression:
        return Evidence(separation)
    estimator = baseline.track.share_correction(baseline.step)
    estimator.solve(baseline.held_with(sample))
    shares = estimator.target_shares_
    if not separation.is_real:
        return Evidence(separation, shares)
    # Rows are dropped rather than weighted or repeated, so that the test keeps its meaning.
    ratio = np.divide(shares, problem.class_shares(), out=np.zeros_like(shares), where=problem.class_shares() > 0)
    source = problem.sampled(4 * rows, 0)
    kept = np.flatnonzero(problem.rng().random(len(source.y)) * np.quantile(ratio[source.y], 0.9) < ratio[source.y])
    if len(kept) < 20:
        return Evidence(separation, shares)
    matched = replace(
        source.with_source_rows(kept).sampled(rows, 0), X_target=sample.X_target, labelled=sample.labelled
    )
    evidence = Evidence(separation, shares, _separation(matched, stand_in), skill=baseline.track.skill)
    # With more classes the test errs the other way: drawn closer and moved, three can pass for two of them.
    if not evidence.shares_explain or problem.n_classes > 2 or sparse.issparse(sample.X):
        return evidence
    return replace(evidence, is_offset=ClassMixture.of(sample).is_offset())


def _separation(problem: Problem, stand_in: bool) -> Separation:
    """The better of a linear classifier, which sees small moves of many columns, and trees, which see the rest.

    Trees would tell stand-ins from any real rows, so against those a classifier of the squares takes their place.
    """
    problem = comparable(problem) if stand_in else problem
    problem = problem.mapped(standardizer(problem.X, problem.X_target))
    problem = replace(
        problem,
        weight=np.ones(len(problem.y)),
        X=problem.X.astype(np.float32),
        X_target=problem.X_target.astype(np.float32),
    )
    linear = LogisticRegression(C=1.0 if sparse.issparse(problem.X) else min(1.0, 3 / problem.X.shape[1]), tol=1e-3)
    common = problem
    if sparse.issparse(problem.X):
        uses = np.bincount(np.concatenate([problem.X.indices, problem.X_target.indices]))
        common = problem.mapped(Pick(np.sort(np.argsort(-uses, kind="stable")[:SPARSE_TREE_COLUMNS]), dense=False))
    if stand_in:
        other = replace(common, X=_with_squares(common.X), X_target=_with_squares(common.X_target)), linear
    else:
        other = common, Boosted(leaves=8, rounds=40, reach=4).estimator_for(replace(common, n_classes=2))
    logits = in_parallel(lambda job: domain_logits(*job), [other, (problem, linear)], "Measuring the shift")
    tests = [
        stats.mannwhitneyu(target, source, alternative="greater", method="asymptotic") for source, target in logits
    ]
    best = int(np.argmax([test.statistic for test in tests]))
    source, target = logits[best]
    return Separation(
        auc=max(0.5, float(tests[best].statistic) / (len(source) * len(target))),
        p_value=min(1.0, len(tests) * float(np.nan_to_num(tests[best].pvalue, nan=1.0))),
        outside=max(_outside(*pair) for pair in logits),
        overlap=float(1 / np.exp(np.minimum(target, 10)).mean().clip(min=1)),
    )


def _with_squares(X: Array) -> Array:
    return np.hstack([X, np.minimum(X**2, 9) / 2 - 0.5])


def _outside(source: Array, target: Array) -> float:
    threshold = max(np.quantile(source, 0.99), np.log(OUTSIDE_ODDS))
    return max(0.0, float((target > threshold).mean() - (source > threshold).mean()))
