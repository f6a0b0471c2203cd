"""Which domains are learned from and which are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import TypeAlias

from acclimate.bench.entries import Protocol
from acclimate.core.errors import InputError, listed
from acclimate.datasets.domain_set import DomainSet

#: A source and a target. An empty side, or None, stands for any.
Pair: TypeAlias = tuple[str | None, str | None]


@dataclass(frozen=True)
class Case:
    protocol: Protocol
    sources: tuple[str, ...]
    target: str

    @property
    def title(self) -> str:
        sources = " + ".join(self.sources) if len(self.sources) < 3 else f"{len(self.sources)} sources"
        return f"{sources} to {self.target}"


def chosen_pairs(data: DomainSet, wanted: Sequence[Pair]) -> list[tuple[str, str]]:
    usual = list(data.pairs) or list(permutations(data.domains, 2))
    chosen = []
    for pair in wanted or [(None, None)]:
        if isinstance(pair, str) or len(pair) != 2:
            raise InputError(f"A pair is a source and a target, not {pair!r}.")
        source, target = (_domain_named(data, name) if name else None for name in pair)
        if source and source == target:
            raise InputError(f"{source!r} cannot be its own target: it would be scored on rows that it learned from.")
        matching = [(one, other) for one, other in usual if source in (None, one) and target in (None, other)]
        if not (matching := [(source, target)] if source and target else matching):
            raise InputError(f"None of this data set's own pairs has {source or target!r} there. Name both sides.")
        chosen += matching
    return list(dict.fromkeys(chosen))


def cases_of(protocol: Protocol, pairs: Sequence[tuple[str, str]]) -> list[Case]:
    """Beyond "pairs", a target has all the sources that it is paired with: by default, every other domain."""
    if protocol == "pairs":
        return [Case(protocol, (source,), target) for source, target in pairs]
    sources: dict[str, list[str]] = {}
    for source, target in pairs:
        sources.setdefault(target, []).append(source)
    return [Case(protocol, tuple(sorted(sources[target])), target) for target in sorted(sources)]


def _domain_named(data: DomainSet, name: str) -> str:
    alike = [own for own in data.domains if own.casefold() == name.casefold()]
    if name not in data.domains and len(alike) != 1:
        raise InputError(f"There is no domain {name!r}. The domains are {listed(list(data.domains), 30)}.")
    return name if name in data.domains else alike[0]
