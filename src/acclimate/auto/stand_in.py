"""Statistics of some rows, from which rows like them can be drawn where the real ones may not go.

The model is a mixture of Gaussians under each column's own distribution (a copula): a few clusters a class, which
share a covariance of low rank. Nothing in it is a statistic of fewer than MIN_GROUP rows.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from acclimate.auto.marginals import Marginals
from acclimate.core.problem import Problem
from acclimate.core.records import record
from acclimate.core.types import Array, Matrix
from acclimate.encode.columns import MIN_GROUP
from acclimate.encode.scaling import principal_projection
from acclimate.shallow.linalg import class_means
from acclimate.shallow.subclasses import subclasses_of

#: The rows that are summarised: this many cells, but between these numbers of rows.
CELLS, FEWEST_ROWS, MOST_ROWS = 6_000_000, 500, 8000
#: The most clusters, unless the classes alone are more; their fewest rows; and the directions that they are sought in.
CLUSTERS, CLUSTER_ROWS, CLUSTER_AXES = 160, 10, 16
#: The most factors, and the most numbers that they, or the clusters' means, may take.
FACTORS, STORED_CELLS = 64, 300_000
#: Of a sparse matrix's columns, those in use in this share of the rows are modelled like dense ones, up to this many.
COMMON_SHARE, COMMON_COLUMNS = 0.2, 2048
MATCHING_ROUNDS = 3
COMPARED_COLUMNS, COMPARED_USES = 500, 15


@record("rare_columns")
class RareColumns:
    """A sparse matrix's other columns: how many rows of a class use each, and with what mean value."""

    width: int
    #: The positions of the columns that are not rare.
    common: Array
    #: An entry for each class and column with MIN_GROUP uses. Class -1 pools the uses that no entry counts.
    classes: Array
    columns: Array
    counts: Array
    values: Array

    @classmethod
    def of(cls, X: Matrix, y: Array) -> "RareColumns":
        entries = sparse.coo_array(X)
        uses = np.bincount(entries.col, minlength=X.shape[1])
        common = np.argsort(-uses, kind="stable")[: np.clip((uses >= COMMON_SHARE * len(y)).sum(), 1, COMMON_COLUMNS)]
        rare = ~np.isin(entries.col, common)
        columns = entries.col[rare].astype(np.int64)
        keys = (y[entries.row[rare]] + 1) * X.shape[1] + columns
        _, entry, counts = np.unique(keys, return_inverse=True, return_counts=True)
        keys, entry, counts = np.unique(
            np.where(counts[entry] >= MIN_GROUP, keys, columns), return_inverse=True, return_counts=True
        )
        kept = counts >= MIN_GROUP
        classes, columns = np.divmod(keys[kept], X.shape[1])
        values = (np.bincount(entry, entries.data[rare]) / counts)[kept].astype(np.float32)
        return cls(
            X.shape[1],
            np.sort(common),
            (classes - 1).astype(np.int16),
            columns.astype(np.int32),
            counts[kept].astype(np.int32),
            values,
        )

    def around(self, common: Array, y: Array, rng: np.random.Generator) -> Matrix:
        """The whole matrix, given its common columns for rows that are sorted by class."""
        first = np.searchsorted(y, self.classes)
        size = np.where(self.classes < 0, len(y), np.searchsorted(y, self.classes, side="right")) - first
        entry = np.repeat(np.arange(len(size)), self.counts)
        # Each use falls in a stretch of its own of the class's rows, so that no two meet.
        use = np.arange(len(entry)) - (np.cumsum(self.counts) - self.counts)[entry]
        places = rng.integers(*((use + end) * size[entry] // self.counts[entry] for end in (0, 1)))
        rows = first[entry] + (places + rng.integers(size)[entry]) % size[entry]
        columns, values = self.columns[entry], self.values[entry]
        dense = sparse.coo_array(common)
        cells = np.append(dense.row, rows).astype(np.int32), np.append(self.common[dense.col], columns)
        return sparse.csr_array((np.append(dense.data, values), cells), shape=(len(y), self.width))


def lacks_structure(X: Matrix) -> bool:
    """Whether a stand-in is mostly of rare columns. Those are drawn one by one, so its rows form no true clusters."""
    return sparse.issparse(X) and X.nnz < COMMON_SHARE * X.shape[0] * X.shape[1]


def comparable(problem: Problem) -> Problem:
    """Dense columns in which a sparse stand-in is like real rows: the commonest, mostly as used or not used.

    Rare columns are those that the source happened to use, which any other rows use less.
    """
    if not sparse.issparse(problem.X):
        return problem
    uses = np.bincount(problem.X.indices, minlength=problem.X.shape[1])
    kept = np.argsort(-uses, kind="stable")[: np.clip(np.count_nonzero(uses >= COMPARED_USES), 1, COMPARED_COLUMNS)]
    X, X_target = (rows[:, kept].toarray() for rows in (problem.X, problem.X_target))
    X, X_target = (np.where(uses[kept] < 0.99 * len(X), np.sign(rows), rows) for rows in (X, X_target))
    return replace(problem, X=X, X_target=X_target)


@record("row_summary")
class RowSummary:
    #: The number of rows in all, of which a sample may have been summarised.
    rows: int
    #: For regression, the label is the last column.
    marginals: Marginals
    #: For each cluster: its class, its rows, their mean weight, and its mean on the marginals' normal scale.
    classes: Array
    sizes: Array
    weights: Array
    means: Array
    #: The covariance within clusters is `loadings' loadings + diag(noise ** 2)`.
    loadings: Array
    noise: Array
    rare: RareColumns | None

    @classmethod
    def of(cls, problem: Problem, detail: float = 1.0) -> "RowSummary | None":
        """Of the problem's source, or None if it is too small. Less `detail` takes fewer rows, clusters and factors."""
        rows, rng = len(problem.y), problem.rng()
        most = int(np.clip(detail * CELLS * rows / max(problem.X.size, 1), FEWEST_ROWS, detail * MOST_ROWS))
        problem = problem.sampled(most, problem.X_target.shape[0])
        y = np.zeros(len(problem.y), dtype=np.intp) if problem.is_regression else problem.y
        if not (kept := np.bincount(y)[y] >= MIN_GROUP).any():
            return None
        X, y, weight = problem.X[kept], y[kept], problem.weight[kept]
        rare = RareColumns.of(X, y) if sparse.issparse(X) else None
        X = X[:, rare.common].toarray() if rare else X
        columns = np.vstack([X.T, problem.y]) if problem.is_regression else np.ascontiguousarray(X.T)
        marginals = Marginals.of(columns.T)
        scores = np.ascontiguousarray(marginals.scores(columns).T)

        affordable = max(STORED_CELLS // len(columns), 1)
        points = principal_projection(scores[:: 1 + len(y) // 1000], scores[:0], CLUSTER_AXES, rng)(scores)
        each = int(min(detail * CLUSTERS, affordable) // len(np.unique(y)))
        cluster, classes = subclasses_of(points, y, each, CLUSTER_ROWS, rng)
        means, sizes = class_means(scores, cluster, np.ones(len(y)), len(classes))
        scores -= means.astype(np.float32)[cluster]
        # As many factors as rows would span those very rows.
        factors = int(max(min(detail * FACTORS, affordable, (len(y) - len(classes)) // MIN_GROUP), 1))
        axes = principal_projection(scores, scores[:0], factors, rng).weights
        loadings = (axes * (scores @ axes).std(axis=0)).T
        noise = np.sqrt(np.maximum(np.einsum("ij,ij->j", scores, scores) / len(y) - (loadings**2).sum(axis=0), 0))
        weights = np.bincount(cluster, weight) / sizes
        stored = means.astype(np.float16), loadings.astype(np.float16), noise.astype(np.float16)
        return cls(rows, marginals, classes, sizes.astype(np.int32), weights, *stored, rare)

    def drawn(self, like: Problem) -> tuple[Matrix, Array, Array]:
        """Rows, labels and weights. There are as many as were summarised, so that tests on them keep their meaning."""
        rng, cluster = like.rng(), np.repeat(np.arange(len(self.sizes)), self.sizes)
        starts, means = np.cumsum(self.sizes) - self.sizes, self.means.T.astype(np.float32)

        def cluster_means(columns: Array) -> Array:
            return (np.add.reduceat(columns, starts, axis=1) / self.sizes).astype(np.float32)

        factors = rng.standard_normal((len(self.loadings), len(cluster)), dtype=np.float32)
        factors = np.linalg.qr((factors - cluster_means(factors)[:, cluster]).T)[0].T * np.float32(len(cluster) ** 0.5)
        latent = rng.standard_normal((len(means), len(cluster)), dtype=np.float32)
        latent *= self.noise[:, None].astype(np.float32) + 1e-3
        loadings = self.loadings.T.astype(np.float32)
        ordered = np.array([self.marginals.sorted_values(column) for column in range(len(means))])
        wanted, scores = self.marginals.scores(ordered), latent
        # Ties in a column blur both the clusters' differences and its correlations, which a few corrections restore.
        for _ in range(MATCHING_ROUNDS + 1):
            latent = latent + (means - cluster_means(scores))[:, cluster]
            latent += (loadings - scores @ factors.T / len(cluster)) @ factors
            order = latent.argsort(axis=1)
            np.put_along_axis(scores, order, wanted, axis=1)
        columns = np.empty_like(ordered)
        np.put_along_axis(columns, order, ordered, axis=1)
        X, y = (columns[:-1].T, columns[-1]) if like.is_regression else (columns.T, self.classes[cluster])
        X = self.rare.around(X, self.classes[cluster], rng) if self.rare else np.ascontiguousarray(X)
        shuffled, weight = rng.permutation(len(y)), self.weights[cluster]
        return X[shuffled].astype(like.X_target.dtype), y[shuffled], weight[shuffled] / weight.mean()
