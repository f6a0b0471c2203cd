"""Cycle-consistent conditional adversarial transfer networks."""

from typing import Any

from acclimate.core.backend import F
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS
from acclimate.deep.methods.cdan import CDAN
from acclimate.deep.networks import mlp
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.run import Batch, Run
from acclimate.estimator import settings


@settings
class ThreeCATN(CDAN):
    """3CATN: CDAN+E, with two translators between the domains' features that must undo each other.

    They give the features a signal that does not depend on the predictions being right. The loss is the paper's, with
    gradients that reach the body; the cycle's error is a mean over the features, and the GAN losses are least squares.

    translation, cycle
        The weights of the translators' GAN and label losses, and of the cycle loss. With both 0 it is CDAN+E.
    """

    facts = Facts(
        summary="CDAN with cycle-consistent translators between the domains' features",
        paper="Li, Chen, Ding, Zhu, Lu and Huang, ACM Multimedia 2019",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    entropy_weights: bool = True
    translation: float = 0.01
    cycle: float = 0.1

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("translation", self.translation, low=0)
        check_number("cycle", self.cycle, low=0)

    def _parts(self, run: Run) -> dict[str, Any]:
        from acclimate.deep.cycles import Cycles

        return super()._parts(run) | {
            "cycle": Cycles(
                translators=[mlp(run.width, run.width, run.width) for _ in range(2)],
                judges=[mlp(run.width, 128, 1) for _ in range(2)],
            )
        }

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        translated = batch.moment.kept["translated"] = parts.cycle.translate(batch.features)
        batch.moment.kept["real"] = batch.features
        kept_labels = F.cross_entropy(batch.run.head(translated.source), batch.y)
        return super()._losses(batch, parts) | {
            "translation": self.strength * self.translation * (parts.cycle.fooling(translated) + kept_labels),
            "cycle": self.strength * self.cycle * parts.cycle.error(batch.features, translated, F.mse_loss),
        }

    def _stages(self, run: Run) -> list[Stage]:
        pair = run.parts.cycle
        learners = [run.body, run.head, run.parts.discriminator, pair.translators, run.term_parts]
        judging = Phase(
            lambda batch: {"judges": pair.judging(*map(batch.moment.kept.get, ("real", "translated")))}, [pair.judges]
        )
        return [Stage(self._title, run.steps, [Phase(self._objective(), learners), judging])]
