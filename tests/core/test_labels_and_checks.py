import numpy as np
import pandas as pd
import pytest
from problems import blobs, mixed_table
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import PolynomialFeatures

import acclimate
from acclimate import InputError, NoAdaptation
from acclimate.core.labels import infer_task
from acclimate.core.limits import MAX_CLASSES, MAX_COLUMNS, MAX_ROWS, MAX_SPARSE_COLUMNS


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["a", "b"] * 20, "classification"),
        ([True, False] * 20, "classification"),
        ([-1.0, 1.0] * 20, "classification"),
        (list(range(65)) * 8, "classification"),
        (list(range(100)), "regression"),
        (np.random.default_rng(0).poisson(12, 2000), "regression"),
        ([0.5, 1.0, 2.0] * 20, "regression"),
    ],
)
def test_task_inference(labels, task):
    assert infer_task(np.asarray(labels)) == task


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_missing_labels_are_left_out_not_learned(dtype):
    X, y, X_target, _ = blobs()
    labels = pd.Series(np.array(["no", "yes"])[y], dtype=dtype)
    labels[:7] = None
    model = NoAdaptation().fit(X, labels, X_target=X_target)
    assert list(model.classes_) == ["no", "yes"]
    assert "7 source rows have no label" in model.notes_[0]
    np.testing.assert_allclose(
        model.predict_proba(X), NoAdaptation().fit(X[7:], y[7:], X_target=X_target).predict_proba(X)
    )


X, Y, X_TARGET, _ = blobs()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[:-1]}, "one label for each of the 200 rows"),
        ({"y": np.zeros(200)}, "only one class"),
        ({"y": ["a", 1] * 100}, "all numbers, all booleans or all text"),
        ({"y_target": ["a"] * 200}, "text in one domain and numbers in the other"),
        ({"X_target": X_TARGET[:, :3]}, "target has 3 columns, but the source has 4"),
        ({"X": np.where(X > 2, np.inf, X)}, "infinite"),
        ({"X": np.where(X > 2, 9.9e37, X)}, "beyond 1e\\+35"),
        ({"X": X[:, 0]}, "Reshape"),
        ({"X": [[1, 2], [3]]}, "differ in length"),
        ({"X": pd.DataFrame(X, columns=list("abca"))}, "repeats the column name 'a'"),
        ({"sample_weight": -np.ones(200)}, "not negative"),
        ({"sample_weight": ["heavy"] * 200}, "must hold numbers"),
        ({"domains": [None] * 200}, "missing for 200 rows"),
    ],
)
def test_bad_input_is_named(change, message):
    model = NoAdaptation().fit(X, Y)
    with pytest.raises(InputError, match=message):
        model.fit(**{"X": X, "y": Y, "X_target": X_TARGET, **change})
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    ("rows", "limit"),
    [
        (np.broadcast_to(0.0, (MAX_ROWS + 1, 1)), MAX_ROWS),
        (np.broadcast_to(0.0, (2, MAX_COLUMNS + 1)), MAX_COLUMNS),
        (np.broadcast_to(0.0, (10**6, 10**4)), 2_000_000_000),
        (sparse.csr_array((2, MAX_SPARSE_COLUMNS + 1)), MAX_SPARSE_COLUMNS),
    ],
)
def test_oversized_input_is_refused_before_it_is_read(rows, limit):
    with pytest.raises(InputError, match=f"the limit is {limit:,}"):
        acclimate.AutoClassifier().fit(rows, [0, 1], X_target=rows)


def test_too_many_classes_are_refused():
    labels = np.arange(MAX_CLASSES + 1).astype(str)
    with pytest.raises(InputError, match="2,001 classes"):
        acclimate.AutoClassifier().fit(np.zeros((len(labels), 1)), labels)


def test_a_method_names_a_column_that_the_target_lacks():
    table, y = mixed_table()
    with pytest.raises(InputError, match="'ward'"):
        acclimate.CORAL().fit(table, y, X_target=table.drop(columns="ward"))


@pytest.mark.parametrize("change", [lambda Z: Z * 1e-6, lambda Z: Z + 1e7])
def test_the_default_estimator_needs_no_preprocessing(change):
    assert NoAdaptation(preprocess=None).fit(change(X), Y).score(change(X), Y) > 0.9


def test_a_transformer_is_applied_to_both_domains():
    ring = (X[:, 1] ** 2 + X[:, 2] ** 2 > 1.4).astype(int)
    model = acclimate.CORAL(LogisticRegression(C=100, max_iter=500), preprocess=PolynomialFeatures()).fit(
        X, ring, X_target=X
    )
    assert model.score(X, ring) > 0.95
