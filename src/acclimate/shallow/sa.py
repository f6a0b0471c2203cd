"""Subspace alignment."""

from dataclasses import replace

from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.types import Array
from acclimate.encode.scaling import apply_compactly
from acclimate.estimator import settings
from acclimate.shallow.base import Adapter
from acclimate.shallow.forms import Form, check_form
from acclimate.shallow.linalg import Spectrum, mean_of
from acclimate.shallow.subspaces import centring, check_components, principal_subspaces, projection

MOST_COMPONENTS = 100
#: The scalable form finds a domain's axes on this many rows a column, and on no fewer than `FEWEST_ROWS`.
ROWS_A_COLUMN, FEWEST_ROWS = 40, 10_000


@settings
class SA(Adapter):
    """Describe each domain by its own principal axes, and turn the source's towards the target's.

    With axes `Ps` and `Pt`, source rows become `(x - ms) Ps Ps' Pt` and target rows `(x - mt) Pt`.

    It assumes that the label lies along the leading axes, and that the shift moves the mean and tilts those axes.
    It does harm when class shares differ or the label lies along a faint axis. With as many axes as columns, only the
    centring remains. It costs `O(n d^2 + d^3)`. The paper chooses the number of axes by source cross-validation.

    Turning shrinks the source along the axes that it shares least with the target, and a classifier with a weak penalty
    magnifies just those. So when axes are dropped, the default classifier's penalty follows the kept axes' total
    variance, not their mean. Give your own a strong penalty too.

    n_components
        Axes a domain. None takes the fewest that hold 99% of each domain's variance, and at most 100.
    form
        "scalable" finds the axes in float32 on a sample of 40 rows a column, and at least 10,000; the means and the
        base estimator still see every row. "auto" does so if at most half the axes are kept, since leading axes need
        the fewest rows.
    n_components_, form_
        The axes that target rows are projected on, and the form that ran.
    """

    n_components: int | None = None
    form: Form = "auto"

    facts = Facts(
        summary="Align the source's principal subspace with the target's",
        paper="Fernando, Habrard, Sebban and Tuytelaars, ICCV 2013",
        shift="feature",
        search={"n_components": (5, 10, 20, 50, 100, 200)},
    )
    saved_attributes = ("n_components_", "form_")

    def _check_settings(self) -> None:
        check_components(self.n_components)
        check_form(self.form)

    def _alignment(self, source: Spectrum, target: Spectrum) -> Array:
        """From coordinates on the source's axes to coordinates on the target's."""
        return source.axes.T @ target.axes

    def _adapt(self, problem: Problem) -> Solution:
        columns = problem.X.shape[1]
        enough = max(FEWEST_ROWS, ROWS_A_COLUMN * columns)
        suits = (
            max(len(problem.y), len(problem.X_target)) > enough
            and 2 * (self.n_components or MOST_COMPONENTS) <= columns
        )
        self.form_ = self.form if self.form != "auto" else "scalable" if suits else "exact"
        means = mean_of(problem.X, problem.weight), mean_of(problem.X_target)
        sample = problem
        if self.form_ == "scalable":
            sample = problem.sampled(enough, enough)
            X, X_target = (
                apply_compactly(centring(mean), Z, single=True)
                for mean, Z in zip(means, (sample.X, sample.X_target), strict=True)
            )
            sample = replace(sample, X=X, X_target=X_target)
        source, target = principal_subspaces(sample, self.n_components, MOST_COMPONENTS)
        self.n_components_ = len(target.variances)
        aligned = source.axes @ self._alignment(source, target)
        if self.estimator is None and not problem.is_regression and self.n_components_ < columns:
            # Lighter rows are a stronger penalty.
            problem = replace(problem, weight_scale=problem.weight_scale / self.n_components_)
        return self._fit_mapped(problem, projection(means[0], aligned), projection(means[1], target.axes))
