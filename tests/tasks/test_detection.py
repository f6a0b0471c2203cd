import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tasks.freeze_detection import FOLDER, METHODS, scenes, tiny_detr
from typer.testing import CliRunner

import acclimate
from acclimate import tasks
from acclimate.cli import app
from acclimate.core.errors import DivergenceError, InputError
from acclimate.encode.pretrained import Pretrained
from acclimate.tasks.detection import base, d_adapt, geometry, lsda, pixel_stage
from acclimate.tasks.detection.da_detector import consistency_loss
from acclimate.tasks.detection.losses import detection_losses
from acclimate.tasks.detection.scenes import Scenes, Truth, working_size
from acclimate.tasks.images import normalised

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
Image = pytest.importorskip("PIL.Image")
pytest.importorskip("pycocotools")

from acclimate.tasks.detection.network import EarlyStages, LateStages, load_detr  # noqa: E402

X, Y = scenes()
TARGET, TARGET_Y = scenes(4, seed=1, haze=0.5)
WEAK_Y = [{"present": ["kite"]} if each["labels"] == ["kite"] else each for each in Y]


@pytest.fixture(autouse=True)
def few_steps(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for module, name in [(base, "HEAD_STEPS"), (d_adapt, "ADAPTOR_STEPS"), (lsda, "STEPS"), (pixel_stage, "STEPS")]:
        monkeypatch.setattr(module, name, 10)
    # A random network is sure of nothing, and its boxes are loose.
    for name, value in {"SURE": 0.0, "OBJECT_OVERLAP": 0.2, "BACKGROUND_OVERLAP": 0.2}.items():
        monkeypatch.setattr(d_adapt, name, value)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks") / "detr"
    tiny_detr().save_pretrained(folder)
    return str(folder)


@pytest.fixture
def fit(network):
    def fit(name="DADetector", y=Y, X_target=TARGET, y_target=None, **settings):
        settings = {"network": network, "image_size": 64, "epochs": 1, "min_score": 0, "random_state": 0, **settings}
        settings.setdefault("device", "cpu")  # Where runs are compared to the last digit.
        return getattr(tasks, name)(**settings).fit(X, y, X_target=X_target, y_target=y_target)

    return fit


def same_weights(first, second):
    first, second = first.state_["weights"], second.state_["weights"]
    return all(np.allclose(first[name], second[name], rtol=0, atol=1e-7) for name in first)


def assert_alike(found, expected, tolerance=1e-5):
    """Whatever the order of boxes whose scores nearly tie."""
    for one, other in zip(found, expected, strict=True):
        assert len(one["labels"]) == len(other["labels"]) > 0
        rows, others = (np.column_stack([np.divide(each["boxes"], 100), each["scores"]]) for each in (one, other))
        gaps = abs(rows[:, None] - others).max(2) + (np.array(one["labels"])[:, None] != np.array(other["labels"]))
        assert gaps.min(1).max() < tolerance


def command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def saved(name, images):
    Path(name).mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"{name}/{number}.png")
    return [f"{name}/{number}.png" for number in range(len(images))]


def write_table(name, images, y):
    rows = [[path, *each["boxes"][0], each["labels"][0]] for path, each in zip(saved(name, images), y, strict=True)]
    pd.DataFrame(rows, columns=["image", "xmin", "ymin", "xmax", "ymax", "label"]).to_csv(f"{name}.csv", index=False)


def write_coco(name, images, y):
    content = {
        "images": [{"id": 100 + at, "file_name": path} for at, path in enumerate(saved(name, images))],
        "categories": [{"id": 17, "name": "cat"}, {"id": 5, "name": "kite"}],
        "annotations": [
            {"id": at + 1, "image_id": 100 + at, "category_id": 17 if each["labels"] == ["cat"] else 5}
            | {"bbox": [*each["boxes"][0][:2], 36, 34], "area": 36 * 34, "iscrowd": 0}
            for at, each in enumerate(y)
        ],
    }
    Path(f"{name}.json").write_text(json.dumps(content))
    return content


