"""CIDA, PCIDA, GradualSelfTraining and IDOL: domains that lie along an index."""

import numpy as np
import pandas as pd
import pytest
from deep_problems import QUICK, bars
from problems import blobs
from scipy.stats import spearmanr

import acclimate
from acclimate import InputError, NotAdaptedWarning
from acclimate.core.progress import listening
from acclimate.datasets import circle_shift, sine_shift
from acclimate.deep import CIDA, IDOL, PCIDA, GradualSelfTraining, SourceOnly, index_likelihood_loss, index_loss
from acclimate.deep.methods.cida import drift_loss
from acclimate.deep.methods.gradual_self_training import confident_labels
from acclimate.deep.methods.idol import cycle_loss
from acclimate.deep.methods.pcida import LOG_VARIANCE_BOUND
from acclimate.encode.index import index_values, order_of_domains
from acclimate.shallow.stretches import distance_beyond, stretches

torch = pytest.importorskip("torch")

BRIEF = QUICK | {"epochs": 10}


def turning(degrees, rows=60, seed=0):
    """Two clusters on opposite sides of the origin, `rows` rows at each angle."""
    angle = np.repeat(np.asarray(degrees, dtype=float), rows)
    y, radians = np.arange(len(angle)) % 2, np.radians(angle)
    X = (2 * y - 1)[:, None] * np.column_stack([np.cos(radians), np.sin(radians)])
    return X + 0.1 * np.random.default_rng(seed).standard_normal(X.shape), y, angle


def sliding(rows=1000):
    """Two classes 4 apart, which slide by 8 as the index goes from 0 to 1. The first fifth is the source."""
    rng = np.random.default_rng(0)
    index, y, X = np.linspace(0, 1, rows), np.arange(rows) % 2, rng.standard_normal((rows, 2))
    X[:, 0] += 4 * y + 8 * index
    return [[values[rows] for values in (X, y, index)] for rows in (index < 0.2, index >= 0.2)]


def test_the_circle_and_the_sine_are_as_published():
    circle, sine = circle_shift(random_state=0), sine_shift(random_state=0)
    X, y = np.vstack([circle.X, circle.X_target]), np.append(circle.y, circle.y_target)
    index = np.append(circle.domain_index, circle.target_domain_index)
    radii, angles = np.hypot(*X.T), index * np.pi / 29
    assert (len(X), len(circle.X), set(circle.domain_index)) == (3000, 600, set(range(6)))
    assert 4 < radii.min() < radii.max() < 6
    assert (X - 5 * np.column_stack([np.cos(angles), np.sin(angles)])).std() == pytest.approx(0.48, abs=0.015)
    np.testing.assert_array_equal(y, radii > 5)
    assert (len(sine.X), len(sine.X_target)) == (950, 1330)
    np.testing.assert_array_equal(np.floor(9 * sine.X_target[:, 0] / np.pi), sine.target_domain_index)
    np.testing.assert_array_equal(sine.y, sine.X[:, 1] > np.sin(3 * sine.X[:, 0]))
    assert (y.mean(), sine.y_target.mean()) == pytest.approx((0.5, 0.5), abs=0.04)


@pytest.mark.parametrize("seed", range(20))
def test_stretches_follow_the_index_keep_ties_and_are_large_enough(seed):
    rng = np.random.default_rng(seed)
    index = np.round(rng.exponential(size=rng.integers(1, 400)), seed % 3)
    most, fewest = rng.integers(1, 30, 2)
    numbers = stretches(index, most, fewest)
    assert (np.diff(numbers[index.argsort()]) >= 0).all()
    assert len(set(zip(index, numbers, strict=True))) == len(set(index))
    assert numbers.max() < most
    assert np.bincount(numbers).min() >= min(fewest, len(index))
    known = rng.normal(size=5)
    np.testing.assert_array_equal(distance_beyond(index, known), abs(index[:, None] - known).min(axis=1))


