"""Tables of users, items and ratings."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from acclimate.core.errors import InputError
from acclimate.core.types import ColumnKind
from acclimate.io.delimited import TextBlock
from acclimate.io.results import PREDICTIONS
from acclimate.io.table import unnamed
from acclimate.io.text import lines_of
from acclimate.tasks.files import Examples, Layout, Lesson, TaskFiles, joined
from acclimate.tasks.recommendation.metrics import held_out_scores
from acclimate.tasks.recommendation.ratings import NAMES, Domains, exact, ids_of, intervals
from acclimate.tasks.recommendation.validation import FEWEST, FOLDS, cold_shares, fold_numbers
from acclimate.tasks.tables import Sheet, write_rows

RECOMMENDATIONS = "recommendations.csv"
KINDS: dict[str, ColumnKind] = {
    "user": "category",
    "item": "category",
    "rating": "number",
    "low": "number",
    "high": "number",
}
SYNONYMS = {**NAMES, "rating": ("stars", "score")}
#: The first line of MovieLens' u.data or ratings.dat, which have no header, after any byte-order mark.
MOVIELENS = re.compile(r"[^ -~]*\d+(::|\t)\d+\1[\d.]*\1\d*\s*")
DIGITS = 6
#: Every method and seed is scored on the same ratings.
HELD_OUT_SEED = 1


class RatingFiles(TaskFiles):
    columns = tuple(KINDS)
    label = "rating"
    how_to_measure = f"give a target of {FEWEST * FOLDS} ratings or more, without --learn-target-labels"
    unlabelled = (
        "holds no ratings, and a source needs them. Name their column with --label, "
        "or give a click or a purchase the rating 1."
    )
    results: ClassVar = {
        PREDICTIONS: "the target's rows, each with a predicted rating",
        RECOMMENDATIONS: "each user's best items among those not rated",
    }

    def read(self, path: Path, layout: Layout) -> Examples:
        """`y` holds a rating a row, or both ends of each if any is an interval. NaN stands for none."""
        sheet = _open(path, layout)
        frame = sheet.frame(KINDS, optional=("rating", "low", "high"), synonyms=SYNONYMS)
        for side in NAMES:
            codes, ids = ids_of(frame, side, sheet.place)
            # Whole numbers that passed through a column of floats.
            if all(re.fullmatch(r"\d+\.0", text) for text in ids):
                frame[side] = np.array([text[:-2] for text in ids], dtype=object)[codes]
        ends = np.column_stack([frame["rating"].fillna(frame[end]) for end in ("low", "high")])
        low, high = intervals(ends, sheet.place)
        y: Any = np.column_stack([low, high]) if (low < high).any() else low
        return RatedExamples(path=path, X=frame[list(NAMES)], y=y, notes=sheet.notes, origin=sheet)

    def lesson(self, sources: Sequence[Examples], target: Examples, *, learn_all: bool) -> Lesson:
        """Every target rating is learned from. Unless `learn_all`, a second fit without some of them is scored."""
        sheets = [examples.origin for examples in (*sources, target)]
        for role, name in target.origin.layout.columns.items():
            if all(sheet.position(role) is None for sheet in sheets):
                raise InputError(f"No file has the column {name!r} that was named as {role}.")
        self.check_labelled(sources)
        X = joined([source.X for source in sources])
        y = np.vstack([np.column_stack(intervals(source.y, source.origin.place)) for source in sources])
        ratings = exact(target.y, target.origin.place)
        lesson = Lesson(X=X, y=y, target={"X_target": target.X, "y_target": ratings})
        if not target.labelled and len(target.origin.table.columns) > len(NAMES):
            note = f"No ratings were found in {target.path.name}. If it has some, head their column as in the source."
            return replace(lesson, notes=[note])
        if learn_all or len(target.labelled) < FEWEST * FOLDS:
            return lesson
        held, is_new = _held_out(X, y, target.X, ratings)
        if not 0 < held.sum() < len(target.labelled):
            return lesson
        note = (
            f"The model learned from all {len(target.labelled):,} of the target's ratings. The scores are those of "
            f"a second fit, which never saw {held.sum():,} of them."
        )
        judge = partial(held_out_scores, X=X[is_new], y=y[is_new], X_target=target.X, y_target=ratings, held=held)
        return replace(lesson, scored=np.flatnonzero(held).tolist(), notes=[note], judge=judge)

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        """Lists if the file's name starts with "recommend", and otherwise ratings."""
        for side, name in enumerate(NAMES):
            if unknown := int(np.sum(model.built.numbers(examples.X, side, "X") < 0)):
                note = (
                    f"The model does not know the {name} in {unknown:,} of the rows, and took each for an average one."
                )
                examples.notes.append(note)
        if not path.name.lower().startswith("recommend"):
            examples.origin.write_beside(path, {"prediction": _figures(predictions)})
            return
        lists = model.recommend(examples.X["user"], rated=examples.X.iloc[examples.labelled])
        columns = [*(lists[name].tolist() for name in lists.columns[:-1]), _figures(lists["prediction"])]
        write_rows(path, list(lists.columns), zip(*columns, strict=True))


class RatedExamples(Examples):
    @property
    def labelled(self) -> list[int]:
        return np.flatnonzero(~np.isnan(self.y).reshape(len(self.y), -1)[:, 0]).tolist()


def _figures(values: Any) -> list[str]:
    return [f"{value:.{DIGITS}g}" for value in values.tolist()]


def _open(path: Path, layout: Layout) -> Sheet:
    """A table with no header holds the user, the item and the rating, in that order."""
    form = None
    if path.is_file() and not layout.reading.header and not layout.reading.separator:
        form = MOVIELENS.fullmatch(next(lines_of(path, "latin_1"), ""))
    if form:
        layout = replace(layout, reading=replace(layout.reading, header=False, separator=form[1][0]))
    sheet = Sheet.open(path, layout)
    table, blocks = sheet.table, sheet.blocks
    if table.has_header:
        return sheet
    header = table.header
    if form and form[1] == "::":
        header = [unnamed(at) for at in range((len(header) + 1) // 2)]
        blocks = [
            replace(block, records=[record.replace("::", ":") for record in block.records])
            for block in blocks
            if isinstance(block, TextBlock)
        ]
    if not set(layout.columns.values()) & set(header):
        header, layout = [*list(KINDS)[:3], *header[3:]][: len(header)], replace(layout, columns={})
    return Sheet(replace(table, header=header, usual_decimal="." if form else table.usual_decimal), blocks, layout)


def _held_out(X: pd.DataFrame, y: Any, X_target: pd.DataFrame, ratings: Any) -> tuple[Any, Any]:
    """A fifth of the target's rated rows, as new as those to predict; and the source's rows that tell of none."""
    domains = Domains.of(X, y, X_target, ratings)
    target = domains.target
    keys = target.keys[fold_numbers(target, cold_shares(target, domains.asked), HELD_OUT_SEED) == 0]
    in_target, in_source = np.split(np.isin(domains.row_keys, keys, kind="sort"), [len(X_target)])
    return in_target & ~np.isnan(ratings), ~in_source