def read_table(*lines, header="image,xmin,ymin,xmax,ymax,label"):
    if not Path("i").exists():
        saved("i", X)
    Path("boxes.csv").write_text("\n".join([header, *lines]) + "\n")
    return tasks.read("boxes.csv", "detection")


class TestNetwork:
    def test_known_classes_start_with_their_pretrained_probabilities(self):
        detr, pixels = tiny_detr(), torch.rand(1, 3, 800, 800)
        rows = tasks.DADetector()._head_rows(["Traffic_Light", "cat"], detr.config.id2label)
        assert rows == (2, 1)
        with torch.no_grad():
            expected = detr(normalised(pixels))
            seen = LateStages(detr, 3, rows)(list(EarlyStages(detr, 3)(pixels)))
        probabilities = expected.logits.softmax(-1)
        torch.testing.assert_close(seen.logits.softmax(-1)[..., :2], probabilities[..., [2, 1]], atol=1e-3, rtol=0)
        torch.testing.assert_close(seen.boxes, expected.pred_boxes, atol=1e-3, rtol=0)
        pooled = LateStages(detr, 3, None).classes(expected.last_hidden_state).softmax(-1)
        torch.testing.assert_close(pooled[..., 1], probabilities[..., -1])

    def test_padding_is_masked(self):
        late, small, large = LateStages(tiny_detr(), 4, [1]), torch.rand(16, 2, 2), torch.rand(16, 3, 4)
        alone, padded = late([small]), late([small, large])
        assert padded.inside.sum(1).tolist() == [4, 12]
        torch.testing.assert_close(padded.logits[0], alone.logits[0], atol=1e-4, rtol=0)

    def test_weights_named_as_in_timm_find_their_layers(self):
        from acclimate.tasks.detection.network import _timm_names

        for old, new in {
            "bn1.weight": "embedder.embedder.normalization.weight",
            "layer3.12.conv1.weight": "encoder.stages.2.layers.12.layer.0.convolution.weight",
            "layer1.0.downsample.1.bias": "encoder.stages.0.layers.0.shortcut.normalization.bias",
        }.items():
            renamed = {re.sub(*pair, f"backbone.model.{old}") for pair in _timm_names().items()}
            assert renamed == {f"backbone.model.{old}", f"backbone.model.{new}"}

    def test_another_kind_of_network_is_refused(self, tmp_path):
        transformers.ResNetModel(tiny_detr().config.backbone_config).save_pretrained(tmp_path / "other")
        with pytest.raises(InputError, match="needs a DETR"):
            load_detr(Pretrained.named(tmp_path / "other"))

    def test_matched_statistics_undo_an_even_haze(self):
        early, clear = EarlyStages(tiny_detr(), 3), list(torch.rand(4, 1, 3, 64, 64))
        hazy = [0.2 * image + 0.6 for image in clear]
        matched = early.corrected(early.correction(clear, hazy, 1.0))
        mean, variance, _ = matched.moments(hazy)
        torch.testing.assert_close(mean, early.moments(clear)[0], atol=1e-4, rtol=0)
        assert (early.moments(hazy)[1] / early.moments(clear)[1]).max() < 0.05
        assert 0.9 < variance.sum() / early.moments(clear)[1].sum() < 1.1
        # Up to the very edges.
        assert (matched(hazy[0]) - early(clear[0])).norm() < 0.3 * early(clear[0]).norm()
        blank = early.correction(clear, [torch.zeros(1, 3, 32, 32)], 1.0)
        assert all(np.isfinite(values).all() for values in blank.values())

    @pytest.mark.parametrize(
        ("size", "expected"), [((400, 300), (352, 256)), ((300, 400), (256, 352)), ((90_000, 10), (512, 32))]
    )
    def test_working_size(self, size, expected):
        assert working_size(size, 256) == expected

    def test_a_crop_shows_its_box(self):
        scene = Scenes(X[1:2], [None], 64, torch.nn.Identity(), "cpu")
        crop = scene.crop_maps(0, np.array(Y[1]["boxes"]) / (96, 64, 96, 64), 0.9)
        assert abs(255 * crop[0].permute(1, 2, 0).numpy() - (40, 40, 220)).max() < 1


