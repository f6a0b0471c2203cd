"""A model file, and what it tells of how to read files for it."""

from pathlib import Path
from typing import Any

import numpy as np

from acclimate.catalogue import load
from acclimate.encode.columns import CategoryColumn
from acclimate.encode.encoders import Encoder, TableEncoder
from acclimate.io.domains import Schema, Source
from acclimate.io.results import MODEL
from acclimate.io.table import distinct


def open_model(path: Path, *, trust: bool) -> tuple[Any, Path]:
    """The model in a file, or in a folder of results, and the file."""
    path = path / MODEL if path.is_dir() else path
    return load(path, trust=trust), path


def schema_of(encoder: Encoder) -> Schema | None:
    if not isinstance(encoder, TableEncoder):
        return None
    return {
        column.name: (column.kind, column.levels if isinstance(column, CategoryColumn) else ())
        for column in encoder.columns
    }


def source_of(model: Any, label: str | None) -> Source:
    """All that reading a target needs to know of the source: its columns, its label and the classes' spelling."""
    encoder = model.predictor_.encoder
    names = encoder.names if isinstance(encoder, TableEncoder) else ()
    label = label or getattr(model, "label_column_", None) or distinct(["label" if names else "y"], taken=names)[0]
    classes = model.classes_ if model.task_ == "classification" else np.zeros(0)
    return Source(
        np.zeros((0, 0)), label, classes, model.task_, schema=schema_of(encoder), columns=names, is_fitted=True
    )
