"""Using the order of the target's rows: each period on its own, and the classes followed from one to the next."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from acclimate.auto.blending import LEAST, MOST
from acclimate.auto.evidence import gather_evidence, ramp
from acclimate.auto.fitting import fit_target
from acclimate.auto.outcome import ALIGNING, Outcome
from acclimate.auto.pool import Fitted, sharing
from acclimate.core.problem import Problem, at_most
from acclimate.core.progress import announce
from acclimate.core.records import record
from acclimate.core.steps import IndexedStep, Step
from acclimate.core.types import Array, Matrix
from acclimate.selection.estimate import Estimate, averaged
from acclimate.shallow.stretches import stretches
from acclimate.shallow.targets import routed
from acclimate.shallow.tracking import BATCH_ROWS, ClassMap, Survey, by_resemblance, periods_of

#: At most this many groups of periods, of at least so many rows, get a blend of their own.
BLENDS, BLEND_ROWS = 8, 100
#: Followed there and back, the classes must keep this part of their lead over guessing: from the first, to the second.
RETURN = (0.35, 0.6)
#: A step is in doubt once the classes move this part of the way to each other, and worthless at the second.
JUMP = (0.35, 0.7)
#: Following must differ from the blend in this many more answers than it gets wrong on the source.
CHANGE = (0.02, 0.12)
#: If following changes every answer, it adds this many times the source's error.
PILING = 4.0
#: A row with no index is taken for one of the furthest period unless another makes it this many times as likely.
FURTHEST_ODDS = 50.0
FOLLOWED = "Classes followed along the index"


@record("periods")
class Periods(IndexedStep):
    """A blend whose weights depend on a row's period. With no index, `gate` gives the chance of each period."""

    edges: Array
    is_dates: bool
    gate: Step
    steps: tuple[Step, ...]
    #: A row for each period, and a column for each step.
    weights: Array

    def __call__(self, X: Matrix) -> Array:
        return self._blended(X, self.gate(X) @ self.weights)

    def given(self, X: Matrix, index: Array) -> Array:
        return self._blended(X, self.weights[np.searchsorted(self.edges, index)])

    def _blended(self, X: Matrix, weights: Array) -> Array:
        outputs = np.zeros((X.shape[0], self.steps[0](X[:1]).shape[1]), dtype=X.dtype)
        for step, weight in zip(self.steps, weights.T, strict=True):
            if len(rows := np.flatnonzero(weight)):
                outputs[rows] += weight[rows, None] * step(X[rows])
        return outputs


@dataclass(frozen=True)
class _Followed:
    """The classes in one period, and how far they can be trusted there."""

    classes: ClassMap
    weight: float
    estimate: Estimate