class TestLoss:
    boxes = np.array([[0.1, 0.1, 0.4, 0.5], [0.5, 0.2, 0.9, 0.9], [0.3, 0.6, 0.5, 0.8]])

    def test_it_is_that_of_transformers_in_any_order_of_boxes(self):
        detr, classes = tiny_detr(), np.array([0, 3, 1])
        labels = [
            {"class_labels": torch.tensor(classes[:n]), "boxes": torch.tensor(geometry.centred(self.boxes[:n])).float()}
            for n in (3, 0)
        ]
        out = detr(torch.rand(2, 3, 64, 64), labels=labels)
        for order in ([0, 1, 2], [2, 0, 1]):
            truths = [Truth(self.boxes[order], classes[order]), Truth(self.boxes[:0], classes[:0])]
            torch.testing.assert_close(sum(detection_losses(out.logits, out.pred_boxes, truths).values()), out.loss)

    @pytest.mark.parametrize(
        ("more", "taught"),
        [({}, [0, 1, 2, 3]), ({"ignored": boxes[1:2]}, [0, 2, 3]), ({"present": (0,)}, [0, 1])],
    )
    def test_what_may_be_an_object_is_not_taught_as_background(self, more, taught):
        logits = torch.tensor([[[0.0, 0], [0, 0], [1, 0], [2, 0]]], requires_grad=True)
        boxes = torch.tensor(geometry.centred(self.boxes[[0, 1, 2, 2]])[None]).float()
        detection_losses(logits, boxes, [Truth(self.boxes[:1], np.array([0]), **more)])["classes"].backward()
        assert np.flatnonzero(logits.grad[0, :, 0]).tolist() == taught

    def test_box_arithmetic(self):
        rng = np.random.default_rng(0)
        first, second = (geometry.cornered(rng.uniform(0.1, 0.9, (40, 4))) for _ in range(2))
        np.testing.assert_allclose(geometry.moved(first, geometry.offsets(first, second)), second, atol=1e-12)
        np.testing.assert_allclose(geometry.overlaps(first, geometry.enlarged(first, 2)).diagonal(), 0.25)
        scores, classes = rng.random(40), rng.integers(2, size=40)
        kept = geometry.without_duplicates(first, scores, classes, 0.3)
        clashes = (geometry.overlaps(first, first[kept]) > 0.3) & (classes[:, None] == classes[kept])
        assert (clashes[kept] == np.eye(len(kept))).all()
        assert (clashes & (scores[:, None] <= scores[kept])).any(1).all()


