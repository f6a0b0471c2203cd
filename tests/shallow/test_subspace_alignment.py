"""CORAL, SA, SDA and GFK against their closed forms, and what all the subspace methods share."""

import numpy as np
import pytest
from problems import blobs
from scipy import linalg
from sklearn.base import BaseEstimator, RegressorMixin

from acclimate import CORAL, GFK, JDA, LPJT, MEDA, SA, SDA, SPL, TCA, NoAdaptation
from acclimate.core.problem import Problem
from acclimate.shallow.linalg import Spectrum
from acclimate.shallow.spheres import sphere_for
from acclimate.shallow.subspaces import geodesic_map

METHODS = [CORAL, SA, SDA, GFK, TCA, JDA, MEDA, SPL, LPJT]


def mapped_rows(method, X, X_target, sample_weight=None, **settings):
    """What the base estimator is fitted to, and what it is asked about."""
    seen = []

    class Spy(RegressorMixin, BaseEstimator):
        def fit(self, X, y, sample_weight=None):
            seen.append(X)
            return self

        def predict(self, X):
            seen.append(X)
            return np.zeros(len(X))

    model = method(Spy(), preprocess=None, **settings)
    model.fit(X, np.linspace(0, 1, len(X)), X_target=X_target, sample_weight=sample_weight).predict(X_target)
    return seen


def distorted(seed, rows=(120, 90), columns=6):
    rng = np.random.default_rng(seed)
    return [
        rng.normal(size=(n, columns)) @ rng.normal(size=(columns, columns)) + rng.normal(size=columns) for n in rows
    ]


def covariance(X):
    return np.cov(X.T, bias=True)


def axes(X, count):
    return np.linalg.svd(X - X.mean(axis=0))[2][:count].T


@pytest.mark.parametrize("method", METHODS)
def test_the_blobs_are_solved(method):
    X, y, X_target, y_target = blobs()
    assert NoAdaptation().fit(X, y, X_target=X_target).score(X_target, y_target) < 0.7
    model = method(random_state=0).fit(X, y, X_target=X_target)
    assert model.score(X_target, y_target) > 0.9
    assert model.score(*blobs(seed=1, rows=1000)[2:]) > 0.89
    assert (model.predict(X, domain="source") == y).mean() > 0.89


