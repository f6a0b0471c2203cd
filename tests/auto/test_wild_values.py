"""A code such as 9999 among measurements spoils no other row, and nothing else is taken for one."""

import numpy as np
import pandas as pd
import pytest
from problems import blobs

import acclimate
from acclimate import AutoClassifier, AutoRegressor, NoAdaptation


def has_note(model):
    return any("9999" in note for note in model.notes_)


def instrument(seed=0):
    rng = np.random.default_rng(seed)
    X, X_target = rng.normal(size=(2, 400, 6))
    y, y_target = (rows[:, :3] @ [2, 1, 1] + rng.normal(0, 0.5, 400) for rows in (X, X_target))
    return X, y, 1.5 * X_target + [3, -3, 2, -2, 3, -3], y_target


@pytest.mark.parametrize(("side", "rows", "code"), [(2, 1, 9999), (2, 6, -999), (2, 16, 999), (0, 1, 9999)])
def test_classes_are_aligned_despite_codes(side, rows, code):
    X, y, X_target, y_target = data = blobs()
    data[side][:rows, 0] = code
    given = data[side].copy()
    model = AutoClassifier(random_state=0).fit(X, y, X_target=X_target)
    assert model.score(X_target[rows:], y_target[rows:]) > 0.88
    assert has_note(model)
    np.testing.assert_array_equal(data[side], given)


@pytest.mark.parametrize("without_source", [False, True])
def test_a_regression_and_its_estimate_survive_a_code(without_source, tmp_path):
    X, y, X_target, y_target = instrument()
    X_target[0, 0] = 9999
    X, X_target = pd.DataFrame(X).add_prefix("m"), pd.DataFrame(X_target).add_prefix("m")
    model = AutoRegressor(random_state=0)
    model = model.fit(X, y).adapt(X_target) if without_source else model.fit(X, y, X_target=X_target)
    assert np.abs(model.predict(X_target) - y_target).mean() < 0.55
    assert model.estimate_.value < 1.5
    assert model.unfamiliar(X_target[:1]).all()
    model.save(tmp_path / "model.acclimate")
    np.testing.assert_allclose(acclimate.load(tmp_path / "model.acclimate").predict(X_target), model.predict(X_target))


def test_far_values_that_mark_a_class_are_still_learned_from():
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(size=(2, 600, 3))
    y = 1 * (np.arange(600) % 20 == 0)
    X[y == 1, 0], X_target[y == 1, 0] = rng.uniform(1000, 2000, (2, 30))
    assert AutoClassifier(random_state=0).fit(X, y, X_target=X_target).score(X_target, y) > 0.99


def test_far_values_with_far_labels_are_real():
    X, _, X_target, _ = blobs(offset=0)
    X[:3, 0], X_target[0, 0] = [900, 1000, 1100], 950
    model = AutoRegressor(random_state=0).fit(X, 2 * X[:, 0], X_target=X_target)
    assert not has_note(model)
    assert model.predict(X_target[:1]) == pytest.approx(1900, rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_long_tails_flags_offsets_and_a_small_far_domain_are_left_alone(seed):
    rng = np.random.default_rng(seed)
    X, X_target = rng.normal(size=(2, 500, 4))
    for rows in (X, X_target):
        rows[:, 0] = rng.lognormal(size=500)
        rows[:, 1] = rng.choice([0, 0.04, 1], 500, p=[0.7, 0.26, 0.04])
    X_target[:, 2] += 1000
    X_target[:20, 3] += 1000
    sites = np.where(np.arange(500) < 20, "small", "large")
    assert not has_note(
        AutoClassifier(effort="quick").fit(X, np.arange(500) % 2, X_target=X_target, target_domains=sites)
    )
    assert has_note(NoAdaptation().fit(X, np.arange(500) % 2, X_target=X_target))


def test_a_code_does_not_hide_other_units():
    rng = np.random.default_rng(0)
    celsius, fahrenheit = rng.normal(37, 0.6, 300), rng.normal(37, 0.6, 300) * 1.8 + 32
    fahrenheit[:3] = -999
    (column,) = acclimate.diagnose(pd.DataFrame({"heat": celsius}), pd.DataFrame({"heat": fahrenheit})).columns
    assert column.change == "units"
