"""Adapting at test time, and along an index. No method sees a target label.

python benchmarks/moving_settings.py DATA --results FILE [--tables test-time generated real]

DATA holds digits-usps-mnist-16 (usps.npz, mnist.npz), gas-sensor-drift (batch1.npz, ...) and
office31-images (amazon, webcam).
"""

from functools import cache, partial

import numpy as np
import runs

from acclimate import deep
from acclimate.datasets import IndexedShift, circle_shift, rotated_digits, sine_shift

DIGITS, SOURCE_DIGITS, TEST_DIGITS = "digits-usps-mnist-16", 2000, 1000
#: Of the noise that is added to pixels from 0 to 255.
NOISE = 100


def some(rng, count, *arrays):
    rows = rng.permutation(len(arrays[0]))[:count]
    return [array[rows] for array in arrays]


def digit_targets(data, seed):
    rng = np.random.default_rng(seed)
    X, y = some(rng, 2 * SOURCE_DIGITS, *runs.labelled_arrays(data / DIGITS / "usps.npz"))
    (X, others), (y, y_others) = np.split(X, 2), np.split(y, 2)
    noisy = (others + rng.normal(0, NOISE, others.shape)).clip(0, 255).astype(np.uint8)
    mnist = some(rng, SOURCE_DIGITS, *runs.labelled_arrays(data / DIGITS / "mnist.npz"))
    return X, y, {"Noisy USPS": (noisy, y_others), "MNIST": mnist}


def office_targets(data, seed):
    (X, y), (X_target, y_target) = (
        runs.embedded_images(data / "office31-images" / name, "facebook/dinov2-small") for name in ("webcam", "amazon")
    )
    kept = np.isin(y_target, np.random.default_rng(seed).choice(np.unique(y), 10, replace=False))
    return X, y, {"Amazon": (X_target, y_target), "Amazon, 10 classes": (X_target[kept], y_target[kept])}


def handover_table(arguments):
    problems = cache(lambda make, seed: make(arguments.data, seed))
    targets = {"Noisy USPS": digit_targets, "MNIST": digit_targets}
    targets |= {"Amazon": office_targets, "Amazon, 10 classes": office_targets}

    @cache
    def trained(method, make, seed):
        return method(random_state=seed).fit(*problems(make, seed)[:2])

    def accuracy(name, target, seed):
        make = targets[target]
        X, y, rows = problems(make, seed)
        X_target, y_target = rows[target]
        method, start = methods[name]
        model = method(random_state=seed)
        if start is None:
            return model.fit(X, y, X_target=X_target).score(X_target, y_target)
        start = trained(start, make, seed)
        return (model.adapt(X_target, model=start) if hasattr(model, "adapt") else start).score(X_target, y_target)

    methods = {
        "SourceOnly": (deep.SourceOnly, deep.SourceOnly),
        "DANN": (deep.DANN, None),
        "Statistics alone": (partial(deep.Tent, strength=1e-9, target_epochs=1), deep.SourceOnly),
        "SHOT": (deep.SHOT, deep.SHOT),
        "Tent": (deep.Tent, deep.SourceOnly),
        "T3A": (deep.T3A, deep.SourceOnly),
        "TTT": (deep.TTT, deep.TTT),
    }
    table(arguments, methods, targets, lambda *run: [accuracy(*run)])


def turning_digits(data, seed):
    """USPS digits, each used once: the source at 0 to 5 degrees, the way at 5 to 55, and the far target at 55 to 60."""
    rng = np.random.default_rng(seed)
    X, y = some(rng, None, *runs.labelled_arrays(data / DIGITS / "usps.npz"))
    counts = SOURCE_DIGITS, len(y) - SOURCE_DIGITS - 600 - TEST_DIGITS, 600 + TEST_DIGITS
    angles = np.concatenate(
        [rng.uniform(*ends, n) for ends, n in zip(((0, 5), (5, 55), (55, 60)), counts, strict=True)]
    )
    parts = [np.split(values, [SOURCE_DIGITS, -TEST_DIGITS]) for values in (rotated_digits(X, angles), y, angles)]
    source, target, test = zip(*parts, strict=True)
    return IndexedShift(*source, *target), target[2] >= 55, test


