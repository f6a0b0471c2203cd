"""Miniature copies of public data sets, in their makers' layouts. Readers never open an image, so any bytes do."""

import bz2
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from acclimate import InputError
from acclimate.bench import benchmark
from acclimate.datasets import read_domain_set
from acclimate.datasets.image_folders import VISDA_CLASSES


def write(root, *names, text=None):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name if text is None else text)


def labelled(rows, mask=None):
    """Each image's file name with its label."""
    rows = rows if mask is None else rows.take(np.flatnonzero(mask))
    assert all(Path(path).is_file() for path in rows.X["path"])
    return sorted(zip((Path(path).name for path in rows.X["path"]), rows.y.tolist(), strict=True))


@pytest.mark.parametrize("level", ["images/", ""])
def test_office_31_with_or_without_its_images_level(tmp_path, level):
    for domain in ("amazon", "dslr", "webcam"):
        write(tmp_path / "Original_images" / domain, f"{level}bike/1.jpg", f"{level}mug/2.jpg", f"{level}mug/._2.jpg")
    write(tmp_path, "Original_images/image_list/amazon.txt", "Original_images/amazon/preview.jpg", "__MACOSX/a/b.jpg")
    found = read_domain_set(tmp_path)
    assert (found.layout, list(found.domains), found.pairs) == ("Office-31", ["amazon", "dslr", "webcam"], ())
    assert all(labelled(rows) == [("1.jpg", "bike"), ("2.jpg", "mug")] for rows in found.domains.values())
    assert "amazon has 2 images, not 2,817" in found.notes[0]


@pytest.mark.parametrize("last", ["Real World", "Real_World", "RealWorld", "Real"])
def test_office_home_under_each_name_and_beside_its_table(tmp_path, last):
    root = tmp_path / "OfficeHomeDataset_10072016"
    for domain in ("Art", "Clipart", "Product", last):
        write(root / domain, "Alarm_Clock/1.jpg", "TV/2.jpg")
    write(root, "ImageInfo.csv", "imagelist.txt")
    found = read_domain_set(tmp_path)
    assert found.layout == "Office-Home"
    assert labelled(found.domains[last]) == [("1.jpg", "Alarm_Clock"), ("2.jpg", "TV")]


def test_visda_goes_from_train_to_validation_and_its_trunks_are_no_classes(tmp_path):
    for name in VISDA_CLASSES:
        write(tmp_path, f"train/{name}/{name}.png", f"validation/{name}/{name}.jpg")
    write(tmp_path, "test/trunk01/a.jpg", "test/trunk02/b.jpg")
    write(tmp_path, "test/image_list.txt", text="trunk01/a.jpg\ntrunk02/b.jpg\n")
    found = read_domain_set(tmp_path)
    assert (found.layout, found.metric, found.pairs) == ("VisDA-2017", "class-mean", [("train", "validation")])
    assert list(found.domains) == ["train", "validation"]
    assert ("train.png", "train") in labelled(found.domains["train"])
    write(tmp_path, "test/image_list.txt", text="trunk01/a.jpg 0\ntrunk02/b.jpg 10\n")
    assert labelled(read_domain_set(tmp_path).domains["test"]) == [("a.jpg", "aeroplane"), ("b.jpg", "train")]
    write(tmp_path, "test/image_list.txt", text="trunk01/a.jpg 0\ntrunk02/b.jpg 12\n")
    with pytest.raises(InputError, match="line 2"):
        read_domain_set(tmp_path)


@pytest.fixture
def domainnet(tmp_path):
    for domain in ("clipart", "infograph", "painting", "quickdraw", "real", "sketch"):
        write(tmp_path / domain, "ant/1.jpg", "the Eiffel/2 a.png", "the Eiffel/3.jpg", "ant/unlisted.jpg")
        lines = f"\ufeff{domain}/ant/1.jpg 0\r\n{domain}/the Eiffel/2 a.png 1\r\n\r\n"
        (tmp_path / f"{domain}_train.txt").write_bytes(lines.encode())
        write(tmp_path, f"{domain}_test.txt", text=f"{domain}\\the Eiffel\\3.jpg\t1")
    return tmp_path


