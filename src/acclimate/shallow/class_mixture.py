"""The target as a mixture of the source's classes: in which shares, and with what offset."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from acclimate.core.problem import Problem
from acclimate.core.steps import Step
from acclimate.core.types import Array
from acclimate.encode.scaling import principal_projection, standardizer
from acclimate.shallow.discriminant import Scatter, nearness

ROWS, COMPONENTS, SHRINKAGE, ROUNDS = 2500, 64, 0.1, 40
#: New shares must raise the log likelihood by this much a row: real classes are never quite Gaussian.
SHARES_MARGIN = 0.03
#: By how much one account can lead another by chance, in the log likelihood of all rows.
CHANCE_LEAD = 2
#: How much closer, or further apart, moved classes may be than the source's.
STRETCH = (0.4, 2.0)


@dataclass(frozen=True)
class MixtureFit:
    shares: Array
    log_likelihood: float


@dataclass(frozen=True)
class ClassMixture:
    """Target rows and source class centres, along the directions that separate the classes."""

    rows: Array
    centres: Array
    source_shares: Array

    @classmethod
    def of(cls, problem: Problem) -> "ClassMixture":
        rng = problem.rng()
        problem = problem.sampled(4 * ROWS, ROWS)
        X, X_target = problem.X, problem.X_target
        step: Step = standardizer(X, X_target)
        # Few rows a column would make the source's classes look further apart than they are.
        dimensions = int(np.clip(len(problem.y) // 10, min(problem.n_classes, COMPONENTS), COMPONENTS))
        step = step.then(principal_projection(step(X), step(X_target), dimensions, rng))
        space, centres = Scatter.of(step(X), problem.y, problem.weight, problem.n_classes).discriminant_space(SHRINKAGE)
        return cls(space(step(X_target)).astype(np.float64), centres, problem.class_shares())

    def fitted(self, offset: Array | None, *, free_shares: bool) -> MixtureFit:
        """Expectation-maximisation over round classes of one variance.

        From an `offset`, the classes may move together and draw closer or apart. With None they stay in place.
        """
        shares, variance, centres = self.source_shares, 1.0, self.centres + (0 if offset is None else offset)
        squares, mean, dimensions = (self.rows**2).sum(axis=1).mean(), self.rows.mean(axis=0), self.rows.shape[1]
        likelihood = -np.inf
        for _ in range(ROUNDS):
            logs = nearness(centres, variance, np.log(shares + 1e-12))(self.rows)
            totals = special.logsumexp(logs, axis=1)
            likelihood, previous = totals.mean() - (squares / variance + dimensions * np.log(variance)) / 2, likelihood
            if likelihood - previous < 1e-4:
                break
            posterior = np.exp(logs - totals[:, None])
            found, sums = posterior.mean(axis=0), posterior.T @ self.rows / len(self.rows)
            if offset is not None:
                pattern = self.centres - found @ self.centres
                stretch = np.vdot(sums, pattern) / max(found @ (pattern**2).sum(axis=1), 1e-12)
                centres = mean + np.clip(stretch, *STRETCH) * pattern
            variance = max((squares - 2 * np.vdot(sums, centres) + found @ (centres**2).sum(axis=1)) / dimensions, 0.01)
            shares = found if free_shares else shares
        return MixtureFit(shares, float(likelihood))

    def moved(self) -> MixtureFit:
        """The likeliest account that allows an offset. The shares change only if that clearly fits better."""
        centring = self._centring
        same = self.fitted(centring, free_shares=False)
        margin = SHARES_MARGIN + len(self.centres) / len(self.rows)
        # Any single cloud can pass for any one class, moved. So an offset with new shares must show more than that.
        both = (self.fitted(start, free_shares=True) for start in (0 * centring, centring))
        accounts = [
            self.fitted(None, free_shares=True),
            *(fit for fit in both if fit.log_likelihood > self._one_cloud() + margin),
        ]
        best = max(accounts, key=lambda fit: fit.log_likelihood)
        return best if best.log_likelihood > same.log_likelihood + margin else same

    def is_offset(self) -> bool:
        """Whether an offset alone accounts for the target clearly better than new shares alone, and than one cloud."""
        moved, in_place = self.fitted(self._centring, free_shares=False), self.fitted(None, free_shares=True)
        return (moved.log_likelihood - max(in_place.log_likelihood, self._one_cloud())) * len(self.rows) > CHANCE_LEAD

    def fit_in_place(self) -> float:
        """By how much, in log likelihood a row, the source's classes where they are beat one cloud."""
        return self.fitted(None, free_shares=True).log_likelihood - self._one_cloud()

    @property
    def _centring(self) -> Array:
        return self.rows.mean(axis=0) - self.source_shares @ self.centres

    def _one_cloud(self) -> float:
        covariance = np.atleast_2d(np.cov(self.rows.T, bias=True)) + 1e-6 * np.eye(self.rows.shape[1])
        return float(-(np.linalg.slogdet(covariance)[1] + len(covariance)) / 2)
