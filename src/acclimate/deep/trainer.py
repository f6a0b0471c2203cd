"""The one training loop. It knows nothing of domains: it runs stages of named loss terms."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acclimate.core.backend import torch
from acclimate.core.errors import DivergenceError, InputError
from acclimate.core.progress import announce
from acclimate.core.types import Module, Tensor
from acclimate.deep.optimizer import Algorithm, Optimizer
from acclimate.deep.plan import Losses, Moment, Phase, Schedule, Stage, rate_at
from acclimate.deep.processes import Processes, norm_layers
from acclimate.io.atomic import replacing

#: A term this large has diverged. Stopping here names it, before NaN has spread to all the others.
DIVERGED = 1e12
#: The epochs of the last stage that are judged, at most.
JUDGED_EPOCHS = 10
#: Writing checkpoints takes no more than about one part in this many of the time.
WRITING_SHARE = 20


@dataclass
class Record:
    """How far a run has come. With the weights and the optimiser's state, it is the whole checkpoint."""

    stage: int = 0
    step: int = 0
    #: Each term's mean in each epoch that had it.
    history: dict[str, list[float]] = field(default_factory=dict)
    best_score: float = -math.inf
    best_epoch: int | None = None
    best_weights: dict[str, Any] | None = None


@dataclass(kw_only=True)
class Trainer:
    """Trains `model`, which must hold every parameter and buffer that the stages use."""

    model: Module
    batches: Callable[[Moment], Any]
    processes: Processes
    epoch_steps: int
    seed: int
    learning_rate: float
    algorithm: Algorithm = "adam"
    momentum: float = 0.9
    weight_decay: float = 0.0
    schedule: Schedule = "cosine"
    #: Multiples of the learning rate for some of the modules.
    rates: Mapping[Module, float] = field(default_factory=dict)
    #: Scores the model as it stands, higher being better. The last stage then ends on its best epoch.
    judge: Callable[[], float] | None = None
    #: The file to keep the run in, and to resume it from.
    checkpoint: Path | None = None

    def run(self, stages: Sequence[Stage]) -> Record:
        self._names = {parameter: name for name, parameter in self.model.named_parameters() if parameter.requires_grad}
        self._next_write = 0.0
        self._latest: dict[str, float] = {}
        record, state = self._resumed()
        momenta = {layer: layer.momentum for layer in norm_layers(self.model) if layer.track_running_stats}
        self._new_layers = {layer: momentum for layer, momentum in momenta.items() if momentum}
        last = max((number for number, stage in enumerate(stages) if stage.steps), default=None)
        while record.stage < len(stages):
            self._run_stage(stages[record.stage], record, state, judged=record.stage == last)
            record.stage, record.step, state = record.stage + 1, 0, {}
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        self._write(record, {})
        self.model.eval()
        return record

    def _run_stage(self, stage: Stage, record: Record, state: dict[str, Any], *, judged: bool) -> None:
        rates = {self._names.get(p, ""): rate for module, rate in self.rates.items() for p in module.parameters()}
        momentum = self.momentum if stage.momentum is None else stage.momentum
        parameters = {name: parameter for parameter, name in self._names.items()}
        optimizer = Optimizer(parameters, self.algorithm, momentum, self.weight_decay, rates, state)
        self.model.train()
        for module in stage.frozen:
            module.eval()
        if stage.start and not record.step:
            self.processes.seed(self.seed, record.stage)
            stage.start()
        phases = [(phase, self._updated_by(phase)) for phase in stage.phases for _ in range(phase.repeats)]
        epochs = math.ceil(stage.steps / self.epoch_steps)
        for epoch in range(math.ceil(record.step / self.epoch_steps), epochs):
            self._run_epoch(stage, phases, optimizer, record)
            if judged and self.judge and (epochs - 1 - epoch) % math.ceil(epochs / JUDGED_EPOCHS) == 0:
                self._keep_if_best(self.judge(), epoch + 1, record)
            if time.monotonic() >= self._next_write:
                self._write(record, optimizer.state)
        if record.best_weights:
            self.model.load_state_dict(record.best_weights)
            record.best_weights = None

    def _updated_by(self, phase: Phase) -> dict[str, Any]:
        parameters = (parameter for module in phase.updates for parameter in module.parameters())
        return {self._names[parameter]: parameter for parameter in parameters if parameter.requires_grad}

    def _run_epoch(
        self, stage: Stage, phases: list[tuple[Phase, dict[str, Any]]], optimizer: Optimizer, record: Record
    ) -> None:
        self.processes.seed(self.seed, record.stage, record.step, 2)
        batches, seen = stage.batches or self.batches, defaultdict(list)
        for step in range(record.step, min(record.step + self.epoch_steps, stage.steps)):
            announce(stage.name, step, stage.steps)
            moment = Moment((self.seed, record.stage), step, stage.steps)
            if stage.before_epoch and step == record.step:
                stage.before_epoch(moment)
            rate = self.learning_rate * stage.rate * rate_at(stage.schedule or self.schedule, moment.progress)
            self._hasten_statistics()
            for phase, parameters in phases:
                if losses := phase.losses(batches(moment)):
                    for name, value in self._descend(losses, parameters, optimizer, rate * phase.rate, moment).items():
                        seen[name].append(value)
            if stage.after_step:
                stage.after_step(moment)
        record.step = step + 1
        for name, values in seen.items():
            record.history.setdefault(name, []).append(sum(values) / len(values))

    def _hasten_statistics(self) -> None:
        """A new layer's running statistics begin as a plain mean, or their arbitrary start would spoil a short run."""
        for layer, momentum in list(self._new_layers.items()):
            layer.momentum = max(momentum, 1 / (int(layer.num_batches_tracked) + 1))
            if layer.momentum == momentum:
                del self._new_layers[layer]

    def _descend(
        self, losses: Losses, parameters: dict[str, Any], optimizer: Optimizer, rate: float, moment: Moment
    ) -> dict[str, float]:
        terms = torch.stack(list(losses.values()))
        values = dict(zip(losses, terms.tolist(), strict=True))
        if failed := [name for name, value in values.items() if not abs(value) < DIVERGED]:
            name = max(failed, key=lambda name: abs(self._latest.get(name, 0.0)))
            before = f" from {self._latest[name]:.3g}" if name in self._latest else ""
            raise DivergenceError(
                f"Training diverged at step {moment.step + 1:,}: the term {name!r} went{before} to {values[name]:.3g}. "
                "Lower learning_rate or strength."
            )
        self._latest |= values
        if terms.requires_grad and parameters:
            found = torch.autograd.grad(terms.sum(), list(parameters.values()), allow_unused=True)
            if used := {name: each for name, each in zip(parameters, found, strict=True) if each is not None}:
                optimizer.step(list(used), self.processes.averaged(list(used.values())), rate)
        return values

    def _keep_if_best(self, score: float, epoch: int, record: Record) -> None:
        if score >= record.best_score:
            record.best_score, record.best_epoch, record.best_weights = score, epoch, deepcopy(self.model.state_dict())

    def _write(self, record: Record, state: dict[str, Any]) -> None:
        if self.checkpoint is None or self.processes.rank:
            return
        started = time.monotonic()
        self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.checkpoint) as scratch, scratch.open("wb") as file:
            torch.save({"record": vars(record), "model": self.model.state_dict(), "optimizer": state}, file)
        self._next_write = started + WRITING_SHARE * (time.monotonic() - started)

    def _resumed(self) -> tuple[Record, dict[str, Any]]:
        if self.checkpoint is None or not self.processes.from_first(self.checkpoint.exists()):
            return Record(), {}
        try:
            saved = torch.load(self.checkpoint, self.processes.device, weights_only=True)
            self.model.load_state_dict(saved["model"])
            return Record(**saved["record"]), saved["optimizer"]
        except Exception as error:  # torch reports a damaged file with errors of many types.
            raise InputError(f"The checkpoint {self.checkpoint} cannot be read. Remove it to start again.") from error


def check_checkpoint(folder: Any) -> None:
    if folder is not None and (not isinstance(folder, str | os.PathLike) or Path(folder).is_file()):
        raise InputError(f"checkpoint must be a folder, not {folder!r}.")


def check_last_step(outputs: Tensor) -> None:
    """No loss is worked out after the last update, so the trained network's outputs are checked instead."""
    if not torch.isfinite(outputs).all():
        raise DivergenceError("Training diverged in its last step. Lower learning_rate or strength.")


@contextmanager
def evaluating(network: Module) -> Iterator[None]:
    """Evaluation mode with no gradients. Each layer then returns to the mode that it had."""
    modes = {layer: layer.training for layer in network.modules()}
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode
