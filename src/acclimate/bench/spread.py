"""Scores over seeds as a table's cell."""

from typing import Any

import numpy as np

from acclimate.auto.phrases import number


def spread(scores: Any, *, percent: bool = True, signed: bool = False) -> str:
    """The mean and, of several, their standard deviation."""
    scores = np.asarray(scores, dtype=float) * (100 if percent else 1)
    mean, deviation = scores.mean(), scores.std(ddof=len(scores) > 1)
    if percent:
        text, error = f"{round(mean, 1) + 0.0:.1f}", f"{deviation:.1f}"
    else:
        text, error = number(mean), number(float(f"{deviation:.2g}") if deviation > 1e-9 * abs(mean) else 0)
    return "+" * (signed and not text.startswith("-")) + text + f" ± {error}" * (len(scores) > 1)