class TestDADetector:
    def test_consistency(self):
        positions, inside = torch.tensor([[0.8, 0.8, 0.0], [0.3, 0.3, 0.3]]), torch.tensor([[1, 1, 0], [1, 1, 1]])
        regions, weights = torch.tensor([[0.8, 0.8], [0.3, 0.3]]), torch.ones(2, 2)
        assert consistency_loss(positions, inside, regions, weights) == pytest.approx(0, abs=1e-6)
        assert consistency_loss(positions, inside, regions.flip(0), weights) == pytest.approx(0.5)

    @pytest.mark.parametrize(("term", "sign"), [("image domain", -1), ("instance domain", -1), ("consistency", 1)])
    def test_each_term_reaches_the_backbone_and_only_the_domain_terms_are_reversed(self, term, sign):
        detr, model = tiny_detr(), tasks.DADetector()
        early, late = EarlyStages(detr, 3), LateStages(detr, 3, [1])
        judges, maps = model._judges(late), [list(early(torch.rand(2, 3, 64, 64) * gain)) for gain in (1, 0.3)]
        late.classes.register_forward_hook(lambda layer, inputs, logits: 0 * logits)  # Keeps the weights constant.
        weights = list(late.backbone.parameters())

        def loss():
            return model._alignment(judges, late(maps[0]), late(maps[1]), 1.0)[term]

        gradients = torch.autograd.grad(before := loss(), weights)
        length = torch.cat([each.flatten() for each in gradients]).norm()
        assert length > 0
        for each, gradient in zip(weights, gradients, strict=True):
            each.data += 0.01 * gradient / length
        assert sign * (loss() - before) > 0

    def test_it_learns_to_find_the_blocks(self, fit):
        model = fit(X_target=None, epochs=60, batch_size=6, learning_rate=5e-3, device=None)
        assert model.evaluate(X, Y)["AP50"] > 0.5
        assert "no target" in model.notes_[0]

    def test_the_discriminators_alone_change_the_detector(self, fit):
        model = fit(match_statistics=False)
        assert model.state_["correction"] is None
        assert not same_weights(model, fit(strength=0))

    def test_restyled_images_keep_their_boxes(self, fit, monkeypatch):
        sources, translate = [], tasks.DADetector._translate_source

        def watched(self, course):
            sources.append(course.source)
            translate(self, course)
            sources.append(course.source)

        monkeypatch.setattr(tasks.DADetector, "_translate_source", watched)
        assert {"translation", "cycle", "judges"} <= set(fit(pixel_level=True, device=None).history_)
        before, after = sources
        assert after.truths is before.truths
        assert after.pixels(1).shape == before.pixels(1).shape
        assert not torch.equal(after.pixels(1), before.pixels(1))

    @pytest.mark.parametrize("stages", [0, 4])
    def test_any_number_of_stages_may_be_frozen(self, fit, stages):
        model = fit(frozen_stages=stages)
        assert any(name.startswith("backbone") for name in model.state_["weights"]) == (stages < 4)
        assert model.predict(TARGET[:1])[0]["boxes"].shape == (12, 4)

    def test_new_and_numbered_classes_and_images_without_objects(self, fit):
        table = pd.DataFrame([[5, 5, 30, 30, 7]], columns=["xmin", "ymin", "xmax", "ymax", "label"])
        tensors = {"boxes": torch.tensor([[5, 5, 30, 30.0]]), "labels": torch.tensor([10])}
        model = fit(y=[table, tensors, [], None, {"boxes": [], "labels": []}, table])
        assert model.classes_ == [7, 10]
        assert "new classes" in model.history_
        assert "left out: 1" in model.notes_[0]
        assert set(model.predict(TARGET[:1])[0]["labels"]) <= {7, 10}

    def test_divergence_is_named(self, fit):
        with pytest.raises(DivergenceError):
            fit(learning_rate=1e20)


class TestDAdapt:
    def test_the_adaptors_leave_the_detector_alone(self, fit, monkeypatch):
        monkeypatch.setattr(tasks.DAdapt, "_learn_pseudo_labels", lambda *_: None)
        model = fit("DAdapt")
        assert {"crop classes", "crop domain", "confident crops", "crop offsets", "crop disparity"} < set(
            model.history_
        )
        assert same_weights(model, fit(strength=0))

    def test_pseudo_labels_reach_the_backbone_of_a_detector_that_runs_alone(self, fit):
        weak, strong = (fit("DAdapt", rounds=1, trust=0, match_statistics=False, strength=s) for s in (0.1, 1))
        assert weak.state_.keys() == fit(strength=0).state_.keys()
        name = next(name for name in weak.state_["weights"] if name.startswith("backbone"))
        assert not np.array_equal(weak.state_["weights"][name], strong.state_["weights"][name])

    def test_duplicates_go_and_doubtful_boxes_are_ignored(self, monkeypatch):
        monkeypatch.setattr(d_adapt, "SURE", 0.5)
        boxes, scores = TestLoss.boxes[[0, 0, 1, 2]], np.array([0.8, 0.9, 0.3, 0.01])
        truth = d_adapt.pseudo_truth(boxes, np.column_stack([scores, 1 - scores]))
        assert truth.boxes.tolist() == boxes[:1].tolist()
        assert truth.ignored.tolist() == boxes[2:3].tolist()

    def test_with_nothing_sure_the_source_model_stays(self, fit, monkeypatch):
        monkeypatch.setattr(d_adapt, "SURE", 2)
        monkeypatch.setattr(d_adapt, "OBJECT_OVERLAP", 2)
        model = fit("DAdapt", rounds=1)
        assert same_weights(model, fit(strength=0))
        assert len(model.notes_) == 2


