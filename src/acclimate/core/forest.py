"""Boosted trees run on many rows at once.

A row that walks a tree meets an unpredictable branch at every node. Here a set of rows is a string of bits instead:
the rows that pass a test are found once for all trees, and those that reach a child are its parent's AND its test's.
The cost grows with the number of nodes, not with their depth, but one operation serves hundreds of rows.
"""

import re
from dataclasses import dataclass
from itertools import cycle
from typing import Self

import numpy as np

from acclimate.core.errors import ModelFileError
from acclimate.core.types import Array

#: Rows, leaves and tests that are taken together, so that their bits stay in cache.
BLOCK_ROWS, GROUP_LEAVES, LONE_TESTS = 8192, 2048, 16
#: A leaf's number must fit a byte. Walking is quicker for larger trees anyway.
MOST_LEAVES = 256
#: LightGBM's codes for `x <= threshold`, where only NaN, if anything, counts as missing.
_PLAIN_TESTS = (0, 2, 8, 10)
_OBJECTIVE = re.compile(r"^objective=(regression|binary(?= sigmoid:1$)|multiclass(?= ))(?: \w+:\d+)?$", re.MULTILINE)


@dataclass(frozen=True)
class _Group:
    """Some trees' nodes as a table's rows: an empty row, the roots, then each level's left and right children."""

    #: For each level, the rows of its nodes that have children, and the numbers of their tests.
    levels: list[tuple[Array, Array]]
    #: The row of each leaf, by leaf and tree.
    leaves: Array
    #: By tree and leaf.
    values: Array

    @classmethod
    def of(cls, children: Array, tests: Array, values: Array, sizes: Array) -> Self:
        """From arrays by tree and node. A negative child is a leaf, and `sizes` counts each tree's leaves."""
        leaves, levels = np.zeros(values.shape[::-1], dtype=np.intp), []
        trees, nodes, start = np.arange(len(sizes)), np.where(sizes > 1, 0, -1), 1
        while len(nodes):
            rows, inner = np.arange(start, start := start + len(nodes)), nodes >= 0
            if start > 1 + 2 * values.size:
                raise ModelFileError("The model is damaged: one of its trees has a loop.")
            leaves[~nodes[~inner], trees[~inner]] = rows[~inner]
            trees, nodes = trees[inner], nodes[inner]
            levels.append((rows[inner], tests[trees, nodes]))
            trees, nodes = np.tile(trees, 2), children[:, trees, nodes].ravel()
        return cls(levels[:-1], leaves, values)

    def leaf_numbers(self, passing: Array) -> Array:
        """Where each row ends up, by tree and row, given the rows that pass each test."""
        trees, width = self.values.shape
        reaching = np.empty((1 + 2 * self.values.size, passing.shape[1]), dtype=passing.dtype)
        reaching[0], reaching[1 : (end := 1 + trees)] = 0, ~np.uint64(0)
        for parents, tests in self.levels:
            start, end = end, end + 2 * len(parents)
            left, right = reaching[start : end - len(parents)], reaching[end - len(parents) : end]
            # Any mode but the default writes straight into `out`.
            reaching[:start].take(parents, axis=0, out=right, mode="clip")
            passing.take(tests, axis=0, out=left, mode="clip")
            left &= right
            right ^= left
        # A row is in one leaf, so whether it is in the upper half of them is the first bit of that leaf's number.
        leaves, numbers = reaching.take(self.leaves, axis=0), np.zeros((trees, 64 * passing.shape[1]), dtype=np.uint8)
        for bit in reversed(range((width - 1).bit_length())):
            leaves, upper = leaves[: 2**bit], leaves[2**bit :]
            leaves[: len(upper)] |= upper
            numbers += numbers
            numbers |= np.unpackbits(np.bitwise_or.reduce(upper, axis=0).view(np.uint8), axis=1)
        return numbers


@dataclass(frozen=True)
class Forest:
    #: "regression", "binary" or "multiclass".
    objective: str
    outputs: int
    #: Each test's column and threshold, in order of both.
    columns: Array
    thresholds: Array
    groups: list[_Group]

    @classmethod
    def read(cls, text: str) -> Self | None:
        """From a sound model in LightGBM's text format. None if it has more than plain tests and constant leaves."""
        head, _, body = text.partition("\nTree=")
        objective, sizes = _OBJECTIVE.search(head), _numbers(body, "num_leaves", int)
        if not (objective and 1 < sizes.max(initial=0) <= MOST_LEAVES) or "average_output" in head:
            return None
        if (
            _numbers(body, "is_linear", int).any()
            or not np.isin(_numbers(body, "decision_type", int), _PLAIN_TESTS).all()
        ):
            return None
        outputs, width = int(_numbers(head, "num_tree_per_iteration", int)[0]), int(sizes.max())

        def by_tree(values: Array, counts: Array) -> Array:
            padded = np.zeros((len(sizes), width), dtype=values.dtype)
            padded[np.arange(width) < counts[:, None]] = values
            return padded

        # Complex numbers sort as pairs do.
        pairs = _numbers(body, "split_feature", int) + 1j * _numbers(body, "threshold", float)
        distinct, tests = np.unique(pairs, return_inverse=True)
        children = np.array([by_tree(_numbers(body, name, int), sizes - 1) for name in ("left_child", "right_child")])
        tests, values = by_tree(tests, sizes - 1), by_tree(_numbers(body, "leaf_value", float), sizes)
        size = outputs * max(1, min(GROUP_LEAVES // width, 64) // outputs)
        spans = (slice(start, start + size) for start in range(0, len(sizes), size))
        return cls(
            objective[1],
            outputs,
            distinct.real.astype(int),
            distinct.imag.copy(),
            [_Group.of(children[:, span], tests[span], values[span], sizes[span]) for span in spans],
        )

    def scores(self, X: Array) -> Array:
        """The sum of the leaves' values for rows without NaN, before any link function. A column an output."""
        scores = np.zeros((self.outputs, len(X)))
        size = -(-len(X) // max(1, round(len(X) / BLOCK_ROWS)))
        for start in range(0, len(X), size):
            rows, own = X[start : start + size], scores[:, start : start + size]
            passing = self._passing(rows)
            for group in self.groups:
                for total, values, numbers in zip(cycle(own), group.values, group.leaf_numbers(passing)):
                    total += values.take(numbers[: len(rows)], mode="clip")
        return scores.T

    def _passing(self, rows: Array) -> Array:
        passing = np.zeros((len(self.columns), -(-len(rows) // 64)), dtype=np.uint64)
        packed = passing.view(np.uint8)[:, : -(-len(rows) // 8)]
        columns, starts, counts = np.unique(self.columns, return_index=True, return_counts=True)
        # Columns with one test, as a category's flags have, are too little work for a call each.
        lone = starts[counts == 1]
        for tests in np.array_split(lone, 1 + len(lone) // LONE_TESTS):
            packed[tests] = np.packbits(rows.T[self.columns[tests]] <= self.thresholds[tests, None], axis=1)
        for position, start, count in np.column_stack([columns, starts, counts])[counts > 1].tolist():
            column, span = np.ascontiguousarray(rows[:, position], np.float64), slice(start, start + count)
            packed[span] = np.packbits(column <= self.thresholds[span, None], axis=1)
        return passing


def _numbers(text: str, field: str, dtype: type) -> Array:
    """A field's values, for one tree after another."""
    return np.array(" ".join(re.findall(rf"\n{field}=(.*)", text)).split(), dtype=dtype)
