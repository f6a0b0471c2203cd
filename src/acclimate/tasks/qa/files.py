"""SQuAD's JSON, or a table of questions, contexts and answers."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from acclimate.core.errors import InputError
from acclimate.core.types import ColumnKind
from acclimate.io.files import notes_on
from acclimate.io.results import PREDICTIONS
from acclimate.tasks.files import Examples, Layout, Lesson, TaskFiles
from acclimate.tasks.language import Place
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
    results = {  # noqa: RUF012
        PREDICTIONS: "the target's rows, with their answers",
        "predictions.json": "each question's id and its answer, as SQuAD's scorer reads them",
    }
    unit = "example"

    def read(self, path: Path, layout: Layout) -> Examples:
        """`X` has the columns id, question and context. A passage alone has an empty question."""
        sheet = None if path.suffix.lower() == ".json" else Sheet.open(path, layout)
        rows, labels, place = _table_rows(sheet) if sheet else _squad_rows(path)
        examples = checked_examples(rows, labels, place)
        X = pd.DataFrame([(each.question, each.context) for each in examples], columns=["question", "context"])
        X.insert(0, "id", _distinct_ids(rows, X, place))
        notes = notes_on(sheet.table) if sheet else []
        return Examples(path=path, X=X, y=[each.answers for each in examples], origin=sheet, notes=notes)

    def lesson(self, sources: Sequence[Examples], target: Examples, *, learn_all: bool) -> Lesson:
        """A passage alone needs no answer, so it does not make the target partly answered."""
        lesson = super().lesson(sources, target, learn_all=learn_all)
        if learn_all or not 0 < len(target.labelled) == (target.X["question"] != "").sum():
            return lesson
        note = "Every target question has an answer, so none was learned from: they give the true scores."
        return replace(lesson, target={"X_target": target.X}, scored=target.labelled, notes=[note])

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        X = examples.X
        if path.suffix == ".json":
            answers = {name: text for name, asked, text in zip(X.id, X.question, predictions, strict=True) if asked}
            path.write_text(json.dumps(answers, indent=1) + "\n", encoding="utf-8")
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
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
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
