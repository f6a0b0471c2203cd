"""Recognising a folder of domains by its files."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from acclimate.core.checks import check_choice
from acclimate.core.errors import InputError, listed
from acclimate.core.types import Task
from acclimate.datasets.camera_traps import read_camera_traps
from acclimate.datasets.data_files import data_files, read_data_files
from acclimate.datasets.digit_files import read_digits
from acclimate.datasets.domain_set import DomainSet, visible
from acclimate.datasets.image_folders import read_image_folders
from acclimate.datasets.wilds import is_wilds, read_wilds
from acclimate.io.domains import Roles
from acclimate.io.table import Reading

#: A folder with this file holds a benchmark's results, and so no data.
RUNS = "runs.jsonl"
#: How many lone folders an archive may be wrapped in.
WRAPPINGS = 3
#: Where the lists of a domain's parts may lie, beside the domains or the archive.
LIST_FOLDERS = (".", "txt", "image_list", "splits")


def read_domain_set(path: str | os.PathLike[str], *, reading: Reading | None = None, **roles: Any) -> DomainSet:
    """The labelled domains in a folder: a file or an image folder each, or a public data set as its makers lay it out.

    For tables, `label`, `task`, `domain`, `index`, `ignore`, `keep`, `categories`, `numbers` and `texts` say what the
    columns are. With `domain`, `path` may be one file.
    """
    path, given, reading = Path(path), Roles(**roles), reading or Reading()
    check_choice("For labelled domains, task", given.task, (None, *get_args(Task)))
    if not path.exists():
        raise InputError(f"There is no folder {path}.")
    found = _in_folder(path, given, reading) if path.is_dir() else read_data_files([path], given, reading)
    if len(found.domains) < 2:
        advice = "" if path.is_dir() else " Give its folder, or name the column of domains with --domain."
        has = f"only the domain {listed(list(found.domains))}" if found.domains else "no domain"
        raise InputError(f"{path} holds {has}, and two are needed.{advice}")
    return found


def _in_folder(given: Path, roles: Roles, reading: Reading) -> DomainSet:
    folder = given
    for _ in range(WRAPPINGS + 1):
        if found := read_wilds(folder) or read_camera_traps(folder) or read_digits(folder):
            return _without_columns(found, roles, given)
        files = data_files(folder)
        inner = [path for path in visible(folder) if path.is_dir() and not (path / RUNS).exists()]
        if len(inner) > 1 and (sets := [path.name for path in inner if is_wilds(path)]):
            raise InputError(f"{folder} holds {listed(sets)} of WILDS, among other folders. Give one set's own folder.")
        # Tables may name images in folders beside them, and image folders may come with a table about them.
        if len(inner) > 1 and not (files and roles.label):
            found = read_image_folders(folder, [each / name for each in (given, folder) for name in LIST_FOLDERS])
        if found:
            unread = [f"Passed over {listed([path.name for path in files])}. To read tables, pass --label."]
            return _without_columns(replace(found, notes=[*found.notes, *unread * (len(files) > 1)]), roles, given)
        if files:
            return read_data_files(files, roles, reading)
        if len(inner) != 1:
            break
        folder = inner[0]
    raise InputError(
        f"{given} holds no domains. Each is a CSV, Excel, Parquet or .npz file, or a folder with a subfolder of images "
        "for each class. Archives must be unpacked."
    )


def _without_columns(found: DomainSet, roles: Roles, folder: Path) -> DomainSet:
    if roles.task not in (None, found.task):
        raise InputError(f"{folder} holds {found.layout}, whose task is {found.task}.")
    if any(vars(replace(roles, label=None, task=None)).values()):
        raise InputError(f"{folder} holds {found.layout}, so there are no columns for an option to name.")
    return found
