"""Comparing detectors, on a miniature of GlobalWheat."""

import numpy as np
import pandas as pd
import pytest
from tasks.freeze_detection import FOLDER, NETWORK, scenes

from acclimate import InputError, tasks
from acclimate.bench import benchmark
from acclimate.bench.attempt import Attempt
from acclimate.bench.metrics import all_scores


def found(*boxes):
    table = np.reshape(boxes, (-1, 5))
    return {"boxes": table[:, :4], "scores": table[:, 4]}


def test_box_accuracy_counts_misses_and_wrong_boxes_and_each_group_once():
    two = {"boxes": [[0, 0, 10, 10], [20, 20, 30, 30]]}
    cases = [
        (two, found([0, 0, 10, 10, 0.9], [20, 20, 30, 25, 0.6], [50, 50, 60, 60, 0.5]), 1),
        (two, found([0, 0, 10, 10, 0.9], [0, 0, 10, 9, 0.9], [20, 20, 30, 24, 0.9]), 1 / 4),
        (two, found(), 0),
        ({"boxes": []}, found([0, 0, 10, 10, 0.9]), 0),
        ({"boxes": []}, found([0, 0, 10, 10, 0.1]), 1),
    ]
    truth, predicted, right = map(np.array, zip(*cases, strict=True))
    assert all_scores("detection", truth, predicted, np.array([0, 1, 1, 1, 1])) == pytest.approx(
        {"box-accuracy": right.mean(), "group-box-accuracy": (right[0] + right[1:].mean()) / 2}
    )


def test_a_detector_is_measured_against_itself_without_adapting(tmp_path, monkeypatch):
    for library in ("torch", "transformers", "pycocotools", "sacrebleu"):
        pytest.importorskip(library)
    Image = pytest.importorskip("PIL.Image")
    (tmp_path / "wheat/images").mkdir(parents=True)
    (tmp_path / "wheat/RELEASE_v1.1.txt").touch()
    for seed, split in enumerate(("train", "test")):
        images, y = scenes(4, seed)
        names, boxes = [f"{split}{at}.png" for at in range(4)], [" ".join(map(str, each["boxes"][0])) for each in y]
        for image, name in zip(images, names, strict=True):
            Image.fromarray(image).save(tmp_path / "wheat/images" / name)
        table = pd.DataFrame({"image_name": names, "BoxesString": boxes, "domain": [0, 0, 0, 1]})
        table.to_csv(tmp_path / f"wheat/official_{split}.csv", index=False)
    attempts, run = [], Attempt.run
    monkeypatch.setattr(Attempt, "run", lambda attempt: attempts.append(attempt) or run(attempt))

    def compared(**options):
        detector = tasks.DADetector(network=str(FOLDER / NETWORK), image_size=64, epochs=1)
        return benchmark(tmp_path / "wheat", {"adapted": detector}, seeds=1, out=tmp_path / "out", **options)

    results = compared()
    assert results.runs["error"].isna().all(), results.failures
    assert results.runs["score"].between(0, 1).all()
    assert [each.model.strength for each in attempts] == [0, 1]
    assert all(each.arguments.keys() == {"X", "y", "X_target"} for each in attempts)
    assert compared().reused == 2
    (failure,) = compared(protocol="generalisation").failures
    assert failure.startswith("adapted failed in 1 run: It needs the target's rows")
    monkeypatch.setattr(Attempt, "run", lambda attempt: pytest.fail("redone"))
    table.assign(BoxesString="1 1 9 9").to_csv(tmp_path / "wheat/official_test.csv", index=False)
    with pytest.raises(pytest.fail.Exception, match="redone"):
        compared()


def test_a_detector_does_not_classify(domains):
    with pytest.raises(InputError, match="DADetector does detection only"):
        benchmark(domains, "DADetector")