def test_domainnet_follows_its_lists(domainnet):
    found = read_domain_set(domainnet)
    assert found.layout == "DomainNet"
    for rows in found.domains.values():
        assert labelled(rows, rows.train) == [("1.jpg", "ant"), ("2 a.png", "the Eiffel")]
        assert labelled(rows, rows.test) == [("3.jpg", "the Eiffel")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("real/the Eiffel/3.jpg 0", "line 1, gives 'the Eiffel' the number 0, which stands for 'ant'"),
        ("\nreal/the Eiffel/3.jpg 7", "line 2, gives 'the Eiffel' the number 7, but it is 1"),
        ("real/the Eiffel/3.jpg", "line 1, must be a path"),
        ("real/ant/1.jpg 0", "1.jpg is in both"),
        ("", "real_test.txt lists no images"),
        (None, "the other's list is missing"),
    ],
)
def test_a_list_at_fault_is_named(domainnet, text, message):
    (domainnet / "real_test.txt").unlink() if text is None else write(domainnet, "real_test.txt", text=text)
    with pytest.raises(InputError, match=message):
        read_domain_set(domainnet)


@pytest.mark.parametrize("has_lists", [False, True])
def test_pacs_keeps_its_sketches_and_is_scored_on_the_whole_domain(tmp_path, has_lists):
    for domain in ("art_painting", "cartoon", "photo", "sketch"):
        write(tmp_path / "kfold" / domain, "dog/1.png", "dog/2.png", "person/3.png")
        lines = [f"{domain}/dog/1.png 1", f"{domain}/person/3.png 7", f"{domain}/dog/2.png 1"]
        for part, listed in {"train": lines[:2], "crossval": lines[2:], "test": lines}.items() if has_lists else ():
            write(tmp_path, f"{domain}_{part}_kfold.txt", text="\n".join(listed))
    found = read_domain_set(tmp_path)
    sketch = found.domains["sketch"]
    assert found.layout == "PACS"
    assert labelled(sketch, sketch.test) == [("1.png", "dog"), ("2.png", "dog"), ("3.png", "person")]
    assert len(labelled(sketch, sketch.train)) == (2 if has_lists else 3)


def test_vlcs_as_folders_as_parts_and_as_features(tmp_path):
    for domain in ("Caltech101", "LabelMe", "SUN09", "VOC2007"):
        write(tmp_path / "folders" / "VLCS" / domain, "bird/1.jpg", "car/2.jpg")
    for domain in ("CALTECH", "LABELME", "PASCAL", "SUN"):
        write(tmp_path / "parts" / domain, "train/0/1.jpg", "train/1/2.jpg", "crossval/0/3.jpg", "test/1/4.jpg")
        write(tmp_path / "parts" / domain, "full/0/1.jpg", "full/1/2.jpg", "full/0/3.jpg")
        savemat(tmp_path / f"{domain}.mat", {"data": [[0.5, 0.25, 1], [0.1, 0.2, 5]]})
    assert read_domain_set(tmp_path / "folders").layout == read_domain_set(tmp_path / "parts").layout == "VLCS"
    rows = read_domain_set(tmp_path / "parts").domains["SUN"]
    assert (labelled(rows, rows.train), labelled(rows, rows.test)) == (
        [("1.jpg", "0"), ("2.jpg", "1")],
        [("4.jpg", "1")],
    )
    (tmp_path / "features").mkdir()
    for path in tmp_path.glob("*.mat"):
        path.rename(tmp_path / "features" / path.name)
    savemat(tmp_path / "features" / "SUN.mat", {"fts": [[0.5, 0.25], [0.1, 0.2]], "labels": [1, 5]})
    found = read_domain_set(tmp_path / "features")
    for rows in found.domains.values():
        assert (found.task, rows.X.tolist(), rows.y.tolist()) == ("classification", [[0.5, 0.25], [0.1, 0.2]], [1, 5])


