"""Sentiment across Amazon's product domains, on target reviews that no model saw.

python benchmarks/task_text.py DATA --results text.jsonl --only SCL
python benchmarks/task_text.py DATA --results text.jsonl --only AdaptivePretraining --seeds 0

DATA/amazon-reviews-text holds a CSV file a domain, with the columns text and label.
"""

from functools import cache, partial
from itertools import permutations

import numpy as np
import pandas as pd
from runs import header, parser, row, scored

from acclimate.tasks import SCL, AdaptivePretraining
from acclimate.tasks.language import sharing_frozen_states

DOMAINS = ("books", "dvd", "electronics", "kitchen")
HELD_OUT = 600
#: Cut down, so that DistilBERT is trained in minutes on a CPU.
SOURCE_REVIEWS, TARGET_REVIEWS, SMALL = 800, 600, {"layers": 1, "epochs": 1, "max_tokens": 64}


@cache
def reviews(data, domain):
    return pd.read_csv(data / "amazon-reviews-text" / f"{domain}.csv").drop_duplicates("text")


def split(data, source, target):
    """The source, the target to fit on, and the held-out target. A review that is in both domains is not held out."""
    source, target = reviews(data, source), reviews(data, target)
    held_out = target[-HELD_OUT:]
    return source, target[:-HELD_OUT], held_out[~held_out.text.isin(source.text)]


def fitted(method, kind, source, target):
    labelled = target if kind == "target-trained" else source
    return method(strength=int(kind == "adapted")).fit(labelled.text, labelled.label, X_target=target.text)


def accuracy(method, kind, source, target, held_out):
    return fitted(method, kind, source, target).score(held_out.text, held_out.label)


def cells(before, after, best):
    return *(f"{100 * score:.1f}" for score in (before, after, best)), f"{(after - before) / (best - before):.0%}"


def scl_table(arguments):
    """With this few texts nothing in SCL is random, so there are no seeds."""
    header("Source to target", "Source only", "Adapted", "Target-trained", "Gap closed")
    runs = []
    for pair in permutations(DOMAINS, 2):
        parts = split(arguments.data, *pair)
        kinds = ("source only", "adapted", "target-trained")
        runs.append(
            [scored(arguments.results, ("SCL", *pair, kind), partial(accuracy, SCL, kind, *parts)) for kind in kinds]
        )
        row(" to ".join(pair), *cells(*(score for score, _ in runs[-1])))
    scores, seconds = np.mean(runs, axis=0).T
    row("Mean", *cells(*scores))
    print(f"An adapted fit and its predictions took {seconds[1]:.1f} CPU-seconds.\n")


def pretraining_table(arguments):
    source, target, held_out = split(arguments.data, "books", "kitchen")
    source, target = source[:SOURCE_REVIEWS], target[:TARGET_REVIEWS]

    def accuracies(kind, seed):
        """Centring comes after training, so one fit gives the model with it and without."""
        model = fitted(partial(AdaptivePretraining, random_state=seed, **SMALL), kind, source, target)
        centred = model.score(held_out.text, held_out.label)
        model.state_["offset"] *= 0
        return centred, model.score(held_out.text, held_out.label) if kind == "adapted" else centred

    def mean(kind):
        key = ("AdaptivePretraining", kind)
        runs = [scored(arguments.results, (*key, seed), partial(accuracies, kind, seed)) for seed in arguments.seeds]
        return np.mean([scores for scores, _ in runs], axis=0)

    with sharing_frozen_states():
        (before, _), (default, plain), (best, _) = map(mean, ("source only", "adapted", "target-trained"))
    header("books to kitchen", "Source only", "Adapted", "Target-trained", "Gap closed")
    row("`centring=0`", *cells(before, plain, best))
    row("Default", *cells(before, default, best))


if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    for name, table in {"SCL": scl_table, "AdaptivePretraining": pretraining_table}.items():
        if not arguments.only or name in arguments.only:
            table(arguments)
