"""Each distance against a closed form or an independent formula."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, pdist

from acclimate import InputError
from acclimate import distances as d
from acclimate.distances.kernels import gaussian_kernel, median_width


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


X, Y = normal(0, 40, 3), 1.3 * normal(1, 30, 3) + 0.4


def test_median_width_ignores_copies_and_an_outlier():
    rows = np.vstack([X[:-1], [[1e6, 0, 0]]])
    assert median_width(rows[:39]) == pytest.approx(np.median(pdist(rows[:39])))
    assert median_width(np.repeat(rows[:39], 5, axis=0)) == pytest.approx(np.median(pdist(rows[:39])))
    assert median_width(rows) == pytest.approx(np.median(pdist(rows)), rel=0.01)
    assert median_width(np.full((5, 2), 0.1)) == 1


def test_gaussian_kernel_is_accurate_far_from_the_origin():
    A = (X + 3000).astype(np.float32)
    np.testing.assert_allclose(gaussian_kernel(A, A, 2), np.exp(-cdist(A, A, "sqeuclidean") / 8), atol=1e-5)


def test_discrete_kl():
    p, q = [[1, 3, 0], [2, 2, 4]], [[2, 1, 1], [4, 4, 0]]
    np.testing.assert_allclose(d.kl_divergence(p, q), [stats.entropy(p[0], q[0]), np.inf])
    for bad in ([1, -1, 1], [0, 0, 0], [1, 1]):
        with pytest.raises(InputError):
            d.kl_divergence(p[0], bad)


def test_gaussian_kl():
    assert (d.gaussian_kl(0, 1, 0, 4), d.gaussian_kl(0, 4, 0, 1)) == pytest.approx((0.3181, 0.8069), abs=1e-4)
    p, q = (stats.multivariate_normal(Z.mean(axis=0), np.cov(Z.T)) for Z in (X, Y))
    draws = p.rvs(50_000, random_state=0)
    expected = np.mean(p.logpdf(draws) - q.logpdf(draws))
    assert d.gaussian_kl(p.mean, p.cov, q.mean, q.cov) == pytest.approx(expected, abs=0.02)
    with pytest.raises(InputError, match="covariance_q is not positive"):
        d.gaussian_kl(p.mean, p.cov, q.mean, np.zeros((3, 3)))


def test_kl_gradients():
    torch = pytest.importorskip("torch")
    moments = [torch.tensor(part, requires_grad=True) for Z in (X, Y) for part in (Z.mean(axis=0), np.cov(Z.T))]
    assert torch.autograd.gradcheck(d.gaussian_kl, moments)
    p, q = (torch.tensor(values, requires_grad=True) for values in (np.abs(X[0]), np.abs(Y[0])))
    assert torch.autograd.gradcheck(d.kl_divergence, (p, q))
    p = torch.tensor([0.0, 1.0], requires_grad=True)
    assert torch.autograd.grad(d.kl_divergence(p, p), p)[0].isfinite().all()


def test_sample_kl_approaches_the_gaussian_value_in_each_direction():
    narrow, wide = normal(0, 5000), 2 * normal(1, 3000)
    assert d.sample_kl(narrow, wide) == pytest.approx(0.3181, abs=0.04)
    assert d.sample_kl(wide, narrow) == pytest.approx(0.8069, abs=0.2)
    assert d.sample_kl(np.repeat(narrow, 7), wide) == d.sample_kl(narrow, wide)


def test_mmd_closed_forms():
    assert d.mmd([0], [1], width=1, estimator="biased") == pytest.approx(2 - 2 * np.exp(-0.5))
    gap = X.mean(axis=0) - Y.mean(axis=0)
    assert d.mmd(X, Y, kernel="linear", estimator="biased") == pytest.approx(gap @ gap)


def test_unbiased_mmd_across_tiles():
    A, B = normal(0, 700, 2), normal(1, 450, 2) + 0.2
    expected = sum(np.exp(-pdist(Z, "sqeuclidean") / 2).mean() for Z in (A, B))
    assert d.mmd(A, B, width=1) == pytest.approx(expected - 2 * np.exp(-cdist(A, B, "sqeuclidean") / 2).mean())


def test_linear_time_mmd_averages_to_the_quadratic_one_on_sorted_rows():
    A, B = np.sort(X[:, 0]), np.sort(Y[:25, 0])
    draws = [d.mmd(A, B, width=1, estimator="linear", random_state=seed) for seed in range(500)]
    assert np.mean(draws) == pytest.approx(d.mmd(A, B, width=1), abs=3 * stats.sem(draws))


def test_mk_mmd_is_the_weighted_mean_and_has_no_units():
    expected = 0.25 * d.mmd(X, Y, width=1) + 0.75 * d.mmd(X, Y, width=3)
    assert d.mk_mmd(X, Y, widths=[1, 3], kernel_weights=[1, 3]) == pytest.approx(expected)
    assert d.mk_mmd(1000 * X, 1000 * Y) == pytest.approx(d.mk_mmd(X, Y))


def test_mk_mmd_weights_find_the_scale_of_the_difference():
    rng = np.random.default_rng(0)
    A, B = (rng.integers(5, size=4000) + rng.normal(0, spread, 4000) for spread in (0.02, 0.3))
    weights = d.mk_mmd_weights(A, B, widths=[0.1, 3, 30])
    assert weights.sum() == pytest.approx(1)
    assert weights[0] > 0.5
    assert d.mk_mmd_weights(np.ones(9), np.ones(9)).sum() == 1


def test_joint_mmd_sees_a_change_of_pairing():
    first, second = X[:, 0], np.sign(X[:, 0])
    assert d.mk_mmd(second, second[::-1], estimator="biased") == pytest.approx(0, abs=1e-12)
    assert d.joint_mmd([first, second], [first, second[::-1]], estimator="biased") > 0.02
    assert d.joint_mmd([X, np.ones(40)], [Y, np.ones(30)]) == pytest.approx(d.mk_mmd(X, Y))


def test_wasserstein_of_a_translation():
    move = np.array([3.0, 0, -4])
    assert d.wasserstein(X, X + move) == pytest.approx(5)
    assert d.sinkhorn_divergence(X, X + move, epsilon=1) == pytest.approx(25, rel=1e-3)
    assert d.sliced_wasserstein(X, X + move, directions=4000) ** 2 == pytest.approx(25 / 3, rel=0.04)


def test_wasserstein_with_unequal_sizes():
    assert d.wasserstein(X, Y, p=1) == pytest.approx(stats.wasserstein_distance_nd(X, Y))
    assert d.wasserstein(X[:37], Y, p=1) == pytest.approx(stats.wasserstein_distance_nd(X[:37], Y))
    A, B = normal(0, 9001), normal(1, 5000) + 1
    assert d.wasserstein(A, B, p=1) == pytest.approx(stats.wasserstein_distance(A, B))
    assert d.sliced_wasserstein(A, B, p=1) == pytest.approx(stats.wasserstein_distance(A, B))
    with pytest.raises(InputError, match="sliced_wasserstein"):
        d.wasserstein(normal(0, 5000, 2), Y[:, :2])


def test_sinkhorn_divergence_runs_from_wasserstein_to_the_gap_between_means():
    gap = X.mean(axis=0) - Y.mean(axis=0)
    assert d.sinkhorn_divergence(X, Y, epsilon=0.01) == pytest.approx(d.wasserstein(X, Y) ** 2, rel=0.01)
    assert d.sinkhorn_divergence(X, Y, epsilon=1e5) == pytest.approx(gap @ gap, rel=0.01)


@pytest.mark.parametrize("columns", [3, 100])
def test_coral_distance(columns):
    A, B = normal(0, 12, columns), normal(1, 9, columns)
    assert d.coral_distance(A, B) == pytest.approx(np.sum((np.cov(A.T) - np.cov(B.T)) ** 2) / (4 * columns**2))
    assert d.coral_distance(A, 5 - A) == pytest.approx(0, abs=1e-12)


def test_cmd_matches_columns_one_by_one():
    assert d.cmd([0, 0, 0, 1], [1, 1, 1, 0]) == pytest.approx(0.8046875)
    assert d.cmd([0, 0, 0, 7], [7, 7, 7, 0], span=7) == pytest.approx(0.8046875)
    assert d.cmd(np.random.default_rng(0).permuted(X, axis=0), Y) == pytest.approx(d.cmd(X, Y))


@pytest.mark.parametrize("rows", [8, 30])
def test_homm_by_kernel_by_tensor_and_by_sampling(rows):
    A, B = X[:rows], Y[:rows]
    first, second = (np.einsum("ni,nj,nk->ijk", Z, Z, Z) / rows for Z in (A, B))
    assert d.homm(A, B, centre=False) == pytest.approx(np.mean((first - second) ** 2))
    assert d.homm(A, B, tuples=30_000) == pytest.approx(d.homm(A, B), rel=0.05)
    assert d.homm(A, B, order=2) == pytest.approx(4 * d.coral_distance(A, B) * (1 - 1 / rows) ** 2)


def test_maximum_density_divergence():
    between, within, other = (cdist(A, B, "sqeuclidean") for A, B in ((X, Y), (X, X), (Y, Y)))
    assert d.maximum_density_divergence(X, Y) == pytest.approx(between.mean() + within.mean() + other.mean())
    labels = np.where(X[:, 0] > 0.5, "high", "low")
    expected = between.mean() + within[labels[:, None] == labels].mean()
    assert d.maximum_density_divergence(X, Y, X_labels=labels, Y_labels=np.arange(30)) == pytest.approx(expected)


def test_counts_and_moments_from_pandas_are_matched_by_name():
    first, second = pd.Series([*"aaab"]).value_counts(), pd.Series([*"abbbbbbc"]).value_counts()
    assert d.kl_divergence(first, second) == pytest.approx(d.kl_divergence([3, 1, 0], [1, 6, 1]))
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)) * [1, 2, 3], columns=[*"xyz"])
    turned = table[[*"zxy"]]
    assert d.gaussian_kl(table.mean(), table.cov(), turned.mean(), turned.cov()) == pytest.approx(0, abs=1e-9)
    with pytest.raises(InputError, match="same columns"):
        d.gaussian_kl(table.mean(), table.cov(), turned.mean().rename(str.upper), turned.cov())
