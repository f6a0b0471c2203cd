import numpy as np
import pandas as pd
import pytest

import acclimate
from acclimate.encode.compact import code_categories
from acclimate.encode.encoders import fit_encoder
from acclimate.encode.media import NGRAMS, Media


def table(seed, **more):
    rng = np.random.default_rng(seed)
    usual = {"level": rng.standard_normal(400) + seed, "site": rng.choice(list("abc"), 400), "fixed": 0.1}
    return pd.DataFrame(usual | {"year": rng.integers(2015, 2025, 400), "gain": (rng.random(400) < 0.02) * 0.3} | more)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr("acclimate.encode.compact.LARGE_CELLS", 0)
    monkeypatch.setattr("acclimate.core.steps.BLOCK_CELLS", 100)


def test_categories_become_codes_and_are_encoded_as_before():
    remarks = [f"seen on the ward by doctor number {number}" for number in range(400)]
    words = ["site", "remark", "name"]
    X, X_target = (table(seed, remark=remarks, name="Ann").astype(dict.fromkeys(words, object)) for seed in (0, 1))
    X_target.loc[:9, "site"] = np.nan
    media = Media(encoders=(NGRAMS,), text=["name"])
    before = fit_encoder(X, X_target, media=media)(X_target)
    code_categories(X, X_target, media.text)
    assert [list(each.select_dtypes("category")) for each in (X, X_target)] == [["site"], ["site"]]
    assert (fit_encoder(X, X_target, media=media)(X_target) != before).nnz == 0


def problem(X, X_target):
    return acclimate.NoAdaptation().prepare(X, X["level"] > 0, X_target).problem


def test_a_large_table_is_only_rounded(request):
    exact = problem(table(0), table(1))
    request.getfixturevalue("as_if_large")
    compact = problem(table(0), table(1))
    assert (exact.X.dtype, compact.X.dtype, compact.X_target.dtype) == (np.float64, np.float32, np.float32)
    assert np.array_equal(compact.X, exact.X.astype(np.float32))
    assert np.array_equal(compact.X_target, exact.X_target.astype(np.float32))


@pytest.mark.parametrize(
    ("source", "target"),
    [(1.7e9 + np.arange(400), 1.7e9), (1e-25 * np.arange(400), 0.0), (np.arange(400), np.append(np.ones(399), 1e30))],
    ids=["timestamps", "tiny", "one huge value in the target"],
)
def test_a_column_that_needs_double_precision_keeps_it(source, target, as_if_large):
    prepared = problem(table(0, odd=source), table(1, odd=target))
    assert prepared.X.dtype == prepared.X_target.dtype == np.float64
    assert np.array_equal(prepared.X[:, -1], source)
