"""The course that rows take along a continuous index, and the step that predicts from a row and its index."""

from dataclasses import dataclass

import numpy as np

from acclimate.core.problem import Problem, at_most
from acclimate.core.records import record
from acclimate.core.steps import Affine, IndexedStep, Step
from acclimate.core.types import Array
from acclimate.shallow.graphs import neighbour_edges
from acclimate.shallow.heads import fit_head
from acclimate.shallow.linalg import class_means
from acclimate.shallow.stretches import stretches

#: The mean of this many rows is known to about a sixth of their spread.
MOST_STRETCHES, FEWEST_ROWS = 32, 32
SAMPLED_ROWS, NEIGHBOURS = 3000, 5
#: Evidence counts from this many standard errors.
SIGNIFICANT = 2.0


def interpolated(table: Array, places: Array) -> Array:
    """The table's rows at row numbers that need not be whole."""
    below = np.floor(places).astype(np.intp)
    return table[below] + (places - below)[:, None] * np.diff(table, axis=0, append=table[-1:])[below]


@record("course")
class Course:
    """The mean index and the mean row of each stretch. A place counts stretches, and may lie between two."""

    knots: Array
    centres: Array

    @classmethod
    def of(cls, X: Array, index: Array) -> "Course":
        numbers, ones = stretches(index, MOST_STRETCHES, FEWEST_ROWS), np.ones(len(index))
        knots, centres = (class_means(values, numbers, ones, numbers.max() + 1)[0] for values in (index[:, None], X))
        return cls(knots[:, 0], centres)

    def places(self, index: Array) -> Array:
        """An index beyond the first or the last stretch's counts as that one's."""
        return np.interp(index, self.knots, np.arange(len(self.knots)))

    def centred(self, X: Array, places: Array) -> Array:
        return X - interpolated(self.centres, places).astype(X.dtype)

    @property
    def drift(self) -> Array:
        """The mean row's change from one stretch to the next, at each."""
        return np.gradient(self.centres, axis=0) if len(self.knots) > 1 else np.zeros_like(self.centres)


@record("indexed")
class Indexed(IndexedStep):
    """`head(body(x - centre) + shift)`, where the centre and the shift depend on the row's place on a course.

    As a step it is given no index, and takes the place that `locate` estimates from the row.
    """

    course: Course
    is_dates: bool
    locate: Step
    body: Step
    #: A row for each stretch.
    shifts: Array
    head: Step

    def __call__(self, X: Array) -> Array:
        return self._at(X, np.nan_to_num(self.locate(X)[:, 0]).clip(0, len(self.shifts) - 1))

    def given(self, X: Array, index: Array) -> Array:
        return self._at(X, self.course.places(index))

    def _at(self, X: Array, places: Array) -> Array:
        hidden = self.body(self.course.centred(X, places))
        return self.head(hidden + interpolated(self.shifts, places).astype(hidden.dtype))


@dataclass(frozen=True, kw_only=True)
class CentredProblem(Problem):
    """A problem whose rows are measured from their course, and then taken through `scale`."""

    course: Course
    locate: Step
    scale: Step
    #: Of the source's rows, then of the target's.
    places: Array
    #: `Course.drift` in the units of these rows and within their spread, or None if moving along it may change a label.
    drift: Array | None


def within_spread(moves: Array, centred: Array) -> Array:
    """Each move, shortened if need be to the rows' standard deviation in its direction."""
    squares = np.square(moves).sum(axis=1)
    return moves * np.minimum((centred @ moves.T).std(axis=0) / np.maximum(squares, 1e-300), 1)[:, None]


def locator(X: Array, places: Array, rng: np.random.Generator) -> Step:
    """From a row to its expected place, by a linear classifier of the stretches."""
    rows, count = at_most(SAMPLED_ROWS, len(X), rng), round(places.max()) + 1
    chances = fit_head(
        None, X[rows], np.rint(places[rows]).astype(np.intp), np.ones(len(rows)), n_classes=count, seed=0
    )
    return chances.then(Affine(np.arange(count, dtype=np.float64)[:, None]))


def labels_stay_in_place(problem: Problem, centred: Array) -> bool:
    """Whether neighbours foretell the source's labels clearly better among its rows as they are than once centred.

    Then the rule for the label stays where it is while the rows drift along it. Otherwise it may drift with them.
    """
    rows = at_most(SAMPLED_ROWS, len(problem.y), problem.rng())
    y, errors = problem.y[rows], []
    for X in (centred, problem.X):
        starts, ends, _ = neighbour_edges(X[rows], NEIGHBOURS)
        errors.append(np.bincount(starts, abs(y[starts] - y[ends]) if problem.is_regression else y[starts] != y[ends]))
    gains = errors[0] - errors[1]
    return bool(gains.mean() > SIGNIFICANT * gains.std() / np.sqrt(len(gains)))
