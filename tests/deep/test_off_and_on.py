"""Each method fails a shift at strength 0, and solves it at its default, by its own terms and not by normalisation."""

import numpy as np
import pytest
from deep_problems import QUICK, far_shortcut, loud_shortcut, near_shortcut, noisy_shortcut, slid
from problems import blobs

import acclimate
from acclimate import deep

SOLVERS = {
    far_shortcut: "DDC DAN JAN DTN RTN DeepCORAL CMD WDGRL BSP CyCADA EntropyMinimization MCC",
    near_shortcut: "SWD",
    noisy_shortcut: "TPN ATM DANN CDAN MCD MDD ThreeCATN FixMatch MetaWeightedDANN",
    loud_shortcut: "HoMM DRCN",
    slid: "ADDA AdaBN CoGAN",
}
SHIFTS = {name: shift for shift, names in SOLVERS.items() for name in names.split()}


@pytest.mark.parametrize("name", SHIFTS)
def test_a_method_solves_the_shift_that_it_is_for(name):
    X, y, X_target, truth = SHIFTS[name]()
    off, on = (
        getattr(deep, name)(**QUICK, epochs=50, statistics="pooled", **strength).fit(X, y, X_target=X_target)
        for strength in ({"strength": 0}, {})
    )
    assert off.score(X_target, truth) < 0.75
    assert on.score(X_target, truth) > 0.87


def test_no_method_is_without_such_a_shift():
    ordinary = {
        n for n, method in acclimate.methods().items() if method.extra and method.facts.setting == "unsupervised"
    }
    assert ordinary - set(SHIFTS) == {"SourceOnly", "DSAN"}  # The second is tested with the methods for its setting.


def test_strength_zero_is_exactly_the_baseline_and_the_defaults_adapt():
    X, y, X_target, truth = blobs()
    off, plain = (
        model.fit(X, y, X_target=X_target)
        for model in (deep.MCD(strength=0, epochs=9, **QUICK), deep.SourceOnly(epochs=9, **QUICK))
    )
    np.testing.assert_array_equal(off.predict_proba(X_target), plain.predict_proba(X_target))
    assert plain.score(X_target, truth) < 0.7
    assert deep.DANN(random_state=0).fit(X, y, X_target=X_target).score(X_target, truth) > 0.87


@pytest.mark.parametrize("method", [deep.DANN, deep.MDD, deep.DAN])
def test_regression_learns_to_do_without_a_shortcut(method):
    rng = np.random.default_rng(0)
    y, truth = rng.uniform(-2, 2, (2, 256))
    X = np.column_stack([y, y, y]) + 0.1 * rng.standard_normal((256, 3))
    X_target = np.column_stack([truth, np.full((256, 2), 5)]) + 0.1 * rng.standard_normal((256, 3))
    off, on = (
        method(**QUICK, epochs=60, statistics="pooled", strength=strength).fit(X, 50 + 9 * y, X_target=X_target)
        for strength in (0, 1)
    )
    assert off.score(X_target, 50 + 9 * truth) < 0.4 < 0.55 < on.score(X_target, 50 + 9 * truth)
