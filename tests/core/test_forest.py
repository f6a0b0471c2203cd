import re

import lightgbm
import numpy as np
import pytest

from acclimate.core.errors import ModelFileError
from acclimate.core.forest import Forest
from acclimate.core.steps import FOREST_ROWS, Trees


def rows(count, seed):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.standard_normal((count, 4)).round(2), rng.integers(4, size=(count, 2))])


def booster(gaps=False, categorical="auto", **settings):
    X = rows(1500, 0)
    y = X[:, 0] * X[:, 1] + (X[:, 4] == 2) + np.sin(3 * X[:, 2])
    classes = {"binary": 2, "multiclass": 3, "multiclassova": 3}.get(settings.get("objective"))
    y = np.digitize(y, (0, 1)[: classes - 1]) if classes else np.exp(y / 5)
    X[:: 7 if gaps else len(X), 0] = np.nan if gaps else 0
    settings = {"min_data_in_leaf": 1, "verbose": -1, "num_threads": 1, **settings}
    return lightgbm.train(settings, lightgbm.Dataset(X, y, categorical_feature=categorical), 12)


def expected(model, X):
    output = model.predict(X, num_threads=1).reshape(len(X), -1)
    return pytest.approx(output, rel=1e-6 if X.dtype == np.float32 else 1e-13)


@pytest.mark.parametrize("leaves", [2, 3, 8, 37, 256])
@pytest.mark.parametrize("task", [{}, {"objective": "binary"}, {"objective": "multiclass", "num_class": 3}])
def test_scores_are_lightgbms_to_the_last_bit(task, leaves):
    model = booster(gaps=leaves == 37, num_leaves=leaves, **task)
    forest = Forest.read(model.model_to_string())
    X = rows(FOREST_ROWS + 1, 1)
    for column in np.unique(forest.columns):
        thresholds = forest.thresholds[forest.columns == column]
        on_the_edge = thresholds[(abs(thresholds) > 1e-30) & (abs(thresholds) < 1e30)]
        X[: len(on_the_edge), column] = on_the_edge
    for part in (X, X[:1], np.asfortranarray(X, dtype=np.float32)):
        raw = model.predict(part, raw_score=True, num_threads=1)
        assert np.array_equal(forest.scores(part), raw.reshape(len(part), -1))
    assert Trees(model.model_to_string(), binary=False)(X) == expected(model, X)


def test_trees_of_one_leaf_and_many_blocks(monkeypatch):
    monkeypatch.setattr("acclimate.core.forest.BLOCK_ROWS", 100)
    monkeypatch.setattr("acclimate.core.forest.GROUP_LEAVES", 1)
    model, X = booster(objective="multiclass", num_class=4), rows(777, 1)
    assert "num_leaves=1\n" in model.model_to_string()
    assert np.array_equal(Forest.read(model.model_to_string()).scores(X), model.predict(X, raw_score=True))


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "poisson"},
        {"objective": "binary", "sigmoid": 1.5},
        {"objective": "multiclassova", "num_class": 3},
        {"reg_sqrt": True},
        {"linear_tree": True},
        {"zero_as_missing": True},
        {"categorical": [4]},
        {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1},
        {"num_leaves": 300},
        {"min_data_in_leaf": 1500},
    ],
    ids=str,
)
def test_any_other_model_is_left_to_lightgbm(settings):
    model, X = booster(**settings), rows(FOREST_ROWS, 1)
    assert Forest.read(model.model_to_string()) is None
    assert Trees(model.model_to_string(), binary=False)(X) == expected(model, X)


def test_rows_with_gaps_are_left_to_lightgbm():
    model, X = booster(gaps=True), rows(FOREST_ROWS, 1)
    X[::3, :2] = np.nan
    assert Trees(model.model_to_string(), binary=False)(X) == expected(model, X)


def test_a_tree_with_a_loop_is_refused():
    with pytest.raises(ModelFileError, match="loop"):
        Forest.read(re.sub(r"left_child=-?\d+", "left_child=0", booster().model_to_string()))
