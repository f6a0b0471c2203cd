"""Deep methods on texts and photographs, with the encoder frozen or fine-tuned."""

import numpy as np
import pandas as pd
import pytest

import acclimate
from acclimate import deep

BRIEF = {"width": 16, "epochs": 12, "learning_rate": 0.02, "random_state": 0}


def test_a_frozen_encoder_stands_in_for_the_ngrams(text_network, reviews):
    (X, y), (X_target, truth) = reviews("books"), reviews("kitchen")
    model = deep.DAN(encoder=text_network, **BRIEF).fit(X, y, X_target=X_target)
    assert model.notes_ == ["Column 'input' is read as free text, by tiny-text."]
    assert model.predictor_.encoder.columns[0].network.tuning is None
    assert model.score(X_target, truth) > 0.7
    counted = deep.SourceOnly(encoder="ngrams", **BRIEF).fit(X, y, X_target=X_target)
    assert counted.notes_[0] == "Column 'input' is read as free text, by n-grams."
    assert counted.score(X, y) > 0.9


@pytest.mark.parametrize("method", [deep.DANN, deep.ADDA, deep.FixMatch, deep.AdaBN, deep.MCD])
def test_a_fine_tuned_text_encoder_is_saved_with_its_new_weights(method, text_network, reviews, tmp_path):
    (X, y), (X_target, truth) = reviews("books"), reviews("kitchen")
    model = method(encoder=text_network, fine_tune=True, **BRIEF).fit(X, y, X_target=[*X_target, None])
    assert model.score(X_target, truth) > 0.8
    assert np.mean(model.predict(X, domain="source") == y) > 0.9
    model.save(tmp_path / "model")
    loaded = acclimate.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X_target), model.predict_proba(X_target))
    assert (loaded.predictor_.source_encoder is loaded.predictor_.encoder) == (method is not deep.ADDA)
    assert loaded.features(X_target).shape == (60, 16)
    tuned = loaded.predictor_.encoder.columns[0].network
    assert np.abs(tuned.embed(X[:1])[0] - type(tuned).named(str(text_network)).embed(X[:1])[0]).max() > 0.01


def test_fine_tuning_on_photographs_goes_on_without_an_unreadable_one(image_network, folders):
    X, y = acclimate.image_folder(folders / "source")
    X_target = sorted((folders / "target").iterdir())
    truth = [path.name.split("-")[0] for path in X_target]
    (broken := folders / "broken.png").write_bytes(b"not an image")
    model = deep.FixMatch(encoder=image_network, fine_tune=True, **BRIEF).fit(X, y, X_target=[broken, *X_target])
    assert "broken.png" in " ".join(model.notes_)
    assert model.score(X_target, truth) == 1


def test_fine_tuning_is_refused_where_it_would_be_dropped(text_network, reviews):
    X, y = reviews("books")
    tuning = deep.DANN(encoder=text_network, fine_tune=True)
    with pytest.raises(acclimate.InputError, match="alone"):
        tuning.fit(pd.DataFrame({"review": X, "price": np.arange(60) % 7}), y)
    with pytest.raises(acclimate.InputError, match="own fit"):
        acclimate.BPDA(method=tuning).fit(X, y, X_target=X)
