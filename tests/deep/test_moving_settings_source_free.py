"""SHOT, Tent, T3A and TTT: adapting from a trained network and the target alone."""

import math
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from deep_problems import QUICK, bars
from problems import blobs, many_columns, mixed_table
from scipy import sparse
from sklearn.exceptions import NotFittedError

import acclimate
from acclimate import InputError, NotAdaptedWarning, deep
from acclimate.core.layers import BatchNorm, Dense
from acclimate.deep import SHOT, T3A, TTT, SourceOnly, Tent
from acclimate.deep.export import as_steps
from acclimate.deep.methods.shot import centroid_labels, information_losses
from acclimate.deep.methods.ttt import quarter_turns
from acclimate.deep.rebuild import Pieces, as_module

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("error::acclimate.NotAdaptedWarning")

BRIEF = QUICK | {"epochs": 15}
X, y, X_target, y_target = blobs()
each_method = pytest.mark.parametrize("method", [SHOT, Tent, T3A, TTT])


@pytest.fixture(scope="module")
def source_only():
    return SourceOnly(**BRIEF).fit(X, y)


def before_and_after(model):
    return Pieces.of(model.predictor_.source_step, model.source_feature_step_), Pieces.of(
        model.predictor_.step, model.feature_step_
    )


def arrays(step, kind, *names):
    steps = [part for part in getattr(step, "steps", [step]) if isinstance(part, kind)]
    return np.concatenate([getattr(part, name).ravel() for part in steps for name in names])


@each_method
def test_fitting_with_a_target_is_fitting_without_one_and_adapting_a_loaded_copy(method, tmp_path):
    handed_over = method(**BRIEF, statistics="own").fit(X, y)
    handed_over.save(tmp_path / "model")
    loaded = acclimate.load(tmp_path / "model")
    assert loaded.adapt(X_target) is loaded
    at_once = method(**BRIEF, statistics="own").fit(X, y, X_target=X_target)
    np.testing.assert_allclose(loaded.predict_proba(X_target), at_once.predict_proba(X_target), atol=0.02)
    assert loaded.score(X_target, y_target) > handed_over.score(X_target, y_target) + 0.1
    for model in (loaded, at_once):
        np.testing.assert_array_equal(model.predict_proba(X, domain="source"), handed_over.predict_proba(X))
        np.testing.assert_array_equal(model.reset().predict_proba(X), handed_over.predict_proba(X))


def test_adapting_goes_on_in_another_process(tmp_path):
    expected = {}
    for method in (SHOT, Tent, T3A, TTT):
        model = method(**BRIEF).fit(X, y, X_target=X_target[:100])
        model.save(tmp_path / f"{method.__name__}.acclimate")
        expected[method.__name__] = model.adapt(X_target[100:]).predict_proba(X_target)
    np.save(tmp_path / "rows.npy", X_target)
    script = (
        "import acclimate, numpy, pathlib\n"
        "rows = numpy.load('rows.npy')\n"
        "for path in pathlib.Path().glob('*.acclimate'):\n"
        "    numpy.save(path.stem, acclimate.load(path).adapt(rows[100:]).predict_proba(rows))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name, probabilities in expected.items():
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), probabilities, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("start", ["DANN", "MCD", "ADDA", "TPN"])
def test_another_deep_model_is_a_start_and_is_left_alone(start):
    trained = getattr(deep, start)(**QUICK, epochs=8).fit(X, np.array(["no", "yes"])[y], X_target=X)
    before = trained.predict_proba(X_target)
    model = SHOT(**QUICK).adapt(X_target, model=trained)
    assert model.score(X_target, np.array(["no", "yes"])[y_target]) > 0.85
    np.testing.assert_array_equal(trained.predict_proba(X_target), before)
    np.testing.assert_array_equal(model.predict_proba(X_target, domain="source"), before)


@pytest.mark.parametrize("method", [SHOT, Tent, T3A])
def test_a_trained_module_is_a_start_and_its_outputs_keep_their_order(method, tmp_path):
    own = SourceOnly(**BRIEF, preprocess=None).fit(X, y).network_
    weights, names = deepcopy(own.state_dict()), np.array(["well", "ill"])
    model = method(**QUICK, statistics="own").adapt(X_target, model=own, classes=names)
    model.save(tmp_path / "model")
    assert acclimate.load(tmp_path / "model").score(X_target, names[y_target]) > 0.8
    assert all(torch.equal(weights[name], values) for name, values in own.state_dict().items())


