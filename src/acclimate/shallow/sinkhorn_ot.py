"""Entropic transport mapping, with or without class regularisation."""

from dataclasses import replace

import numpy as np

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import IDENTITY
from acclimate.core.types import Array
from acclimate.distances.sinkhorn import Plan
from acclimate.estimator import settings
from acclimate.shallow.labelled_rows import as_outputs
from acclimate.shallow.transport import (
    SETTLED,
    Batch,
    Geometry,
    TransportAdapter,
    arrivals,
    averaged,
    destinations,
    imitation,
)

#: Added to a class's share of a target row under the root, whose slope at zero is infinite.
SHARE_FLOOR = 1e-3


@settings
class SinkhornOT(TransportAdapter):
    """Transport the source rows onto the target, and fit the base estimator where they land.

    The plan `G` minimises `<G, D> + regularization * sum G log G` for squared distances `D`, sending out every source
    row's weight and filling every target row equally. Source row `i` moves to the mean of the target rows weighted by
    `G[i]`. Class regularisation adds the square root of each class's share of each target row (Courty, Flamary and
    Tuia, ECML 2014), so that a target row draws on one class.

    It assumes that the shift moved rows a short way and left the mix of labels alone. It does harm when class shares
    differ, as mass must then cross between classes. A large `regularization` draws rows towards the target's mean,
    which makes a regression overshoot. The exact form costs `O(ns nt d)`; the scalable one solves random batches
    apart, in `O(n batch_size d)`. New source rows are moved by an affine fit to the plan, as a model holds no rows.

    regularization
        The entropy's weight, in standard deviations of the cost where the paper uses raw units. 0 is exact transport.
        None is 0.1 for classes and 0.01 for regression.
    class_regularization, rounds
        The class penalty's weight in the same unit, and the most times that it is linearised and solved.
    form, batch_size
        "exact", "scalable" (batches of `batch_size` rows a domain), or "auto": exact up to four batches' rows in all.
    form_
        The form that ran.
    """

    class_regularization: float = 0.0
    rounds: int = 5

    facts = Facts(
        summary="Move source rows onto the target by entropic optimal transport",
        paper="Courty, Flamary, Tuia and Rakotomamonjy, IEEE TPAMI 2017",
        shift="feature",
        search={"regularization": (0.03, 0.1, 0.3), "class_regularization": (0.0, 0.3, 1.0)},
    )
    _default_regularization = (0.1, 0.01)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("class_regularization", self.class_regularization, low=0, high=1e6)

    def _adapt(self, problem: Problem) -> Solution:
        moved = self._moved(problem)
        return self._fit_head(replace(problem, X=moved)).after(imitation(problem, problem.X, moved), IDENTITY)

    def _moved(self, problem: Problem) -> Array:
        if self.class_regularization and problem.is_regression:
            self.note("class_regularization was not applied: a regression has no classes.")
        geometry = Geometry(problem)

        def offsets(batch: Batch) -> tuple[Array, Array]:
            source, target = geometry.factors(batch)
            return batch.source, destinations(self._class_plan(problem, batch, source, target), target)

        moved = averaged(map(offsets, self._batches(problem)), problem.X)
        moved += geometry.means[1]
        return moved

    def _class_plan(self, problem: Problem, batch: Batch, source: Array, target: Array) -> Plan:
        plan = self._plan(problem, batch, source, target)
        if problem.is_regression or not self.class_regularization:
            return plan
        classes, previous = as_outputs(problem.y[batch.source], problem.n_classes, source.dtype), np.array(np.inf)
        source = np.hstack([source, classes])
        for _ in range(self.rounds):
            shares = arrivals(plan, classes)
            if np.abs(shares - previous).sum(axis=1).mean() < SETTLED:
                break
            slopes = float(self.class_regularization) / (2 * np.sqrt(shares + SHARE_FLOOR))
            plan, previous = self._plan(problem, batch, source, np.hstack([target, slopes])), shares
        return plan
