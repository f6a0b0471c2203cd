"""Keypoints as heat maps, and back. Points are x and y as shares of the width and the height."""

from collections.abc import Sequence

from acclimate.core.backend import F, torch
from acclimate.core.types import Tensor

#: A Gaussian's deviation as a share of the map's longer side (2 of 64, as in RegDA), and at least one position.
SPREAD = 1 / 32
#: A prediction is the mean of the positions this near to a map's peak, in deviations.
REACH = 2


def gaussians(points: Tensor, sides: Sequence[int]) -> Tensor:
    """A map of `sides` (height, width) for each point, which is 1 at that point."""
    across, down = ((gaps / _deviation(sides)).square().mul(-0.5) for gaps in _gaps(points, sides))
    # The far tails are cut, since arithmetic on numbers that small is slow.
    return (down.exp() * (down > -8))[..., None] * (across.exp() * (across > -8))[..., None, :]


def ground_false(maps: Tensor) -> Tensor:
    """Where each keypoint is most likely to be wrongly put: on the others. A lone one may be anywhere but here."""
    return 1 - maps if maps.shape[1] == 1 else (maps.sum(1, keepdim=True) - maps).clamp_(0, 1)


def divergence(logits: Tensor, maps: Tensor, counted: Tensor | None = None) -> Tensor:
    """KL(map || softmax of the logits over positions), averaged over the keypoints that are `counted`."""
    wanted = maps.flatten(2) + 1e-12
    wanted = wanted / wanted.sum(2, keepdim=True)
    each = (wanted * (wanted.log() - logits.flatten(2).contiguous().log_softmax(2))).sum(2)
    return each.mean() if counted is None else (each * counted).sum() / counted.sum().clamp(min=1)


def peaks(logits: Tensor) -> Tensor:
    """The centre of each map's highest position, with no gradient."""
    height, width = logits.shape[2:]
    at = logits.detach().flatten(2).max(2).indices
    return torch.stack([(at % width + 0.5) / width, (at // width + 0.5) / height], 2)


def located(logits: Tensor) -> Tensor:
    """Each map's point, finer than a position, and the probability that lies near it."""
    sides, rough = logits.shape[2:], peaks(logits)
    across, down = _gaps(rough, sides)
    reach = REACH * _deviation(sides) + 0.01
    near = F.softmax(logits.flatten(2), 2).view(logits.shape)
    near = near * (down.abs() < reach)[..., None] * (across.abs() < reach)[..., None, :]
    mass = near.sum((2, 3))
    offsets = [(near.sum(2) * across).sum(2) / sides[1], (near.sum(3) * down).sum(2) / sides[0]]
    return torch.cat([rough + torch.stack(offsets, 2) / mass[..., None], mass[..., None].clamp(max=1)], 2)


def _gaps(points: Tensor, sides: Sequence[int]) -> list[Tensor]:
    """From each point to the centres of the columns, and of the rows, in positions."""
    return [
        torch.arange(side, device=points.device) + 0.5 - side * points[..., axis, None]
        for axis, side in enumerate(sides[::-1])
    ]


def _deviation(sides: Sequence[int]) -> float:
    return max(1.0, SPREAD * max(sides))
