"""Sentiment across Amazon's product domains, on target reviews that no model saw.

python benchmarks/task_text.py DATA --results text.jsonl --seeds 0 1 2 3 4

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
KINDS = ("source only", "adapted", "target-trained")
HELD_OUT = 600
#: Cut down, so that DistilBERT is trained in minutes on a CPU.
SOURCE_REVIEWS, TARGET_REVIEWS, SMALL = 800, 600, {"layers": 1, "epochs": 1, "max_tokens": 64}

#: For generated reviews: a network that trains in seconds, and the words of a bad review and of a good one.
TINY = "google/bert_uncased_L-2_H-128_A-2"
PLAIN = ["awful", "poor", "terrible", "bad"], ["great", "excellent", "wonderful", "good"]
SLANG = ["marble", "copper", "autumn", "window"], ["granite", "silver", "spring", "ladder"]


@cache
def reviews(data, domain):
    return pd.read_csv(data / "amazon-reviews-text" / f"{domain}.csv").drop_duplicates("text")


def split(data, source, target):
    """The source, the target to fit on, and the held-out target. A review that is in both domains is not held out."""
    source, target = reviews(data, source), reviews(data, target)
    held_out = target[-HELD_OUT:]
    return source, target[:-HELD_OUT], held_out[~held_out.text.isin(source.text)]


def generated(seed, slang, count=800):
    """Reviews of three opinions. A `slang` share of them are words whose sense only their neighbours give away."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    things = ["price", "size", "design", "service", "colour", "box"]

    def opinion(label):
        return f"the {rng.choice(things)} is {rng.choice((SLANG if rng.random() < slang else PLAIN)[label])}."

    return pd.DataFrame({"text": [" ".join(opinion(label) for _ in range(3)) for label in labels], "label": labels})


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
        runs.append(
            [scored(arguments.results, ("SCL", *pair, kind), partial(accuracy, SCL, kind, *parts)) for kind in KINDS]
        )
        row(" to ".join(pair), *cells(*(score for score, _ in runs[-1])))
    scores, seconds = np.mean(runs, axis=0).T
    row("Mean", *cells(*scores))
    print(f"An adapted fit and its predictions took {seconds[1]:.1f} CPU-seconds.\n")


def pretraining_rows(results, name, seeds, source, target, held_out, **settings):
    def accuracies(kind, seed):
        """Centring comes after training, so one fit gives the model with it and without."""
        model = fitted(partial(AdaptivePretraining, random_state=seed, **settings), kind, source, target)
        centred = model.score(held_out.text, held_out.label)
        model.state_["offset"] *= 0
        return centred, model.score(held_out.text, held_out.label) if kind == "adapted" else centred

    def mean(kind):
        return np.mean(
            [scored(results, (name, kind, seed), partial(accuracies, kind, seed))[0] for seed in seeds], axis=0
        )

    with sharing_frozen_states():
        (before, _), (default, plain), (best, _) = map(mean, KINDS)
    row(f"{name}, `centring=0`", *cells(before, plain, best))
    row(name, *cells(before, default, best))


def pretraining_table(arguments):
    header("Source to target", "Source only", "Adapted", "Target-trained", "Gap closed")
    source, target, held_out = split(arguments.data, "books", "kitchen")
    real = source[:SOURCE_REVIEWS], target[:TARGET_REVIEWS], held_out
    pretraining_rows(arguments.results, "books to kitchen", arguments.seeds[:1], *real, **SMALL)
    slang = generated(0, 0), generated(1, 0.7), generated(2, 0.7)
    pretraining_rows(arguments.results, "plain to slang", arguments.seeds, *slang, network=TINY)


if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    for name, table in {"SCL": scl_table, "AdaptivePretraining": pretraining_table}.items():
        if not arguments.only or name in arguments.only:
            table(arguments)