def gas_batches(data, seed):
    numbers = (1, 2, 3, 4, 5, 6, 8, 9)
    batches = [runs.labelled_arrays(data / "gas-sensor-drift" / f"batch{number}.npz") for number in numbers]
    X, y = map(np.concatenate, zip(*batches, strict=True))
    index = np.repeat(numbers, [len(labels) for _, labels in batches])
    source, target = ([values[rows] for values in (X, y, index)] for rows in (index <= 2, index > 2))
    return IndexedShift(*source, *target), target[2] == 9, target


def generated(make, data, seed):
    shift = make(random_state=seed)
    index = shift.target_domain_index
    return shift, index == index.max(), (shift.X_target, shift.y_target, index)


def indexed_scores(method, make, data, seed):
    """Accuracy on the test rows, and on those with the source's rows."""
    shift, is_far, (X, y, index) = make(data, seed)
    model, order = method(random_state=seed), {}
    if isinstance(model, deep.IDOL):
        order = {"target_domains": is_far}
    elif model.facts.setting in ("continuous", "gradual"):
        order = {"domain_index": shift.domain_index, "target_domain_index": shift.target_domain_index}
    model.fit(shift.X, shift.y, X_target=shift.X_target, **order)
    right = model.predict(X, domain_index=index) == y
    on_source = model.predict(shift.X, domain="source", domain_index=shift.domain_index) == shift.y
    return [right.mean(), np.append(right, on_source).mean()]


def indexed_table(arguments, methods, problems, columns=1):
    methods = {"SourceOnly": deep.SourceOnly, "DANN": deep.DANN} | methods

    def scores(name, problem, seed):
        return indexed_scores(methods[name], problems[problem], arguments.data, seed)

    table(arguments, methods, problems, scores, columns)


def table(arguments, methods, problems, scores, columns=1):
    runs.header("Method", *(f"{problem}{part}" for problem in problems for part in ("", ", all")[:columns]))
    for name in methods:
        if arguments.only and name not in arguments.only:
            continue
        cells = []
        for problem in problems:
            found = [
                runs.scored(arguments.results, (name, problem, seed), partial(scores, name, problem, seed))[0]
                for seed in arguments.seeds
            ]
            cells += map(runs.spread, np.transpose(found)[:columns])
        runs.row(f"`{name}`" if name.isalnum() else name, *cells)


def generated_table(arguments):
    methods = {
        "CIDA": deep.CIDA,
        "PCIDA": deep.PCIDA,
        "`PCIDA(along_drift=False)`": partial(deep.PCIDA, along_drift=False),
        "`CIDA(plain=True)`": partial(deep.CIDA, plain=True),
        "`PCIDA(plain=True, mixture=False)`": partial(deep.PCIDA, plain=True, mixture=False),
    }
    problems = {"Circle": partial(generated, circle_shift), "Sine": partial(generated, sine_shift)}
    indexed_table(arguments, methods, problems, columns=2)


def real_table(arguments):
    methods = {
        "GradualSelfTraining": deep.GradualSelfTraining,
        "`GradualSelfTraining(augment=False, remember=False)`": partial(
            deep.GradualSelfTraining, augment=False, remember=False
        ),
        "`GradualSelfTraining(stops=1)`": partial(deep.GradualSelfTraining, stops=1),
        "IDOL": deep.IDOL,
        '`IDOL(statistics="own")`': partial(deep.IDOL, statistics="own"),
        "PCIDA": deep.PCIDA,
    }
    indexed_table(arguments, methods, {"Turned digits": turning_digits, "Gas sensors": gas_batches})


if __name__ == "__main__":
    tables = {"test-time": handover_table, "generated": generated_table, "real": real_table}
    parser = runs.parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments)
