"""Parallel text: a table with a column a language, or files whose lines match, such as train.en and train.fr."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from acclimate.core.errors import InputError, listed
from acclimate.io.results import PREDICTIONS
from acclimate.io.table import unnamed
from acclimate.tasks.files import Examples, Layout, Lesson, TaskFiles
from acclimate.tasks.plain_files import PACKED, is_plain_text, read_lines
from acclimate.tasks.tables import Sheet, write_rows
from acclimate.tasks.translation.corpus import checked_pairs
from acclimate.tasks.translation.metrics import signatures

TEXT, TRANSLATION = "text", "translation"
#: A code of two letters, perhaps with a region, that is no usual suffix of other files.
_LANGUAGE = r"(?!(?:gz|xz|pq|py|sh|md|db)\b)[a-z]{2}(?:[-_][A-Za-z]{2,4})?|src|tgt|trg|source|target"
_ENDING = rf"(?:\.txt)?{PACKED}"
#: Four words, or a last mark, make a sentence and no column's name.
_SENTENCE = re.compile(r"(\S+\s+){3}\S|[.!?\u3002]$")


class TranslationFiles(TaskFiles):
    columns = (TEXT, TRANSLATION)
    label = TRANSLATION
    results: ClassVar = {
        PREDICTIONS: "the target's rows, with their translations",
        "translations.txt": "the translations alone, a line each",
    }
    unit = "sentence"

    def read(self, path: Path, layout: Layout) -> Examples:
        """`X` and `y` are series named after their columns or suffixes, which is how the languages are known."""
        sheet = None if _is_lines(path, layout) else Sheet.open(path, layout)
        texts, translations = _from_table(sheet) if sheet else _from_lines(path, layout)
        pairs = checked_pairs(texts, translations, place=sheet.place if sheet else lambda at: f"{path}, line {at + 1}")
        X = pd.Series(pairs.sentences, name=texts.name, dtype=object)
        y = pd.Series(pairs.translations, name=translations.name, dtype=object)
        X.attrs["file"] = str(path)
        return Examples(path=path, X=X, y=y, origin=sheet, notes=sheet.notes if sheet else [])

    def settled(self, source: Path, layout: Layout) -> Layout:
        """The first source says which language is translated into which."""
        if _is_lines(source, layout):
            partner = _partner(source, layout)
            names = [_language_of(source, layout), _language_of(partner, layout) if partner else None]
        else:
            names = list(_column_names(Sheet.open(source, layout)))
        if names[1] is None and (wanted := layout.columns.get(TRANSLATION)):
            raise InputError(f"{source} has no translations under the name {wanted!r}.")
        return replace(layout, columns={role: name for role, name in zip(self.columns, names, strict=True) if name})

    def labellable(self, examples: Examples) -> int:
        return sum(map(bool, examples.X))

    def lesson(self, sources: Sequence[Examples], target: Examples, *, learn_all: bool) -> Lesson:
        lesson = super().lesson(sources, target, learn_all=learn_all)
        lesson.X.name, lesson.y.name = sources[0].X.name, pd.Series(sources[0].y).name
        marks = signatures(list(target.y)) if lesson.scored else {}
        return replace(lesson, notes=[*lesson.notes, *(f"{name} is sacreBLEU's {marks[name]}." for name in marks)])

    def write(self, path: Path, examples: Examples, predictions: Any, model: Any) -> None:
        if path.suffix == ".txt":
            path.write_text("".join(" ".join(text.splitlines()) + "\n" for text in predictions), "utf-8", newline="")
        elif sheet := examples.origin:
            sheet.write_beside(path, {"prediction": predictions})
        else:
            write_rows(path, [examples.X.name or TEXT, "prediction"], zip(examples.X, predictions, strict=True))


def _from_table(sheet: Sheet) -> tuple[pd.Series, pd.Series]:
    text, translation = _column_names(sheet)
    names = {TEXT: text} | ({TRANSLATION: translation} if translation else {})
    frame = replace(sheet, layout=replace(sheet.layout, columns=names)).frame(dict.fromkeys(names, "text"))
    frame = frame.reindex(columns=[TEXT, TRANSLATION])
    return frame[TEXT].rename(text), frame[TRANSLATION].rename(translation)


def _column_names(sheet: Sheet) -> tuple[str, str | None]:
    """Those that the user named. Else the first two, leaving out a column of ids."""
    table, given = sheet.table, sheet.layout.columns
    if sheet.layout.reading.header is None and all(map(_SENTENCE.search, table.columns)):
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
    return bool(path.is_file() and _split_name(path, layout)) or is_plain_text(path, layout)


def _partner(path: Path, layout: Layout) -> Path | None:
    """The file of the same name in the other language."""
    if not (own := _split_name(path, layout)):
        return None
    if own[2] == layout.columns.get(TRANSLATION):
        raise InputError(f"{path} is in the language of the translations. Give the file that is to be translated.")
    names = (_split_name(other, layout) for other in sorted(path.parent.iterdir()) if other.is_file())
    others = {name[2]: name[0] for name in names if name and (name[1], name[3]) == (own[1], own[3])}
    del others[own[2]]
    wanted = layout.columns.get(TRANSLATION, "")
    # A table's heading, such as "French", names no file.
    is_named = wanted in others or re.fullmatch(_LANGUAGE, wanted)
    if len(others) > 1 and not is_named:
        raise InputError(
            f"Beside {path} lie {listed(list(others.values()))}. Say which holds its translations, as in "
            f"--column translation={next(iter(others))}."
        )
    name = others.get(wanted if is_named else next(iter(others), ""))
    return path.with_name(name) if name else None


def _from_lines(path: Path, layout: Layout) -> tuple[pd.Series, pd.Series]:
    def lines(file: Path) -> pd.Series:
        return pd.Series(read_lines(file, layout), name=_language_of(file, layout), dtype=object)

    texts = lines(path)
    if not (partner := _partner(path, layout)):
        return texts, pd.Series([None] * len(texts))
    translations = lines(partner)
    # Blank lines at the end of either file put nothing out of step.
    beyond = [*texts[len(translations) :], *translations[len(texts) :]]
    if any(map(str.strip, beyond)):
        raise InputError(f"{path} has {len(texts):,} lines, but {partner} has {len(translations):,}. They must match.")
    return texts, translations.reindex(texts.index)