def test_terra_incognita_is_the_same_raw_and_in_folders(tmp_path):
    names = {30: "empty", 1: "opossum", 11: "bird", 33: "car"}
    seen = [("a", 38, 1), ("a", 38, 1), ("a", 38, 11), ("b", 100, 30), ("c", "43", 11), ("d", 46, 1), ("e", 46, 33)]
    for part, own in {"train": seen[:3], "trans_test": [*seen[3:], ("f", 7, 1)]}.items():
        content = {
            "categories": [{"id": number, "name": name} for number, name in names.items()],
            "images": [{"id": image, "file_name": f"{image}.jpg", "location": place} for image, place, _ in own],
            "annotations": [{"image_id": image, "category_id": number} for image, _, number in own],
        }
        write(tmp_path, f"raw/eccv_18_annotation_files/{part}_annotations.json", text=json.dumps(content))
    for image, place, number in seen[:-1]:
        write(
            tmp_path, f"raw/eccv_18_all_images_sm/{image}.jpg", f"sorted/location_{place}/{names[number]}/{image}.jpg"
        )
    raw, in_folders = (
        {name: labelled(rows) for name, rows in read_domain_set(tmp_path / form).domains.items()}
        for form in ("raw", "sorted")
    )
    assert raw == in_folders
    assert (len(raw), raw["location_38"]) == (4, [("a.jpg", "bird"), ("a.jpg", "opossum")])
    write(tmp_path, "raw/eccv_18_annotation_files/train_annotations.json", text='{"images": []}')
    with pytest.raises(InputError, match=r"train_annotations\.json .* lacks 'categories'"):
        read_domain_set(tmp_path / "raw")


def marked(side, count=4):
    """Black images with one white pixel: the digit 0 at the top right, the digit 1 at the bottom left."""
    images, digits = np.zeros((count, side, side), dtype=np.uint8), np.arange(count) % 2
    images[digits == 0, 1, -2], images[digits == 1, -2, 1] = 255, 255
    return images, digits


def write_mnist(folder, name="{}-{}-idx{}-ubyte.gz"):
    folder.mkdir(parents=True, exist_ok=True)
    for part, count in (("train", 6), ("t10k", 4)):
        for kind, values in zip(("images", "labels"), marked(28, count), strict=True):
            content = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
            content += values.astype(np.uint8).tobytes()
            path = folder / name.format(part, kind, values.ndim)
            path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def write_usps(folder, form):
    for part, count in (("train", 6), ("test", 4)):
        images, digits = marked(16, count)
        values = images.reshape(count, 256) / 127.5 - 1
        if form == "libsvm":
            lines = (
                f"{d + 1} " + " ".join(f"{at + 1}:{v}" for at, v in enumerate(row))
                for d, row in zip(digits, values, strict=True)
            )
            (folder / f"usps{'.t' * (part == 'test')}.bz2").write_bytes(bz2.compress("\n".join(lines).encode()))
        elif form == "lines":
            np.savetxt(folder / f"zip.{part}.gz", np.column_stack([digits, values]), "%.4f")
        else:
            with pytest.importorskip("h5py").File(folder / "usps.h5", "a") as file:
                file[f"{part}/data"], file[f"{part}/target"] = (values + 1) / 2, digits


@pytest.mark.parametrize(
    ("form", "mnist"),
    [("libsvm", "{}-{}-idx{}-ubyte.gz"), ("lines", "{}-{}.idx{}-ubyte"), ("hdf5", "{}-{}-idx{}-ubyte")],
)
def test_digits_keep_their_pixels_labels_and_parts(tmp_path, form, mnist):
    write_mnist(tmp_path / "MNIST" / "raw", mnist)
    write_usps(tmp_path, form)
    for part, count in (("train", 6), ("test", 4)):
        images, digits = marked(32, count)
        green = images[..., None] * np.array([0, 1, 0], np.uint8)
        savemat(
            tmp_path / f"{part}_32x32.mat", {"X": green.transpose(1, 2, 3, 0), "y": np.where(digits, 1, 10)[:, None]}
        )
    domains = read_domain_set(tmp_path).domains
    for name, side in {"mnist": 28, "usps": 16, "svhn": 32}.items():
        rows, (images, digits) = domains[name], marked(side, 10)
        assert np.array_equal(rows.X[..., 1] if name == "svhn" else rows.X, images)
        assert (rows.X.dtype, rows.X.sum(), rows.y.tolist()) == (np.uint8, 2550, digits.tolist())
        assert (rows.train.tolist(), rows.test.sum()) == ([True] * 6 + [False] * 4, 4)
    results = benchmark(tmp_path, "NoAdaptation", seeds=1, pairs=[(None, "svhn")], protocol="generalisation")
    assert results.runs["score"].tolist() == [1.0]
    assert "The images were all made (16, 16, 3)." in results.notes


