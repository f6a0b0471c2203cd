"""How much work a fit may do."""

import math
import time
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from acclimate.core.checks import check_choice, check_number

Level = Literal["quick", "normal", "thorough"]


@dataclass
class Effort:
    """The clock runs from when this is made. A budget only ever cuts work whose absence is safe."""

    level: Level = "normal"
    seconds: float = math.inf
    #: What the budget cut, for the user.
    cut: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, level: Any, seconds: Any) -> "Effort":
        check_choice("effort", level, get_args(Level))
        if seconds is not None:
            check_number("time_budget", seconds, low=0, above=True)
        return cls(level, seconds or math.inf)

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    def allows(self, work: str, seconds: float = 0.0, *, from_level: Level = "quick") -> bool:
        """Whether to start some work that should take about this long."""
        if get_args(Level).index(self.level) < get_args(Level).index(from_level):
            return False
        if self.left <= seconds and work not in self.cut:
            self.cut.append(work)
        return self.left > seconds

    def notes(self) -> list[str]:
        cut = f"To keep to the time budget, these were left out: {'; '.join(self.cut)}."
        over = (
            f"The fit took {self.spent:,.0f} seconds, over its budget of {self.seconds:g}. Encoding the rows, "
            "an unadapted model, the diagnosis and the estimate are never left out."
        )
        return [cut] * bool(self.cut) + [over] * (self.left < -1)
