"""Open set domain adaptation by backpropagation."""

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.steps import Softmax, Step
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.export import as_steps
from acclimate.deep.losses import reverse_gradient
from acclimate.deep.networks import classifier
from acclimate.deep.open_set import OpenSetAdapter
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch, Run
from acclimate.encode.encoders import Pick
from acclimate.estimator import settings


def _unknown_log_odds(logits: Tensor) -> Tensor:
    return logits[:, -1] - logits[:, :-1].logsumexp(1)


def unknown_boundary_loss(logits: Tensor, boundary: float = 0.5) -> Tensor:
    """The binary cross-entropy between `boundary` and the probability of the last column, which means "unknown"."""
    odds = _unknown_log_odds(logits)
    return F.binary_cross_entropy_with_logits(odds, torch.full_like(odds, boundary))


@settings
class OSBP(OpenSetAdapter):
    """The head holds target rows at even odds of one more output, "unknown", and the features push them off it.

    With `u` that output's probability, the head lowers `-(log u + log(1 - u)) / 2` on the target and the body raises
    it, so each row ends either in a known class or in none. `strength` multiplies that term. It costs a little less
    than DANN, and the guess one neighbour search.

    Nothing in the paper's term says which way a row should go, and from good features most unknown rows slide into the
    known classes. So `u` also learns the guess that `OpenSetAdapter` describes, which then decides nearly every row.

    It assumes that the target has all of the source's classes: otherwise use UAN. It does harm where a known class
    moves further than the classes are apart, and it rejects some rows even if no class is new.
    """

    facts = Facts(
        summary="Pushes each target row either into a known class or into an extra, unknown one",
        paper="Saito, Yamamoto, Ushiku and Harada, ECCV 2018",
        shift="conditional",
        setting="open set",
        tasks=("classification",),
        search=STRENGTHS,
    )

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.terms:
            raise InputError("OSBP's head has a column that is not a class, so it takes no terms.")

    def _head(self, run: Run) -> Module:
        return classifier(run.width, run.n_outputs + 1)

    def _open_losses(self, batch: Batch, parts: Module) -> Losses:
        logits = batch.run.head(reverse_gradient(batch.features.target, batch.ramp))
        return {"boundary": self.strength * unknown_boundary_loss(logits)}

    def _guided(self, batch: Batch, is_unknown: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(_unknown_log_odds(batch.outputs.target), is_unknown.float())

    def _decoder(self, run: Run) -> Step:
        return Pick(np.arange(run.n_outputs), dense=True).then(Softmax())

    def _unknown(self, run: Run, features: Tensor) -> Step:
        return as_steps(run.head, features).then(Softmax(), Pick(np.array([run.n_outputs]), dense=True))
