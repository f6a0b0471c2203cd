"""Adapting from the model file alone, once or batch after batch."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import blobs, many_columns, mixed_table
from scipy import sparse

import acclimate
from acclimate import AutoClassifier, AutoRegressor, InputError
from acclimate.auto.handover import with_source
from acclimate.auto.marginals import Marginals
from acclimate.auto.stand_in import RowSummary
from acclimate.auto.stand_in_columns import stand_in_shifts
from acclimate.core.problem import Problem


@pytest.fixture
def handed_over(tmp_path):
    def handed_over(model):
        model.save(tmp_path / "model")
        return acclimate.load(tmp_path / "model")

    return handed_over


def source_only(X, y, **settings):
    return AutoClassifier(random_state=0, **settings).fit(X, y)


def problem_of(X, y, classes):
    return Problem(X=X, y=y, weight=np.ones(len(y)), X_target=X[:0], n_classes=classes)


@pytest.mark.parametrize("data", [blobs(0), blobs(1), many_columns()], ids=["blobs", "more blobs", "wide"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_loaded_model_adapts_from_the_target_alone(handed_over, data, form):
    X, y, X_target, y_target = data
    model = handed_over(source_only(form(X), y))
    before = model.score(X_target, y_target)
    assert model.adapt(form(X_target)) is model
    assert model.score(X_target, y_target) > max(0.85, before + 0.12)
    assert (model.predict_unadapted(X_target) == y_target).mean() == before
    assert (model.diagnosis_.source_rows, model.drift_) == (len(y), None)
    assert model.diagnosis_.size in ("moderate", "large")
    assert model.estimate_.low < model.score(X_target, y_target) + 0.03
    np.testing.assert_array_equal(handed_over(model).predict_proba(X_target), model.predict_proba(X_target))


@pytest.mark.parametrize("seed", range(4))
def test_stand_ins_fake_no_shift_in_a_table(seed):
    (X, y), (X_target, _) = mixed_table(2 * seed), mixed_table(2 * seed + 1)
    model = source_only(X, y).adapt(X_target)
    assert model.diagnosis_.size == "negligible"
    assert max(column.size for column in model.diagnosis_.columns) < 0.05
    np.testing.assert_array_equal(model.predict(X_target), model.predict_unadapted(X_target))


def test_columns_are_diagnosed_and_units_converted():
    (X, y), (X_target, y_target) = mixed_table(0), mixed_table(1)
    X_target["temperature"] = X_target.temperature * 1.8 + 32
    X_target.loc[:89, "ward"], X_target.loc[:179, "age"] = "annex", np.nan
    model = source_only(X, y).adapt(X_target[X_target.columns[::-1]])
    changes = {column.name: column.change for column in model.diagnosis_.columns if column.size > 0.05}
    assert changes == {"temperature": "units", "ward": "new categories", "age": "gaps"}
    assert next(c.unseen for c in model.diagnosis_.columns if c.name == "ward") == pytest.approx(0.3, abs=0.02)
    assert model.score(X_target, y_target) > 0.8


def test_text_beside_other_columns():
    def reviews(seed, filler):
        rng, y = np.random.default_rng(seed), np.arange(200) % 2
        words = [f"{filler}{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
        texts = [" ".join([*rng.choice(words, 5), ["dull", "great"][label]]) for label in y]
        return pd.DataFrame({"review": texts, "price": rng.integers(1, 5, 200) / 10}), y

    model = source_only(*reviews(0, "book"), encoder="ngrams", text=["review"])
    assert model.adapt(reviews(1, "book")[0]).diagnosis_.size == "negligible"
    model.adapt(reviews(2, "pan")[0])
    assert [(column.name, column.size > 0.05) for column in model.drift_.columns] == [
        ("review", True),
        ("price", False),
    ]
    assert model.score(*reviews(2, "pan")) > 0.95


def test_regression_undoes_an_instrument_offset_and_keeps_its_intervals():
    rng = np.random.default_rng(0)
    loadings, causes = rng.standard_normal((2, 30)), rng.standard_normal((2, 300, 2))
    (X, same), (y, y_target) = causes @ loadings + 0.1 * rng.standard_normal((2, 300, 30)), causes[:, :, 0]
    offset = same + 0.5 * rng.standard_normal(30) + 0.8 * loadings[0]
    model = AutoRegressor(random_state=0).fit(X, y).adapt(offset)
    assert (
        np.abs(model.predict(offset) - y_target).mean() < np.abs(model.predict_unadapted(offset) - y_target).mean() / 4
    )
    low, high = model.adapt(same).predict_interval(same, 0.8).T
    assert np.mean((low <= y_target) & (y_target <= high)) == pytest.approx(0.8, abs=0.08)


def test_new_class_shares_are_corrected():
    X, y, X_target, y_target = blobs(rows=2000, offset=0)
    X[:, 0] -= 1.5 * y
    X_target[:, 0] -= 1.5 * y_target
    kept = (y_target == 1) | (np.arange(2000) < 220)
    shares = source_only(X, y).adapt(X_target[kept]).diagnosis_.class_shares
    assert (shares.verdict, shares.target[1]) == ("explains", pytest.approx(0.9, abs=0.05))


def test_each_batch_starts_from_the_source_and_reports_its_drift(handed_over):
    X, y, first, _ = blobs(0)
    again, (*_, back, y_back) = blobs(1)[2], blobs(2, offset=0)
    model = handed_over(AutoClassifier(random_state=0).fit(X, y, X_target=first))
    assert model.adapt(again).drift_.size == "negligible"
    model = handed_over(model).adapt(back)
    assert (model.drift_.size, model.drift_.columns[0].name, model.drift_.columns[0].change) == (
        "moderate",
        "0",
        "lower",
    )
    assert model.diagnosis_.size == "negligible"
    assert model.score(back, y_back) > 0.9


def test_what_the_source_never_had_is_no_drift_if_the_last_batch_had_it():
    def batch(seed):
        table = mixed_table(seed)[0].assign(admitted=lambda table: table.admitted + pd.Timedelta(days=300))
        table.loc[:89, "ward"], table.loc[90:179, ["ward", "temperature", "admitted"]] = "annex", None
        return table

    model = source_only(*mixed_table(0)).adapt(batch(1)).adapt(batch(2))
    assert model.drift_.size == "negligible"
    assert max(column.size for column in model.drift_.columns) < 0.05


def test_many_categories_and_empty_dates_fake_no_shift():
    def table(seed):
        rng, (table, y) = np.random.default_rng(seed), mixed_table(seed, rows=3000)
        codes = {f"code{number}": rng.integers(20, size=3000).astype(str) for number in range(64)}
        return table.assign(admitted=table.admitted.mask(rng.random(3000) < 0.3), **codes), y

    (X, y), reader = table(0), AutoClassifier(random_state=0)
    prepared = reader.prepare(X, y, table(1)[0])
    problem = with_source(prepared.problem, RowSummary.of(prepared.problem))
    assert max(column.size for column in stand_in_shifts(replace(prepared, problem=problem))) < 0.05


def test_a_tiny_batch_keeps_the_last_adaptation_and_an_error_changes_nothing():
    X, y, X_target, _ = blobs()
    model = source_only(X, y).adapt(X_target)
    adapted = model.predict_proba(X_target)
    for _ in range(2):
        assert "stays as it was" in model.adapt(X_target[:3]).notes_[0]
    with pytest.raises(InputError, match="3 features"):
        model.adapt(X_target[:, :3])
    with pytest.raises(InputError, match="no class '7'"):
        model.adapt(X_target, y_target=[7] + [None] * 199)
    np.testing.assert_allclose(model.predict_proba(X_target), adapted)


def test_target_labels_mend_what_the_rows_cannot_show():
    X, y, X_target, y_target = blobs(offset=0)
    known = np.where(np.arange(200) < 40, 1 - y_target, np.nan)
    assert source_only(X, y).adapt(X_target, y_target=known).score(X_target, 1 - y_target) > 0.8


def test_a_method_with_its_own_adapt_keeps_its_place_and_others_give_way(handed_over):
    X, y, X_target, y_target = blobs()
    for method, used in (("OnlineAdapter", "OnlineAdapter"), ("NoAdaptation", None)):
        model = handed_over(source_only(X, y, method=method)).adapt(X_target)
        assert (model.method_used_, bool(model.notes_)) == (used, not used)
        assert model.score(X_target, y_target) > 0.87


def test_a_model_without_statistics_says_why(handed_over):
    X, y, X_target, _ = blobs()
    old = acclimate.load(Path(__file__).parents[1] / "data" / "format-1" / "auto-columns.acclimate")
    for model, cause in ((old, "earlier release"), (handed_over(source_only(X, y, adaptable=False)), "not to be")):
        with pytest.raises(InputError, match=cause):
            model.adapt(X_target)


@pytest.mark.parametrize("seed", range(10))
def test_no_statistic_is_of_fewer_than_three_rows(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([7, 30, 400]))
    X = rng.standard_cauchy((rows, 80)) * (rng.random((rows, 80)) < rng.choice([0.02, 0.1, 1], 80))
    y = np.r_[3, 4, 4, np.arange(rows - 3) % rng.integers(1, 2 + (rows > 7) * 2)]
    summary = RowSummary.of(problem_of(sparse.csr_array(X) if seed % 2 else X, y, 5))
    counts = [summary.sizes, summary.marginals.counts, *([summary.rare.counts] if summary.rare else [])]
    assert all(((each == 0) | (each >= 3)).all() for each in counts)
    assert not {3, 4} & set(summary.classes.tolist())
    assert len(summary.loadings) <= rows / 3
    assert not np.isin(summary.marginals.values, X[X != 0]).any()


def test_stand_ins_have_the_rows_distributions():
    rng = np.random.default_rng(0)
    y, shared = np.arange(3000) % 2, rng.standard_normal(3000)
    columns = (
        rng.random(3000) < 0.02 + 0.1 * y,
        rng.poisson(1 + 2 * y),
        np.exp(shared),
        shared + rng.normal(0, 0.3, 3000),
    )
    problem = problem_of(np.column_stack(columns).astype(float), y, 2)
    X, labels, _ = RowSummary.of(problem).drawn(problem)
    assert set(X[:, 0]) == {0, 1}
    np.testing.assert_allclose(
        np.quantile(X, [0.1, 0.5, 0.9], axis=0), np.quantile(problem.X, [0.1, 0.5, 0.9], axis=0), atol=0.05
    )
    for label in (0, 1):
        np.testing.assert_allclose(
            X[labels == label, :2].mean(axis=0), problem.X[y == label, :2].mean(axis=0), rtol=0.15
        )
    assert np.corrcoef(np.log(X[:, 2]), X[:, 3])[0, 1] == pytest.approx(0.96, abs=0.02)
    assert Marginals.of(np.full((5, 1), 0.1)).sorted_values(0).tolist() == [0.1] * 5


def test_the_statistics_of_wide_rows_stay_small(tmp_path):
    X = np.random.default_rng(0).standard_normal((300, 5000), dtype=np.float32)
    summary = RowSummary.of(problem_of(X, np.arange(300) % 2, 2))
    acclimate.io.model_file.write_model(tmp_path / "summary", summary)
    assert zipfile.ZipFile(tmp_path / "summary").getinfo("arrays.safetensors").file_size < 2e6
