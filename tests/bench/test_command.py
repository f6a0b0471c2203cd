"""acclimate bench on folders of files."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def bench(run, folder):
    def bench(*options, data="sites", status=0):
        return run("bench", data, "--label", "ill", "--seeds", 1, "--out", "out", *options, status=status)

    return bench


def scores(bench, *options, **named):
    runs = json.loads(bench("--method", "CORAL", "--pair", "north:", "--json", *options, **named).stdout)["runs"]
    return [(run["method"], run["target"], run["score"]) for run in runs]


def test_the_terminal_and_the_three_files_tell_one_result(bench, folder):
    output = bench("--method", "CORAL", "--seeds", 2).stdout
    table = pd.read_csv("out/results.csv")
    mean = table.query("method == 'CORAL'").iloc[-1]
    assert len(table) == 2 * 7
    assert mean["gain"] > 0.2
    for text in (output, (folder.parent / "out/results.md").read_text(encoding="utf-8")):
        assert all(part in text for part in (f"{100 * mean['mean']:.1f} ± 0.0", "NoAdaptation", "west to south"))
    assert json.loads((folder.parent / "out/results.json").read_text())["summary"][-1]["gain"] == pytest.approx(
        mean["gain"]
    )
    assert max(len(line) for line in output.splitlines() if line.startswith(" ")) <= 120
    assert "Did 0 runs, and 24 had been done before." in bench("--method", "CORAL", "--seeds", 2).stdout
    assert not (folder.parent / "out/previous").exists()
    bench("--method", "CORAL")
    assert len(pd.read_csv("out/previous/1/results.csv").query("seeds == 2")) == 14


def test_any_format_gives_the_same_scores(bench, folder):
    pytest.importorskip("pyarrow")
    clean, tables = scores(bench), {path.stem: pd.read_csv(path) for path in sorted(folder.iterdir())}
    shutil.rmtree(folder)
    folder.mkdir()
    tables["north"].to_parquet("sites/north.parquet")
    tables["south"].iloc[:, ::-1].rename(columns=str.upper).to_csv(
        "sites/south.csv.gz", sep=";", decimal=",", index=False
    )
    tables["west"].to_excel("sites/west.xlsx", index=False)
    for clutter in ("README.txt", "~$west.xlsx", "._south.csv"):
        (folder / clutter).write_text("not data")
    assert scores(bench) == clean
    pd.concat(tables, names=["site"]).reset_index(0).to_csv("all.csv", index=False)
    assert scores(bench, "--domain", "site", data="all.csv") == clean
    (folder / "arrays").mkdir()
    for name, table in tables.items():
        np.savez(folder / "arrays" / name, X=table.iloc[:, :3].to_numpy(), ill=table["ill"].to_numpy(str))
    assert scores(bench, data="sites/arrays") == clean


def test_an_id_is_not_learned_from_and_a_changed_cell_is_noticed(bench, folder):
    clean = scores(bench)
    for path in folder.iterdir():
        pd.read_csv(path).assign(id=range(60), remark="x").to_csv(path, index=False)
    assert scores(bench, "--ignore", "remark") == clean
    assert "Left out 'id'" in (folder.parent / "out/results.md").read_text(encoding="utf-8")
    pd.read_csv("sites/west.csv").replace({"id": {59: 60}}).to_csv("sites/west.csv", index=False)
    assert "Did 2 runs, and 2 had" in bench("--method", "CORAL", "--pair", "north:", "--ignore", "remark").stdout


def test_a_new_domain_redoes_no_other(bench, folder):
    for path in folder.iterdir():
        pd.read_csv(path).assign(visits=np.arange(60) % 7, ward=["a", "b", "c"] * 20).to_csv(path, index=False)
    bench("--method", "NoAdaptation")
    new = pd.read_csv("sites/west.csv").assign(ward="d", extra=1.5).replace({"visits": {3: np.nan}})
    new.to_csv("sites/east.csv", index=False)
    assert "Did 6 runs, and 6 had" in bench("--method", "NoAdaptation").stdout


def test_settings_reach_the_methods_that_have_them(bench):
    methods = ("--method", "CORAL(regularization=0.5, preprocess=none)", "--method", "coral", "--method", "SA")
    bench(*methods, "--set", "regularization=0.2", "--pair", "north:south")
    assert pd.read_csv("out/results.csv").dropna(subset="gain")["method"].unique().tolist() == [
        "CORAL(preprocess=None, regularization=0.5)",
        "CORAL(regularization=0.2)",
        "SA",
    ]


def test_a_domain_s_name_stays_text(bench, folder):
    pooled = pd.concat({name: pd.read_csv("sites/north.csv") for name in ("=1+1", "<b>|10:30\x1b")}, names=["site"])
    pooled.reset_index(0).to_csv("all.csv", index=False)
    output = bench("--method", "CORAL", "--domain", "site", "--pair", "=1+1:<b>|10:30\x1b", data="all.csv").stdout
    assert "\x1b" not in output
    assert pd.read_csv("out/results.csv")["source"][0] == "'=1+1"
    assert r"=1+1 to \<b\>\|10:30" in (folder.parent / "out/results.md").read_text(encoding="utf-8")


def test_results_may_lie_within_the_data_s_folder(run, folder):
    command = ("bench", ".", "--label", "ill", "--method", "NoAdaptation", "--seeds", 1, "--out", "results")
    assert "Did 6 runs" in run(*command).stdout
    assert "Did 0 runs" in run(*command).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--method", "KORAL"), "There is no method 'KORAL'"),
        (("--method", "CORAL,SA"), "Repeat it for several"),
        (("--method", "CORAL(pace=1)"), "cannot give CORAL 'pace'"),
        (("--method", "CORAL", "--set", "epochs=2"), "none of the methods takes"),
        (("--pair", "north"), "SOURCE:TARGET"),
        (("--label", "sick"), "north.csv lacks 'sick'"),
        (("--out", "sites"), "would be taken for domains"),
        (("--out", "sites/west.csv"), "Nothing can be written"),
        (("--index", "day"), "--index names 'day'"),
        (("--jobs", 2, "--cluster", "tcp://127.0.0.1:1"), "not both"),
    ],
)
def test_a_slip_is_one_message_and_leaves_nothing(bench, folder, options, message):
    assert message in bench(*options, status=2).output
    assert not (folder.parent / "out").exists()


def test_a_bad_cell_is_named_by_file_and_line(bench, folder):
    with (folder / "west.csv").open("a") as file:
        file.write("high,1,1,yes\n")
    assert "west.csv, line 62" in bench("--method", "CORAL", status=2).output


def test_the_status_tells_when_no_run_succeeded(bench, folder):
    for path in folder.iterdir():
        pd.read_csv(path).assign(ill="yes").to_csv(path, index=False)
    assert "Every run failed" in bench("--method", "CORAL", status=2).output
