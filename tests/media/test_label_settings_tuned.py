"""The methods that compare rows before training, or have a second output, with an encoder that is fine-tuned."""

import numpy as np
import pytest

import acclimate
from acclimate import deep

BRIEF = {"epochs": 10, "width": 16, "learning_rate": 0.02, "random_state": 0}


@pytest.mark.parametrize("name", ["OSBP", "TCL", "FineTune"])
def test_a_tuned_encoder_serves_every_output_after_loading(name, text_network, reviews, tmp_path):
    (X, y), (X_target, truth) = reviews("books"), reviews("kitchen")
    model = getattr(deep, name)(encoder=text_network, fine_tune=True, **BRIEF)
    model.fit(X, y, X_target=X_target, y_target=[*truth[:4], *[None] * 56]).save(tmp_path / "model")
    loaded = acclimate.load(tmp_path / "model")
    assert np.mean(loaded.predict(X, domain="source") == y) > 0.8
    np.testing.assert_array_equal(loaded.predict_proba(X_target), model.predict_proba(X_target))
    if name == "OSBP":
        np.testing.assert_array_equal(loaded.unknown_probability(X_target), model.unknown_probability(X_target))
