"""Rewrites the tables of methods.md from what each method declares: python docs/make_method_tables.py"""

import re
from pathlib import Path

import acclimate

PAGE = Path(__file__).with_name("methods.md")


def current(page):
    """The page's text with both tables made anew."""
    rows, task_rows = [], []
    for name, method in acclimate.methods().items():
        facts = method.facts
        tasks = "both" if len(facts.tasks) == 2 else facts.tasks[0]
        rows.append(
            [f"`{'deep.' * bool(method.extra)}{name}`", facts.summary, facts.setting, facts.shift, tasks, facts.paper]
        )
    for name, method in acclimate.tasks.methods().items():
        facts, task = method.facts, method.facts.tasks[0]
        task_rows.append([f"`{name}`", facts.summary, f"[{task}](tasks/{task}.md)", method.extra, facts.paper])
    tables = (
        ("".join(f"| {' | '.join(cell or '' for cell in row)} |\n" for row in each)) for each in (rows, task_rows)
    )
    return re.sub(r"(\| Method \| What it does .*\n.*\n)(?:\|.*\n)*", lambda found: found[1] + next(tables), page)


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
