"""Relation extraction across CrossRE's domains, on pairs from target sentences that no model saw.

python benchmarks/task_relations.py DATA --results relations.jsonl --seeds 0 1

DATA/relations-crossre holds a CSV file a domain. --domains may also name ai, music and science.
"""

from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
from runs import header, parser, row, scored

from acclimate.tasks import RelationAdapter
from acclimate.tasks.language import sharing_frozen_states

DOMAINS = ("literature", "news", "politics")
RUNS = {
    "source only": {"strength": 0},
    "paper": {"reversal": 1, "centring": 0},
    "mild": {"reversal": 0.1, "centring": 0.5},
    "default": {},
}
#: A scanner's mistakes. They leave every offset as it was.
MISREAD = str.maketrans("olOL", "0101")


def thirds(pairs):
    """No sentence is in two of them."""
    third = pd.factorize(pairs.text)[0] % 3
    return [pairs[third == number] for number in range(3)]


def problems(data, domains):
    """By name: the source, the target to fit on, and the held-out target."""
    tables = {
        name: pd.read_csv(data / "relations-crossre" / f"{name}.csv", keep_default_na=False)
        for name in {*DOMAINS, *domains}
    }
    found = {}
    for source, target in permutations(domains, 2):
        *seen, held_out = thirds(tables[target])
        found[f"{source} to {target}"] = tables[source], pd.concat(seen), held_out
    clean, *scanned = thirds(pd.concat([tables["literature"], tables["news"]]))
    scanned = [part.drop(columns=["head", "tail"]).assign(text=part.text.str.translate(MISREAD)) for part in scanned]
    return found, (clean, *scanned)


def macro_f1(labelled, target, held_out, **settings):
    model = RelationAdapter(**settings).fit(labelled, labelled.relation, X_target=target)
    return model.score(held_out, held_out.relation)


def measured(arguments, name, source, target, held_out):
    def mean(key, labelled, **settings):
        run = partial(macro_f1, labelled, target, held_out, **settings)
        return np.mean(
            [scored(arguments.results, (*key, seed), partial(run, random_state=seed))[0] for seed in arguments.seeds],
        )

    best = mean((name.split()[-1], "target-trained"), target, strength=0)
    return *(mean((name, run), source, **settings) for run, settings in RUNS.items()), best


def show(name, figures):
    before, *_, default, best = figures
    row(name, *(f"{100 * figure:.1f}" for figure in figures), f"{(default - before) / (best - before):.0%}")
    return figures


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--domains", nargs="+", default=DOMAINS)
    arguments = options.parse_args()
    real, controlled = problems(arguments.data, arguments.domains)
    header(
        "Source to target",
        "Source only",
        "`reversal=1, centring=0`",
        "`reversal=0.1, centring=0.5`",
        "Default",
        "Target-trained",
        "Gap closed",
    )
    with sharing_frozen_states():
        show("Mean", np.mean([show(name, measured(arguments, name, *parts)) for name, parts in real.items()], axis=0))
        show("clean to scanned", measured(arguments, "clean to scanned", *controlled))
