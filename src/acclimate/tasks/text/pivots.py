"""Pivot terms, and the linear predictors that tie the other terms to them."""

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from acclimate.core.parallel import in_parallel
from acclimate.core.types import Array, Matrix
from acclimate.encode.ngrams import NgramColumn
from acclimate.shallow.linalg import class_sums

#: A pivot is in more than this many texts of each domain.
PIVOT_TEXTS = 5
#: The penalty on a predictor's squared weights, for rows of length 1. Rare terms are shrunk, and common ones are not.
RIDGE = 10.0
#: Predictors are solved this many at a time, until their residuals have fallen to this share.
BLOCK, TOLERANCE, MOST_STEPS = 64, 0.03, 50


def texts_with_each_term(X: Matrix) -> Array:
    return np.bincount(X.indices, minlength=X.shape[1])


def label_information(X: Matrix, y: Array) -> Array:
    """The mutual information, in nats, of each term's presence with the label."""
    present, totals = class_sums((X > 0).astype(np.float64), y, np.ones(len(y)), y.max() + 1)
    joint = np.stack([present, totals[:, None] - present]) / len(y)
    terms, classes = joint.sum(axis=1), totals / len(y)
    return xlogy(joint, joint).sum(axis=(0, 1)) - xlogy(terms, terms).sum(axis=0) - xlogy(classes, classes).sum()


def choose_pivots(information: Array, source: Matrix, target: Matrix, count: int) -> Array:
    """The most telling of the terms that are common in both domains."""
    common = np.flatnonzero(np.minimum(texts_with_each_term(source), texts_with_each_term(target)) > PIVOT_TEXTS)
    return common[np.argsort(-information[common], kind="stable")[:count]]


def words_in(terms: NgramColumn) -> Matrix:
    """Terms by words: the word that a term is, or the two that it joins."""
    words = len(terms.tokens)
    first, second = np.divmod(terms.pairs, max(words, 1))
    pairs = np.arange(words, terms.width)
    places = np.r_[:words, pairs, pairs], np.r_[:words, first, second]
    return sparse.csr_array((np.ones(len(places[0])), places), shape=(terms.width, words))


def pivot_predictors(X: Matrix, pivots: Array, words: Matrix) -> Array:
    """Terms by pivots: ridge regressions of each pivot's presence on the terms that share none of its `words`."""
    transposed = sparse.csr_array(X.T)

    def solve(block: Array) -> Array:
        present = (transposed[block] > 0).T.toarray(order="C").astype(X.dtype)
        return masked_ridge(X, transposed, present, (words @ words[block].T).toarray() == 0)

    blocks = [pivots[start : start + BLOCK] for start in range(0, len(pivots), BLOCK)]
    return np.hstack(in_parallel(solve, blocks, "Learning what goes with each pivot"))


def masked_ridge(X: Matrix, transposed: Matrix, Y: Array, seen: Array, tolerance: float = TOLERANCE) -> Array:
    """A regression, with an intercept, a column of `Y`, each on the features `seen` in its column.

    Conjugate gradients run on all columns at once, so a step reads the sparse matrix twice however many there are.
    """

    def correlations(outputs: Array) -> Array:
        return (transposed @ (outputs - outputs.mean(axis=0))) * seen

    def dots(first: Array, second: Array) -> Array:
        return np.einsum("ij,ij->j", first, second) + np.finfo(X.dtype).tiny

    residual = correlations(Y)
    weights, direction = np.zeros_like(residual), residual.copy()
    first = size = dots(residual, residual)
    for _ in range(MOST_STEPS):
        curved = correlations(X @ direction) + RIDGE * direction
        step = size / dots(direction, curved)
        weights += step * direction
        residual -= step * curved
        size, before = dots(residual, residual), size
        if size.sum() <= tolerance**2 * first.sum():
            break
        direction = residual + size / before * direction
    return weights
