"""Every kind of input and network goes in, and a model comes out that predicts and saves."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from deep_problems import QUICK, bars, noisy_shortcut
from problems import blobs, mixed_table
from scipy import sparse

import acclimate
from acclimate import deep

torch = pytest.importorskip("torch")
nn, data = torch.nn, torch.utils.data
X, y, X_TARGET, Y_TARGET = blobs()
BRIEF = {**QUICK, "epochs": 10}


def reloaded(model, tmp_path, **options):
    model.save(tmp_path / "model")
    return acclimate.load(tmp_path / "model", **options)


def holds_pickle(tmp_path):
    return any(name.endswith(".pickle") for name in zipfile.ZipFile(tmp_path / "model").namelist())


def coloured(images):
    return np.stack([images, 0.5 * images, 1 - images], axis=-1)


LAYOUTS = {
    "grey": lambda images: images,
    "bytes": lambda images: (255 * images).astype(np.uint8),
    "channels last": coloured,
    "channels first": lambda images: torch.tensor(coloured(images)).permute(0, 3, 1, 2),
    "odd sides": lambda images: images[:, :11, 1:10],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_small_images_get_a_convolutional_network_that_is_saved_as_steps(layout, tmp_path):
    (images, labels), (new, _) = bars(), bars(1, background=0.4)
    model = deep.DANN(**BRIEF).fit(layout(images), labels, X_target=layout(new))
    assert any(isinstance(layer, nn.Conv2d) for layer in model.network_.modules())
    assert reloaded(model, tmp_path).score(layout(new), labels) > 0.95
    assert not holds_pickle(tmp_path)


def test_images_of_another_size_and_colour_are_brought_together(tmp_path):
    (images, labels), (new, _) = bars(side=20), bars(1)
    new = np.stack([new] * 3, axis=-1)
    for method in (deep.DAN(**BRIEF), acclimate.CORAL()):
        model = reloaded(method.fit(images, labels, X_target=new), tmp_path)
        assert "both were made (12, 12, 3)" in " ".join(model.notes_)
        assert model.score(new, labels) > 0.95
        assert (model.predict(images, domain="source") == labels).all()


def test_cycada_shows_its_translations_after_loading(tmp_path):
    (images, labels), (new, _) = bars(side=10), bars(1, side=10, background=0.5)
    images, new = 200 * coloured(images), 200 * coloured(new)
    model = deep.CyCADA(**{**QUICK, "epochs": 12}, batch_size=16).fit(images, labels, X_target=new)
    translated = reloaded(model, tmp_path).translate(images)
    assert translated.shape == images.shape
    assert np.abs(translated - new).mean() < 0.6 * np.abs(images - new).mean()
    assert model.score(new, labels) > 0.95


@pytest.mark.parametrize("method", [deep.CoGAN, deep.DRCN, deep.FixMatch, deep.ADDA, deep.AdaBN, deep.TPN])
def test_methods_with_their_own_parts_take_images_and_your_network(method, tmp_path):
    images, labels = bars(side=10)
    own = nn.Sequential(nn.Flatten(), nn.Linear(300, 16), nn.BatchNorm1d(16), nn.ReLU())
    for network in (None, own):
        model = method(**BRIEF, batch_size=32, network=network).fit(
            coloured(images), labels, X_target=coloured(bars(1, side=10)[0])
        )
        loaded, rows = reloaded(model, tmp_path), coloured(images)
        assert np.mean(loaded.predict(rows, domain="source") == labels) > 0.9
        expected = model.network_(torch.tensor(rows).float().permute(0, 3, 1, 2)).softmax(1).detach()
        np.testing.assert_allclose(loaded.predict_proba(rows), expected, atol=0.01)


def test_your_network_is_copied_and_gets_rows_as_you_gave_them(tmp_path):
    seen = []
    network = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.LeakyReLU(), nn.Dropout(0.1)).double()
    network.register_forward_pre_hook(lambda layer, inputs: seen.append(float(inputs[0].mean())))
    before = network[0].weight.clone()
    model = deep.DANN(**{**BRIEF, "learning_rate": 0.03}, network=network).fit(X + 5, y, X_target=X_TARGET[:77] + 5)
    assert torch.equal(network[0].weight, before)
    assert min(seen) > 4
    assert reloaded(model, tmp_path).score(X_TARGET + 5, Y_TARGET) > 0.8
    assert not holds_pickle(tmp_path)
    rows = torch.tensor(X_TARGET + 5).float()
    np.testing.assert_allclose(model.network_(rows).softmax(1).detach(), model.predict_proba(rows), atol=1e-4)
    assert acclimate.load(tmp_path / "model").features(X_TARGET).shape == (200, 8)


def test_a_network_with_other_layers_is_saved_by_trust(tmp_path):
    body, head = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU()), nn.Linear(8, 2)
    model = deep.CDAN(**BRIEF, network=(body, head)).fit(X, y, X_target=X_TARGET)
    with pytest.raises(acclimate.ModelFileError, match="trust"):
        reloaded(model, tmp_path)
    np.testing.assert_array_equal(reloaded(model, tmp_path, trust=True).predict_proba(X), model.predict_proba(X))


def test_a_network_that_cannot_be_pickled_says_so_and_leaves_no_file(tmp_path):
    class Local(nn.Linear):
        pass

    model = deep.DANN(**QUICK, epochs=1, network=Local(4, 8)).fit(X, y, X_target=X_TARGET)
    with pytest.raises(acclimate.ModelFileError, match="pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_hook_that_changes_a_standard_layer_is_not_lost():
    network = nn.Sequential(nn.Linear(4, 8))
    network[0].register_forward_hook(lambda layer, inputs, output: -output)
    model = deep.SourceOnly(**BRIEF, network=network).fit(X, y)
    expected = model.network_(torch.tensor(X).float()).softmax(1).detach()
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_your_network_takes_sparse_rows_and_scaled_tables():
    rows = sparse.csr_array(np.hstack([np.eye(2)[y], np.zeros((200, 3))]))
    assert deep.DAN(**BRIEF, network=nn.Linear(5, 8)).fit(rows, y, X_target=rows).score(rows, y) == 1
    (table, labels), (new, truth) = mixed_table(0), mixed_table(1)
    model = deep.DAN(**BRIEF, network=nn.Sequential(nn.LazyLinear(16), nn.ReLU())).fit(table, labels, X_target=new)
    assert model.score(new, truth) > 0.75


def tensors(rows, *labels):
    return data.TensorDataset(torch.tensor(rows), *map(torch.tensor, labels))


def test_datasets_and_loaders_give_the_model_that_arrays_do(tmp_path):
    expected = deep.DAN(**BRIEF, preprocess=None).fit(X, y, X_target=X_TARGET).predict_proba(X_TARGET)
    source, target = tensors(X, y), tensors(X_TARGET, 1 - Y_TARGET)  # A target's labels are never read.
    loaders = [data.DataLoader(each, batch_size=7, shuffle=True, drop_last=True) for each in (source, target)]
    for given in ((source, target), loaders):
        model = reloaded(deep.DAN(**BRIEF).fit(given[0], X_target=given[1]), tmp_path)
        for rows in (X_TARGET, target, data.DataLoader(target, batch_size=5)):
            np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-5)
    with pytest.raises(acclimate.InputError, match="order"):
        model.predict(loaders[1])


def test_a_loaders_sampler_decides_which_items_are_learned_from():
    spoilt = np.where(np.arange(200) < 100, y, 7)
    loader = data.DataLoader(tensors(X, spoilt), sampler=data.SubsetRandomSampler(range(100)))
    model = deep.SourceOnly(**BRIEF).fit(loader)
    assert list(model.classes_) == [0, 1]
    picked = data.DataLoader(tensors(X), sampler=[5, 2, 2])
    np.testing.assert_allclose(model.predict_proba(picked), model.predict_proba(X[[5, 2, 2]]), atol=1e-5)


def test_streams_of_images_and_datasets_of_tokens(tmp_path):
    class Stream(data.IterableDataset):
        def __iter__(self):
            images, labels = bars()
            return zip(torch.tensor(coloured(images)), np.array(["upright", "level"])[labels].tolist(), strict=True)

    model = deep.FixMatch(**BRIEF).fit(Stream(), X_target=Stream())
    assert model.predict(Stream())[:2].tolist() == ["upright", "level"]
    tokens = tensors(np.column_stack([y, 2 + np.arange(200) % 5]), y)
    model = deep.FixMatch(
        epochs=40, learning_rate=0.02, random_state=0, network=nn.EmbeddingBag(7, 8, sparse=True)
    ).fit(tokens, X_target=tokens)
    assert reloaded(model, tmp_path, trust=True).score(tokens, y) == 1


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (deep.DANN(network=nn.Linear(9, 2)), {}, r"shape \(2, 4\)"),
        (deep.DANN(network="resnet"), {}, "encoder="),
        (deep.DANN(network=nn.LSTM(4, 2)), {}, "one tensor"),
        (deep.DANN(network=(nn.Linear(4, 3), nn.Linear(3, 5))), {}, "2 are needed"),
        (deep.MCD(network=(nn.Linear(4, 3), nn.Linear(3, 2))), {}, "body alone"),
        (deep.CoGAN(network=nn.Linear(4, 3)), {}, "Sequential"),
        (deep.DANN(terms=[deep.MCD()]), {}, "more than a term"),
        (deep.DANN(terms=deep.MCC()), {}, "list"),
        (deep.ADDA(terms=[deep.MCC()]), {}, "no step"),
        (deep.DANN(terms=[deep.MCC()]), {"y": X[:, 1]}, "classification only"),
        (deep.DANN(strength=-1), {}, "strength"),
        (deep.DANN(epochs=0), {}, "epochs"),
        (deep.DANN(device="abacus"), {}, "device"),
        (deep.DANN(fine_tune=True), {}, "texts or photographs"),
        (deep.DANN(), {"X": tensors(X), "y": None, "X_target": None}, "no labels"),
        (deep.DANN(), {"X": tensors(X, y)}, "target of that kind"),
        (deep.DANN(), {"X": tensors(X, y), "X_target": tensors(X[:, :2])}, "shape"),
        (deep.DANN(), {"X": tensors(np.where(X > 2, np.nan, X), y), "X_target": tensors(X)}, "NaN"),
        (acclimate.CORAL(), {"X": tensors(X, y)}, "acclimate.deep"),
    ],
)
def test_mistakes_are_named(model, arguments, message):
    with pytest.raises(acclimate.InputError, match=message):
        model.fit(**{"X": X, "y": y, "X_target": X_TARGET, **arguments})


def test_terms_compose_without_a_new_class(tmp_path):
    model = deep.CDAN(**BRIEF, terms=[deep.BSP(), deep.MCC(strength=0.5)]).fit(X, y, X_target=X_TARGET)
    assert list(model.history_) == ["labels", "domain", "spectral", "confusion"]
    assert reloaded(model, tmp_path).score(X_TARGET, Y_TARGET) > 0.85
    alone, added = deep.MCC(**BRIEF), deep.SourceOnly(**BRIEF, terms=[deep.MCC()])
    np.testing.assert_array_equal(*(each.fit(X, y, X_target=X_TARGET).predict_proba(X) for each in (alone, added)))


def test_each_domain_is_normalised_by_its_own_rows_even_where_they_have_labels():
    known = np.where(np.arange(200) < 150, Y_TARGET, np.nan)
    for y_target in (None, known):
        model = deep.DAN(**BRIEF).fit(X, y, X_target=X_TARGET + 20, y_target=y_target)
        assert model.score(X_TARGET + 20, Y_TARGET) > 0.87
        assert np.mean(model.predict(X, domain="source") == y) > 0.87


def test_several_targets_each_get_a_network(tmp_path):
    targets, names = np.vstack([X_TARGET, X_TARGET - 6]), np.repeat(["near", "far"], 200)
    model = reloaded(deep.AdaBN(**BRIEF).fit(X, y, X_target=targets, target_domains=names), tmp_path)
    assert np.mean(model.predict(targets, domain=names) == np.tile(Y_TARGET, 2)) > 0.87


def test_bpda_chooses_the_strength_of_a_deep_method(tmp_path):
    source, labels, target, truth = noisy_shortcut()
    method = deep.DAN(**{**QUICK, "epochs": 25}, statistics="pooled")
    model = acclimate.BPDA(method=method, folds=2, random_state=0).fit(source, labels, X_target=target)
    assert [candidate.name.split("(")[0] for candidate in model.candidates_] == ["SourceOnly"] + 4 * ["DAN"]
    assert model.best_.strength > 0
    assert reloaded(model, tmp_path).score(target, truth) > 0.9


def test_the_command_runs_a_deep_method_and_its_model_predicts_without_torch(tmp_path):
    (images, labels), (new, _) = bars(rows=40, side=10), bars(1, rows=40, side=8, background=0.4)
    np.savez(tmp_path / "source.npz", X=images, y=labels)
    np.savez(tmp_path / "target.npz", X=new, y=labels)

    def run(command, before=""):
        script = f"import sys; {before}from acclimate.cli import main; main()"
        return subprocess.run(
            [sys.executable, "-c", script, *command.split()], cwd=tmp_path, capture_output=True, text=True
        )

    fit = "fit source.npz target.npz --method dann --set epochs=30 --out run"
    assert run(fit).returncode == 0
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["members"][0]["name"] == "DANN"
    (tmp_path / "absent").mkdir()
    (tmp_path / "absent" / "torch.py").write_text("raise ImportError")
    without_torch = "sys.path.insert(0, 'absent'); "
    assert "'deep' extra" in " ".join(run(fit, without_torch).stderr.split())
    assert run("predict run target.npz --out again.csv", without_torch).returncode == 0
    assert (tmp_path / "again.csv").read_text() == (tmp_path / "run" / "predictions.csv").read_text()


def test_items_that_carry_a_gradient_are_read_as_plain_numbers(tmp_path):
    rows = torch.tensor(X, requires_grad=True)
    tracked, plain = (
        deep.SourceOnly(**QUICK, epochs=1, checkpoint=folder).fit(data.TensorDataset(each, torch.tensor(y)))
        for each, folder in ((rows, tmp_path), (rows.detach(), None))
    )
    np.testing.assert_array_equal(tracked.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize(
    ("name", "switch"), [("CDAN", "entropy_weights"), ("CyCADA", "feature_level"), ("PCIDA", "mixture")]
)
def test_a_switch_takes_only_true_or_false(name, switch):
    with pytest.raises(acclimate.InputError, match=f"{switch} must be one of True, False"):
        getattr(deep, name)(**{switch: "no"}).fit(X, y, X_target=X_TARGET)
