import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import acclimate
from acclimate.core.errors import MissingExtraError
from acclimate.core.progress import listening
from acclimate.encode import hub
from acclimate.encode.cache import CacheWarning, EmbeddingCache
from acclimate.encode.networks import Network

TEXTS = ["great", "this novel was really quite awful and so very poor", "the lid " * 200, "fine kettle"]


def copied(folder, name, **files):
    copy = Path(shutil.copytree(folder, name))
    for file, settings in files.items():
        path = copy / f"{file}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))
    return str(copy)


@pytest.mark.parametrize(
    ("name", "files", "prefix", "pool"),
    [
        ("plain", {}, "", lambda states: states.mean(0)),
        ("e5-tiny", {}, "query: ", lambda states: states.mean(0)),
        ("old", {"1_Pooling/config": {"pooling_mode_cls_token": True}}, "", lambda states: states[0]),
        ("new", {"1_Pooling/config": {"pooling_mode": "lasttoken"}}, "", lambda states: states[-1]),
        ("max", {"1_Pooling/config": {"pooling_mode_max_tokens": True}}, "", lambda states: states.max(0)),
        ("told", {"config_sentence_transformers": {"prompts": {"Classification": "so "}}}, "so ", lambda s: s.mean(0)),
    ],
)
def test_a_batch_gives_what_each_text_does_alone(transformers, text_network, name, files, prefix, pool):
    tokenizer = transformers.AutoTokenizer.from_pretrained(text_network)
    model = transformers.AutoModel.from_pretrained(text_network)
    for text, vector in zip(TEXTS, Network.named(copied(text_network, name, **files)).embed(TEXTS), strict=True):
        tokens = tokenizer(prefix + text, truncation=True, max_length=64, return_tensors="pt")
        expected = pool(model(**tokens).last_hidden_state[0].detach().numpy())
        np.testing.assert_allclose(vector, expected / np.linalg.norm(expected), atol=1e-5)


def test_a_pooler_that_the_files_lack_is_not_used(transformers, image_network, pixels):
    config = transformers.ViTConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8, image_size=28, patch_size=14
    )
    classifier = transformers.ViTForImageClassification(config).eval()
    classifier.save_pretrained(folder := copied(image_network, "classifier"))
    image = pixels(0)[0][0]
    prepared = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")(image, return_tensors="pt")
    expected = classifier.vit(**prepared).last_hidden_state[0, 0].detach().numpy()
    np.testing.assert_allclose(Network.named(folder).embed([image])[0], expected, atol=1e-5)


def test_random_weights_and_remote_code_are_refused(text_network):
    with pytest.raises(acclimate.InputError, match="lack some weights"):
        Network.named(copied(text_network, "deeper", config={"num_hidden_layers": 2})).embed(TEXTS)
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    Path(copied(text_network, "own", config=own), "own.py").write_text("open('ran', 'w')")
    with pytest.raises(acclimate.InputError, match="never run"):
        Network.named("own").embed(TEXTS)
    assert not Path("ran").exists()


@pytest.mark.parametrize("setting", ["cache", "off"])
def test_each_text_is_encoded_once(reviews, text_network, encoded, monkeypatch, setting):
    monkeypatch.setenv("ACCLIMATE_CACHE", setting)
    (X, y), (X_target, _) = reviews("books"), reviews("kitchen")
    model = acclimate.AutoClassifier(encoder=text_network, random_state=0).fit(X, y, X_target=X_target + X[:5])
    model.predict([*X_target, "a new one", "a new one"])
    model.save("model")
    assert sorted(encoded) == sorted({*X, *X_target, "a new one"})
    assert Path(setting).exists() == (setting == "cache")


def test_an_interrupted_run_keeps_what_it_had_encoded(text_network, encoded):
    def stop(stage, done, total):
        if stage.startswith("Encoding"):
            raise KeyboardInterrupt(done)

    network, texts = Network.named(str(text_network)), [f"{'the lid ' * 30}{number}" for number in range(40)]
    with listening(stop), pytest.raises(KeyboardInterrupt) as interruption:
        network.embed(texts)
    encoded.clear()
    assert len(network.embed(texts)) == 40
    assert 0 < len(encoded) == 40 - interruption.value.args[0] < 40


