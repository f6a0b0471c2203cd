"""Which general sentences read most like the domain's."""

import numpy as np

from acclimate.core.types import Array
from acclimate.tasks.language import Tokens


def domain_likeness(general: Tokens, in_domain: Tokens) -> Array:
    """Each general sentence's cross-entropy difference (Moore and Lewis, ACL 2010): higher is more like the domain.

    Both language models are token frequencies. The domain's is averaged with the general one, so that a token which
    the domain's few sentences lack is not impossible.
    """
    tokens, own = np.concatenate(general).astype(np.int64), np.concatenate(in_domain).astype(np.int64)
    size = max(tokens.max(initial=0), own.max(initial=0)) + 1
    usual, wanted = (np.bincount(each, minlength=size) / max(len(each), 1) for each in (tokens, own))
    lengths = np.array(list(map(len, general)))
    gains = np.log((1 + wanted[tokens] / usual[tokens]) / 2)
    return np.bincount(np.repeat(np.arange(len(general)), lengths), gains, len(general)) / np.maximum(lengths, 1)


def selected(general: Tokens, in_domain: Tokens, share: float) -> Array:
    """Whether each general sentence is among the `share` of them that are most like the domain."""
    likeness = domain_likeness(general, in_domain)
    return likeness >= np.quantile(likeness, 1 - share)
