"""Each method's loss has the property that tells it from its neighbours."""

import math
from copy import deepcopy

import numpy as np
import pytest
from deep_problems import QUICK, batch_of, gradients, parameters_of, trained
from problems import blobs

from acclimate import deep
from acclimate.deep.run import Sides
from acclimate.distances import coral_distance, joint_mmd, mmd

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
approx = pytest.approx


def rows(count=16, width=5, seed=0):
    return torch.randn(count, width, generator=torch.Generator().manual_seed(seed))


def losses_on(method, source, target, outputs=None):
    """The method's own terms, given these features."""
    batch = batch_of(method, batch_size=len(source), width=source.shape[1])
    batch.all_features = torch.cat([source, target])
    if outputs is not None:
        batch.all_outputs = torch.cat(outputs)
    return method._losses(batch, batch.run.parts)


def total(method, *arguments):
    return sum(losses_on(method, *arguments).values()).item()


def five_kernels(source, target):
    """The unbiased MMD under the mean of exp(-d^2 / (2^k mean d^2)), written out."""
    squares, count = torch.cdist(*[torch.cat([source, target])] * 2) ** 2, len(source)
    kernel = sum((-squares / (2**k * squares.mean())).exp() for k in range(-2, 3)).fill_diagonal_(0) / 5
    within = (kernel[:count, :count].sum() + kernel[count:, count:].sum()) / (count * (count - 1))
    return float(within - 2 * kernel[:count, count:].mean())


def same_fit(first, second):
    X, y, X_target, _ = blobs()
    one, other = (method.set_params(**QUICK, epochs=3).fit(X, y, X_target=X_target) for method in (first, second))
    return np.allclose(one.predict_proba(X_target), other.predict_proba(X_target), atol=1e-4)


def test_ddc_sees_only_the_means():
    source = rows() - rows().mean(0)
    assert total(deep.DDC(), source, 5 * source) == approx(0, abs=1e-9)
    assert total(deep.DDC(), source, source + 1) > 1
    assert total(deep.DAN(), source, 5 * source) > 0.1
    assert total(deep.DeepCORAL(), source, 5 * source) > 0.1


def test_dan_adds_its_layers_and_jan_joins_them():
    features, logits = (rows(), rows(seed=1) + 1), (rows(width=2, seed=2), rows(width=2, seed=3) + 1)
    features[1][:, 0] = logits[1][:, 0] = torch.linspace(-3, 3, 16)
    shuffled, dan = (logits[0], logits[1].flip(0)), deep.DAN(layers=("features", "outputs"))
    assert total(dan, *features, logits) == approx(5 * (five_kernels(*features) + five_kernels(*logits)), rel=1e-3)
    assert total(dan, *features, shuffled) == approx(total(dan, *features, logits), rel=1e-5)
    assert total(deep.JAN(), *features, shuffled) != approx(total(deep.JAN(), *features, logits), rel=1e-3)


def test_jan_is_dan_for_equal_predictions_and_sees_a_changed_pairing():
    source, target, even = rows(), rows(seed=1) + 1, torch.zeros(16, 2)
    assert total(deep.JAN(strength=5), source, target, (even, even)) == approx(
        total(deep.DAN(), source, target), rel=1e-4
    )
    ordered, predicted = torch.linspace(-2, 2, 16)[:, None], torch.eye(2).repeat_interleave(8, 0)
    assert mmd(predicted, predicted.flip(0), estimator="biased") == approx(0, abs=1e-6)
    assert joint_mmd([ordered, predicted], [ordered, predicted.flip(0)], estimator="biased") > 0.05
    assert total(deep.JAN(), ordered, ordered, (9 * predicted, 9 * predicted.flip(0))) > 0.02


