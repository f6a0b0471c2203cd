"""What a task must say about its files, so that one command serves every task."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from acclimate.core.errors import InputError, listed
from acclimate.io.table import Reading

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class Layout:
    """What the user said about how to read a file."""

    #: A table's own names for the task's columns.
    columns: Mapping[str, str] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)


@dataclass(frozen=True, kw_only=True)
class Examples:
    """One file or folder, read."""

    path: Path
    X: Any
    #: A label an example, or None for an example that has none.
    y: Sequence[Any]
    notes: list[str] = field(default_factory=list)
    #: Whatever else the task needs to write predictions, such as the rows as typed.
    origin: Any = None

    @property
    def labelled(self) -> list[int]:
        return [at for at, label in enumerate(self.y) if label is not None]


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """The arguments of `fit`, and the target's examples whose labels are kept from it for scoring."""

    X: Any
    y: Any
    target: dict[str, Any]
    scored: Sequence[int] = ()
    notes: Sequence[str] = ()
    #: Gives the scores from the fitted model, in place of `TaskFiles.scores`: for a task that must fit again to score.
    judge: Callable[[Any], dict[str, float]] | None = None


class TaskFiles:
    #: The task's columns, which `--column` may rename. `--label` renames the one that `label` names.
    columns: ClassVar[Sequence[str]] = ()
    label: ClassVar[str | None] = None
    #: The files of predictions that `fit` writes, and what each holds. A name with no suffix is a folder.
    results: ClassVar[Mapping[str, str]]
    #: What an example is called.
    unit: ClassVar[str] = "row"
    #: What to do to get scores, where a label on every target example is not the way.
    how_to_measure: ClassVar[str | None] = None
    #: What is said of a source that has no labels.
    unlabelled: ClassVar[str] = "holds no labels, and a source needs them."

    def read(self, path: Path, layout: Layout) -> Examples:
        """Labels are optional. Those that are there are checked."""
        raise NotImplementedError

    def predicted(self, model: Any, X: Any) -> Any:
        """What `write`, `pictures` and `scores` are given as predictions."""
        return model.predict(X)

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        """`path` has the suffix of one of `results`, which says which of them to write."""
        raise NotImplementedError

    def pictures(self, examples: Examples, predictions: Any, model: Any) -> Iterator[tuple[str, "Image"]]:
        """For visual tasks: each example's name, and its prediction drawn on it. Only the first few are asked for."""
        return iter(())

    def scores(self, examples: Examples, scored: Sequence[int], predictions: Any, model: Any) -> dict[str, float]:
        """The metrics of the predictions of all `examples`, on those of them that are `scored`."""
        return model.metrics(take(examples.X, scored), take(examples.y, scored), take(predictions, scored))

    def settled(self, source: Path, layout: Layout) -> Layout:
        """The layout with whatever the first source decides for every other file, such as its columns' names."""
        return layout

    def examples(self, path: Path, layout: Layout) -> Examples:
        if unknown := [name for name in layout.columns if name not in self.columns]:
            known = f"Its columns are {listed(self.columns, 20)}" if self.columns else "It reads none by name"
            raise InputError(f"This task has no column {unknown[0]!r}. {known}.")
        examples = self.read(path, layout)
        if not len(examples.y):
            raise InputError(f"{path} holds no {self.unit}s.")
        return examples

    def labellable(self, examples: Examples) -> int:
        """How many of them could have a label. A blank line, say, cannot."""
        return len(examples.y)

    def check_labelled(self, sources: Sequence[Examples]) -> None:
        if bare := [source.path for source in sources if not source.labelled]:
            raise InputError(f"{bare[0]} {self.unlabelled}")

    def lesson(self, sources: Sequence[Examples], target: Examples, *, learn_all: bool) -> Lesson:
        """Some target labels are learned from. A label on every example is for scoring, unless `learn_all`."""
        self.check_labelled(sources)
        X, y = joined([source.X for source in sources]), joined([source.y for source in sources])
        labelled = target.labelled
        if labelled and len(labelled) == self.labellable(target) and not learn_all:
            note = f"Every target {self.unit} has a label, so none was learned from: they give the true scores."
            return Lesson(X=X, y=y, target={"X_target": target.X}, scored=labelled, notes=[note])
        given = {"X_target": target.X, "y_target": target.y if labelled else None}
        notes = [f"The labels of {len(labelled):,} of the target's {self.unit}s were learned from."] * bool(labelled)
        return Lesson(X=X, y=y, target=given, notes=notes)


def take(examples: Any, positions: Sequence[int]) -> Any:
    """Those rows of a table, or those items of any other sequence."""
    return examples.iloc[list(positions)] if hasattr(examples, "iloc") else [examples[at] for at in positions]


def joined(parts: Sequence[Any]) -> Any:
    """Tables end to end, or other sequences as one list."""
    if not hasattr(parts[0], "iloc"):
        return [item for part in parts for item in part]
    return pd.concat(parts, ignore_index=True)
