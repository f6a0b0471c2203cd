"""The commands in the settings beyond one source and one target."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import acclimate
from acclimate.auto import chosen

OLD = Path(__file__).parents[1] / "data" / "format-1"


def summary(folder="run"):
    return json.loads(Path(folder, "summary.json").read_text("utf-8"))


def names(folder):
    return {path.name for path in Path(folder).iterdir()}


def test_a_model_is_handed_over_and_adapted_batch_after_batch(run, files, tables, cells):
    assert "holds no rows" in run("fit", "source.csv", "--label", "outcome", "--out", "given").stdout
    assert names("given") == {"model.acclimate", "summary.json"}
    Path("source.csv").unlink()
    run("adapt", "given", "labelled.csv", "--out", "run", "--doubt", "--coverage", "0.8")
    assert names("run") == {"model.acclimate", "summary.json", "predictions.csv", "report.html", "to_label.csv"}
    found, written = summary(), cells()
    assert (found["label"], found["target_labels"], found["drift"]) == ("outcome", "scored", None)
    assert found["true_score"] == (written.prediction == written.outcome).mean()
    assert found["diagnosis"]["columns"][0]["name"] == "level"
    assert list(written.patient) == list(tables[1].patient)

    tables[1].drop(columns="outcome").assign(level=tables[1].level + 4).to_csv("later.csv", index=False)
    assert (
        "The drift since the last batch is large. 'level' is higher"
        in run("adapt", "run", "later.csv", "--out", "run").stdout
    )
    assert summary()["drift"]["size"] == "large"
    assert "since the last batch</h2>" in Path("run/report.html").read_text("utf-8")
    assert summary("run/previous/1") == found

    sheet = cells("run/to_label.csv")
    sheet.iloc[:8, 0] = tables[1].outcome[sheet.row[:8].astype(int)].to_numpy()
    sheet.to_csv("run/to_label.csv", index=False)
    run("adapt", "run", "later.csv", "--out", "run")
    assert summary()["learned_labels"] == 8


def test_several_sources_need_no_target(run, files):
    run("fit", "source.csv", "labelled.csv", "--no-target", "--label", "outcome", "--out", "run")
    assert [source["name"] for source in summary()["sources"]] == ["labelled.csv", "source.csv"]


def test_a_method_with_its_own_adapt_is_used(run, files, tables):
    columns = ["level", "region"]
    acclimate.methods()["OnlineAdapter"](random_state=0).fit(tables[0][columns], tables[0].outcome).save("stream")
    tables[1].assign(level=tables[1].level + 4).to_csv("labelled.csv", index=False)
    assert "Drift alarm" in run("adapt", "stream", "labelled.csv", "--label", "outcome", "--out", "run").stdout
    assert names("run") == {"model.acclimate", "summary.json", "predictions.csv"}
    assert summary()["true_score"] > 0.85
    assert acclimate.load("run/model.acclimate").domain_ == "domain 2"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("adapt auto-table.acclimate target.csv", "saved by an earlier release"),
        ("adapt CORAL.acclimate target.csv", "cannot adapt without its source"),
        ("predict auto-table.acclimate target.csv --unknown", "cannot answer unknown"),
        ("fit source.csv", "--label"),
        ("fit source.csv --label outcome --doubt", "--doubt needs a TARGET"),
        ("fit source.csv target.csv --index when", "'when', which target.csv lacks"),
        ("fit source.csv target.csv --index region", "numbers or dates"),
        ("fit source.csv labelled.csv --label level --unknown", "needs classes"),
        ("fit source.csv target.csv --set rounds=3", "needs --method"),
        ("fit source.csv target.csv --method SelfTraining --set rounds", "NAME=VALUE"),
        ("fit source.csv target.csv --method SelfTraining --set epochs=3", "'rounds'"),
        ("fit source.csv target.csv --method SelfTraining --set estimator=forest", "cannot give"),
        ("fit source.csv target.csv --method SelfTraining --set rounds=many", "rounds must be a whole number"),
    ],
)
def test_mistakes_get_one_clear_message(run, files, command, message):
    for name in ("auto-table.acclimate", "CORAL.acclimate"):
        shutil.copy(OLD / name, name)
    assert message in run(*command.split(), "--out", "out", status=2).stderr
    assert not Path("out").exists()


def test_adapt_names_a_missing_column(run, fit, tables):
    fit()
    tables[1].drop(columns="region").to_csv("later.csv", index=False)
    assert "lacks 'region'" in run("adapt", "run", "later.csv", "--out", "next", status=2).stderr


def test_adapt_advises_no_option_that_only_fit_has(run, fit, tables):
    fit()
    tables[1].assign(level=["about 3", *tables[1].level[1:]]).to_csv("later.csv", index=False)
    message = run("adapt", "run", "later.csv", "--out", "next", status=2).stderr
    assert ("--missing" in message, "--category" in message) == (True, False)


def test_a_missing_extra_is_named_before_the_rows_are_read(run, files, monkeypatch):
    monkeypatch.setattr(chosen, "find_spec", lambda name: None)
    stopped = run("fit", "source.csv", "target.csv", "--label", "absent", "--method", "DANN", "--out", "run", status=2)
    assert "DANN needs the 'deep' extra" in stopped.stderr
    extras = {method["name"]: method["extra"] for method in json.loads(run("methods", "--json").stdout)}
    assert (extras["DANN"], extras["CORAL"]) == ("deep", None)


def test_settings_and_the_seed_reach_the_method(run, files, monkeypatch):
    seen, solve = [], acclimate.SelfTraining.solve

    def watched(self, problem):
        seen.append((self.rounds, self.refine_centres, self.random_state, problem.seed))
        return solve(self, problem)

    monkeypatch.setattr(acclimate.SelfTraining, "solve", watched)
    options = "--method selftraining --set rounds=2 --set refine-centres=false --seed 7 --out run"
    run("fit", "source.csv", "target.csv", *options.split())
    assert set(seen) == {(2, False, 7, 7)}


def test_a_new_class_is_reported_and_answered_where_asked(run, files, cells):
    rng, kind = np.random.default_rng(0), np.arange(400) % 4
    for name, classes in (("source.csv", 3), ("target.csv", 4)):
        table = pd.DataFrame(5 * np.eye(5)[kind] + rng.standard_normal((400, 5)), columns=list("abcde"))
        table.assign(kind=np.array(["cat", "dog", "unknown", "fox"])[kind])[kind < classes].to_csv(name, index=False)
    printed = run("fit", "source.csv", "target.csv", "--label", "kind", "--out", "run").stdout
    assert all("seems to hold a new class" in text for text in (printed, Path("run/report.html").read_text("utf-8")))
    assert summary()["diagnosis"]["new_class"] == pytest.approx(0.25, abs=0.03)
    assert summary()["true_score"] <= 0.75
    run("predict", "run", "target.csv", "--out", "more.csv", "--unknown")
    run("adapt", "run", "target.csv", "--out", "next", "--unknown")
    for written in (cells("more.csv"), cells("next/predictions.csv")):
        assert (written.prediction == written.kind.replace("fox", "unknown_2")).mean() > 0.95
        assert ((written.unknown_probability.astype(float) > 0.5) == (written.prediction == "unknown_2")).all()
    assert summary("next")["true_score"] > 0.95


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_an_index_orders_the_target_and_later_rows(run, files, cells, suffix):
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    day = np.r_[np.zeros(200), rng.integers(1, 181, 800)]
    points = (2.5 * (2 * y - 1) + rng.normal(size=1000) + 1j * rng.normal(size=1000)) * np.exp(1j * np.radians(day))
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    table = pd.DataFrame({"when": when.strftime("%d %B %Y"), "a": points.real, "b": points.imag, "y": y})
    for name, rows in (("source", slice(200)), ("target", slice(200, None))):
        table[rows].to_csv(f"{name}.csv", index=False)
        np.savez(name, X=table[["a", "b"]][rows], y=y[rows], when=day[rows])
    run("fit", f"source.{suffix}", f"target.{suffix}", "--label", "y", "--index", "when", "--out", "run")
    assert summary()["true_score"] > 0.95 > 0.6 > summary()["unadapted_true_score"]
    run("predict", "run", f"target.{suffix}", "--out", "more.csv")
    pd.testing.assert_frame_equal(cells("more.csv"), cells())
    run("adapt", "run", f"target.{suffix}", "--out", "next")
    assert summary("next")["true_score"] > 0.95


def test_small_images_of_different_sizes(run, files, cells):
    y, rng = np.arange(120) % 2, np.random.default_rng(0)
    for name, side in (("source", 12), ("target", 8)):
        X = rng.integers(0, 100, (120, side, side), dtype=np.uint8)
        X[y == 1, : side // 2] += 100
        np.savez(name, X=X, y=y)
    assert "both were made (8, 8)" in run("diagnose", "source.npz", "target.npz").stdout
    run("fit", "source.npz", "target.npz", "--out", "run")
    for name in ("source", "target"):
        run("predict", "run", f"{name}.npz", "--out", "more.csv")
        assert (cells("more.csv").prediction.astype(int) == y).mean() > 0.95
    run("fit", "source.npz", "--out", "given")
    run("adapt", "given", "target.npz", "--out", "next")
    assert summary("next")["true_score"] > 0.95
