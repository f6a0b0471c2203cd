"""Tables with a text, two spans and their relation."""

from pathlib import Path

from acclimate.core.errors import InputError, listed
from acclimate.core.types import ColumnKind
from acclimate.tasks.class_files import ClassFiles, LabelledSheet
from acclimate.tasks.files import Examples, Layout
from acclimate.tasks.relations.pairs import OFFSETS, ROLES, guesses, pairs_of
from acclimate.tasks.tables import Sheet

KINDS: dict[str, ColumnKind] = {"text": "text", "head": "text", "tail": "text", **dict.fromkeys(OFFSETS, "number")}
_OTHER_NAMES = {"head": ("subject", "subj", "e1", "entity1"), "tail": ("object", "obj", "e2", "entity2")}
SYNONYMS = {
    "text": ("sentence",),
    **{f"{role}{end}": [name + end for name in _OTHER_NAMES[role]] for role in ROLES for end in ("", "_start", "_end")},
}


class RelationFiles(ClassFiles):
    columns = (*KINDS, "relation")
    label = "relation"
    unit = "pair"

    def read(self, path: Path, layout: Layout) -> Examples:
        sheet = Sheet.open(path, layout)
        for role in ROLES:
            if all(sheet.position(name, *SYNONYMS[name]) is None for name in (role, f"{role}_start")):
                raise InputError(
                    f"{path} has no column {layout.columns.get(role, role)!r}, nor {role}_start and {role}_end. It has "
                    f"{listed(sheet.table.columns, 30)}: name the right one with --column {role}=NAME."
                )
        pairs = pairs_of(sheet.frame(KINDS, optional=(*ROLES, *OFFSETS), synonyms=SYNONYMS), sheet.place)
        for sentence in guesses(pairs):
            sheet.table.note(sentence)
        return LabelledSheet(sheet, sheet.position("relation", "label")).examples(pairs)
