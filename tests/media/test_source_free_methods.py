"""Adapting without the source, on texts."""

import numpy as np
import pytest

import acclimate
from acclimate import deep


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_model_of_texts_is_adapted_further_after_loading(fine_tune, text_network, reviews, tmp_path):
    (X, y), (X_target, truth) = reviews("books"), reviews("kitchen")
    settings = {"width": 16, "epochs": 12, "target_epochs": 2, "learning_rate": 0.02, "random_state": 0}
    model = deep.SHOT(encoder=text_network, fine_tune=fine_tune, **settings).fit(X, y, X_target=X_target)
    model.save(tmp_path / "model")
    loaded = acclimate.load(tmp_path / "model").adapt(X_target)
    assert loaded.score(X_target, truth) > 0.7
    assert not np.allclose(loaded.predict_proba(X_target), model.predict_proba(X_target))
    np.testing.assert_array_equal(loaded.reset().predict_proba(X), model.predict_proba(X, domain="source"))