def test_dtn_compares_mean_predictions_and_is_otherwise_ddc():
    source, target, logits = rows(), rows(seed=1) + 1, rows(width=2)
    method, batch = deep.DTN(), batch_of(deep.DTN(), batch_size=16, width=5)
    batch.all_features, batch.all_outputs = torch.cat([source, target]), torch.cat([logits, logits.flip(0)])
    for _ in range(300):  # The running means settle.
        losses = method._losses(batch, batch.run.parts)
    assert losses.keys() == {"mean gap", "prediction gap"}
    assert losses["prediction gap"] == approx(0, abs=1e-9)
    assert losses["mean gap"] == approx(total(deep.DDC(), source, target), rel=1e-4)


def test_rtn_keeps_its_residual_on_the_source_side():
    method = deep.RTN()
    batch = batch_of(method)
    run, before = batch.run, method._label_losses(batch)["labels"].item()
    predicted = run.evaluate(run.target_rows, *method._model(run))
    with torch.no_grad():
        run.parts.to_source.members[1][-1].bias[0] += 3
    assert method._label_losses(batch)["labels"].item() != approx(before)
    assert torch.equal(run.evaluate(run.target_rows, *method._model(run)), predicted)


def test_rtn_measures_the_outer_products():
    source, target = (rows(), rows(width=3, seed=1)), (rows(seed=2) + 1, rows(width=3, seed=3))
    built = [deep.conditioned(*side) for side in (source, target)]
    assert deep.fused_mmd(source, target) == approx(five_kernels(*built), rel=1e-3)


def test_deep_coral_ignores_an_offset():
    source, target = rows(), (2 * rows(seed=1)).requires_grad_()
    values = [losses_on(deep.DeepCORAL(), source, target + offset)["CORAL"] for offset in (0, 7)]
    assert values[0].item() == approx(values[1].item(), rel=1e-4)
    torch.testing.assert_close(*(torch.autograd.grad(value, target)[0] for value in values), rtol=1e-3, atol=1e-4)


def test_cmd_is_a_sum_over_single_features():
    source, target = rows().sigmoid(), (rows(seed=1) + 1).sigmoid()
    assert total(deep.CMD(order=1), source, target) == approx(math.sqrt(deep.mean_gap(source, target)), rel=1e-3)
    shuffled = torch.stack([column.roll(at) for at, column in enumerate(target.T)], 1)
    assert total(deep.CMD(), source, shuffled) == approx(total(deep.CMD(), source, target), rel=1e-5)
    same = source.clone().requires_grad_()
    assert torch.autograd.grad(losses_on(deep.CMD(), source, same)["CMD"], same)[0].isfinite().all()


def test_homm_of_order_two_is_coral_and_of_order_three_sees_skew():
    second, third = (deep.HoMM(order=order, clustering=0) for order in (2, 3))
    ratios = [total(second, rows(), k * rows(seed=k)) / float(coral_distance(rows(), k * rows(seed=k))) for k in (2, 3)]
    assert ratios[0] == approx(ratios[1], rel=1e-3)
    skewed = rows().exp() / 10
    assert total(second, skewed, -skewed) == approx(0, abs=1e-6)
    assert total(third, skewed, -skewed) > 1e-4


def test_wdgrl_critic_has_its_closed_form():
    critic, points = nn.Linear(1, 1), rows(width=1).requires_grad_()
    nn.init.constant_(critic.weight, 3.0)
    penalty = deep.gradient_penalty(critic, points)
    assert penalty.item() == approx(4)
    assert torch.autograd.grad(penalty, points, allow_unused=True)[0] is None
    shift = 6.0
    nn.init.constant_(critic.weight, 1 + shift / 20)
    distance = deep.wasserstein_estimate(critic, points + shift, points)
    assert distance.item() == approx(shift * (1 + shift / 20), rel=1e-5)
    slope = torch.autograd.grad(10 * deep.gradient_penalty(critic, points) - distance, critic.weight)[0]
    assert slope.item() == approx(0, abs=1e-4)


def test_swd_ignores_the_order_of_rows_and_mcd_does_not():
    logits, batch = 3 * rows(width=2), batch_of(deep.SWD())
    assert deep.SWD()._disagreement(batch, logits, logits.flip(0)) == approx(0, abs=1e-9)
    assert deep.MCD()._disagreement(batch, logits, logits.flip(0)) > 0.01
    assert deep.disagreement(torch.eye(5)[:1], torch.eye(5)[1:2]) == approx(2 / 5)


