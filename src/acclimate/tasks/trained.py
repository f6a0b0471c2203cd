"""A task whose model is a network: its training settings, and its weights to and from a state."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from acclimate.core.backend import torch
from acclimate.core.checks import check_number
from acclimate.core.errors import DivergenceError, ModelFileError
from acclimate.core.types import Array, Module
from acclimate.deep.plan import Stage
from acclimate.deep.processes import Processes
from acclimate.deep.trainer import JUDGED_EPOCHS, Trainer, check_checkpoint
from acclimate.estimator import settings
from acclimate.io.saved import OF_THE_MACHINE
from acclimate.tasks.base import TaskEstimator


@settings
class TrainedTask(TaskEstimator):
    """None for a setting stands for the method's own choice."""

    #: A name on the Hugging Face hub, or a folder.
    network: Any = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    checkpoint: Any = None
    device: Any = None

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("epochs", "batch_size"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low=1, whole=True)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, low=0, high=1e30, above=True)
        check_checkpoint(self.checkpoint)

    @contextmanager
    def _seeded(self, seed: int = 0) -> Iterator[Processes]:
        """Build and train networks within this, on its `device`. torch's random state is left as it was."""
        processes = Processes(self.device)
        with processes.own_randomness():
            processes.seed(seed)
            yield processes

    def _train(
        self,
        model: Module,
        stages: Sequence[Stage],
        processes: Processes,
        *,
        seed: int,
        data: Callable[[], Any],
        **options: Any,
    ) -> None:
        """Each phase is given the `Moment`, and `options` go to the `Trainer`.

        `data` gives what is trained on, so that only the same run is resumed.
        """
        options.setdefault("epoch_steps", max(math.ceil(stages[-1].steps / JUDGED_EPOCHS), 1))
        checkpoint = None
        if self.checkpoint is not None:
            given = {name: repr(value) for name, value in self.get_params().items() if name not in OF_THE_MACHINE}
            run = given, seed, [stage.name for stage in stages], weights_of(model), data()
            checkpoint = Path(self.checkpoint) / f"{type(self).__name__}-{joblib.hash(run)}.pt"
        trainer = Trainer(
            model=model, batches=lambda moment: moment, processes=processes, seed=seed, checkpoint=checkpoint, **options
        )
        for name, values in trainer.run(stages).history.items():
            self.history_[name] = np.r_[self.history_.get(name, ()), values]
        if not all(torch.isfinite(values).all() for values in model.parameters() if values.requires_grad):
            raise DivergenceError("Training diverged in its last step. Lower learning_rate or strength.")


def weights_of(model: Module, *, trained_only: bool = False) -> dict[str, Array]:
    """Copies by name. With `trained_only`, no frozen parameter and no buffer: a pretrained network has those."""
    names = {name for name, values in model.named_parameters() if values.requires_grad}
    state = model.state_dict().items()
    return {name: values.cpu().numpy().copy() for name, values in state if name in names or not trained_only}


def set_weights(model: Module, weights: dict[str, Array]) -> Module:
    """The model with those weights in place, ready to predict."""
    try:
        unknown = model.load_state_dict({name: torch.tensor(each) for name, each in weights.items()}, strict=False)[1]
    except RuntimeError as error:
        unknown = [" ".join(str(error).split())[:200]]
    if unknown:
        raise ModelFileError(f"The model's weights do not fit its network ({unknown[0]}).")
    return model.eval()
