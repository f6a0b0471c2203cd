"""Transferrable prototypical networks."""

from acclimate.core.backend import F, nn, torch
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import ABSENT
from acclimate.deep.networks import linear_layer
from acclimate.deep.plan import Losses, Stage
from acclimate.deep.run import Batch, Model, Run, Sides
from acclimate.deep.sampling import Cycle, evened
from acclimate.distances.kernels import gaussian_kernel, median_width, squared_distances
from acclimate.estimator import settings

DIMENSIONS, CONFIDENCE, ADAPTING_FROM = 32, 0.6, 0.2
#: A source batch is enlarged to have about this many rows a class, up to a limit.
ROWS_A_CLASS, LARGEST_BATCH = 4, 1024


def _shares(labels: Tensor, classes: int) -> Tensor:
    """Classes by rows: each class's rows share 1 equally. A label of -1 is in no class."""
    members = (labels == torch.arange(classes, device=labels.device)[:, None]).float()
    return members / members.sum(1, keepdim=True).clamp_min(1)


def prototype_logits(points: Tensor, references: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Minus the squared distance from each point to each class's mean reference."""
    shares = _shares(labels, classes)
    return (-squared_distances(points, shares @ references)).masked_fill(shares.sum(1) == 0, ABSENT)


def prototype_losses(source: Tensor, y: Tensor, target: Tensor, guesses: Tensor, classes: int) -> Losses:
    """The kernel distance between a class's three prototypes, and the divergence between the classifiers they make.

    `guesses` is -1 for a target row that is left out. Only classes that both domains have count.
    """
    points, both = torch.cat([source, target]), torch.cat([y, guesses])
    labellings = torch.cat([y, torch.full_like(guesses, -1)]), torch.cat([torch.full_like(y, -1), guesses]), both
    shares = torch.stack([_shares(labels, classes) for labels in labellings])
    if not (shared := (shares.sum(2) > 0).all(0)).any():
        return {}
    shares, kernel = shares[:, shared], gaussian_kernel(points, points, median_width(points))
    gaps = shares - shares.roll(1, 0)
    logs = (-squared_distances(points, shares @ points)).log_softmax(2)
    others = logs.roll(1, 0)
    return {
        "prototype gap": ((gaps @ kernel) * gaps).sum((0, 2)).mean(),
        "classifier gap": ((logs.exp() - others.exp()) * (logs - others)).sum((0, 2)).mean() / 2,
    }


@settings
class TPN(DeepAdapter):
    """Classify by the nearest class mean, and make the means of the source, the target and both agree.

    Target rows join the class of their nearest source prototype, if its probability is above 0.6. The terms begin after
    a fifth of the steps. Source classes are drawn equally, so predictions assume equal shares. It does harm when the
    first guesses are mostly wrong. It predicts from the pooled prototypes of all the rows, in 32 dimensions.
    """

    facts = Facts(
        summary="Aligns each class's prototype across the domains",
        paper="Pan, Yao, Li, Wang, Ngo and Mei, CVPR 2019",
        shift="conditional",
        tasks=("classification",),
        search=STRENGTHS,
    )

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.terms:
            raise InputError("TPN's head gives no logits, so it takes no terms.")

    def _head(self, run: Run) -> Module:
        return nn.Linear(run.width, DIMENSIONS)

    def _label_losses(self, batch: Batch) -> Losses:
        source = batch.outputs.source
        return {"labels": F.cross_entropy(prototype_logits(source, source, batch.y, batch.run.n_outputs), batch.y)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        if batch.moment.progress < ADAPTING_FROM:
            return {}
        (source, target), classes = batch.outputs, batch.run.n_outputs
        losses = prototype_losses(source, batch.y, target, _guesses(source, batch.y, target, classes), classes)
        return {name: self.strength * loss for name, loss in losses.items()}

    def _stages(self, run: Run) -> list[Stage]:
        size = max(run.batch_size, min(ROWS_A_CLASS * run.n_outputs, LARGEST_BATCH))
        weight = evened(run.labels[run.source_rows].cpu().numpy(), run.weight)
        run.cycles = Sides([Cycle(run.source_rows, size, 0, weight)], [Cycle(run.target_rows, size, 1)])
        return super()._stages(run)

    def _model(self, run: Run) -> Model:
        source = run.evaluate(run.source_rows, run.source_body, run.head)
        target = run.evaluate(run.target_rows, run.body, run.head)
        y = run.labels[run.source_rows]
        shares = _shares(torch.cat([y, _guesses(source, y, target, run.n_outputs)]), run.n_outputs)
        prototypes = shares @ torch.cat([source, target])
        # The nearest mean is a linear rule. Merged with the embedding, it holds no rare class's one row as it is.
        offsets = (2 * prototypes @ run.head.bias - prototypes.square().sum(1)).masked_fill(shares.sum(1) == 0, ABSENT)
        return Model(run.body, linear_layer(2 * prototypes @ run.head.weight, offsets))

    def _source_model(self, run: Run) -> Model:
        return Model(run.source_body, self._model(run).head)


def _guesses(source: Tensor, y: Tensor, target: Tensor, classes: int) -> Tensor:
    confidence, guesses = prototype_logits(target.detach(), source.detach(), y, classes).softmax(1).max(1)
    return guesses.where(confidence > CONFIDENCE, -1)
