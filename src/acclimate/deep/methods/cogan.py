"""Coupled generative adversarial networks."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any, ClassVar

from acclimate.core.backend import F, nn, torch
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.generators import decoder
from acclimate.deep.losses import domain_loss
from acclimate.deep.networks import last_weighted
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.run import Batch, Model, Run, Sides
from acclimate.estimator import settings

NOISE, LABEL_WEIGHT, PAIR_WEIGHT = 100, 10.0, 0.01
#: The share of the steps that is spent first on the source alone.
PRETRAINING = 0.5
#: The discriminators' share of the learning rate. The further they outrun the generators, the more the classes drift.
JUDGING_RATE = 0.5


@settings
class CoGAN(DeepAdapter):
    """A GAN for each domain, driven by the same noise, with a classifier on the discriminators' shared layers.

    The generators share all but their last layer, and the discriminators all but their first: the network's own first
    layer reads the source, and a copy of it the target. As in the authors' code, the features of each generated pair
    are drawn together, and `strength` weighs that. Unlike the paper, the private layers start out equal, from a network
    trained on the source, and batch normalisation takes the target's own `statistics`. Only the first layer's weights
    can differ between the domains, so the GANs suit a local change, such as of contrast, and fail on distant domains.
    No label holds the target's layer, so a short run can do harm even with no shift. It costs about four times what
    DANN does. Your own network must be an nn.Sequential.
    """

    facts = Facts(
        summary="Shares a classifier between two GANs that generate matching rows",
        paper="Liu and Tuzel, NeurIPS 2016",
        shift="feature",
        search=STRENGTHS,
    )
    _trains_jointly: ClassVar[bool] = False

    def _normalises_apart(self) -> bool:
        return self.statistics == "own"

    def _parts(self, run: Run) -> dict[str, Any]:
        if self.fine_tune or not isinstance(run.body, nn.Sequential) or not list(run.body.parameters()):
            raise InputError("CoGAN copies the network's first layer, so it needs an nn.Sequential, and no fine_tune.")
        reader = deepcopy(_split(run.body)[0])
        if getattr(reader[-1], "bias", 0) is None:  # Without one it could not undo an offset.
            reader[-1].bias = nn.Parameter(torch.zeros(len(reader[-1].weight)))
        generator = decoder(NOISE, run.inputs)
        last = generator[last_weighted(generator) :]
        return {
            "generator": nn.ModuleList([generator[: last_weighted(generator)], last, deepcopy(last)]),
            "target_reader": reader,
            "realness": nn.Linear(run.width, 1),
        }

    def _generated(self, batch: Batch) -> Sides:
        shared, *private = batch.run.parts.generator
        hidden = batch.run.through(shared, batch.run.tensor(batch.rng.standard_normal((len(batch.rows.source), NOISE))))
        return Sides(*(batch.run.through(last, hidden) for last in private))

    def _features(self, batch: Batch, generated: Sides) -> Tensor:
        """In four equal parts: the source's real and generated rows, then the target's."""
        run = batch.run
        sides = zip((run.source_body, self._model(run).body), batch.inputs, generated, strict=True)
        return torch.cat([run.through(body, torch.cat(rows)) for body, *rows in sides])

    def _discriminator_losses(self, batch: Batch) -> Losses:
        generated = batch.moment.kept["generated"] = self._generated(batch)
        features = self._features(batch, Sides(*(rows.detach() for rows in generated)))
        source, made_source, _, made_target = features.chunk(4)
        logits = batch.run.parts.realness(features).view(2, 2, -1)
        return {
            "labels": LABEL_WEIGHT * batch.run.label_loss(batch.run.head(source), batch.y),
            "real or generated": sum(domain_loss(side, len(source)) for side in logits),
            "pairs": PAIR_WEIGHT * self.strength * (made_source - made_target).square().sum(1).mean(),
        }

    def _generator_losses(self, batch: Batch) -> Losses:
        logits = batch.run.parts.realness(self._features(batch, batch.moment.kept["generated"])).view(2, 2, -1)
        return {"generators": 2 * F.softplus(-logits[:, 1]).mean()}

    def _stages(self, run: Run) -> list[Stage]:
        """The normalisation is fixed while the GANs train: statistics that generated rows move would unsettle them."""
        judges = [run.body, run.head, run.parts.target_reader, run.parts.realness]
        phases = [
            Phase(self._discriminator_losses, judges, rate=JUDGING_RATE),
            Phase(self._generator_losses, [run.parts.generator]),
        ]

        def branch() -> None:
            run.source_body.load_state_dict(run.body.state_dict())
            run.parts.target_reader.load_state_dict(_split(run.body)[0].state_dict(), strict=False)
            self._take_statistics(run)

        return [
            self._source_stage(run, PRETRAINING),
            Stage(self._title, run.steps, phases, momentum=0.5, frozen=[run.body, run.source_body], start=branch),
        ]

    def _take_statistics(self, run: Run) -> None:
        if self._normalises_apart():
            run.take_statistics(self._model(run).body, run.target_rows)

    def _finish(self, run: Run) -> None:
        self._take_statistics(run)

    def _model(self, run: Run) -> Model:
        return Model(nn.Sequential(run.parts.target_reader, _split(run.body)[1]), run.head)

    def _source_model(self, run: Run) -> Model:
        return Model(run.source_body, run.head)


def _split(body: Module) -> tuple[Module, Module]:
    """Up to the first layer that has weights, and the rest."""
    layers = list(_flattened(body))
    first = next(position for position, layer in enumerate(layers) if list(layer.parameters()))
    return nn.Sequential(*layers[: first + 1]), nn.Sequential(*layers[first + 1 :])


def _flattened(layer: Module) -> Iterable[Module]:
    return (each for inner in layer for each in _flattened(inner)) if type(layer) is nn.Sequential else [layer]
