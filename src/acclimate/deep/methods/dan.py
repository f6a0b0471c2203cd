"""The deep adaptation network."""

from collections.abc import Sequence

from acclimate.core.checks import check_choice
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Module
from acclimate.deep.base import STRENGTHS, DeepAdapter
from acclimate.deep.losses import kernel_widths, mean_squared_distance
from acclimate.deep.plan import Losses
from acclimate.deep.run import Batch
from acclimate.distances import mk_mmd
from acclimate.estimator import settings

#: The authors add their five kernels, where `mk_mmd` averages them.
WEIGHT = 5.0


@settings
class DAN(DeepAdapter):
    """Match the domains under five Gaussian kernels: `labels + strength * sum over layers of MK-MMD^2`.

    It matches the features whatever their class, so it does harm when class shares differ. As in the authors' code the
    kernels have equal weights. The estimator is the quadratic one, which is cheap for a batch, and the term is ramped.

    layers
        "features", "outputs", or both.
    """

    facts = Facts(
        summary="Matches the domains' features under several kernels",
        paper="Long, Cao, Wang and Jordan, ICML 2015",
        shift="feature",
        search=STRENGTHS,
    )

    layers: Sequence[str] = ("features",)

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.layers, list | tuple) or not self.layers:
            raise InputError(f"layers must be a list of 'features', 'outputs' or both, not {self.layers!r}.")
        for layer in self.layers:
            check_choice("Each of layers", layer, ("features", "outputs"))

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        losses = {}
        for layer in self.layers:
            widths = kernel_widths(mean_squared_distance(getattr(batch, f"all_{layer}")))
            distance = mk_mmd(*getattr(batch, layer), widths=widths)
            losses[f"MMD of {layer}"] = WEIGHT * self.strength * batch.ramp * distance
        return losses