def test_the_cache_is_private_and_takes_several_writers():
    keys, vectors = [bytes([number]) for number in range(64)], np.arange(128, dtype=np.float32).reshape(64, 2)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda at: EmbeddingCache("n").put(keys[at : at + 8], vectors[at : at + 8]), range(0, 64, 4)))
    found = EmbeddingCache("n").get([b"none"] * 2000 + keys)
    np.testing.assert_array_equal([found[key] for key in keys], vectors)
    if os.name == "posix":
        assert [Path(path).stat().st_mode & 0o77 for path in ("cache", "cache/n.sqlite")] == [0, 0]


def test_a_damaged_cache_is_named_and_done_without():
    Path("cache").mkdir()
    Path("cache/damaged.sqlite").write_text("not a database" * 100)
    with pytest.warns(CacheWarning, match="damaged.sqlite"):
        EmbeddingCache("damaged").put([b"key"], np.ones((1, 2)))
    assert list(EmbeddingCache("damaged").get([b"key"])) == [b"key"]


def test_a_model_opens_without_its_encoder_and_predicts_only_with_the_same_one(reviews, text_network):
    X, y = reviews("books")
    acclimate.AutoClassifier(encoder=copied(text_network, "networks/mine"), random_state=0).fit(X, y).save("model")
    Path("networks/mine").rename("elsewhere")
    opens = "import sys, acclimate; acclimate.load('model'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", opens], check=True)

    from acclimate.encode.forward import loaded

    loaded.cache_clear()
    copied("elsewhere", "networks/mine", config={"layer_norm_eps": 1.0})
    with pytest.raises(acclimate.InputError, match="missing or has changed"):
        acclimate.load("model").predict(["superb lovely plot"])
    Path("elsewhere").rename("mine")
    assert acclimate.load("model").predict(["superb lovely plot"]) == [1]


def test_a_hub_model_is_pinned_to_its_commit(own_defaults, text_network, monkeypatch):
    asked = []

    def download(name, *, revision, allow_patterns, **_):
        asked.append((name, revision))
        assert not [pattern for pattern in allow_patterns if pattern.endswith((".py", ".bin"))]
        return "0123abcd"

    copied(text_network, "0123abcd")
    monkeypatch.setattr(hub, "_fetch", own_defaults)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    Network.named("someone/tiny@v1").embed(TEXTS)
    assert list(dict.fromkeys(asked)) == [("someone/tiny", "v1"), ("someone/tiny", "0123abcd")]


def test_an_unreachable_hub_says_what_to_do(own_defaults, transformers, monkeypatch):
    monkeypatch.setattr(hub, "_fetch", own_defaults)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(acclimate.AcclimateError, match="hf download someone/absent"):
        Network.named("someone/absent")


def test_a_missing_extra_says_what_to_do(pixels, monkeypatch):
    monkeypatch.setattr(hub, "has_extra", lambda: False)
    with pytest.raises(MissingExtraError, match="pip install"):
        acclimate.NoAdaptation().fit(*pixels(0, side=64))


@pytest.mark.parametrize(("encoder", "message"), [(3, "must be"), ("./absent/folder", "neither"), (".", "lacks")])
def test_a_bad_encoder_is_refused(transformers, reviews, encoder, message):
    with pytest.raises(acclimate.InputError, match=message):
        acclimate.AutoClassifier(encoder=encoder).fit(*reviews("books"))


def test_an_encoder_with_nothing_to_encode_is_refused(image_network, reviews):
    for X, y in (reviews("books"), (np.eye(4), [0, 1, 0, 1])):
        with pytest.raises(acclimate.InputError, match="images"):
            acclimate.AutoClassifier(encoder=image_network).fit(X, y)
