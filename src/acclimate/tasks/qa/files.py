"""SQuAD's JSON, a table of questions, contexts and answers, or a text file with a passage a line."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from acclimate.core.errors import InputError
from acclimate.core.types import ColumnKind
from acclimate.io.results import PREDICTIONS
from acclimate.tasks.checks import Place
from acclimate.tasks.files import Examples, Layout, TaskFiles
from acclimate.tasks.plain_files import is_plain_text, read_json, read_lines, write_json
from acclimate.tasks.qa.examples import checked_examples
from acclimate.tasks.tables import Sheet, write_rows

KINDS: dict[str, ColumnKind] = {
    "id": "text",
    "question": "text",
    "context": "text",
    "answer": "text",
    "answer_start": "number",
    "is_impossible": "text",
}
SYNONYMS = {"context": ("passage", "paragraph", "text"), "answer": ("answer_text", "answers"), "id": ("question_id",)}
YES, NO = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0", "nan", "none")


class QAFiles(TaskFiles):
    columns = tuple(KINDS)
    label = "answer"
    results: ClassVar = {
        PREDICTIONS: "the target's rows, with their answers",
        "predictions.json": "each question's id and its answer, as SQuAD's scorer reads them",
    }
    unit = "example"

    def read(self, path: Path, layout: Layout) -> Examples:
        """`X` has the columns id, question and context. A passage alone has an empty question."""
        sheet = None
        if path.suffix.lower() == ".json":
            rows, labels, place = _squad_rows(path)
        elif is_plain_text(path, layout):
            rows = [{"id": None, "context": line} for line in read_lines(path, layout) if line.strip()]
            labels, place = [None] * len(rows), lambda at: f"{path}, passage {at + 1}"
        else:
            rows, labels, place = _table_rows(sheet := Sheet.open(path, layout))
        examples = checked_examples(rows, labels, place)
        X = pd.DataFrame([(each.question, each.context) for each in examples], columns=["question", "context"])
        X.insert(0, "id", _distinct_ids(rows, X, place))
        notes = sheet.notes if sheet else []
        if not any(X["question"]):
            advice = " If it has some, name their column with --column question=NAME." * bool(sheet)
            notes.append(f"{path.name} has no questions, so there is nothing in it to answer.{advice}")
        return Examples(path=path, X=X, y=[each.answers for each in examples], origin=sheet, notes=notes)

    def labellable(self, examples: Examples) -> int:
        return sum(map(bool, examples.X["question"]))

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        X = examples.X
        if path.suffix == ".json":
            answers = {name: text for name, asked, text in zip(X.id, X.question, predictions, strict=True) if asked}
            write_json(path, answers)
            return
        added = {"prediction": predictions, "prediction_start": [answer.start for answer in predictions]}
        if examples.origin:
            examples.origin.write_beside(path, added)
        else:
            write_rows(path, [*X.columns, *added], zip(X.id, X.question, X.context, *added.values(), strict=True))


def _distinct_ids(rows: list[dict[str, Any]], X: pd.DataFrame, place: Place) -> list[str]:
    """A row with no id has its number. Only equal questions may share one, or an answer would be lost."""
    ids = [str(at + 1 if pd.isna(row["id"]) is True else row["id"]).strip() for at, row in enumerate(rows)]
    first: dict[str, tuple[str, str]] = {}
    for at, (name, *asked) in enumerate(zip(ids, X.question, X.context, strict=True)):
        if asked[0] and list(first.setdefault(name, (asked[0], asked[1]))) != asked:
            raise InputError(f"{place(at)}: the id {name!r} is an earlier question's too. Each needs its own.")
    return ids


def _table_rows(sheet: Sheet) -> tuple[list[dict[str, Any]], list[Any], Place]:
    if len(sheet.table.columns) == 1 and "context" not in sheet.layout.columns and sheet.position("question") is None:
        sheet = replace(sheet, layout=replace(sheet.layout, columns={"context": sheet.table.columns[0]}))
    rows = sheet.frame(KINDS, optional=KINDS.keys() - {"context"}, synonyms=SYNONYMS).to_dict("records")
    labels = [
        _label(row["is_impossible"], None if pd.isna(row["answer"]) else row, sheet.place(at))
        for at, row in enumerate(rows)
    ]
    return rows, labels, sheet.place


def _label(impossible: Any, answers: Any, place: str) -> Any:
    """A question with no answers is unlabelled, unless it is marked as having none."""
    if (mark := str(impossible).strip().lower()) not in (*YES, *NO):
        raise InputError(f"{place}: is_impossible must be true or false, not {impossible!r}.")
    if mark in YES and answers:
        raise InputError(f"{place}: the question is marked is_impossible, and has an answer too.")
    return () if mark in YES else answers or None


def _squad_rows(path: Path) -> tuple[list[dict[str, Any]], list[Any], Place]:
    rows, labels, places = [], [], []
    for place, paragraph in _paragraphs(path):
        for number, asked in enumerate(_records(paragraph, "qas", place, needed=False) or [{}], 1):
            name = f", question {asked['id']!r}" if "id" in asked else f", question {number}" if asked else ""
            rows.append({"id": asked.get("id"), "question": asked.get("question"), "context": paragraph.get("context")})
            labels.append(_label(asked.get("is_impossible"), asked.get("answers"), place + name))
            places.append(place + name)
    return rows, labels, places.__getitem__


def _paragraphs(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    content = read_json(path)
    articles = _records(content if isinstance(content, dict) else {"data": content}, "data", str(path))
    for number, article in enumerate(articles, 1):
        place = f"{path}, article {number}"
        for count, paragraph in enumerate(_records(article, "paragraphs", place), 1):
            yield f"{place}, paragraph {count}", paragraph


def _records(holder: dict[str, Any], key: str, place: str, *, needed: bool = True) -> list[dict[str, Any]]:
    if (records := holder.get(key)) is None and not needed:
        return []
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise InputError(f"{place} is not in SQuAD's format: it needs a list of objects under {key!r}.")
    return records
