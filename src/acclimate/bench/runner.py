"""Methods against each other on labelled domains, over seeds."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from acclimate.bench.cases import Pair, cases_of, chosen_pairs
from acclimate.bench.content import Content, given_rows
from acclimate.bench.entries import Methods, Protocol, entries_for
from acclimate.bench.journal import Journal
from acclimate.bench.metrics import METRICS
from acclimate.bench.results import Results, Scored
from acclimate.bench.staging import check_classes
from acclimate.bench.work import Work, plan
from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import InputError
from acclimate.core.types import Task
from acclimate.datasets.domain_set import DomainRows, DomainSet, Metric, SetTask, task_of_labels
from acclimate.datasets.layouts import RUNS, read_domain_set

MAX_RUNS = 1_000_000


def benchmark(
    data: str | os.PathLike[str] | DomainSet | Mapping[str, Any],
    methods: Methods = "auto",
    *,
    seeds: int | Sequence[int] = 3,
    out: str | os.PathLike[str] | None = None,
    pairs: Sequence[Pair] = (),
    protocol: Protocol | None = None,
    metric: Metric | None = None,
    encoder: Any = None,
    max_rows: int | None = None,
    target_labels: int = 0,
    retry_failed: bool = False,
    **roles: Any,
) -> Results:
    """Score `methods`, and the unadapted model of each, on every case with every seed.

    data
        A folder for `read_domain_set`, which takes the `roles` such as `label`; its result; or each domain's (X, y).
    methods
        "auto", names of methods or estimators, in a list, or in a dict that names their rows.
    seeds
        How many, or which. They replace each method's `random_state`.
    out
        A folder for the tables and for each finished run. A run that it holds is not repeated, unless its rows, its
        settings, its encoder or this release differ. One that failed is repeated with `retry_failed`.
    pairs
        (source, target), where None is any. The default is the data set's own pairs, or else every ordered pair.
    protocol
        "pairs"; "several-sources", where a target has all of its sources at once; or "generalisation", where it is
        also unseen. By default each method gets the one that it is made for.
    metric
        The default is the data set's own, or else "accuracy" or "mae".
    encoder
        For text and images, as in `AutoClassifier`. A method's own setting comes first.
    max_rows
        Use a fixed sample of this many rows of each domain, or of each of its parts.
    target_labels
        Give the methods the labels of this many target rows of each class, or in all for regression. Those rows
        change with the seed, and are not scored.
    """
    check_choice("protocol", protocol, (None, *get_args(Protocol)))
    check_number("target_labels", target_labels, low=0, whole=True)
    if max_rows is not None:
        check_number("max_rows", max_rows, low=2, whole=True)
    seeds, found = _seeds(seeds), _domain_set(data, roles)
    entries, chosen = entries_for(methods, found.task, encoder, protocol), chosen_pairs(found, pairs)
    metric = _metric(metric, found, chosen)
    protocols = [each for each in get_args(Protocol) if any(entry.protocol == each for entry in entries)]
    cases = [case for each in protocols for case in cases_of(each, chosen)]
    cells = [(case, entry) for case in cases for entry in entries if entry.protocol == case.protocol]
    if len(cells) * len(seeds) > MAX_RUNS:
        raise InputError(f"That is {len(cells) * len(seeds):,} runs; the limit is {MAX_RUNS:,}. Choose some pairs.")

    notes = list(found.notes)
    used = dict.fromkeys(name for pair in chosen for name in pair)
    given = {
        name: found.domains[name] if found.task == "detection" else given_rows(name, found.domains[name])
        for name in used
    }
    contents = {name: Content.of(name, rows, max_rows, notes.append) for name, rows in given.items()}
    domains = {name: content.rows for name, content in contents.items()}
    for case in cases if found.task == "classification" else ():
        check_classes(case, domains, notes.append)
    planned = plan(cells, seeds, found, contents, target_labels)

    journal = _journal(out, data)
    work = Work(found, domains, journal, target_labels)
    try:
        work.do([each for each in planned if not (run := journal.get(each.key)) or (retry_failed and run.get("error"))])
    except KeyboardInterrupt as stop:
        if out is not None:
            stop.add_note(f"The finished runs are kept in {out}. Run the same again to do the rest.")
        raise
    scored = [
        Scored(each.case, each.entry, each.seed, work.lost.get(each.key) or journal.get(each.key) or {})
        for each in planned
    ]
    notes += _protocol_notes([domains[target] for _, target in chosen], max_rows, target_labels, found.task)
    reused = len({each.key for each in planned}) - work.done
    results = Results(scored, found.layout, metric, list(dict.fromkeys(notes)), work.done, reused)
    if out is not None:
        results.save(out)
    return results


def _seeds(seeds: Any) -> list[int]:
    if not (isinstance(seeds, Sequence | np.ndarray) and len(seeds)):
        check_number("seeds", seeds, low=1, high=MAX_RUNS, whole=True)
        return list(range(seeds))
    for seed in seeds:
        check_number("A seed", seed, low=0, whole=True)
    return list(dict.fromkeys(map(int, seeds)))


def _domain_set(data: Any, roles: dict[str, Any]) -> DomainSet:
    if isinstance(data, str | os.PathLike):
        return read_domain_set(data, **roles)
    task = roles.pop("task", None)
    check_choice("task", task, (None, *get_args(Task)))
    if roles:
        raise InputError(f"{next(iter(roles))} is no setting for domains that are already read.")
    if isinstance(data, DomainSet):
        return replace(data, task=task or data.task)
    if not isinstance(data, Mapping) or len(data) < 2:
        raise InputError("data must be a folder, or a dict of two or more domains, each a pair (X, y).")
    domains = {str(name): given_rows(str(name), given) for name, given in data.items()}
    return DomainSet(domains=domains, task=task or task_of_labels(domains))


def _metric(asked: Metric | None, data: DomainSet, pairs: Sequence[tuple[str, str]]) -> Metric:
    has_groups = all(data.domains[target].groups is not None for _, target in pairs)
    offered = [*METRICS[data.task, False], *(METRICS[data.task, True] if has_groups else ())]
    check_choice("For this data, metric", metric := asked or data.metric or offered[0], offered)
    return metric


def _journal(out: Any, data: Any) -> Journal:
    if out is None:
        return Journal(None)
    if isinstance(data, str | os.PathLike):
        check_apart(Path(out), Path(data))
    try:
        return Journal(Path(out) / RUNS)
    except OSError as error:
        raise InputError(f"Nothing can be written in {out}: {error.strerror}. Choose another --out.") from None


def check_apart(out: Path, data: Path) -> None:
    if out.resolve() == data.resolve():
        raise InputError(f"Results in {out} would be taken for domains. Choose another --out.")


def _protocol_notes(
    targets: Sequence[DomainRows], max_rows: int | None, target_labels: int, task: SetTask
) -> list[str]:
    notes = []
    if any(rows.test is not None for rows in targets):
        notes.append("A source is its train part, and a target is scored on its test part.")
    if max_rows:
        notes.append(f"At most {max_rows:,} rows of each domain, or of each of its parts, were used.")
    if target_labels:
        rows = f"{target_labels:,} target row{'s' * (target_labels > 1)}{' of each class' * (task == 'classification')}"
        notes.append(f"Methods that see the target also had the label of {rows}. No such row was scored.")
    return notes
