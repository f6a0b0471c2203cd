"""Joint distribution optimal transport."""

import numpy as np

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.progress import announce
from acclimate.core.steps import IDENTITY
from acclimate.core.types import Array, Tensor
from acclimate.distances.sinkhorn import Plan
from acclimate.estimator import settings
from acclimate.shallow.labelled_rows import all_as_source, as_outputs
from acclimate.shallow.transport import SETTLED, Geometry, TransportAdapter, arrivals, averaged, destinations, imitation

#: Soft labels are sampled so that the rows repeated for them hold about this many cells, or twice the target's.
REPEATED_CELLS = 4_000_000


@settings
class JDOT(TransportAdapter):
    """Carry the source's labels onto the target by transport, fit there, and let the fit steer the next plan.

    It minimises `sum G_ij (|s_i - t_j|^2 + label_weight |y_i - f(t_j)|^2)` by turns: the plan `G`, starting from the
    distances alone; then the base estimator `f`, on the target rows with the labels that `G` brings them. For classes,
    `y` is one-hot and `f` gives probabilities. A target row whose label is known keeps it, and draws rows like it.

    It assumes a shift that is small in rows and labels together, and it does harm when the mix of labels differs,
    since the target inherits the source's. Each round costs a plan, as in `SinkhornOT`, and a fit. The paper uses exact
    plans and a kernel model; here the plans are entropic by default and the model is any estimator.
    It is given a soft label as a weighted copy of the row for each class, with small shares sampled.

    label_weight
        The label term's weight, with distances in units of their standard deviation and real labels standardised.
    rounds
        The most plans and fits.
    regularization, form, batch_size, form_
        As in `SinkhornOT`, except that the default regularization is 0.3 for classes and 0.03 for regression.
    """

    label_weight: float = 0.3

    facts = Facts(
        summary="Transport rows and labels together, and fit on the target",
        paper="Courty, Flamary, Habrard and Rakotomamonjy, NeurIPS 2017",
        shift="conditional",
        search={"label_weight": (0.1, 0.3, 1.0, 3.0), "regularization": (0.03, 0.1, 0.3)},
    )
    _default_regularization = (0.3, 0.03)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("label_weight", self.label_weight, low=0, high=1e6)

    def _adapt(self, problem: Problem) -> Solution:
        geometry, batches = Geometry(problem), self._batches(problem)
        dtype = problem.X.dtype
        level, unit = (problem.y.mean(), problem.y.std() or 1.0) if problem.is_regression else (0.0, 1.0)

        def coded(y: Array) -> Array:
            return ((as_outputs(y, problem.n_classes) - level) / unit).astype(dtype)

        known = coded(problem.y_labelled)
        beliefs = np.zeros((len(problem.X_target), known.shape[1]), dtype=dtype)
        potentials: list[Tensor] = [None] * len(batches)

        def plan_of(number: int) -> Plan:
            """Of the label term, too, only the inner product bears on the plan."""
            batch = batches[number]
            source, target = geometry.factors(batch)
            source = np.hstack([source, -2 * float(self.label_weight) * coded(problem.y[batch.source])])
            plan = self._plan(problem, batch, source, np.hstack([target, beliefs[batch.target]]), potentials[number])
            potentials[number] = plan.potential
            return plan

        def received(number: int) -> tuple[Array, Array]:
            return batches[number].target, arrivals(plan_of(number), coded(problem.y[batches[number].source]))

        carried = np.full_like(beliefs, np.inf)
        for done in range(self.rounds if self.label_weight else 1):
            announce("Transporting labels", done, self.rounds)
            beliefs[problem.labelled] = known
            previous, carried = carried, averaged(map(received, range(len(batches))), beliefs)
            carried[problem.labelled] = known
            head = self._fit_head(self._relabelled(problem, level + unit * carried)).target
            if np.abs(carried - previous).sum(axis=1).mean() < SETTLED:
                break
            beliefs[:] = (head(problem.X_target) - level) / unit
        moved = destinations(plan_of(0), problem.X_target[batches[0].target])
        return Solution(head).after(imitation(problem, problem.X[batches[0].source], moved), IDENTITY)

    @staticmethod
    def _relabelled(problem: Problem, labels: Array) -> Problem:
        """The target rows as a labelled source. A soft label repeats its row, weighted, for each class."""
        X = problem.X_target
        y: Array
        if problem.is_regression:
            y, weight = labels[:, 0].astype(np.float64), np.ones(len(X))
        else:
            # A share below the threshold is kept by chance and raised to it, which leaves the expected loss as it was.
            threshold = min(0.5, X.size / REPEATED_CELLS)
            rows, y = np.nonzero(labels > threshold * problem.rng().random(labels.shape))
            X, weight = X[rows], np.maximum(labels[rows, y], threshold).astype(np.float64)
        return all_as_source(problem, X, y, problem.weight_scale * weight)
