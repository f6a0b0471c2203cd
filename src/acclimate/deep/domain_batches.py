"""Batches with rows of several domains, for the methods that compare domains with each other."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acclimate.core.problem import members_of
from acclimate.core.types import Array, Tensor
from acclimate.deep.plan import Moment
from acclimate.deep.run import Batch, Run, Sides
from acclimate.deep.sampling import Cycle

#: A step takes this many domains, or more if they are small, and about this many batches' rows in all.
STEP_DOMAINS, STEP_BATCHES = 8, 4
LABELLED_TARGET = "labelled target rows"


def source_domains(run: Run) -> Array:
    """The domain of each of the run's source rows. Labelled target rows make one more."""
    problem = run.problem
    domains = np.zeros(len(problem.y), dtype=np.intp) if problem.domains is None else problem.domains
    return np.append(domains, np.full(len(run.target_rows), len(problem.domain_names)))[run.source_rows]


@dataclass(frozen=True)
class Draw:
    """One step's rows, domain after domain."""

    run: Run
    rows: Array
    #: The domains' positions in their sampler, their rows here, and how much each counts. The shares sum to 1.
    domains: Array
    sizes: Array
    shares: Tensor

    @cached_property
    def place(self) -> Tensor:
        """Each row's domain, as a position in `domains`."""
        return self.run.tensor(np.repeat(np.arange(len(self.sizes)), self.sizes))

    @property
    def row_shares(self) -> Tensor:
        return (self.shares / self.run.tensor(self.sizes))[self.place]

    def split(self, values: Tensor) -> list[Tensor]:
        return list(values.split(self.sizes.tolist()))

    def means(self, values: Tensor) -> Tensor:
        """Each domain's mean of a value a row."""
        return values.new_zeros(len(self.sizes)).index_add(0, self.place, values) / self.run.tensor(self.sizes)


class DomainSampler:
    """Draws as many rows from each domain, whatever its size. Many domains take turns, so a step's cost is bounded.

    A domain too small to fill its part gives the rows that it has, and counts for that much less. Weights decide which
    of a domain's rows are drawn, and their mean scales the domain's share.
    """

    def __init__(
        self, run: Run, rows: Array, domains: Array, weight: Array | None = None, *, is_target: bool = False
    ) -> None:
        weight = np.ones(len(rows)) if weight is None else weight
        self.run, (self.numbers, places) = run, np.unique(domains, return_inverse=True)
        members, counts = members_of(places), np.bincount(places)
        side, at_once = int(is_target), min(len(counts), STEP_DOMAINS)
        # Targets share one batch, as a lone target would have, for as long as that leaves each of them half of it.
        size = max(2, run.batch_size // min(at_once, 2) if is_target else STEP_BATCHES * run.batch_size // at_once)
        size = min(size, run.batch_size)
        # Batch normalisation needs two rows.
        self.sizes = np.minimum(counts, size) if len(rows) > 1 else np.array([2])
        shares = self.sizes * np.bincount(places, weight) / counts
        self.shares = shares / shares.sum()
        #: Each row's domain, as a position in `numbers`, and its part in the mean over the domains.
        self.places, self.row_shares = places, weight * (self.shares / np.bincount(places, weight))[places]
        self._rows = [rows[own] for own in members]
        # A domain that fits in its part as it is needs no shuffling, which saves much where there are thousands.
        self._cycles = {
            place: Cycle(rows[own], int(self.sizes[place]), 4 + 2 * place + side, weight[own])
            for place, own in enumerate(members)
            if self.sizes[place] != len(own) or np.ptp(weight[own])
        }
        at_once = max(STEP_DOMAINS, math.ceil(run.batch_size / self.sizes.mean()))
        self._turns = Cycle(np.arange(len(counts)), at_once, 2 + side) if at_once < len(counts) else None

    def __len__(self) -> int:
        return len(self.numbers)

    def at(self, moment: Moment) -> Draw:
        domains = np.arange(len(self)) if self._turns is None else np.unique(self._turns.at(moment))
        parts = [
            self._cycles[place].at(moment) if place in self._cycles else self._rows[place] for place in domains.tolist()
        ]
        rows, shares = np.concatenate(parts), self.shares[domains]
        return Draw(self.run, rows, domains, self.sizes[domains], self.run.tensor(shares / shares.sum()))

    def by_name(self, values: Tensor) -> dict[str, float]:
        """A value for each source domain, under its name."""
        names = (*self.run.problem.domain_names, LABELLED_TARGET)
        return {names[number]: value for number, value in zip(self.numbers, values.tolist(), strict=True)}

    def source_batch(self, moment: Moment) -> Batch:
        """A batch whose source rows are this step's draw, which `drawn` then gives."""
        draw = moment.kept["draw"] = moment.kept.get("draw") or self.at(moment)
        return Batch(self.run, moment, Sides(draw.rows, self.run.cycles.target[0].at(moment)))


def source_sampler(run: Run) -> DomainSampler:
    return DomainSampler(run, run.source_rows, source_domains(run), run.weight)


def drawn(batch: Batch) -> Draw:
    return batch.moment.kept["draw"]


def domain_risks(batch: Batch, outputs: Tensor) -> Tensor:
    """Each drawn domain's mean loss on its labels."""
    return drawn(batch).means(batch.run.label_loss(outputs, batch.y, reduction="none"))
