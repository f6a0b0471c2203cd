import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from dense_problems import FLAGS, TINY, cells, command, needs_the_extra, planned, reached, same_weights, saved, turned
from sklearn.metrics import jaccard_score

import acclimate
from acclimate.core.errors import InputError
from acclimate.tasks import AdaptSegNet, read
from acclimate.tasks.segmentation.masks import IGNORED, Legend, read_mask

needs_the_extra()
(X, y), (X_target, y_target) = cells(), cells(seed=1, dim=True)
COLOURS = np.array([(0, 0, 0), (0, 128, 0), (200, 0, 0)], np.uint8)
FROZEN = Path(__file__).parents[1] / "data/format-1/tasks"


def tiny(**settings):
    return AdaptSegNet(**TINY | settings)


@pytest.fixture(scope="module")
def model():
    return tiny().fit(X, y, X_target=X_target)


def paletted(indices, colours):
    from PIL import Image

    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.array(colours, np.uint8).tobytes())
    return picture


def test_the_discriminators_read_probabilities_and_the_term_reaches_the_classifier_from_target_images():
    network, aids, (segmenter, discriminators), moment = planned(tiny(), X, y, X_target=X_target)
    seen = []
    for judge in aids.discriminators:
        judge.register_forward_pre_hook(lambda _, given: seen.append(given[0].detach()))
    losses = segmenter.losses(moment)
    assert [tuple(maps.shape) for maps in seen] == [(4, 3, 32, 32)] * 2
    assert all(np.allclose(maps.sum(1), 1, atol=1e-5) and 0 < maps.min() < maps.max() < 1 for maps in seen)
    assert reached(losses["adversarial"], network.head)
    assert reached(losses["adversarial"], network.body.encoder.stem)
    assert reached(losses["adversarial (earlier level)"], aids.heads)
    assert not reached(losses["adversarial (earlier level)"], network.head)
    assert not reached(discriminators.losses(moment)["discriminator"], network)
    assert aids.discriminators not in segmenter.updates
    assert list(discriminators.updates) == [aids.discriminators]

    *_, phases, moment = planned(tiny(), *cells(seed=5), X_target=X_target)
    with_another_source = phases[0].losses(moment)
    assert with_another_source["adversarial"] == losses["adversarial"]
    assert with_another_source["source labels"] != losses["source labels"]


@pytest.mark.parametrize("gan_loss", ["logistic", "squares"])
def test_the_segmenter_gains_when_the_target_is_taken_for_the_source(gan_loss):
    _, aids, phases, moment = planned(tiny(gan_loss=gan_loss, multi_level=False), X, y, X_target=X_target)
    before = phases[0].losses(moment)
    aids.discriminators[0][-1].bias.data += 0.5
    assert before.keys() == {"source labels", "adversarial"}
    assert phases[0].losses(moment)["adversarial"] < before["adversarial"]


def test_adapting_solves_a_shift_that_the_source_alone_does_not():
    held_out = cells(seed=2, dim=True)
    plain, adapted = (
        tiny(epochs=50, strength=strength, device=None).fit(X, y, X_target=X_target) for strength in (0, 1)
    )
    assert plain.score(*cells(seed=2)) > 0.7
    assert adapted.score(*held_out) > max(0.7, plain.score(*held_out) + 0.15)


def test_no_strength_is_the_source_alone_and_a_seed_gives_one_model(model):
    alone = tiny().fit(X, y)
    assert "without adapting" in " ".join(alone.notes_)
    assert same_weights(alone, tiny(strength=0).fit(X, y, X_target=X_target))
    assert same_weights(alone, few := tiny().fit(X, y, X_target=X_target[:1]))
    assert "fewer than 4 images" in " ".join(few.notes_)
    assert same_weights(model, tiny().fit(X, y, X_target=X_target))
    assert not same_weights(model, alone)
    assert not same_weights(model, tiny(statistics="source").fit(X, y, X_target=X_target))


@pytest.mark.parametrize("strength", [0, 1])
def test_some_target_masks_are_learned_from_with_their_own_classes(strength):
    known = [np.where(y_target[0] == 2, 5, y_target[0]), *[None] * 7]
    model = tiny(strength=strength).fit(X, y, X_target=X_target, y_target=known)
    assert "target labels" in model.history_
    assert model.legend.values == (0, 1, 2, 5)


def test_a_mask_has_its_image_s_size_and_does_not_depend_on_the_others(model, tmp_path):
    others = [*X_target[:2], np.zeros((7, 90, 3), np.uint8)]
    model.save(tmp_path / "model.acclimate")
    masks = acclimate.load(tmp_path / "model.acclimate").set_params(device="cpu").predict(others)
    assert [mask.shape for mask in masks] == [(32, 40), (32, 40), (7, 90)]
    assert np.mean(masks[1] == model.predict(others[1:2])[0]) > 0.995
    assert not len(model.predict([]))


def test_a_run_resumes_from_its_checkpoint(model, tmp_path):
    for _ in range(2):
        assert same_weights(model, tiny(checkpoint=tmp_path).fit(X, y, X_target=X_target))
    tiny(checkpoint=tmp_path).fit(X, y[::-1], X_target=X_target)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("seed", range(3))
