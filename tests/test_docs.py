"""The docs' examples run, their links lead somewhere, and their method table is current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import acclimate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        if "import torch" in block:
            pytest.importorskip("torch")
        exec(compile(block, str(page), "exec"), names)
    assert len(names) > 2


@pages_with("console")
def test_command_examples_run(page, tmp_path):
    commands = [line[2:] for block in blocks(page, "console") for line in block.splitlines() if line.startswith("$ ")]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command in commands:
        result = subprocess.run(
            command, shell=True, cwd=tmp_path, env={**os.environ, "PATH": path}, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{command}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_the_method_table_lists_every_method_as_it_declares_itself():
    rows = []
    for name, method in acclimate.methods().items():
        facts = method.facts
        tasks = "both" if len(facts.tasks) == 2 else facts.tasks[0]
        name = f"deep.{name}" if method.extra else name
        rows.append(f"| `{name}` | {facts.summary} | {facts.setting} | {facts.shift} | {tasks} | {facts.paper or ''} |")
    table = "\n".join(rows)
    assert table in (ROOT / "docs" / "methods.md").read_text(encoding="utf-8"), f"The table should read:\n{table}"
