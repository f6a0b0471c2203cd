"""The method list, derived from what each method declares."""

from typing import Any, get_args

from acclimate.catalogue import methods
from acclimate.cli.terminal import Findings, table_lines
from acclimate.core.facts import Setting
from acclimate.tasks.registry import methods as task_methods


def list_methods() -> Findings:
    listed, fields, lines = methods(), ("summary", "paper", "shift", "setting", "tasks", "heterogeneous"), []
    for setting in get_args(Setting):
        rows = [
            (
                name,
                method.extra or "",
                about.shift,
                about.summary + f" ({about.tasks[0]} only)" * (len(about.tasks) < 2),
            )
            for name, method in listed.items()
            if (about := method.facts).setting == setting
        ]
        if rows:
            table = [("NAME", "EXTRA", "SHIFT", "WHAT IT DOES"), *sorted(rows, key=lambda row: row[1])]
            lines += [f"{setting.capitalize()}:", *table_lines(table), ""]
    others = task_methods()
    more = [(name, each.extra or "", each.facts.tasks[0], each.facts.summary) for name, each in others.items()]
    lines += [
        "Beyond classes and numbers:",
        *table_lines([("NAME", "EXTRA", "TASK", "WHAT IT DOES"), *more]),
        "",
        "Run one with: acclimate fit SOURCE TARGET --method NAME --out DIR. The default is an automatic blend.",
        "A method with an EXTRA needs it installed to be fitted, as in: pip install '.[deep]'",
    ]
    everything: dict[str, Any] = {**listed, **others}
    data = [
        {"name": name, **{field: getattr(method.facts, field) for field in fields}, "extra": method.extra}
        for name, method in everything.items()
    ]
    return Findings(lines, data)