def test_iou_comes_from_one_confusion_matrix(model, seed):
    rng = np.random.default_rng(seed)
    truth = [rng.choice([0, 1, 2, 4, 255], (32, 40), p=rng.dirichlet(np.ones(5))) for _ in range(3)]
    found = [rng.integers(0, 3, (32, 40)) for _ in truth]
    kept = np.array(truth) != 255
    scores = model.metrics(X[:3], truth, found)
    assert scores["mean_iou"] == pytest.approx(
        jaccard_score(np.array(truth)[kept], np.array(found)[kept], average="macro")
    )
    assert scores["iou_4"] == 0


FORMS = {
    "numbers": lambda mask, at: mask,
    "floats": lambda mask, at: mask.astype(float),
    "one channel": lambda mask, at: mask[None],
    "shades": lambda mask, at: np.array([0, 128, 255], np.uint8)[mask],
    "shades in RGB": lambda mask, at: np.dstack([np.array([0, 128, 255], np.uint8)[mask]] * 3),
    "16 bits": lambda mask, at: mask.astype(np.uint16) * 300,
    "colours": lambda mask, at: COLOURS[mask],
    "transparent": lambda mask, at: np.dstack([np.where(mask[..., None], COLOURS[mask], 9), 255 * (mask > 0)]),
    "palette": lambda mask, at: paletted(mask, COLOURS),
    "own palettes": lambda mask, at: paletted((mask + at) % 3, np.roll(COLOURS, at, 0)),
    "grey palette": lambda mask, at: paletted(2 - mask, [[2] * 3, [1] * 3, [0] * 3]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_mask_gives_the_same_classes_and_is_written_back(form, tmp_path):
    masks = [read_mask(FORMS[form](mask, at), X[at]) for at, mask in enumerate(y)]
    legend = Legend.of(masks, "auto")
    assert np.array_equal([legend.numbers(mask) for mask in masks], y)
    written = read_mask(saved(legend.picture(legend.pixels(y[0])), tmp_path / "mask.png"), X[0])
    assert np.array_equal(legend.numbers(written), y[0])
    assert written.colours == sorted(masks[0].colours)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("palette", "numbers"),
        ("numbers", "palette"),
        ("palette", "colours"),
        ("colours", "palette"),
        ("palette", "own palettes"),
        ("shades", "shades in RGB"),
    ],
)
def test_the_target_s_masks_may_have_another_form(source, target):
    own, other = ([read_mask(FORMS[form](mask, at), X[at]) for at, mask in enumerate(y)] for form in (source, target))
    legend, reader = Legend.of(own, "auto").joined(other)
    assert len(legend.values) == 3
    assert np.array_equal([reader.numbers(mask) for mask in other], y)


@pytest.mark.parametrize("form", ["booleans", "white", "smoothed", "jpeg", "alpha"])
def test_black_and_white_masks_are_two_classes(form, tmp_path):
    from scipy.ndimage import gaussian_filter

    inside = y[0] > 0
    white = inside * np.uint8(255)
    mask = {
        "booleans": inside,
        "white": white,
        "smoothed": gaussian_filter(white, 0.7),
        "jpeg": saved(white, tmp_path / "mask.jpg"),
        "alpha": np.dstack([np.zeros_like(X[0]), white]),
    }[form]
    mask = read_mask(mask, X[0])
    for legend in (Legend.of([mask], "auto"), Legend.of([read_mask(inside, X[0])], "auto").joined([mask])[1]):
        assert np.mean(legend.numbers(mask) == inside) > 0.99


@pytest.mark.parametrize(
    ("mask", "ignore"),
    [
        (np.array([0, 1, 255])[y[0]], "auto"),
        (np.array([0, 1, -100])[y[0]], "auto"),
        (y[0], 2),
        (COLOURS[y[0]], "#C80000"),
    ],
)
def test_ignored_pixels_belong_to_no_class(mask, ignore):
    legend = Legend.of([mask := read_mask(mask, X[0])], ignore)
    assert np.array_equal(legend.numbers(mask), np.array([0, 1, IGNORED])[y[0]])


