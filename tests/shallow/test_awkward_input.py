"""Input under which a method would lose its accuracy without a word."""

import numpy as np
import pytest
from problems import blobs
from sklearn.linear_model import Ridge

import acclimate
from acclimate.encode.scaling import standardizer
from acclimate.shallow.squashed_columns import unsquashed

ALIGNERS = [
    "CORAL",
    "SA",
    "GFK",
    "TCA",
    "JDA",
    "LinearOT",
    "DomainScaling",
    "SinkhornOT",
    "JDOT",
    "MEDA",
    "SPL",
    "PA1SmT",
]


def model(name, **settings):
    return getattr(acclimate, name)(random_state=0, **settings)


@pytest.mark.parametrize("name", ALIGNERS)
def test_an_offset_of_any_size_is_undone(name):
    X, y, X_target, y_target = blobs(rows=150, classes=3, offset=1000)
    assert model(name).fit(X, y, X_target=X_target).score(X_target, y_target) > 0.8


@pytest.mark.parametrize("name", ["NoAdaptation", "CORAL", "KMM", "MLLS", "Search"])
@pytest.mark.parametrize("code", [9999, -999])
def test_a_wild_target_value_spoils_no_other_row(name, code):
    X, y, X_target, y_target = blobs(rows=150, classes=3, offset=0)
    X_target[0, 0] = code
    X_target.flags.writeable = False
    fitted = model(name).fit(X, y, X_target=X_target)
    assert fitted.score(X_target, y_target) > 0.8
    assert any("median: 1." in note for note in fitted.notes_)


def test_a_wild_row_is_still_predicted_as_it_is():
    X, _, X_target, _ = blobs(offset=0)
    X_target[0, 0] = 5000
    fitted = model("NoAdaptation").fit(X, 2 * X[:, 0], X_target=X_target)
    np.testing.assert_allclose(fitted.predict(X_target), 2 * X_target[:, 0], rtol=0.02, atol=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_only_squashed_columns_are_touched(seed):
    rng = np.random.default_rng(seed)
    X, X_target = rng.normal(size=(2, 300, 6))
    X[:, 1], X_target[:, 1] = rng.random((2, 300)) < [[0.005], [0.5]]
    X[:, 2] = 0
    X_target += [3, 0, 0, 100, 0, 0]
    X_target[:, 4] *= 1000
    problem = acclimate.NoAdaptation().prepare(X, np.arange(300) % 2, X_target).problem
    plain = standardizer(X, X_target)
    for undone, columns in {"nothing": [], "offset": [3], "unit": [3, 4]}.items():
        scaling = unsquashed(problem, plain, undone)
        assert [at for at in np.flatnonzero(scaling.scale != plain.scale) if (at, undone) != (1, "unit")] == columns
        assert scaling(X)[:, columns].std(axis=0) == pytest.approx(np.ones(len(columns)), abs=0.2)


@pytest.mark.parametrize("name", ["NoAdaptation", "CORAL", "KMM", "BBSE", "Search"])
def test_weights_that_sum_to_one_are_as_good_as_any(name):
    X, y, X_target, _ = blobs(offset=0.5)
    weight = np.linspace(0.5, 1.5, len(y))
    usual, small = (model(name).fit(X, y, X_target=X_target, sample_weight=w) for w in (weight, weight / len(y)))
    np.testing.assert_allclose(small.predict_proba(X_target), usual.predict_proba(X_target), atol=1e-6)


def test_an_estimator_of_your_own_gets_the_weights_as_they_are():
    X, weight = blobs()[0], np.full(200, 0.01)
    fitted = acclimate.NoAdaptation(Ridge(), preprocess=None).fit(X, X[:, 0], sample_weight=weight)
    np.testing.assert_allclose(fitted.predict(X), Ridge().fit(X, X[:, 0], weight).predict(X), atol=1e-6)


@pytest.mark.parametrize("name", ["FeatureAugmentation", "JDOT", "TrAdaBoost"])
def test_an_unused_index_changes_nothing_for_a_nested_method(name):
    X, y, X_target, y_target = blobs(rows=60)
    given = {"X_target": X_target, "y_target": np.where(np.arange(60) < 10, y_target, np.nan)}
    plain, indexed = (
        model(name, estimator=acclimate.BBSE(), **({} if name[0] == "F" else {"rounds": 2})).fit(X, y, **given, **index)
        for index in ({}, {"domain_index": np.arange(60), "target_domain_index": np.arange(60, 120)})
    )
    np.testing.assert_array_equal(indexed.predict_proba(X_target), plain.predict_proba(X_target))


def test_pa1smt_learns_from_labelled_rows_where_it_has_moved_them():
    X, y, X_target, y_target = blobs(classes=3, offset=4)
    fitted = model("PA1SmT").fit(X, y, X_target=X_target, y_target=np.where(np.arange(200) < 150, y_target, np.nan))
    assert fitted.score(X_target, y_target) > 0.85


def test_a_stream_names_the_classes_that_it_cannot_follow():
    X, y, _, _ = blobs()
    assert not any("too few to follow" in note for note in model("OnlineAdapter").fit(X, y).notes_)
    y[:2] = 2
    assert any("too few to follow" in note for note in model("OnlineAdapter").fit(X, y).notes_)


def test_domain_scaling_undoes_a_change_of_unit():
    X, y, X_target, y_target = blobs(classes=3)
    X_target[:, 0] *= 1000
    assert model("DomainScaling").fit(X, y, X_target=X_target).score(X_target, y_target) > 0.8
