import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def blobs():
    """Rows and labels of a domain whose first column tells the class, and is moved by `shift`."""

    def blobs(seed, shift, rows=60, columns=3):
        y = np.arange(rows) % 2
        X = np.random.default_rng(seed).normal(size=(rows, columns))
        X[:, 0] += 4 * y + shift
        return X, y

    return blobs


@pytest.fixture
def domains(blobs):
    return {"north": blobs(0, 0), "south": blobs(1, 3), "west": blobs(2, -3)}


@pytest.fixture
def folder(domains, tmp_path, monkeypatch):
    """The domains as tables in sites/, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sites").mkdir()
    for name, (X, y) in domains.items():
        table = pd.DataFrame(X.round(3), columns=["level", "noise", "hum"]).assign(ill=np.where(y, "yes", "no"))
        table.to_csv(f"sites/{name}.csv", index=False)
    return tmp_path / "sites"
