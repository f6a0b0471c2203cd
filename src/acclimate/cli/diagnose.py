"""How the last file's rows differ from those of the files before it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import acclimate
from acclimate.cli.terminal import Findings
from acclimate.core.errors import InputError
from acclimate.io.domains import Roles
from acclimate.io.files import notes_on, open_data
from acclimate.io.folders import ImageFolder
from acclimate.io.pooled import read_domains
from acclimate.io.table import Reading
from acclimate.report import summarize_diagnosis
from acclimate.tasks.names import METHODS


def diagnose_files(
    paths: Sequence[Path], roles: Roles, reading: Reading, encoders: Sequence[str], seed: int
) -> Findings:
    if roles.task in METHODS:
        raise InputError(f"diagnose is for classification and regression, not for {roles.task}.")
    files = [open_data(path, reading) for path in paths]
    source, (target,) = read_domains(files[:-1], files[-1:], roles, reading, needs_labels=False)
    task = source.task or "auto"
    diagnosis = acclimate.diagnose(
        source.X,
        target.X,
        y=source.y,
        task=task,
        ignore=source.ignore,
        keep=source.keep,
        text=source.text,
        encoder=tuple(encoders),
        random_state=seed,
    )
    notes = notes_on(*files)
    if source.label is None and not isinstance(files[0], ImageFolder):
        notes.append("Every column was compared. To test whether class shares explain the shift, name the --label.")
    summary = summarize_diagnosis(replace(diagnosis, notes=(*notes, *diagnosis.notes)))
    return Findings(summary["sentences"], summary)
