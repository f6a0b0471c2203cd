"""Each method on a generated problem of its own setting, and the answer "unknown"."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import acclimate
from acclimate.deep import DANN, ISRA, IWAN, MME, OSBP, SAN, TCL, UAN, FineTune, PrototypicalNetwork, SourceOnly
from acclimate.shallow.open_set import with_unknown
from acclimate.shallow.unknown_rows import KnownClasses

torch = pytest.importorskip("torch")


def small(method, **settings):
    return method(**{"width": 32, "epochs": 20, "learning_rate": 0.005, "random_state": 0, **settings})


def clusters(source_classes, target_classes, *, seed=0, rows=40, columns=40, moved=0.6, noise=1.0):
    """Round classes, each moved by its own amount in the target. A class has `rows` rows in a domain."""
    rng = np.random.default_rng(seed)
    centres, moves = rng.standard_normal((2, 12, columns))
    y, y_target = np.tile(source_classes, rows), np.tile(target_classes, rows)
    X, X_target = (centres[labels] + noise * rng.standard_normal((len(labels), columns)) for labels in (y, y_target))
    return X, y, X_target + moved * moves[y_target], y_target


def first(labels, count):
    return np.where(np.arange(len(labels)) < count, labels, np.nan)


def accuracy(model, X, y, X_target, y_target, labels=0):
    model.fit(X, y, X_target=X_target, y_target=first(y_target, labels))
    return model.score(X_target[labels:], y_target[labels:])


def test_fine_tuning_learns_labels_that_changed_their_meaning():
    X, y, X_target, y_target = clusters(range(4), range(4), rows=100, moved=0)
    data = X, y, X_target, np.array([1, 0, 2, 3])[y_target]
    assert accuracy(small(FineTune), *data, labels=20) > 0.9
    assert max(accuracy(small(method), *data, labels=20) for method in (SourceOnly, DANN)) < 0.7


def test_fine_tuning_learns_an_offset_in_a_regression_label():
    X, X_target = np.random.default_rng(0).standard_normal((2, 400, 3))
    data = X, X[:, 0], X_target, X_target[:, 0] + 2
    assert accuracy(small(FineTune), *data, labels=10) > 0.5 > 0 > accuracy(small(SourceOnly), *data, labels=10)


def test_fine_tuning_does_not_unlearn_the_classes_that_have_no_label():
    data = clusters(range(8), range(8), moved=0, noise=1.5)
    for labels in (1, 3):
        assert (
            accuracy(small(FineTune), *data, labels=labels) > accuracy(small(SourceOnly), *data, labels=labels) - 0.03
        )


def test_the_probe_leaves_the_body_as_it_is_and_a_strong_anchor_holds_every_weight():
    states = []

    class Watched(FineTune):
        def _stages(self, run):
            def keep():
                states.append({name: values.clone() for name, values in run.body.state_dict().items()})

            source, head, every_layer = super()._stages(run)
            look = type(head)("Looking", 0, start=keep)
            return [source, look, head, look, every_layer, look]

    drifts = []
    for strength in (1e-6, 1e3):
        accuracy(small(Watched, strength=strength), *clusters(range(4), range(4), rows=100, moved=2), labels=8)
        source, probed, tuned = states[-3:]
        assert all(torch.equal(source[name], probed[name]) for name in source)
        assert all(torch.equal(source[name], tuned[name]) for name in source if "running" in name)
        drifts.append((tuned["0.weight"] - source["0.weight"]).norm())
    assert drifts[0] < drifts[1] / 10


def test_mme_spreads_one_label_a_class_over_its_cluster():
    data = clusters(range(8), range(8), moved=3, noise=2)
    baselines = [accuracy(small(method), *data, labels=8) for method in (SourceOnly, DANN)]
    assert accuracy(small(MME), *data, labels=8) > max(baselines) + 0.1


def hidden_in_noise(classes, rows, rng):
    """Classes differ in 6 columns of 46. Each is new, but where to look carries over."""
    y = np.tile(classes, rows)
    centres = np.hstack([3 * rng.standard_normal((max(classes) + 1, 6)), np.zeros((max(classes) + 1, 40))])
    return centres[y] + rng.standard_normal((len(y), 46)), y


def test_prototypes_define_new_classes_from_one_row_each():
    rng = np.random.default_rng(0)
    data = _, _, X_target, y_target = *hidden_in_noise(range(40), 20, rng), *hidden_in_noise(range(40, 45), 40, rng)
    model = small(PrototypicalNetwork)
    assert accuracy(model, *data, labels=5) > 0.85
    assert "Only the classes among the target's labels" in " ".join(model.notes_)
    assert not model.predict_proba(100 * X_target)[:, :40].any()
    assert model.score(X_target, y_target) > 0.3 + accuracy(small(SourceOnly), *data, labels=5)


def test_with_one_label_a_class_and_no_rounds_the_nearest_labelled_row_decides():
    X, y, X_target, y_target = clusters(range(4), range(4, 9), noise=2)
    model = small(PrototypicalNetwork, rounds=0, epochs=3).fit(X, y, X_target=X_target, y_target=first(y_target, 5))
    squares = cdist(model.features(X_target), model.features(X_target[:5]), "sqeuclidean")
    np.testing.assert_array_equal(model.predict(X_target), y_target[squares.argmin(axis=1)])
    odds = np.log(model.predict_proba(X_target)[5:20, 4:] + 1e-300)
    slopes = (odds[:, 0] - odds[:, 1]) / (squares[5:20, 1] - squares[5:20, 0])
    np.testing.assert_allclose(slopes, slopes[0], rtol=1e-2)


def test_one_new_class_is_added_to_the_sources():
    X, y, X_target, y_target = clusters(range(4), [4, 0, 1, 2, 3], moved=0.3)
    model = small(PrototypicalNetwork)
    assert accuracy(model, X, y, X_target, y_target, labels=1) > 0.9
    assert (model.predict(X, domain="source") == y).mean() > 0.95


def test_tcl_finds_the_wrong_labels_and_learns_without_them():
    X, y, X_target, y_target = clusters(range(6), range(6))
    rng = np.random.default_rng(1)
    is_wrong = rng.random(len(y)) < 0.4
    data = X, np.where(is_wrong, (y + rng.integers(1, 6, len(y))) % 6, y), X_target, y_target
    model = small(TCL)
    assert accuracy(model, *data) > 0.97
    assert (model.doubted_ == is_wrong).mean() > 0.9
    assert max(accuracy(small(method), *data) for method in (SourceOnly, DANN)) < 0.9


def test_tcl_keeps_a_rare_class_that_its_neighbours_outvote():
    X, y, X_target, _ = clusters(range(2), range(2), rows=150, columns=2, moved=0)
    y[np.flatnonzero(y == 0)[:8]] = 2
    assert not small(TCL).fit(X, y, X_target=X_target).doubted_[y == 2].all()


@pytest.fixture(scope="module")
def partial_problem():
    data = clusters(range(12), range(4), moved=1, noise=1.5)
    return data, max(accuracy(small(method), *data) for method in (SourceOnly, DANN))


@pytest.mark.parametrize("method", [IWAN, SAN, ISRA])
def test_partial_methods_find_which_classes_the_target_has(method, partial_problem, tmp_path):
    (data, baseline), model = partial_problem, small(method, statistics="source")
    assert accuracy(model, *data) > max(0.9, baseline + 0.1)
    model.save(tmp_path / "model")
    shares = acclimate.load(tmp_path / "model").target_shares_
    np.testing.assert_allclose(shares, [1 / 4] * 4 + [0] * 8, atol=0.06)


def test_san_gains_with_the_pooled_statistics_that_are_its_default(partial_problem):
    data, baseline = partial_problem
    assert accuracy(small(SAN), *data) > baseline + 0.07


@pytest.mark.parametrize("method", [IWAN, SAN, ISRA])
def test_partial_methods_write_off_no_class_that_is_there(method):
    model = small(method)
    assert accuracy(model, *clusters(range(8), range(8), moved=0.5, noise=1.5)) > 0.9
    assert model.class_ratios_.min() > 0.6


def test_isra_without_topics_is_its_base_method():
    X, y, X_target, _ = clusters(range(3), range(2))
    model = small(ISRA, topics=0, epochs=1).fit(X, y, X_target=X_target)
    assert set(model.history_) == {"labels", "entropy", "domain"}


@pytest.fixture(scope="module", params=[OSBP, UAN])
def open_model(request):
    X, y, X_target, _ = clusters(range(5), range(8))
    return small(request.param, epochs=40).fit(X, y, X_target=X_target)


def test_open_set_methods_reject_unseen_rows_of_the_new_classes(open_model):
    _, _, X_target, y_target = clusters(range(5), range(8), rows=50)
    answers, is_new = open_model.predict(X_target), y_target >= 5
    assert (answers[is_new] == "unknown").mean() > 0.85
    assert (answers[~is_new] == y_target[~is_new]).mean() > 0.85
    assert open_model.score(X_target, y_target) == np.where(is_new, answers == "unknown", answers == y_target).mean()
    np.testing.assert_array_equal(answers == "unknown", open_model.unknown_probability(X_target) > 0.5)
    assert open_model.classes_.tolist() == [0, 1, 2, 3, 4]
    assert open_model.predict_proba(X_target).shape == (400, 5)
    np.testing.assert_allclose(open_model.predict_proba(X_target).sum(axis=1), 1)
    assert "unknown" not in open_model.predict(X_target, domain="source").tolist()
    alone = open_model.unknown_probability(X_target[5:6])
    np.testing.assert_allclose(alone, open_model.unknown_probability(X_target)[5:6], atol=1e-9)


def test_unknown_survives_the_model_file_and_needs_no_torch(open_model, tmp_path):
    X_target = clusters(range(5), range(8))[2]
    open_model.save(tmp_path / "model")
    loaded = acclimate.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X_target), open_model.predict(X_target))
    np.testing.assert_array_equal(loaded.unknown_probability(X_target), open_model.unknown_probability(X_target))
    assert loaded.set_params(unknown=-1).predict(X_target).dtype.kind == "i"
    known = loaded.set_params(unknown=None).predict(X_target)
    np.testing.assert_array_equal(known, loaded.predict_proba(X_target).argmax(axis=1))
    script = "import acclimate, sys; acclimate.load('model').predict([[0] * 40]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("method", [OSBP, UAN])
def test_a_target_with_no_new_class_loses_few_rows(method):
    assert accuracy(small(method, epochs=40), *clusters(range(5), range(5))) > 0.95


def test_uan_copes_when_each_domain_has_classes_of_its_own():
    assert accuracy(small(UAN, epochs=40), *clusters(range(9), [0, 1, 2, 3, 4, 9, 10, 11])) > 0.9


@pytest.mark.parametrize("columns", [2, 10, 100])
@pytest.mark.parametrize("seed", range(3))
def test_the_guess_rejects_a_far_cluster_and_little_else_whatever_the_overlap(columns, seed):
    rng, y = np.random.default_rng(seed), np.arange(300) % 3
    X, X_target = rng.standard_normal((3, columns))[y] + rng.standard_normal((2, 300, columns))
    new = 8 * rng.choice([-1, 1], columns) / min(columns, 16) ** 0.5 + rng.standard_normal((100, columns))
    for target in (X_target, np.vstack([X_target, new])):
        known = KnownClasses(X, y, np.ones(300), np.vstack([X, target]).mean(axis=0))
        is_far = known.unknown_rows(target, rng, all_present=True)
        assert is_far[:300].mean() < 0.15
        assert is_far[300:].sum() >= 0.9 * (len(target) - 300)


@pytest.mark.parametrize(
    ("labels", "unknown", "kind"),
    [
        (["a", "b"], "unknown", "U"),
        (["a", "b"], -1, "O"),
        ([3, 4], "unknown", "O"),
        ([3, 4], -1, "i"),
        (np.array([3, 255], dtype=np.uint8), -1, "i"),
        (np.array([3, 2**63 + 1], dtype=np.uint64), -1, "O"),
        ([0.5, 1.5], -1, "f"),
        ([False, True], -1, "O"),
        ([None, "b"], "unknown", "O"),
    ],
)
def test_unknown_joins_labels_of_any_type_without_changing_them(labels, unknown, kind):
    labels = np.asarray(labels)
    answers = with_unknown(labels[[0, 1, 1]], np.array([False, False, True]), unknown)
    assert answers.dtype.kind == kind
    assert answers.tolist() == [*labels.tolist(), unknown]
    assert with_unknown(labels, np.zeros(2, dtype=bool), unknown).dtype == labels.dtype


def test_open_set_methods_take_tables_images_and_data_sets():
    X, y, X_target, y_target = clusters(range(3), range(5), columns=64)
    names = np.array(["cat", "dog", "eel"])
    model = small(OSBP).fit(pd.DataFrame(X), pd.Series(names[y]), X_target=pd.DataFrame(X_target))
    assert (model.predict(pd.DataFrame(X_target)) == np.append(names, ["unknown"] * 2)[y_target]).mean() > 0.9

    def images(rows):
        return torch.utils.data.TensorDataset(torch.tensor(rows, dtype=torch.float32).reshape(-1, 1, 8, 8))

    model = small(OSBP, epochs=10).fit(images(X), y, X_target=images(X_target))
    chances = model.unknown_probability(images(X_target))
    assert chances[y_target >= 3].mean() > chances[y_target < 3].mean() + 0.2
    assert len(model.predict(images(X_target))) == 200


@pytest.mark.filterwarnings("ignore::acclimate.NotAdaptedWarning")
def test_without_adapting_no_row_is_unknown():
    X, y, X_target, _ = clusters(range(3), range(5))
    for model, target in ((small(OSBP, strength=0, epochs=1), X_target), (small(UAN, epochs=1), X_target[:1])):
        assert not model.fit(X, y, X_target=target).unknown_probability(X_target).any()


@pytest.mark.parametrize("method", [FineTune, TCL, SAN, UAN])
def test_a_run_resumes_exactly(method, tmp_path, monkeypatch):
    X, y, X_target, y_target = clusters(range(4), range(4))
    arguments = {"X_target": X_target, "y_target": first(y_target, 8)}
    whole = small(method, epochs=6).fit(X, y, **arguments)
    steps = iter(range(20 if method is FineTune else 10))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr("acclimate.deep.trainer.WRITING_SHARE", 0)
        patch.setattr("acclimate.deep.trainer.announce", lambda *_: next(steps))
        small(method, epochs=6, checkpoint=tmp_path).fit(X, y, **arguments)
    resumed = small(method, epochs=6, checkpoint=tmp_path).fit(X, y, **arguments)
    np.testing.assert_array_equal(resumed.predict_proba(X_target), whole.predict_proba(X_target))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (OSBP(unknown=1), "1 is one of the classes"),
        (OSBP(unknown=["other"]), "unknown must be"),
        (OSBP(unknown=float("nan")), "unknown must be"),
        (OSBP(terms=[DANN()]), "takes no terms"),
        (UAN(threshold=2), "threshold"),
        (UAN(guidance=-1), "guidance"),
        (TCL(confidence=0), "confidence"),
        (MME(temperature=0), "temperature"),
        (SAN(follow_shares=2), "follow_shares"),
        (ISRA(topics=0.5), "topics"),
        (PrototypicalNetwork(source_classes="no"), "source_classes"),
    ],
)
def test_a_bad_setting_is_named(model, message):
    X, y, X_target, _ = clusters(range(2), range(2))
    with pytest.raises(acclimate.InputError, match=message):
        model.fit(X, y, X_target=X_target)


def test_a_partial_method_says_when_every_row_goes_to_one_class():
    y = np.arange(128) % 4
    X = 4 * np.eye(4)[y] + np.random.default_rng(0).standard_normal((128, 4)) / 2
    for kept, is_noted in ((y == 0, True), (y < 2, False)):
        model = IWAN(width=16, epochs=60, learning_rate=0.01, random_state=0).fit(X, y, X_target=X[kept])
        assert ("one class" in " ".join(model.notes_)) == is_noted
