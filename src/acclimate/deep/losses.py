"""Pieces of loss that several methods share. Each takes plain tensors, so it also serves in a loop of your own."""

import math

from acclimate.core.backend import F, torch
from acclimate.core.types import Module, Tensor
from acclimate.distances.mean_discrepancy import WIDTH_FACTORS

#: The logit of a class that cannot be predicted.
ABSENT = -1e4


def reverse_gradient(values: Tensor, factor: float | Tensor = 1.0) -> Tensor:
    """The same values, whose gradient is multiplied by `-factor` on its way back."""
    same = values.view_as(values)
    if same.requires_grad:
        same.register_hook(lambda gradient: None if gradient is None else gradient * -factor)
    return same


def entropy(logits: Tensor) -> Tensor:
    """Each row's, in nats."""
    logs = logits.log_softmax(1)
    return -(logs.exp() * logs).sum(1)


def entropy_of_mean(logits: Tensor) -> Tensor:
    """The entropy of a batch's mean prediction: highest when the classes are used equally."""
    return entropy(logits.log_softmax(1).logsumexp(0, keepdim=True))[0]


def mean_of_one(weights: Tensor) -> Tensor:
    """The weights divided by their mean, with no gradient. If all are zero, they become equal."""
    weights = weights.detach() + 1e-8
    return weights / weights.mean()


def certainty_weights(logits: Tensor) -> Tensor:
    """`1 + exp(-entropy)` a row, with no gradient: 2 for a certain prediction and `1 + 1/K` for a uniform one."""
    return 1 + (-entropy(logits.detach())).exp()


def domain_loss(logits: Tensor, source_rows: int, weights: Tensor | None = None) -> Tensor:
    """Binary cross-entropy of a discriminator whose first `source_rows` logits are the source's, labelled 1.

    Each domain counts for half, however many rows it has. `weights` multiply the rows' losses.
    """
    logits, target_rows = logits.flatten(), logits.numel() - source_rows
    labels = torch.zeros_like(logits)
    labels[:source_rows] = 1
    if source_rows != target_rows:
        shares = len(logits) / 2 * (labels / source_rows + (1 - labels) / target_rows)
        weights = shares if weights is None else weights * shares
    return F.binary_cross_entropy_with_logits(logits, labels, weights)


def adversarial_loss(
    discriminator: Module, source: Tensor, target: Tensor, reversal: float = 1.0, weights: Tensor | None = None
) -> Tensor:
    """DANN's term: the discriminator descends it, and what made the features ascends it, `reversal` times as hard."""
    return domain_loss(discriminator(reverse_gradient(torch.cat([source, target]), reversal)), len(source), weights)


def kernel_widths(mean_square: Tensor) -> list[float]:
    """Five Gaussian kernels a factor of 2 apart around a batch's mean squared distance, as in DAN's code."""
    middle = math.sqrt(float(mean_square) / 2)
    return [factor * (middle if 0 < middle < math.inf else 1.0) for factor in WIDTH_FACTORS]


def mean_squared_distance(values: Tensor) -> Tensor:
    """Over all pairs of rows, with no gradient."""
    values = values.detach()
    return (values - values.mean(0)).square_().sum() * (2 / len(values))


def least_squares_loss(scores: Tensor, *, real: bool) -> Tensor:
    """A GAN's loss for scores that should say "real" (1) or "generated" (0) (Mao et al., ICCV 2017)."""
    return (scores - float(real)).square().mean()
