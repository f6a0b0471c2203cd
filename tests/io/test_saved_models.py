"""Files saved by earlier releases open whole and predict what they did. make_saved_models.py writes them."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import acclimate
from acclimate.catalogue import _model_modules
from acclimate.core.records import RECORD_TYPES
from acclimate.io.model_file import FORMAT_VERSION

DATA = Path(__file__).parents[1] / "data"
FILES = sorted(DATA.glob("format-*/*.acclimate"))
#: Each task's own tests predict with these.
TASK_FILES = sorted(DATA.glob("format-*/tasks/*.acclimate"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_opens_whole_and_predicts_the_same(path):
    expected, model = json.loads(path.with_suffix(".json").read_text()), acclimate.load(path)
    assert set(expected["attributes"]) <= set(vars(model))
    if expected["outputs"]:
        rows = pd.DataFrame(expected["rows"]) if isinstance(expected["rows"], dict) else expected["rows"]
        np.testing.assert_allclose(model.outputs(rows), expected["outputs"], atol=1e-7)


def test_every_version_and_every_kind_of_record_is_among_them():
    assert {path.parent.name for path in FILES} == {f"format-{version + 1}" for version in range(FORMAT_VERSION)}
    list(_model_modules())  # Registers every record.
    tags = {
        record["tag"]
        for path in FILES + TASK_FILES
        for record in json.loads(zipfile.ZipFile(path).read("model.json"))["records"]
    }
    # These two serve a user's own pickled estimator, which no release can promise to open.
    assert set(RECORD_TYPES) - tags == {"foreign", "one_hot"}