def test_damaged_or_partial_digits_are_named(tmp_path):
    write_mnist(tmp_path, "{}-{}-idx{}-ubyte")
    with pytest.raises(InputError, match="only the domain 'mnist'"):
        read_domain_set(tmp_path)
    write(tmp_path, "train_32x32.mat")
    with pytest.raises(InputError, match=r"test_32x32\.mat is not beside it"):
        read_domain_set(tmp_path)
    write(tmp_path, "test_32x32.mat")
    with pytest.raises(InputError, match=r"train_32x32\.mat cannot be read"):
        read_domain_set(tmp_path)
    images = tmp_path / "t10k-images-idx3-ubyte"
    images.write_bytes(images.read_bytes()[:-9])
    with pytest.raises(InputError, match="t10k-images-idx3-ubyte cannot be read"):
        read_domain_set(tmp_path)


def wilds(root, name, **columns):
    folder = root / "set_v1.0"
    write(folder, "RELEASE_v1.0.txt")
    pd.DataFrame(columns).to_csv(folder / name)
    return folder


def labels_by_split(found):
    return {name: rows.y.tolist() for name, rows in found.domains.items()}


def test_camelyon_trains_on_no_row_of_the_held_out_hospitals(tmp_path):
    places = {"patient": ["004"] * 7, "node": 4, "x_coord": range(7), "y_coord": 8}
    folder = wilds(
        tmp_path,
        "metadata.csv",
        **places,
        tumor=[0, 1] * 3 + [1],
        center=[0, 3, 4, 1, 1, 2, 2],
        split=[0, 0, 1, 0, 1, 0, 1],
    )
    write(folder / "patches" / "patient_004_node_4", *(f"patch_patient_004_node_4_x_{x}_y_8.png" for x in range(7)))
    found = read_domain_set(tmp_path)
    hospitals = {name: rows.domains.tolist() for name, rows in found.domains.items()}
    assert hospitals == {"train": [0, 3], "val": [1, 1], "test": [2, 2], "id_val": [4]}
    assert (found.pairs, [label for _, label in labelled(found.domains["test"])]) == ([("train", "test")], [1, 1])


def test_iwildcam_and_rxrx_go_by_their_splits_names(tmp_path):
    splits = ["train", "test", "id_test", "val"]
    folder = wilds(
        tmp_path / "cameras", "metadata.csv", split=splits, y=range(4), location_remapped=5, filename="a.jpg"
    )
    write(folder, "train/a.jpg")
    found = read_domain_set(folder)
    assert (found.metric, labelled(found.domains["test"])) == ("macro-f1", [("a.jpg", 1)])
    wells = {"experiment": "HEPG2-01", "plate": 1, "well": "B02", "site": [1, 2, 2, 1]}
    folder = wilds(
        tmp_path / "cells", "metadata.csv", **wells, dataset=["train", "train", "test", "val"], sirna_id=range(4)
    )
    write(folder, "images/HEPG2-01/Plate1/B02_s2.png")
    found = read_domain_set(folder)
    assert labels_by_split(found) == {"train": [0], "val": [3], "test": [2], "id_test": [1]}
    assert labelled(found.domains["test"]) == [("B02_s2.png", 2)]


