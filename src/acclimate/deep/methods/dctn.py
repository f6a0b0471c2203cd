"""The deep cocktail network."""

from dataclasses import replace
from typing import Any

from acclimate.core.backend import F, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.domain_batches import drawn, source_sampler
from acclimate.deep.networks import DISCRIMINATOR_WIDTH, mlp
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.run import Batch, Run
from acclimate.deep.several_sources import SeveralSources
from acclimate.deep.trainer import evaluating
from acclimate.estimator import settings

#: The share of the steps after which target rows are labelled.
GUESSING_FROM = 0.2
#: How far a source's weight moves towards its discriminator's latest loss.
FOLLOWING = 0.02
#: The least loss that counts, and that of a discriminator which can only guess.
LEAST_LOSS, CHANCE = 1e-3, 0.25


def _errors(batch: Batch, scores: Tensor, source_aim: float, target_aim: float) -> Tensor:
    """Each drawn source's discriminator's mean squared error, half on its own source and half on the target."""
    draw = drawn(batch)
    source, target = batch.split(scores[:, draw.domains])
    own = source.gather(1, draw.place[:, None])[:, 0]
    on_target = (batch.moment.kept["relevance"] * (target - target_aim).square()).sum(0)
    return (draw.means((own - source_aim).square()) + on_target) / 2


@settings
class DCTN(SeveralSources):
    """A discriminator and a head for each source; the heads of the sources that pass for the target count most.

    Each discriminator tells its source from the target by least squares, and the features learn to confuse the one
    whose loss is largest. After a fifth of the steps, target rows on which the combined heads reach `confidence` train
    the heads that have their class. It does harm when the first guesses are mostly wrong, or when the target's class
    shares differ.

    Departures from the paper: a source's weight follows its discriminator's loss, as in the authors' code, and is not
    one for each row; a source is compared only with target rows that seem to be of its classes; the alternating rounds
    share each step; and the discriminators share a layer, as the heads share a part.

    confidence
        The least probability at which a target row is labelled.
    source_weights_
        Each head's weight, by name.
    """

    facts = Facts(
        summary="A discriminator and a head for each source, combined by likeness to the target",
        paper="Xu, Chen, Zuo, Yan and Lin, CVPR 2018",
        shift="conditional",
        setting="several sources",
        tasks=("classification",),
        search=STRENGTHS,
    )

    confidence: float = 0.9

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("confidence", self.confidence, low=0, high=1)

    def _parts(self, run: Run) -> dict[str, Any]:
        shares = run.tensor(source_sampler(run).shares)
        return {"discriminators": mlp(run.width, DISCRIMINATOR_WIDTH, len(shares)), "shares": shares}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        head, target = batch.run.head, batch.features.target  # Worked out here, where gradients are on.
        with evaluating(head):
            confidence, guesses = head(target).softmax(1).max(1)
        relevance = head.holds[drawn(batch).domains][:, guesses].T.float()
        batch.moment.kept.update(features=batch.all_features.detach(), relevance=F.normalize(relevance, 1, 0))
        scores, weight = parts.discriminators(batch.all_features), self.strength * batch.ramp
        hardest = (drawn(batch).shares * _errors(batch, scores.detach(), 1, 0)).argmax()
        losses = {"confusion": weight * _errors(batch, scores, 0.5, 0.5)[hardest]}
        if batch.moment.progress >= GUESSING_FROM:
            losses["pseudo-labels"] = weight * self._guess_loss(batch, confidence, guesses)
        return losses

    def _guess_loss(self, batch: Batch, confidence: Tensor, guesses: Tensor) -> Tensor:
        head, sources = batch.run.head, batch.run.tensor(drawn(batch).domains)
        shared, each = head.each(batch.features.target, sources)
        own = F.cross_entropy(each.mT, guesses[:, None].expand(each.shape[:2]), reduction="none")
        own = (own * head.holds[sources][:, guesses].T) @ drawn(batch).shares
        return ((F.cross_entropy(shared, guesses, reduction="none") + own) / 2 * (confidence >= self.confidence)).mean()

    def _discriminator_losses(self, batch: Batch) -> Losses:
        run, draw = batch.run, drawn(batch)
        errors = _errors(batch, run.parts.discriminators(batch.fixed_features()), 1, 0)
        domains = torch.from_numpy(draw.domains)
        likeness = run.parts.shares[domains] * errors.detach().clamp(LEAST_LOSS, CHANCE) / CHANCE
        following = min(1.0, FOLLOWING * len(run.parts.shares) / len(domains))
        run.head.weights[domains] = run.head.weights[domains].lerp(likeness, following)
        return {"domain": draw.shares @ errors}

    def _stages(self, run: Run) -> list[Stage]:
        phases = [
            Phase(self._objective(), [run.body, run.head, run.term_parts]),
            Phase(self._discriminator_losses, [run.parts]),
        ]
        return [replace(super()._stages(run)[0], phases=phases)]
