"""A model file, and what it tells of how to read files for it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import acclimate
from acclimate.core.checks import check_rows
from acclimate.core.steps import IndexedStep, holds
from acclimate.core.types import Array, Rows
from acclimate.encode.columns import CategoryColumn
from acclimate.encode.encoders import Encoder, TableEncoder
from acclimate.encode.predictor import Predictor
from acclimate.io.domains import Source
from acclimate.io.matching import Schema
from acclimate.io.model_file import read_model
from acclimate.io.results import MODEL
from acclimate.io.saved import SavedModel
from acclimate.io.table import distinct


@dataclass(frozen=True)
class BareModel:
    """An estimator's steps without the estimator, whose class would take a second to import with scikit-learn."""

    predictor_: Predictor

    def outputs(self, X: Rows, domain: object, domain_index: object) -> Array:
        """There is one target, and no step has a use for an index."""
        return self.predictor_.outputs(check_rows(X, "X"))


def open_model(path: Path, *, trust: bool, only_outputs: bool = False) -> tuple[Any, Path]:
    """The model in a file, or in a folder of results, and the file. For `only_outputs` it may be a `BareModel`."""
    path = path / MODEL if path.is_dir() else path
    return (only_outputs and _bare_model(path)) or acclimate.load(path, trust=trust), path


def _bare_model(path: Path) -> BareModel | None:
    """None for a model that needs its estimator, and for any fault, which `load` will then put into words."""
    with suppress(Exception):
        saved: SavedModel = read_model(path, attributes=["target_steps_"])
        needs_more = saved.attributes.get("target_steps_") or saved.settings.get("unknown") is not None
        if not (needs_more or holds(saved.predictor, IndexedStep)):
            saved.predictor.try_out()
            return BareModel(saved.predictor)
    return None


def column_names(encoder: Encoder) -> tuple[str, ...]:
    """Every column of the source, if it was a table."""
    return encoder.names if isinstance(encoder, TableEncoder) else ()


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
    names = column_names(encoder)
    label = label or getattr(model, "label_column_", None) or distinct(["label" if names else "y"], taken=names)[0]
    classes = model.classes_ if model.task_ == "classification" else np.zeros(0)
    return Source(
        np.zeros((0, 0)), label, classes, model.task_, schema=schema_of(encoder), columns=names, is_fitted=True
    )