def test_an_index_is_numbers_or_dates_in_any_usual_form():
    days = pd.to_datetime(["1970-01-03", "1970-01-11"])
    for dates in (days, days.to_numpy(), list(days.date), ["1970-01-03", "1970-01-11"], days.to_period("D")):
        assert (index_values(dates, 2, "index")[0].tolist(), index_values(dates, 2, "index")[1]) == ([2, 10], True)
    for numbers in ([2, 10], ["2", "10"], [[2], [10]], pd.Categorical([2, 10]), torch.tensor([2, 10])):
        assert (index_values(numbers, 2, "index")[0].tolist(), index_values(numbers, 2, "index")[1]) == ([2, 10], False)
    assert index_values("1970-01-03", 2, "index")[0].tolist() == [2, 2]
    for bad in ([1], [1, None], [1, np.inf], ["early", "late"], ["01/02/2024"] * 2, [[1, 2], [3]], [1j, 2j], [{}, {}]):
        with pytest.raises(InputError, match="index"):
            index_values(bad, 2, "index")


def test_domains_go_in_their_own_order_and_never_by_spelling():
    assert order_of_domains([10, 2, 10], "d")[0].tolist() == [1, 0, 1]
    assert order_of_domains(["week 9", "week 9", "week 10"], "d")[1] == ["week 9", "week 10"]
    seasons = pd.Categorical(["autumn", "spring", "autumn"], ["spring", "summer", "autumn"], ordered=True)
    assert order_of_domains(seasons, "d")[0].tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="order of the names"):
        order_of_domains(["b", "a", "b"], "d")


def test_only_the_likelihood_sees_an_index_whose_spread_alone_differs():
    index, wide = torch.tensor([-1.0, 1, -3, 3]), torch.tensor([0.0, 0, 1, 1])

    def guessing(variance):
        squeezed = LOG_VARIANCE_BOUND * (variance.log() / LOG_VARIANCE_BOUND).atanh()
        return float(index_likelihood_loss(torch.stack([0 * wide, squeezed], 1), index))

    assert float(index_loss(torch.zeros(4, 1), index)) == 5
    assert float(index_loss(wide[:, None], index)) > 5 < float(index_loss(-wide[:, None], index))
    assert (guessing(1 + 8 * wide), guessing(5 + 0 * wide)) == pytest.approx((1.049, 1.305), abs=1e-3)


def test_the_drift_term_ignores_the_scale_of_the_outputs():
    outputs, drifted, others = torch.randn(3, 20, 2, generator=torch.Generator().manual_seed(0))
    assert drift_loss(outputs, outputs, others) == 0
    loss = drift_loss(outputs, drifted, others)
    assert 0 < loss < 1
    assert float(drift_loss(outputs / 10, drifted / 10, others / 10)) == pytest.approx(float(loss), abs=1e-3)


@pytest.mark.parametrize("make", [circle_shift, sine_shift])
def test_pcida_follows_a_bending_boundary(make):
    shift = make(random_state=3)
    model = PCIDA(width=64, random_state=0).fit(
        shift.X,
        shift.y,
        X_target=shift.X_target,
        domain_index=shift.domain_index,
        target_domain_index=shift.target_domain_index,
    )
    assert model.along_drift_
    assert model.score(shift.X_target, shift.y_target, domain_index=shift.target_domain_index) > 0.9
    assert model.score(shift.X_target, shift.y_target) > 0.88
    assert SourceOnly(**BRIEF).fit(shift.X, shift.y).score(shift.X_target, shift.y_target) < 0.75


