import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dense_problems import FLAGS, TINY, command, needs_the_extra, planned, reached, same_weights, saved, spots

import acclimate
from acclimate.core.backend import torch
from acclimate.core.errors import InputError
from acclimate.tasks import RegDA, read
from acclimate.tasks.keypoints.heat_maps import divergence, gaussians, ground_false, located
from acclimate.tasks.keypoints.points import Objects

needs_the_extra()
(X, y), (X_target, y_target) = spots(), spots(seed=1, dim=True)
NAMES = ("red", "green", "blue")
FROZEN = Path(__file__).parents[1] / "data/format-1/tasks"


def tiny(**settings):
    return RegDA(**TINY | {"epochs": 2} | settings)


@pytest.fixture(scope="module")
def model():
    return tiny().fit(X, y, X_target=X_target)


def test_the_ground_false_is_zero_at_its_keypoint_and_peaks_at_the_others():
    cells = np.array([(2, 3), (20, 4), (10, 12)])
    maps = gaussians(torch.tensor((cells[None] + 0.5) / [24, 16]), (16, 24))
    assert np.allclose(ground_false(maps)[0][:, cells[:, 1], cells[:, 0]], 1 - np.eye(3))
    lone = ground_false(maps[:, :1])[0, 0]
    assert (float(lone[3, 2]), float(lone[12, 10])) == pytest.approx((0, 1))


@pytest.mark.parametrize("seed", range(3))
def test_a_heat_map_gives_its_point_back_and_is_nearest_to_itself(seed):
    points = torch.tensor(np.random.default_rng(seed).uniform(0.2, 0.8, (2, 5, 2)))
    maps = gaussians(points, (16, 24))
    logits = (maps + 1e-12).log()
    assert ((located(logits)[..., :2] - points).abs() * torch.tensor([24, 16])).max() < 0.1
    assert float(divergence(logits, maps)) == pytest.approx(0, abs=1e-6)
    assert divergence(logits.flip(1), maps) > 1
    assert divergence(logits.flip(1), maps, torch.zeros(2, 5)) == 0


def test_step_b_changes_only_the_adversary_and_step_c_only_the_features():
    network, adversary, (a, b, c), moment = planned(tiny(), X, y, X_target=X_target)
    assert [list(step.updates) for step in (a, b, c)] == [[network, adversary], [adversary], [network.body]]
    source, against, agreeing = a.losses(moment), b.losses(moment)["ground false"], c.losses(moment)["target disparity"]
    assert reached(source["source disparity"], adversary)
    assert not reached(source["source disparity"], network.head)
    assert reached(against, adversary)
    assert not reached(against, network)
    assert reached(agreeing, network.body.encoder.stem)
    assert not reached(agreeing, network.head)


def test_step_c_descends_the_disparity_in_proportion_to_strength():
    slopes = []
    for strength in (1, 3):
        network, _, (_, b, c), moment = planned(tiny(strength=strength), X, y, X_target=X_target)
        weight = network.body.merges[-1][0].weight
        before = (b.losses(moment), c.losses(moment))[1]["target disparity"]
        slopes.append(torch.autograd.grad(before, weight)[0])
    assert torch.allclose(3 * slopes[0], slopes[1], atol=1e-5)
    maps = moment.kept["target"][1]
    weight.data -= 0.02 * slopes[1] / slopes[1].norm()
    b.losses(moment)
    moment.kept["target"] = moment.kept["target"][0], maps
    assert c.losses(moment)["target disparity"] < before


def test_adapting_solves_a_shift_that_the_source_alone_does_not():
    source, target, held_out = spots(32), spots(32, 1, dim=True)[0], spots(16, 2, dim=True)
    plain, adapted = (
        tiny(epochs=20, width=16, strength=strength, device=None).fit(*source, X_target=target) for strength in (0, 1)
    )
    assert plain.evaluate(*spots(16, 2))["pck_0.1"] > 0.75
    assert adapted.evaluate(*held_out)["pck_0.1"] > max(0.7, plain.evaluate(*held_out)["pck_0.1"] + 0.15)


def test_no_strength_is_the_source_alone_and_a_seed_gives_one_model(model, tmp_path):
    alone = tiny().fit(X, y)
    assert "without adapting" in " ".join(alone.notes_)
    assert same_weights(alone, tiny(strength=0).fit(X, y, X_target=X_target))
    assert same_weights(model, tiny(checkpoint=tmp_path).fit(X, y, X_target=X_target))
    assert not same_weights(model, alone)
    assert not same_weights(model, tiny(adversarial_weight=0).fit(X, y, X_target=X_target))


