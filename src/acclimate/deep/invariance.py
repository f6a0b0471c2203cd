"""How far a model's outputs are from being the best in every domain at once."""

import numpy as np
from scipy import special

from acclimate.core.backend import F, torch
from acclimate.core.types import Array, Tensor
from acclimate.encode.scaling import principal_projection
from acclimate.shallow.linalg import class_means

#: The chance that domains which agree are said to differ.
FALSE_ALARMS = 0.01
FEWEST_AXES, MOST_AXES = 8, 32


def residuals(outputs: Tensor, y: Tensor) -> Tensor:
    """Each row's derivative of its loss in its outputs: cross-entropy, or squared error if `y` is real."""
    if y.is_floating_point():
        return 2 * (outputs - y[:, None])
    return outputs.softmax(1) - F.one_hot(y, outputs.shape[1])


def domain_sums(values: Tensor, domains: Tensor) -> Tensor:
    return values.new_zeros(int(domains.max()) + 1, *values.shape[1:]).index_add(0, domains, values)


def invariance_penalties(outputs: Tensor, y: Tensor, domains: Tensor) -> Tensor:
    """IRMv1 for each domain, numbered from 0: the squared derivative of its risk in a factor on the outputs, at 1.

    It is the mean product over pairs of different rows, which has no bias in a small batch and can be negative.
    """
    slopes = (residuals(outputs, y) * outputs).sum(1)
    sums, squares, rows = domain_sums(torch.stack([slopes, slopes.square(), torch.ones_like(slopes)], 1), domains).T
    return (sums.square() - squares) / (rows * (rows - 1)).clamp_min(1)


def widest_axes(features: Array, y: Array, shares: Array, rng: np.random.Generator) -> Array:
    """Principal axes, one a column, that hold about half of what the labels leave of the features' variance."""
    if y.dtype.kind == "f":
        within, offsets = features - shares @ features, y - shares @ y
        within -= np.outer(offsets, (shares * offsets) @ within / (shares @ offsets**2 or 1))
    else:
        within = features - class_means(features, y, shares, y.max() + 1)[0][y]
    within *= np.sqrt(shares)[:, None]
    axes = principal_projection(within, within[:0], MOST_AXES, rng).weights
    enough = 1 + np.searchsorted(np.square(within @ axes).sum(axis=0).cumsum(), np.square(within).sum() / 2)
    return axes[:, : max(enough, FEWEST_AXES)]


def differ_by_domain(values: Tensor, domains: Tensor, shares: Tensor) -> bool:
    """Whether the domains' weighted means differ by more than chance. `shares` sum to 1."""
    offsets = (values - shares @ values) * shares
    # A domain is held to the larger of its own noise and the common one, so that a small one is not believed.
    common = (offsets.square() / shares).sum() * domain_sums(shares.square(), domains)
    noise = domain_sums(offsets.square(), domains).maximum(common).clamp_min(1e-30)
    spread = float((domain_sums(offsets, domains).square() / noise).sum())
    return len(noise) > 1 and spread > special.chdtri(len(noise) - 1, FALSE_ALARMS)