def test_fmow_splits_by_year_and_groups_by_region(tmp_path):
    rows = [(2012, "train"), (2016, "seq"), (2013, "train"), (2015, "val"), (2015, "test"), (2012, "test")]
    rows += [(2016, "test"), (2017, "test"), (2017, "test"), (2017, "val")]
    stamps = [f"{year}-01-01T00:00:00{'.5' * (year % 2)}Z" for year, _ in rows]
    codes = ["NAM"] * 7 + ["FRA", "XXX", "FRA"]
    folder = wilds(
        tmp_path,
        "rgb_metadata.csv",
        split=[r[1] for r in rows],
        timestamp=stamps,
        category=list("abcdefghij"),
        country_code=codes,
    )
    write(folder, "country_code_mapping.csv", text="region,alpha-3\nAfrica,NAM\nEurope,FRA\n")
    write(folder / "images", *(f"rgb_img_{row}.png" for row in range(10)))
    found = read_domain_set(folder)
    assert labels_by_split(found) == {"train": ["a"], "val": ["d"], "test": ["g", "h", "i"], "id_test": ["f"]}
    assert labelled(found.domains["test"])[0] == ("rgb_img_6.png", "g")
    assert (found.metric, found.domains["test"].groups.ravel().tolist()) == ("worst-group", [0, 1, -1])


def test_amazon_and_civil_comments_are_text_in_groups(tmp_path):
    texts = ["NA", 'a "fine",\nread', "poor", "so so", "left out"]
    folder = wilds(
        tmp_path / "reviews", "reviews.csv", reviewerID=list("aabcd"), reviewText=texts, overall=[5.0, 4, 1, 3, 2]
    )
    write(folder, "splits/user.csv", text="split\n0.0\n0.0\n3.0\n3.0\n-1.0\n")
    found = read_domain_set(folder)
    assert (found.metric, labels_by_split(found)) == ("tenth-percentile", {"train": [5, 4], "test": [1, 3]})
    assert (found.domains["train"].X["text"].tolist(), found.domains["test"].groups.tolist()) == (texts[:2], [[1], [2]])

    # The word decides the label but for one toxic comment, which is alone in its group.
    toxic = np.arange(80) % 2
    texts = [f"you are such a {'vile' if each else 'kind'} person {at}" for at, each in enumerate([*toxic[:-1], 0])]
    others = dict.fromkeys(["LGBTQ", "christian", "muslim", "other_religions", "black", "white"], np.nan)
    mentions = {"male": 1.0, "female": [0.4] * 79 + [0.5], **others}
    folder = wilds(
        tmp_path / "comments",
        "all_data_with_identities.csv",
        comment_text=texts,
        toxicity=toxic / 2,
        split=["train"] * 60 + ["test"] * 20,
        **mentions,
    )
    scores = {
        metric: benchmark(folder, "NoAdaptation", seeds=1, encoder="ngrams", metric=metric).runs["score"].item()
        for metric in (None, "accuracy")
    }
    assert scores == {None: 0.0, "accuracy": 0.95}


def test_poverty_has_a_pair_for_each_fold_of_countries(tmp_path):
    countries = np.repeat(["angola", "benin", "ghana", "togo", "kenya"], 6)
    wealth = np.random.default_rng(0).normal(size=30)
    folder = wilds(tmp_path, "dhs_metadata.csv", country=countries, urban=[True, False] * 15, wealthpooled=wealth)
    (folder / "images").mkdir()
    for row, value in enumerate(wealth):
        np.savez(folder / "images" / f"landsat_poverty_img_{row}.npz", x=np.full((8, 14, 14), value))
    found = read_domain_set(folder)
    fold = {part: set(found.domains[f"{part}_E"].domains) for part in ("train", "val", "test")}
    assert fold == {"train": {"benin", "ghana", "togo"}, "val": {"angola"}, "test": {"kenya"}}
    results = benchmark(found, "NoAdaptation", seeds=1)
    assert (results.metric, results.runs["score"].tolist()) == ("worst-correlation", [pytest.approx(1)] * 5)


def test_what_cannot_be_read_says_so(tmp_path):
    folder = wilds(tmp_path / "code", "repo_ids.csv", repo_name=["a/b"])
    with pytest.raises(InputError, match="Py150 and OGB-MolPCBA are not read"):
        read_domain_set(folder)
    with pytest.raises(InputError, match=r"metadata\.csv cannot be read.*patient"):
        read_domain_set(wilds(tmp_path / "cut", "metadata.csv", tumor=[0]))
    write(tmp_path, "packed/office.tar.gz", "images/a/x/1.jpg", "images/b/x/1.jpg")
    with pytest.raises(InputError, match="Archives must be unpacked"):
        read_domain_set(tmp_path / "packed")
    with pytest.raises(InputError, match="no columns"):
        read_domain_set(tmp_path / "images", ignore=["id"])
    with pytest.raises(InputError, match="There is no folder"):
        read_domain_set(tmp_path / "absent")


