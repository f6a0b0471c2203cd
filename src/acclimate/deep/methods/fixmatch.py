"""Self-training across two views of a row."""

from collections.abc import Callable
from functools import partial

import numpy as np

from acclimate.core.backend import F
from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.augment import strong_view
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.normalisation import keeping_statistics, running_statistics
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.estimator import settings


def consistency_loss(weak: Tensor, strong: Tensor, threshold: float = 0.95) -> Tensor:
    """Cross-entropy of the strong view's logits against the weak view's confident classes, over the whole batch."""
    confidence, guesses = weak.detach().softmax(1).max(1)
    return (F.cross_entropy(strong, guesses, reduction="none") * (confidence > threshold)).mean()


@settings
class FixMatch(DeepAdapter):
    """Teach the network, on a strongly changed target row, the class that it is sure of for the row itself.

    Images are warped, recoloured, sometimes inverted, and cut, so it does harm if their class lies in their colour or
    pose. Other rows get noise and values from other rows, which is a weak stand-in. Errors reinforce themselves. The
    weak view is the row unchanged, there is one target row a source row, and the weights are not averaged.

    threshold
        The probability above which a prediction is learned from.
    augment
        A function from a batch and a NumPy generator to the strong view, in place of the default.
    """

    facts = Facts(
        summary="Self-trains on strongly augmented target rows",
        paper="Sohn et al., NeurIPS 2020",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    threshold: float = 0.95
    augment: Callable[[Tensor, np.random.Generator], Tensor] | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("threshold", self.threshold, low=0, high=1)
        if not (self.augment is None or callable(self.augment)):
            raise InputError(f"augment must be a function of a batch and a generator, not {self.augment!r}.")

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        run = batch.run
        changed = (self.augment or partial(strong_view, run))(batch.inputs.target.clone(), batch.rng)
        # The rows as they are go first: they may move the statistics that the changed ones are normalised by.
        _ = batch.all_features
        with running_statistics(run.body) if run.lends_statistics else keeping_statistics(run.body):
            strong = run.head(run.through(run.body, changed))
        return {"consistency": self.strength * consistency_loss(batch.outputs.target, strong, self.threshold)}
