"""MNIST, USPS and SVHN as they are distributed. Each becomes bytes from 0 for black, with its digits from 0 to 9."""

import gzip
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy.io import loadmat

from acclimate.core.errors import InputError
from acclimate.core.types import Array
from acclimate.datasets.domain_set import DomainRows, DomainSet, parsing, visible

Part: TypeAlias = tuple[Array, Array]

#: The subfolders that are searched.
FOLDERS = ("mnist", "usps", "svhn", "raw")
#: An IDX file starts with two zeros, this code for bytes, and its number of axes.
IDX_BYTES = 8


def _idx(path: Path) -> Array:
    with parsing(path, "an IDX file"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if content[:3] != bytes([0, 0, IDX_BYTES]):
            raise ValueError("it does not start as one")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _mnist(images: Path, labels: Path) -> Part:
    return _idx(images), _idx(labels)


def _usps_images(values: Array, black: float) -> Array:
    if not (black - 1e-3 <= values.min() and values.max() <= 1 + 1e-3):
        raise ValueError(f"its pixels are not between {black:g} and 1")
    return np.rint((values - black) * (255 / (1 - black))).astype(np.uint8).reshape(len(values), 16, 16)


def _usps_libsvm(path: Path) -> Part:
    from sklearn.datasets import load_svmlight_file

    values, labels = load_svmlight_file(str(path), n_features=256, zero_based=False)
    return _usps_images(values.toarray(), -1), labels - 1


def _usps_lines(path: Path) -> Part:
    table = np.loadtxt(path, ndmin=2)
    return _usps_images(table[:, 1:], -1), table[:, 0]


def _usps_hdf5(group: str) -> Callable[[Path], Part]:
    def read(path: Path) -> Part:
        try:
            import h5py
        except ImportError:
            raise InputError(f"Reading {path} needs h5py: run pip install h5py") from None
        with h5py.File(path, "r") as file:
            return _usps_images(file[group]["data"][:], 0), file[group]["target"][:]

    return read


def _svhn(path: Path) -> Part:
    stored = loadmat(path)
    # MATLAB drops a last axis of length one. Here 10 stands for the digit 0.
    images, labels = stored["X"].reshape(*stored["X"].shape[:3], -1), stored["y"].ravel()
    return np.moveaxis(images, 3, 0), np.where(labels == 10, 0, labels)


#: For each form of each domain: the train part's reader and files, then the test part's.
FORMS: list[tuple[str, list[tuple[Callable[..., Part], list[str]]]]] = [
    ("mnist", [(_mnist, [f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte"]) for part in ("train", "t10k")]),
    ("svhn", [(_svhn, ["train_32x32.mat"]), (_svhn, ["test_32x32.mat"])]),
    ("usps", [(_usps_libsvm, ["usps"]), (_usps_libsvm, ["usps.t"])]),
    ("usps", [(_usps_lines, ["zip.train"]), (_usps_lines, ["zip.test"])]),
    ("usps", [(_usps_hdf5("train"), ["usps.h5"]), (_usps_hdf5("test"), ["usps.h5"])]),
]


def read_digits(folder: Path) -> DomainSet | None:
    files = {_plain_name(path): path for path in _files(folder)}
    domains: dict[str, DomainRows] = {}
    for name, parts in FORMS:
        needed = [file for _, names in parts for file in names]
        if name in domains or not (found := [files[file] for file in needed if file in files]):
            continue
        if lacking := [file for file in needed if file not in files]:
            raise InputError(f"{found[0]} is part of {name.upper()}, but {lacking[0]} is not beside it.")
        train, test = (_checked(read, [files[file] for file in names], name) for read, names in parts)
        is_train = np.arange(len(train[1]) + len(test[1])) < len(train[1])
        with parsing(found[-1], name.upper()):
            X, y = map(np.concatenate, zip(train, test, strict=True))
        domains[name] = DomainRows(X, y, is_train, ~is_train)
    return DomainSet(domains=domains, layout="Digits") if domains else None


def _checked(read: Callable[..., Part], paths: list[Path], name: str) -> Part:
    with parsing(paths[-1], name.upper()):
        images, labels = read(*paths)
        if images.ndim < 3 or labels.shape != (len(images),):
            raise ValueError(f"labels of the shape {labels.shape} do not fit images of the shape {images.shape}")
        if (wrong := ~np.isin(labels, range(10))).any():
            raise ValueError(f"the label of image {wrong.argmax() + 1:,} is no digit")
        return images, labels.astype(int)


def _files(folder: Path, depth: int = 2) -> Iterator[Path]:
    for path in visible(folder):
        if path.is_file():
            yield path
        elif depth and path.is_dir() and path.name.lower() in FOLDERS:
            yield from _files(path, depth - 1)


def _plain_name(path: Path) -> str:
    """Unpacking MNIST on some systems turns its last dash but one into a dot."""
    return path.name.lower().removesuffix(".gz").removesuffix(".bz2").replace(".idx", "-idx")
