"""Writes the saved models of the current format version: python tests/io/make_saved_models.py

Files that exist are never rewritten. They stand for users' files, which every later release must open.
"""

import json
import sys
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import acclimate
from acclimate import deep
from acclimate.encode.networks import Tuning
from acclimate.io.model_file import FORMAT_VERSION

sys.path.insert(0, str(Path(__file__).parents[1]))
from contract.cases import build, fit
from deep_problems import bars
from problems import blobs, many_columns, mixed_table

FOLDER = Path(__file__).parents[1] / "data" / f"format-{FORMAT_VERSION}"


def reviews(seed):
    rng, y = np.random.default_rng(seed), np.arange(60) % 2
    filler = ["the", "kettle", "book", "was", "very", "quite", "for", "price"]
    return pd.DataFrame({"review": [" ".join([*rng.choice(filler, 7), ["dull", "great"][label]]) for label in y]}), y


def models():
    """A name, a fitted model and rows to predict. Between them they hold every kind of record."""
    (table, labels), (target, _) = mixed_table(0, rows=120), mixed_table(1, rows=120, shift=1)
    halves = np.resize(["a", "b"], 120)
    auto = acclimate.AutoClassifier(random_state=0)
    yield "auto-table", auto.fit(table, labels, X_target=target, domains=halves, target_domains=halves), target
    auto = acclimate.AutoRegressor(random_state=0)
    yield "auto-regression", auto.fit(table, np.exp(table.temperature - 37), X_target=target), target
    X, y, X_target, _ = many_columns(rows=200)
    yield "auto-columns", acclimate.AutoClassifier(random_state=0).fit(X, y, X_target=X_target), X_target
    (text, y), (new_text, _) = reviews(0), reviews(1)
    yield (
        "auto-text",
        acclimate.AutoClassifier(encoder="ngrams", random_state=0).fit(text, y, X_target=new_text),
        new_text,
    )
    # Its answers depend on a download, so only opening it is tested.
    yield "auto-encoder", acclimate.AutoClassifier(random_state=0).fit(text, y, X_target=new_text), new_text[:0]

    X, y, X_target, y_target = blobs(rows=40)
    known = np.where(np.arange(40) < 10, y_target, np.nan)
    for name, method in acclimate.methods().items():
        if method.facts.tasks == ("regression",):
            yield name, method(random_state=0).fit(X, X[:, 0] ** 2, X_target=X_target), X_target
            continue
        if method.extra:
            yield name, fit(build(method, width=4, epochs=1), X, y, X_target, y_target), X_target
            continue
        yield (
            name,
            method(random_state=0).fit(X, y, X_target=X_target, y_target=known, domains=np.arange(40) // 20),
            X_target,
        )
    yield (
        "TrAdaBoost-R2",
        acclimate.TrAdaBoost(two_stage=False, random_state=0).fit(X, X[:, 1], X_target=X_target, y_target=known),
        X_target,
    )
    yield "own-settings", acclimate.CORAL(LogisticRegression()).fit(X, y, X_target=X_target), X_target
    rows, new = sparse.csr_array(X), sparse.csr_array(X_target)
    yield "sparse", acclimate.NoAdaptation().fit(rows, y, X_target=new, y_target=known), X_target
    y = np.where(np.arange(40) < 20, 2, y)
    yield (
        "absent-class",
        acclimate.DistributionWeighted().fit(
            X, y + (np.arange(40) == 0), X_target=X_target, domains=np.arange(40) // 10
        ),
        X_target,
    )


def later_models():
    """Images, a fine-tuned encoder, and the automatic mode without its source or along an index."""
    (images, y), (new, _) = bars(rows=16, side=10), bars(1, rows=16, side=8)
    wide, _ = bars(1, rows=16, side=10, offset=2)
    yield "auto-edges", acclimate.AutoClassifier(adaptable=False, random_state=0).fit(images, y, X_target=wide), wide
    yield "deep-images", deep.DANN(width=4, epochs=1, random_state=0).fit(images, y, X_target=new), new
    (text, y), (new_text, _) = reviews(0), reviews(1)
    model = deep.SourceOnly(width=4, epochs=1, random_state=0).fit(text, y)
    (column,) = model.predictor_.encoder.columns
    # Real tuned weights would fill many megabytes, so only opening it is tested.
    tuned = replace(column.network, tuning=Tuning({"weight": np.zeros(2, dtype=np.float32)}))
    encoder = replace(model.predictor_.encoder, columns=(replace(column, network=tuned),))
    model.predictor_, model._checked_rows = replace(model.predictor_, encoder=encoder), new_text[:0]
    yield "deep-tuned", model, new_text[:0]

    X, y, X_target, _ = blobs(rows=120)
    X_target[0, 0] = 9999
    model = acclimate.AutoClassifier(adaptable=False, random_state=0)
    yield "auto-wild", model.fit(X, y, X_target=X_target), X_target
    words = sparse.hstack([sparse.csr_array(X), sparse.random_array((120, 80), density=0.06, rng=0)], format="csr")
    model = acclimate.AutoClassifier(method="OnlineAdapter", random_state=0).fit(words, y).adapt(words)
    yield "auto-handover", model, words[:3].toarray()
    turn, side = np.radians(np.r_[np.zeros(100), np.linspace(0, 120, 400)]), np.resize([-4, 4], 500)
    X = side[:, None] * np.column_stack([np.cos(turn), np.sin(turn)]) + np.random.default_rng(0).normal(size=(500, 2))
    model = acclimate.AutoClassifier(random_state=0)
    yield "auto-index", model.fit(X[:100], side[:100], X_target=X[100:], target_domain_index=turn[100:]), X[100:]


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, model, rows in chain(models(), later_models()):
        if not (path := FOLDER / f"{name}.acclimate").exists():
            model.save(path)
            rows = rows[:3]
            stored = (
                rows.astype(object).where(rows.notna(), None).to_dict("list")
                if hasattr(rows, "iloc")
                else rows.tolist()
            )
            expected = {
                "rows": stored,
                "outputs": model.outputs(rows).tolist(),
                "attributes": sorted(vars(acclimate.load(path))),
            }
            path.with_suffix(".json").write_text(json.dumps(expected, default=str) + "\n")


if __name__ == "__main__":
    main()
