"""A model of images or of texts, adapted without its source."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app


@pytest.mark.filterwarnings("ignore:No prediction")
def test_a_model_of_a_folder_adapts_to_another(folders, image_network):
    def run(*arguments):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    run("fit", "source", "--encoder", str(image_network), "--out", "given")
    shutil.rmtree("source")
    Path("target/broken.jpg").write_text("not an image")
    assert "'target/broken.jpg'" in run("adapt", "given", "target", "--out", "run")
    written = pd.read_csv("run/predictions.csv").dropna()
    assert list(written.prediction) == [Path(path).name.split("-")[0] for path in written.path]
    assert len(written) == 24


def test_every_description_of_a_text_is_handed_over(reviews, text_network, tmp_path):
    acclimate.AutoClassifier(encoder=text_network, random_state=0).fit(*reviews("books")).save(tmp_path / "model")
    model = acclimate.load(tmp_path / "model").adapt(reviews("kitchen")[0])
    assert len(model.handover_.descriptions) == 2
    assert model.diagnosis_.columns[0].change == "content"
    assert model.score(*reviews("kitchen")) > 0.9