def test_mcd_phases_move_the_heads_or_the_body_alone():
    method = deep.MCD()
    run = batch_of(method).run
    _, heads, body = method._stages(run)[0].phases
    for phase, moved, kept in ((heads, run.head, run.body), (body, run.body, run.head)):
        before = parameters_of(moved), parameters_of(kept)
        history = trained(run, phase)
        assert not torch.equal(parameters_of(moved), before[0])
        assert torch.equal(parameters_of(kept), before[1])
    assert history["disagreement"][-1] < history["disagreement"][0]


def test_tpn_terms_vanish_for_a_copy_and_see_swapped_classes():
    y = torch.arange(16) % 2
    points = rows() + 3 * y[:, None]
    assert max(deep.prototype_losses(points, y, points, y, 3).values()) == approx(0, abs=1e-4)
    assert min(deep.prototype_losses(points, y, points, 1 - y, 3).values()) > 0.1
    assert deep.prototype_losses(points, y, points, torch.full_like(y, -1), 3) == {}


def test_atm_is_cdan_with_a_divergence_that_stays_positive(monkeypatch):
    assert total(deep.ATM(), rows(), rows()) > 0
    assert not same_fit(deep.ATM(), deep.CDAN(entropy_weights=True))
    monkeypatch.setattr("acclimate.deep.methods.atm.WEIGHT", 0.0)
    assert same_fit(deep.ATM(), deep.CDAN(entropy_weights=True))


def test_bsp_penalises_the_largest_singular_value_alone():
    features = torch.diag(torch.tensor([3.0, 2, 1])).requires_grad_()
    penalty = deep.spectral_penalty(features)
    assert penalty.item() == approx(9)
    torch.testing.assert_close(torch.autograd.grad(penalty, features)[0], torch.diag(torch.tensor([6.0, 0, 0])))


def test_dann_reverses_the_gradient_of_the_features_only():
    judge, features = nn.Linear(5, 1), rows(20).requires_grad_()
    plain = torch.autograd.grad(deep.domain_loss(judge(features), 8), [features, judge.weight])
    for factor in (0.0, 0.3):
        loss = deep.adversarial_loss(judge, features[:8], features[8:], factor)
        found = torch.autograd.grad(loss, [features, judge.weight])
        torch.testing.assert_close(found, (-factor * plain[0], plain[1]))
    assert deep.domain_loss(torch.zeros(20), 8) == approx(math.log(2))
    assert deep.domain_loss(torch.tensor([50.0] * 20), 2) == approx(25)


def test_adda_leaves_the_source_network_as_it_was():
    X, y, X_target, _ = blobs()
    adapted, plain = (method(**QUICK, epochs=3).fit(X, y, X_target=X_target) for method in (deep.ADDA, deep.SourceOnly))
    np.testing.assert_array_equal(adapted.predict_proba(X, domain="source"), plain.predict_proba(X))
    assert np.abs(adapted.predict_proba(X) - plain.predict_proba(X)).max() > 0.01
    spotted = torch.tensor([-8.0], requires_grad=True)
    assert torch.autograd.grad(deep.inverted_label_loss(spotted), spotted)[0].item() == approx(-1, abs=1e-3)
    assert torch.autograd.grad(deep.domain_loss(torch.cat([-spotted.detach(), spotted]), 1), spotted)[0] < 1e-3


def test_cdan_multiplies_features_by_predictions():
    features, predicted = rows(2), rows(2, 3).softmax(1)
    expected = (features[0] @ features[1]) * (predicted[0] @ predicted[1])
    assert torch.dot(*deep.conditioned(features, predicted)) == approx(float(expected), rel=1e-5)
    maps = rows(5, 200_000, seed=1), rows(3, 200_000, seed=2)
    assert torch.dot(*deep.conditioned(features, predicted, maps)) == approx(float(expected), abs=0.05)
    assert deep.conditioned(features[:1], torch.eye(3)[1:2]).tolist() == [[0] * 5 + features[0].tolist() + [0] * 5]
    assert deep.certainty_weights(torch.tensor([[99.0, 0, 0], [1, 1, 1]])).tolist() == approx([2, 4 / 3])


