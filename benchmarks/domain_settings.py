"""Several sources, several targets, no target and DSAN, beside SourceOnly and DANN.

python benchmarks/domain_settings.py DATA --results FILE [--tables sources ...] [--only DCTN ...]

DATA holds pacs-images and office31-images (a folder a domain), and office-caltech-surf, amazon-reviews-400,
gas-sensor-drift and digits-usps-mnist-16 (an .npz file a domain).
"""

from functools import cache, partial

import numpy as np
import runs

import acclimate
from acclimate import LeaveOneDomainOut, PA1SmT, deep
from acclimate.datasets import coloured_digits, rotated_digits

EPOCHS, DIGIT_EPOCHS, MOST_ROWS = 8, 2, 1000
PACS, OFFICE = ("art_painting", "cartoon", "photo", "sketch"), ("amazon", "dslr", "webcam")
SURF, REVIEWS = ("amazon", "caltech", "dslr", "webcam"), ("books", "dvd", "electronics", "kitchen")
EARLY, LATE = tuple(f"batch{number}" for number in range(1, 6)), ("batch6", "batch8", "batch9")
FOLDERS = {
    "PACS": "pacs-images",
    "Office-31": "office31-images",
    "SURF": "office-caltech-surf",
    "Reviews": "amazon-reviews-400",
    "Gas": "gas-sensor-drift",
    "Rotated": "digits-usps-mnist-16",
}


def others(names, chosen):
    return tuple(name for name in names if name != chosen)


#: Each column's cases, as its sources and its targets.
HELD_OUT = {
    "PACS": [(others(PACS, name), (name,)) for name in PACS],
    "SURF": [(others(SURF, name), (name,)) for name in SURF],
    "Reviews": [(others(REVIEWS, "kitchen"), ("kitchen",))],
    "Gas": [(EARLY, ("batch6",))],
}
#: Degrees. Each domain has its own MNIST images.
ANGLES, ANGLE_ROWS = (0, 15, 30, 45, 60), 500
FANNED_OUT = {
    "PACS": [(("photo",), others(PACS, "photo"))],
    "Office-31": [(("dslr",), others(OFFICE, "dslr"))],
    "SURF": [(("amazon",), others(SURF, "amazon"))],
    "Reviews": [(("books",), others(REVIEWS, "books"))],
    "Gas": [(("batch1",), LATE)],
}
PAIRS = {
    "PACS": [(("photo",), ("cartoon",))],
    "SURF": [(("amazon",), ("webcam",))],
    "Reviews": [(("books",), ("kitchen",))],
    "Gas": [(("batch1",), ("batch9",))],
}


@cache
def domain(data, column, name):
    folder = data / FOLDERS[column]
    if column == "Rotated":
        X, y = runs.labelled_arrays(folder / "mnist.npz")
        own = np.random.default_rng(0).permutation(len(y))[ANGLES.index(name) :: len(ANGLES)]
        own = own if name == ANGLES[-1] else own[:ANGLE_ROWS]
        X, y = rotated_digits(X[own], name), y[own]
    elif (folder / name).is_dir():
        X, y = runs.embedded_images(folder / name, "facebook/dinov2-small")
    else:
        X, y = runs.labelled_arrays(folder / f"{name}.npz")
    if column == "SURF":
        X = np.sqrt(X / X.sum(axis=1, keepdims=True))
    kept = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
    return X[kept], y[kept]


def stacked(parts):
    X, y = zip(*parts, strict=True)
    return np.concatenate(X), np.concatenate(y), np.repeat(np.arange(len(y)), list(map(len, y)))


def network(name, epochs=EPOCHS, **settings):
    return partial(getattr(deep, name), epochs=epochs, **settings)


def adapting(make):
    return lambda seed, X, y, domains, X_target, targets: make(random_state=seed).fit(
        X, y, X_target=X_target, domains=domains, target_domains=targets
    )


def merging(make):
    return lambda seed, X, y, domains, X_target, _: make(random_state=seed).fit(X, y, X_target=X_target)


def blind(make):
    return lambda seed, X, y, domains, *_: make(random_state=seed).fit(X, y, domains=domains)


def between_sources(epochs=EPOCHS):
    """With no target, DANN aligns every second source domain with all of them."""
    make = network("DANN", epochs, statistics="pooled")
    return lambda seed, X, y, domains, *_: make(random_state=seed).fit(X, y, X_target=X[domains % 2 == 1])


def with_as_many_rows(seed, X, y, domains, *_):
    """SourceOnly with the steps and the batch of a method that draws from every domain."""
    batches = min(domains.max() + 1, 4)
    return deep.SourceOnly(batch_size=64 * batches, epochs=EPOCHS * batches, random_state=seed).fit(X, y)


