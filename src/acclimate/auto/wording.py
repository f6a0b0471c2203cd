"""A diagnosis in plain sentences. The terminal, the report and `str()` all use these."""

import numpy as np

from acclimate.auto.column_shift import MOST_ENTRIES, ColumnShift
from acclimate.auto.findings import ClassShares, Diagnosis
from acclimate.auto.phrases import counted, joined, percent, quoted
from acclimate.core.cells import LONE_COLUMN
from acclimate.io.folders import PATH

#: A column with a smaller effect size is not worth a reader's attention.
NOTABLE_SIZE = 0.05
NAMED_COLUMNS = 5

UNKNOWABLE = (
    "Without target labels, nothing can show whether the same values still lead to the same outcome. "
    "If that link has changed, any model can be wrong while the data looks fine."
)


def describe_diagnosis(diagnosis: Diagnosis) -> list[str]:
    lines = [" ".join(filter(None, [shift_sentence(diagnosis), evidence_sentence(diagnosis)]))]
    if diagnosis.size != "unknown":
        moved = moved_columns(diagnosis)
        lines.append(columns_sentence(diagnosis))
        lines += [f"{column_sentence(column)}." for column in moved[:NAMED_COLUMNS]]
        lines += filter(None, [unseen_sentence(diagnosis), shares_sentence(diagnosis), outside_sentence(diagnosis)])
        lines += filter(None, [new_class_sentence(diagnosis)])
    return [*lines, *diagnosis.notes, UNKNOWABLE]


def shift_sentence(diagnosis: Diagnosis) -> str:
    if diagnosis.size != "unknown":
        return f"The shift from source to target is {diagnosis.size}."
    side, rows = min(("target", diagnosis.target_rows), ("source", diagnosis.source_rows), key=lambda pair: pair[1])
    return f"With {counted(rows, 'row')}, the {side} is too small to tell whether anything shifted."


def evidence_sentence(diagnosis: Diagnosis) -> str:
    if diagnosis.size == "unknown":
        return ""
    return (
        f"Shown one row from each, a model tells which is which {percent(diagnosis.auc)} of the time, "
        f"where guessing gives 50%{'; that could be chance' if diagnosis.p_value > 0.05 else ''}."
    )


def moved_columns(diagnosis: Diagnosis) -> list[ColumnShift]:
    return [] if diagnosis.size == "unknown" else [c for c in diagnosis.columns if c.size >= NOTABLE_SIZE]


def columns_sentence(diagnosis: Diagnosis) -> str:
    if moved := len(moved_columns(diagnosis)):
        return f"{'At least ' * (moved == MOST_ENTRIES)}{counted(moved, 'column')} moved."
    if diagnosis.size in ("negligible", "unknown"):
        return "No column moved noticeably."
    return "No column stands out on its own: the shift is spread thinly, or lies in how the columns go together."


def column_name(column: ColumnShift) -> str:
    if column.name == LONE_COLUMN and column.kind == "text":
        return "the text"
    return f"column {column.name}" if column.name.isdecimal() and len(column.name) < 10 else quoted(column.name)


def column_sentence(column: ColumnShift) -> str:
    name = column_name(column)
    if column.kind == "image":
        return f"The images{'' if column.name in (LONE_COLUMN, PATH) else f' in {name}'} are {column.description}"
    return f"{name[0].upper()}{name[1:]} is {column.description}"


def unseen_sentence(diagnosis: Diagnosis) -> str:
    """Names new categories that the columns' own sentences do not."""
    told = [column.name for column in moved_columns(diagnosis)[:NAMED_COLUMNS] if column.change == "new categories"]
    columns = sorted((c for c in diagnosis.columns if c.unseen and c.name not in told), key=lambda c: -c.unseen)
    parts = [f"{column_name(column)} ({percent(column.unseen)} of target rows)" for column in columns[:NAMED_COLUMNS]]
    if len(columns) > NAMED_COLUMNS:
        parts.append(f"{len(columns) - NAMED_COLUMNS} more")
    return f"Categories that the source lacks appear in {joined(parts)}." if parts else ""


def shares_sentence(diagnosis: Diagnosis) -> str:
    shares = diagnosis.class_shares
    if shares is None or diagnosis.size == "unknown":
        return ""
    if shares.verdict == "unchanged":
        return "The classes seem about as common in the target as in the source."
    change = _largest_change(shares)
    return {
        "explains": f"Class shares explain the shift: {change}.",
        "partly explains": f"Class shares explain about {percent(shares.explained)} of the shift: {change}.",
        "does not explain": "Class shares do not explain the shift, so the target's can be estimated only roughly.",
    }[shares.verdict]


def _largest_change(shares: ClassShares) -> str:
    change = np.subtract(shares.target, shares.source)
    # Of two classes, the one that grew.
    most = int((np.abs(change) + 1e-6 * (change > 0)).argmax())
    return (
        f"class {quoted(shares.classes[most])} seems to be {percent(shares.target[most])} of the target, "
        f"and is {percent(shares.source[most])} of the source"
    )


def new_class_sentence(diagnosis: Diagnosis) -> str:
    if not diagnosis.new_class:
        return ""
    return (
        f"The target seems to hold a new class: about {percent(diagnosis.new_class)} of its rows form a group apart "
        "from all of the source's classes."
    )


def drift_sentence(drift: Diagnosis) -> str:
    """For a diagnosis whose source is the last batch."""
    if drift.size == "unknown":
        return "This batch is too small to tell whether it drifted from the last."
    moved = [] if drift.size == "negligible" else moved_columns(drift)
    return " ".join(
        [f"The drift since the last batch is {drift.size}.", *(f"{column_sentence(c)}." for c in moved[:2])]
    )


def outside_sentence(diagnosis: Diagnosis) -> str:
    if diagnosis.size == "unknown":
        return ""
    if diagnosis.outside < 0.01:
        return "The source has rows like nearly all of the target's."
    return f"{percent(diagnosis.outside)} of the target's rows lie where the source has almost none."
