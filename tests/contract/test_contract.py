"""What every estimator promises. The cases come from each method's declared facts."""

import subprocess
import sys
import tracemalloc
import zipfile
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from contract.cases import EXCUSED, build, fit, some_labels
from problems import blobs, mixed_table
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

import acclimate

METHODS = {name: method for name, method in acclimate.methods().items() if not method.extra or find_spec("torch")}
CLASSIFIERS = {name: method for name, method in METHODS.items() if "classification" in method.facts.tasks}
REGRESSORS = {name: method for name, method in METHODS.items() if "regression" in method.facts.tasks}
WRAPPERS = {name: method for name, method in CLASSIFIERS.items() if "estimator" in method().get_params()}
CLASSIFIERS["AutoClassifier"] = acclimate.AutoClassifier
REGRESSORS["AutoRegressor"] = acclimate.AutoRegressor


def each(methods):
    return pytest.mark.parametrize("method", methods.values(), ids=methods)


@pytest.fixture(autouse=True)
def excuses(request):
    method = getattr(request.node, "callspec", None) and request.node.callspec.params["method"]
    if reason := method and EXCUSED.get((method.__name__, request.node.originalname)):
        pytest.skip(reason)


def assert_probabilities(model, X, classes):
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (X.shape[0], classes)
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert (model.classes_[probabilities.argmax(axis=1)] == model.predict(X)).all()


@each(CLASSIFIERS)
def test_label_spelling_changes_nothing(method):
    X, y, X_target, y_target = blobs()
    reference = fit(build(method), X, y, X_target, y_target)
    for names in ([-1, 1], [1, 2], ["no", "yes"], [False, True], np.array([0, 255], dtype=np.uint8)):
        names = np.asarray(names)
        model = fit(build(method), X, names[y], X_target, names[y_target])
        assert model.predict(X_target).dtype == names.dtype
        np.testing.assert_array_equal(model.predict(X_target), names[reference.predict(X_target)])
        assert getattr(model, "estimate_", None) == getattr(reference, "estimate_", None)


@each(REGRESSORS)
def test_regression_follows_a_shift_of_the_labels(method, tmp_path):
    X, _, X_target, _ = blobs(offset=0.3)
    y, y_target = np.round(X[:, 1] + X[:, 2]), np.round(X_target[:, 1] + X_target[:, 2])
    assert -1 in y
    model = fit(build(method, "regression"), X, y, X_target, y_target)
    raised = fit(build(method, "regression"), X, y + 100, X_target, y_target + 100)
    np.testing.assert_allclose(raised.predict(X_target) - 100, model.predict(X_target), atol=0.1)
    assert np.abs(model.predict(X_target) - y_target).mean() < np.abs(y_target).mean()
    assert not hasattr(model, "predict_proba")
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(acclimate.load(tmp_path / "model").predict(X_target), model.predict(X_target))


@each(CLASSIFIERS)
def test_read_only_input_is_accepted(method):
    arrays = [*blobs(), np.linspace(1, 2, 200)]
    for array in arrays:
        array.flags.writeable = False
    model = fit(build(method), *arrays[:4], sample_weight=arrays[4])
    assert_probabilities(model, arrays[2], 2)


@each(CLASSIFIERS)
def test_tables_are_matched_by_name_and_left_unchanged(method):
    (X, y), (X_target, y_target) = mixed_table(0), mixed_table(1, shift=0.2)
    X_target.loc[:20, "ward"] = "a ward that the source lacks"
    shuffled = X_target[X_target.columns[::-1]].assign(extra=1)
    before = X.copy(), shuffled.copy()
    model = fit(build(method), X, y, shuffled, y_target)
    reference = fit(build(method), X, y, X_target, y_target)
    np.testing.assert_array_equal(model.predict_proba(shuffled), reference.predict_proba(X_target))
    assert_probabilities(model, X_target, 2)
    pd.testing.assert_frame_equal(X, before[0])
    pd.testing.assert_frame_equal(shuffled, before[1])
    with pytest.raises(ValueError, match="temperature"):
        model.predict(X_target.drop(columns="temperature"))


