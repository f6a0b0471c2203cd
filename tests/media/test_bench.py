"""Benchmarks on images and texts."""

import shutil

import numpy as np
import pandas as pd
import pytest

import acclimate
from acclimate.bench import benchmark
from acclimate.bench.attempt import Attempt


@pytest.fixture
def photographs(folders):
    (folders / "data").mkdir()
    (folders / "source").rename(folders / "data" / "dim")
    for path in list((folders / "target").iterdir()):
        (own := folders / "data" / "bright" / path.name.split("-")[0]).mkdir(parents=True, exist_ok=True)
        path.rename(own / path.name)
    return folders / "data"


def test_images_are_encoded_once_and_known_by_their_content(photographs, image_network, encoded, monkeypatch):
    def compared(folder, methods=("DomainScaling", "auto"), encoder=image_network):
        return benchmark(folder, methods, seeds=1, pairs=[("dim", "bright")], encoder=encoder, out="out")

    attempts, run = [], Attempt.run
    monkeypatch.setattr(Attempt, "run", lambda attempt: attempts.append(attempt) or run(attempt))
    (photographs / "bright" / "red" / "cut.png").write_bytes(b"not an image")
    results = compared(photographs)
    assert results.runs.set_index("method")["score"][["DomainScaling", "auto"]].tolist() == [1, 1]
    assert len(encoded) - len([cell for cell in encoded if "cut" in cell]) == 48
    assert any("'red/cut.png'" in sentence for sentence in results.notes)
    # A single method is handed numbers, in an order that does not follow the folders.
    assert isinstance(attempts[0].X_test, np.ndarray)
    assert (attempts[0].arguments["y"][1:] != attempts[0].arguments["y"][:-1]).sum() > 3

    moved = shutil.move(photographs, "moved")
    (photographs.parent / "moved/dim/red/red-00.png").rename("moved/dim/red/renamed.png")
    assert compared(moved).fitted == 0
    other = shutil.copytree(image_network, "other")
    (photographs.parent / "other/config.json").write_text((image_network / "config.json").read_text() + " ")
    assert compared(moved, "NoAdaptation", other).fitted == 1
    shutil.copy("moved/dim/red/red-02.png", "moved/dim/red/renamed.png")
    assert compared(moved, "NoAdaptation").fitted == 1


def test_texts_are_encoded_once_and_a_network_can_be_fine_tuned(reviews, text_network, encoded):
    domains = {topic: reviews(topic) for topic in ("books", "kitchen")}
    runs = benchmark(domains, "CORAL", seeds=2, encoder=text_network).runs
    assert runs["score"].mean() > 0.6
    assert len(encoded) == len({text for texts, _ in domains.values() for text in texts})
    tuned = acclimate.deep.DANN(encoder=text_network, fine_tune=True, epochs=1)
    assert benchmark(domains, tuned, seeds=1, pairs=[("books", None)]).runs["score"].notna().tolist() == [True] * 2


def test_a_table_may_name_images_beside_other_columns(photographs, image_network):
    for domain in ("dim", "bright"):
        paths = [str(path.relative_to(photographs)) for path in sorted((photographs / domain).glob("*/*"))]
        table = pd.DataFrame(
            {"photo": [*paths[:-1], "gone.png"], "age": np.arange(24) % 5, "label": [0] * 12 + [1] * 12}
        )
        table.to_csv(photographs / f"{domain}.csv", index=False)
    results = benchmark(photographs, "DomainScaling", label="label", seeds=1, encoder=image_network)
    assert results.layout == "tables"
    assert results.runs.query("method == 'DomainScaling'")["score"].tolist() == [1, 1]
