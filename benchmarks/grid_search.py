"""The automatic mode beside a SKADA grid search over five adapters, on real shifts of 4,000 rows a domain.

    pip install '.[bench]'
    python benchmarks/grid_search.py DATA --results grid.jsonl

SKADA's side takes minutes, so it is kept in the results file; ours is run every time. Each side is timed for fit plus
predict, in processor seconds over all its threads, with the matrix libraries held to one thread.
Exits 1 unless the automatic mode is, on every pair, ten times faster and more accurate.
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import skada
from runs import header, labelled_arrays, row, scored
from skada.metrics import PredictionEntropyScorer, SupervisedScorer
from skada.model_selection import SourceTargetShuffleSplit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from acclimate import AutoClassifier

ROWS, SPLITS, GOAL = 4000, 3, 10
#: The folder, the source's and the target's file, and a table's label.
PAIRS = {
    "MNIST to USPS": ("digits-usps-mnist-16", "mnist.npz", "usps.npz", None),
    "Adult, private to government": ("adult-by-sector", "private.csv", "government.csv", "income"),
}


def read_domain(path, label):
    if label:
        X = pd.read_csv(path)
        y = X.pop(label).to_numpy()
    else:
        X, y = labelled_arrays(path)
    rows = np.random.default_rng(0).permutation(len(y))[:ROWS]
    return X.iloc[rows] if label else X[rows].reshape(len(rows), -1), y[rows]


def in_numbers(X, X_target):
    """Both domains in one matrix, as SKADA takes them. A table gets a flag a category, and standardised numbers."""
    if not isinstance(X, pd.DataFrame):
        return np.vstack([X, X_target]) / 255
    both = pd.concat([X, X_target])
    numbers = both.select_dtypes("number").columns
    both[numbers] = StandardScaler().fit_transform(both[numbers].fillna(both[numbers].mean()))
    return pd.get_dummies(both).to_numpy(float)


def adapters(X):
    """Two settings of each. Widths and penalties follow the data's scale, so that none is far off."""
    width, mean_squared_distance = X.shape[1], 2 * X.var(axis=0).sum()
    # With its own tolerance and 1,000 steps, entropic transport would take minutes for each fit.
    entropic = partial(skada.EntropicOTMappingAdapter, tol=1e-3 / ROWS**0.5, max_iter=30)
    return [
        *(skada.CORALAdapter(reg=reg) for reg in ("auto", 0.5)),
        *(skada.SubspaceAlignmentAdapter(n_components=width // part, random_state=0) for part in (4, 2)),
        *(skada.LinearOTMappingAdapter(reg=reg * X.var(axis=0).mean()) for reg in (0.01, 1)),
        *(entropic(reg_e=reg * mean_squared_distance) for reg in (0.05, 0.2)),
        *(skada.KMMReweightAdapter(gamma=gamma / mean_squared_distance) for gamma in (1, 4)),
    ]


def searched(X, y, X_target, y_target):
    """The search's accuracy and choice, and each candidate's accuracy on held-out target rows."""
    both, domain = in_numbers(X, X_target), np.repeat([1, -2], [len(y), len(y_target)])
    truth = np.unique(np.append(y, y_target), return_inverse=True)[1]
    candidates = adapters(both)
    head = LogisticRegression(max_iter=1000).set_fit_request(sample_weight=True)
    search = GridSearchCV(
        skada.make_da_pipeline(("adapter", candidates[0]), head),
        {"adapter": [skada.Shared(adapter) for adapter in candidates]},
        cv=SourceTargetShuffleSplit(n_splits=SPLITS, test_size=0.2, random_state=0),
        scoring={"entropy": PredictionEntropyScorer(), "truth": SupervisedScorer()},
        refit="entropy",
        error_score="raise",
    )
    # The target's labels reach the second scorer alone, which chooses nothing.
    search.fit(both, np.where(domain > 0, truth, -1), sample_domain=domain, target_labels=truth)
    predictions = search.best_estimator_.predict(both[len(y) :], sample_domain=domain[len(y) :])
    return {
        "accuracy": float(np.mean(predictions == truth[len(y) :])),
        "chosen": type(candidates[search.best_index_]).__name__.removesuffix("Adapter"),
        "candidates": search.cv_results_["mean_test_truth"].tolist(),
        "fit_seconds": search.cv_results_["mean_fit_time"].tolist(),
    }


def race(name, folder, results):
    """Our seconds, SKADA's, our accuracy, SKADA's, and its best candidate's."""
    data, source, target, label = PAIRS[name]
    X, y = read_domain(folder / data / source, label)
    X_target, y_target = read_domain(folder / data / target, label)
    peer, peer_seconds = scored(results, [name, ROWS, SPLITS], partial(searched, X, y, X_target, y_target))
    start = time.process_time()
    accuracy = AutoClassifier(random_state=0).fit(X, y, X_target=X_target).score(X_target, y_target)
    figures = time.process_time() - start, peer_seconds, accuracy, peer["accuracy"], max(peer["candidates"])
    print_row(name, *figures, chosen=peer["chosen"])
    return figures


def print_row(name, seconds, peer_seconds, *accuracies, chosen=""):
    percents = (f"{100 * accuracy:.1f}" for accuracy in accuracies)
    row(name, f"{seconds:.1f}", f"{peer_seconds:.0f}", f"{peer_seconds / seconds:.0f}x", *percents, chosen)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--results", type=Path, required=True, help="a .jsonl file that keeps SKADA's runs")
    parser.add_argument("--only", nargs="+", choices=PAIRS, default=list(PAIRS), metavar="PAIR")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="skada|ot")
    warnings.filterwarnings("ignore", "divide by zero")  # SKADA's scorer takes the logarithm of 0, and allows for it.
    header("Pair", "Ours (s)", "SKADA (s)", "Speed-up", "Ours (%)", "SKADA (%)", "Its best (%)", "It chose")
    with threadpool_limits(1):
        races = np.array([race(name, arguments.data, arguments.results) for name in arguments.only])
    print_row("Mean", *races.mean(axis=0))
    seconds, peer_seconds, accuracy, peer_accuracy, _ = races.T
    return 0 if (peer_seconds >= GOAL * seconds).all() and (accuracy > peer_accuracy).all() else 1


if __name__ == "__main__":
    sys.exit(main())
