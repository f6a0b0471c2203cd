"""F1 over the relations, without "no relation"."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from acclimate.core.types import Array

#: What the field's data sets call an unrelated pair, in lower case and letters alone.
NO_RELATION = ("norelation", "none", "other", "na")


def is_no_relation(labels: Iterable[Any], given: Any) -> Array:
    if given is not None:
        return np.array([str(label) == str(given) for label in labels])
    return np.array([re.sub(r"[\W_]", "", str(label).lower()) in NO_RELATION for label in labels])


def relation_scores(labels: Array, predicted: Array, no_relation: Any) -> dict[str, float]:
    """Macro F1 is the mean over the relations that `labels` hold. Micro F1 pools every relation's pairs."""
    names, numbers = np.unique(np.r_[labels, predicted], return_inverse=True)
    true, said = np.split(numbers, 2)
    related = ~is_no_relation(names.tolist(), no_relation)
    right, present, claimed = (
        np.bincount(each, minlength=len(names))[related] for each in (true[true == said], true, said)
    )
    each_f1 = (2 * right / (present + claimed))[present > 0]
    return {
        "macro F1": float(each_f1.sum() / max(len(each_f1), 1)),
        "micro F1": float(2 * right.sum() / max(present.sum() + claimed.sum(), 1)),
        "accuracy": float((true == said).mean()),
    }
