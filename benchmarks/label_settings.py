"""Few labels, noisy labels, and classes that differ between the domains.

python benchmarks/label_settings.py DATA --results FILE [--set office] [--tables partial "open set" ...] [--papers]

DATA holds office31-images, with a folder a domain and a subfolder a class, and digits-usps-mnist-16 and
gas-sensor-drift, with an .npz file a domain.
"""

from dataclasses import dataclass
from functools import partial
from itertools import permutations, product

import numpy as np
import runs
from scipy import special
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestCentroid

from acclimate import deep

ENCODER, NEAREST = "facebook/dinov2-small", "Nearest mean of the labelled rows"
#: The classes that Office-31 shares with Caltech-256.
CALTECH = "back_pack bike calculator headphones keyboard laptop_computer monitor mouse mug projector"
LABELS_A_CLASS, NOISE, DIGITS = 3, 0.4, 1500
#: The settings that leave out what a method adds to its paper.
PAPERS = {
    "PrototypicalNetwork": {"rounds": 0},
    "TCL": {"warm_up": 0.15},
    **{name: {"follow_shares": 0} for name in ("IWAN", "SAN", "ISRA")},
    **{name: {"guidance": 0} for name in ("OSBP", "UAN")},
}


@dataclass(frozen=True)
class DataSet:
    domains: dict
    pairs: list
    #: The classes that both domains always have, and those that only the source or only the target may have.
    shared: list
    private: list
    unknown: list


def office(data):
    folders = sorted(path for path in (data / "office31-images").iterdir() if path.is_dir())
    domains = {folder.name[0].upper(): runs.embedded_images(folder, ENCODER) for folder in folders}
    others = np.setdiff1d(domains["A"][1], CALTECH.split()).tolist()
    return DataSet(domains, list(permutations(domains, 2)), CALTECH.split(), others[:10], others[10:])


def digits(data):
    """A sample of each domain, with the pixels as plain columns."""
    domains = {}
    for name in ("usps", "mnist"):
        X, y = runs.labelled_arrays(data / "digits-usps-mnist-16" / f"{name}.npz")
        rows = np.random.default_rng(0).permutation(len(y))[:DIGITS]
        domains[name[0].upper()] = X[rows].reshape(DIGITS, -1), y[rows].astype(str)
    return DataSet(domains, list(permutations(domains, 2)), [*"01234"], [*"56"], [*"789"])


def gas(data):
    files = {batch: runs.labelled_arrays(data / "gas-sensor-drift" / f"batch{batch}.npz") for batch in "1289"}
    domains = {batch: (X, y.astype(str)) for batch, (X, y) in files.items()}
    return DataSet(domains, [("1", "2"), ("8", "9")], [*"012"], ["5"], [*"34"])


@dataclass(frozen=True)
class Case:
    X: np.ndarray
    y: np.ndarray
    X_target: np.ndarray
    #: For scoring. A model sees only those of the rows in `labelled`.
    truth: np.ndarray
    labelled: np.ndarray

    def fit(self, model):
        y_target = np.where(self.labelled, self.truth.astype(object), None)
        return model.fit(self.X, self.y, X_target=self.X_target, y_target=y_target)

    def accuracy(self, predictions):
        return float(np.mean((predictions == self.truth)[~self.labelled]))


def case_of(source, target, rng, *, labels=0, noise=0.0):
    """Each side is a domain's rows and labels, and the classes to keep of them."""
    (X, y), (X_target, truth) = (
        (X[np.isin(y, classes)], y[np.isin(y, classes)]) for (X, y), classes in (source, target)
    )
    names, numbers = np.unique(y, return_inverse=True)
    wrong = rng.permutation(len(y))[: round(noise * len(y))]
    numbers[wrong] = (numbers[wrong] + rng.integers(1, len(names), len(wrong))) % len(names)
    labelled = np.zeros(len(truth), dtype=bool)
    for name in np.unique(truth):
        labelled[rng.permutation(np.flatnonzero(truth == name))[:labels]] = True
    return Case(X, names[numbers], X_target, truth, labelled)


def accuracy(model, case):
    return [case.accuracy(case.fit(model).predict(case.X_target))]


