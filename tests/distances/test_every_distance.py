"""What every distance between samples promises."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from acclimate import InputError
from acclimate import distances as d


def joint(X, Y, **options):
    return d.joint_mmd([X, X], [Y, Y], **options)


#: With any setting fixed that the gradient would treat as a constant.
DISTANCES = {
    "mmd": partial(d.mmd, width=2.0),
    "mmd biased": partial(d.mmd, width=2.0, estimator="biased"),
    "mmd linear-time": partial(d.mmd, width=2.0, estimator="linear"),
    "mmd linear kernel": partial(d.mmd, kernel="linear"),
    "mk_mmd": partial(d.mk_mmd, widths=[1, 3], estimator="biased"),
    "joint_mmd": partial(joint, widths=[2, [1, 3]], estimator="biased"),
    "wasserstein": d.wasserstein,
    "wasserstein p=1": partial(d.wasserstein, p=1),
    "sinkhorn": partial(d.sinkhorn_divergence, epsilon=8.0, tolerance=1e-7),
    "sinkhorn p=1": partial(d.sinkhorn_divergence, p=1, epsilon=2.0, tolerance=1e-7),
    "sliced": partial(d.sliced_wasserstein, directions=8),
    "coral": d.coral_distance,
    "cmd": d.cmd,
    "homm": d.homm,
    "homm tuples": partial(d.homm, tuples=20),
    "density": d.maximum_density_divergence,
    "sample_kl": partial(d.sample_kl, neighbours=2),
}
DEFAULTS = [d.mmd, d.mk_mmd, joint, d.wasserstein, d.sinkhorn_divergence, d.sliced_wasserstein, d.cmd, d.homm]
NOT_ZERO = {"mmd", "mmd linear-time", "mmd linear kernel", "density"}
each = pytest.mark.parametrize("name", DISTANCES)


def samples(seed=0, rows=(7, 5), columns=3):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows[0], columns)), 1.5 * rng.standard_normal((rows[1], columns)) + 0.5


def tensors(*arrays):
    torch = pytest.importorskip("torch")
    return [torch.tensor(array, requires_grad=True) for array in arrays]


@each
def test_tensors_give_the_same_value_and_a_true_gradient(name):
    X, Y = samples()
    inputs = tensors(X, Y)
    assert DISTANCES[name](*inputs).item() == pytest.approx(DISTANCES[name](X, Y), rel=1e-9)
    assert DISTANCES[name](inputs[0], Y).item() == pytest.approx(DISTANCES[name](X, Y), rel=1e-9)
    assert pytest.importorskip("torch").autograd.gradcheck(DISTANCES[name], inputs, eps=1e-5, fast_mode=True)


@each
def test_identical_samples_give_zero_and_a_finite_gradient(name):
    X = np.repeat(samples()[0], 2, axis=0)
    inputs = tensors(X, X)
    value = DISTANCES[name](*inputs)
    value.backward()
    assert all(tensor.grad.isfinite().all() for tensor in inputs)
    assert name in NOT_ZERO or value.item() == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("distance", DEFAULTS)
def test_collapsed_half_precision_features_still_train(distance):
    inputs = tensors(np.ones((6, 3), dtype=np.float16), np.ones((4, 3), dtype=np.float16))
    value = distance(*inputs)
    value.backward()
    assert value.item() == pytest.approx(0, abs=1e-6)
    assert inputs[0].grad.isfinite().all()


@each
def test_autocast_changes_nothing(name):
    torch = pytest.importorskip("torch")
    inputs = tensors(*(Z.astype(np.float32) for Z in samples()))
    with torch.autocast("cpu"):
        value = DISTANCES[name](*inputs)
    assert value == DISTANCES[name](*inputs)


@each
def test_float32_survives_a_large_shared_offset(name):
    X, Y = (Z.astype(np.float32) + 1000 for Z in samples(rows=(40, 30)))
    value = DISTANCES[name](X, Y, **({"tolerance": 1e-4} if "sinkhorn" in name else {}))
    assert value.dtype == np.float32
    assert value == pytest.approx(DISTANCES[name](X.astype(float) - 1000, Y.astype(float) - 1000), rel=5e-3)


@each
@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), rows=st.tuples(st.integers(3, 12), st.integers(3, 12)), columns=st.integers(1, 30))
def test_order_of_rows_and_of_samples_does_not_matter(name, seed, rows, columns):
    X, Y = samples(seed, rows, columns)
    X.flags.writeable = Y.flags.writeable = False
    value = DISTANCES[name](X, Y)
    assert np.isfinite(value)
    if name != "mmd linear-time":
        other = (X[::-1], Y[::-1]) if name == "sample_kl" else (Y[::-1], X[::-1])
        assert DISTANCES[name](*other) == pytest.approx(value, rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("distance", [*DISTANCES.values(), d.mmd_test, d.classifier_test, d.proxy_a_distance])
def test_bad_samples_are_named(distance):
    X, Y = samples()
    for bad, message in (
        (Y[:, :2], "columns"),
        (Y[:0], "row"),
        (Y * np.nan, "Y holds NaN"),
        (Y.astype(str), "real numbers"),
        ([[1, 2, 3], [1]], "rectangular"),
        (Y[None], "shape"),
        (sparse.csr_array(Y), "sparse"),
    ):
        with pytest.raises(InputError, match=message):
            distance(X, bad)


@pytest.mark.parametrize(
    ("distance", "setting"),
    [
        (d.mmd, {"width": 0}),
        (d.mmd, {"estimator": "quick"}),
        (d.mk_mmd, {"widths": []}),
        (d.mk_mmd, {"kernel_weights": [1, 2]}),
        (joint, {"widths": [1]}),
        (d.wasserstein, {"p": 0.5}),
        (d.sinkhorn_divergence, {"epsilon": 0}),
        (d.sliced_wasserstein, {"directions": 0}),
        (d.cmd, {"span": -1}),
        (d.homm, {"order": 2.5}),
        (d.maximum_density_divergence, {"X_labels": [0]}),
        (d.sample_kl, {"neighbours": 9}),
        (d.mmd_test, {"permutations": 0}),
    ],
)
def test_bad_settings_are_named(distance, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        distance(*samples(), **setting)


def test_tables_are_matched_by_column_name():
    X, Y = (pd.DataFrame(Z, columns=list("abc")) for Z in samples())
    assert d.mmd(X, Y[["c", "a", "b"]]) == pytest.approx(d.mmd(*samples()), rel=1e-12)
    with pytest.raises(InputError, match="'b'"):
        d.mmd(X, Y.drop(columns="b"))


@pytest.mark.parametrize("distance", [d.mmd, d.homm, d.sample_kl])
def test_no_matrix_of_all_pairs_is_held(distance):
    X, Y = samples(rows=(3000, 3000), columns=20)
    tracemalloc.start()
    try:
        distance(X, Y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(X) * len(Y)


def test_the_backward_pass_holds_no_matrix_of_all_pairs():
    torch = pytest.importorskip("torch")
    X, Y = tensors(*samples(rows=(700, 600)))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda part: saved.append(part.numel()) or part, lambda part: part):
        value = d.mmd(X, Y, width=2.0, estimator="biased")
    assert sum(saved) < len(X) * len(Y) / 10

    def mean_kernel(A, B):
        return torch.exp(-((A[:, None] - B) ** 2).sum(-1) / 8).mean()

    plain = mean_kernel(X, X) + mean_kernel(Y, Y) - 2 * mean_kernel(X, Y)
    torch.testing.assert_close(torch.autograd.grad(value, X), torch.autograd.grad(plain, X))
