import numpy as np
import pytest
from problems import blobs
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

from acclimate import MEDA
from acclimate.core.problem import Problem
from acclimate.shallow import meda
from acclimate.shallow.graphs import neighbour_edges
from acclimate.shallow.spheres import sphere_for


def on_sphere(X, X_target):
    """With every axis kept the geodesic map is a rotation, which the kernel ignores."""
    return map(sphere_for(X, X_target), (X, X_target))


def centred_scores(probabilities, like):
    """Undo the softmax, up to its temperature."""
    logs = np.log(probabilities) - np.log(probabilities).mean(axis=1, keepdims=True)
    like = like - like.mean(axis=1, keepdims=True)
    return logs * like.std() / logs.std(), like


@pytest.mark.parametrize("form", ["exact", "scalable"])
def test_without_alignment_or_smoothing_it_is_kernel_ridge(form):
    X, y, X_target, _ = blobs(classes=3, offset=0.5, columns=3)
    model = MEDA(n_components=3, alignment=0, smoothness=0, centre=False, preprocess=None, form=form, random_state=0)
    Z, Z_target = on_sphere(X, X_target)
    expected = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5).fit(Z, np.eye(3)[y]).predict(Z_target)
    scores = centred_scores(model.fit(X, y, X_target=X_target).predict_proba(X_target), expected)
    np.testing.assert_allclose(*scores, atol=0.005)


def test_a_round_solves_the_papers_dense_system():
    X, y, X_target, _ = blobs(classes=3, offset=1, columns=3, rows=150)
    Z = np.vstack(list(on_sphere(X, X_target)))
    squares = cdist(Z, Z, "sqeuclidean")
    guesses = y[squares[150:, :150].argmin(axis=1)]
    near = squares.argsort(axis=1).argsort(axis=1) <= 10
    W = (near | near.T) * (Z @ Z.T) * (1 - np.eye(300))
    L = np.eye(300) - W / np.sqrt(np.outer(W.sum(axis=0), W.sum(axis=0)))
    overall = np.repeat([1 / 150, -1 / 150], 150)
    E = np.vstack([normalize(np.eye(3)[y], "l1", axis=0), -normalize(np.eye(3)[guesses], "l1", axis=0)])
    M = 0.3 * 3 * np.outer(overall, overall) + 0.7 * E @ E.T
    J, K = np.diag(np.repeat([1.0, 0.0], 150)), np.exp(-squares / 2)
    beta = np.linalg.solve((J + 10 * M / np.linalg.norm(M) + L) @ K + 0.1 * np.eye(300), J @ np.eye(3)[np.tile(y, 2)])

    model = MEDA(n_components=3, balance=0.7, rounds=1, centre=False, preprocess=None, random_state=0)
    scores = centred_scores(model.fit(X, y, X_target=X_target).predict_proba(X_target), (K @ beta)[150:])
    np.testing.assert_allclose(*scores, atol=0.005)


def test_the_forms_agree_even_when_the_graph_is_built_on_a_sample(monkeypatch):
    monkeypatch.setattr(meda, "SAMPLE_ROWS", 250)
    X, y, X_target, _ = blobs(classes=3, rows=500)
    unseen = blobs(seed=1, classes=3, rows=1000)[2]
    exact, scalable = (MEDA(form=form, random_state=0).fit(X, y, X_target=X_target) for form in ("auto", "scalable"))
    assert (exact.form_, scalable.form_) == ("exact", "scalable")
    assert (exact.predict(unseen) == scalable.predict(unseen)).mean() > 0.96


def test_alignment_and_smoothing_follow_turned_moons():
    (X, y), (X_target, y_target) = (make_moons(300, noise=0.08, random_state=seed) for seed in (0, 1))
    angle = np.radians(35)
    X_target = X_target @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]

    def accuracy(**settings):
        model = MEDA(width=0.25, preprocess=None, random_state=0, **settings)
        return model.fit(X, y, X_target=X_target).score(X_target, y_target)

    assert accuracy() > accuracy(alignment=0, smoothness=0) + 0.04


def test_the_balance_tells_a_shift_within_classes_from_one_of_the_whole():
    X, y, X_target, _ = blobs(offset=0, rows=1000)

    def balance(move):
        moved = X_target + np.outer(move, [0, 1, 0, 0])
        return meda.estimated_balance(Problem(X=X, y=y, weight=np.ones(1000), X_target=moved, n_classes=2), y)

    assert balance(4 * y - 2) > 0.9
    assert balance(np.full(1000, 2)) == pytest.approx(0.5, abs=0.05)


def test_a_row_is_never_its_own_neighbour_even_among_copies():
    starts, ends, _ = neighbour_edges(np.eye(2).repeat(10, axis=0), 3)
    assert (starts != ends).all()
    assert (np.bincount(starts) == 3).all()


@pytest.mark.parametrize("form", ["exact", "scalable"])
def test_the_scale_of_the_weights_changes_nothing(form):
    X, y, X_target, _ = blobs(rows=60)
    weight = np.linspace(1, 2, 60)
    light, heavy = (
        MEDA(form=form, random_state=0).fit(X, y, X_target=X_target, sample_weight=w) for w in (weight, 1e4 * weight)
    )
    np.testing.assert_allclose(light.predict_proba(X_target), heavy.predict_proba(X_target), atol=1e-6)
