"""What a method works with: the run's rows and networks, and one step's batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from acclimate.core.backend import F, nn, torch
from acclimate.core.problem import Problem, at_most, members_of
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.inputs import Inputs
from acclimate.deep.normalisation import adapt_statistics, keeping_statistics, running_statistics
from acclimate.deep.plan import Moment
from acclimate.deep.processes import Processes
from acclimate.deep.sampling import Cycle
from acclimate.deep.trainer import evaluating

#: Outside training, the network takes this many batches' rows at once.
EVALUATED_BATCHES = 8
#: A domain's normalisation statistics are those of this many rows, at most.
STATISTICS_ROWS = 20_000


class Sides(NamedTuple):
    source: Any
    target: Any


class Model(NamedTuple):
    """What predicts: from inputs to features, and from features to logits or standardised values."""

    body: Module
    head: Module


@dataclass(kw_only=True, eq=False)
class Run:
    """Rows go by number: the problem's source rows, then its target rows."""

    problem: Problem
    inputs: Inputs
    #: Each row's number in `inputs`.
    stored: Array
    processes: Processes
    #: The rows that are learned from with their labels, labelled target rows included, and their weights.
    source_rows: Array
    weight: Array
    target_rows: Array
    #: Each row's class or standardised value. It means nothing for a row with no label.
    labels: Tensor
    #: Rows a domain in a batch, steps in one pass over the larger domain, and steps in all.
    batch_size: int
    epoch_steps: int
    steps: int
    in_bfloat16: bool = False
    body: Module = None
    #: The body itself, or one with the same weights and the source's own normalisation statistics.
    source_body: Module = None
    head: Module = None
    #: The number of features.
    width: int = 0
    #: Whether target rows are normalised by the source's running statistics.
    lends_statistics: bool = False
    #: Whether the features lie between -1 and 1.
    is_bounded: bool = False
    #: What the method adds, and what each of its `terms` does.
    parts: Module = None
    term_parts: Module = None
    #: Each side's batch is one from each of its cycles, in order.
    cycles: Sides = field(init=False)

    def __post_init__(self) -> None:
        source = Cycle(self.source_rows, self.batch_size, 0, self.weight)
        self.cycles = Sides([source], [Cycle(self.target_rows, self.batch_size, 1)])

    @property
    def device(self) -> Any:
        return self.processes.device

    @property
    def n_outputs(self) -> int:
        return max(self.problem.n_classes, 1)

    @property
    def modules(self) -> list[Module]:
        return [self.body, self.source_body, self.head, self.parts, self.term_parts]

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The least and the greatest input, from a sample."""
        values = self.take(self.sample(np.arange(len(self.stored)), 4 * self.batch_size))
        return float(values.min()), max(float(values.max()), float(values.min()) + 1e-6)

    def sample(self, rows: Array, count: int) -> Array:
        return rows[at_most(count, len(rows), self.problem.rng())]

    def tensor(self, values: Any) -> Tensor:
        """On the run's device, with real numbers as float32."""
        values = np.asarray(values)
        return torch.tensor(values.astype(np.float32) if values.dtype.kind == "f" else values, device=self.device)

    def take(self, rows: Array) -> Tensor:
        return self.inputs.take(self.stored[rows]).to(self.device)

    def through(self, network: Module, x: Tensor | Array) -> Tensor:
        """A large network's outputs for inputs, or for rows by number: in mixed precision, and shared out."""
        take: Callable[[slice], Tensor] = (
            (lambda part: self.take(x[part])) if isinstance(x, np.ndarray) else x.__getitem__
        )
        if not self.in_bfloat16:
            return self.processes.spread(network, len(x), take)
        with torch.autocast(self.device.type, torch.bfloat16):
            return self.processes.spread(network, len(x), take)

    def blocks(self, rows: Array) -> list[Array]:
        return np.array_split(rows, -(-len(rows) // (EVALUATED_BATCHES * self.batch_size)))

    def evaluate(self, rows: Array, *networks: Module) -> Tensor:
        """The rows through these networks in turn, as at prediction."""
        network = nn.Sequential(*networks)
        with evaluating(network):
            return torch.cat([self.through(network, block) for block in self.blocks(rows)])

    def take_statistics(self, network: Module, rows: Array, share: float = 1.0) -> None:
        """Move the network's normalisation statistics, by `share`, to those of these rows."""
        blocks = self.blocks(self.sample(rows, STATISTICS_ROWS))
        adapt_statistics(network, lambda: map(self.take, blocks), share)

    def normalised_apart(self, x: Tensor | Array, domains: Array) -> Tensor:
        """The features, with each domain normalised alone. The source is domain 0, and a lone row joins the largest."""
        counts = np.bincount(domains)
        domains = np.where(counts[domains] > 1, domains, counts.argmax())
        features = [
            self.through(self.body if domain else self.source_body, x[rows])
            for domain, rows in enumerate(members_of(domains))
            if len(rows)
        ]
        return torch.cat(features)[np.argsort(np.argsort(domains, kind="stable"))]

    def batch(self, moment: Moment, cycles: Sides | None = None) -> "Batch":
        return Batch(self, moment, Sides(*(_drawn(side, moment) for side in cycles or self.cycles)))

    def source_batch(self, moment: Moment) -> "Batch":
        """A batch with no target rows, which would otherwise reach the normalisation layers."""
        return self.batch(moment, Sides(self.cycles.source, []))

    def label_loss(self, outputs: Tensor, y: Tensor, reduction: str = "mean") -> Tensor:
        """Cross-entropy, or squared error."""
        if self.problem.is_regression:
            return F.mse_loss(outputs[:, 0], y, reduction=reduction)
        return F.cross_entropy(outputs, y, reduction=reduction)


def _drawn(cycles: Sequence[Cycle], moment: Moment) -> Array:
    if len(cycles) == 1:
        return cycles[0].at(moment)
    return np.concatenate([np.zeros(0, dtype=np.intp), *(cycle.at(moment) for cycle in cycles)])


@dataclass(eq=False)
class Batch:
    """One phase's rows. Each value is worked out when first asked for."""

    run: Run
    moment: Moment
    rows: Sides

    @property
    def ramp(self) -> float:
        return self.moment.ramp

    @property
    def rng(self) -> np.random.Generator:
        return self.moment.rng

    def split(self, joined: Tensor) -> Sides:
        return Sides(*joined.split([len(self.rows.source), len(self.rows.target)]))

    @cached_property
    def y(self) -> Tensor:
        return self.run.labels[torch.from_numpy(self.rows.source)]

    @cached_property
    def all_inputs(self) -> Tensor:
        return self.run.take(np.concatenate(self.rows))

    @cached_property
    def all_features(self) -> Tensor:
        """From `all_inputs` if those were asked for or replaced. Otherwise each process reads only its share."""
        run, rows = self.run, np.concatenate(self.rows)
        x = vars(self).get("all_inputs", rows)
        if run.lends_statistics and len(self.rows.source) and len(self.rows.target):
            source = run.through(run.body, x[: len(self.rows.source)])
            with running_statistics(run.body):
                return torch.cat([source, run.through(run.body, x[len(source) :])])
        if run.source_body is run.body or not len(self.rows.target):
            return run.through(run.body, x)
        if not len(run.problem.labelled):
            count = len(self.rows.source)
            return torch.cat([run.through(run.source_body, x[:count]), run.through(run.body, x[count:])])
        # Labelled target rows are drawn with the source's, but are normalised with their own domain.
        return run.normalised_apart(x, (rows >= len(run.problem.y)).astype(np.intp))

    @cached_property
    def all_outputs(self) -> Tensor:
        return self.run.head(self.all_features)

    @cached_property
    def inputs(self) -> Sides:
        return self.split(self.all_inputs)

    @cached_property
    def features(self) -> Sides:
        return self.split(self.all_features)

    @cached_property
    def outputs(self) -> Sides:
        return self.split(self.all_outputs)

    @property
    def bounded_features(self) -> Sides:
        return self.features if self.run.is_bounded else self.split(self.all_features.tanh())

    def fixed_features(self) -> Tensor:
        """Both domains' features with no gradient, worked out once for all the phases of this step that ask."""
        if "features" not in self.moment.kept:
            with torch.no_grad(), keeping_statistics(self.run.body, self.run.source_body):
                self.moment.kept["features"] = self.all_features
        return self.moment.kept["features"]


def holder(parts: Mapping[str, Any]) -> Module:
    """Modules, parameters and plain tensors as the attributes of one module. The last are state that is not learned."""
    module = nn.Module()
    for name, part in parts.items():
        if isinstance(part, nn.Module | nn.Parameter):
            setattr(module, name, part)
        else:
            module.register_buffer(name, part)
    return module
