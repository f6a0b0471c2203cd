"""PA1SmT, and the pooling of targets."""

import numpy as np
import pytest
from domain_problems import offset_domains

import acclimate
from acclimate.shallow.pa1smt import JointClustering, PA1SmT, TargetClusters
from acclimate.shallow.several_targets import FEWEST_ROWS, pooled


def clustering(seeds, sharing):
    """Made of the source's weights and the targets' rows alone."""
    targets = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X, memberships = rng.standard_normal((60, 8)) / 3, rng.dirichlet(np.ones(3), 60)
        targets.append(TargetClusters(X - X.mean(axis=0), memberships, np.arange(2), memberships.mean(axis=0)))
    source = np.random.default_rng(99).standard_normal((8, 3))
    return JointClustering(source=source, targets=targets, regularization=0.3, transfer=1.0, sharing=sharing)


@pytest.mark.parametrize("sharing", [0.0, 1.0, 10.0])
@pytest.mark.parametrize("seed", range(3))
def test_no_round_raises_the_objective(seed, sharing):
    model, values = clustering([seed, seed + 1], sharing), []
    known = model.targets[0].memberships[:2].copy()
    for _ in range(15):
        values.append(model.objective())
        model.update()
    assert (np.diff(values) <= 1e-9).all()
    assert values[-1] < values[0]
    np.testing.assert_array_equal(model.targets[0].memberships[:2], known)


@pytest.mark.parametrize("sharing", [0.0, 1.0])
def test_targets_influence_each_other_only_through_the_dictionary(sharing):
    models = clustering([0, 1], sharing), clustering([0, 2], sharing)
    for model in models * 5:
        model.update()
    assert np.allclose(*(model.targets[0].weights for model in models)) == (sharing == 0)


def test_targets_with_their_own_shifts_and_classes(tmp_path):
    rng = np.random.default_rng(0)
    y, y_target = np.arange(400) % 4, np.concatenate([np.arange(200) % 4, np.arange(150) % 3, 2 + np.arange(100) % 2])
    targets = np.repeat(["all", "three", "two"], [200, 150, 100])
    X, X_target = (6 * np.eye(8)[labels] + rng.standard_normal((len(labels), 8)) for labels in (y, y_target))
    X_target[targets == "all", 0] += 7
    X_target[targets == "three", 1] += 7
    PA1SmT(random_state=0).fit(X, y, X_target=X_target, target_domains=targets).save(tmp_path / "model")
    model = acclimate.load(tmp_path / "model")
    assert not model.notes_
    for name in np.unique(targets):
        assert np.mean(model.predict(X_target[targets == name], domain=name) == y_target[targets == name]) > 0.95
    assert acclimate.NoAdaptation().fit(X, y).score(X_target, y_target) < 0.85


def test_many_tiny_targets_and_a_class_between_two_others():
    (X, y, _), (X_target, y_target, targets) = offset_domains([0]), offset_domains([3] * 100, seed=1, rows=2)
    model = PA1SmT(random_state=0).fit(X, y, X_target=X_target, target_domains=targets)
    assert np.mean(model.predict(X_target, domain=targets) == y_target) > 0.9
    assert "not clustered" in model.notes_[0]


@pytest.mark.parametrize("seed", range(20))
def test_no_group_of_targets_is_small(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 40, rng.integers(2, 6))
    X, y, targets = offset_domains(np.zeros(len(sizes)), rows=sizes)
    problem, groups = pooled(PA1SmT().prepare(X, y, X, target_domains=targets).problem)
    np.testing.assert_array_equal(problem.target_domains, groups[targets])
    assert np.bincount(problem.target_domains).min() >= min(FEWEST_ROWS, len(y))
    assert len(set(groups[sizes >= FEWEST_ROWS])) == (sizes >= FEWEST_ROWS).sum()


@pytest.mark.parametrize("settings", [{"regularization": 0}, {"sharing": -1}, {"rounds": 0}, {"class_shares": "even"}])
def test_bad_settings_are_refused(settings):
    X, y, _ = offset_domains([0])
    with pytest.raises(acclimate.InputError, match=next(iter(settings))):
        PA1SmT(**settings).fit(X, y, X_target=X)
