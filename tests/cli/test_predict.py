import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import acclimate
from acclimate.io.table import Table


@pytest.fixture
def predict(run, files):
    def predict(data="target.csv", *options, model="run/model.acclimate", out="more.csv", status=0):
        return run("predict", model, data, "--out", out, *options, status=status)

    return predict


@pytest.fixture
def saved(files, tables):
    """A model saved from Python, where fit would have put it."""
    Path("run").mkdir()
    model = acclimate.NoAdaptation().fit(tables[0][["level", "region"]], tables[0]["outcome"])
    model.save("run/model.acclimate")
    return model


def test_it_repeats_fit_block_by_block_with_labels_as_typed(fit, predict, tables, cells, monkeypatch):
    tables[0].replace({"sick": "+1", "well": "00"}).to_csv("source.csv", index=False)
    fit()
    monkeypatch.setattr("acclimate.io.delimited.BLOCK_ROWS", 7)
    assert json.loads(predict("target.csv", "--json", model="run").stdout)["rows"] == 80
    assert Path("more.csv").read_bytes() == Path("run/predictions.csv").read_bytes()
    assert set(cells("more.csv")["prediction"]) == {"+1", "00"}


@pytest.mark.parametrize("name", ["rows.parquet", "rows.xlsx", "rows.tsv"])
def test_other_formats_with_columns_in_another_order(saved, predict, tables, cells, name):
    rows = tables[1].iloc[:, ::-1].rename(columns=str.title)
    if name.endswith("tsv"):
        rows.to_csv(name, sep="\t", index=False)
    else:
        pytest.importorskip("pyarrow" if name.endswith("parquet") else "openpyxl")
        (rows.to_parquet if name.endswith("parquet") else rows.to_excel)(name, index=False)
    predict(name)
    assert cells("more.csv")["prediction"].tolist() == saved.predict(tables[1]).tolist()
    assert cells("more.csv")["Patient"].tolist() == tables[1]["patient"].tolist()


@pytest.mark.parametrize("order", [[3, 1, 2], [1, 2, 3]])
def test_no_header_with_and_without_the_label(fit, predict, tables, cells, order):
    tables[0].iloc[:, order].to_csv("source.csv", header=False, index=False)
    tables[1].iloc[:, order].to_csv("labelled.csv", header=False, index=False)
    tables[1].iloc[:, 1:3].to_csv("target.csv", header=False, index=False)
    assert "--no-header" in fit(status=2).stderr
    fit("--no-header", "--label", f"column_{order.index(3) + 1}")
    for name in ("target.csv", "labelled.csv"):
        predict(name, "--no-header")
        assert cells("more.csv")["probability_sick"].equals(cells()["probability_sick"])


def test_arrays(fit, predict, cells):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2 * 2 - 1
    X, X_target = rng.normal(size=(2, 60, 3)) + 2 * y[:, None]
    np.savez("source.npz", X=X, y=y)
    np.save("target.npy", X_target)
    fit(source="source.npz", target="target.npy")
    assert list(cells()) == ["row", "prediction", "probability_-1", "probability_1"]
    assert cells()[["row", "prediction"]].astype(int).to_numpy().T.tolist() == [list(range(60)), y.tolist()]
    predict("target.npy")
    assert cells("more.csv").equals(cells())
    pd.DataFrame(X_target).to_csv("rows.csv", index=False)
    predict("rows.csv")
    assert cells("more.csv")["prediction"].equals(cells()["prediction"])
    np.save("narrow.npy", X[:, :2])
    assert "has 2 columns, but the model needs 3" in predict("narrow.npy", status=2).stderr
    assert "holds no labels" in fit(source="target.npy", target="target.npy", status=2).stderr


def test_plain_predictions_need_no_scikit_learn_and_are_the_same_without(files, tables, predict):
    rows = tables[0][["level", "region"]]
    acclimate.NoAdaptation(LGBMClassifier(min_child_samples=5, verbose=-1)).fit(rows, tables[0]["outcome"]).save(
        "model"
    )
    predict("target.csv", model="model")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "acclimate",
        "predict",
        "model",
        "target.csv",
        "--out",
        "a.csv",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"sklearn", "lightgbm", "scipy.stats"}
    assert Path("a.csv").read_bytes() == Path("more.csv").read_bytes()


def test_a_wide_tables_columns_are_matched_once(files, predict, monkeypatch):
    X = np.random.default_rng(0).normal(size=(20, 200))
    acclimate.NoAdaptation().fit(X, np.arange(20) % 2).save("model")
    pd.DataFrame(X).add_prefix("c").to_csv("rows.csv", index=False)
    calls, positions = [], Table.positions
    monkeypatch.setattr(Table, "positions", lambda table, names: calls.append(names) or positions(table, names))
    assert "20 rows" in predict("rows.csv", model="model").stdout
    assert len(calls) < 10


def test_memory_does_not_grow_with_the_file(saved, predict, monkeypatch):
    monkeypatch.setattr("acclimate.io.delimited.BLOCK_ROWS", 500)
    monkeypatch.setattr("acclimate.io.text.CHUNK", 2**14)

    def peak(rows):
        Path("rows.csv").write_text("level,region,remark\n" + f"1.5,EU,{'x' * 300}\n" * rows)
        tracemalloc.start()
        predict("rows.csv")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    predict()
    assert peak(15_000) < 1.5 * peak(1500)


def test_a_late_error_keeps_the_earlier_file(saved, predict, monkeypatch):
    predict()
    earlier = Path("more.csv").read_bytes()
    monkeypatch.setattr("acclimate.io.delimited.BLOCK_ROWS", 7)
    Path("rows.csv").write_text("level,region\n" + "1.5,EU\n" * 30 + "high,EU\n")
    names = sorted(Path().iterdir())
    assert "line 32: column 'level'" in predict("rows.csv", status=2).stderr
    assert (Path("more.csv").read_bytes(), sorted(Path().iterdir())) == (earlier, names)


def test_bad_input(saved, predict):
    Path("rows.csv").write_text("region,age\nEU,3\n")
    assert "lacks 'level'" in predict("rows.csv", status=2).stderr
    assert "is an input" in predict(out="target.csv", status=2).stderr
    for name in ("more.xlsx", "more.csv.xz"):
        assert "must name a .csv file" in predict(out=name, status=2).stderr
    assert "absent.acclimate: No such file" in predict(model="absent.acclimate", status=2).stderr
    Path("cut.acclimate").write_bytes(Path("run/model.acclimate").read_bytes()[:-40])
    assert "damaged" in predict(model="cut.acclimate", status=2).stderr


def test_a_users_own_estimator_needs_trust(files, predict, tables):
    from sklearn.neighbors import KNeighborsClassifier

    acclimate.NoAdaptation(KNeighborsClassifier()).fit(tables[0][["level"]], tables[0]["outcome"]).save("own.acclimate")
    assert "trust" in predict(model="own.acclimate", status=2).stderr
    assert "80 rows" in predict("target.csv", "--trust", model="own.acclimate").stdout