def test_a_module_of_other_layers_is_adapted_again_and_again_without_growing():
    torch.manual_seed(0)
    own = nn.Sequential(nn.Flatten(), nn.Linear(8, 6), nn.LayerNorm(6), nn.GELU(), nn.Linear(6, 3), nn.Softmax(1))
    rows = np.random.default_rng(0).standard_normal((40, 2, 4))
    model = Tent(random_state=0).adapt(rows, model=own.requires_grad_(False))
    unadapted = own(torch.tensor(rows).float()).numpy()
    np.testing.assert_allclose(model.predict_proba(rows, domain="source"), unadapted, atol=1e-6)
    assert model.predict_proba(rows).max(axis=1).mean() > unadapted.max(axis=1).mean()
    assert len({len(list(model.adapt(rows).network_.modules())) for _ in range(3)}) == 1


@pytest.mark.parametrize("seed", range(6))
def test_steps_turn_back_into_the_same_network(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    activations = nn.ReLU(), nn.LeakyReLU(0.2), nn.Tanh(), nn.Sigmoid()
    front = nn.Sequential(
        *[nn.BatchNorm2d(3)] * (seed % 2),
        nn.Conv2d(3, 4, 3, stride=int(rng.integers(1, 3)), padding=int(rng.integers(2)), bias=seed < 3),
        nn.BatchNorm2d(4, affine=seed % 3 > 0),
        activations[seed % 4],
        nn.MaxPool2d(2),
        nn.Flatten(),
    )
    x = torch.randn(7, 3, 12, 10)
    network = nn.Sequential(front, nn.Linear(front(x).shape[1], 5), nn.BatchNorm1d(5))
    network(x)
    for given in (x, x.flatten(1)):
        torch.testing.assert_close(as_module(as_steps(network, x), given)(given), network.eval()(x))


def test_tables_sparse_rows_and_data_sets_are_adapted_to():
    (table, labels), (other, _) = mixed_table(0), mixed_table(1, shift=0.5)
    model = Tent(**BRIEF).fit(table, labels)
    reordered = deepcopy(model).adapt(other[other.columns[::-1]].assign(extra=1))
    np.testing.assert_array_equal(reordered.predict_proba(other), model.adapt(other).predict_proba(other))
    with pytest.raises(InputError, match="temperature"):
        model.adapt(other.drop(columns="temperature"))

    assert Tent(**BRIEF).fit(sparse.csr_array(X), y).adapt(sparse.csr_array(X_target)).score(X_target, y_target) > 0.85

    def items(*arrays):
        return torch.utils.data.TensorDataset(*map(torch.tensor, arrays))

    for model in (
        Tent(**BRIEF).fit(items(X, y), X_target=items(X_target)),
        Tent(**BRIEF).fit(items(X, y)).adapt(items(X_target)),
    ):
        assert model.score(X_target, y_target) > 0.85


def test_what_cannot_be_adapted_is_refused_and_changes_nothing(source_only):
    with pytest.raises(NotFittedError, match="model="):
        SHOT().adapt(X_target)
    model = Tent(**QUICK).adapt(X_target, model=source_only)
    before = model.predict_proba(X_target)
    plain = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    for arguments, message in [
        ({"model": acclimate.CORAL().fit(X, y, X_target=X_target)}, "one network"),
        ({"model": SourceOnly(**QUICK, epochs=1).fit(X, X[:, 0])}, "classification only"),
        ({"model": "model.acclimate"}, "fitted deep model"),
        ({"model": plain}, "normalisation layers"),
        ({"model": plain, "classes": ["a", "a"]}, "each once"),
        ({"model": plain, "classes": ["a"]}, "2 outputs"),
        ({"model": nn.Linear(5, 2)}, "cannot take"),
        ({"model": nn.Linear(4, 1)}, "one number"),
        ({"classes": [0, 1]}, "goes with model"),
    ]:
        with pytest.raises(InputError, match=message):
            model.adapt(X_target, **arguments)
    with pytest.raises(InputError, match="array of numbers"):
        model.adapt(pd.DataFrame(X_target), model=plain)
    with pytest.raises(InputError, match="3 features"):
        model.adapt(X_target[:, :3])
    for rows in (0, 4):
        with pytest.warns(NotAdaptedWarning, match="at least 5"):
            model.adapt(X_target[:rows])
    np.testing.assert_array_equal(model.predict_proba(X_target), before)
    for method, message in ((SHOT, "frozen head"), (T3A, "linear layer"), (TTT, "second head")):
        with pytest.raises(InputError, match=message):
            method().adapt(X_target, model=nn.Linear(4, 2))


def test_a_model_file_cannot_make_adapt_write_or_need_its_device(tmp_path):
    model = Tent(**QUICK, epochs=1).fit(X, y).set_params(checkpoint=str(tmp_path / "elsewhere"), device="cuda:99")
    model.save(tmp_path / "model")
    assert acclimate.load(tmp_path / "model").adapt(X_target).score(X_target, y_target) > 0.5
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("method", [SHOT, Tent])
def test_a_stream_of_small_batches_adds_up(method, source_only):
    model = method(random_state=0).adapt(X_target[:10], model=source_only)
    for rows in np.split(X_target[10:], 19):
        model.adapt(rows)
    assert model.score(X_target, y_target) > source_only.score(X_target, y_target) + 0.1


def test_shot_keeps_the_head_and_trains_the_body(source_only):
    before, after = before_and_after(SHOT(**QUICK).adapt(X_target, model=source_only))
    np.testing.assert_array_equal(*(arrays(each.head, Dense, "weights", "bias") for each in (before, after)))
    assert not np.allclose(*(arrays(each.body, Dense, "weights") for each in (before, after)))


def test_information_is_highest_for_sure_and_balanced_predictions():
    balanced, collapsed = 50 * torch.eye(4).repeat(3, 1), 50 * torch.eye(4)[[0] * 12]
    assert float(sum(information_losses(balanced).values())) == pytest.approx(-math.log(4))
    assert float(sum(information_losses(collapsed).values())) == pytest.approx(0, abs=1e-6)
    shares, skewed = torch.tensor([0.75, 0.25, 0, 0]), 50 * torch.eye(4)[[0, 0, 0, 1]]
    assert float(information_losses(skewed, shares)["diversity"]) == pytest.approx(-math.log(4))


def test_centroids_mend_a_label_and_pass_over_an_empty_class():
    features = torch.tensor([[5.0, 0], [5, 1], [5, -1], [0, 5], [1, 5]])
    probabilities = torch.tensor([[0.8, 0.1, 0.1], [0.4, 0.5, 0.1], [0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.8, 0.1]])
    assert centroid_labels(features, probabilities).tolist() == [0, 0, 0, 1, 1]


def test_shot_does_not_even_out_classes_that_were_never_even():
    many, labels, shifted, _ = blobs(rows=600)
    rows = (labels == 0) | (np.arange(600) < 60)
    model = SHOT(**BRIEF).fit(many[rows], labels[rows], X_target=shifted[rows])
    assert model.score(shifted[rows], labels[rows]) > 0.93


def test_tent_changes_the_normalisations_alone_and_starts_from_their_statistics(source_only):
    before, after = before_and_after(Tent(**QUICK).adapt(X_target, model=source_only))
    np.testing.assert_array_equal(*(arrays(each.whole, Dense, "weights") for each in (before, after)))
    assert not np.allclose(*(arrays(each.body, BatchNorm, "scale", "shift") for each in (before, after)))

    still, network = Tent(strength=1e-12).adapt(X_target, model=source_only), deepcopy(source_only.network_)
    network[0].train()
    by_batch = network(torch.tensor(before.preparation(X_target)).float()).softmax(1).detach()
    np.testing.assert_allclose(still.predict_proba(X_target), by_batch, atol=1e-4)


def test_t3a_trains_nothing_and_predicts_by_the_templates_of_its_surest_rows(source_only):
    with torch.no_grad():
        model = T3A(supports=20).adapt(X_target, model=source_only)
    before, after = before_and_after(model)
    np.testing.assert_array_equal(
        *(arrays(each.body, BatchNorm, "mean", "variance", "scale") for each in (before, after))
    )
    np.testing.assert_array_equal(*(arrays(each.body, Dense, "weights") for each in (before, after)))

    def unit(rows):
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True)

    features, first = source_only.features(X_target), source_only.predict_proba(X_target)
    templates = [
        unit(unit(weights) + unit(features[np.argsort(-first[:, number])[:20]]).sum(axis=0))
        for number, weights in enumerate(before.head.weights.T)
    ]
    np.testing.assert_array_equal(model.predict(X_target), (features @ np.transpose(templates)).argmax(axis=1))
    assert model.adapt(X_target).support_counts_.tolist() == [20, 20]
    assert not hasattr(model.reset(), "support_counts_")


