"""The WILDS sets, with their official splits and metrics. Each split is a domain here."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from acclimate.core.cells import lone_column
from acclimate.core.errors import InputError
from acclimate.core.progress import announce
from acclimate.core.types import Array
from acclimate.datasets.domain_set import DomainRows, DomainSet, Metric, parsing

SPLITS = ("train", "val", "test", "id_val", "id_test")
TEXT = "text"
TRANSDUCTIVE = (
    "In WILDS's own protocol no method sees the test rows. Only the generalisation table follows it: the others adapt "
    "to those rows, without their labels."
)
IDENTITIES = ("male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white")
#: Each fold's test countries. A fold's validation countries are the next fold's test countries.
POVERTY_FOLDS = {
    "A": ("angola", "cote_d_ivoire", "ethiopia", "mali", "rwanda"),
    "B": ("benin", "burkina_faso", "guinea", "sierra_leone", "tanzania"),
    "C": ("cameroon", "ghana", "malawi", "zimbabwe"),
    "D": ("democratic_republic_of_congo", "mozambique", "nigeria", "togo", "uganda"),
    "E": ("kenya", "lesotho", "senegal", "zambia"),
}
#: Eight bands are no photograph, and all of them at full size take 32 GB, so each is averaged over this grid.
POVERTY_GRID = 7
#: GlobalWheat has a table a split.
WHEAT_TABLES = {
    **{split: f"official_{split}.csv" for split in ("train", "val", "test")},
    **{f"id_{split}": f"fixed_train_{split}.csv" for split in ("val", "test")},
}


def is_wilds(folder: Path) -> bool:
    return any(folder.glob("RELEASE_v*.txt"))


def read_wilds(folder: Path) -> DomainSet | None:
    if not is_wilds(folder):
        return None
    for name, column, read in READERS:
        if (path := folder / name).is_file():
            with parsing(path, "a WILDS table"):
                if column in pd.read_csv(path, nrows=0).columns:
                    return read(path)
    raise InputError(
        f"{folder} is from WILDS, but holds the table of none of Amazon, Camelyon17, CivilComments, DomainNet, FMoW, "
        "GlobalWheat, iWildCam 2.0, PovertyMap and RxRx1. Py150 and OGB-MolPCBA are not read: no method here "
        "completes code, or gives a graph many labels."
    )


def _table(path: Path, *columns: str) -> pd.DataFrame:
    """Cells as typed, which keeps leading zeros, and a comment that reads NA."""
    announce(f"Reading {path.name}")
    return pd.read_csv(path, usecols=columns, dtype=str, keep_default_na=False)


def _whole(column: pd.Series) -> Array:
    return column.astype(float).astype(int).to_numpy()


def _groups(column: pd.Series) -> Array:
    return pd.factorize(column)[0][:, None]


def _by_split(layout: str, rows: DomainRows, splits: Any, metric: Metric, text: Sequence[str] = ()) -> DomainSet:
    places = {name: np.flatnonzero(np.asarray(splits) == name) for name in SPLITS}
    if not (len(places["train"]) and len(places["test"])):
        raise ValueError("it has no train rows or no test rows")
    domains = {name: rows.take(own) for name, own in places.items() if len(own)}
    pairs = [("train", "test")]
    return DomainSet(
        domains=domains, layout=f"WILDS {layout}", metric=metric, pairs=pairs, text=text, notes=[TRANSDUCTIVE]
    )


def _camelyon(path: Path) -> DomainSet:
    table = _table(path, "patient", "node", "x_coord", "y_coord", "tumor", "center", "split")
    slides = "patient_" + table["patient"] + "_node_" + table["node"]
    names = slides + "/patch_" + slides + "_x_" + table["x_coord"] + "_y_" + table["y_coord"] + ".png"
    centres = _whole(table["center"])
    # The table's own split only sets a part of each hospital aside.
    splits = np.select([centres == 1, centres == 2, _whole(table["split"]) == 0], ["val", "test", "train"], "id_val")
    images = [path.parent / "patches" / name for name in names]
    return _by_split(
        "Camelyon17", DomainRows.of_images(images, _whole(table["tumor"]), domains=centres), splits, "accuracy"
    )


def _iwildcam(path: Path) -> DomainSet:
    table = _table(path, "filename", "y", "location_remapped", "split")
    images = [path.parent / "train" / name for name in table["filename"]]
    rows = DomainRows.of_images(images, _whole(table["y"]), domains=_whole(table["location_remapped"]))
    return _by_split("iWildCam", rows, table["split"], "macro-f1")


def _rxrx(path: Path) -> DomainSet:
    table = _table(path, "experiment", "plate", "well", "site", "sirna_id", "dataset")
    names = table["experiment"] + "/Plate" + table["plate"] + "/" + table["well"] + "_s" + table["site"] + ".png"
    images = [path.parent / "images" / name for name in names]
    rows = DomainRows.of_images(images, _whole(table["sirna_id"]), domains=table["experiment"].to_numpy())
    splits = table["dataset"].mask((table["dataset"] == "train") & (_whole(table["site"]) == 2), "id_test")
    return _by_split("RxRx1", rows, splits, "accuracy")


def _fmow(path: Path) -> DomainSet:
    table = _table(path, "split", "timestamp", "category", "country_code")
    with parsing(codes := path.with_name("country_code_mapping.csv"), "a WILDS table"):
        regions = table["country_code"].map(dict(_table(codes, "alpha-3", "region")[["alpha-3", "region"]].to_numpy()))
    years, part = _whole(table["timestamp"].str[:4]), table["split"]
    splits = np.select(
        [(years >= 2016) & (part == "test"), (years >= 2013) & (years < 2016) & (part == "val"), years >= 2013],
        ["test", "val", ""],
        part.map({"train": "train", "val": "id_val", "test": "id_test"}),
    )
    images = [path.parent / "images" / f"rgb_img_{row}.png" for row in range(len(table))]
    rows = DomainRows.of_images(images, table["category"], domains=years, groups=_groups(regions.mask(regions == "")))
    return _by_split("FMoW", rows, splits, "worst-group")


def _amazon(path: Path) -> DomainSet:
    table = _table(path, "reviewerID", "reviewText", "overall")
    with parsing(listing := path.parent / "splits" / "user.csv", "a WILDS table"):
        numbers = pd.Series(_whole(_table(listing, "split")["split"]))
        if len(numbers) != len(table):
            raise ValueError(f"it has {len(numbers):,} rows, for {len(table):,} reviews")
    reviewers, texts = table["reviewerID"], lone_column(table["reviewText"].tolist(), TEXT)
    rows = DomainRows(texts, _whole(table["overall"]), domains=reviewers.to_numpy(), groups=_groups(reviewers))
    splits = numbers.map(dict(enumerate(("train", "val", "id_val", "test", "id_test"))))
    return _by_split("Amazon", rows, splits, "tenth-percentile", [TEXT])


def _civil_comments(path: Path) -> DomainSet:
    table = _table(path, "comment_text", "toxicity", "split", *IDENTITIES)
    toxic = (table["toxicity"].astype(float) >= 0.5).to_numpy().astype(int)
    mentions = (table[list(IDENTITIES)].replace("", "0").astype(float) >= 0.5).to_numpy()
    # A group is the toxic, or the other, comments that mention one identity.
    groups = np.where(mentions, 2 * np.arange(len(IDENTITIES)) + toxic[:, None], -1)
    first = np.where(mentions.any(axis=1), np.array(IDENTITIES)[mentions.argmax(axis=1)], "none")
    rows = DomainRows(lone_column(table["comment_text"].tolist(), TEXT), toxic, domains=first, groups=groups)
    return _by_split("CivilComments", rows, table["split"], "worst-group", [TEXT])


def _poverty(path: Path) -> DomainSet:
    table = _table(path, "country", "urban", "wealthpooled")
    countries, grids = table["country"].to_numpy(), []
    for row in range(len(table)):
        announce("Reading images", row, len(table))
        grids.append(_band_means(path.parent / "images" / f"landsat_poverty_img_{row}.npz"))
    wealth = table["wealthpooled"].astype(float).to_numpy()
    rows = DomainRows(np.array(grids), wealth, domains=countries, groups=_groups(table["urban"]))
    domains: dict[str, DomainRows] = {}
    folds = list(POVERTY_FOLDS)
    for fold, following in zip(folds, [*folds[1:], folds[0]], strict=True):
        test, val = (np.isin(countries, POVERTY_FOLDS[each]) for each in (fold, following))
        masks = {"train": ~(test | val), "val": val, "test": test}
        domains |= {f"{name}_{fold}": rows.take(np.flatnonzero(mask)) for name, mask in masks.items() if mask.any()}
    return DomainSet(
        domains=domains,
        layout="WILDS PovertyMap",
        task="regression",
        metric="worst-correlation",
        pairs=[(f"train_{fold}", f"test_{fold}") for fold in folds if {f"train_{fold}", f"test_{fold}"} <= {*domains}],
        notes=[TRANSDUCTIVE, f"Each band of an image was averaged to {POVERTY_GRID} by {POVERTY_GRID} values."],
    )


def _band_means(path: Path) -> Array:
    with parsing(path, "a satellite image"), np.load(path) as arrays:
        bands = arrays["x"]
        blocks = bands.reshape(len(bands), POVERTY_GRID, bands.shape[1] // POVERTY_GRID, POVERTY_GRID, -1)
        return blocks.mean(axis=(2, 4), dtype=np.float32).ravel()


def _wheat(path: Path) -> DomainSet:
    domains, notes = {}, [TRANSDUCTIVE]
    for split, name in WHEAT_TABLES.items():
        if split in ("train", "test") or path.with_name(name).is_file():
            with parsing(own := path.with_name(name), "a WILDS table"):
                domains[split] = _wheat_split(own, notes.append)
    return DomainSet(
        domains=domains,
        layout="WILDS GlobalWheat",
        task="detection",
        metric="group-box-accuracy",
        pairs=[("train", "test")],
        notes=notes,
    )


def _wheat_split(path: Path, note: Callable[[str], None]) -> DomainRows:
    table, annotations, flat = _table(path, "image_name", "BoxesString", "domain"), [], 0
    if table.empty:
        raise ValueError("it has no rows")
    for line, text in enumerate(table["BoxesString"], 2):
        try:
            corners = [] if text == "no_box" else [box.split() for box in text.split(";")]
            boxes = np.array(corners, dtype=float).reshape(len(corners), 4)
        except ValueError:
            raise ValueError(f"line {line:,} has neither no_box nor boxes of four numbers") from None
        kept = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)].tolist()
        annotations.append({"boxes": kept, "labels": ["wheat head"] * len(kept)})
        flat += len(boxes) - len(kept)
    if flat:
        note(f"Left out {flat:,} of the boxes in {path.name}, which have no area.")
    images = [path.parent / "images" / name for name in table["image_name"]]
    return DomainRows.of_images(images, annotations, groups=_groups(table["domain"]))


def _domainnet(path: Path) -> DomainSet:
    table = _table(path, "image_path", "domain", "split", "category")
    parts = {part: (table["split"] == part).to_numpy() for part in ("train", "test")}
    rows = DomainRows.of_images([path.parent / name for name in table["image_path"]], table["category"], **parts)
    domains = {str(name): rows.take(own) for name, own in table.groupby("domain").indices.items()}
    return DomainSet(domains=domains, layout="WILDS DomainNet")


#: A set's table, a column that tells it from the others of that name, and its reader.
READERS: list[tuple[str, str, Callable[[Path], DomainSet]]] = [
    ("metadata.csv", "tumor", _camelyon),
    ("metadata.csv", "location_remapped", _iwildcam),
    ("metadata.csv", "sirna_id", _rxrx),
    ("rgb_metadata.csv", "country_code", _fmow),
    ("reviews.csv", "reviewerID", _amazon),
    ("all_data_with_identities.csv", "toxicity", _civil_comments),
    ("dhs_metadata.csv", "wealthpooled", _poverty),
    ("official_train.csv", "BoxesString", _wheat),
    ("metadata.csv", "image_path", _domainnet),
]
