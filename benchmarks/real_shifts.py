"""Pairs of real domains from a data folder.

It has a folder a data set, with a .csv or .npz (X, y) file a domain and a meta.json that gives `task`, `label` and
`domains`. Each domain is adapted to the next.
"""

import json

import numpy as np
import pandas as pd

SETS = """
office-caltech-surf digits-jda gas-sensor-drift amazon-reviews-400 single-cell-lines heart-disease adult-by-sector
bank-marketing compas electricity german-credit mushrooms occupancy weather-noaa abalone ames-housing beijing-pm25
bike-by-season california-housing nir-tablets student-performance wine-quality
"""
ROWS, PAIRS = 1000, 4


def halves_of(meta):
    """The rows of a source and of a target: even and odd, if the set holds the same specimens in each domain."""
    return (slice(0, None, 2), slice(1, None, 2)) if meta.get("paired_rows") else (slice(None),) * 2


def read_domain(folder, name, label, half, most=ROWS):
    if (path := folder / f"{name}.npz").exists():
        arrays = np.load(path)
        X, y = arrays["X"].reshape(len(arrays["y"]), -1), arrays["y"]
    else:
        X = pd.read_csv(folder / f"{name}.csv", low_memory=False)
        y = np.array(X.pop(label).tolist())
    rows = np.random.default_rng(0).permutation(np.arange(len(y))[half])[:most]
    return (X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]), y[rows]


def pairs(folder):
    """The family, the task, and (X, y, X_target, y_target) of each pair."""
    meta = json.loads((folder / "meta.json").read_text())
    names = list(meta["domains"])
    halves = halves_of(meta)
    for source, target in list(zip(names, names[1:] + names[:1], strict=True))[:PAIRS]:
        X, y = read_domain(folder, source, meta["label"], halves[0])
        family = "regression" if meta["task"] == "regression" else "tables" if hasattr(X, "iloc") else "features"
        yield family, meta["task"], (X, y, *read_domain(folder, target, meta["label"], halves[1]))
