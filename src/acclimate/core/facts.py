"""What a method declares about itself. The method list, its docs table and the contract test derive from this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from acclimate.core.types import Task

Setting = Literal[
    "unsupervised",
    "few target labels",
    "noisy labels",
    "partial",
    "open set",
    "several sources",
    "several targets",
    "generalisation",
    "source-free",
    "test time",
    "stream",
    "continuous",
    "gradual",
]
Shift = Literal["none", "covariate", "label", "feature", "conditional", "any"]


@dataclass(frozen=True, kw_only=True)
class Facts:
    summary: str
    #: Authors, venue and year, or None for a design of our own.
    paper: str | None
    #: The kind of shift that the method assumes.
    shift: Shift
    setting: Setting = "unsupervised"
    #: Or one of the tasks of `acclimate.tasks`.
    tasks: tuple[Task | Any, ...] = ("classification", "regression")
    #: Values worth trying for each setting.
    search: Mapping[str, Sequence[object]] = field(default_factory=dict)
    #: If False, sparse or very wide input is cut to its principal components first.
    handles_sparse: bool = False
    #: If True, the source and the target may have different columns.
    heterogeneous: bool = False
