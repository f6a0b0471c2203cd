import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

import acclimate
from acclimate.core.steps import Affine, Clip, SignedRoot
from acclimate.core.streams import borrowed_threads, read_ahead, streamed


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr("acclimate.core.streams.cpu_count", lambda: 2)
    monkeypatch.setattr("acclimate.core.streams.product_threads", lambda: None)


@pytest.mark.parametrize("threads", [0, 1, 3])
def test_results_keep_their_order_and_few_items_are_held(threads):
    made = []
    items = (made.append(number) or number for number in range(40))
    for number, result in enumerate(streamed(lambda item: -item, items, threads)):
        assert result == -number
        assert len(made) <= number + 1 + threads
    assert len(made) == 40


def test_an_error_arrives_after_the_items_before_it():
    def items():
        yield from (0, 1)
        raise KeyError("late")

    seen, before = [], threading.active_count()
    with pytest.raises(KeyError, match="late"):
        seen.extend(read_ahead(items()))
    assert seen == [0, 1]
    assert threading.active_count() == before


def test_a_limit_on_threads_holds():
    with threadpool_limits(1), borrowed_threads(True) as threads:
        assert threads == 0


def test_one_caller_at_a_time_gets_threads(two_threads):
    with borrowed_threads(True) as outer, borrowed_threads(True) as inner:
        assert (outer, inner) == (2, 0)


class Watched(Ridge):
    def predict(self, X):
        assert threading.current_thread() is threading.main_thread()
        return super().predict(X)


@pytest.mark.parametrize("estimator", [None, Watched()], ids=["in threads", "the user's own stays out of them"])
def test_blocks_predict_as_the_whole_does(estimator, two_threads, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.standard_normal(301), "site": rng.choice(list("abc"), 301)})
    model = acclimate.NoAdaptation(estimator).fit(X, X["level"] + (X["site"] == "a"))
    whole = model.predict(X)
    monkeypatch.setattr("acclimate.encode.predictor.BLOCK_ROWS", 20)
    assert model.predict(X) == pytest.approx(whole, abs=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_chain_gives_the_same_in_blocks(dtype, monkeypatch):
    X = np.random.default_rng(0).standard_normal((1700, 5)).astype(dtype)
    chain = Clip(-np.ones(5), np.ones(5)).then(SignedRoot(), Affine(np.arange(10.0).reshape(5, 2)))
    whole = chain(X)
    monkeypatch.setattr("acclimate.core.steps.BLOCK_CELLS", 100)
    assert chain(X).dtype == dtype
    assert chain(X) == pytest.approx(whole, abs=1e-5)
