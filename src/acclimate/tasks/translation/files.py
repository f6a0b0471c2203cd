"""Parallel text: a table with a column a language, or files whose lines match, such as train.en and train.fr."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from acclimate.core.errors import InputError, listed
from acclimate.io.files import notes_on
from acclimate.io.results import PREDICTIONS
from acclimate.io.table import unnamed
from acclimate.io.text import encoding_of, lines_of
from acclimate.tasks.files import Examples, Layout, Lesson, TaskFiles, take
from acclimate.tasks.language import Place, checked_texts
from acclimate.tasks.tables import Sheet, write_rows
from acclimate.tasks.translation.metrics import translation_scores

TEXT, TRANSLATION = "text", "translation"
#: A code of two letters, perhaps with a region, that is no usual suffix of other files.
_LANGUAGE = r"(?!(?:gz|xz|pq|py|sh|md|db)\b)[a-z]{2}(?:[-_][A-Za-z]{2,4})?|src|tgt|trg|source|target"
_ENDING = r"(?:\.txt)?(?:\.gz|\.bz2|\.xz)?"
#: A column's name of this many words is a sentence, so the table has no header.
SENTENCE_WORDS = 4


@dataclass(frozen=True)
class Origin:
    place: Place
    sheet: Sheet | None = None


class TranslationFiles(TaskFiles):
    columns = (TEXT, TRANSLATION)
    label = TRANSLATION
    results = {  # noqa: RUF012
        PREDICTIONS: "the target's rows, with their translations",
        "translations.txt": "the translations alone, a line each",
    }
    unit = "sentence"

    def read(self, path: Path, layout: Layout) -> Examples:
        """`X` and `y` are series named after their columns or suffixes, which is how the languages are known."""
        texts, translations, origin = (_read_lines if _is_lines(path, layout) else _read_table)(path, layout)
        checked = checked_pairs(texts, translations, origin.place)
        X, y = (
            pd.Series(cells, name=given.name, dtype=object)
            for cells, given in zip(checked, (texts, translations), strict=True)
        )
        X.attrs["place"] = _Shared(origin.place)
        return Examples(path=path, X=X, y=y, origin=origin, notes=notes_on(origin.sheet.table) if origin.sheet else [])

    def settled(self, source: Path, layout: Layout) -> Layout:
        """The first source says which language is translated into which."""
        if _is_lines(source, layout):
            partner = _partner(source, layout)
            names = [_language_of(source, layout), partner and _language_of(partner, layout)]
        else:
            names = list(_column_names(Sheet.open(source, layout)))
        if names[1] is None and (wanted := layout.columns.get(TRANSLATION)):
            raise InputError(f"{source} has no translations under the name {wanted!r}.")
        return replace(layout, columns={role: name for role, name in zip(self.columns, names, strict=True) if name})

    def lesson(self, sources: Sequence[Examples], target: Examples, *, learn_all: bool) -> Lesson:
        """A blank line needs no translation, so it does not make the target partly translated."""
        lesson = super().lesson(sources, target, learn_all=learn_all)
        lesson.X.name, lesson.y.name = sources[0].X.name, sources[0].y.name
        if learn_all or len(target.labelled) < sum(bool(text.strip()) for text in target.X) or not target.labelled:
            return lesson
        note = "Every target sentence has a translation, so none was learned from: they give the true scores."
        return replace(lesson, target={"X_target": target.X}, scored=target.labelled, notes=[note])

    def scores(self, examples: Examples, scored: Sequence[int], predictions: Any, model: Any) -> dict[str, float]:
        scores = translation_scores(take(predictions, scored), list(take(examples.y, scored)))
        examples.notes.extend(f"{name} has sacreBLEU's signature {mark}." for name, (_, mark) in scores.items())
        return {name: score for name, (score, _) in scores.items()}

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        if path.suffix == ".txt":
            path.write_text("".join(" ".join(text.splitlines()) + "\n" for text in predictions), "utf-8", newline="")
        elif sheet := examples.origin.sheet:
            sheet.write_beside(path, {"prediction": predictions})
        else:
            write_rows(path, [examples.X.name or TEXT, "prediction"], zip(examples.X, predictions, strict=True))


@dataclass(frozen=True)
class _Shared:
    """pandas copies a series' attributes deeply at each step, and this would copy the whole file."""

    place: Place

    def __deepcopy__(self, memo: object) -> "_Shared":
        return self

    def __call__(self, at: int) -> str:
        return self.place(at)


def checked_pairs(texts: Any, translations: Any, place: Place) -> tuple[list[str], list[str | None]]:
    """The sentences, and each one's translation or None."""
    sentences = checked_texts(texts, place, "sentence", may_be_empty=True)
    given = checked_texts(translations, place, "translation", may_be_empty=True)
    for at, (sentence, translation) in enumerate(zip(sentences, given, strict=True)):
        if translation.strip() and not sentence.strip():
            raise InputError(f"{place(at)}: there is a translation, but no sentence. Are the two sides out of step?")
    return sentences, [translation.strip() or None for translation in given]


