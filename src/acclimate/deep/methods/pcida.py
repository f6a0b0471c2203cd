"""Probabilistic continuously indexed domain adaptation."""

from acclimate.core.backend import F
from acclimate.core.facts import Facts
from acclimate.core.types import Array, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.methods.cida import CIDA
from acclimate.deep.run import Run
from acclimate.estimator import settings

#: A log-variance is squeezed to within this of 0, or the network could raise the loss without limit.
LOG_VARIANCE_BOUND = 5.0
#: The mixture's gradient is bounded, so it can be reversed harder than a Gaussian's.
MIXTURE_REVERSAL = 0.3


def index_likelihood_loss(outputs: Tensor, index: Tensor) -> Tensor:
    """`(m - u)^2 / 2v + log(v) / 2` for a discriminator whose two columns give the mean `m` and the log of `v`."""
    log_variance = LOG_VARIANCE_BOUND * (outputs[:, 1] / LOG_VARIANCE_BOUND).tanh()
    return ((outputs[:, 0] - index).square() * (-log_variance).exp() + log_variance).mean() / 2


@settings
class PCIDA(CIDA):
    """CIDA with a discriminator that predicts the distribution of the index, and minimises its surprise.

    So it also sees outputs that are typical of the middle of the index, or of both its ends, which CIDA cannot. All
    else is as in CIDA.

    mixture
        The distribution is a mixture with a fixed component at each stretch, of which the discriminator predicts the
        weights: it can see any dependence on the index. If False it is the paper's single Gaussian, which sees only
        the mean and the variance.
    """

    facts = Facts(
        summary="CIDA with a discriminator that predicts the index's distribution",
        paper="Wang, He and Katabi, ICML 2020",
        shift="feature",
        setting="continuous",
        search=STRENGTHS,
    )

    mixture: bool = True

    def _discriminator_outputs(self, n_stretches: int) -> int:
        return n_stretches if self.mixture else 2

    def _index_loss(self, outputs: Tensor, run: Run, rows: Array) -> Tensor:
        if self.mixture:
            return F.cross_entropy(outputs, run.parts.stretch[rows])
        return index_likelihood_loss(outputs, run.parts.index[rows])

    def _reversal(self) -> float:
        return MIXTURE_REVERSAL if self.mixture else super()._reversal()