@each(CLASSIFIERS)
def test_units_barely_matter(method):
    X, y, X_target, y_target = blobs()

    def accuracy(change):
        return fit(build(method), change(X), y, change(X_target), y_target).score(change(X_target), y_target)

    reference = accuracy(lambda Z: Z)
    for change in (lambda Z: Z * 1000, lambda Z: Z * [1, 1, 1, 1e6], lambda Z: np.round(Z * 1000).astype(int)):
        assert accuracy(change) == pytest.approx(reference, abs=0.04)


@each(CLASSIFIERS)
def test_degenerate_columns_and_rows_give_a_sane_model(method):
    X, y, X_target, y_target = blobs(offset=0)

    def padded(Z):
        return np.repeat(np.column_stack([Z, np.full(len(Z), 0.1), np.full(len(Z), np.nan)]), 2, axis=0)

    model = fit(build(method), padded(X), np.repeat(y, 2), padded(X_target), np.repeat(y_target, 2))
    assert_probabilities(model, padded(X_target), 2)
    assert model.score(padded(X_target), np.repeat(y_target, 2)) > 0.75

    wide = blobs(rows=30, columns=400)
    assert_probabilities(fit(build(method), *wide), wide[2], 2)
    alike = np.ones((40, 3))
    assert_probabilities(fit(build(method), alike, y[:40], alike, y[:40]), alike, 2)
    narrow = blobs(columns=1)
    assert_probabilities(fit(build(method), *narrow), narrow[2], 2)


@each(CLASSIFIERS)
def test_a_rare_class_keeps_its_column(method):
    for seed in range(4):
        X, y, X_target, y_target = blobs(seed, rows=80, classes=4)
        y[: 1 + seed % 2] = 4
        model = fit(build(method, random_state=seed), X, y, X_target, y_target)
        assert list(model.classes_) == [0, 1, 2, 3, 4]
        assert_probabilities(model, X_target, 5)


@each(CLASSIFIERS)
def test_a_class_seen_only_among_target_labels_gets_a_column(method):
    X, y, X_target, y_target = blobs()
    y_target[:3] = 2
    assert_probabilities(fit(build(method), X, y, X_target, y_target, y_target=some_labels(y_target)), X_target, 3)


@each(CLASSIFIERS)
@pytest.mark.filterwarnings("ignore::acclimate.NotAdaptedWarning")
def test_one_target_row_is_not_adapted_to(method):
    X, y, X_target, _ = blobs()
    model = build(method).fit(X, y, X_target=X_target[:1])
    assert model.score(X, y) > 0.85
    assert method.facts.shift == "none" or "without adapting" in " ".join(model.notes_)


@each(CLASSIFIERS)
def test_target_labels_and_weights_are_used(method):
    X, y, X_target, y_target = data = blobs()
    plain = fit(build(method), *data).predict_proba(X_target)
    other_labels = some_labels(y_target, 20)
    other_labels[:10] = None
    for extra in ({"y_target": other_labels}, {"sample_weight": 1 + 9.0 * y * (X[:, 1] > 0)}):
        assert np.abs(fit(build(method), *data, **extra).predict_proba(X_target) - plain).max() > 1e-4


@each(WRAPPERS)
def test_any_base_estimator_works_and_saving_it_takes_trust(method, tmp_path):
    X, y, X_target, y_target = data = blobs(offset=0)
    for estimator in (KNeighborsClassifier(), RandomForestClassifier(10)):
        model = fit(build(method, estimator=estimator), *data, sample_weight=np.linspace(1, 2, len(y)))
        assert model.score(X_target, y_target) > 0.75
        assert not hasattr(estimator, "classes_")
    model.save(tmp_path / "model")
    if any(name.endswith(".pickle") for name in zipfile.ZipFile(tmp_path / "model").namelist()):
        with pytest.raises(acclimate.ModelFileError, match="trust"):
            acclimate.load(tmp_path / "model")
    np.testing.assert_array_equal(acclimate.load(tmp_path / "model", trust=True).predict(X), model.predict(X))