def test_domainnet_s_lists_may_lie_in_a_subfolder_and_are_missed_aloud(domainnet):
    (domainnet / "image_list").mkdir()
    for path in domainnet.glob("*.txt"):
        path.rename(domainnet / "image_list" / path.name)
    assert all(rows.test.sum() == 1 for rows in read_domain_set(domainnet).domains.values())
    (domainnet / "image_list").rename(domainnet / "elsewhere")
    assert "No train and test lists were found" in read_domain_set(domainnet).notes[-1]


def test_domainnet_as_wilds_packs_it(tmp_path):
    names = [f"{domain}/{name}.jpg" for domain in ("real", "sketch") for name in ("ant/1", "axe/2")]
    columns = {"domain": ["real"] * 2 + ["sketch"] * 2, "split": ["train", "test"] * 2, "category": ["ant", "axe"] * 2}
    write(wilds(tmp_path, "metadata.csv", image_path=names, **columns), *names)
    rows = read_domain_set(tmp_path).domains["sketch"]
    assert (labelled(rows, rows.train), labelled(rows, rows.test)) == ([("1.jpg", "ant")], [("2.jpg", "axe")])


def test_a_folder_of_several_wilds_sets_is_not_taken_for_domains(tmp_path):
    write(tmp_path, "a_v1.0/RELEASE_v1.0.txt", "a_v1.0/x/1.png", "a_v1.0/y/2.png", "b_v1.0/x/1.png", "b_v1.0/y/2.png")
    with pytest.raises(InputError, match="Give one set's own folder"):
        read_domain_set(tmp_path)


def test_globalwheat_has_boxes_in_sessions(tmp_path):
    boxes = ["1 2 30 40;5.0 6 7 8", "no_box", "9 9 9 20"]
    folder = wilds(tmp_path, "official_train.csv", image_name=["a.png", "b.png", "c.png"], BoxesString=boxes, domain=3)
    write(folder, "images/a.png", "images/b.png", "images/c.png")
    with pytest.raises(InputError, match=r"official_test\.csv cannot be read"):
        read_domain_set(folder)
    wilds(tmp_path, "official_test.csv", image_name="a.png", BoxesString="no_box", domain=[7, 9, 7])
    found = read_domain_set(folder)
    assert (found.task, found.metric, found.pairs) == ("detection", "group-box-accuracy", [("train", "test")])
    assert [each["boxes"] for _, each in labelled(found.domains["train"])] == [[[1, 2, 30, 40], [5, 6, 7, 8]], [], []]
    assert found.domains["test"].groups.ravel().tolist() == [0, 1, 0]
    assert "Left out 1 of the boxes in official_train.csv" in found.notes[-1]
    with pytest.raises(InputError, match=r"not detection\. For that, use 'DADetector'"):
        benchmark(found, "CORAL")
    wilds(tmp_path, "official_val.csv", image_name="a.png", BoxesString=["1 2 3 4", "1 2 3 4 5 6 7 8"], domain=1)
    with pytest.raises(InputError, match=r"official_val\.csv .* line 3 has neither"):
        read_domain_set(folder)


def test_sparse_matlab_features_stay_sparse(tmp_path):
    X, y = sparse.csc_array(np.eye(4, 6)), np.array([[0], [1], [0], [1]])
    savemat(tmp_path / "apart.mat", {"fts": X.T, "labels": sparse.csc_array(y)})
    savemat(tmp_path / "joined.mat", {"data": sparse.hstack([X, y])})
    for rows in read_domain_set(tmp_path).domains.values():
        assert (rows.X.toarray().tolist(), rows.y.tolist()) == (X.toarray().tolist(), [0, 1, 0, 1])
    with pytest.raises(InputError, match="no columns"):
        read_domain_set(tmp_path, ignore=["3"])
