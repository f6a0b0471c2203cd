"""Generalisation: methods that never see the target."""

import warnings

import numpy as np
import pytest
from domain_problems import offset_domains, spurious
from problems import mixed_table

import acclimate
from acclimate import LeaveOneDomainOut
from acclimate.deep import IRM, MCC, SWAD, DomainMixup, GroupDRO, SourceOnly
from acclimate.deep.invariance import differ_by_domain, invariance_penalties, residuals
from acclimate.deep.methods import swad
from acclimate.deep.methods.domain_mixup import mix_domains
from acclimate.deep.methods.group_dro import robust_loss

torch = pytest.importorskip("torch")

SMALL = {"width": 32, "epochs": 5, "learning_rate": 0.01, "random_state": 0}
each = pytest.mark.parametrize("method", [IRM, GroupDRO, DomainMixup, SWAD])


@each
@pytest.mark.parametrize("strength", [0, 1])
def test_the_model_is_the_same_whatever_the_target_holds(method, strength):
    (X, y), (X_target, y_target) = mixed_table(0, rows=120), mixed_table(1, shift=3)
    X_target["ward"] = [f"a long text that only the target has, number {row}" for row in range(len(X_target))]
    domains, settings = np.arange(len(y)) % 3, SMALL | {"strength": strength}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        alone = method(**settings).fit(X, y, domains=domains)
    assert "adapting" not in " ".join(alone.notes_)
    labels = np.where(np.arange(len(y_target)) < 5, "a new class", y_target)
    shown = method(**settings).fit(X, y, X_target=X_target, y_target=labels, domains=domains, target_domains=y_target)
    np.testing.assert_array_equal(shown.predict_proba(X), alone.predict_proba(X))
    assert "labels were not used" in shown.notes_[0]
    if not strength:
        np.testing.assert_array_equal(SourceOnly(**SMALL).fit(X, y).predict_proba(X), alone.predict_proba(X))


@each
def test_the_target_is_hidden_inside_another_estimator_too(method):
    X, y, domains = offset_domains([0, 1], rows=40)
    model = method(**SMALL)
    first, second = (SourceOnly(random_state=0).prepare(X, y, target, domains=domains).problem for target in (X, 9 * X))
    np.testing.assert_array_equal(model.solve(first).target(X), model.solve(second).target(X))


@pytest.mark.parametrize("settings", [{"terms": [MCC()]}, {"select": "infomax"}])
@each
def test_settings_that_need_a_target_are_refused(method, settings):
    X, y, domains = offset_domains([0, 1])
    with pytest.raises(acclimate.InputError):
        method(**settings).fit(X, y, X_target=X, domains=domains)


@pytest.mark.parametrize("y", [torch.arange(30) % 3, torch.linspace(-1, 1, 30)])
def test_the_closed_form_of_the_penalty_is_the_derivative(y):
    outputs = torch.randn(30, 1 if y.is_floating_point() else 3, generator=torch.Generator().manual_seed(0))
    scales, losses = torch.ones(30, 1, requires_grad=True), torch.nn.functional
    scaled = scales * outputs
    total = (
        (scaled[:, 0] - y) ** 2 if y.is_floating_point() else losses.cross_entropy(scaled, y, reduction="none")
    ).sum()
    slopes = torch.autograd.grad(total, scales)[0][:, 0]
    torch.testing.assert_close((residuals(outputs, y) * outputs).sum(1), slopes)
    pairs = torch.outer(slopes, slopes)[~torch.eye(30, dtype=torch.bool)]
    torch.testing.assert_close(invariance_penalties(outputs, y, torch.zeros(30, dtype=int))[0], pairs.mean())


def test_opposite_slopes_do_not_cancel_across_domains():
    outputs, y = torch.ones(2000, 1), torch.tensor([0.0, 2.0]).repeat_interleave(1000)
    assert invariance_penalties(outputs, y, (y > 0).long()).tolist() == [4, 4]
    assert invariance_penalties(outputs, y, torch.zeros(2000, dtype=int)) == pytest.approx(0, abs=0.01)


def test_domains_that_agree_are_seldom_said_to_differ():
    torch.manual_seed(0)
    domains = torch.cat([torch.arange(600) % 3, torch.arange(3, 23)])
    shares = torch.ones(620) / 620
    assert sum(differ_by_domain(torch.randn(620).exp(), domains, shares) for _ in range(200)) <= 8
    assert differ_by_domain(torch.randn(620) + 0.6 * (domains == 0), domains, shares)


@pytest.mark.parametrize("seed", range(3))
def test_irm_drops_a_cue_that_varies(seed):
    X, y, domains, X_target, y_target = spurious(seed)
    model = IRM(**SMALL).fit(X, y, domains=domains)
    assert model.found_gap_
    assert model.score(X_target, y_target) > 0.6
    assert SourceOnly(**SMALL).fit(X, y).score(X_target, y_target) < 0.55


def test_irm_keeps_a_cue_that_does_not():
    X, y, domains, X_target, y_target = spurious(rows=600, flips=(0.1, 0.1, 0.1))
    model = IRM(**SMALL).fit(X, y, domains=domains)
    assert not model.found_gap_
    assert model.score(X_target, y_target) > 0.88


