"""For the methods that treat the labelled target rows apart from the source's."""

from acclimate.core.types import Array
from acclimate.deep.run import Run
from acclimate.deep.sampling import Cycle


def source_side(run: Run) -> tuple[Array, Array]:
    """The rows to learn from that are of the source, and their weights."""
    is_source = run.source_rows < len(run.problem.y)
    return run.source_rows[is_source], run.weight[is_source]


def source_cycle(run: Run, size: int) -> Cycle:
    rows, weight = source_side(run)
    return Cycle(rows, size, 0, weight)


def labelled_target_cycle(run: Run, size: int) -> Cycle:
    return Cycle(run.target_rows[run.problem.labelled], size, 2)