def accuracy_among_new(model, case):
    if isinstance(model, NearestCentroid):
        model.fit(case.X_target[case.labelled], case.truth[case.labelled])
        return [case.accuracy(model.predict(case.X_target))]
    is_new = ~np.isin(case.fit(model).classes_, case.y)
    return [case.accuracy(model.classes_[is_new][model.predict_proba(case.X_target)[:, is_new].argmax(axis=1)])]


def open_set_scores(model, case):
    """The harmonic mean, the known classes' mean recall, and the share of unknown rows that are rejected."""
    predictions = case.fit(model).predict(case.X_target)
    if not hasattr(model, "unknown"):  # It rejects the less sure of two clusters of entropies.
        entropy = special.entr(model.predict_proba(case.X_target)).sum(axis=1)
        limit = KMeans(2, random_state=0).fit(entropy[:, None]).cluster_centers_.mean()
        predictions = np.where(entropy > limit, "unknown", predictions)
    known = np.mean([np.mean(predictions[case.truth == name] == name) for name in np.intersect1d(case.y, case.truth)])
    unknown = np.mean(predictions[~np.isin(case.truth, case.y)] == "unknown")
    return [2 * known * unknown / (known + unknown), known, unknown]


def tables(data):
    """By name: the source's and the target's classes, the labels that they have, the score, and the methods."""
    shared, private, unknown = data.shared, data.private, data.unknown
    every, few = shared + private + unknown, {"labels": LABELS_A_CLASS}
    return {
        "few labels": (every, every, few, accuracy, ["DANN", "FineTune", "MME"]),
        "new classes": (private + unknown, shared, few, accuracy_among_new, ["DANN", "PrototypicalNetwork", NEAREST]),
        "clean labels": (every, every, {}, accuracy, ["TCL"]),
        "noisy labels": (every, every, {"noise": NOISE}, accuracy, ["DANN", "TCL"]),
        "partial": (every, shared, {}, accuracy, ["DANN", "IWAN", "SAN", "ISRA"]),
        "open set": (shared, shared + unknown, {}, open_set_scores, ["DANN", "OSBP", "UAN"]),
        "universal": (shared + private, shared + unknown, {}, open_set_scores, ["DANN", "OSBP", "UAN"]),
        "no new class": (shared, shared, {}, accuracy, ["OSBP", "UAN"]),
    }


def print_table(table, data, arguments):
    source_classes, target_classes, labels, score, methods = tables(data)[table]
    print(f"\n{table}")
    parts = ["Known", "Unknown"] * (score is open_set_scores)
    runs.header("Method", *("→".join(pair) for pair in data.pairs), "Mean", *parts, "Seconds")
    for name in ["SourceOnly", *methods]:
        if (arguments.only and name not in arguments.only) or (arguments.papers and name not in PAPERS):
            continue
        settings, results = PAPERS[name] if arguments.papers else {}, []
        for seed, (source, target) in product(arguments.seeds, data.pairs):
            sides = (data.domains[source], source_classes), (data.domains[target], target_classes)
            case = case_of(*sides, np.random.default_rng(seed), **labels)
            model = NearestCentroid() if name == NEAREST else getattr(deep, name)(random_state=seed, **settings)
            key = arguments.set, table, name, settings, source, target, seed
            results.append(runs.scored(arguments.results, key, partial(score, model, case)))
        scores, seconds = zip(*results, strict=True)
        scores = np.reshape(scores, (len(arguments.seeds), len(data.pairs), -1))
        by_pair, by_part = 100 * scores[..., 0].mean(axis=0), 100 * scores[..., 1:].mean(axis=(0, 1))
        mean = runs.spread(scores[..., 0].mean(axis=1))
        runs.row(name, *by_pair.round(1), mean, *by_part.round(1), f"{np.mean(seconds):.1f}")


def main():
    sets = {load.__name__: load for load in (office, digits, gas)}
    parser = runs.parser(__doc__)
    parser.add_argument("--set", choices=sets, default="office")
    parser.add_argument("--tables", nargs="+", help="only these tables")
    parser.add_argument("--papers", action="store_true", help="the methods without what they add to their papers")
    arguments = parser.parse_args()
    data = sets[arguments.set](arguments.data)
    for table in arguments.tables or tables(data):
        print_table(table, data, arguments)


if __name__ == "__main__":
    main()
