"""Selection by held-out source domains."""

import warnings

import numpy as np
import pytest
from domain_problems import offset_domains
from problems import mixed_table
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import acclimate
from acclimate import CORAL, DomainScaling, LeaveOneDomainOut, NoAdaptation


@pytest.mark.parametrize("criterion", ["mean", "worst"])
@pytest.mark.parametrize(
    ("head", "scoring"), [(LogisticRegression(), "accuracy"), (Ridge(), "neg_mean_absolute_error")]
)
def test_the_scores_are_those_of_grouped_cross_validation(criterion, head, scoring):
    X, y, domains = offset_domains([0, 1, 3], rows=(60, 120, 240))
    expected = cross_val_score(
        make_pipeline(StandardScaler(), head), X, y, groups=domains, cv=LeaveOneGroupOut(), scoring=scoring
    )
    model = LeaveOneDomainOut(candidates=[NoAdaptation(head)], criterion=criterion).fit(X, y, domains=domains)
    np.testing.assert_allclose(list(model.domain_scores_.values()), expected, atol=1e-6)
    assert model.candidates_[0].score == pytest.approx(expected.mean() if criterion == "mean" else expected.min())


def test_an_adapting_candidate_gets_the_held_out_domain_as_its_target(tmp_path):
    (X, y, domains), (X_target, y_target, _) = offset_domains([0, 2]), offset_domains([5], seed=1)
    model = LeaveOneDomainOut(method=DomainScaling(), random_state=0).fit(X, y, X_target=X_target, domains=domains)
    assert model.choice_.startswith("DomainScaling")
    assert model.score(X_target, y_target) > 0.9
    model.save(tmp_path / "model")
    assert acclimate.load(tmp_path / "model").domain_scores_ == model.domain_scores_


def test_with_no_target_a_candidate_that_needs_one_is_screened_out():
    X, y, domains = offset_domains([0, 2])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = LeaveOneDomainOut(candidates=[CORAL()]).fit(X, y, domains=domains)
    assert model.choice_ == "NoAdaptation()"
    assert "target rows" in model.candidates_[1].fault


def test_labels_that_were_shown_are_not_scored():
    X, y, domains = offset_domains([0, 2])
    model = LeaveOneDomainOut(candidates=[acclimate.FeatureAugmentation()])
    problem = model.prepare(X, y, X, [*y[:9], *[None] * 231], domains).problem
    trial = model.trials(problem)[1]
    assert trial.lacks() is None
    assert np.bincount(domains[np.isnan(trial.losses)]).tolist() == [9, 9]


def test_by_default_the_target_changes_nothing():
    (X, y), (X_target, _) = mixed_table(0), mixed_table(1, shift=3)
    alone, shown = (
        LeaveOneDomainOut(random_state=0).fit(X, y, X_target=target, domains=X["ward"]) for target in (None, X_target)
    )
    np.testing.assert_array_equal(alone.predict_proba(X), shown.predict_proba(X))
    assert alone.candidates_ == shown.candidates_


@pytest.mark.parametrize("seed", range(5))
def test_a_domain_is_never_split_and_sampling_keeps_the_small_ones(seed):
    sizes = np.random.default_rng(seed).integers(1, 30, 200) * np.where(np.arange(200), 1, 100)
    X, y, domains = offset_domains(np.zeros(200), rows=sizes)
    model = LeaveOneDomainOut(max_rows=1000)
    trial = model.trials(model.prepare(X, y, domains=domains).problem)[0]
    assert len(set(zip(trial.problem.domains, trial.fold, strict=True))) == 200
    assert len(set(trial.fold)) == 5
    assert 800 <= len(trial.fold) <= 1000


def test_a_tiny_domain_neither_blocks_a_candidate_nor_is_the_worst():
    X, y, domains = offset_domains([0, 1, 40], rows=(120, 120, 1))
    model = LeaveOneDomainOut(candidates=[DomainScaling()], criterion="worst").fit(X, y, X_target=X, domains=domains)
    assert model.domain_scores_["2"] == 0
    assert all(candidate.score > 0.8 for candidate in model.candidates_)


@pytest.mark.parametrize(
    "settings",
    [{"criterion": "best"}, {"candidates": []}, {"candidates": [Ridge()]}, {"grid": {"a": [1]}}, {"folds": 1}],
)
def test_bad_settings_are_refused(settings):
    X, y, domains = offset_domains([0, 1])
    with pytest.raises(acclimate.InputError):
        LeaveOneDomainOut(**settings).fit(X, y, domains=domains)
