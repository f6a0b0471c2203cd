"""The main job's settings on real and generated shifts: their tables in docs/benchmarks.md.

    python benchmarks/settings.py DATA --results FILE [--only stream new-class order]

DATA is laid out as real_shifts.py says. No fit sees a target's labels, except where a row says so.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import runs
from real_shifts import SETS, pairs
from sklearn.datasets import make_moons

import acclimate
from acclimate.auto.new_classes import find_new_class
from acclimate.datasets import rotated_digits

BATCHES = (1, 2, 3, 4, 5, 6, 8, 9)


def gas_batches(data):
    return [runs.labelled_arrays(data / "gas-sensor-drift" / f"batch{number}.npz") for number in BATCHES]


def streamed(kind, batches, seed):
    """The mean accuracy on each batch before the model has seen it, and after it has seen its rows."""
    rng, before, after, seconds = np.random.default_rng(seed), [], [], []
    model = (acclimate.AutoClassifier if "Auto" in kind else acclimate.OnlineAdapter)(random_state=seed).fit(
        *batches[0]
    )
    for X, y in batches[1:]:
        before.append(model.score(X, y))
        started, given = time.process_time(), rng.random(len(y)) < 0.05 * ("labels" in kind)
        if "frozen" not in kind:
            model.adapt(X, y_target=np.where(given, y, None))
        seconds.append(time.process_time() - started)
        after.append(model.score(X[~given], y[~given]))
    revisited = [model.score(X, y) for X, y in batches[1:]]
    return [np.mean(before), np.mean(after), np.mean(revisited), max(seconds)]


def stream(arguments):
    batches = gas_batches(arguments.data)
    runs.header("Model", "Before seeing the batch", "After", "All batches again at the end", "Slowest batch (s)")
    for kind in (
        "`OnlineAdapter`, frozen",
        "`OnlineAdapter`",
        "`OnlineAdapter`, 5% labels",
        "`AutoClassifier`, frozen",
        "`AutoClassifier.adapt`",
    ):
        scores = np.array(
            [
                runs.scored(arguments.results, ("stream", kind, seed), partial(streamed, kind, batches, seed))[0]
                for seed in arguments.seeds
            ]
        )
        runs.row(kind, *map(runs.spread, scores.T[:3]), f"{scores[:, 3].mean():.2f}")
    rng, (X, _) = np.random.default_rng(0), batches[5]
    model = acclimate.OnlineAdapter(random_state=0).fit(*batches[0])
    runs.header("Batches of 200 rows, drifting", "Milliseconds a batch", "File (MB)")
    for done in range(0, 300, 100):
        started = time.process_time()
        for number in range(done, done + 100):
            model.partial_fit(
                X[rng.choice(len(X), 200)] * np.random.default_rng(number // 4).uniform(0.7, 1.3, X.shape[1])
            )
        seconds = time.process_time() - started
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder) / "model")
            runs.row(f"{done + 1} to {done + 100}", f"{10 * seconds:.0f}", f"{path.stat().st_size / 1e6:.1f}")


def alarm(X, y, X_target, y_target, left_out, seed):
    """Whether the diagnosis sees a new class when the source lacks this share of the classes."""
    classes = np.random.default_rng(seed).permutation(np.unique(y_target))
    kept = ~np.isin(y, classes[: int(np.ceil(left_out * len(classes)))])
    return bool(find_new_class(acclimate.AutoClassifier(random_state=0).prepare(X[kept], y[kept], X_target).problem))


def open_set(X, y, X_target, y_target, seed):
    """Accuracy on 10 known classes and on 11 unknown ones, and their harmonic mean."""
    classes = np.random.default_rng(seed).permutation(np.unique(y))
    source, target = np.isin(y, classes[:10]), np.isin(y_target, classes[:21])
    X_target, y_target = X_target[target], y_target[target]
    model = acclimate.AutoClassifier(unknown="unknown", random_state=seed).fit(X[source], y[source], X_target=X_target)
    answers = model.predict(X_target)
    known = np.mean([np.mean(answers[y_target == label] == label) for label in classes[:10]])
    unknown = np.mean(answers[~np.isin(y_target, classes[:10])] == "unknown")
    return [known, unknown, 2 * known * unknown / (known + unknown), bool(model.diagnosis_.new_class)]


def new_class(arguments):
    folder = arguments.data / "office31-images"
    office = [runs.embedded_images(folder / name, "facebook/dinov2-small") for name in ("amazon", "dslr", "webcam")]
    office = [(*source, *target) for source in office for target in office if source is not target]
    groups = {"Office-31 on DINOv2-small": office}
    for name in ("office-caltech-googlenet", *SETS.split()):
        for family, task, data in pairs(arguments.data / name):
            if task == "classification":
                many = len(np.unique(data[1])) > 2
                groups.setdefault(name if many else f"Two classes, {family}", []).append(data)
    runs.header("Data", "Pairs", "False alarms", "Found, with one class new", "With 30% of the classes new")
    for name, group in groups.items():
        counts = [
            sum(
                runs.scored(arguments.results, ("alarm", name, at, share), partial(alarm, *data, share, at))[0]
                for at, data in enumerate(group)
            )
            for share in ((0,) if name.startswith("Two") else (0, 0.01, 0.3))
        ]
        runs.row(name, len(group), *counts, *[""] * (3 - len(counts)))
    scores = np.array(
        [
            [
                runs.scored(arguments.results, ("open set", at, seed), partial(open_set, *data, seed))[0]
                for at, data in enumerate(office)
            ]
            for seed in arguments.seeds
        ]
    )
    runs.header("Office-31, 10 known and 11 unknown classes", "Known", "Unknown", "Harmonic mean", "Alarms")
    runs.row('`unknown="unknown"`', *map(runs.spread, scores.mean(axis=1).T))


def turning_moons(_, seed):
    X, y = make_moons(3000, noise=0.1, random_state=seed)
    angle = np.r_[np.zeros(500), np.linspace(5, 120, 2500)]
    turned = ((X[:, 0] - 0.5) + 1j * (X[:, 1] - 0.25)) * np.exp(1j * np.radians(angle))
    return np.column_stack([turned.real, turned.imag]), y, angle, 500


def turning_digits(data, seed):
    X, y = runs.labelled_arrays(data / "digits-usps-mnist-16" / "mnist.npz")
    order = np.random.default_rng(seed).permutation(len(y))
    angle = np.r_[np.zeros(1500), np.linspace(5, 60, len(y) - 1500)]
    return rotated_digits(X[order].reshape(-1, 16, 16).astype(np.float32), angle), y[order], angle, 1500


def gas_in_order(data, _):
    batches = gas_batches(data)
    X, y = (np.concatenate(part) for part in zip(*batches, strict=True))
    return X, y, np.repeat(BATCHES, [len(y) for _, y in batches]), len(batches[0][1])


def table_in_order(name, label):
    def read(data, seed):
        periods = [pd.read_csv(path).iloc[seed::5] for path in sorted((data / name).glob("period*.csv"))]
        X = pd.concat(periods, ignore_index=True)
        return X, X.pop(label).to_numpy(), np.arange(len(X)), len(periods[0])

    return read


ORDERED = {
    "Two moons turning to 120 degrees": turning_moons,
    "MNIST at 16 x 16, turning to 60 degrees": turning_digits,
    "Gas sensors, by batch": gas_in_order,
    "Electricity, every fifth row": table_in_order("electricity", "class"),
    "NOAA weather, every fifth row": table_in_order("weather-noaa", "target"),
}


def with_and_without_index(X, y, index, split, seed):
    source, (X_target, y_target) = (X[:split], y[:split]), (X[split:], y[split:])
    plain = acclimate.AutoClassifier(random_state=seed).fit(*source, X_target=X_target)
    model = acclimate.AutoClassifier(random_state=seed)
    model.fit(*source, X_target=X_target, domain_index=index[:split], target_domain_index=index[split:])
    return [
        np.mean(plain.predict_unadapted(X_target) == y_target),
        plain.score(X_target, y_target),
        model.score(X_target, y_target, domain_index=index[split:]),
        model.score(X_target, y_target),
        model.estimate_.value,
    ]


def order(arguments):
    runs.header("Data", "Unadapted", "Automatic", "With the index", "Predicting without it", "Estimate")
    for name, read in ORDERED.items():
        scores = [
            runs.scored(
                arguments.results,
                ("order", name, seed),
                partial(with_and_without_index, *read(arguments.data, seed), seed),
            )[0]
            for seed in arguments.seeds
        ]
        runs.row(name, *map(runs.spread, np.transpose(scores)))


def main():
    arguments = runs.parser(__doc__).parse_args()
    for name, table in {"stream": stream, "new-class": new_class, "order": order}.items():
        if not arguments.only or name in arguments.only:
            table(arguments)
            print()


if __name__ == "__main__":
    main()
