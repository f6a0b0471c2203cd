"""What the open-set methods share: a first guess at the unknown rows, and a second output that says "unknown"."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from acclimate.core.backend import torch
from acclimate.core.checks import check_number, is_torch_data
from acclimate.core.problem import Solution
from acclimate.core.steps import Step
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.base import DeepAdapter
from acclimate.deep.estimator import taken_over
from acclimate.deep.geometry import compared_parts, given_space, placed, with_every_class
from acclimate.deep.inputs import by_blocks
from acclimate.deep.plan import Losses, Stage
from acclimate.deep.recipe import Statistics
from acclimate.deep.run import Batch, Run
from acclimate.estimator import Prepared, settings
from acclimate.shallow.open_set import OpenSet, OpenSolution
from acclimate.shallow.unknown_rows import KnownClasses

#: Where the inputs' distances mean little, this share of the steps first trains features to compare.
SOURCE_STEPS = 0.5


@settings
class OpenSetAdapter(OpenSet, DeepAdapter):
    """A method for a target with classes that the source lacks. It gives `_open_losses`, `_guided` and `_unknown`.

    A network trained on the known classes discards what sets the others apart, and an adversary then firms up its first
    mistakes. So training is guided by a guess from where the rows lie before that: see `KnownClasses.unknown_rows`.

    unknown
        What `predict` answers where `unknown_probability` is above one half. None always answers with a known class.
    guidance
        The weight of the guess. At 0 the method is its paper's.
    """

    saved_attributes: ClassVar[tuple[str, ...]] = (*DeepAdapter.saved_attributes, "unknown_step_")
    #: Whether the target is taken to have every class of the source.
    _has_all_classes: ClassVar[bool] = True
    _uses_target_domains = True

    statistics: Statistics = "source"
    unknown: Any = "unknown"
    guidance: float = 1.0

    def _open_losses(self, batch: Batch, parts: Module) -> Losses:
        raise NotImplementedError

    def _guided(self, batch: Batch, is_unknown: Tensor) -> Tensor:
        """The loss of the target's outputs against the guess."""
        raise NotImplementedError

    def _unknown(self, run: Run, features: Tensor) -> Step:
        """From features like these to the probability of no known class."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("guidance", self.guidance, low=0, high=1e30)

    def _parts(self, run: Run) -> dict[str, Any]:
        return {"guessed_unknown": torch.zeros(len(run.labels), dtype=torch.bool)}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        losses = self._open_losses(batch, parts)
        if self.guidance:
            is_unknown = parts.guessed_unknown[torch.from_numpy(batch.rows.target)]
            losses["guess"] = self.guidance * self._guided(batch, is_unknown)
        return losses

    def _stages(self, run: Run) -> list[Stage]:
        stages = super()._stages(run)
        if not self.guidance:
            return stages
        space = given_space(run)
        first = [self._source_stage(run, SOURCE_STEPS)] if space is None else []
        return [*first, replace(stages[0], start=lambda: self._guess(run, run.body if space is None else space))]

    def _guess(self, run: Run, space: Module) -> None:
        rng, y = run.problem.rng(), run.labels[run.source_rows].cpu().numpy()
        chosen, parts = with_every_class(run, y), compared_parts(run, run.target_rows)
        X = placed(run, run.source_rows[chosen], space)
        origin = np.concatenate([X, placed(run, parts[0], space)]).mean(axis=0)
        known = KnownClasses(X, y[chosen], run.weight[chosen], origin)
        for rows in parts:
            guess = known.unknown_rows(placed(run, rows, space), rng, all_present=self._has_all_classes)
            run.parts.guessed_unknown[rows] = run.tensor(guess)
        run.parts.guessed_unknown[run.source_rows] = False

    def _finish(self, run: Run) -> None:
        if run.problem.target_domains is not None:
            self.note("The targets were pooled: this method treats them as one.")

    def _solution(self, run: Run) -> Solution:
        solution = super()._solution(run)
        assert solution.features
        unknown = self._unknown(run, run.evaluate(run.sample(run.target_rows, 8), run.body))
        return OpenSolution(**vars(solution), unknown=solution.features[1].then(unknown))

    def _adopt(self, prepared: Prepared, solution: Solution) -> None:
        if isinstance(solution, OpenSolution):
            solution = replace(solution, unknown=taken_over(prepared.encoder, solution.unknown)[1])
        super()._adopt(prepared, solution)

    def unknown_probability(self, X: Any) -> Array:
        return by_blocks(self.unknown_probability, X) if is_torch_data(X) else super().unknown_probability(X)