@pytest.mark.parametrize("method", [CIDA, PCIDA])
def test_a_boundary_that_slides_with_the_date_needs_the_date(method, tmp_path):
    (X, y, index), (X_target, y_target, later) = sliding()
    index, later = (pd.Timestamp("2020-01-01") + pd.to_timedelta(900 * each, unit="D") for each in (index, later))
    method(**BRIEF).fit(X, y, X_target=X_target, domain_index=index, target_domain_index=later).save(tmp_path / "model")
    model = acclimate.load(tmp_path / "model")
    assert not model.along_drift_
    assert model.score(X_target, y_target, domain_index=later) > 0.9
    assert SourceOnly(**BRIEF).fit(X, y).score(X_target, y_target) < 0.7
    together = model.predict_proba(X_target, domain_index=later)
    np.testing.assert_allclose(model.predict_proba(X_target[[7]], domain_index=later[7]), together[[7]], atol=1e-9)
    assert [model.predict([[6, 0]], domain_index=day)[0] for day in ("2020-01-01", "2031-01-01")] == [1, 0]
    with pytest.raises(InputError, match="dates"):
        model.predict(X_target, domain_index=3)


@pytest.mark.parametrize("method", [CIDA(plain=True), PCIDA(plain=True, mixture=False)])
def test_the_plain_form_takes_the_index_as_an_input_and_centres_nothing(method):
    (X, y, index), (X_target, _, later) = sliding(300)
    model = method.set_params(**BRIEF).fit(X, y, X_target=X_target, domain_index=index, target_domain_index=later)
    assert set(model.history_) == {"labels", "index"}
    assert not model.predictor_.step.steps[-1].course.centres.any()
    assert not np.allclose(model.predict_proba(X, domain_index=0.1), model.predict_proba(X, domain_index=0.9))


def test_images_are_centred_in_their_own_layout():
    images, y = bars()
    index = np.arange(len(y)) // 32
    images = np.repeat(images[..., None], 3, axis=3) + index[:, None, None, None] * np.array([1, 0, -1])
    arguments = {"X_target": images[32:], "domain_index": 0, "target_domain_index": index[32:]}
    assert (
        PCIDA(**BRIEF, along_drift=True).fit(images[:32], y[:32], **arguments).score(images, y, domain_index=index)
        > 0.9
    )


@pytest.mark.parametrize("method", [CIDA, GradualSelfTraining])
def test_a_missing_index_is_named(method):
    X, y, X_target, _ = blobs()
    with pytest.warns(NotAdaptedWarning, match="target_domain_index"):
        model = method(**BRIEF).fit(X, y, X_target=X_target)
    np.testing.assert_array_equal(model.predict(X, domain_index=1), model.predict(X))


def test_the_least_sure_tenth_of_each_class_is_dropped():
    margins = torch.cat([torch.arange(1.0, 21), -torch.arange(100.0, 110)])
    labels = confident_labels(torch.stack([0 * margins, margins], 1))
    assert labels.tolist() == [-1, -1, *[1] * 18, -1, *[0] * 9]


def test_small_steps_cross_half_a_turn_and_one_step_does_not():
    (X, y, _), (path, _, angle), (far, y_far, _) = turning([0]), turning(range(10, 181, 10), seed=1), turning([180])
    settings = BRIEF | {"target_epochs": 25}
    model = GradualSelfTraining(**settings).fit(X, y, X_target=path, target_domain_index=angle)
    assert model.score(far, y_far) > 0.95
    assert (model.predict(far, domain="source") == y_far).mean() < 0.05
    direct = GradualSelfTraining(**settings).fit(X, y, X_target=far, target_domain_index=1)
    assert direct.score(far, y_far) < 0.05


def test_a_path_on_both_sides_of_the_source_is_remembered_whole():
    (X, y, _), (path, y_path, angle) = turning([0]), turning([-60, -40, -20, 20, 40, 60], seed=1)
    model = GradualSelfTraining(**BRIEF).fit(X, y, X_target=path, domain_index=0, target_domain_index=angle)
    np.testing.assert_array_equal(model.stop_, abs(angle) / 20 - 1)
    assert model.score(path, y_path) > 0.98


