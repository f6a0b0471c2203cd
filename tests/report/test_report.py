import copy
import html
import json
import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import mixed_table

import acclimate
from acclimate import Estimate, Member
from acclimate.auto.findings import ClassShares
from acclimate.auto.phrases import number, percent
from acclimate.datasets import demo_shift
from acclimate.report import Run, closing_lines, render_report, summarize

SCREENSHOT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "screenshot.py"))
HOSTILE = '<script>alert("x")</script>\x1b[2J'


@pytest.fixture(scope="module")
def run():
    (X, y), (X_target, _) = mixed_table(0), mixed_table(1, shift=0.8)
    X_target.loc[:90, "ward"] = HOSTILE
    X_target["admitted"] += pd.Timedelta(days=200)
    names = {"temperature": HOSTILE, "admitted": "w" * 5000}
    model = acclimate.AutoClassifier(random_state=0)
    model.fit(X.rename(columns=names), np.char.add(y, HOSTILE), X_target=X_target.rename(columns=names))
    return Run(model, HOSTILE, "later.csv", HOSTILE, notes=(HOSTILE,))


def altered(run, diagnosis=None, **attributes):
    model = copy.copy(run.model)
    vars(model).update(attributes, diagnosis_=replace(model.diagnosis_, **diagnosis or {}))
    return replace(run, model=model)


def test_one_verdict_in_the_page_the_summary_and_the_closing_lines(run):
    verdict = json.loads(json.dumps(summarize(run), allow_nan=False))["verdict"]
    page, lines = html.unescape(render_report(run)), "\n".join(closing_lines(run))
    for part in ("headline", "shifted", "done", "expected", "advice"):
        assert verdict[part] in page
        assert verdict[part] in lines
    assert Estimate(**summarize(run)["estimate"]) == run.model.estimate_
    assert re.findall(r'<section id="(\w+)"', page)[0] == "verdict"


def test_users_text_stays_text_and_nothing_is_requested(run):
    page = render_report(run)
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<link|<img|src=|href=|url\(|@import|https?:", page)
    assert "\x1b" not in page + "".join(closing_lines(run))
    assert "w" * 100 not in page


@pytest.mark.parametrize(
    ("low", "size", "outside", "trust"),
    [
        (0.85, "negligible", 0, "high"),
        (0.85, "large", 0, "medium"),
        (0.75, "small", 0, "medium"),
        (0.55, "small", 0, "low"),
        (0.85, "large", 0.7, "low"),
        (0.85, "unknown", 0, "low"),
    ],
)
def test_trust_falls_with_the_range_and_the_shift(run, low, size, outside, trust):
    changed = altered(run, {"size": size, "outside": outside}, estimate_=Estimate("accuracy", 0.9, low, 0.95))
    assert summarize(changed)["verdict"]["trust"] == trust


def test_a_miss_and_harm_are_reported(run):
    scored = replace(altered(run, estimate_=Estimate("accuracy", 0.9, 0.8, 0.95)), true_score=0.6)
    text = " ".join(closing_lines(replace(scored, unadapted_true_score=0.7)))
    assert "60%, below the expected range" in text
    assert "did harm" in text


def test_the_page_stays_small_whatever_the_input(run):
    shares = ClassShares(tuple(f"{i}{'<' * 999}" for i in range(2000)), (5e-4,) * 2000, (5e-4,) * 2000, 0, "unchanged")
    large = altered(
        run,
        {"class_shares": shares, "columns": run.model.diagnosis_.columns[:1] * 200},
        notes_=[f"{i}{'<' * 5000}" for i in range(500)],
        members_=(Member("<" * 999, "CORAL", 0.002, 0.5, "<" * 5000),) * 500,
    )
    assert len(render_report(large).encode()) < 500_000


def test_regression_and_a_loaded_model(tmp_path):
    (X, _), (X_target, _) = mixed_table(0, 120), mixed_table(1, 120)
    model = acclimate.AutoRegressor(random_state=0).fit(X, 1000 * X["temperature"], X_target=X_target)
    model.save(tmp_path / "model")
    run = Run(model, "a", "b", "cost", true_score=12.0, unadapted_true_score=15.0)
    page = render_report(run)
    assert page == render_report(replace(run, model=acclimate.load(tmp_path / "model")))
    assert "adapting helped" in page
    assert "No column moved" in page
    assert "accuracy" not in page


@pytest.mark.filterwarnings("ignore::acclimate.NotAdaptedWarning")
def test_one_target_row_is_called_too_small_and_not_shown():
    X, y = mixed_table(0, 100)
    model = acclimate.AutoClassifier(random_state=0).fit(X, y, X_target=X[:1].assign(temperature=41.987))
    run = Run(model, "a", "b", "risk")
    text = render_report(run) + json.dumps(summarize(run), allow_nan=False)
    assert "With 1 row, the target is too small" in text
    assert "Nothing was adapted" in text
    assert "41.98" not in text


def test_numbers_are_short_but_tell_values_apart():
    assert [number(x) for x in (0, 0.012345, 2002.2, 12345.2, -2.5e20)] == ["0", "0.0123", "2002", "12,345", "-2.5e+20"]
    assert number(0.99412, 0.0004) == "0.9941"
    assert [percent(x) for x in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]


def test_the_demo_splits_the_biopsies_and_says_what_is_simulated():
    demo = demo_shift()
    assert len(demo.source) + len(demo.target) == 569
    source, target = (table.groupby(demo.label).mean() for table in (demo.source, demo.target))
    assert ((target / source)["mean radius"] > 1.1).all()
    np.testing.assert_allclose(target["mean symmetry"], source["mean symmetry"], rtol=0.05)
    assert "simulated" in demo.description


@pytest.mark.skipif(SCREENSHOT["CHROMIUM"] is None, reason="needs Chromium")
def test_chromium_draws_every_chart_within_the_screen(run, tmp_path):
    # The report forbids scripts, so an outer page measures it in frames of a phone's and a laptop's width.
    frames = "".join(f'<iframe width="{w}" srcdoc="{html.escape(render_report(run))}"></iframe>' for w in (360, 1100))
    script = """onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(
        ({contentDocument: page}) => ({
            spill: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            scripts: page.scripts.length,
            charts: [...page.querySelectorAll("svg")].map(chart => chart.getBBox().width * chart.clientWidth),
        })))"""
    (tmp_path / "frames.html").write_text(f"<body>{frames}<script>{script}</script>", encoding="utf-8-sig")
    shot = tmp_path / "shot.png"
    dom = SCREENSHOT["run_chromium"](tmp_path / "frames.html", "--dump-dom", f"--screenshot={shot}")
    for layout in json.loads(re.search(r"<body>(.*)</body>", dom)[1]):
        assert (layout["spill"], layout["scripts"]) == (0, 0)
        assert len(layout["charts"]) >= 7
        assert min(layout["charts"]) > 0
    assert shot.stat().st_size > 5000


def test_a_refit_without_a_stuck_column_is_reported_as_adapting():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X, X_target = (np.round(rng.normal(size=(400, 3)) + np.outer(y, [2, 1, 1])) + 20 for _ in range(2))
    X_target[:, 0] = 0
    model = acclimate.AutoClassifier(effort="quick", random_state=0).fit(X, y, X_target=X_target)
    (refit,) = (member for member in model.members_ if "stuck" in member.name)
    assert refit.is_adapted
    assert not any(member.is_adapted for member in model.members_ if member.name.startswith("Unadapted"))
    assert "Nothing was adapted" not in render_report(Run(model, "a", "b", "risk"))
