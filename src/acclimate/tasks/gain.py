"""Whether what was learned did better on held-out examples, by more than luck would."""

import numpy as np

from acclimate.core.types import Array


def is_clear(gains: Array, groups: Array) -> bool:
    """Whether the mean gain is above one standard error, in which a group's examples count together."""
    return bool(gains.sum() > np.linalg.norm(np.bincount(groups, gains - gains.mean())))