def test_a_path_that_contradicts_its_end_is_not_remembered():
    (X, y, _), (path, _, angle) = turning([0]), turning([0] * 4 + list(range(15, 181, 15)), seed=1)
    model = GradualSelfTraining(**BRIEF, target_epochs=25).fit(X, y, X_target=path, target_domain_index=angle)
    assert model.score(*turning([180])[:2]) > 0.95
    assert "far end only" in " ".join(model.notes_)


def test_named_domains_are_an_order():
    (X, y, _), (path, _, angle) = turning([0]), turning([80, 90, 100], seed=1)
    model = GradualSelfTraining(**BRIEF, target_epochs=1)
    model.fit(X, y, X_target=path, target_domains=[f"at {each:g}" for each in angle])
    np.testing.assert_array_equal(model.stop_, angle / 10 - 8)
    with pytest.raises(InputError, match="not as both"):
        model.fit(X, y, X_target=path, target_domains=angle, target_domain_index=angle)


@pytest.mark.parametrize("marked", [True, False])
def test_idol_finds_the_order_of_a_shuffled_pool(marked):
    (X, y, _), (far, y_far, _) = turning([0], rows=100), turning([100])
    pool, _, angle = turning(np.linspace(5, 105, 300), rows=2, seed=1)
    rows = np.random.default_rng(0).permutation(len(pool))
    model = IDOL(**BRIEF, target_epochs=25, stops=10)
    model.fit(X, y, X_target=pool[rows], target_domains=angle[rows] > 95 if marked else None)
    assert spearmanr(model.stop_, angle[rows])[0] > (0.9 if marked else 0.6)
    assert np.bincount(model.stop_).size == 10
    assert np.ptp(np.bincount(model.stop_)[:-1]) <= 1
    assert model.score(far, y_far) > 0.8
    assert (model.predict(far, domain="source") == y_far).mean() < 0.6


def test_refining_moves_rows_between_stops_of_the_same_sizes():
    (X, y, _), (pool, _, angle) = turning([0]), turning(np.linspace(5, 105, 60), rows=2, seed=1)
    coarse, refined = (
        IDOL(**BRIEF, target_epochs=2, stops=4, refining_steps=steps).fit(
            X, y, X_target=pool, target_domains=angle > 95
        )
        for steps in (0, 30)
    )
    assert "cycle" in refined.history_.keys() - coarse.history_.keys()
    assert (coarse.stop_ != refined.stop_).any()
    np.testing.assert_array_equal(np.bincount(coarse.stop_), np.bincount(refined.stop_))


def test_the_cycle_loss_has_a_gradient_against_rows_that_pull_the_boundary_away():
    def seen(degrees):
        features = torch.tensor(turning(degrees)[0]).float()
        return features, torch.stack([-features[:, 0], features[:, 0]], 1)

    weights = torch.ones(120, requires_grad=True)
    near, distant = torch.autograd.grad(cycle_loss(weights, seen([10, 70]), seen([0])), weights)[0].chunk(2)
    assert near.mean() < 0 < distant.mean()


@pytest.mark.parametrize(("method", "stage"), [(IDOL(stops=3), "Stop 2 of 3"), (PCIDA(), "Training PCIDA")])
def test_an_interrupted_run_resumes_exactly(method, stage, tmp_path, monkeypatch):
    monkeypatch.setattr("acclimate.deep.trainer.WRITING_SHARE", 0)
    (X, y, index), (X_target, _, later) = sliding(300)
    arguments = {"X_target": X_target, "domain_index": index, "target_domain_index": later}
    expected = method.set_params(**QUICK, epochs=5).fit(X, y, **arguments).predict_proba(X_target)

    def interrupt(name, done, total):
        if (name, done) == (stage, 9):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(interrupt):
        method.set_params(checkpoint=tmp_path).fit(X, y, **arguments)
    np.testing.assert_array_equal(method.fit(X, y, **arguments).predict_proba(X_target), expected)
