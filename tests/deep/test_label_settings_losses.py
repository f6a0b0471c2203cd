"""Each method's own piece of loss, against values that follow from its formula."""

import math

import pytest

torch = pytest.importorskip("torch")

from acclimate.deep.methods.fine_tune import anchor_penalty  # noqa: E402
from acclimate.deep.methods.isra import response_gap, response_masks  # noqa: E402
from acclimate.deep.methods.iwan import importance_weights  # noqa: E402
from acclimate.deep.methods.mme import minimax_entropy_loss  # noqa: E402
from acclimate.deep.methods.osbp import unknown_boundary_loss  # noqa: E402
from acclimate.deep.methods.san import selective_domain_loss  # noqa: E402
from acclimate.deep.methods.tcl import curriculum  # noqa: E402
from acclimate.deep.methods.uan import transferability  # noqa: E402
from acclimate.deep.modules import UnitLength  # noqa: E402
from acclimate.deep.side_by_side import SideBySide  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_anchor_pulls_towards_the_start_and_not_towards_zero():
    weights, start = torch.tensor([1.0, 5.0], requires_grad=True), torch.tensor([3.0, 5.0])
    penalty = anchor_penalty([weights], [start])
    assert penalty == 2
    assert torch.autograd.grad(penalty, weights)[0].tolist() == [-2, 0]


def test_minimax_entropy_rises_through_the_head_and_falls_through_the_features():
    head = torch.nn.Sequential(UnitLength(20), torch.nn.Linear(8, 3, bias=False))
    features, weight = torch.randn(40, 8, requires_grad=True), head[1].weight
    torch.testing.assert_close(head(10 * features), head(features))
    loss = minimax_entropy_loss(head, features)
    to_weight, to_features = torch.autograd.grad(loss, [weight, features])
    with torch.no_grad():
        assert -minimax_entropy_loss(head, features - 0.1 * to_features) < -loss
        weight -= 0.001 * to_weight
        assert -minimax_entropy_loss(head, features) > -loss


def test_of_two_equal_losses_the_curriculum_keeps_the_row_that_resembles_the_target():
    losses, logits = torch.tensor([1.1, 1.1]), torch.tensor([0.1, 0.99]).logit()
    assert curriculum(losses, logits).tolist() == [True, False]
    assert curriculum(losses, logits, weight=0).tolist() == [True, True]


def test_importance_weights_are_one_minus_the_discriminator_over_their_mean():
    weights = importance_weights(torch.tensor([0.9, 0.5, 0.1], requires_grad=True).logit())
    torch.testing.assert_close(weights, torch.tensor([0.2, 1.0, 1.8]))
    assert not weights.requires_grad
    assert importance_weights(torch.full((3,), 1e4)).tolist() == [1, 1, 1]


def test_a_class_that_the_target_lacks_gets_no_alignment():
    logits, probabilities = torch.randn(6, 3, requires_grad=True), torch.rand(6, 3, requires_grad=True)
    class_weights = torch.tensor([1.0, 0.5, 0.0])
    loss = selective_domain_loss(logits, probabilities, class_weights, 2)
    is_source = torch.tensor([1.0, 1, 0, 0, 0, 0])[:, None].expand(6, 3)
    each = torch.nn.functional.binary_cross_entropy_with_logits(logits, is_source, reduction="none")
    torch.testing.assert_close(loss, (class_weights * (probabilities * each).mean(0)).sum())
    to_logits, to_probabilities = torch.autograd.grad(loss, [logits, probabilities], allow_unused=True)
    assert to_logits[:, :2].all()
    assert not to_logits[:, 2].any()
    assert to_probabilities is None


def test_networks_side_by_side_share_no_weights_and_know_their_slopes():
    networks, x = SideBySide(3, 5, 4), torch.randn(7, 5, requires_grad=True)
    for number in range(3):
        to_x, to_first = torch.autograd.grad(networks(x)[:, number].sum(), [x, networks.first.weight])
        torch.testing.assert_close(networks.slopes(x)[number], to_x)
        assert to_first.reshape(3, -1).any(1).tolist() == [other == number for other in range(3)]


def test_a_topic_aligns_only_the_features_that_its_regressor_reads():
    regressors, features = SideBySide(2, 5, 8), torch.randn(10, 5, requires_grad=True)
    with torch.no_grad():
        regressors.first.weight[:8, 3] = 0
    errors = regressors(features) - torch.randn(10, 2)
    masks = response_masks(regressors.slopes(features), errors)
    expected = torch.autograd.grad(errors[:, 1].square().mean(), features)[0].abs()
    torch.testing.assert_close(masks[1], 10 * expected / expected.norm())
    gradient = torch.autograd.grad(response_gap(masks[:1], features, 4), features)[0]
    assert gradient.any(0).tolist() == [True, True, True, False, True]
    gap = (features[:4].mean(0) - features[4:].mean(0)).square().mean()
    torch.testing.assert_close(response_gap(torch.ones(6, 10, 5), features, 4), 6 * gap)


@pytest.mark.parametrize("unknown", [0.1, 0.9])
def test_the_boundary_loss_is_least_at_even_odds_and_slopes_towards_them(unknown):
    assert unknown_boundary_loss(torch.tensor([[0.2, 0.3, 0.5]]).log()) == pytest.approx(math.log(2))
    logits = torch.tensor([[(1 - unknown) / 2, (1 - unknown) / 2, unknown]]).log().requires_grad_()
    step = torch.autograd.grad(unknown_boundary_loss(logits), logits)[0]
    descended, ascended = (abs((logits + sign * step).softmax(1)[0, -1] - 0.5) for sign in (-1, 1))
    assert descended < 0.4 < ascended


def test_transferability_runs_from_unsure_and_foreign_to_sure_and_familiar():
    scores = transferability(torch.tensor([[99.0, 0, 0], [0, 0, 0]]), torch.tensor([99.0, -99]))
    torch.testing.assert_close(scores, torch.tensor([1.0, -1]))
    assert transferability(10 * torch.randn(200, 4), 10 * torch.randn(200)).abs().max() <= 1
