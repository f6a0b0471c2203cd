"""The ordinary models that the automatic mode builds on. None of them adapts."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from joblib import cpu_count
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV

from acclimate.auto.views import BREADTH, ROOT, breadth, relevance
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import IDENTITY, Blend, Clip, Power, Rescale, Step
from acclimate.encode.encoders import Pick
from acclimate.encode.scaling import moments, standardizer
from acclimate.estimator import Estimator, settings
from acclimate.shallow.heads import fit_head

#: Rows x columns read x trees: what one fit may cost before it takes fewer, larger steps.
TREE_BUDGET, MOST_TREES = 1.5e8, 3000
#: Of more columns than this, trees see those most related to the label.
TREE_COLUMNS, SPARSE_TREE_COLUMNS = 2000, 500
#: From this many rows, one fit is worth half the cores. Other learners run beside it, and its threads
#: crawl on cores that they have to share.
THREADED_ROWS = 50_000
#: What tuning a ridge may cost, in operations and in cells, of which it holds several copies.
TUNING_BUDGET, TUNED_CELLS = 2e10, 10_000_000
SKEWED, LABEL_POWER = 0.5, 1 / 3


def _fitted(estimator: Any, problem: Problem) -> Step:
    return fit_head(estimator, *problem.training_set(), n_classes=problem.n_classes, seed=problem.seed)


@settings
class Linear(Estimator):
    """Logistic or ridge regression. `penalty` is in units of the columns' total variance; None tunes a ridge's."""

    penalty: float | None = None
    view: Step = IDENTITY

    def solve(self, problem: Problem) -> Solution:
        # The view is taken twice, so that only one copy of the rows is ever held.
        mean, variance = moments(self.view(problem.X))
        is_sparse = sparse.issparse(self.view(problem.X[:1]))
        scale = Rescale(None if is_sparse else mean, np.full(len(mean), (variance.sum() or 1) ** -0.5))
        problem = _labelled_only(problem).mapped(self.view.then(scale))
        return Solution(self.view.then(scale, _fitted(self._estimator_for(problem), problem)))

    def _estimator_for(self, problem: Problem) -> Any:
        if not problem.is_regression:
            return LogisticRegression(C=1 / (self.penalty or 1), tol=3e-4, max_iter=150)
        rows, width = problem.X.shape
        # Leave-one-out tuning takes a decomposition; with this much data the penalty hardly matters.
        is_small = rows * width <= min(TUNED_CELLS, TUNING_BUDGET / min(rows, width))
        if self.penalty is None and not sparse.issparse(problem.X) and is_small:
            return RidgeCV(np.logspace(-4, 4, 17) / width)
        return Ridge(self.penalty or 0.1, copy_X=False)


@settings
class Boosted(Estimator):
    """Boosted trees, sized to the rows. `leaves` caps their depth."""

    leaves: int = 255
    rounds: int = 150
    #: A tree sees this many times the square root of the number of columns.
    reach: float = 6.0

    def solve(self, problem: Problem) -> Solution:
        problem, pick = _labelled_only(problem), cast(Step, IDENTITY)
        if problem.X.shape[1] > (most := SPARSE_TREE_COLUMNS if sparse.issparse(problem.X) else TREE_COLUMNS):
            pick = Pick(np.sort(np.argsort(-relevance(problem), kind="stable")[:most]), dense=False)
            problem = problem.mapped(pick)
        return Solution(pick.then(_fitted(self.estimator_for(problem), problem)))

    def estimator_for(self, problem: Problem) -> Any:
        rows, width = problem.X.shape
        trees_a_round = problem.n_classes if problem.n_classes > 2 else 1
        read = problem.X.nnz / rows if sparse.issparse(problem.X) else width
        column_share = float(np.clip(self.reach / np.sqrt(read + 1), 0.05, 0.8))
        affordable = TREE_BUDGET / (min(rows, 5000) * max(read, 1) * column_share * trees_a_round**2)
        rounds = int(np.clip(affordable, 25, self.rounds))
        return (LGBMRegressor if problem.is_regression else LGBMClassifier)(
            n_estimators=rounds,
            learning_rate=min(0.25, 12 / rounds),
            num_leaves=int(
                np.clip(min(rows / (40 if problem.is_regression else 100), np.sqrt(rows) / 2), 4, 127).clip(
                    max=self.leaves
                )
            ),
            min_child_samples=int(np.clip(rows / 10, 2, 10)),
            colsample_bytree=column_share,
            subsample=0.8 if rows >= 50 else 1.0,
            subsample_freq=1,
            reg_lambda=2.0,
            max_bin=255 if width <= 64 else 63,
            force_col_wise=True,
            deterministic=True,
            n_jobs=max(1, cpu_count() // 2) if rows >= THREADED_ROWS else 1,
            verbose=-1,
        )


@settings
class Residual(Estimator):
    """Trees fitted to what a linear model leaves. The line carries on beyond the source, where trees go flat."""

    penalty: float | None = None
    view: Step = IDENTITY

    def solve(self, problem: Problem) -> Solution:
        problem = _labelled_only(problem)
        line = Linear(penalty=self.penalty, view=self.view).solve(problem).target
        left = replace(
            problem,
            y=problem.y - line(problem.X)[:, 0],
            y_labelled=problem.y_labelled - line(problem.X_target[problem.labelled])[:, 0],
        )
        return Solution(Blend((line, Boosted().solve(left).target), np.ones(2)))


@settings
class Rooted(Estimator):
    """Fit a root of a positive, skewed label, on which effects that multiply come closer to adding."""

    learner: Estimator

    def solve(self, problem: Problem) -> Solution:
        root = Power(LABEL_POWER)
        rooted = replace(problem, y=root(problem.y), y_labelled=root(problem.y_labelled))
        return Solution(self.learner.solve(rooted).target.then(Power(1 / LABEL_POWER)))


@settings
class Committee(Estimator):
    """A fixed blend of learners."""

    learners: tuple[Estimator, ...]
    weights: Any

    def solve(self, problem: Problem) -> Solution:
        return Solution(Blend(tuple(learner.solve(problem).target for learner in self.learners), self.weights))


def learners_for(problem: Problem) -> dict[str, Estimator]:
    """Learners by name, slowest first. Their views are fitted to this problem's rows."""
    scaled: Step = standardizer(problem.X, problem.X_target)
    rows, width = problem.X.shape
    if problem.is_regression:
        firm = 0.1 * rows / width
        found: dict[str, Estimator] = {
            "boosted trees": Boosted(),
            "linear with trees": Residual(view=scaled),
            "linear": Linear(view=scaled),
        }
        if problem.y.min() >= 0 and np.ptp(problem.y) > 0 and stats.skew(problem.y) > SKEWED:
            found |= {f"{name} on the label's root": Rooted(learner=learner) for name, learner in found.items()}
            found["firm linear with trees on the label's root"] = Rooted(learner=Residual(penalty=firm, view=scaled))
        return found
    if not sparse.issparse(problem.X):
        # Beyond the source's range a linear model grows sure with nothing to go on.
        mean, variance = moments(problem.X)
        scaled = Clip(
            np.minimum(np.quantile(problem.X, 0.001, axis=0), mean - 3 * variance**0.5),
            np.maximum(np.quantile(problem.X, 0.999, axis=0), mean + 3 * variance**0.5),
        ).then(scaled)
    found = {}
    if 25 * problem.n_classes <= MOST_TREES:
        # Trees that each see few columns come to lean on many, and so lose less when one shifts.
        found["boosted trees"] = Boosted(reach=2.5)
        if problem.n_classes == 2:
            found["shallow trees"] = Boosted(leaves=3, reach=2.5)
    if sparse.issparse(problem.X) or breadth(problem) >= BREADTH[0]:
        found["linear on roots"] = Linear(penalty=0.05, view=ROOT)
    return found | {
        "linear": Linear(penalty=1 / width, view=scaled),
        "firm linear": Linear(penalty=min(5.0, 50 / width), view=scaled),
    }


def _labelled_only(problem: Problem) -> Problem:
    return problem.with_target_rows(problem.labelled)