def test_group_weights_grow_with_the_sum_of_the_risks():
    risks, log_weights = torch.tensor([1.0, 2.0]), torch.zeros(2)
    assert robust_loss(risks, log_weights, 0)[0] == 1.5
    for _ in range(50):
        loss, log_weights = robust_loss(risks, log_weights, 0.01)
    weights = log_weights.softmax(0)
    assert weights[1] / weights[0] == pytest.approx(np.exp(0.5), rel=1e-5)
    assert loss == weights @ risks


def test_group_dro_heeds_the_one_domain_that_disagrees():
    X, y, domains, X_target, y_target = spurious(rows=400, flips=(0.02, 0.02, 0.02, 0.6, 0.6))
    model = GroupDRO(**SMALL | {"epochs": 15, "strength": 10}).fit(X, y, domains=domains)
    assert model.source_weights_["3"] > 0.5
    assert model.score(X_target, y_target) > SourceOnly(**SMALL).fit(X, y).score(X_target, y_target) + 0.1


def test_rows_are_mixed_only_across_domains():
    rng = np.random.default_rng(0)
    for sizes in ([5, 5], [1, 9], [3, 1, 6, 2]):
        domains = torch.tensor(np.repeat(np.arange(len(sizes)), sizes)).float()
        blends, partners, parts = mix_domains(domains.view(-1, 1, 1), np.array(sizes), 1.0, rng)
        assert (domains[partners] != domains).all()
        torch.testing.assert_close(blends.flatten(), parts * domains + (1 - parts) * domains[partners])


def test_tokens_are_mixed_as_features():
    y = torch.arange(128) % 2
    tokens = torch.randint(5, (128, 3), generator=torch.Generator().manual_seed(0)) + 5 * y[:, None]
    data = torch.utils.data.TensorDataset(tokens, y)
    model = DomainMixup(**SMALL | {"epochs": 20}, network=torch.nn.Embedding(10, 8))
    assert model.fit(data, domains=np.arange(128) // 64).score(data, y) > 0.9


def test_mixup_predicts_between_the_domains():
    rng = np.random.default_rng(0)
    X = 0.05 * rng.standard_normal((300, 2)) + np.repeat([[-1, 0], [1, 0]], 150, axis=0)
    X_target = np.column_stack([np.linspace(-0.8, 0.8, 50), np.zeros(50)])
    settings, domains = SMALL | {"epochs": 40}, X[:, 0] > 0

    def error(model):
        return np.abs(model.predict_proba(X_target)[:, 1] - (1 + X_target[:, 0]) / 2).mean()

    assert error(DomainMixup(**settings).fit(X, domains, domains=domains)) < 0.1
    assert error(SourceOnly(**settings).fit(X, domains)) > 0.15


def test_the_window_opens_at_the_first_minimum_and_closes_on_a_lasting_rise():
    assert swad.flat_window([5, 4, 3, 2]) == (None, None)
    assert swad.flat_window([3, 1, 1, 1, 2, 2, 1, 2]) == (1, None)
    assert swad.flat_window([3, 1, 1, 1, 2, 1.2, *[2] * 6]) == (1, 6)


def test_swad_is_the_plain_mean_of_the_weights_in_its_window(monkeypatch):
    seen, add_step = [], swad._Averager.add_step
    monkeypatch.setattr(
        swad._Averager, "add_step", lambda self: (seen.append(self.weights[-1].detach().clone()), add_step(self))
    )
    # With noisy labels and many columns, the network overfits.
    X, y, _ = offset_domains([0], rows=500, classes=2, columns=40)
    X_target, y_target, _ = offset_domains([0], seed=1, rows=1000, classes=2, columns=40)
    noisy, settings = (
        y ^ (np.random.default_rng(0).random(len(y)) < 0.25),
        SMALL | {"epochs": 25, "learning_rate": 0.003},
    )
    model = SWAD(**settings).fit(X, noisy)
    first, last = model.window_
    assert 0 <= first < last < len(seen)
    torch.testing.assert_close(model.network_[1].bias.detach(), torch.stack(seen[first:last]).mean(0))
    assert model.score(X_target, y_target) > SourceOnly(**settings).fit(X, noisy).score(X_target, y_target) + 0.05


def test_held_out_domains_choose_irm_when_one_of_them_betrays_the_cue():
    X, y, domains, X_target, y_target = spurious(rows=800, flips=(0.02, 0.25, 0.6, 0.9))
    model = LeaveOneDomainOut(candidates=[IRM(**SMALL)], criterion="worst", random_state=0).fit(X, y, domains=domains)
    assert model.choice_.startswith("IRM")
    assert model.score(X_target, y_target) > 0.65


def test_two_domains_cannot_judge_a_method_that_compares_them():
    X, y, domains = offset_domains([0, 1])
    model = LeaveOneDomainOut(candidates=[GroupDRO(**SMALL)], random_state=0).fit(X, y, domains=domains)
    assert "with a domain held out" in model.candidates_[1].fault
    assert "GroupDRO could not be judged" in model.notes_[0]


def test_the_papers_irm_penalises_the_whole_network_after_its_warm_up():
    rng, y = np.random.default_rng(0), np.arange(256) % 2
    X = rng.standard_normal((256, 3)) + y[:, None]
    model = IRM(procedure="paper", epochs=8, width=16, random_state=0).fit(X, y, domains=np.arange(256) // 128)
    assert set(model.history_) == {"labels", "invariance"}
    assert len(model.history_["invariance"]) == len(model.history_["labels"]) / 2