def _read_table(path: Path, layout: Layout) -> tuple[pd.Series, pd.Series, Origin]:
    sheet = Sheet.open(path, layout)
    text, translation = _column_names(sheet)
    named = replace(sheet, layout=replace(layout, columns={TEXT: text, TRANSLATION: translation or "\0"}))
    frame = named.frame({TEXT: "text", TRANSLATION: "text"}, optional=[TRANSLATION])
    return frame[TEXT].rename(text), frame[TRANSLATION].rename(translation), Origin(sheet.place, sheet)


def _column_names(sheet: Sheet) -> tuple[str, str | None]:
    """Those that the user named. Else the first two, leaving out a column of ids."""
    table, given = sheet.table, sheet.layout.columns
    if sheet.layout.reading.header is None and all(len(name.split()) >= SENTENCE_WORDS for name in table.header):
        raise InputError(
            f"{table.path} seems to have no header. Pass --no-header, or --header if its first row is one."
        )
    found = {role: table.columns[at] for role in (TEXT, TRANSLATION) if (at := sheet.position(role)) is not None}
    ids = {"id", "index", *[unnamed(0)] * table.has_header}
    others = [name for name in table.columns if name not in found.values() and name.casefold() not in ids]
    # A table with a single column of text holds what is to be translated, whatever its name.
    is_alone = len(others) == 1 and not found
    unsaid = [role for role in (TEXT, TRANSLATION) if role not in found and (role not in given or is_alone)]
    if len(others) > len(unsaid) > 0:
        raise InputError(
            f"{table.path} has the columns {listed(table.columns, 30)}. Name the two languages' columns with "
            "--column text=NAME --column translation=NAME."
        )
    found |= zip(unsaid, others, strict=False)
    return found.get(TEXT, given.get(TEXT, TEXT)), found.get(TRANSLATION)


def _split_name(path: Path, layout: Layout) -> re.Match[str] | None:
    """The stem, the language and the ending of a name such as train.en or train.en.txt."""
    languages = "|".join([_LANGUAGE, *map(re.escape, layout.columns.values())])
    return re.fullmatch(rf"(.+)\.({languages})({_ENDING})", path.name)


def _language_of(path: Path, layout: Layout) -> str | None:
    return name[2] if (name := _split_name(path, layout)) else None


def _is_lines(path: Path, layout: Layout) -> bool:
    """A .txt file is a table only if its first line has a tab."""
    if not path.is_file() or layout.reading.separator:
        return False
    if _split_name(path, layout):
        return True
    is_text = re.fullmatch(rf".+\.txt{_ENDING}|[^.]+", path.name, re.IGNORECASE)
    return bool(is_text) and "\t" not in next(lines_of(path, encoding_of(path, layout.reading.encoding)), "")


def _partner(path: Path, layout: Layout) -> Path | None:
    """The file of the same name in the other language."""
    if not (own := _split_name(path, layout)):
        return None
    if own[2] == layout.columns.get(TRANSLATION):
        raise InputError(f"{path} is in the language of the translations. Give the file that is to be translated.")
    names = (_split_name(other, layout) for other in sorted(path.parent.iterdir()) if other.is_file())
    others = {name[2]: name[0] for name in names if name and (name[1], name[3]) == (own[1], own[3])}
    del others[own[2]]
    if len(others) > 1 and TRANSLATION not in layout.columns:
        raise InputError(
            f"Beside {path} lie {listed(list(others.values()))}. Say which holds its translations, as in "
            f"--column translation={next(iter(others))}."
        )
    name = others.get(layout.columns.get(TRANSLATION) or next(iter(others), ""))
    return path.with_name(name) if name else None


def _read_lines(path: Path, layout: Layout) -> tuple[pd.Series, pd.Series, Origin]:
    def lines(file: Path) -> pd.Series:
        found = list(lines_of(file, encoding_of(file, layout.reading.encoding)))
        return pd.Series(found, name=_language_of(file, layout), dtype=object)

    texts, origin = lines(path), Origin(lambda at: f"{path}, line {at + 1}")
    if not (partner := _partner(path, layout)):
        return texts, pd.Series([None] * len(texts)), origin
    translations = lines(partner)
    # Blank lines at the end of either file put nothing out of step.
    beyond = [*texts[len(translations) :], *translations[len(texts) :]]
    if any(map(str.strip, beyond)):
        raise InputError(f"{path} has {len(texts):,} lines, but {partner} has {len(translations):,}. They must match.")
    return texts, translations.reindex(texts.index), origin