@pytest.mark.parametrize("method", [deep.CDAN(entropy_weights=True), deep.MDD()], ids=repr)
def test_the_head_learns_nothing_from_its_adversary(method):
    batch = batch_of(method)
    (loss,) = method._losses(batch, batch.run.parts).values()
    assert gradients(loss, batch.run.head) == 0 < gradients(loss, batch.run.body)


def test_mdd_has_its_closed_forms():
    main, even = Sides(rows(width=4), rows(width=4)), torch.zeros(16, 4)
    assert deep.margin_disparity(main, (even, even)) == approx(4 * math.log(4) - math.log(3 / 4))
    sure = Sides(*[torch.tensor([[1.0, 0]])] * 2)
    costs = {
        q: deep.margin_disparity(sure, [torch.tensor([[q, 1 - q]]).log()] * 2) for q in (0.7, 0.79, 0.8, 0.81, 0.9)
    }
    assert min(costs, key=costs.get) == 0.8
    assert deep.regression_disparity(main, main) == 0
    assert deep.regression_disparity(main, (main.source + 1, main.target - 3), margin=2) == approx(2 - math.log(4))


def test_cogan_generators_share_all_but_their_last_layer():
    method = deep.CoGAN()
    batch = batch_of(method)
    source, target = method._generated(batch)
    assert torch.equal(source, target)
    shared, for_source, _ = batch.run.parts.generator
    assert gradients(target.sum(), for_source) == 0 < gradients(target.sum(), shared)
    assert method._model(batch.run).body[0] is batch.run.parts.target_reader


@pytest.mark.parametrize("statistics", ["own", "source"])
def test_cogan_normalises_each_domain_as_it_is_told(statistics):
    X, y, X_target, _ = blobs()
    model = deep.CoGAN(epochs=4, width=8, learning_rate=0.02, statistics=statistics, random_state=0)
    reader, (norm, *_) = model.fit(X, y, X_target=X_target + 3).network_[0]
    both = np.vstack([X, X_target + 3])
    means = reader(torch.tensor((X_target + 3 - both.mean(0)) / both.std(0), dtype=torch.float32)).mean(0)
    assert torch.allclose(norm.running_mean, means, atol=0.02) == (statistics == "own")
    assert (model.predict(X, domain="source") == y).mean() > 0.8


def test_fixmatch_normalises_the_strong_view_by_the_sources_statistics_if_the_target_is():
    method = deep.FixMatch(statistics="source", threshold=0, augment=lambda x, rng: x)
    batch = batch_of(method)
    loss = method._losses(batch, batch.run.parts)["consistency"]
    assert loss.item() == approx(deep.consistency_loss(batch.outputs.target, batch.outputs.target, 0).item())


class Negate(nn.Module):
    def forward(self, x):
        return -x


def test_cycada_catches_a_swap_of_classes_that_the_cycle_allows():
    from acclimate.deep.cycles import Cycles

    real = Sides(*[torch.tensor([[5.0, -5], [-5, 5]])] * 2)
    swapping = Cycles([Negate(), Negate()], [])
    swapped = swapping.translate(real)
    assert swapping.error(real, swapped, F.l1_loss) == 0
    assert deep.semantic_loss(real.source, real.source) < 0.01 < 9 < deep.semantic_loss(real.source, swapped.source)


def test_cycada_keeps_its_source_model_fixed():
    X, y, X_target, _ = blobs()
    adapted = deep.CyCADA(**QUICK, epochs=4).fit(X, y, X_target=X_target)
    plain = deep.SourceOnly(**QUICK, epochs=2).fit(X, y, X_target=X_target)
    np.testing.assert_array_equal(adapted.predict_proba(X, domain="source"), plain.predict_proba(X))


