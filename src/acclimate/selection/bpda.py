"""Choosing how strongly to adapt, by the balancing principle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Array, Task
from acclimate.estimator import Estimator, settings
from acclimate.selection.balancing import BOUND, DistanceOf
from acclimate.selection.chooser import Chooser
from acclimate.selection.criteria import balancing, winner
from acclimate.selection.trial import Trial
from acclimate.shallow.coral import CORAL


@settings
class BPDA(Chooser):
    """Take the strongest adaptation whose target predictions stay close to those of every weaker one.

    Model `i` passes if it disagrees with each weaker model on at most a share `D (2 + 2 bound / D0)` of the target
    rows, where D is the distance between the domains in its features and D0 that in the unadapted model's.

    It needs no importance weights, so the domains need not overlap. It assumes that the distance falls as the strength
    grows. The limit is often above 1, and then the strongest value wins by default: a note says so. It costs
    `folds + 2` fits a value. Unlike the paper it makes one run, and D is a linear domain classifier's lead over chance
    on the network's features or the rows that the base estimator is given, never less than its standard error.

    method, setting, values
        A method, the name of its setting, and values from the weakest adaptation to the strongest. The unadapted
        model comes before them. The default is CORAL with a falling regularization. A deep method needs only
        naming: its setting is `strength`.
    bound
        The paper's bound on the learning errors. Less is stricter.
    distance_of
        Whose D limits a pair: the "stronger" model's, as in the authors' code, or the "weaker" model's.

    `folds`, `max_rows`, `candidates_`, `choice_` and `best_` are as in Search; a score is the margin by which a value
    passes. `all_passed_` is True if the principle ruled out no value.
    """

    facts = Facts(
        summary="Chooses the strength of a method by the balancing principle",
        paper="Zellinger et al., NeurIPS 2021",
        shift="any",
        tasks=("classification",),
        search={"bound": (0.3, 1.0, 3.0)},
        handles_sparse=True,
    )
    saved_attributes = (*Chooser.saved_attributes, "all_passed_")

    method: Estimator | None = None
    setting: str | None = None
    values: Sequence[object] | None = None
    bound: float = BOUND
    distance_of: DistanceOf = "stronger"

    def _given(self) -> list[Any]:
        return [] if self.method is None else [self.method]

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("bound", self.bound, low=0)
        check_choice("distance_of", self.distance_of, ("stronger", "weaker"))

    def _candidates(self, task: Task) -> list[Estimator]:
        method, setting, values = self.method, self.setting, self.values
        if method is None:
            method, setting = CORAL(), setting or "regularization"
            values = CORAL.facts.search["regularization"][::-1] if values is None else values
        elif setting in (None, "strength") and "strength" in method.facts.search:
            setting, values = "strength", method.facts.search["strength"] if values is None else values
        if setting is None or values is None or not np.iterable(values) or not len(values):
            raise InputError("BPDA needs the method's setting, and its values from the weakest adaptation upwards.")
        check_choice("setting", setting, method.get_params())
        return [clone(method).set_params(**{setting: value}) for value in values]

    def _judge(self, trials: Sequence[Trial]) -> tuple[Array, Array]:
        margins = balancing(trials, self.bound, self.distance_of)
        self.all_passed_ = len(trials) > 1 and bool((margins >= 0).all())
        if self.all_passed_:
            self.note("Every value passed the balancing principle, so the strongest was taken by default.")
        return margins, np.eye(len(trials))[winner("balancing", margins)]
