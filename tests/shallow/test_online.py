"""OnlineAdapter on streams whose drift is known."""

import pickle

import numpy as np
import pytest
from problems import blobs

import acclimate
from acclimate import InputError
from acclimate.shallow.online import OnlineAdapter


def batch(seed, angle=0.0, place=0.0, rows=200):
    """Two clusters, turned about the point between them, and moved along a third column."""
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    points = (2.5 * (2 * y - 1) + rng.normal(size=rows) + 1j * rng.normal(size=rows)) * np.exp(1j * np.radians(angle))
    return np.column_stack([points.real, points.imag, place + rng.normal(size=rows)]), y


def fitted(**settings):
    return OnlineAdapter(random_state=0, **settings).fit(*batch(0, rows=400))


def test_it_follows_half_a_turn_that_the_frozen_model_gets_wholly_wrong():
    model = fitted()
    for step in range(1, 19):
        X, y = batch(step, 10 * step)
        assert model.partial_fit(X).score(X, y) > 0.9
    assert (model.predict(X, domain="source") == y).mean() < 0.1


def test_a_still_stream_raises_no_alarm_and_changes_nothing():
    model, (X, _) = fitted(), batch(99)
    before = model.predict_proba(X)
    assert [model.partial_fit(batch(seed, rows=30 + 10 * seed)[0]).drift_ for seed in range(1, 40)] == [None] * 39
    np.testing.assert_allclose(model.predict_proba(X), before)


@pytest.mark.parametrize("share", [1.0, 0.2])
def test_inverted_labels_fire_the_error_alarm_alone_and_the_source_loses_its_weight(share):
    model, alarms = fitted(), []
    for seed in range(1, 9):
        X, y = batch(seed)
        y = y if seed < 5 else 1 - y
        alarms.append(model.partial_fit(X, np.where(np.arange(200) < 200 * share, y, np.nan)).drift_)
        assert model.score(X, y) > 0.95
        assert (model.source_weight_ > 0.5) == (seed < 5)
    assert alarms == [None] * 4 + ["errors"] + [None] * 3


def test_earlier_domains_are_remembered_and_recognised(tmp_path):
    model, stops = fitted(), [(30 * step, 8.0 * step) for step in range(1, 6)]
    for seed, stop in enumerate(stops, start=1):
        assert model.partial_fit(batch(seed, *stop)[0]).drift_ == "rows"
    model.save(tmp_path / "model")
    loaded = acclimate.load(tmp_path / "model")
    assert loaded.domains_ == tuple(f"domain {number}" for number in range(1, 7))
    for stop in [(0, 0), *stops]:
        assert loaded.score(*batch(20, *stop)) > 0.93
    X = batch(21, *stops[1])[0]
    np.testing.assert_array_equal(loaded.partial_fit(X).predict_proba(X), model.partial_fit(X).predict_proba(X))
    assert (loaded.drift_, loaded.domain_, len(loaded.domains_)) == ("rows", "domain 3", 6)


def test_memory_is_bounded():
    model, sizes = fitted(memory=4), []
    for seed in range(1, 31):
        sizes.append(len(pickle.dumps(model.partial_fit(batch(seed, place=seed)[0]))))
    assert len(model.domains_) == 4
    assert max(sizes[6:]) < 1.02 * sizes[5]


def test_single_rows_wait_for_a_batch_and_are_never_saved(tmp_path):
    X, y, X_target, y_target = blobs()
    model = OnlineAdapter(batch_rows=50, random_state=0).fit(X, y)
    model.save(tmp_path / "before")
    for row in X_target[:49]:
        model.partial_fit(row[None])
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    assert model.partial_fit(X_target[49:50]).drift_ == "rows"
    assert model.score(X_target, y_target) > 0.85


def test_overlapping_classes_are_moved_by_labels_alone():
    X, y, X_target, y_target = blobs(rows=600)
    X[:, 0], X_target[:, 0] = X[:, 0] - 1.7 * y, X_target[:, 0] - 1.7 * y
    model = OnlineAdapter(random_state=0).fit(X, y, X_target=X_target)
    assert model.drift_ == "rows"
    np.testing.assert_allclose(model.predict_proba(X_target), model.predict_proba(X_target, domain="source"))
    for rows in np.split(np.arange(600), 3):
        model.partial_fit(X_target[rows], y_target[rows])
    assert model.score(X_target, y_target) > (model.predict(X_target, domain="source") == y_target).mean() + 0.1


def test_bad_batches_are_refused_and_leave_it_working():
    model, (X, y) = fitted(), batch(1)
    for arguments, message in (((X[:, :2],), "2 features"), ((X, y + 1), "no class '2'"), ((X, y[:5]), "one label")):
        with pytest.raises(InputError, match=message):
            model.partial_fit(*arguments)
    assert model.partial_fit(X[:0]).partial_fit(X, y).score(X, y) > 0.95