def test_some_target_keypoints_are_learned_from(model):
    taught = tiny().fit(X, y, X_target=X_target, y_target=[y_target[0], *[None] * 7])
    assert "target labels" in taught.history_
    assert not same_weights(model, taught)


def test_a_saved_model_predicts_alike_for_one_image_or_many(model, tmp_path):
    model.save(tmp_path / "model.acclimate")
    loaded = acclimate.load(tmp_path / "model.acclimate").set_params(device="cpu")
    assert np.allclose(loaded.predict(X_target[3:4]), model.predict(X_target)[3:4], atol=1e-3)
    assert loaded.predict([]).shape == (0, 3, 3)


def test_pck_counts_labelled_points_within_a_share_of_the_longer_side(model):
    truth = [[(10, 10, 2), (20, 10, 1), (30, 30, 0)]]
    found = np.array([[(11.9, 10, 1), (20, 12.1, 1), (0, 0, 1)]])
    scores = model.metrics(X[:1], truth, found)
    assert scores == pytest.approx({"pck": 0.5, "pck_0.02": 0, "pck_0.1": 1, "mean_error": 0.05})
    assert model.metrics([(X[0], (5, 5, 25, 15))], truth, found)["mean_error"] == pytest.approx(0.1)


def test_a_box_is_cut_out_and_its_points_return_to_the_whole_image():
    box = np.array([4, 4, 36, 28])
    model = tiny().fit([(image, box) for image in X], y)
    wide = np.pad(X[0], ((10, 0), (50, 0), (0, 0)))
    near, far = model.predict([(np.pad(X[0], ((0, 0), (0, 1), (0, 0))), box), (wide, box + np.array([50, 10] * 2))])
    assert np.allclose(far - near, [50, 10, 0], atol=0.01)
    with pytest.raises(InputError, match="Give each a box"):
        model.predict(X)
    whole = tiny().fit([(image, box) for image in X], y, X_target=X_target)
    assert "whole images were used" in " ".join(whole.notes_)
    assert whole.predict(X).shape == (8, 3, 3)


def test_every_form_of_keypoints_gives_the_same_points():
    points = np.array(y)
    points[0, 1] = np.nan
    columns = [f"{name}_{axis}" for name in NAMES for axis in "xy"]
    forms = [
        np.dstack([np.nan_to_num(points, nan=5), 2 * ~np.isnan(points[..., 0])]),
        np.nan_to_num(points, nan=-1).tolist(),
        [dict(zip(NAMES[::-1], each[::-1], strict=True)) for each in points],
        pd.DataFrame(points.reshape(8, 6), columns=columns).iloc[:, ::-1],
        pd.DataFrame(points.reshape(8, 6), columns=["X1", "Y1", "X2", "Y2", "X3", "Y3"]).iloc[:, ::-1],
    ]
    for form in forms:
        assert np.array_equal(Objects.of(X, "X").points(form, NAMES)[1], points, equal_nan=True)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([(1, 1), (2, 2), (10, 38)], r"X\[3\]: the keypoint '2' at \(10, 38\) lies outside its image of 40 x 32"),
        ([(1, 1), (2, np.inf), (3, 3)], "lies outside"),
        ([(1, 1), (2, np.nan), (3, 3)], "only one of x and y"),
        ([(1, 1), (2, 2)], r"X\[3\] has 2 keypoints, where 3 are expected"),
        ([1, 1, 2, 2, 3, 3], "must be rows of x and y"),
        ({"nose": (1, 1)}, "the keypoint 'nose'"),
    ],
)
def test_bad_keypoints_are_refused_before_any_network_is_looked_for(points, message):
    with pytest.raises(InputError, match=message):
        tiny(network="not a network").fit(X, [*y[:3], points, *y[4:]])


def test_shares_and_bad_boxes_are_refused():
    with pytest.raises(InputError, match="Give them in pixels"):
        tiny().fit(X, np.array(y) / 40)
    for box, message in [((9, 9, 5, 20), "has no area"), ((50, 0, 60, 9), "lies outside"), ((1, 2), "four numbers")]:
        with pytest.raises(InputError, match=message):
            tiny().fit([(image, box) for image in X], y)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """source and target, each as a folder of images, a table and a COCO file."""
    monkeypatch.chdir(tmp_path)
    for name, (images, points) in {"source": (X, y), "target": (X_target, y_target)}.items():
        paths = [saved(image, Path(f"{name}/{at}.png")) for at, image in enumerate(images[:4])]
        columns = [f"{point}_{axis}" for point in NAMES for axis in "xy"]
        table = pd.DataFrame(np.reshape(points[:4], (4, 6)).round(2), pd.Index(paths, name="image"), columns)
        table.to_csv(f"{name}.csv")
        common = {"category_id": 5, "bbox": [2, 2, 36, 28], "area": 1000, "iscrowd": 0, "num_keypoints": 3}
        content = {
            "images": [{"id": 10 + at, "file_name": f"{at}.png", "width": 40, "height": 32} for at in range(4)],
            "categories": [{"id": 5, "name": "spots", "keypoints": NAMES}, {"id": 6, "name": "other"}],
            "annotations": [
                {"id": at + 1, "image_id": 10 + at, "keypoints": np.c_[each.round(2), [2] * 3].ravel().tolist()}
                | common
                for at, each in enumerate(points[:4])
            ],
        }
        Path(f"{name}.json").write_text(json.dumps(content))


