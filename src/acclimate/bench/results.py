"""A benchmark's scores as tables: a row a method, a column a case, and the spread over the seeds in each cell."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from acclimate.auto.phrases import counted, printable
from acclimate.bench.cases import Case
from acclimate.bench.entries import Entry, Protocol
from acclimate.bench.journal import Record
from acclimate.bench.metrics import ERRORS, SHARES, TITLES
from acclimate.bench.spread import spread
from acclimate.core.types import Array
from acclimate.datasets.domain_set import Metric
from acclimate.io.csv_lines import defused, join_rows
from acclimate.io.results import writing_results

CSV, MARKDOWN, JSON = "results.csv", "results.md", "results.json"
HEADINGS: dict[Protocol, str] = {
    "pairs": "One source to one target",
    "several-sources": "Each target from its sources together",
    "generalisation": "Each target unseen, from its sources together",
}
MOST_REMARKS = 15


@dataclass(frozen=True)
class Scored:
    case: Case
    entry: Entry
    seed: int
    record: Record


@dataclass(frozen=True)
class _Row:
    entry: Entry
    cases: list[Case]
    #: A row a case and a last for their mean, a column a seed. NaN where a run failed.
    scores: Array
    #: Over the baseline with the same seed.
    gains: Array | None


@dataclass(frozen=True)
class Table:
    heading: str
    #: The header first. The columns are the method, its mean, its gain and its baseline, then the cases.
    cells: list[list[str]]
    #: How many columns come before the cases.
    leading: int


@dataclass(frozen=True, repr=False)
class Results:
    """`summary` and `runs` are DataFrames, and `print` shows the tables."""

    scored: Sequence[Scored]
    layout: str
    metric: Metric
    about_data: Sequence[str]
    #: The runs that were done now, and those that were found done.
    fitted: int
    reused: int

    def __repr__(self) -> str:
        return self.markdown()

    def _score(self, run: Scored) -> float:
        score = run.record.get("unadapted" if run.entry.is_by_product else "scores", {}).get(self.metric)
        return np.nan if score is None else score

    def _error(self, run: Scored) -> str | None:
        return run.record.get("error") or (
            f"The {TITLES[self.metric]} is undefined." if np.isnan(self._score(run)) else None
        )

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row a method, case and seed."""
        return pd.DataFrame(
            {
                **_about(run.entry, run.case),
                "seed": run.seed,
                "score": self._score(run),
                "estimate": None if run.entry.is_by_product else run.record.get("estimate"),
                "seconds": None if run.entry.is_by_product else run.record.get("seconds"),
                "error": self._error(run),
                "notes": [*run.record.get("reading", ()), *run.record.get("notes", ())],
            }
            for run in self.scored
        )

    @cached_property
    def _rows(self) -> list[_Row]:
        found: dict[tuple[Protocol, str], tuple[Entry, dict[Case, list[float]]]] = {}
        for run in self.scored:
            by_case = found.setdefault((run.entry.protocol, run.entry.name), (run.entry, {}))[1]
            by_case.setdefault(run.case, []).append(self._score(run))
        grids = {key: np.array(list(by_case.values())) for key, (_, by_case) in found.items()}
        grids = {key: np.vstack([grid, grid.mean(axis=0)]) for key, grid in grids.items()}
        sign = -1 if self.metric in ERRORS else 1
        return [
            _Row(
                entry,
                list(by_case),
                grids[key],
                sign * (grids[key] - grids[key[0], entry.baseline]) if entry.baseline else None,
            )
            for key, (entry, by_case) in found.items()
        ]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row a method and case, then one with no source and target for the mean. A failed run leaves no mean."""
        rows = []
        for row in self._rows:
            for place, case in enumerate([*row.cases, None]):
                scores = pd.Series(row.scores[place])
                gains = pd.Series(np.nan if row.gains is None else row.gains[place])
                rows.append(
                    {
                        **_about(row.entry, case),
                        "metric": self.metric,
                        **{"mean": scores.mean(skipna=False), "sd": scores.std(skipna=False)},
                        **{"baseline": row.entry.baseline, "gain": gains.mean(skipna=False) + 0.0},
                        **{"gain_sd": gains.std(skipna=False), "seeds": len(scores), "failed": scores.isna().sum()},
                    }
                )
        return pd.DataFrame(rows)

    def tables(self) -> list[Table]:
        percent = self.metric in SHARES
        seeds = self._rows[0].scores.shape[1]

        def cell(scores: Array, *, signed: bool = False) -> str:
            if failed := int(np.isnan(scores).sum()):
                return "" if signed else "failed" if failed == seeds else f"{failed} of {seeds} failed"
            return spread(scores, percent=percent, signed=signed)

        tables = []
        for protocol, heading in HEADINGS.items():
            if not (rows := [row for row in self._rows if row.entry.protocol == protocol]):
                continue
            # With several baselines, each gain says which it is over.
            leading = 3 + (sum(row.gains is None for row in rows) > 1)
            cells = [
                [*["Method", "Mean", "Gain", "Over"][:leading], *(printable(case.title) for case in rows[0].cases)]
            ]
            for row in rows:
                gain = "baseline" if row.gains is None else cell(row.gains[-1], signed=True)
                first = [printable(row.entry.name), cell(row.scores[-1]), gain, printable(row.entry.baseline or "")]
                cells.append([*first[:leading], *map(cell, row.scores[:-1])])
            over = f"mean ± standard deviation over {seeds} seeds" if seeds > 1 else "one seed"
            tables.append(Table(f"{heading}: {TITLES[self.metric]}{' in percent' * percent}, {over}.", cells, leading))
        return tables

    @cached_property
    def notes(self) -> list[str]:
        """On the data, and on how it was read for each case."""
        cases: dict[str, dict[str, None]] = {}
        for run in self.scored:
            for sentence in run.record.get("reading", ()):
                cases.setdefault(sentence, {})[run.case.title] = None
        everywhere = len({run.case.title for run in self.scored})
        where = {sentence: f"{_some(list(own))}: " * (len(own) < everywhere) for sentence, own in cases.items()}
        return [*self.about_data, *(start + sentence for sentence, start in where.items())]

    @cached_property
    def failures(self) -> list[str]:
        """A sentence for each method and cause."""
        runs = (run for run in self.scored if not (run.entry.is_by_product and run.record.get("error")))
        counts = Counter((run.entry.name, error) for run in runs if (error := self._error(run)))
        return [f"{name} failed in {counted(count, 'run')}: {error}" for (name, error), count in counts.items()]

    def remarks(self) -> list[str]:
        """The first notes and failures, each on one line."""
        shown = [*self.notes[:MOST_REMARKS], *self.failures[:MOST_REMARKS]]
        rest = len(self.notes) + len(self.failures) - len(shown)
        return [printable(" ".join(each.split()), 2000) for each in shown] + [f"{JSON} has {rest:,} more."] * bool(rest)

    def markdown(self) -> str:
        blocks = []
        for table in self.tables():
            header, *rows = (f"| {' | '.join(map(_as_text, row))} |" for row in table.cells)
            blocks += [table.heading, "\n".join([header, "|---" * len(table.cells[0]) + "|", *rows])]
        notes = "\n".join(f"- {_as_text(sentence)}" for sentence in self.remarks())
        return "\n\n".join(filter(None, [*blocks, notes])) + "\n"

    def data(self) -> dict[str, Any]:
        """All of it, for programs."""
        return {
            **{"acclimate": version("acclimate"), "layout": self.layout, "metric": self.metric, "notes": self.notes},
            **{"summary": _records(self.summary), "runs": _records(self.runs)},
        }

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the three files. Earlier ones that differ move to a numbered folder under previous/."""
        folder, summary = Path(folder), _records(self.summary)
        texts = {
            CSV: "".join(f"{line}\n" for line in defused(join_rows([summary[0], *map(dict.values, summary)]))),
            MARKDOWN: self.markdown(),
            JSON: json.dumps(self.data(), indent=2, allow_nan=False) + "\n",
        }
        files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
        if not all((folder / name).is_file() and (folder / name).read_bytes() == own for name, own in files.items()):
            with writing_results(folder, list(files)) as results:
                for name, content in files.items():
                    (results.scratch / name).write_bytes(content)


def _about(entry: Entry, case: Case | None) -> Record:
    sources, target = (" + ".join(case.sources), case.target) if case else (None, None)
    return {"protocol": entry.protocol, "method": entry.name, "source": sources, "target": target}


def _records(table: pd.DataFrame) -> list[Record]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _some(titles: list[str]) -> str:
    return ", ".join(titles[:3]) + f" and {len(titles) - 3} more" * (len(titles) > 3)


def _as_text(text: str) -> str:
    """So that a name is never read as Markdown or HTML. An underscore within a word means nothing there."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
