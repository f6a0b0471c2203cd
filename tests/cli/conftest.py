import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def tables():
    """A source and a shifted target, both labelled."""

    def table(seed, shift, rows=80):
        rng = np.random.default_rng(seed)
        sick = np.arange(rows) % 2
        return pd.DataFrame(
            {
                "patient": [f"{seed}{number:03}".zfill(6) for number in range(rows)],
                "level": (rng.normal(size=rows) + 3 * sick + shift).round(2),
                "region": rng.choice(["NA", "EU", "São Paulo"], rows),
                "outcome": np.where(sick, "sick", "well"),
            }
        )

    return table(1, 0), table(2, -1)


@pytest.fixture
def files(tables, tmp_path, monkeypatch):
    """An empty working folder with source.csv, target.csv, and labelled.csv: the target with its labels."""
    monkeypatch.chdir(tmp_path)
    tables[0].to_csv("source.csv", index=False)
    tables[1].to_csv("labelled.csv", index=False)
    tables[1].drop(columns="outcome").to_csv("target.csv", index=False)
    return tmp_path


@pytest.fixture
def fit(run, files):
    """The quickest fit, into run/."""

    def fit(*options, source="source.csv", target="target.csv", status=0):
        return run("fit", source, target, "--method", "NoAdaptation", "--out", "run", *options, status=status)

    return fit


@pytest.fixture
def cells():
    return lambda path="run/predictions.csv": pd.read_csv(path, dtype=str, keep_default_na=False)
