"""The training settings that all deep methods share, and the run and the trainer that follow from them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

import joblib
import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import InputError
from acclimate.core.problem import Problem
from acclimate.core.types import Array, Module
from acclimate.deep.estimator import NetworkEstimator, StoredProblem
from acclimate.deep.inputs import MatrixInputs
from acclimate.deep.optimizer import Algorithm
from acclimate.deep.plan import Schedule, Stage
from acclimate.deep.processes import Processes
from acclimate.deep.run import Run
from acclimate.deep.trainer import Trainer, check_checkpoint
from acclimate.estimator import settings
from acclimate.io.saved import OF_THE_MACHINE
from acclimate.shallow.folds import source_folds

Selector = Literal["last", "source", "infomax", "nuclear_norm", "snd"]
Precision = Literal["auto", "float32", "bfloat16"]
Statistics = Literal["own", "pooled", "source"]

#: By default: passes over the larger domain, within these numbers of steps unless that leaves too few passes.
EPOCHS, FEWEST_STEPS, MOST_STEPS, FEWEST_EPOCHS = 20, 500, 3000, 3
FEWEST_TUNING_STEPS = 100
BATCH_SIZE, TUNING_BATCH_SIZE = 64, 16
#: Adam's usual 0.9 lets a network and its adversary chase each other in circles.
MOMENTA = {"adam": 0.5, "sgd": 0.9}
#: A pretrained encoder's share of the learning rate.
TUNING_RATE = 0.01
JUDGED_ROWS, HELD_OUT_FOLDS = 2000, 10


@settings
class Recipe(NetworkEstimator):
    """docs/deep.md describes the settings."""

    saved_attributes: ClassVar[tuple[str, ...]] = (*NetworkEstimator.saved_attributes, "history_", "epoch_")

    statistics: Statistics = "own"
    epochs: int | None = None
    width: int = 256
    batch_size: int | None = None
    learning_rate: float = 1e-3
    optimizer: Algorithm = "adam"
    momentum: float | None = None
    weight_decay: float = 0.01
    schedule: Schedule = "cosine"
    select: Selector = "last"
    checkpoint: Any = None
    device: Any = None
    precision: Precision = "auto"

    def _check_settings(self) -> None:
        check_number("width", self.width, low=1, high=2**16, whole=True)
        check_number("learning_rate", self.learning_rate, low=0, high=1e30, above=True)
        if self.momentum is not None:
            check_number("momentum", self.momentum, low=0, high=0.999, above=self.optimizer == "sgd")
        check_number("weight_decay", self.weight_decay, low=0, high=1e30)
        for name, least in (("epochs", 1), ("batch_size", 2)):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low=least, whole=True)
        kinds = {"optimizer": Algorithm, "schedule": Schedule, "select": Selector, "precision": Precision}
        for name, kind in (kinds | {"statistics": Statistics}).items():
            check_choice(name, getattr(self, name), get_args(kind))
        check_checkpoint(self.checkpoint)

    def _check_selector(self, problem: Problem) -> None:
        if self.select not in ("last", "source") and (problem.is_regression or problem.X_target.shape[0] < 2):
            raise InputError(f"select={self.select!r} judges predicted classes on the target. Use 'source' or 'last'.")

    @property
    def _batch_size(self) -> int:
        return self.batch_size or (TUNING_BATCH_SIZE if self.fine_tune else BATCH_SIZE)

    def _new_run(self, problem: Problem, processes: Processes) -> tuple[Run, Array]:
        self._check_selector(problem)
        rows, target_rows = len(problem.y), problem.X_target.shape[0]
        numbers = np.arange(rows + target_rows)
        known, y, weight = replace(problem, X=numbers[:rows], X_target=numbers[rows:]).training_set()
        labels = np.zeros(len(numbers), dtype=np.float32 if problem.is_regression else np.int64)
        centre, spread = label_scale(problem) if problem.is_regression else (0, 1)
        labels[known] = (y - centre) / spread
        held = np.zeros(len(known), dtype=bool)
        if self.select == "source":
            held[:rows] = source_folds(problem, HELD_OUT_FOLDS) == 0

        larger = max(rows, target_rows if self._assumes_shift() else 0)
        size = min(self._batch_size, max(larger, 2))
        epoch_steps = -(-larger // size)
        usual = FEWEST_TUNING_STEPS if self.fine_tune else min(max(EPOCHS * epoch_steps, FEWEST_STEPS), MOST_STEPS)
        is_stored = isinstance(problem, StoredProblem)
        run = Run(
            problem=problem,
            inputs=problem.inputs if isinstance(problem, StoredProblem) else MatrixInputs(problem),
            stored=np.concatenate([problem.X, problem.X_target])[:, 0].astype(np.intp) if is_stored else numbers,
            processes=processes,
            source_rows=known[~held],
            weight=weight[~held],
            target_rows=numbers[rows:],
            labels=torch.tensor(labels, device=processes.device),
            batch_size=size,
            epoch_steps=epoch_steps,
            steps=epoch_steps * (self.epochs or max(FEWEST_EPOCHS, -(-usual // epoch_steps))),
        )
        return run, known[held]

    def _follow(self, run: Run, stages: Sequence[Stage], judge: Callable[[], float]) -> None:
        model = nn.ModuleList(run.modules)
        record = Trainer(
            model=model,
            batches=run.batch,
            processes=run.processes,
            epoch_steps=run.epoch_steps,
            seed=run.problem.seed,
            learning_rate=self.learning_rate,
            algorithm=self.optimizer,
            momentum=MOMENTA[self.optimizer] if self.momentum is None else self.momentum,
            weight_decay=self.weight_decay,
            schedule=self.schedule,
            rates={layer: TUNING_RATE for layer in model.modules() if self.fine_tune and hasattr(layer, "tuned")},
            judge=None if self.select == "last" else judge,
            checkpoint=None if self.checkpoint is None else Path(self.checkpoint) / self._run_name(run, model),
        ).run(stages)
        self.history_ = {name: np.array(values) for name, values in record.history.items()}
        self.epoch_ = record.best_epoch

    def _run_name(self, run: Run, model: Module) -> str:
        """Other settings, rows or starting weights make another run, so that one folder can serve them all."""
        given = {name: _in_full(value) for name, value in self.get_params().items() if name not in OF_THE_MACHINE}
        weights = [values.cpu().numpy() for values in model.state_dict().values()]
        rows = run.inputs.digest(), run.stored, run.labels.cpu().numpy(), run.weight, run.source_rows
        domains = run.problem.domains, run.problem.target_domains, run.problem.index, run.problem.target_index
        return f"{type(self).__name__}-{joblib.hash((given, weights, rows, domains, run.problem.seed))}.pt"


def label_scale(problem: Problem) -> tuple[float, float]:
    return float(problem.y.mean()), float(problem.y.std()) or 1.0


def _in_full(value: Any) -> Any:
    """A setting as text that is the same in every process, and that leaves nothing out."""
    if isinstance(value, list | tuple):
        return list(map(_in_full, value))
    if isinstance(value, Recipe):
        return type(value).__name__, _in_full(list(value.get_params().items()))
    return getattr(value, "__qualname__", None) or repr(value)