def along_index(problem: Problem, pooled: Outcome, index: Array) -> tuple[Outcome, str]:
    """Improve on the outcome for the whole target by its `index`, and say in a sentence what came of that."""
    periods = periods_of(index, problem.n_classes)
    if len(periods) < 2:
        return pooled, "The index was not used: the target has too few rows, or values of it, for two periods."
    description, _, evidence = max(pooled.parts, key=lambda part: part[1])
    described = problem.mapped(description.step)
    if not _drifts(described, np.concatenate(periods)):
        return pooled, "The index changed nothing: the target's rows are alike all along it."
    middles = np.array([index[rows].mean() for rows in periods])
    follows = not (problem.is_regression or evidence.shares_explain)
    survey, followed = Survey.of(described.without_labels()) if follows else None, []
    if survey and survey.is_clustered:
        followed = _against(
            pooled,
            problem,
            _follow(described, survey, periods, middles),
            periods,
            description.step.then(survey.view),
            survey.score,
        )
    trust = np.array([each.weight for each in followed]) if followed else np.zeros(len(periods))
    blends, owner = _blends(problem, pooled, periods, trust)
    if not trust.any() and len(blends) == 1:
        return pooled, "The index changed nothing: no drift along it could be followed safely."

    shares = np.array(list(map(len, periods))) / len(index)
    weights = np.hstack([np.eye(len(blends))[owner] * (1 - trust)[:, None], np.diag(trust)[:, : len(followed)]])
    steps, estimates = [blend.step for blend in blends], [blend.estimate for blend in blends]
    members = _merged(
        [m for blend, total in zip(blends, shares @ weights, strict=False) for m in sharing(blend.members, total)]
    )
    if survey and trust.any():
        view = description.step.then(survey.view)
        steps += [view.then(each.classes.step) for each in followed]
        estimates += [each.estimate for each in followed]
        distance = np.abs(middles - _origin(problem, middles))
        gate = view.then(
            by_resemblance([each.classes for each in followed], FURTHEST_ODDS ** (distance / distance.max()))
        )
        reason = "The classes form clusters that move in small steps, and that lead back to the source's."
        members.append(Fitted(FOLLOWED, "OnlineAdapter", steps[-1], float(shares @ trust), survey.score, reason))
    else:
        named = {str(number): rows for number, rows in enumerate(periods)}
        gate = routed(problem, named, dict.fromkeys(named, pooled.step)).gate  # type: ignore[attr-defined]
    used = np.flatnonzero(weights.any(axis=0))
    step = Periods(
        (middles[1:] + middles[:-1]) / 2,
        problem.index_is_dates,
        gate,
        tuple(steps[at] for at in used),
        weights[:, used],
    )
    estimate = averaged([estimates[at] for at in used], shares @ weights[:, used])
    done = ["followed the classes through them"] * bool(trust.any()) + ["adapted to each"] * (len(blends) > 1)
    sentence = f"The index cut the target into {len(periods)} periods, and the model {' and '.join(done)}."
    return Outcome(members, estimate, pooled.parts, whole=step), sentence


def _drifts(problem: Problem, ordered: Array) -> bool:
    """Whether the target's rows at the two ends of the index can be told apart."""
    first, last = (problem.X_target[rows] for rows in np.array_split(ordered, 3)[::2])
    ends = Problem(
        X=first,
        y=np.zeros(first.shape[0]),
        weight=np.ones(first.shape[0]),
        X_target=last,
        n_classes=0,
        seed=problem.seed,
    )
    return gather_evidence(ends, None).separation.is_real


def _origin(problem: Problem, middles: Array) -> float:
    """Where the source lies on the index: just before the target, unless it has an index of its own."""
    return float(2 * middles[0] - middles[1] if problem.index is None else problem.index.mean())


def _follow(problem: Problem, survey: Survey, periods: list[Array], middles: Array) -> list[_Followed]:
    """Outwards from the source, on each side of it."""
    problem, origin = problem.mapped(survey.view), _origin(problem, middles)
    found: dict[int, _Followed] = {}
    for side, numbers in ((1, np.flatnonzero(middles >= origin)), (-1, np.flatnonzero(middles < origin)[::-1])):
        if len(numbers):
            chain = _chain(problem, survey, [periods[number] for number in numbers], side)
            found |= dict(zip(numbers.tolist(), chain, strict=True))
    return [found[number] for number in range(len(periods))]


def _against(
    pooled: Outcome, problem: Problem, followed: list[_Followed], periods: list[Array], view: Step, score: float
) -> list[_Followed]:
    """Following pays only where the blend goes astray. Where the two mostly agree, the blend is the finer model."""
    answers = np.empty(problem.X_target.shape[0], dtype=np.intp)
    needs, is_labelled = [], np.isin(np.arange(len(answers)), problem.labelled)
    for rows, each in zip(periods, followed, strict=True):
        sample = rows[at_most(BATCH_ROWS, len(rows), problem.rng())]
        rows = np.union1d(sample, rows[is_labelled[rows]])
        answers[rows] = each.classes.step(view(problem.X_target[rows])).argmax(axis=1)
        differing = np.mean(answers[sample] != pooled.step(problem.X_target[sample]).argmax(axis=1))
        needs.append(ramp(float(differing) - (1 - score), *CHANGE))
    support = 1.0
    if len(problem.labelled):  # The classes were followed without them, so they are a fair judge.
        support = ramp(
            float(np.mean(answers[problem.labelled] == problem.y_labelled)) - pooled.estimate.value, -0.08, 0
        )
    weights = [each.weight * need * support for each, need in zip(followed, needs, strict=True)]
    return [replace(each, weight=weight * (weight >= LEAST)) for each, weight in zip(followed, weights, strict=True)]


