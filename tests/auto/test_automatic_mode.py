"""The automatic mode on shifts whose right answer is known."""

import numpy as np
import pandas as pd
import pytest
from problems import blobs, many_columns, mixed_table
from scipy import sparse

import acclimate
from acclimate import AutoClassifier, AutoRegressor, InputError


def fitted(X, y, X_target, seed=0, **arguments):
    return AutoClassifier(random_state=seed).fit(X, y, X_target=X_target, **arguments)


def unadapted_accuracy(model, X, y):
    return (model.predict_unadapted(X) == y).mean()


def weight_of(model, *methods):
    return sum(member.weight for member in model.members_ if member.method in methods)


@pytest.mark.parametrize("seed", range(8))
def test_blobs_are_aligned(seed):
    X, y, X_target, y_target = blobs(seed)
    model = fitted(X, y, X_target, seed)
    assert unadapted_accuracy(model, X_target, y_target) < 0.76
    assert model.score(X_target, y_target) > 0.87
    assert model.unadapted_estimate_.value < model.estimate_.value


@pytest.mark.parametrize("seed", [0, 3, 8])
def test_an_offset_in_a_small_sample_is_not_taken_for_new_class_shares(seed):
    X, y, X_target, y_target = blobs(seed, rows=100, offset=1.5)
    model = fitted(X, y, X_target)
    assert model.score(X_target, y_target) >= unadapted_accuracy(model, X_target, y_target)
    assert weight_of(model, "MLLS") < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_real_move_of_unrelated_columns_is_not_undone(seed):
    rng = np.random.default_rng(seed)
    X, X_target = rng.normal(size=(2, 600, 5))
    X_target += 0.7
    y, y_target = (rows.sum(axis=1) + rng.normal(0, 0.5, 600) for rows in (X, X_target))
    model = AutoRegressor(random_state=0).fit(X, y, X_target=X_target)
    assert np.abs(model.predict(X_target) - y_target).mean() < 0.5


def test_a_few_columns_are_aligned_in_sparse_form_too():
    X, y, X_target, y_target = blobs()
    assert fitted(sparse.csr_array(X), y, sparse.csr_array(X_target)).score(X_target, y_target) > 0.87


def test_the_members_account_for_the_whole_blend():
    model = fitted(*blobs()[:3])
    assert sum(member.weight for member in model.members_) == pytest.approx(1)
    assert weight_of(model, "NoAdaptation") > 0
    assert all(member.reason and member.method in acclimate.methods() for member in model.members_)
    assert len({member.name for member in model.members_}) == len(model.members_)


@pytest.mark.parametrize("seed", range(3))
def test_a_subgroup_with_other_shares_of_well_parted_classes_is_not_centred(seed):
    rng = np.random.default_rng(seed)

    def rows(share, move):
        y = 1 * (rng.random(400) < share)
        return rng.normal(size=(400, 6)) + np.outer(y, [2, 2, 2, 1, 0, 0]) + np.array([0, 0, 0, 0, move, -move]), y

    (X, y), (X_target, y_target) = rows(0.4, 0), rows(0.85, 1)
    model = fitted(X, y, X_target, seed)
    assert weight_of(model, "DomainScaling") < 0.1
    assert model.score(X_target, y_target) > unadapted_accuracy(model, X_target, y_target) - 0.01


def test_with_no_shift_nothing_is_adapted_and_the_interval_is_honest():
    covered = []
    for seed in range(10):
        (X, y), (X_target, y_target) = mixed_table(2 * seed), mixed_table(2 * seed + 1)
        model = fitted(X, y, X_target, seed)
        assert model.diagnosis_.size == "negligible"
        np.testing.assert_array_equal(model.predict(X_target), model.predict_unadapted(X_target))
        assert model.estimate_.high - model.estimate_.low < 0.12
        covered.append(model.estimate_.low <= model.score(X_target, y_target) <= model.estimate_.high)
    assert sum(covered) >= 8


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("absent", range(3))
def test_a_class_absent_from_the_target_costs_nothing(seed, absent):
    X, y, X_target, y_target = blobs(seed, rows=300, classes=3, offset=0)
    X_target, y_target = X_target[y_target != absent], y_target[y_target != absent]
    model = fitted(X, y, X_target, seed)
    assert model.score(X_target, y_target) >= unadapted_accuracy(model, X_target, y_target)