class TestLSDA:
    def test_offsets_come_from_the_nearest_classes_by_direction(self):
        rows, boxed = np.array([[100.0, 0], [0, 1], [1, 0.5], [0.1, 3]]), np.array([True, True, False, False])
        offsets = np.array([[1.0, 2], [3, 4], [0, 0], [0, 0]])
        assert lsda.transferred(rows, offsets, boxed, 1).tolist() == [[1, 2], [3, 4], [1, 2], [3, 4]]
        assert lsda.transferred(rows, offsets, boxed, 10)[2:].tolist() == [[2, 3], [2, 3]]
        assert (lsda.transferred(rows, boxed[:, None] * [5.0, 6], boxed, 2) == [5, 6]).all()

    def test_an_object_without_a_box_is_not_background(self):
        truth = Truth(np.array([[0, 0, 0.4, 0.4]]), np.array([0]))
        regions = np.array([[0, 0, 0.4, 0.4], [0, 0, 0.4, 0.08], [0.5, 0.5, 1, 1]])
        assert lsda.region_classes(regions, truth, 2).tolist() == [0, 2, 2]
        assert lsda.region_classes(regions, truth._replace(present=(1,)), 2).tolist() == [0, 2, -1]

    @pytest.mark.parametrize("scoring", ["joint", "margin"])
    def test_a_class_without_boxes_takes_the_offset_and_is_predicted(self, fit, scoring):
        model = fit("LSDA", WEAK_Y, None, scoring=scoring, frozen_stages=2)
        cat, kite = model.state_["classifier"]["offsets.weight"]
        assert cat.any()
        assert (cat == kite).all()
        assert "kite" in model.predict(X[1:2])[0]["labels"]
        assert "'kite'" in model.notes_[0]

    def test_without_strength_the_image_classifier_stays_as_it_is(self, fit):
        plain, adapted = (fit("LSDA", WEAK_Y, strength=s).state_["classifier"] for s in (0, 1))
        np.testing.assert_allclose(plain["whole.weight"], adapted["whole.weight"], atol=1e-6)
        for name in ("offsets.weight", "background.weight", "change.2.weight"):
            assert adapted[name].any()
            assert not plain[name].any()


@pytest.mark.parametrize("name", METHODS)
class TestEveryMethod:
    def test_seed_saving_and_single_images(self, fit, name):
        model = fit(name, device=None)
        found = model.predict(TARGET)
        assert_alike(fit(name, device=None).predict(TARGET), found, 1e-3)
        model.save("model.acclimate")
        assert_alike(acclimate.load("model.acclimate").predict([Image.fromarray(TARGET[2])]), found[2:3])
        assert (found[1]["boxes"] >= 0).all()
        assert (found[1]["boxes"] <= (96, 64, 96, 64)).all()
        assert (np.diff(found[1]["scores"]) <= 0).all()

    def test_target_labels_are_learned_from(self, fit, name):
        model = fit(name, y_target=[TARGET_Y[0], None, None, None], strength=0)
        assert not same_weights(model, fit(name, strength=0))

    def test_the_frozen_file_opens(self, name, monkeypatch):
        monkeypatch.chdir(FOLDER)
        found = acclimate.load(f"{name}.acclimate").predict(scenes(seed=1, haze=0.5)[0][:2])
        assert_alike(found, json.loads(Path(f"{name}.json").read_text()), 1e-2)


@pytest.mark.parametrize("name", ["DADetector", "DAdapt"])
def test_no_strength_is_the_source_only_model(fit, name):
    model = fit(name, strength=0)
    assert model.state_["correction"] is None
    assert same_weights(model, fit(X_target=None))