def test_three_catn_is_cdan_without_its_translators():
    assert same_fit(deep.ThreeCATN(translation=0, cycle=0), deep.CDAN(entropy_weights=True))
    method = deep.ThreeCATN()
    batch = batch_of(method)
    losses = method._losses(batch, batch.run.parts)
    assert min(gradients(losses[name], batch.run.body) for name in ("translation", "cycle")) > 0


def test_drcn_rebuilds_the_target_and_classifies_the_source():
    method = deep.DRCN()
    start = batch_of(method)
    run, batch = start.run, method._stages(start.run)[0].batches(start.moment)
    losses = method._objective()(batch)
    assert losses.keys() == {"labels", "reconstruction"}
    assert gradients(losses["labels"], run.parts) == gradients(losses["reconstruction"], run.head) == 0
    assert min(gradients(loss, run.body) for loss in losses.values()) > 0
    assert not torch.autograd.grad(losses["reconstruction"], batch.all_features)[0][: len(batch.y)].any()
    assert torch.equal(batch.moment.kept["clean"], run.take(batch.rows.target))


def test_mcc_resists_the_collapse_that_entropy_rewards():
    one_class, every_class = 30 * torch.eye(4)[[0] * 8], 99 * torch.eye(4)
    assert deep.class_confusion(one_class) == approx(3 / 4, abs=1e-4)
    assert deep.class_confusion(every_class) == approx(0, abs=1e-6)
    assert deep.entropy(one_class).mean() == approx(0, abs=1e-6)
    assert deep.entropy_of_mean(every_class) == approx(math.log(4))
    even = torch.zeros(3, 4, requires_grad=True)
    assert deep.entropy(even).tolist() == approx([math.log(4)] * 3)
    assert torch.autograd.grad(deep.entropy(even).sum(), even)[0].abs().max() < 1e-7


def test_fixmatch_learns_only_from_confident_rows():
    sure, unsure = (9 * torch.eye(2)).requires_grad_(), torch.zeros(2, 2)
    strong = rows(2, 2).requires_grad_()
    nothing = deep.consistency_loss(unsure, strong)
    assert nothing == 0
    assert not torch.autograd.grad(nothing, strong)[0].any()
    loss = deep.consistency_loss(sure, strong)
    assert torch.autograd.grad(loss, sure, allow_unused=True)[0] is None
    assert deep.consistency_loss(torch.cat([sure, unsure]), strong.repeat(2, 1)).item() == approx(loss.item() / 2)


def test_adabn_undoes_an_offset_and_a_gain_exactly():
    source = nn.Sequential(nn.BatchNorm1d(5), nn.Linear(5, 4), nn.Dropout(), nn.Tanh(), nn.BatchNorm1d(4))
    target, x = deepcopy(source), rows(100).sort(0).values
    moved = x * torch.arange(1, 6) + 40
    deep.adapt_statistics(source, lambda: [x])
    deep.adapt_statistics(target, lambda: moved.split(30))
    assert torch.equal(parameters_of(source), parameters_of(target))
    torch.testing.assert_close(target.eval()(moved), source.eval()(x), atol=1e-3, rtol=0)
    with pytest.raises(ValueError, match="batch normalisation"):
        deep.AdaBN(network=nn.Linear(4, 4)).fit(*blobs()[:2], X_target=blobs()[2])


def test_meta_weighted_dann_is_dann_with_both_additions_off():
    assert same_fit(deep.MetaWeightedDANN(reweighting=0, pull=0), deep.DANN())
    assert not same_fit(deep.MetaWeightedDANN(pull=0), deep.DANN())
    assert not same_fit(deep.MetaWeightedDANN(reweighting=0, pull=1), deep.DANN())
    weight = torch.zeros(1, requires_grad=True)
    weights = deep.meta_weights((weight - torch.tensor([1.0, -1])) ** 2, ((weight - 1) ** 2).sum(), [weight])
    assert weights[0] > 1 > weights[1]
    assert weights.mean() == approx(1)