def test_new_class_shares_are_recognised_and_estimated():
    X, y, X_target, y_target = blobs(rows=3000, offset=0)
    X[:, 0] -= 1.5 * y
    X_target[:, 0] -= 1.5 * y_target
    kept = (y_target == 1) | (np.arange(3000) < 330)
    X_target, y_target = X_target[kept], y_target[kept]
    model = fitted(X, y, X_target)
    shares = model.diagnosis_.class_shares
    assert shares.verdict == "explains"
    assert shares.target[1] == pytest.approx(0.9, abs=0.04)
    assert model.score(X_target, y_target) > unadapted_accuracy(model, X_target, y_target) + 0.1
    assert model.estimate_.value == pytest.approx(model.score(X_target, y_target), abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_shift_along_a_weak_score_is_not_taken_for_extreme_class_shares(seed):
    rng = np.random.default_rng(seed)
    X, X_target = rng.standard_normal((2, 800, 3))
    X_target[:, 0] += 0.45
    y, y_target = (rng.random(800) < 1 / (1 + np.exp(0.4 - 0.7 * Z[:, 0])) for Z in (X, X_target))
    model = fitted(X, y, X_target)
    assert model.diagnosis_.class_shares.verdict != "explains"
    assert model.score(X_target, y_target) > unadapted_accuracy(model, X_target, y_target) - 0.03


@pytest.mark.parametrize("shift", [0.3, 0.6, 1.0])
def test_a_real_shift_that_the_label_follows_does_little_harm(shift):
    (X, y), (X_target, y_target) = mixed_table(0, rows=1000), mixed_table(1, rows=1000, shift=shift)
    model = fitted(X, y, X_target)
    assert model.score(X_target, y_target) > unadapted_accuracy(model, X_target, y_target) - 0.02


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_drifting_columns_call_for_self_training(form):
    X, y, X_target, y_target = many_columns()
    model = fitted(form(X), y, form(X_target[:400]))
    assert weight_of(model, "SelfTraining", "LinearOT") > 0.4
    unseen = form(X_target[400:]), y_target[400:]
    assert model.score(*unseen) > max(0.85, unadapted_accuracy(model, *unseen) + 0.15)


def test_an_instrument_offset_is_undone_but_a_real_move_is_not():
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((2, 30))

    def spectra(level):
        causes = rng.standard_normal((300, 2)) + np.array([level, 0])
        return causes @ loadings + 0.1 * rng.standard_normal((300, 30)), causes[:, 0]

    (X, y), (same, y_same), (moved, y_moved) = spectra(0), spectra(0), spectra(1.5)
    offset = same + 0.5 * rng.standard_normal(30) + 0.8 * loadings[0]
    model = AutoRegressor(random_state=0).fit(X, y, X_target=offset)
    assert np.abs(model.predict(offset) - y_same).mean() < np.abs(model.predict_unadapted(offset) - y_same).mean() / 4
    model = AutoRegressor(random_state=0).fit(X, y, X_target=moved)
    assert weight_of(model, "DomainScaling") == 0
    assert np.abs(model.predict(moved) - y_moved).mean() < 0.1


def test_a_column_in_other_units_is_named_and_converted():
    (X, y), (X_target, y_target) = mixed_table(0), mixed_table(1)
    X_target["temperature"] = X_target.temperature * 1.8 + 32
    model = fitted(X, y, X_target)
    assert (model.diagnosis_.columns[0].name, model.diagnosis_.columns[0].change) == ("temperature", "units")
    assert model.score(X_target, y_target) > 0.85


def test_a_row_id_in_a_sorted_file_is_named_and_not_learned_from():
    (X, y), (X_target, _) = mixed_table(0), mixed_table(1)
    order = np.argsort(y, kind="stable")
    X, y = X.iloc[order], y[order]
    reference = fitted(X, y, X_target).predict_proba(X_target)
    for ids in (np.arange(300), np.arange(300) * 17 + 1000, [f"P{number:04}" for number in range(300)]):
        model = fitted(X.assign(patient=ids), y, X_target.assign(patient=ids))
        assert "'patient'" in model.notes_[0]
        np.testing.assert_array_equal(model.predict_proba(X_target), reference)
    kept = AutoClassifier(keep=["n"], ignore=["age"]).fit(
        X.assign(n=range(300)), y, X_target=X_target.assign(n=range(300))
    )
    assert {"n", "age"} & set(kept.predictor_.encoder.kinds) == {"n"}


def test_a_copy_of_the_label_is_named_and_dropped_if_the_target_lacks_its_values():
    (X, y), (X_target, y_target) = mixed_table(0), mixed_table(1)
    X = X.assign(billed=np.where(y == "yes", "B", "A"))
    assert "'billed' copies the label" in fitted(X, y, X_target.assign(billed=X.billed)).notes_[0]
    model = fitted(X, y, X_target.assign(billed="pending"))
    assert "Left out 'billed'" in model.notes_[0]
    assert model.score(X_target, y_target) > 0.85


@pytest.mark.parametrize("spoil", [lambda table: table.drop(columns="ward"), lambda table: table.assign(ward=None)])
def test_a_column_that_the_target_lacks_is_named_and_done_without(spoil):
    (X, y), (X_target, _) = mixed_table(0), mixed_table(1)
    model, without = fitted(X, y, spoil(X_target)), X_target.drop(columns="ward")
    assert "'ward'" in model.notes_[0]
    np.testing.assert_array_equal(model.predict(without), fitted(X.drop(columns="ward"), y, without).predict(without))


def test_a_new_category_is_reported_with_its_share():
    (X, y), (X_target, _) = mixed_table(0), mixed_table(1)
    X_target.loc[:89, "ward"] = "annex"
    diagnosis = acclimate.diagnose(X, X_target, y=y)
    assert (diagnosis.columns[0].name, diagnosis.columns[0].unseen) == ("ward", pytest.approx(0.3))
    assert diagnosis.outside == pytest.approx(0.3, abs=0.05)
    assert "30%" in str(diagnosis)


def test_a_tiny_shift_in_a_million_rows_is_negligible():
    X, X_target = np.random.default_rng(0).standard_normal((2, 1_000_000, 3), dtype=np.float32)
    diagnosis = acclimate.diagnose(X, X_target + 0.01)
    assert diagnosis.size == "negligible"
    assert diagnosis.source_rows == 1_000_000
    assert max(column.size for column in diagnosis.columns) < 0.02


def test_repeated_rows_fake_neither_a_shift_nor_a_score():
    rng = np.random.default_rng(0)
    X, X_target = np.repeat(rng.standard_normal((2, 150, 5)), 4, axis=1)
    model = fitted(X, np.repeat(rng.integers(2, size=150), 4), X_target)
    assert model.diagnosis_.size == "negligible"
    assert model.estimate_.value < 0.62


@pytest.mark.parametrize("method", ["coral", acclimate.CORAL()])
def test_one_method_can_stand_in_for_the_blend(method):
    X, y, X_target, y_target = blobs()
    model = AutoClassifier(method=method, random_state=0).fit(X, y, X_target=X_target)
    assert [(member.method, member.weight) for member in model.members_] == [("CORAL", 1.0)]
    np.testing.assert_allclose(
        model.predict_proba(X_target),
        acclimate.CORAL(random_state=0).fit(X, y, X_target=X_target).predict_proba(X_target),
    )
    assert model.estimate_.low < model.score(X_target, y_target) < model.estimate_.high
    with pytest.raises(InputError, match="classification only"):
        AutoRegressor(method="MLLS").fit(X, y, X_target=X_target)


@pytest.mark.parametrize("seed", range(12))
def test_any_small_odd_table_gives_a_sound_model(seed):
    rng = np.random.default_rng(seed)

    def table(rows):
        frame = pd.DataFrame(
            {
                "heavy": rng.standard_cauchy(rows) * 10.0 ** rng.integers(-8, 12),
                "count": rng.poisson(rng.choice([0.02, 3]), rows),
                "kind": rng.choice(list("abcd")[: rng.integers(1, 5)], rows),
                "when": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 10 ** rng.integers(1, 9), rows), "s"),
            }
        )
        return frame.mask(rng.random(frame.shape) < [0, *rng.choice([0, 0.6], 3)])

    X, X_target = table(rng.choice([4, 11, 25, 120])), table(rng.choice([2, 10, 60]))
    labels = np.where(np.arange(len(X_target)) < seed % 4 * 2, 1.0, np.nan)
    for model, y in (
        (AutoClassifier, np.arange(len(X)) % 3),
        (AutoRegressor, rng.exponential(size=len(X)) * (seed > 0)),
    ):
        model = model(random_state=seed).fit(X, y, X_target=X_target, y_target=labels)
        assert np.isfinite(model.outputs(X_target)).all()
        assert 0 <= model.estimate_.low <= model.estimate_.value <= model.estimate_.high < np.inf