def by_class_and_colour(make):
    return lambda seed, X, y, *_: make(random_state=seed).fit(X, y, domains=2 * y + X[..., 1].any(axis=(1, 2)))


GENERALISERS = ("IRM", "GroupDRO", "DomainMixup", "SWAD")
SOURCE_ONLY = {"SourceOnly": blind(network("SourceOnly"))}
TABLES = {
    "sources": (HELD_OUT, SOURCE_ONLY | {name: adapting(network(name)) for name in ("DANN", "DCTN", "M3SDA")}),
    "none": (
        HELD_OUT | {"Rotated": [(ANGLES[:-1], ANGLES[-1:])]},
        SOURCE_ONLY
        | {"SourceOnly, as many rows a step": with_as_many_rows, "DANN between sources": between_sources()}
        | {name: blind(network(name)) for name in GENERALISERS},
    ),
    "selection": (
        {"SURF": HELD_OUT["SURF"]},
        {"LeaveOneDomainOut": blind(partial(LeaveOneDomainOut, candidates=[network(name)() for name in GENERALISERS]))},
    ),
    "targets": (
        FANNED_OUT,
        {
            "SourceOnly": blind(network("SourceOnly", 12)),
            "DANN, targets merged": merging(network("DANN", 12)),
            "DANN, one a target": adapting(network("DANN", 12)),
            "MTDAITA": adapting(network("MTDAITA", 12)),
            "NoAdaptation": blind(acclimate.NoAdaptation),
            "PA1SmT": adapting(PA1SmT),
            "PA1SmT, source's shares": adapting(partial(PA1SmT, class_shares="source")),
        },
    ),
    "dsan": (
        PAIRS,
        {"SourceOnly": blind(network("SourceOnly", 20))}
        | {
            name + ", one normalisation" * (not apart): adapting(
                network(name, 20, statistics="own" if apart else "pooled")
            )
            for apart in (True, False)
            for name in ("DANN", "DSAN")
        },
    ),
}
COLOURED = {
    "SourceOnly": blind(network("SourceOnly", DIGIT_EPOCHS)),
    "DANN between sources": between_sources(DIGIT_EPOCHS),
    "GroupDRO": blind(network("GroupDRO", DIGIT_EPOCHS)),
    "GroupDRO, told each training colour": by_class_and_colour(network("GroupDRO", DIGIT_EPOCHS)),
    "IRM": blind(deep.IRM),
    "IRM, the paper's procedure": blind(lambda **seed: deep.IRM(procedure="paper", epochs=6, **seed)),
}
#: The digits, and the rows in each of the two training domains. The rest are the test.
DIGITS = {"MNIST and USPS": (("mnist", "usps"), 6000), "MNIST": (("mnist",), 2000)}


def accuracy(fit, seed, sources, targets):
    """The mean over the targets."""
    (X, y, domains), (X_target, truth, names) = stacked(sources), stacked(targets)
    right = fit(seed, X, y, domains, X_target, names).predict(X_target, domain=names) == truth
    return float(np.mean(np.bincount(names, right) / np.bincount(names)))


def real_case(data, column, case, seed):
    return [[domain(data, column, name) for name in side] for side in case]


def coloured_case(data, column, case, seed):
    names, rows = case
    X, y, _ = stacked([runs.labelled_arrays(data / "digits-usps-mnist-16" / f"{name}.npz") for name in names])
    rng = np.random.default_rng(seed)
    parts = np.split(rng.permutation(len(y)), [rows, 2 * rows])
    first, second, test = (
        coloured_digits(X[part], y[part], flip, random_state=rng)
        for part, flip in zip(parts, (0.1, 0.2, 0.9), strict=True)
    )
    return [first, second], [test]


def table(arguments, columns, methods, load):
    runs.header("Method", *columns, "Seconds a fit")
    for name, fit in methods.items():
        if arguments.only and name not in arguments.only:
            continue
        cells, seconds = [], []
        for column, cases in columns.items():
            scores = np.zeros((len(arguments.seeds), len(cases)))
            for at, number in np.ndindex(scores.shape):
                seed, case = arguments.seeds[at], cases[number]
                run = partial(accuracy, fit, seed, *load(arguments.data, column, case, seed))
                scores[at, number], took = runs.scored(arguments.results, (name, column, str(case), seed), run)
                seconds.append(took)
            cells.append(runs.spread(scores.mean(axis=1)))
        runs.row(name, *cells, f"{np.mean(seconds):.1f}")
    print()


def main():
    parser = runs.parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=[*TABLES, "coloured"], default=[*TABLES, "coloured"])
    arguments = parser.parse_args()
    for name in arguments.tables:
        if name == "coloured":
            table(arguments, {column: [case] for column, case in DIGITS.items()}, COLOURED, coloured_case)
        else:
            table(arguments, *TABLES[name], real_case)


if __name__ == "__main__":
    main()
