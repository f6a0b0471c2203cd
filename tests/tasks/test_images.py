"""What the visual tasks share: images, COCO files, random views and the networks."""

import json

import numpy as np
import pandas as pd
import pytest
from dense_problems import TINY, cells, needs_the_extra, planned, reached, saved, spots, tiny_network, turned

import acclimate
from acclimate.core.errors import InputError
from acclimate.deep.plan import Moment
from acclimate.deep.sampling import Cycle
from acclimate.tasks import AdaptSegNet, images
from acclimate.tasks.coco import open_coco
from acclimate.tasks.views import Views

needs_the_extra()
PIXELS = cells(1)[0][0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_the_header_gives_the_size_that_an_image_opens_at(tmp_path, suffix, orientation):
    path = saved(PIXELS, tmp_path / f"a.{suffix}", **turned(orientation))
    assert images.size_of(path) == images.open_image(path).size == ((32, 40) if orientation == 6 else (40, 32))
    assert images.size_of(images.AsStored(path)) == images.open_image(images.AsStored(path)).size


def test_every_form_of_an_image_gives_the_same_pixels(tmp_path):
    from PIL import Image

    forms = [tmp_path / "a.png", saved(PIXELS, tmp_path / "a.png"), Image.fromarray(PIXELS), PIXELS / 255]
    found = images.check_images([*forms, PIXELS.transpose(2, 0, 1)], "X")
    assert (images.resized(found, (40, 32)).take(range(5)) == PIXELS).all()
    assert images.check_images(pd.DataFrame({"id": [1], "image": ["a.png"]}), "X") == ["a.png"]


def test_bad_images_are_named(tmp_path, monkeypatch):
    (tmp_path / "text.png").write_text("no image")
    whole = saved(PIXELS, tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:500])
    for name, message in [("text.png", "text.png cannot be"), ("cut.png", "cut.png cannot be"), ("x.png", "no image")]:
        with pytest.raises(InputError, match=message):
            images.open_image(tmp_path / name)
    with pytest.raises(InputError, match=r"X\[1\] is None"):
        images.check_images([PIXELS, None], "X")
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match="more than 100 pixels"):
        images.size_of(whole)


def test_no_more_is_kept_than_the_limit(monkeypatch):
    monkeypatch.setattr(images, "KEPT_BYTES", 16)
    loaded = []
    kept = images.Kept(lambda at: (loaded.append(at), np.full(8, at, np.uint8))[1])
    assert kept.take([0, 1, 2, 0, 1, 2])[:, 0].tolist() == [0, 1, 2, 0, 1, 2]
    assert loaded == [0, 1, 2, 2]


def coco(path, **changes):
    content = {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 40, "height": 32}],
        "categories": [{"id": 1, "name": "cell"}],
        "annotations": [{"id": 3, "image_id": 7, "category_id": 1}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content | changes), encoding="utf-8-sig")
    return open_coco(path)


@pytest.mark.parametrize("folder", ["annotations", "annotations/images", "val2017", "images", "images/val2017"])
def test_a_coco_file_finds_its_images(tmp_path, folder):
    path = saved(PIXELS, tmp_path / folder / "a.jpg")
    assert (tmp_path / coco(tmp_path / "annotations/instances_val2017.json").images[0]).samefile(path)


def test_a_coco_file_says_whether_it_ignored_an_exif_turn(tmp_path):
    saved(PIXELS, tmp_path / "a.jpg", **turned(6))
    for width, height in [(40, 32), (32, 40)]:
        entry = {"id": 7, "file_name": "C:\\export\\a.jpg", "width": width, "height": height}
        assert images.open_image(coco(tmp_path / "a.json", images=[entry]).images[0]).size == (width, height)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": [{"id": 7, "file_name": "b.jpg"}]}, "image 7: there is no file"),
        ({"images": [{"id": 7, "file_name": "a.jpg", "width": 80, "height": 64}]}, "80 x 64 pixels, but it is 40 x 32"),
        ({"images": [{"id": 7, "file_name": "a.jpg"}] * 2}, "id 7 to more than one image"),
        ({"images": [{"id": 7}]}, "entry 1 of 'images' has no 'file_name'"),
        ({"annotations": [{"id": 3, "image_id": 8, "category_id": 1}]}, "annotation 3 of image 8: no entry"),
        ({"annotations": [{"id": 3, "image_id": 7, "category_id": 2}]}, "no entry of 'categories'"),
        ({"annotations": {"id": 3}}, "must be a list"),
    ],
)
def test_a_bad_coco_file_is_refused(tmp_path, changes, message):
    saved(PIXELS, tmp_path / "a.jpg")
    with pytest.raises(InputError, match=message):
        coco(tmp_path / "a.json", **changes)


@pytest.mark.parametrize("step", range(4))
def test_a_view_moves_points_as_it_moves_pixels(step):
    pixels, points = spots(4, step, width=96, height=64)
    view = Views(images.resized(pixels, (96, 64)), Cycle(np.arange(4), 4, 0), "cpu").at(Moment((0, 0), step, 9))
    moved = view.moved(np.array(points)[view.rows] / [96, 64])
    planes = view.sampled(images.as_tensor(np.array(pixels)[view.rows], "cpu"), "bilinear", "zeros")
    brightest = np.stack(np.divmod(planes.flatten(2).argmax(2).numpy(), 96)[::-1], 2) + 0.5
    in_sight = (abs(moved - 0.5) < 0.48).all(2)
    assert in_sight.sum() > 6
    assert abs(brightest - moved * [96, 64])[in_sight].max() < 2


@pytest.mark.parametrize("kind", ["ResNet", "ConvNext", "Dinov2"])
def test_a_pretrained_network_serves_and_only_what_changed_is_saved(tmp_path, kind):
    (X, y), settings = cells(), TINY | {"network": tiny_network(tmp_path / "tiny", kind)}
    model = AdaptSegNet(**settings).fit(X, y, X_target=X)
    model.save(tmp_path / "model.acclimate")
    loaded = acclimate.load(tmp_path / "model.acclimate").set_params(device="cpu")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert not [name for name in model.state_["weights"] if "encoder" in name and name.endswith("weight")]
    network, _, phases, moment = planned(AdaptSegNet(**settings, fine_tune=True), X, y, X_target=X)
    assert reached(phases[0].losses(moment)["adversarial"], network.body.encoder)


def test_a_network_without_maps_is_refused(tmp_path):
    with pytest.raises(InputError, match="gives no maps of features"):
        AdaptSegNet(**TINY | {"network": tiny_network(tmp_path / "tiny", "Bert")}).fit(*cells())


@pytest.mark.parametrize(
    ("size", "source", "target", "expected"),
    [
        (None, (120, 120), (300, 300), (128, 128)),
        (None, (4000, 3000), (2048, 1024), (256, 128)),
        (512, (100, 100), (600, 800), (384, 512)),
        ((100, 70), (100, 100), (600, 800), (96, 64)),
    ],
)
def test_the_size_follows_the_images(size, source, target, expected):
    assert AdaptSegNet(size=size)._input_size([np.array(source), np.array(target)]) == expected
