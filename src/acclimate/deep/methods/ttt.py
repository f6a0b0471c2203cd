"""Test-time training."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from acclimate.core.backend import F, nn, torch
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Array, Tensor
from acclimate.deep.augment import mild_view
from acclimate.deep.base import STRENGTHS
from acclimate.deep.export import as_steps
from acclimate.deep.handover import read_target
from acclimate.deep.networks import mlp
from acclimate.deep.normalisation import running_statistics
from acclimate.deep.plan import Losses, Stage
from acclimate.deep.rebuild import as_module
from acclimate.deep.run import Batch, Run
from acclimate.deep.source_free import SourceFreeAdapter, TargetProblem
from acclimate.estimator import settings

#: The target's share of the learning rate.
RATE = 0.1
#: The share of a row's values that is blanked.
BLANKED = 0.25
#: One row alone is adapted to in this many steps, each on this many changed copies.
LONE_STEPS, LONE_COPIES = 10, 32


def quarter_turns(images: Tensor, turns: Tensor) -> Tensor:
    """Each image turned anticlockwise by its own number of right angles. An oblong one takes only 0 and 2."""
    turned = images.clone()
    for count in turns.unique().tolist():
        turned[turns == count] = images[turns == count].rot90(count, (2, 3))
    return turned


@settings
class TTT(SourceFreeAdapter):
    """Learn a second task that needs no labels along with the first, and go on training the body on it in the target.

    For a convolutional network the task is to tell by how many right angles an image was turned. That teaches nothing
    where images have no upright, and misleads where the shift is itself a turn. For any other it is to fill in blanked
    values, which is not in the paper, and seldom adds to what the target's statistics give. The second head must be
    trained with the source, so `adapt` can start only from another TTT. That head reads the body's last features and
    stays frozen. `strength` multiplies the target's learning rate. It makes 5 passes by default.

    `adapt` is the paper's online form, and `predict_each` its standard one.
    """

    facts = Facts(
        summary="Goes on training a self-supervised task on the target",
        paper="Sun, Wang, Liu, Miller, Efros and Hardt, ICML 2020",
        shift="feature",
        setting="test time",
        search=STRENGTHS,
    )
    _of_the_source: ClassVar[tuple[str, ...]] = ("auxiliary_step_",)
    saved_attributes: ClassVar[tuple[str, ...]] = (*SourceFreeAdapter.saved_attributes, *_of_the_source)
    _usual_target_epochs: ClassVar[int] = 5

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.fine_tune:
            raise InputError("TTT takes no fine_tune: its second task is on the network's own inputs.")

    def _parts(self, run: Run) -> dict[str, Any]:
        if run.inputs.kind == "tokens":
            raise InputError("TTT has no second task for tokens.")
        outputs = 4 if _turns_images(run) else int(np.prod(run.inputs.shape))
        return {"auxiliary": mlp(run.width, self.width, outputs)}

    def _target_parts(self, run: Run) -> dict[str, Any]:
        if not hasattr(self, "auxiliary_step_"):
            raise InputError(
                "TTT needs a second head that was trained with the source. Fit a TTT, or use Tent or SHOT."
            )
        return {"auxiliary": as_module(self.auxiliary_step_, torch.zeros(2, run.width))}

    def _label_losses(self, batch: Batch) -> Losses:
        return super()._label_losses(batch) | _auxiliary_losses(batch)

    def _target_stages(self, run: Run) -> list[Stage]:
        return [self._target_stage(run, _auxiliary_losses, [run.body], RATE, by_batch=False)]

    def _finish(self, run: Run) -> None:
        super()._finish(run)
        if not isinstance(run.problem, TargetProblem):
            self.auxiliary_step_ = as_steps(run.parts.auxiliary, run.evaluate(run.source_rows[:8], run.body))

    def predict_each(self, X: Any) -> Array:
        """Labels or values, each from a copy of the model that has first taken 10 steps on that row alone.

        The model does not change, and a row's answer depends on no other. It is far slower than `predict`.
        """
        self._check_adaptable()
        worker, pieces, encoder = self._worker(), self._starting_pieces(), self.predictor_.encoder
        worker.set_params(statistics="pooled", select="last", batch_size=LONE_COPIES, target_epochs=LONE_STEPS)
        worker.random_state = self.random_state if isinstance(self.random_state, Integral) else 0
        X = read_target(X)[0]
        outputs, rows = self.outputs(X), encoder(X).astype(np.float64)
        for row in np.flatnonzero(~encoder.unreadable(rows)) if self.strength else ():
            outputs[row] = worker._adapted(pieces, rows[[row] * LONE_COPIES]).whole(rows[[row]])[0]
        return self.predictor_.decide(outputs)


def _turns_images(run: Run) -> bool:
    return run.inputs.kind == "pixels" and any(isinstance(layer, nn.Conv2d) for layer in run.body.modules())


def _auxiliary_losses(batch: Batch) -> Losses:
    """Changed rows are normalised as at prediction, so that they neither spoil the statistics nor depend on a batch."""
    run, x = batch.run, batch.all_inputs
    if _turns_images(run):
        turns = run.tensor(batch.rng.choice([0, 1, 2, 3] if x.shape[2] == x.shape[3] else [0, 2], len(x)))
        changed = quarter_turns(mild_view(run, x, batch.rng), turns)
    else:
        is_blank = run.tensor(batch.rng.random(x.shape, dtype=np.float32) < BLANKED)
        changed = x.masked_fill(is_blank, 0)
    with running_statistics(run.body):
        outputs = run.parts.auxiliary(run.through(run.body, changed))
    if _turns_images(run):
        return {"rotation": F.cross_entropy(outputs, turns)}
    errors = F.smooth_l1_loss(outputs, x.flatten(1), reduction="none")
    return {"blanks": (errors * is_blank.flatten(1)).mean() / BLANKED}
