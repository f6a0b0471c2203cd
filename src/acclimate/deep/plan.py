"""What a method asks the trainer to do: stages, each a number of steps, and each step a round of phases."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from acclimate.core.types import Module, Tensor

#: Loss terms by name, each a single number that is already weighted. The trainer descends their sum.
Losses: TypeAlias = dict[str, Tensor]
Schedule = Literal["cosine", "inverse", "constant"]


@dataclass(frozen=True)
class Phase:
    """One update of some modules. A phase that returns no terms is skipped for that step."""

    losses: Callable[[Any], Losses]
    updates: Sequence[Module]
    repeats: int = 1
    #: A multiple of the stage's learning rate.
    rate: float = 1.0


@dataclass(frozen=True)
class Stage:
    """Steps with an optimiser of their own. Whatever a stage must remember belongs in a buffer, to be resumed."""

    name: str
    steps: int
    phases: Sequence[Phase] = ()
    #: A multiple of the learning rate, and what to use in place of the trainer's momentum and schedule.
    rate: float = 1.0
    momentum: float | None = None
    schedule: Schedule | None = None
    #: Kept in evaluation mode, so that their statistics stay as they are and their dropout is off.
    frozen: Sequence[Module] = ()
    #: From a `Moment` to what the phases are given, in place of the trainer's own batches.
    batches: Callable[["Moment"], Any] | None = None
    #: Called once before the first step, before each epoch, and after each step.
    start: Callable[[], object] | None = None
    before_epoch: Callable[["Moment"], object] | None = None
    after_step: Callable[["Moment"], object] | None = None


@dataclass
class Moment:
    """One step of one stage. All that is random in a step follows from it, so a run can resume anywhere."""

    #: The seed and the stage's number.
    key: tuple[int, int]
    step: int
    steps: int
    #: For a phase to leave values to the later phases of this step.
    kept: dict[str, Any] = field(default_factory=dict)

    @property
    def progress(self) -> float:
        return self.step / self.steps

    @property
    def ramp(self) -> float:
        """Rises from 0 to nearly 1 over the first third of the stage (Ganin and Lempitsky, ICML 2015)."""
        return math.tanh(5 * self.progress)

    @cached_property
    def rng(self) -> np.random.Generator:
        """The same in every process."""
        return np.random.default_rng((*self.key, self.step, 1))


def rate_at(schedule: Schedule, progress: float) -> float:
    """The share of the learning rate in use."""
    if schedule == "cosine":
        return (1 + math.cos(math.pi * progress)) / 2
    return (1 + 10 * progress) ** -0.75 if schedule == "inverse" else 1.0