def test_ignored_pixels_teach_nothing():
    first, second = ([np.where(mask == 2, value, mask) for mask in y] for value in (255, 7))
    assert same_weights(tiny().fit(X, first), tiny(ignore=7).fit(X, second))
    assert tiny(ignore=None).fit(X, first).legend.values == (0, 1, 255)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_mask_of_the_stored_pixels_turns_with_its_image(tmp_path, orientation):
    from acclimate.tasks.images import open_image

    image = saved(y[0], tmp_path / "image.png", **turned(orientation))
    upright = np.asarray(open_image(image))[..., 0]
    assert np.array_equal(read_mask(y[0], image).pixels, upright)
    assert np.array_equal(read_mask(upright, image).pixels, upright)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (None, r"X\[3\] has no mask"),
        (y[0][:20], r"y\[3\] is 40 x 20 pixels, but its image is 40 x 32"),
        (y[0] / 2, r"y\[3\] holds fractions"),
        (X[0], r"y\[3\] has smoothed edges or is a photograph"),
        (3, r"y\[3\] is no mask"),
        ("gone.png", "no image gone.png"),
        ("blurred.jpg", "blurred.jpg is a JPEG"),
    ],
)
def test_a_bad_mask_is_refused_before_any_network_is_looked_for(mask, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(y[0] * 127, tmp_path / "blurred.jpg")
    with pytest.raises(InputError, match=message):
        tiny(network="not a network").fit(X, [*y[:3], mask, *y[4:]])


def test_masks_that_cannot_be_learned_or_scored_are_refused(model):
    with pytest.raises(InputError, match="two classes or more"):
        tiny().fit(X, np.zeros_like(y))
    with pytest.raises(InputError, match="same value in both"):
        model.score(X, [mask * 100 for mask in y])
    with pytest.raises(InputError, match="ignore must be"):
        tiny(ignore="void").fit(X, y)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (images, masks) in {"source": (X, y), "target": (X_target, y_target)}.items():
        for at, (image, mask) in enumerate(zip(images[:4], masks, strict=False)):
            saved(image, Path(f"{name}/images/{at}.png"))
            saved(paletted(mask, COLOURS), Path(f"{name}/masks/{at}.png"))


def fit(source, target, out, status=0):
    flags = [*FLAGS, "--set", "device=cpu"]
    return command("fit", source, target, "--task", "segmentation", *flags, "--out", out, status=status)


def test_the_commands_fit_score_and_predict_and_scored_masks_change_nothing(folders):
    from PIL import Image

    assert "mean_iou" in fit("source", "target", "scored")
    assert "unknown" in fit("source", "target/images", "bare")
    assert same_weights(*(acclimate.load(f"{run}/model.acclimate") for run in ("scored", "bare")))
    assert json.loads(Path("scored/summary.json").read_text())["scored_rows"] == 4
    assert len(list(Path("bare/pictures").glob("*.png"))) == 4
    command("predict", "bare", "target/images", "--out", "again")
    first, second = Image.open("bare/masks/2.png"), Image.open("again/2.png")
    assert (first.mode, first.size, first.getpalette()[:9]) == ("P", (40, 32), COLOURS.ravel().tolist())
    assert np.mean(np.asarray(first) == np.asarray(second)) > 0.99


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("Images/a/{}.JPG", "Labels/a/{}.png"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
        ("images/{}.png", "masks/{}_mask.png"),
        ("images/{}.jpg", "masks/{}.jpg.png"),
        ("{}.jpg", "masks/{}.png"),
        ("{}.png", "{}-gt.png"),
    ],
)
def test_masks_are_paired_by_name(tmp_path, image, mask):
    pairs = [[saved(y[0], tmp_path / form.format(name)) for form in (image, mask)] for name in ("1", "1.5", "10")]
    found = read(tmp_path, "segmentation")
    assert sorted(map(list, zip(found.X, found.y, strict=True))) == sorted(pairs)


def test_a_table_names_both_and_its_faults_name_the_line(folders):
    Path("list.csv").write_text("Photo;truth\nsource\\images\\0.png;source/masks/0.png\nsource/images/1.png;\n")
    found = read("list.csv", "segmentation", {"image": "photo", "mask": "truth"})
    assert (found.X, found.y) == (["source/images/0.png", "source/images/1.png"], ["source/masks/0.png", None])
    Path("list.csv").write_text("image,mask\nsource/images/0.png,source/masks/0.png\nsource/images/1.png,gone.png\n")
    assert "line 3: there is no mask gone.png" in fit("list.csv", "target", "run", status=2)


def test_faults_of_a_folder_are_named(folders):
    assert "holds no masks" in fit("source/images", "target", "run", status=2)
    shutil.copy("source/masks/1.png", "source/masks/1_mask.png")
    assert "has two masks" in fit("source", "target", "run", status=2)
    for name in ("1.png", "1_mask.png"):
        Path("source/masks", name).unlink()
    assert "1.png has no mask" in fit("source", "target", "run", status=2)
    saved(y[0][:9], Path("target/masks/3.png"))
    assert "3.png is 40 x 9 pixels" in fit("source", "target", "run", status=2)


def test_images_of_one_name_get_masks_of_their_own(model, tmp_path):
    names = ["a/1.png", "b/1.png", "b/1.jpg"]
    for name in names:
        saved(X[0], tmp_path / "new" / name)
    found = read(tmp_path / "new", "segmentation")
    model.files.write(tmp_path / "out", found, model.predict(found.X), model)
    written = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.png")}
    assert written == {"a/1.png", "b/1.png.png", "b/1.jpg.png"}


def test_the_released_file_predicts_as_it_did(monkeypatch):
    monkeypatch.chdir(FROZEN)
    with np.load("AdaptSegNet.npz") as stored:
        assert len(np.unique(stored["predictions"])) == 3
        found = acclimate.load("AdaptSegNet.acclimate").predict(stored["images"])
        assert np.mean(np.array(found) == stored["predictions"]) > 0.99
