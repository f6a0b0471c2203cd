"""Extrapolation on trends whose continuation is known."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge

from acclimate import AutoRegressor, Extrapolation, InputError, NoAdaptation


def trend(seed, move=2.0):
    rng = np.random.default_rng(seed)
    X, X_target = rng.normal(size=(2, 600, 4))
    X_target[:, 0] += move
    y, y_target = (3 * rows[:, 0] + rows[:, 1] + rng.normal(0, 0.5, len(rows)) for rows in (X, X_target))
    return X, y, X_target, y_target


def error(model, X, y):
    return np.abs(model.predict(X) - y).mean()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("move", [-2.0, 2.0])
def test_shrunken_slopes_are_carried_further(seed, move):
    X, y, X_target, y_target = trend(seed, move)
    plain, carried = (method(Ridge(100)).fit(X, y, X_target=X_target) for method in (NoAdaptation, Extrapolation))
    assert carried.shortfall_ > 0.1
    assert error(carried, X_target, y_target) < 0.6 * error(plain, X_target, y_target)
    np.testing.assert_allclose(carried.predict(X, domain="source"), plain.predict(X), atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_model_that_extrapolates_rightly_is_left_almost_alone(seed):
    X, y, X_target, _ = trend(seed)
    assert abs(Extrapolation(LinearRegression()).fit(X, y, X_target=X_target).shortfall_) < 0.04


def test_a_trend_that_flattens_is_not_carried_further():
    X, _, X_target, _ = trend(0)
    model = Extrapolation(LinearRegression()).fit(X, np.minimum(X[:, 0], 0.3), X_target=X_target)
    assert model.shortfall_ == 0


def test_whole_number_labels_are_not_taken_for_classes():
    X, y, X_target, _ = trend(0)
    assert Extrapolation().fit(X, np.sign(y).astype(int), X_target=X_target).task_ == "regression"


def test_too_few_rows_change_nothing_and_a_bad_limit_is_refused():
    X, y, X_target, _ = trend(0)
    assert Extrapolation().fit(X[:30], y[:30], X_target=X_target).shortfall_ == 0
    with pytest.raises(InputError, match="limit"):
        Extrapolation(limit=0).fit(X, y, X_target=X_target)


def test_the_automatic_mode_follows_a_steepening_trend_further():
    X, y, X_target, y_target = trend(0, 1.2)
    y, y_target = y + X[:, 0] ** 2, y_target + X_target[:, 0] ** 2
    model = AutoRegressor(random_state=0).fit(X, y, X_target=X_target)
    assert sum(member.weight for member in model.members_ if member.method == "Extrapolation") > 0.5
    bias, before = (np.mean(predict(X_target) - y_target) for predict in (model.predict, model.predict_unadapted))
    assert before < bias
