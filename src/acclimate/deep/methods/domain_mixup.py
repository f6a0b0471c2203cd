"""Mixup across domains."""

import numpy as np

from acclimate.core.facts import Facts
from acclimate.core.types import Array, Tensor
from acclimate.deep.domain_batches import drawn
from acclimate.deep.generalising import Generaliser
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.estimator import settings

CONCENTRATION = 0.2


def mix_domains(
    x: Tensor, sizes: Array, concentration: float, rng: np.random.Generator
) -> tuple[Tensor, Array, Tensor]:
    """Blend each row with one of another domain: the blends, each row's partner, and each row's own part.

    `x` holds `sizes[0]` rows of the first domain, then those of the second, and so on. A lone domain mixes with itself.
    """
    ends, others = np.repeat(np.cumsum(sizes), sizes), len(x) - np.repeat(sizes, sizes)
    partners = (ends + rng.integers(np.where(others > 0, others, len(x)))) % len(x)
    parts = x.new_tensor(rng.beta(concentration, concentration, len(x)))
    return x[partners].lerp(x, parts.view(-1, *[1] * (x.ndim - 1))), partners, parts


@settings
class DomainMixup(Generaliser):
    """Train on blends `m x + (1 - m) x'` of rows from two domains, with the loss `m L(y) + (1 - m) L(y')`.

    `m` follows a beta distribution whose two parameters are `0.2 strength`. It assumes that the target lies between the
    sources, and does harm where a blend of two rows is like a third class. Each row has its own partner and `m`, where
    the papers draw one for a pair of domains. Tokens cannot be blended, so their features are.
    """

    facts = Facts(
        summary="Trains on blends of rows from different source domains",
        paper="Yan, Song, Li, Zou and Ren, 2020; Zhang, Cisse, Dauphin and Lopez-Paz, ICLR 2018",
        shift="covariate",
        setting="generalisation",
        search={"strength": (0.5, 1.0, 5.0, 20.0)},
    )

    def _label_losses(self, batch: Batch) -> Losses:
        run, draw = batch.run, drawn(batch)
        mixed_at = "all_features" if run.inputs.kind == "tokens" else "all_inputs"
        blends, partners, parts = mix_domains(
            getattr(batch, mixed_at), draw.sizes, CONCENTRATION * self.strength, batch.rng
        )
        setattr(batch, mixed_at, blends)
        own, other = (run.label_loss(batch.all_outputs, y, reduction="none") for y in (batch.y, batch.y[partners]))
        shares = draw.row_shares
        return {"labels": (parts * shares) @ own + ((1 - parts) * shares[partners]) @ other}
