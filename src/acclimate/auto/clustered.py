"""Members that learn from the target's own clusters: alignment followed by self-training, on several views.

Alignment needs the target's class shares, and only an aligned model can tell them. So the members hedge: some take
the shares as unchanged, some follow a first guess, and the last take the consensus of those before them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from acclimate.auto.evidence import ramp
from acclimate.auto.learners import Linear
from acclimate.auto.pool import Fitted, sharing
from acclimate.auto.track_record import source_score
from acclimate.auto.views import MAIN_VIEW, View, view_steps
from acclimate.core.parallel import in_parallel
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import IDENTITY, Step
from acclimate.core.types import Array, Matrix
from acclimate.shallow.discriminant import Scatter, nearness
from acclimate.shallow.domain_scaling import DomainScaling, moment_map
from acclimate.shallow.folds import held_out_outputs, source_folds
from acclimate.shallow.graphs import propagated
from acclimate.shallow.label_shift import tilt
from acclimate.shallow.linear_ot import LinearOT
from acclimate.shallow.pretrained import Pretrained
from acclimate.shallow.self_training import MOST_SMOOTHING, SelfTraining, neighbour_agreement, neighbour_graph

#: Shares are pulled this far towards the source's, so that no class is ruled out for good.
SHARES_PRIOR = 0.02
#: The weight of the members that take the shares as unchanged, unless the target's clusters speak against them.
UNCHANGED_WEIGHT = 0.4


@dataclass(frozen=True)
class _Scouted:
    """What every member on one view shares."""

    view: View
    graph: Matrix
    smoothing: float
    linear: Step
    source_score: float

    @classmethod
    def of(cls, name: str, step: Step, problem: Problem) -> "_Scouted":
        view = View.of(name, step, problem)
        reduced = view.reduced
        scaled = view.projection(moment_map(view.problem)(view.problem.X_target))
        held_out = held_out_outputs(_discriminant, reduced, source_folds(reduced, 3))
        return cls(
            view,
            neighbour_graph(scaled if name == "root" else reduced.X_target, problem.n_classes),
            min(1.1 * neighbour_agreement(reduced), MOST_SMOOTHING),
            view.projection.then(Linear(penalty=0.1).solve(reduced).target),
            source_score(reduced, held_out),
        )

    def aligned(self) -> Problem:
        return self.view.problem.mapped(IDENTITY, moment_map(self.view.problem))

    def scaled_linear(self, shares: Array) -> Step:
        problem = self.view.problem
        linear = self.linear.then(tilt(np.log(shares / np.maximum(problem.class_shares(), 1e-9) + 1e-9)))
        return DomainScaling(Pretrained(step=linear), class_shares=shares, preprocess=None).solve(problem).target

    def self_training(self, **settings: object) -> SelfTraining:
        return SelfTraining(graph=self.graph, smoothing=self.smoothing, preprocess=None).set_params(**settings)

    def scaled(self, shares: Array, *, scale: bool = True, **settings: object) -> Step:
        method = self.self_training(preprocess=self.view.projection, **settings)
        aligned = DomainScaling(method, scale=scale, class_shares="source", preprocess=None)
        return aligned.solve(self.view.problem.with_class_shares(shares)).target

    def transported(self, shares: Array, **settings: object) -> Step:
        aligned = LinearOT(self.self_training(**settings), regularization=1.0, preprocess=None)
        return self.view.projection.then(aligned.solve(self.view.reduced.with_class_shares(shares)).target)


def _discriminant(problem: Problem) -> Solution:
    space, centres = Scatter.of(problem.X, problem.y, problem.weight, problem.n_classes).discriminant_space(0.2)
    return Solution(space.then(nearness(centres, 1.0, np.log(problem.class_shares() + 1e-12))))


@dataclass(frozen=True)
class _Plan:
    name: str
    method: str
    scouted: _Scouted
    fit: Callable[[_Scouted], Step]


@dataclass(frozen=True)
class _Outcome:
    plan: _Plan
    step: Step
    on_target: Array


def _carried_out(plans: list[_Plan], stage: str) -> list[_Outcome]:
    def carry_out(plan: _Plan) -> _Outcome:
        step, view = plan.fit(plan.scouted), plan.scouted.view
        return _Outcome(plan, view.step.then(step), step(view.problem.X_target))

    return in_parallel(carry_out, plans, stage)


def _mean(outcomes: list[_Outcome]) -> Array:
    return np.mean([outcome.on_target for outcome in outcomes], axis=0)


def _counted_shares(problem: Problem, probabilities: Array) -> Array:
    counted = np.bincount(probabilities.argmax(axis=1), minlength=problem.n_classes) / len(probabilities)
    return (counted + SHARES_PRIOR * problem.class_shares()) / (1 + SHARES_PRIOR)


def _cut(graph: Matrix, probabilities: Array) -> float:
    """The share of neighbours given different classes. Wrong class shares force cuts through clusters."""
    labels = np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)]
    return float(1.01 - (labels * (graph @ labels)).sum(axis=1).mean())


def _weigh_hypotheses(
    problem: Problem, graph: Matrix, unchanged: list[_Outcome], changed: list[_Outcome]
) -> tuple[float, float]:
    """The weight that unchanged class shares deserve as a hedge, and how far the target confirms them."""
    same, new = _mean(unchanged), _mean(changed)
    extra_cut = _cut(graph, same) - _cut(graph, new)
    hedge = UNCHANGED_WEIGHT * (1 - ramp(extra_cut / _cut(graph, same), 0.1, 0.2))
    # Confirmed: the views agree, they kept the source's shares although free to leave them, and that split no cluster.
    agreement = np.mean(unchanged[0].on_target.argmax(axis=1) == unchanged[1].on_target.argmax(axis=1))
    drift = np.abs(_counted_shares(problem, same) - problem.class_shares()).sum() / 2
    cut_a_row = extra_cut / (np.mean(same.argmax(axis=1) != new.argmax(axis=1)) + 0.01)
    return hedge, 0.95 * ramp(agreement, 0.85, 0.95) * (1 - ramp(drift, 0.12, 0.18)) * (1 - ramp(cut_a_row, 0.25, 0.4))


def _trust(problem: Problem, scouted: _Scouted, best_score: float) -> float:
    """The source's veto: by how much of the best model's lead over guessing a discriminant on this view keeps."""
    guessing = problem.class_shares().max()
    return ramp((scouted.source_score - guessing) / max(best_score - guessing, 1e-9), 0.55, 0.8)


def clustered_members(problem: Problem, best_score: float, *, one_view: bool) -> list[Fitted]:
    """Members whose weights add up to how far the source vouches for their kind of model, at most 1."""
    steps = [(name, step) for name, step in view_steps(problem).items() if name == MAIN_VIEW or not one_view]
    views = in_parallel(lambda item: _Scouted.of(*item, problem), steps, "Mapping the target")
    if not (views := [scouted for scouted in views if _trust(problem, scouted, best_score) > 0]):
        return []
    main, same = views[:2], problem.class_shares()
    graph = sum(scouted.graph for scouted in main) / len(main)
    first_look = sum(
        step(each.view.problem.X_target) for each in main for step in (each.linear, each.scaled_linear(same))
    )
    guess = _counted_shares(problem, propagated(graph, np.asarray(first_look), 0.8, 10))

    def free(scouted: _Scouted) -> Step:
        return scouted.scaled(guess, balance=0.0, refine_centres=False, recentre=True, smoothing=0.8)

    def centred(scouted: _Scouted) -> Step:
        return scouted.scaled(same, scale=False, shrinkage=0.1, balance=0.0, follow_shares=0.0)

    unchanged = _carried_out(
        [_Plan("Transport and self-training", "LinearOT", each, lambda each: each.transported(same)) for each in main]
        + [_Plan("Centring and self-training", "SelfTraining", main[-1], centred)],
        "Learning from the target",
    )
    changed = _carried_out(
        [_Plan("Self-training with free shares", "SelfTraining", each, free) for each in main]
        + [
            _Plan("Per-domain scaling, linear", "DomainScaling", each, lambda each: each.scaled_linear(guess))
            for each in views
        ],
        "Estimating class shares",
    )
    consensus = _counted_shares(problem, _mean(unchanged + changed))
    changed += _carried_out(
        [
            _Plan("Transport with new shares", "LinearOT", each, lambda each: each.transported(consensus))
            for each in main
        ],
        "Learning from the target again",
    )
    unchanged_weight, confirmed = _weigh_hypotheses(problem, graph, unchanged, changed)
    held = _carried_out(
        [
            _Plan("Transport with the shares held", "LinearOT", each, lambda v: v.transported(same, balance=0.7))
            for each in main
            if confirmed
        ],
        "Learning from the target again",
    )

    def members(outcomes: list[_Outcome], total: float, assumption: str) -> list[Fitted]:
        fitted = [
            Fitted(
                f"{outcome.plan.name}, {(scouted := outcome.plan.scouted).view.name} columns",
                outcome.plan.method,
                outcome.step if total else None,
                _trust(problem, scouted, best_score),
                scouted.source_score,
                f"Many columns carry the classes, so the target's own clusters can guide it. {assumption}",
                scouted.aligned,
            )
            for outcome in outcomes
        ]
        return sharing(fitted, total * max((member.weight for member in fitted), default=0))

    doubt = "" if unchanged_weight == UNCHANGED_WEIGHT else ", which cuts through those clusters"
    return [
        *members(changed, (1 - confirmed) * (1 - unchanged_weight), "It allows for new class shares."),
        *members(unchanged, (1 - confirmed) * unchanged_weight, f"It takes the class shares as unchanged{doubt}."),
        *members(held, confirmed, "They bear out that the class shares are unchanged."),
    ]