def _chain(problem: Problem, survey: Survey, periods: list[Array], side: int) -> list[_Followed]:
    rng, none, shares = problem.rng(), np.zeros(0, dtype=np.intp), survey.classes.shares
    batches = [problem.X_target[rng.permutation(rows)[:BATCH_ROWS]].astype(np.float64) for rows in periods]
    start, home = survey.classes, problem.sampled(BATCH_ROWS, 0)
    if problem.index is not None and len(own := periods_of(problem.index, 4 * problem.n_classes)) > 1:
        # A source that drifts itself is left from its nearer end.
        home = problem.with_source_rows(np.concatenate(own[::side][-(len(own) // 4 or 1) :])).sampled(BATCH_ROWS, 0)
        start = start.followed(home.X.astype(np.float64), np.arange(len(home.y)), home.y, shares)
    path = [start]
    for done, rows in enumerate(batches):
        announce("Following the classes", done, len(batches))
        path.append(path[-1].followed(rows, none, none, shares))
    back = path[-1]
    for rows in [*batches[-2::-1], home.X.astype(np.float64)]:
        back = back.followed(rows, none, none, shares)
    there, returned = (float(np.mean(each.step(home.X).argmax(axis=1) == home.y)) for each in (start, back))
    guess = home.class_shares().max()
    support = MOST * survey.is_clustered * ramp((returned - guess) / max(there - guess, 1e-9), *RETURN)

    followed = []
    for number, rows in enumerate(batches):
        support *= 1 - ramp(_jump(path[number], path[number + 1]), *JUMP)
        changed = np.mean(path[number + 1].step(rows).argmax(axis=1) != survey.classes.step(rows).argmax(axis=1))
        # Errors pile up with the way travelled, and at least as fast as the way back shows.
        error = min(1 - survey.score, 1.05 - there)
        lost = max(PILING * error * float(changed), (there - returned) * (number + 1) / len(batches))
        bounds = np.clip(1 - error - np.array([lost, 1.5 * lost + 0.08, lost / 3 - 0.02]), 0, 1)
        followed.append(_Followed(path[number + 1], support, Estimate("accuracy", *bounds.tolist())))
    return followed


def _jump(before: ClassMap, after: ClassMap) -> float:
    """How far the clusters moved towards those of other classes, as a part of the way, on average."""
    whiten = linalg.inv(linalg.cholesky(before.covariance))
    old, new = before.centres @ whiten, after.centres @ whiten
    ways = old - old[:, None]
    parts = np.einsum("ijk,ik->ij", ways, new - old) / np.maximum((ways**2).sum(axis=2), 1e-12)
    return float(after.shares @ np.where(before.membership @ before.membership.T, 0, np.abs(parts)).max(axis=1))


def _blends(problem: Problem, pooled: Outcome, periods: list[Array], trust: Array) -> tuple[list[Outcome], Array]:
    """Some blends, and the number of each period's. Periods get their own only where the columns are seen to drift."""
    blends, owner = [pooled], np.zeros(len(periods), dtype=np.intp)
    if len(problem.labelled) or sum(member.weight for member in pooled.members if member.method in ALIGNING) <= 0.5:
        return blends, owner
    numbers = np.repeat(np.arange(len(periods)), list(map(len, periods)))
    group = stretches(numbers, BLENDS, BLEND_ROWS)[np.searchsorted(numbers, np.arange(len(periods)))]
    for number in range(group.max() + 1 if group.max() else 0):
        if trust[group == number].min() < 0.75:
            rows = np.sort(np.concatenate([periods[at] for at in np.flatnonzero(group == number)]))
            owner[group == number] = len(blends)
            blends.append(fit_target(problem.for_target(rows), [part[0] for part in pooled.parts]))
    return blends, owner


def _merged(members: list[Fitted]) -> list[Fitted]:
    """Members of one name as one, for the report."""
    merged: dict[str, Fitted] = {}
    for member in sorted(members, key=lambda member: -member.weight):
        first = merged.setdefault(member.name, replace(member, weight=0.0))
        merged[member.name] = replace(first, weight=first.weight + member.weight)
    return list(merged.values())