def test_a_checkpoint_gives_the_same_model(fit):
    first = fit("DAdapt", rounds=1, checkpoint="kept")
    files = set(Path("kept").iterdir())
    assert same_weights(first, fit("DAdapt", rounds=1, checkpoint="kept"))
    assert set(Path("kept").iterdir()) == files


class TestMetrics:
    def found(self, *boxes):
        return {"boxes": np.array(boxes), "labels": ["cat"] * len(boxes), "scores": np.linspace(0.9, 0.5, len(boxes))}

    def test_known_values_and_silence(self, capsys):
        truth, hit, miss = {"boxes": [[0, 0, 20, 20]], "labels": ["cat"]}, [0, 0, 20, 20], [40, 40, 60, 60]

        def scores(y, *predictions):
            return tasks.DADetector().metrics(X[: len(y)], y, predictions)

        assert scores([truth], self.found(hit, miss)) == pytest.approx({"mAP": 1, "AP50": 1, "AP75": 1})
        assert scores([truth], self.found([0, 0, 20, 12.4])) == pytest.approx({"mAP": 0.3, "AP50": 1, "AP75": 0})
        assert scores([truth], self.found())["mAP"] == 0
        crowd = {"boxes": [[30, 30, 64, 64]], "labels": ["cat"], "crowd": [True]}
        for other, expected in [([], 0.5), (None, 1), (crowd, 1), ({"present": ["cat"]}, 1)]:
            assert scores([other, truth], self.found(miss), self.found(hit))["mAP"] == pytest.approx(expected)
        assert np.isnan(scores([[]], self.found(hit))["mAP"])
        assert not capsys.readouterr().out


