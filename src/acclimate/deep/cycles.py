"""Two translators that undo each other, and a judge of each one's results (Zhu, Park, Isola and Efros, ICCV 2017).

Importing this imports torch.
"""

from collections.abc import Callable, Sequence
from operator import call

import torch

from acclimate.core.types import Module, Tensor
from acclimate.deep.losses import least_squares_loss
from acclimate.deep.run import Sides

#: Runs a network on a batch.
Through = Callable[[Module, Tensor], Tensor]


class Cycles(torch.nn.Module):
    """The first translator leads from the source to the target, and the first judge is of that domain."""

    def __init__(self, translators: Sequence[Module], judges: Sequence[Module]) -> None:
        super().__init__()
        self.translators, self.judges = torch.nn.ModuleList(translators), torch.nn.ModuleList(judges)

    def translate(self, real: Sides, through: Through = call) -> Sides:
        """Each domain's rows in the style of the other."""
        return Sides(*map(through, self.translators, real))

    def error(self, real: Sides, translated: Sides, distance: Callable[..., Tensor], through: Through = call) -> Tensor:
        """How far rows are from themselves after going there and back."""
        return sum(map(distance, map(through, self.translators[::-1], translated), real))

    def fooling(self, translated: Sides, through: Through = call) -> Tensor:
        """The translators' GAN loss."""
        return sum(least_squares_loss(scores, real=True) for scores in map(through, self.judges, translated))

    def judging(self, real: Sides, translated: Sides, through: Through = call) -> Tensor:
        """The judges' GAN loss."""
        total = 0
        for judge, own, made in zip(self.judges, real[::-1], translated, strict=True):
            scores = through(judge, torch.cat([own, made]).detach()).split([len(own), len(made)])
            total += least_squares_loss(scores[0], real=True) + least_squares_loss(scores[1], real=False)
        return total / 2
