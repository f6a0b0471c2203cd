"""The automatic mode on real shifts: python benchmarks/automatic.py DATA --results automatic.jsonl

DATA is laid out as real_shifts.py says. A set gives up to 12 ordered pairs of its domains, and these further cases:
its first domain cut in two (no shift); for arrays, four pairs with a long tail of classes or half of them missing;
for tables, all domains pooled and then parted by the first or the last column, which is dropped (subgroups).
"""

import argparse
import itertools
import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from real_shifts import SETS, halves_of, read_domain
from runs import header, row, scored

import acclimate
from acclimate.core.checks import take_rows

TEXT = ["amazon-reviews-text", "sentiment-sentences", "newsgroups"]
MORE = ["office-caltech-googlenet", "adult-by-country", "bike-by-year", *TEXT]
ROWS, PAIRS, SKEWED = 2000, 12, 4
#: A case is harmed if it loses more than this many points of accuracy, or percent of error.
HARM = {"classification": 2, "regression": 5}
COLUMNS = {
    "over linear": "Gain over linear",
    "over unadapted": "Gain over unadapted",
    "harmed": "Harmed (%)",
    "error": "Estimate's error",
    "covered": "Interval covers (%)",
    "width": "Its width",
}


def some(X, y, rows):
    return take_rows(X, rows), y[rows]


def skewed(X, y, number):
    rng = np.random.default_rng(number)
    names, codes = np.unique(y, return_inverse=True)
    rank = rng.permutation(len(names))[codes] / (len(names) - 1)
    is_kept = rank < 0.5 if number % 2 and len(names) > 3 else rng.random(len(y)) < 10**-rank
    return some(X, y, np.flatnonzero(is_kept))


def subgroups(domains):
    X, y = pd.concat([X for X, _ in domains], ignore_index=True), np.concatenate([y for _, y in domains])
    order = np.random.default_rng(0).permutation(len(y))
    for name in X.columns[[0, -1]]:
        column = X[name].iloc[order]
        is_source = (column <= column.median() if column.dtype.kind in "if" else column == column.mode()[0]).to_numpy()
        if min(is_source.sum(), (~is_source).sum()) >= 100:
            sides = (some(X.drop(columns=name), y, order[side][:ROWS]) for side in (is_source, ~is_source))
            yield name, sum(sides, ())


def cases(folder, meta, most=PAIRS):
    """The family, the name and (X, y, X_target, y_target) of each case."""
    sources, targets = (
        {name: read_domain(folder, name, meta["label"], half, ROWS) for name in meta["domains"]}
        for half in halves_of(meta)
    )
    X, y = next(iter(sources.values()))
    is_table, is_regression = hasattr(X, "iloc") and folder.name not in TEXT, meta["task"] == "regression"
    family = "Regression" if is_regression else "Tables" if is_table else "Text" if folder.name in TEXT else "Features"
    pairs = list(itertools.permutations(sources, 2))
    for number, drawn in enumerate(np.random.default_rng(0).permutation(len(pairs))[:most]):
        source, target = pairs[drawn]
        yield family, f"{source}>{target}", (*sources[source], *targets[target])
        if family == "Features" and number < SKEWED:
            yield (
                "Features, skewed classes",
                f"{source}>{target}",
                (*sources[source], *skewed(*targets[target], number)),
            )
    if family in ("Features", "Tables"):
        yield "No shift", "halves", (*some(X, y, np.arange(0, len(y), 2)), *some(X, y, np.arange(1, len(y), 2)))
    if is_table:
        yield from ((f"{family}, subgroups", name, case) for name, case in subgroups(list(sources.values())))


def measured(task, effort, without_source, X, y, X_target, y_target):
    is_regression = task == "regression"

    def score(predictions):
        return float(np.abs(predictions - y_target).mean() if is_regression else 100 * (predictions == y_target).mean())

    def gain(other):
        return 100 * (1 - own / other) if is_regression else own - other

    estimator = acclimate.AutoRegressor if is_regression else acclimate.AutoClassifier
    model = estimator(effort=effort, random_state=0)
    model = model.fit(X, y).adapt(X_target) if without_source else model.fit(X, y, X_target=X_target)
    linear = acclimate.NoAdaptation(task=task, random_state=0).fit(X, y, X_target=X_target)
    own, unadapted = score(model.predict(X_target)), score(model.predict_unadapted(X_target))
    estimate, truth, unit = model.estimate_, *((own, 100 / own) if is_regression else (own / 100, 100))
    return {
        "score": own,
        "over linear": gain(score(linear.predict(X_target))),
        "over unadapted": gain(unadapted),
        "harmed": 100 * int(gain(unadapted) < -HARM[task]),
        "error": unit * abs(estimate.value - truth),
        "covered": 100 * int(estimate.low <= truth <= estimate.high),
        "width": unit * (estimate.high - estimate.low),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS.split() + MORE)
    parser.add_argument("--results", type=Path, required=True, help="a .jsonl file; its runs are not repeated")
    parser.add_argument("--pairs", type=int, default=PAIRS, help="the most pairs of a set")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--without-source", action="store_true", help="fit with no target, and then adapt")
    arguments = parser.parse_args()
    how = {"effort": arguments.effort, "without_source": arguments.without_source}
    warnings.simplefilter("ignore", acclimate.NotAdaptedWarning)
    found = []
    for name in arguments.sets:
        meta = json.loads((arguments.data / name / "meta.json").read_text())
        for family, case, data in cases(arguments.data / name, meta, arguments.pairs):
            key = {"family": family, "set": name, "case": case, **how}
            scores, seconds = scored(arguments.results, key, partial(measured, meta["task"], *how.values(), *data))
            found.append({"family": family, "set": name, **scores, "seconds": seconds})
    results = pd.DataFrame(found)
    by_set = results.groupby(["family", "set"]).mean()
    print(by_set.round(1).to_string(), end="\n\n")
    header("Family", "Cases", *COLUMNS.values())
    for family, means in by_set.groupby("family").mean().iterrows():
        row(family, (results["family"] == family).sum(), *(f"{means[column]:.1f}" for column in COLUMNS))


if __name__ == "__main__":
    main()