@pytest.mark.parametrize("method", [*METHODS, lambda **settings: TCA(kernel="rbf", **settings)])
def test_tensors_give_the_same_model(method):
    torch = pytest.importorskip("torch")
    X, y, X_target, _ = blobs(rows=60)
    on_device = method(random_state=0).fit(torch.tensor(X), torch.tensor(y), X_target=torch.tensor(X_target))
    expected = method(random_state=0).fit(X, y, X_target=X_target).predict_proba(X_target)
    np.testing.assert_allclose(on_device.predict_proba(torch.tensor(X_target)), expected, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_many_more_columns_than_rows(method):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 3
    X, X_target = rng.normal(size=(2, 60, 600)) + 0.4 * rng.normal(size=(3, 600))[y]
    assert method(random_state=0).fit(X, y, X_target=X_target + 2).score(X_target + 2, y) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_coral_without_a_ridge_matches_the_covariances(seed):
    source, target = mapped_rows(CORAL, *distorted(seed), regularization=0)
    np.testing.assert_allclose(covariance(source), covariance(target), atol=1e-6)
    np.testing.assert_allclose(source.mean(axis=0), target.mean(axis=0), atol=1e-8)


@pytest.mark.parametrize("columns", [6, 150])
def test_coral_is_the_product_of_symmetric_roots(columns):
    X, X_target = distorted(0, columns=columns)
    ridge = 0.3 * (X.var(axis=0).mean() + X_target.var(axis=0).mean()) / 2 * np.eye(columns)
    alignment = np.linalg.solve(linalg.sqrtm(covariance(X) + ridge), linalg.sqrtm(covariance(X_target) + ridge))
    assert not np.allclose(alignment, alignment.T, atol=1e-3)
    source, _ = mapped_rows(CORAL, X, X_target, regularization=0.3)
    np.testing.assert_allclose(source, (X - X.mean(axis=0)) @ alignment, atol=1e-7)


def test_only_matching_the_spread_undoes_a_change_of_scale():
    X, y, X_target, y_target = blobs(classes=4, rows=400, offset=0)
    X_target[:, 0] *= 3

    def accuracy(model):
        return model.fit(X, y, X_target=X_target).score(X_target, y_target)

    assert min(accuracy(CORAL(regularization=0.01)), accuracy(CORAL()), accuracy(SDA())) > 0.83
    assert max(accuracy(CORAL(regularization=1e6)), accuracy(SA())) < 0.7


def test_sa_is_its_formula_and_lengthens_no_row():
    X, X_target = distorted(1)
    source, target = mapped_rows(SA, X, X_target, n_components=3)
    own, other, centred = axes(X, 3), axes(X_target, 3), X - X.mean(axis=0)
    expected = centred @ own @ own.T @ other @ other.T @ (X_target - X_target.mean(axis=0)).T
    np.testing.assert_allclose(source @ target.T, expected, atol=1e-8)
    assert (np.linalg.norm(source, axis=1) <= np.linalg.norm(centred, axis=1)).all()


def test_sa_finds_the_same_axes_on_a_sample():
    X, X_target = np.random.default_rng(0).normal(size=(2, 15_000, 12)) * [5, 4, 3, *[1] * 9]
    y = X[:, 0] + X[:, 2] > 0
    exact, auto = (
        SA(n_components=3, form=form, preprocess=None, random_state=0).fit(X, y, X_target=X_target)
        for form in ("exact", "auto")
    )
    assert (exact.form_, auto.form_) == ("exact", "scalable")
    assert (exact.predict(X_target) == auto.predict(X_target)).mean() > 0.995


def test_sda_undoes_a_factor_that_sa_leaves():
    X = distorted(2)[0]
    np.testing.assert_allclose(*mapped_rows(SDA, X, 3 * X, n_components=3), atol=1e-8)
    source, target = mapped_rows(SA, X, 3 * X, n_components=3)
    np.testing.assert_allclose(3 * source, target, atol=1e-8)


def test_sda_with_every_axis_is_coral():
    source, target = mapped_rows(SDA, *distorted(3), n_components=6)
    coral_source, coral_target = mapped_rows(CORAL, *distorted(3), regularization=0)
    np.testing.assert_allclose(source @ target.T, coral_source @ coral_target.T, atol=1e-6)


@pytest.mark.parametrize(("columns", "count"), [(10, 3), (10, 5), (6, 4)])
def test_the_geodesic_kernel_is_the_integral_of_the_projectors(columns, count):
    X, X_target = distorted(4, columns=columns)
    start, end = axes(X, count), axes(X_target, count)
    # The geodesic from the Grassmann logarithm, which shares no step with the closed form.
    left, tangents, right = np.linalg.svd(end @ np.linalg.inv(start.T @ end) - start, full_matrices=False)
    times = (np.arange(2000) + 0.5) / 2000
    bases = [start @ right.T * np.cos(t * np.arctan(tangents)) + left * np.sin(t * np.arctan(tangents)) for t in times]
    integral = np.mean([basis @ basis.T for basis in bases], axis=0)
    assert np.trace(integral) == pytest.approx(count)
    source, target = mapped_rows(GFK, X, X_target, n_components=count, centre=False)
    np.testing.assert_allclose(source @ target.T, X @ integral @ X_target.T, atol=1e-4)


def test_equal_subspaces_give_their_projector():
    basis = axes(distorted(5)[0], 3)
    root = geodesic_map(basis, basis[:, ::-1])
    np.testing.assert_allclose(root @ root.T, basis @ basis.T, atol=1e-12)


def test_gfk_drops_the_columns_that_neither_domain_leads_with():
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    X, X_target = rng.normal(size=(2, 40, 12)) * [1, *[0.05] * 11] + np.eye(12)[0] * 4 * y[:, None]
    root = mapped_rows(GFK, X, X_target, n_components=1)[0]
    assert abs(np.corrcoef(root[:, 0], X[:, 0])[0, 1]) > 0.999
    assert root[:, 1:].std() < 0.01


@pytest.mark.parametrize("shape", [(30, 5), (8, 40)])
def test_a_whole_weight_is_a_repeated_row(shape):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=shape), rng.integers(1, 4, shape[0])
    problem = Problem(X=X, y=counts, weight=counts / counts.mean(), X_target=X, n_classes=0)
    weighted = Spectrum.of(problem, X, problem.weight)
    np.testing.assert_allclose(
        (weighted.axes * weighted.variances) @ weighted.axes.T, covariance(X.repeat(counts, axis=0)), atol=1e-10
    )


def test_the_sphere_keeps_a_rows_length_and_barely_changes_wide_rows():
    rng = np.random.default_rng(0)
    narrow, wide = rng.normal(size=(50, 1)), rng.normal(size=(50, 800))
    sphere = sphere_for(narrow)
    lifted = sphere(narrow)
    np.testing.assert_allclose(sphere.height * lifted[:, :1] / lifted[:, 1:], narrow)
    plain = wide / np.linalg.norm(wide, axis=1, keepdims=True)
    np.testing.assert_allclose(sphere_for(wide)(wide)[:, :-1], plain, rtol=0.005)
