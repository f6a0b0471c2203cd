"""The deep methods on digits and on Office-31, with no target label in any choice.

python benchmarks/deep_accuracy.py DATA usps|mnist-m|office --results FILE [--seeds 0 1 2] [--only METHOD ...]

DATA holds digits-usps-mnist/{mnist,usps}.npz and digits-mnistm/{mnist,mnist_m}.npz, each with X and y, and
office31-images/{amazon,dslr,webcam}, each with a subfolder a class.
"""

from functools import partial
from itertools import permutations

import numpy as np
import runs

from acclimate import deep

#: A table's settings beyond the defaults.
SHORT = {"epochs": 4, "learning_rate": 3e-3}
LONG = {"epochs": 20, "learning_rate": 3e-3}

EVERY = """SourceOnly AdaBN DDC DAN JAN DTN RTN DeepCORAL CMD HoMM WDGRL SWD TPN ATM DANN ADDA CDAN CDAN+E MCD MDD BSP
ThreeCATN CoGAN CyCADA DRCN EntropyMinimization MCC FixMatch MetaWeightedDANN FixMatch+MCC"""
COMPOSED = {
    "CDAN+E": partial(deep.CDAN, entropy_weights=True),
    "FixMatch+MCC": partial(deep.FixMatch, terms=[deep.MCC()]),
}


def digits(data, folder, pairs):
    domains = {name: runs.labelled_arrays(data / folder / f"{name}.npz") for name in pairs[0]}
    return {f"{source} to {target}": (*domains[source], *domains[target]) for source, target in pairs}


def office(data):
    folders = (data / "office31-images" / name for name in ("amazon", "dslr", "webcam"))
    domains = {folder.name[0].upper(): runs.embedded_images(folder, "microsoft/resnet-50") for folder in folders}
    return {
        f"{source} to {target}": (*domains[source], *domains[target]) for source, target in permutations(domains, 2)
    }


TABLES = {
    "usps": (lambda data: digits(data, "digits-usps-mnist", [("mnist", "usps"), ("usps", "mnist")]), EVERY, SHORT),
    "mnist-m": (
        lambda data: digits(data, "digits-mnistm", [("mnist", "mnist_m")]),
        "SourceOnly DANN FixMatch+MCC",
        LONG,
    ),
    "office": (office, "SourceOnly AdaBN DAN DANN JAN CDAN+E MDD MCC", {}),
}


def accuracy(name, settings, seed, X, y, X_target, truth):
    model = (COMPOSED.get(name) or getattr(deep, name))(random_state=seed, **settings)
    return model.fit(X, y, X_target=X_target).score(X_target, truth)


def main() -> None:
    parser = runs.parser(__doc__)
    parser.add_argument("table", choices=TABLES)
    arguments = parser.parse_args()
    read, names, settings = TABLES[arguments.table]
    pairs = read(arguments.data)
    runs.header("Method", *pairs, "Mean", "Seconds")
    for name in arguments.only or names.split():
        found = [
            runs.scored(
                arguments.results, (arguments.table, name, pair, seed), partial(accuracy, name, settings, seed, *rows)
            )
            for pair, rows in pairs.items()
            for seed in arguments.seeds
        ]
        scores, seconds = np.array(found).T.reshape(2, len(pairs), -1)
        runs.row(name, *map(runs.spread, scores), runs.spread(scores.mean(axis=0)), f"{seconds.mean():.0f}")


if __name__ == "__main__":
    main()