def fit(source, target, out, status=0):
    return command(
        "fit", source, target, "--task", "keypoints", *FLAGS, "--set", "device=cpu", "--out", out, status=status
    )


def test_the_commands_fit_score_and_predict_and_scored_points_change_nothing(files):
    assert "pck" in fit("source.csv", "target.csv", "scored")
    fit("source.json", "target", "bare")
    assert same_weights(*(acclimate.load(f"{run}/model.acclimate") for run in ("scored", "bare")))
    assert len(list(Path("bare/pictures").glob("*.png"))) == 4
    command("predict", "bare", "target.csv", "--out", "again.csv")
    first, second = pd.read_csv("scored/predictions.csv"), pd.read_csv("again.csv")
    assert list(first.columns) == [*pd.read_csv("target.csv").columns, "score"]
    pd.testing.assert_frame_equal(first, second, atol=0.1)
    assert read("again.csv", "keypoints").y[0].names == NAMES


def test_coco_s_own_library_opens_the_results(files):
    from pycocotools.coco import COCO

    fit("source.json", "target.json", "run")
    results = COCO("target.json").loadRes("run/predictions.json").dataset["annotations"]
    assert [(each["image_id"], each["category_id"], len(each["keypoints"])) for each in results] == [
        (10 + at, 5, 9) for at in range(4)
    ]
    assert read("target.json", "keypoints").X[0].box == (2, 2, 38, 30)


def changed(path, change):
    content = json.loads(Path(path).read_text())
    change(content["annotations"])
    Path(path).write_text(json.dumps(content))
    return path


def test_crowds_and_other_categories_are_no_objects(files):
    path = changed("source.json", lambda found: (found[0].update(iscrowd=1), found[1].update(category_id=6)))
    changed(path, lambda found: found[2].update(iscrowd="0"))
    assert [Path(item.image).name for item in read(path, "keypoints").X] == ["2.png", "3.png"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keypoints": [1, 2, 2]}, "annotation 2 of image 11: 'keypoints' must be a list of 9 numbers"),
        ({"keypoints": [90, 2, 2] * 3}, "annotation 2 of image 11: the keypoint 'red' at (90, 2) lies outside"),
        ({"bbox": [2, 2, 0, 9]}, "annotation 2 of image 11: the box (2, 2, 2, 11) has no area"),
        ({"image_id": 10, "bbox": [3, 3, 30, 20]}, "several objects, which only boxes can tell apart"),
    ],
)
def test_a_bad_annotation_is_named(files, change, message):
    assert message in fit(changed("source.json", lambda found: found[1].update(change)), "target", "run", status=2)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("image,x0,y0\nsource/0.png,5,5\nsource/1.png,5,50\n", "line 3: the keypoint '0' at (5, 50) lies outside"),
        ("image,x0,y0\nsource/0.png,5,5\nsource/9.png,5,5\n", "line 3: there is no image source/9.png"),
        ("image,x0,y0\nsource/0.png,5,5\nsource/1.png,5,left\n", "line 3"),
        ("image,x0,y0,x1\nsource/0.png,5,5,5\n", "'x1', but not 'y1'"),
        ("image,size\nsource/0.png,5\n", "holds no keypoints"),
        ("image,nose_x,nose_y\nsource/0.png,5,5\n", "target.csv has the keypoint 'red'"),
    ],
)
def test_a_bad_table_is_named(files, source, message):
    Path("bad.csv").write_text(source)
    assert message in fit("bad.csv", "target.csv", "run", status=2)


def test_the_released_file_predicts_as_it_did(monkeypatch):
    monkeypatch.chdir(FROZEN)
    with np.load("RegDA.npz") as stored:
        found = acclimate.load("RegDA.acclimate").predict([(image, stored["box"]) for image in stored["images"]])
        assert np.median(abs(found - stored["predictions"])) < 0.01
        assert np.mean(abs(found - stored["predictions"]) < 0.1) > 0.9
