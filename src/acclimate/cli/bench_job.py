"""The bench command's work: options in, tables out."""

import re
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from joblib import parallel_config

from acclimate.auto.phrases import counted
from acclimate.bench.cases import Pair
from acclimate.bench.entries import new_model
from acclimate.bench.results import CSV, JSON, MARKDOWN, Results, Table
from acclimate.bench.runner import benchmark, check_apart
from acclimate.cli.method_settings import IN_PYTHON_ONLY, apply_settings, named_values
from acclimate.cli.terminal import Findings, table_lines
from acclimate.core.cluster import on_cluster
from acclimate.core.errors import InputError, listed
from acclimate.datasets.domain_set import DomainSet, SetTask
from acclimate.datasets.layouts import read_domain_set
from acclimate.tasks.names import task_of

#: Here a method reads its own rows, so it can have its own encoder. Its seed is the run's.
BARRED = ({*IN_PYTHON_ONLY} - {"encoder", "fine_tune"}) | {"random_state"}
#: A comma that starts another setting, and not one within a list.
NEXT_SETTING = re.compile(r",(?=\s*[A-Za-z_][\w-]*\s*=)")
NARROWEST = 80


def workers_from(cluster: str | None, jobs: int) -> AbstractContextManager[object]:
    if cluster is not None and jobs > 1:
        raise InputError("Pass --cluster or --jobs, not both.")
    if jobs == 1:
        return on_cluster(cluster)
    return parallel_config(backend="loky", n_jobs=jobs, initializer=warnings.simplefilter, initargs=("ignore",))


def bench_into(
    out: Path,
    folder: Path,
    roles: dict[str, Any],
    methods: Sequence[str],
    settings: Sequence[str],
    pairs: Sequence[str],
    **options: Any,
) -> Findings:
    check_apart(out, folder)
    _models(methods, settings, "classification")  # A slip in these is told before the data is read.
    data = read_domain_set(folder, **roles)
    chosen = [_pair(text, data) for text in pairs]
    results = benchmark(data, _models(methods, settings, data.task), out=out, pairs=chosen, **options)
    if results.runs["error"].notna().all():
        raise InputError(f"Every run failed. {results.failures[0]} To repeat them, pass --retry-failed.")
    return Findings(list(_lines(results, data, out)), results.data())


def _models(methods: Sequence[str], settings: Sequence[str], task: SetTask) -> list[Any]:
    shared = {name.replace("-", "_"): text for name, text in named_values(settings, "--set", "NAME=VALUE").items()}
    models = []
    for text in methods:
        if not (call := re.fullmatch(r"\s*(\w+)\s*(?:\((.*)\)\s*)?", text)):
            raise InputError(f"--method takes NAME or NAME(SETTING=VALUE, ...), not {text!r}. Repeat it for several.")
        models.append(model := new_model(call[1], task))
        applying = [f"{name}={value}" for name, value in shared.items() if name in model.get_params(deep=False)]
        own = NEXT_SETTING.split(call[2].strip(" ,")) if (call[2] or "").strip() else []
        # A task's network is given by name.
        apply_settings(model, [*applying, *own], BARRED - {"network"} if task_of(type(model).__name__) else BARRED)
    if unused := [name for name in shared if not any(name in model.get_params(deep=False) for model in models)]:
        raise InputError(f"--set names {listed(unused)}, which none of the methods takes.")
    return models


def _pair(text: str, data: DomainSet) -> Pair:
    """A domain's name may hold a colon too."""
    splits = [(text[: colon.start()], text[colon.end() :]) for colon in re.finditer(":", text)]
    if not splits:
        raise InputError(f"--pair takes SOURCE:TARGET, not {text!r}. The domains are {listed(list(data.domains), 30)}.")
    return max(splits, key=lambda sides: sum(side in data.domains or not side for side in sides))


def _lines(results: Results, data: DomainSet, out: Path) -> Iterator[str]:
    yield f"Read as {data.layout}, for {data.task}: {listed(list(data.domains), 12)}."
    for table in results.tables():
        yield from ("", table.heading)
        for number, block in enumerate(_blocks(table)):
            yield from [""] * bool(number) + block
    yield from ("", *results.remarks())
    if results.failures:
        yield "Failed runs are kept like the others. To repeat them, pass --retry-failed."
    reused = f", and {results.reused:,} had been done before" * bool(results.reused)
    yield f"Did {counted(results.fitted, 'run')}{reused}. The tables are in {out}: {CSV}, {MARKDOWN} and {JSON}."


def _blocks(table: Table) -> Iterator[list[str]]:
    """As many cases side by side as the terminal has room for."""
    room = max(shutil.get_terminal_size((120, 0)).columns, NARROWEST)
    widths = [2 + max(map(len, column)) for column in zip(*table.cells, strict=True)]
    blocks = [list(range(table.leading))]
    for column in range(table.leading, len(widths)):
        if sum(widths[each] for each in (*blocks[-1], column)) > room:
            blocks.append([0])
        blocks[-1].append(column)
    return (table_lines([[row[column] for column in block] for row in table.cells]) for block in blocks)