@each(CLASSIFIERS)
def test_sparse_input_is_never_made_dense(method):
    rows, width = 2000, 26_000
    y = np.arange(rows) % 2

    def documents(seed):
        noise = sparse.random_array((rows, width - 1), density=0.0005, rng=seed)
        return sparse.hstack([sparse.csr_array(y[:, None] * 1.0), noise], format="csr")

    X, X_target = documents(0), documents(1)
    tracemalloc.start()
    try:
        model = fit(build(method), X, y, X_target, y)
        assert_probabilities(model, X_target, 2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * rows * width


@each(CLASSIFIERS)
def test_answers_depend_on_the_row_and_the_seed_alone(method):
    data = blobs()
    unseen = blobs(seed=1)[2]
    with pytest.raises(NotFittedError):
        build(method).predict(unseen)
    model = fit(build(method), *data)
    together = model.predict_proba(unseen)
    np.testing.assert_allclose(
        np.vstack([model.predict_proba(row[None]) for row in unseen[:8]]), together[:8], atol=1e-9
    )
    np.testing.assert_array_equal(fit(build(method), *data).predict_proba(unseen), together)


@each(CLASSIFIERS)
def test_the_model_file_holds_no_pickle_and_no_rows(method, tmp_path):
    data = blobs(rows=211, columns=6)
    model = fit(build(method), *data)
    model.save(tmp_path / "model")
    loaded = acclimate.load(tmp_path / "model")
    assert type(loaded) is method
    assert loaded.notes_ == model.notes_
    np.testing.assert_array_equal(loaded.predict_proba(data[2]), model.predict_proba(data[2]))

    pooled = np.vstack([data[0], data[2]])
    rows = np.vstack([pooled, (pooled - pooled.mean(axis=0)) / pooled.std(axis=0)])
    for array in safetensors.numpy.load(zipfile.ZipFile(tmp_path / "model").read("arrays.safetensors")).values():
        assert not {211, 422} & set(array.shape), "an array has an entry for each training row"
        for stored in (array, array.T):
            if stored.ndim == 2 and stored.shape[1] == 6:
                assert np.abs(stored[:, None] - rows).max(axis=2).min() > 1e-3


def test_every_saved_model_gives_the_same_answers_in_a_new_process(tmp_path):
    data = blobs()
    np.save(tmp_path / "rows.npy", data[2])
    expected = {}
    for name, method in CLASSIFIERS.items():
        model = fit(build(method), *data)
        model.save(tmp_path / f"{name}.acclimate")
        expected[name] = model.predict_proba(data[2])
    script = (
        "import acclimate, numpy, pathlib\n"
        "for path in pathlib.Path().glob('*.acclimate'):\n"
        "    numpy.save(path.stem, acclimate.load(path).predict_proba(numpy.load('rows.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name, probabilities in expected.items():
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), probabilities, atol=1e-9, err_msg=name)


@each(METHODS)
def test_declared_search_values_are_valid(method):
    data = blobs(rows=60)
    for name, values in method.facts.search.items():
        for value in (values[0], values[-1]):
            if "classification" in method.facts.tasks:
                assert_probabilities(fit(build(method, **{name: value}), *data), data[2], 2)
            else:
                assert np.isfinite(fit(build(method, "regression", **{name: value}), *data).predict(data[2])).all()


@pytest.mark.parametrize(
    ("method", "task"),
    [pytest.param(method, "classification", id=name) for name, method in CLASSIFIERS.items()]
    + [pytest.param(method, "regression", id=f"{name}-regression") for name, method in REGRESSORS.items()],
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(method, task):
    reason = "a row that is held out or drawn at random is not the same as its copies; forests fail these too"
    equivalence = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    excused = equivalence if method.__name__.startswith("Auto") or method.extra else None
    results = check_estimator(build(method, task), expected_failed_checks=excused, on_fail=None)
    assert not {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
