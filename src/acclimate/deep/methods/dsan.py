"""The domain-specific adversarial network."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_number
from acclimate.core.facts import Facts
from acclimate.core.types import Module, Tensor
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.generators import HIDDEN, decoder
from acclimate.deep.losses import adversarial_loss
from acclimate.deep.networks import discriminator, linear_layer, mlp
from acclimate.deep.plan import Losses, Moment, Stage
from acclimate.deep.run import Batch, Model, Run
from acclimate.distances.samples import root
from acclimate.estimator import settings

KEEPING_WEIGHT = 0.1
SOURCE, TARGET = 0, 1


def _with_code(features: Tensor, code: Tensor) -> Tensor:
    return torch.cat([features, code.expand(len(features), -1)], 1)


@settings
class DSAN(DeepAdapter):
    """DANN whose encoder is also given a learned code for the domain, so one input may mean two things.

    Where the domains overlap with different labels, no encoder of the input alone can both match them and predict. The
    code could then swap the classes, so its influence is kept small: it is narrow, a decoder must rebuild each row from
    its features and code, and a source row rebuilt with either code must keep its label. It does harm when class shares
    differ, and costs about twice what DANN does. The code enters in a layer added after the body, so any network
    serves. Their own `statistics` make the encoder depend on the domain too; "pooled" leaves only the code.

    This is not the deep subdomain adaptation network, which has the same initials.

    code_width
        The numbers in a domain's code.
    """

    facts = Facts(
        summary="An adversarial encoder that is told each row's domain by a small learned code",
        paper="Stojanov, Li, Gong, Cai, Carbonell and Zhang, NeurIPS 2021",
        shift="conditional",
        search=STRENGTHS,
    )

    code_width: int = 1

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("code_width", self.code_width, low=1, high=1024, whole=True)

    def _parts(self, run: Run) -> dict[str, Any]:
        coded = run.width + self.code_width
        encoder = nn.Linear(coded, run.width)
        with torch.no_grad():  # The added layer starts by passing the features on.
            encoder.weight.copy_(torch.eye(run.width, coded))
            encoder.bias.zero_()
        # Adam moves each weight about as far, so a code must be this large to move a feature as fast as the body can.
        size = math.sqrt(run.width / self.code_width)
        return {
            "codes": nn.Parameter(size * torch.tensor([[-1.0], [1.0]]).repeat(1, self.code_width)),
            "encoder": encoder,
            "decoder": decoder(coded, run.inputs),
            "reader": nn.Sequential(nn.Flatten(), *mlp(math.prod(run.inputs.shape), HIDDEN // 4, run.n_outputs)),
            "discriminator": discriminator(run.width),
        }

    def _stages(self, run: Run) -> list[Stage]:
        def coded(moment: Moment) -> Batch:
            batch = run.batch(moment)
            batch.all_inputs = run.take(np.concatenate(batch.rows))
            is_target = run.tensor(np.concatenate(batch.rows) >= len(run.problem.y))
            codes = moment.kept["codes"] = run.parts.codes[is_target.long()]
            batch.all_features = run.parts.encoder(_with_code(batch.all_features, codes)).relu()
            return batch

        return [replace(super()._stages(run)[0], batches=coded)]

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        run, x, (source, target) = batch.run, batch.all_inputs, batch.features
        own = _with_code(batch.all_features, batch.moment.kept["codes"])
        rebuilt, moved = run.through(parts.decoder, torch.cat([own, _with_code(source, parts.codes[TARGET])])).split(
            [len(x), len(source)]
        )
        error = root((rebuilt - x).flatten(1).square().mean(1)).mean() / x.var(0).mean().clamp_min(1e-3).sqrt()
        kept = sum(run.label_loss(parts.reader(rows), batch.y) for rows in (rebuilt[: len(source)], moved))
        return {
            "domain": adversarial_loss(parts.discriminator, source, target, self.strength * batch.ramp),
            "reconstruction": error,
            "kept labels": KEEPING_WEIGHT * kept,
        }

    def _model(self, run: Run) -> Model:
        return Model(_coded_body(run, run.body, TARGET), run.head)

    def _source_model(self, run: Run) -> Model:
        return Model(_coded_body(run, run.source_body, SOURCE), run.head)


def _coded_body(run: Run, body: Module, domain: int) -> Module:
    """The body and the added layer, with one domain's code folded into the layer's bias."""
    encoder = run.parts.encoder
    bias = encoder.bias + encoder.weight[:, run.width :] @ run.parts.codes[domain]
    layer = linear_layer(encoder.weight[:, : run.width], bias)
    return nn.Sequential(*(body if type(body) is nn.Sequential else [body]), layer, nn.ReLU())
