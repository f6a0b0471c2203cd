"""The model file: a zip of versioned JSON, safetensors and LightGBM text, each under a checksum."""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import safetensors
import safetensors.numpy

from acclimate.core.errors import ModelFileError
from acclimate.io.packing import Packer, Unpacker

FORMAT_NAME = "acclimate-model"
FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 8 * 2**30
#: Parts are text and floats, which shrink far less than this. More marks a decompression bomb.
MAX_EXPANSION = 200

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    safetensors.SafetensorError,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
)


def write_model(path: Path, content: Any) -> None:
    packer = Packer()
    root = packer.pack(content)
    parts = {
        "model.json": json.dumps({"root": root, "records": packer.records}, allow_nan=False).encode(),
        "arrays.safetensors": safetensors.numpy.save(packer.arrays),
        **packer.files,
    }
    manifest = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "sha256": {name: hashlib.sha256(part).hexdigest() for name, part in parts.items()},
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in {"manifest.json": json.dumps(manifest, indent=1).encode(), **parts}.items():
            compression = zipfile.ZIP_DEFLATED if name.endswith((".json", ".txt")) else zipfile.ZIP_STORED
            # ZipInfo's fixed date makes equal models equal files.
            archive.writestr(zipfile.ZipInfo(name), part, compression, compresslevel=1)


def read_model(
    path: str | os.PathLike[str],
    *,
    trust: bool = False,
    modules: Iterable[ModuleType] = (),
    attributes: Collection[str] | None = None,
) -> Any:
    """`modules` may define further records. If `attributes` are named, an estimator's others are left unopened."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                read = _reader(archive, os.fstat(file.fileno()).st_size)
                model, arrays = json.loads(read("model.json")), safetensors.numpy.load(read("arrays.safetensors"))
                root = model["records"][model["root"]["record"]]["fields"]
                if attributes is not None and "attributes" in root:
                    stored = root["attributes"]["dict"]
                    root["attributes"]["dict"] = {name: stored[name] for name in attributes if name in stored}
                return Unpacker(model["records"], arrays, read, modules, trust=trust).unpack(model["root"])
        except ModelFileError:
            raise
        except (*_DAMAGE, OSError) as error:
            raise damaged(path, error) from error


def damaged(path: str | os.PathLike[str], cause: object) -> ModelFileError:
    return ModelFileError(f"{os.fspath(path)} is damaged or is not an acclimate model file ({cause}).")


def _reader(archive: zipfile.ZipFile, file_bytes: int) -> Callable[[str], bytes]:
    """Checks the manifest, and gives a function that reads a part and checks that."""
    if sum(entry.file_size for entry in archive.infolist()) > min(MAX_UNPACKED_BYTES, MAX_EXPANSION * file_bytes):
        raise ValueError("it unpacks to an implausible size")
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] != FORMAT_NAME or manifest["version"] < 1:
        raise ValueError("its manifest names another format")
    if manifest["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"This model file has format version {manifest['version']}, newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade acclimate."
        )

    def read(name: str) -> bytes:
        part = archive.read(name)
        if hashlib.sha256(part).hexdigest() != manifest["sha256"][name]:
            raise ValueError(f"{name} was altered after saving")
        return part

    return read
