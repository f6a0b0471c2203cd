"""A benchmark's runs: what each is known by, and doing them, here or on workers."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version

import joblib

from acclimate.bench.attempt import Answers, Attempt, Run
from acclimate.bench.cases import Case
from acclimate.bench.content import Content
from acclimate.bench.entries import Entry
from acclimate.bench.journal import Journal, Record
from acclimate.bench.staging import Intake, stage
from acclimate.core.errors import NotAdaptedWarning
from acclimate.core.parallel import KILLED, as_finished, single_threaded_products, workers
from acclimate.core.progress import announce, listening
from acclimate.datasets.domain_set import DomainRows, DomainSet

#: Workers are given cases together until their rows take this much memory here.
WAVE_BYTES = 2**30


@dataclass(frozen=True)
class Planned:
    case: Case
    entry: Entry
    seed: int
    #: Of everything that the result depends on.
    key: str


def plan(
    cells: Sequence[tuple[Case, Entry]],
    seeds: Sequence[int],
    data: DomainSet,
    contents: Mapping[str, Content],
    labels: int,
) -> list[Planned]:
    networks = cache(
        lambda name, encoders: [] if data.task == "detection" else contents[name].networks(encoders, data.text)
    )
    common, planned = [version("acclimate"), data.task, list(data.keep), list(data.text)], []
    for case, entry in cells:
        rows = [(contents[name].digest, networks(name, entry.encoders)) for name in (*case.sources, case.target)]
        digest = joblib.hash(repr([common, entry.digest, rows, labels * (case.protocol != "generalisation")]), "sha1")
        planned += [Planned(case, entry, seed, f"{digest}-{seed}") for seed in seeds]
    return planned


@dataclass
class Work:
    data: DomainSet
    domains: Mapping[str, DomainRows]
    journal: Journal
    target_labels: int
    done: int = 0
    total: int = 0
    #: Runs that killed their workers. That may be the cluster's doing, so they are not kept.
    lost: dict[str, Record] = field(default_factory=dict)

    def do(self, planned: Sequence[Planned]) -> None:
        # The automatic mode's two rows are one run, which goes under the name of the later.
        distinct = {each.key: each for each in planned}
        groups: dict[tuple[Case, Intake], list[Planned]] = {}
        for each in distinct.values():
            groups.setdefault((each.case, Intake.of(each.entry)), []).append(each)
        self.total, size = len(distinct), 0
        wave: list[tuple[Planned, Run]] = []
        for (case, intake), group in groups.items():
            try:
                with self._progress(case.title):
                    staged = stage(case, intake, self.data, self.domains)
            except ValueError as error:
                for each in group:
                    self._keep(each, {"error": str(error)})
                continue
            runs = [(each, Run.of(each.entry, each.seed, self.data, staged, self.target_labels)) for each in group]
            # The files and the encoders' cache are here. The automatic mode sends its members to the workers itself.
            if not workers() or (intake.is_auto and staged.media):
                self._here(runs)
                continue
            wave, size = wave + runs, size + staged.size
            if size > WAVE_BYTES:
                self._on_workers(wave)
                wave, size = [], 0
        if wave:
            self._on_workers(wave)

    def _here(self, runs: Sequence[tuple[Planned, Run]]) -> None:
        for each, run in runs:
            # With one thread's arithmetic, as on a worker, so that the scores are the same.
            with self._progress(f"{each.entry.name}, {each.case.title}"), single_threaded_products():
                with warnings.catch_warnings(action="ignore", category=NotAdaptedWarning):
                    answers = run.attempt.run()
                self._keep(each, run.record(answers))

    def _on_workers(self, runs: Sequence[tuple[Planned, Run]]) -> None:
        killed = Answers(error=KILLED)
        announce("Running on the workers", self.done, self.total)
        with closing(as_finished(Attempt.run, [run.attempt for _, run in runs], if_killed=killed)) as finished:
            for place, answers in finished:
                each, run = runs[place]
                if answers is killed:
                    self.lost[each.key], self.done = run.record(answers), self.done + 1
                else:
                    self._keep(each, run.record(answers))
                announce("Running on the workers", self.done, self.total)

    def _keep(self, each: Planned, record: Record) -> None:
        about = {"method": each.entry.name, **vars(each.case), "seed": each.seed}
        self.journal.add(each.key, about | record)
        self.done += 1

    @contextmanager
    def _progress(self, title: str) -> Iterator[None]:
        """Show a fit's own stages under the count of runs."""
        outer = copy_context()
        announce(title, self.done, self.total)
        with listening(lambda stage, *_: outer.run(announce, f"{title}: {stage}", self.done, self.total)):
            yield