def test_t3a_gains_as_much_from_a_stream_as_from_one_batch():
    wide, labels, shifted, _ = many_columns()
    model = T3A(**QUICK, epochs=5).fit(wide, labels)
    unadapted, at_once = model.score(shifted, labels), deepcopy(model).adapt(shifted).score(shifted, labels)
    for rows in np.split(shifted, 10):
        model.adapt(rows)
    assert at_once > unadapted + 0.1
    assert model.score(shifted, labels) == pytest.approx(at_once, abs=0.05)


def test_t3a_keeps_no_lone_row_and_loses_no_class_that_a_batch_lacks():
    many, labels, others, _ = blobs(rows=300, classes=3, offset=0)
    batch = np.vstack([others[others[:, 0] < 3.5], [[7, 0, 0, 0]]])
    model = T3A(**BRIEF).fit(many, labels).adapt(batch)
    assert model.support_counts_[2] == 0
    assert not model.support_means_[2].any()
    assert (model.predict(others[labels == 2]) == 2).mean() > 0.5


def test_quarter_turns_are_those_of_numpy():
    images = torch.arange(4 * 2 * 9.0).reshape(4, 2, 3, 3)
    for count, turned in enumerate(quarter_turns(images, torch.arange(4))):
        np.testing.assert_array_equal(turned, np.rot90(images[count], count, (1, 2)))


