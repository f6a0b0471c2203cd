"""Source hypothesis transfer."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem, Solution
from acclimate.core.types import Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.losses import entropy
from acclimate.deep.plan import Losses, Moment, Stage
from acclimate.deep.run import Batch, Run
from acclimate.deep.source_free import SourceFreeAdapter
from acclimate.estimator import settings

SMOOTHING = 0.1
#: The target's share of the learning rate.
RATE = 0.3


def information_losses(logits: Tensor, shares: Tensor | None = None) -> Losses:
    """The rows' mean entropy, and minus the entropy of their mean prediction.

    With `shares`, the second term is least at those class shares in place of equal ones.
    """
    logs = logits.log_softmax(1).logsumexp(0) - math.log(len(logits))
    offsets = 0 if shares is None else (len(shares) * shares).clamp_min(1e-6).log()
    return {"entropy": entropy(logits).mean(), "diversity": (logs.exp() * (logs - offsets)).sum()}


def centroid_labels(features: Tensor, probabilities: Tensor) -> Tensor:
    """Each row's nearest class centre by cosine, after one round of k-means from the centres that the model implies."""
    points, members = F.normalize(F.pad(features, (0, 1), value=1.0)), probabilities
    labels = probabilities.argmax(1)
    for _ in range(2):
        is_empty = labels.bincount(minlength=members.shape[1]) == 0
        labels = (points @ F.normalize(members.T @ points).T).masked_fill(is_empty, -math.inf).argmax(1)
        members = torch.zeros_like(members).scatter_(1, labels[:, None], 1.0)
    return labels


@settings
class SHOT(SourceFreeAdapter):
    """Freeze the head, and train the body until the target's rows fall clearly into its classes.

    The loss is `mean H(p) - diversity H(mean p) + pseudo_label_weight CE(p, label)`, where the labels come from the
    target's own class centres and are renewed each epoch. It assumes that the classes form clusters, and does harm
    when the target's class shares are not the source's. The paper pulls towards equal shares; this pulls towards the
    source's, where they are known. The source is trained with label smoothing, and the head has no weight
    normalisation. `strength` multiplies the target's learning rate. It makes 15 passes by default.

    diversity
        Set it to 0, and `statistics` to "source", if the target lacks some classes.
    pseudo_label_weight
        At 0 it is the paper's SHOT-IM.
    """

    facts = Facts(
        summary="Fits the target's features to the frozen source head, without source rows",
        paper="Liang, Hu and Feng, ICML 2020",
        shift="conditional",
        setting="source-free",
        tasks=("classification",),
        search=STRENGTHS,
    )
    saved_attributes: ClassVar[tuple[str, ...]] = (*SourceFreeAdapter.saved_attributes, "class_shares_")
    _of_the_source: ClassVar[tuple[str, ...]] = ("class_shares_",)
    _usual_target_epochs: ClassVar[int] = 15

    diversity: float = 1.0
    pseudo_label_weight: float = 0.3

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("diversity", self.diversity, low=0, high=1e30)
        check_number("pseudo_label_weight", self.pseudo_label_weight, low=0, high=1e30)

    def _fit_head(self, problem: Problem) -> Solution:
        _, y, weight = problem.training_set()
        self.class_shares_ = np.bincount(y, weight, problem.n_classes) / weight.sum()
        return super()._fit_head(problem)

    def _label_losses(self, batch: Batch) -> Losses:
        return {"labels": F.cross_entropy(batch.outputs.source, batch.y, label_smoothing=SMOOTHING)}

    def _target_parts(self, run: Run) -> dict[str, Any]:
        if not list(run.head.parameters()) or not list(run.body.parameters()):
            raise InputError("SHOT trains a body under a frozen head, so give the network as a pair of the two.")
        shares = getattr(self, "class_shares_", np.full(run.n_outputs, 1 / run.n_outputs))
        return {"guesses": torch.zeros_like(run.labels), "shares": run.tensor(shares)}

    def _target_stages(self, run: Run) -> list[Stage]:
        def relabel(moment: Moment) -> None:
            features = run.evaluate(run.target_rows, run.body)
            with torch.no_grad():
                run.parts.guesses.copy_(centroid_labels(features, run.head(features).softmax(1)))

        stage = self._target_stage(run, self._target_losses, [run.body], RATE, by_batch=True)
        return [replace(stage, before_epoch=relabel if self.pseudo_label_weight else None)]

    def _target_losses(self, batch: Batch) -> Losses:
        logits, parts = batch.outputs.target, batch.run.parts
        losses = information_losses(logits, parts.shares)
        losses["diversity"] = self.diversity * losses["diversity"]
        guessed = F.cross_entropy(logits, parts.guesses[batch.rows.target])
        return losses | {"pseudo-labels": self.pseudo_label_weight * guessed}
