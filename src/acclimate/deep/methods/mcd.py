"""Maximum classifier discrepancy."""

from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.networks import mlp
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings

HEAD_WIDTH = 128


def disagreement(first: Tensor, second: Tensor) -> Tensor:
    """The mean absolute gap between two heads' probabilities, over rows and classes."""
    return (first - second).abs().mean()


@settings
class MCD(DeepAdapter):
    """Two heads learn to disagree on the target while fitting the source, and the features learn to make them agree.

    Target rows so move to where the source's classes are. A step has three phases: all learn the labels; the heads
    raise their disagreement; the body lowers it, `body_steps` times (the paper tries 2 to 4). It predicts from the
    heads' mean logits. It does harm where the target's classes overlap, and costs about four times what DANN does.
    The disagreement is at most 2/K for K classes, so with more than ten it is weighted by K/10.
    """

    facts = Facts(
        summary="Moves target features to where two opposed classifiers agree",
        paper="Saito, Watanabe, Ushiku and Harada, CVPR 2018",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    body_steps: int = 2

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("body_steps", self.body_steps, low=1, whole=True)

    def _head(self, run: Run) -> Module:
        from acclimate.deep.modules import Averaged

        return Averaged([mlp(run.width, HEAD_WIDTH, run.n_outputs) for _ in range(2)])

    def _label_losses(self, batch: Batch) -> Losses:
        return self._both_label_losses(batch, batch.features.source)

    def _both_label_losses(self, batch: Batch, features: Tensor) -> Losses:
        return {"labels": sum(batch.run.label_loss(head(features), batch.y) for head in batch.run.head.members)}

    def _disagreement(self, batch: Batch, first: Tensor, second: Tensor) -> Tensor:
        return max(first.shape[1] / 10, 1) * disagreement(first.softmax(1), second.softmax(1))

    def _weighted_disagreement(self, batch: Batch, features: Tensor) -> Tensor:
        return self.strength * self._disagreement(batch, *(head(features) for head in batch.run.head.members))

    def _head_losses(self, batch: Batch) -> Losses:
        source, target = batch.split(batch.fixed_features())
        return self._both_label_losses(batch, source) | {"agreement": -self._weighted_disagreement(batch, target)}

    def _body_losses(self, batch: Batch) -> Losses:
        run = batch.run
        is_apart = run.source_body is not run.body  # Then the source's rows need not be run at all.
        features = run.through(run.body, batch.rows.target) if is_apart else batch.features.target
        return {"disagreement": self._weighted_disagreement(batch, features)}

    def _stages(self, run: Run) -> list[Stage]:
        phases = [
            Phase(self._objective(), run.modules),
            Phase(self._head_losses, [run.head]),
            Phase(self._body_losses, [run.body], repeats=self.body_steps),
        ]
        return [Stage(self._title, run.steps, phases)]
