"""The automatic mode with an index, and with a class that the source lacks."""

import numpy as np
import pandas as pd
import pytest
from problems import blobs, many_columns, mixed_table

import acclimate
from acclimate import AutoClassifier, AutoRegressor, InputError
from acclimate.datasets import demo_shift


def turning(angles, seed=0):
    """Two clusters, turned about the point between them."""
    rng, y = np.random.default_rng(seed), np.arange(len(angles)) % 2
    points = (2.5 * (2 * y - 1) + rng.normal(size=len(y)) + 1j * rng.normal(size=len(y))) * np.exp(
        1j * np.radians(angles)
    )
    return np.column_stack([points.real, points.imag]), y


def with_a_new_class(seed=0, offset=0.0):
    rng, y = np.random.default_rng(seed), np.arange(400) % 4
    X, X_target = 5 * np.eye(6)[y] + rng.standard_normal((2, 400, 6))
    return X[y < 3], y[y < 3], X_target + offset * rng.standard_normal(6), y


def test_classes_are_followed_through_half_a_turn(tmp_path):
    angles = np.random.default_rng(0).uniform(0, 180, 900)
    (X, y), (X_target, y_target) = turning(np.zeros(200)), turning(angles, 1)
    model = AutoClassifier(random_state=0).fit(X, y, X_target=X_target, target_domain_index=angles)
    assert (model.predict_unadapted(X_target) == y_target).mean() < 0.6
    assert model.estimate_.low < model.score(X_target, y_target, domain_index=angles) > 0.95
    assert sum(member.weight for member in model.members_) == pytest.approx(1)
    model.save(tmp_path / "model")
    model, (later, y_later) = acclimate.load(tmp_path / "model"), turning(np.full(200, 180), 2)
    assert min(model.score(later, y_later, domain_index=180), model.score(later, y_later)) > 0.9
    np.testing.assert_allclose(
        model.predict_proba(later[:1], domain_index=180), model.predict_proba(later, domain_index=180)[:1]
    )


def test_dates_lead_away_from_the_source_on_both_sides_and_without_it():
    angles, start = np.r_[np.linspace(-120, -10, 400), np.linspace(10, 120, 400)], pd.Timestamp("2024-06-01")
    (X, y), (X_target, y_target) = turning(np.zeros(200)), turning(angles, 1)
    dates = start + pd.to_timedelta(angles, "D")
    model = AutoClassifier(random_state=0).fit(X, y, domain_index=start).adapt(X_target, target_domain_index=dates)
    assert model.score(X_target, y_target, domain_index=dates) > 0.93
    with pytest.raises(InputError, match="dates"):
        model.predict(X_target, domain_index=angles)


def test_an_offset_that_grows_is_undone_period_by_period():
    rng = np.random.default_rng(0)
    loadings, causes, month = rng.standard_normal((2, 30)), rng.standard_normal((1200, 2)), np.arange(1200) // 300
    X = (
        causes @ loadings
        + 0.1 * rng.standard_normal((1200, 30))
        + np.outer(month, loadings[0] + rng.standard_normal(30))
    )

    def error(**index):
        model = AutoRegressor(random_state=0).fit(X[:300], causes[:300, 0], X_target=X[300:], **index)
        return np.abs(model.predict(X[300:], domain_index=month[300:]) - causes[300:, 0]).mean()

    assert error(target_domain_index=month[300:]) < error() / 2


@pytest.mark.parametrize("case", ["no drift", "overlapping classes", "one value"])
def test_an_index_that_cannot_help_changes_nothing(case):
    X, y, X_target, _ = many_columns(rows=300) if case == "no drift" else blobs(rows=400, offset=0)
    index = np.zeros(400) if case == "one value" else np.arange(len(y))
    if case == "overlapping classes":
        X[:, 0], X_target[:, 0] = X[:, 0] - 2 * y, X_target[:, 0] - 2 * y
        X_target[:, 1] += index / 200
    plain = AutoClassifier(random_state=0).fit(X, y, X_target=X_target)
    model = AutoClassifier(random_state=0).fit(X, y, X_target=X_target, target_domain_index=index)
    np.testing.assert_array_equal(model.predict(X_target, domain_index=index), plain.predict(X_target))
    assert model.notes_[-1].startswith("The index")


def test_class_shares_that_drift_are_not_taken_for_moving_classes():
    X, y, X_target, y_target = blobs(rows=600, offset=0)
    index = np.arange(600) + 450 * y_target
    model = AutoClassifier(random_state=0).fit(X, y, X_target=X_target, target_domain_index=index)
    assert model.score(X_target, y_target, domain_index=index) >= (model.predict_unadapted(X_target) == y_target).mean()


@pytest.mark.parametrize(("seed", "offset"), [(0, 0), (1, 0.6), (2, 1.0)])
def test_a_new_class_is_reported_and_answered_as_unknown(seed, offset):
    X, y, X_target, y_target = with_a_new_class(seed, offset)
    diagnosis = acclimate.diagnose(X, X_target, y=y)
    assert diagnosis.new_class == pytest.approx(0.25, abs=0.04)
    assert "new class" in str(diagnosis)
    assert not acclimate.diagnose(X, X_target[y_target < 3], y=y).new_class
    model = AutoClassifier(unknown=-1, random_state=seed)
    for fitted in (lambda: model.fit(X, y, X_target=X_target), lambda: model.fit(X, y).adapt(X_target)):
        assert np.mean(fitted().predict(X_target) == np.where(y_target < 3, y_target, -1)) > 0.95
    assert set(model.set_params(unknown=None).predict(X_target)) == {0, 1, 2}


def test_a_class_that_comes_only_later_is_unknown_too():
    X, y, X_target, y_target = with_a_new_class()
    model = AutoClassifier(unknown="other", random_state=0).fit(X, y, X_target=X_target[y_target < 3])
    assert np.mean(model.predict(X_target[y_target < 3]) == "other") < 0.01
    assert np.mean(model.predict(X_target[y_target == 3] * 1.5) == "other") > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_ordinary_shifts_raise_no_alarm(seed):
    (table, labels), (shifted, _) = mixed_table(seed), mixed_table(seed + 9, shift=1)
    for X, y, X_target in (
        blobs(seed)[:3],
        blobs(seed, classes=4)[:3],
        many_columns(seed, 200)[:3],
        (table, labels, shifted),
    ):
        assert not acclimate.diagnose(X, X_target, y=y).new_class


def test_the_stretched_tail_of_a_known_class_is_no_new_class():
    demo = demo_shift()
    X, X_target = (table.drop(columns=demo.label) for table in (demo.source, demo.target))
    assert AutoClassifier(random_state=0).fit(X, demo.source[demo.label], X_target=X_target).diagnosis_.new_class == 0


def test_classes_that_were_followed_are_not_called_new():
    turn, side = np.radians(np.r_[np.zeros(200), np.linspace(0, 120, 600)]), np.resize([-4, 4], 800)
    X = side[:, None] * np.column_stack([np.cos(turn), np.sin(turn)]) + np.random.default_rng(0).normal(size=(800, 2))
    model = AutoClassifier(random_state=0).fit(X[:200], side[:200], X_target=X[200:], target_domain_index=turn[200:])
    assert model.score(X[200:], side[200:], domain_index=turn[200:]) > 0.97
    assert not model.diagnosis_.new_class