class TestAnnotations:
    @pytest.mark.parametrize(
        ("given", "message"),
        [
            ([[5, 5, 120, 30]], r"y\[1\], box 0: .* outside its image of 96 x 64"),
            ([[30, 5, 20, 30]], "has no area"),
            ([[0.1, 0.2, 0.5, 0.6]], "shares of the image"),
            ([[5, 5, np.nan, 30]], "lacks a coordinate"),
            ([5, 5, 20, 30], "rows of four numbers"),
            ("cat", "rows of four numbers"),
            ({"boxes": [[5, 5, 20, 30]], "labels": []}, "1 boxes, but 0 labels"),
            ({"boxes": [[5, 5, 20, 30]], "labels": "cat"}, "must be a list"),
            ({"boxes": [[5, 5, 20, 30]], "labels": [None]}, "class is missing"),
            ({"boxes": [[5, 5, 20, 30]], "label": ["cat"]}, "needs the keys"),
            ({"present": ["cat"]}, r"y\[1\] names the class 'cat' .* LSDA"),
        ],
    )
    def test_bad_ones_are_named_before_a_network_is_loaded(self, given, message):
        with pytest.raises(InputError, match=message):
            tasks.DADetector(network="no such network").fit(X[:2], [Y[0], given])

    def test_a_source_needs_a_box_and_a_target_its_files(self):
        with pytest.raises(InputError, match="no boxes"):
            tasks.LSDA(network="no such network").fit(X[:2], [[], {"present": ["cat"]}])
        with pytest.raises(InputError, match=r"no image gone\.png"):
            tasks.DAdapt(network="no such network").fit(X, Y, X_target=["gone.png"])

    def test_a_table_says_all_four_things(self):
        rows = ["i/0.png,2,3,64.5,30,NA", "i/1.png,,,,,", "i/0.png,,,,,kite", "i/2.png,,,,,?"]
        examples = read_table(*rows, header="Filename,x1,y1,x2,y2,class")
        first, empty, unknown = examples.y
        assert (first["boxes"].tolist(), first["labels"], first["present"]) == ([[2, 3, 64, 30]], ["NA"], ["kite"])
        assert (len(empty["boxes"]), empty["present"], unknown) == (0, [], None)
        assert "no object: 1 of 3" in examples.notes[0]

    def test_tables_with_fewer_columns(self):
        assert read_table("i/0.png", "i/1.png", header="image").y == [None, None]
        assert read_table("i/0.png,,,,,").y == [None]
        assert read_table("i/0.png,2,3,20,30", header="image,xmin,ymin,xmax,ymax").y[0]["labels"] == ["object"]
        assert read_table("i/0.png,cat", header="image,label").y[0]["present"] == ["cat"]
        with pytest.raises(InputError, match="no column 'xmax'"):
            read_table("i/0.png,2,3,20,30,cat", header="image,xmin,ymin,width,height,label")

    @pytest.mark.parametrize(
        ("line", "message"),
        [
            ("i/0.png,5,5,20,90,cat", "outside its image"),
            ("i/0.png,5,5,20,,cat", "lacks a coordinate"),
            ("i/0.png,5,5,20,30,", "class is missing"),
            ("i/0.png,5,5,20,wide,cat", "wide"),
            ("i/9.png,5,5,20,30,cat", "no image"),
            ("i/0.png,,,,,?", "other rows annotate it"),
        ],
    )
    def test_a_bad_row_is_named(self, line, message):
        with pytest.raises(InputError, match=message) as caught:
            read_table("i/0.png,5,5,20,30,cat", line)
        assert re.search(r"boxes\.csv.*line 3|line 3.*boxes\.csv", str(caught.value))

    def test_what_was_guessed_in_reading_a_table_is_told(self):
        saved("i", X[:1])
        Path("a.csv").write_text("My boxes\n\nimage,xmin,ymin,xmax,ymax,label\n" + "i/0.png,8,8,40,40,cat\n" * 3)
        assert any("a.csv" in note for note in tasks.read("a.csv", "detection").notes)

    def test_coco_with_its_numbers_as_text(self):
        content = json.loads(json.dumps(write_coco("source", X, Y)), parse_int=str, parse_float=str)
        Path("source.json").write_text(json.dumps(content))
        assert [each["boxes"].tolist() for each in tasks.read("source.json", "detection").y] == [e["boxes"] for e in Y]
        content["images"][0] |= {"width": "128", "height": "128"}
        Path("source.json").write_text(json.dumps(content))
        with pytest.raises(InputError, match="is 128 x 128 pixels, but it is 64 x 64"):
            tasks.read("source.json", "detection")

    @pytest.mark.parametrize("name", ["black cafe\u0301", "black\xa0caf\xe9 "])
    def test_a_class_is_the_same_however_its_name_is_encoded(self, name):
        content = write_coco("source", X, Y)
        next(each for each in content["categories"] if each["name"] == "cat")["name"] = name
        Path("source.json").write_text(json.dumps(content))
        first = tasks.read("source.json", "detection").y[0]
        assert (first["labels"], first["category_ids"]["black caf\xe9"]) == (["black caf\xe9"], 17)

    def test_coco(self):
        content = write_coco("source", X, Y)
        first, second, third, *_ = content["annotations"]
        first["iscrowd"], second["bbox"] = 1, []
        content["annotations"].pop()
        Path("source.json").write_text(json.dumps(content))
        y = tasks.read("source.json", "detection").y
        assert (y[0]["crowd"], y[1]["present"], y[2]["boxes"].tolist()) == ([True], ["kite"], Y[2]["boxes"])
        assert len(y[5]["boxes"]) == 0
        third["bbox"][2] = 500
        Path("source.json").write_text(json.dumps(content))
        with pytest.raises(InputError, match=r"source\.json, annotation 3 of image 102: .* outside"):
            tasks.read("source.json", "detection")


