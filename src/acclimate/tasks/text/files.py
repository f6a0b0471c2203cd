"""Tables with a text and a label."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from acclimate.core.errors import InputError, listed
from acclimate.encode.words import FEWEST_WORDS, SENTENCE_WORDS, as_texts, mean_words
from acclimate.io.kinds import sample_cells
from acclimate.tasks.checks import Place, checked_texts
from acclimate.tasks.class_files import ClassFiles, LabelledSheet
from acclimate.tasks.files import Examples, Layout
from acclimate.tasks.tables import Sheet

#: These settle the choice among several columns that could be the label.
LABEL_NAMES = ("class", "sentiment", "polarity", "target", "y")


def obvious_text(samples: Mapping[str, Any]) -> str | None:
    """The only column, or the only one with several words a cell."""
    wordy = [name for name, cells in samples.items() if mean_words(as_texts(cells)) >= FEWEST_WORDS]
    found = wordy or list(samples)
    return found[0] if len(found) == 1 else None


def obvious_label(samples: Mapping[str, Any]) -> str | None:
    """The only column whose values recur, or the only such one with a label's usual name."""
    found = [name for name, cells in samples.items() if 2 <= len(set(as_texts(cells)) - {""}) <= len(cells) / 2]
    found = [name for name in found if name.casefold() in LABEL_NAMES] or found
    return found[0] if len(found) == 1 else None


def texts_of(X: Any, name: str, place: Place) -> list[str]:
    """A sequence of texts, or a DataFrame's column of them. A gap is an empty text."""
    if isinstance(X, pd.DataFrame):
        columns = {str(column).strip().casefold(): cells for column, cells in X.items()}
        column = "text" if "text" in columns else obvious_text({key: cells[:1000] for key, cells in columns.items()})
        if column is None:
            raise InputError(f"{name} has no column that is clearly the text. Pass one of {listed(list(X), 30)} alone.")
        X = columns[column]
    return as_texts(checked_texts(X, place, may_be_empty=True))


class TextFiles(ClassFiles):
    columns = ("text", "label")
    label = "label"

    def settled(self, source: Path, layout: Layout) -> Layout:
        """The other files' columns are then known by the source's names: a target's id is never taken for its label."""
        sheet = Sheet.open(source, layout)
        for role, name in layout.columns.items():
            sheet.table.column_named(name, "--label" if role == "label" else "--column")
        found = {role: sheet.table.columns[at] for role, at in self._positions(sheet).items()}
        return replace(layout, columns={**layout.columns, **found})

    def read(self, path: Path, layout: Layout) -> Examples:
        sheet = Sheet.open(path, layout)
        positions = self._positions(sheet)
        name = sheet.table.columns[positions["text"]]
        if layout.reading.header is None and mean_words([name]) >= SENTENCE_WORDS:
            raise InputError(f"The first row of {path} reads like a text. Pass --no-header, or --header if it is one.")
        for role, at in positions.items():
            if (name := sheet.table.columns[at]).casefold() != role or sheet.position(role) != at:
                sheet.table.note(f"The column {name!r} is read as the {role}.")
        named = replace(sheet, layout=replace(layout, columns={"text": sheet.table.columns[positions["text"]]}))
        texts = texts_of(named.frame({"text": "text"})["text"], str(path), sheet.place)
        if not any(texts):
            raise InputError(f"{path} has no text in its column {named.layout.columns['text']!r}.")
        if empty := texts.count(""):
            sheet.table.note(f"{path} has no text in {empty:,} of its rows.")
        return LabelledSheet(sheet, positions.get("label")).examples(texts)

    def _positions(self, sheet: Sheet) -> dict[str, int]:
        """By the name given, or else by the role's own. Only a role that was given no name is looked for."""
        table, given = sheet.table, sheet.layout.columns
        found = {role: at for role in self.columns if (at := sheet.position(role)) is not None}
        found = table.positions(["text"]) | found
        if found.get("label", -1) == found.get("text"):
            raise InputError(f"One column of {table.path} cannot be both the text and the label.")
        if len(table.columns) == 1:
            return {"text": 0}
        for role, obvious in (("text", obvious_text), ("label", obvious_label)):
            if role not in found and role not in given:
                cells = sample_cells(sheet.blocks, [at for at in range(len(table.columns)) if at not in found.values()])
                if chosen := obvious({table.columns[at]: sample for at, sample in cells.items()}):
                    found[role] = table.columns.index(chosen)
        if "text" not in found:
            lacking = repr(given["text"]) if "text" in given else "that is clearly the text"
            raise InputError(
                f"{table.path} has no column {lacking}. It has {listed(table.columns, 30)}: "
                "name the right one with --column text=NAME."
            )
        return found
