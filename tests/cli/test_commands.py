import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer.main

import acclimate
from acclimate.cli import app, terminal
from acclimate.core.progress import announce


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "acclimate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "sklearn", "lightgbm"}


def test_version(run):
    assert run("--version").stdout == f"acclimate {acclimate.__version__}\n"
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert acclimate.__version__ == project["version"]


def test_every_option_is_documented():
    manual = "".join((Path(__file__).parents[2] / "docs" / name).read_text("utf-8") for name in ("cli.md", "files.md"))
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for option in command.params for flag in option.opts if flag[0] == "-"}
    assert len(flags) > 10
    assert [flag for flag in flags if f"`{flag}" not in manual] == []


def test_methods(run):
    names = [*acclimate.methods(), *acclimate.tasks.methods()]
    assert [method["name"] for method in json.loads(run("methods", "--json").stdout)] == names
    printed = run("methods").stdout
    assert all(f"  {name} " in printed for name in names)


def test_diagnose_refuses_the_other_tasks(run, files):
    assert "not for qa" in run("diagnose", "source.csv", "target.csv", "--task", "qa", status=2).output


def test_diagnose(run, files, tables):
    tables[1].assign(level=tables[1]["level"] * 1.8 + 32).to_csv("labelled.csv", index=False)
    found = json.loads(run("diagnose", "source.csv", "labelled.csv", "--label", "outcome", "--json").stdout)
    assert (found["size"], found["columns"][0]["name"]) == ("large", "level")
    assert found["class_shares"]["classes"] == ["sick", "well"]
    printed = run("diagnose", "source.csv", "labelled.csv").stdout
    assert "'level'" in printed
    assert "name the --label" in printed


def test_demo_prints_what_it_measured(run, files, cells):
    printed = run("demo").stdout
    written = cells("demo/predictions.csv")
    accuracy = (written["prediction"] == written["diagnosis"]).mean()
    unadapted, adapted = (
        line.split() for line in printed.splitlines() if line.startswith(("  Unadapted", "  Adapted"))
    )
    assert adapted[-1] == f"{accuracy:.0%}"
    assert int(adapted[-1][:-1]) > int(unadapted[-1][:-1])
    assert "simulated" in printed


@pytest.mark.parametrize("on_terminal", [False, True])
def test_progress_goes_to_stderr_as_plain_text(capsys, monkeypatch, on_terminal):
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.working():
        announce("Reading [red]\x07.csv", 1, 3)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert r"Reading [red]\x07.csv (1 of 3)" in printed.err