class TestCommand:
    @pytest.fixture
    def fit_files(self, network):
        def fit_files(source, target, out, *more, status=0):
            settings = [part for each in ("epochs=1", "image_size=64", "min_score=0") for part in ("--set", each)]
            options = ["--task", "detection", "--network", network, *settings, "--out", out, *more]
            return command("fit", source, target, *options, status=status)

        return fit_files

    def test_scored_labels_do_not_change_the_model(self, fit_files):
        write_table("source", X, Y)
        write_table("target", TARGET, TARGET_Y)
        assert "mAP" in fit_files("source.csv", "target.csv", "scored", "--set", "device=cpu")
        assert "unknown" in fit_files("source.csv", "target", "bare", "--set", "device=cpu")
        assert same_weights(*(acclimate.load(f"{name}/model.acclimate") for name in ("scored", "bare")))
        assert len(list(Path("bare/pictures").glob("*.png"))) == 4
        table = pd.read_csv("scored/predictions.csv")
        assert list(table) == ["image", "xmin", "ymin", "xmax", "ymax", "label", "score"]
        assert table["image"].unique().tolist() == [f"target/{at}.png" for at in range(4)]
        command("predict", "scored", "target.csv", "--out", "again.csv")
        np.testing.assert_allclose(pd.read_csv("again.csv")["score"], table["score"], atol=0.01)

    def test_coco_results_get_the_same_score_from_pycocotools(self, fit_files):
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval

        write_coco("source", X, Y)
        write_coco("target", TARGET, TARGET_Y)
        fit_files("source.json", "target.json", "run", "--set", "epochs=8", "--set", "learning_rate=0.005")
        truth = COCO("target.json")
        judge = COCOeval(truth, truth.loadRes("run/predictions.json"), "bbox")
        judge.evaluate(), judge.accumulate(), judge.summarize()
        scores = json.loads(Path("run/summary.json").read_text())["true_scores"]
        assert scores["AP50"] > 0
        assert list(scores.values()) == pytest.approx(judge.stats[:3], abs=0.02)
        command("predict", "run", "target", "--out", "bare.json")
        found = json.loads(Path("bare.json").read_text())
        assert {(each["category"], each["category_id"]) for each in found} <= {("cat", 17), ("kite", 5)}
        assert (found[0]["image_id"], found[0]["file_name"]) == (1, "0.png")

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            (["--set", "match_statistics=no"], "match_statistics must be one of True, False"),
            (["--set", "network=another"], "name different networks"),
        ],
    )
    def test_a_setting_that_would_be_misread_is_refused(self, fit_files, options, message):
        write_table("source", X, Y)
        assert message in fit_files("source.csv", "source", "run", *options, status=2)

    def test_classes_without_boxes_are_for_lsda(self, fit_files):
        write_table("source", X[::2], Y[::2])
        pd.DataFrame({"image": saved("target", X[1::2]), "label": "=kite"}).to_csv("target.csv", index=False)
        assert "line 2" in fit_files("source.csv", "target.csv", "run", status=2)
        assert "were learned from" in fit_files("source.csv", "target.csv", "run", "--method", "LSDA")
        assert set(pd.read_csv("run/predictions.csv")["label"]) == {"cat", "'=kite"}

    def test_pictures_and_images_with_no_find(self, fit):
        model, examples = fit(strength=0), read_table("i/0.png", "i/1.png", header="image")
        sure, unsure = (
            {"boxes": np.array([[8.0, 8, 40, 40]]), "labels": ["cat"], "scores": np.array([s])} for s in (0.9, 0.1)
        )
        nothing = {"boxes": np.zeros((0, 4)), "labels": [], "scores": np.zeros(0)}
        drawn, faint, plain = (
            np.asarray(next(model.files.pictures(examples, [each, nothing], model))[1])
            for each in (sure, unsure, nothing)
        )
        rows, columns = np.nonzero((drawn != plain).any(2))
        assert (rows.min(), columns.min(), rows.max(), columns.max()) == (48, 48, 240, 240)
        assert (faint == plain).all()
        model.files.write(Path("found.csv"), examples, [sure, nothing], model)
        assert Path("found.csv").read_text().splitlines()[1:] == ["i/0.png,8.0,8.0,40.0,40.0,cat,0.9", "i/1.png,,,,,,"]