def test_ttt_learns_turns_of_images_and_keeps_its_head(tmp_path):
    def coloured(images):
        images[:, :2] = 1  # An upright, without which no turn could be told.
        return np.repeat(images[..., None], 3, axis=3)

    (images, labels), (faded, _) = bars(), bars(1, background=0.7)
    TTT(**BRIEF).fit(coloured(images), labels).save(tmp_path / "model")
    model = acclimate.load(tmp_path / "model")
    assert model.history_["rotation"][-1] < 0.5
    assert model.score(coloured(faded), labels) < 0.8 < model.adapt(faded := coloured(faded)).score(faded, labels)
    before, after = before_and_after(model)
    np.testing.assert_array_equal(*(arrays(each.head, Dense, "weights", "bias") for each in (before, after)))
    assert not np.allclose(*(arrays(each.body, Dense, "weights") for each in (before, after)))


def test_ttt_adapts_to_one_row_whatever_the_others_are():
    model, rows = TTT(**BRIEF).fit(X, X[:, 0]), X_target[:3]
    plain, each = model.predict(rows), model.predict_each(rows)
    assert (each != plain).all()
    np.testing.assert_array_equal(model.predict_each(rows[::-1])[::-1], each)
    np.testing.assert_array_equal(model.predict(rows), plain)


def test_a_network_of_tokens_is_adapted_after_loading(tmp_path):
    torch.manual_seed(0)
    tokens = torch.tensor(np.digitize(X, [0, 1.5, 3]))
    items, own = (
        torch.utils.data.TensorDataset(tokens),
        nn.Sequential(nn.Embedding(4, 3), nn.Flatten(), nn.LayerNorm(12)),
    )
    Tent(**BRIEF, network=own).fit(items, y).save(tmp_path / "model")
    model = acclimate.load(tmp_path / "model", trust=True)
    before = model.predict_proba(items).max(axis=1).mean()
    assert model.adapt(items).predict_proba(items).max(axis=1).mean() > before
