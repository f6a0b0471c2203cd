"""A job's target files as one set of rows, and what becomes of their labels."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from acclimate.auto.phrases import counted
from acclimate.core.errors import InputError
from acclimate.core.types import Array
from acclimate.io.domains import Source, Target
from acclimate.io.folders import ImageFolder
from acclimate.io.pooled import domains_of, index_of, stacked, stacked_values
from acclimate.io.table import BLOCK_CELLS, Block
from acclimate.io.to_label import merged_labels


class TargetRows:
    def __init__(
        self,
        source: Source,
        targets: Sequence[Target],
        names: Sequence[str],
        given: Mapping[int, object],
        *,
        learn_all: bool,
    ) -> None:
        """`given` are labels from beside the files. Without `learn_all`, a fully labelled file's own only score."""
        self.targets = targets
        self.X, self.domains = stacked([target.X for target in targets], "target"), domains_of(targets, names)
        self.index = index_of(targets)
        self.spans = [
            slice(*ends) for ends in pairwise(np.cumsum([0, *(len(target.y) for target in targets)]).tolist())
        ]
        self._has_folder = any(isinstance(target.file, ImageFolder) for target in targets)
        if learn_all and self._has_folder:
            raise InputError("A target's folder names are never learned from. Fill in to_label.csv instead.")
        own = [t.file.labels_like(source.y) if isinstance(t.file, ImageFolder) else t.y for t in targets]
        self.truth = stacked_values(own)
        held = np.concatenate([np.full(len(y), pd.notna(y).all() and not learn_all) for y in own])
        self._is_held_back = held.any()
        #: What fitting may see.
        self.learned = merged_labels(np.where(held, np.array(None), self.truth), given)
        #: The rows that give the true score.
        self.scored = held & pd.isna(self.learned)

    @cached_property
    def order(self) -> Array | slice:
        """The order in which fitting sees the rows. A folder's own would let its subfolders' names count."""
        if not self._has_folder:
            return slice(None)
        orders = [
            span.start + target.file.content_order() if isinstance(target.file, ImageFolder) else np.r_[span]
            for target, span in zip(self.targets, self.spans, strict=True)
        ]
        return np.concatenate(orders)

    @property
    def labelled(self) -> int:
        return int(pd.notna(self.learned).sum())

    @property
    def use_of_labels(self) -> str:
        return "learned" if self.labelled else "scored" if self.scored.any() else "none"

    def notes(self) -> list[str]:
        notes = []
        if self._is_held_back and self._has_folder:
            notes.append(
                "The target's subfolders name classes, so they give the true score. They were not learned from."
            )
        elif self._is_held_back:
            notes.append(
                "Every row of the target's file has a label, so none was learned from and they give the true score. "
                "To learn from them instead, pass --learn-target-labels."
            )
        if self.labelled:
            rows = counted(len(self.truth), "row")
            notes.append(f"The labels of {self.labelled:,} of the target's {rows} were learned from.")
        return notes

    def pieces(self, file: int) -> Iterator[tuple[Block | None, slice]]:
        """One file's rows a block at a time, with where they are among all."""
        target, span = self.targets[file], self.spans[file]
        if not target.blocks:
            size = 1 + BLOCK_CELLS // 64
            yield from ((None, slice(at, min(at + size, span.stop))) for at in range(span.start, span.stop, size))
        start = span.start
        for block in target.blocks:
            yield block, slice(start, start := start + len(block.lines))
