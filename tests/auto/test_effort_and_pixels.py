"""Effort and the time budget, small images, and columns that are stuck in the target."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from problems import blobs, many_columns
from scipy import ndimage
from sklearn.datasets import load_digits

import acclimate
from acclimate import AutoClassifier, InputError
from acclimate.auto import effort
from acclimate.auto.grid import edges_of
from acclimate.core.edges import Edges
from acclimate.core.problem import Problem
from acclimate.encode.encoders import ArrayEncoder


def used(model):
    return [member for member in model.members_ if member.weight]


@pytest.fixture(scope="module")
def reframed():
    """Four digits that fill the source's images, and are small, faint and off centre in the target's."""
    images, y = load_digits(n_class=4, return_X_y=True)
    images = images.reshape(-1, 8, 8)[:400]
    small = np.pad(ndimage.zoom(images[200:], (1, 1.25, 1.25), order=1), ((0, 0), (1, 5), (5, 1)))
    return ndimage.zoom(images[:200], (1, 2, 2), order=1), y[:200], 3 + small / 2, y[200:400]


@pytest.fixture(scope="module")
def on_images(reframed):
    X, y, X_target, _ = reframed
    return AutoClassifier(random_state=0).fit(X, y, X_target=X_target)


def test_images_are_matched_whatever_their_framing(reframed, on_images, tmp_path):
    *_, X_target, truth = reframed
    assert on_images.score(X_target, truth) > 0.8
    assert on_images.diagnosis_.size == "large"
    on_images.save(tmp_path / "model")
    alone = acclimate.load(tmp_path / "model").predict_proba(X_target[:1])
    np.testing.assert_allclose(alone, on_images.predict_proba(X_target)[:1], atol=1e-4)


def test_a_table_of_pixels_is_seen_to_be_one(reframed):
    X, y, X_target, truth = reframed
    X, X_target = (pd.DataFrame(each.reshape(200, -1)).add_prefix("p").assign(site="a") for each in (X, X_target))
    assert AutoClassifier(effort="quick", random_state=0).fit(X, y, X_target=X_target).score(X_target, truth) > 0.8


def test_images_are_adapted_to_without_the_source(reframed):
    X, y, X_target, truth = reframed
    assert AutoClassifier(random_state=0).fit(X, y).adapt(X_target).score(X_target, truth) > 0.65


def test_a_chosen_method_gets_the_pixels_and_a_fair_estimate(reframed):
    X, y, X_target, truth = reframed
    model = AutoClassifier(method="NoAdaptation", effort="quick", random_state=0).fit(X, y, X_target=X_target)
    assert model.score(X_target, truth) < 0.6
    assert model.estimate_.value == pytest.approx(model.score(X_target, truth), abs=0.12)


def grid_of(X):
    X = X.reshape(len(X), -1)
    problem = Problem(X=X, y=np.zeros(len(X)), weight=np.ones(len(X)), X_target=X[:0], n_classes=0)
    return edges_of(problem, ArrayEncoder(np.zeros(X.shape[1])))


@pytest.mark.parametrize(("height", "width", "channels"), [(12, 12, 1), (10, 18, 1), (20, 14, 3)])
def test_the_grid_of_flattened_images_is_found(height, width, channels):
    noise = np.random.default_rng(0).normal(size=(80, height, width, channels))
    images = ndimage.gaussian_filter(noise, (0, 1.5, 1.5, 0))
    for layout in (images, images.transpose(0, 3, 1, 2)):
        edges = grid_of(layout)
        found = layout.reshape(80, -1)[:, edges.columns].reshape(80, *edges.shape)
        np.testing.assert_array_equal(found, images.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("kind", ["noise", "spectra", "factors", "constant"])
def test_other_columns_are_not_taken_for_pixels(kind):
    noise = np.random.default_rng(0).normal(size=(80, 256))
    rows = {"noise": noise, "spectra": noise.cumsum(axis=1), "factors": noise[:, :3] @ noise[:3], "constant": 0 * noise}
    assert grid_of(rows[kind]) is None


@pytest.mark.parametrize("seed", range(3))
def test_edges_ignore_contrast_and_follow_a_move(seed):
    rng, edges = np.random.default_rng(seed), Edges(np.arange(400), (1, 20, 20))
    images = np.pad(rng.random((5, 8, 8)), ((0, 0), (4, 8), (4, 8)))
    changed = rng.uniform(0.1, 1e6) * np.roll(images, (3, 2), axis=(1, 2)) + rng.normal()
    np.testing.assert_allclose(edges(changed.reshape(5, -1)), edges(images.reshape(5, -1)), atol=2e-3)
    assert not edges(np.ones((1, 400))).any()


def test_in_colour_an_edge_counts_the_same_either_way_round():
    images = np.zeros((2, 3, 16, 16))
    images[:, 0, 3:13, 3:6], images[0, 0, 3:13, 9:12], images[1, 0, 3:13, 9:12] = 1, 0.5, -0.5
    first, second = Edges.of(np.arange(768), (3, 16, 16))(images.reshape(2, -1))
    np.testing.assert_allclose(first, second, atol=0.03)


def test_a_thorough_fit_adds_a_network_for_pixels(reframed, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("acclimate.auto.deep_member.STEPS", 60)
    X, y, X_target, truth = reframed
    model = AutoClassifier(effort="thorough", random_state=0).fit(X, y, X_target=X_target)
    assert [member.method for member in model.members_].count("FixMatch") == 1
    assert sum(member.weight for member in model.members_) == pytest.approx(1)
    assert model.score(X_target, truth) > 0.8


def test_a_quick_fit_has_fewer_members_and_still_adapts():
    X, y, X_target, truth = many_columns()
    quick, normal = (AutoClassifier(effort=level, random_state=0) for level in ("quick", "normal"))
    assert len(used(quick.fit(X, y, X_target=X_target))) < len(used(normal.fit(X, y, X_target=X_target)))
    assert quick.score(X_target, truth) > np.mean(quick.predict_unadapted(X_target) == truth) + 0.1


def test_a_spent_budget_leaves_a_whole_model_and_says_what_was_cut(monkeypatch):
    clock = itertools.count(1e12)
    monkeypatch.setattr(effort, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    X, y, X_target, truth = many_columns()
    model = AutoClassifier(time_budget=0.5, random_state=0).fit(X, y, X_target=X_target)
    assert "SelfTraining" not in {member.method for member in used(model)}
    assert model.score(X_target, truth) >= np.mean(model.predict_unadapted(X_target) == truth)
    assert "learning from the target's clusters" in " ".join(model.notes_)
    assert "over its budget" in " ".join(model.notes_)


def test_an_ample_budget_changes_nothing():
    X, y, X_target, _ = blobs()
    free, bound = (AutoClassifier(time_budget=s, random_state=0).fit(X, y, X_target=X_target) for s in (None, 1e6))
    np.testing.assert_array_equal(free.predict_proba(X_target), bound.predict_proba(X_target))
    assert free.notes_ == bound.notes_


@pytest.mark.parametrize("setting", [{"effort": "max"}, {"time_budget": 0}, {"time_budget": "1h"}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        AutoClassifier(**setting).fit(*blobs()[:2])


def test_a_column_that_holds_a_code_for_gaps_is_done_without():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X, X_target = 10 + rng.normal(size=(2, 400, 3)) + y[:, None] * [3, 2.5, 0]
    X_target[rng.random(400) < 0.8, 0] = 0
    model = AutoClassifier(random_state=0).fit(X, y, X_target=X_target)
    assert np.mean(model.predict_unadapted(X_target) == y) < 0.7
    assert model.score(X_target, y) > 0.83


def test_a_rare_subgroup_that_fills_the_target_keeps_its_column():
    rng = np.random.default_rng(0)

    def rows(count, share):
        X = np.column_stack([rng.normal(size=count), rng.random(count) < share])
        return X, X[:, 0] + 2 * X[:, 1] > 1

    (X, y), (X_target, truth) = rows(2000, 0.025), rows(400, 0.8)
    assert AutoClassifier(effort="quick", random_state=0).fit(X, y, X_target=X_target).score(X_target, truth) > 0.9
