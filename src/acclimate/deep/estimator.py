"""How a deep method meets its data: arrays, tables, torch data sets, texts and photographs, in and out."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from acclimate.core.checks import check_rows, is_torch_data
from acclimate.core.errors import InputError
from acclimate.core.pixels import is_image
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import IDENTITY, Chain, Rescale, Step
from acclimate.core.types import Array, Matrix, Rows
from acclimate.deep.inputs import DatasetInputs, Inputs, TorchData, by_blocks
from acclimate.encode.embedded import EmbeddedColumn
from acclimate.encode.encoders import ArrayEncoder, Encoder, SparseEncoder, TableEncoder, fit_encoder
from acclimate.encode.media import Media, encoder_names
from acclimate.encode.networks import Network
from acclimate.encode.scaling import standardizer
from acclimate.encode.words import as_texts
from acclimate.estimator import Domain, Prepared, settings
from acclimate.shallow.method import Method


@dataclass(frozen=True, kw_only=True)
class StoredProblem(Problem):
    """A problem whose rows are read when needed. Its one column holds each row's number in `inputs`."""

    inputs: Inputs


@dataclass(frozen=True)
class Tuned(Step):
    """Stands for a fine-tuned encoder at the start of a solution, until the predictor's encoder takes it over."""

    network: Network


@settings
class NetworkEstimator(Method):
    extra: ClassVar[str | None] = "deep"
    saved_attributes: ClassVar[tuple[str, ...]] = ("feature_step_",)

    network: Any = None
    encoder: Any = None
    fine_tune: bool = False
    preprocess: Any = "auto"

    def prepare(self, X: Any, y: Any, X_target: Any = None, *others: Any, **named: Any) -> Prepared:
        if is_torch_data(X):
            prepared = self._prepare_datasets(X, y, X_target, *others, **named)
        else:
            prepared = super().prepare(X, y, X_target, *others, **named)
            prepared = self._prepare_tuning(prepared) if self.fine_tune else prepared
        if isinstance(prepared.problem, StoredProblem) and prepared.targets and not self._uses_target_domains:
            raise InputError(
                "With a Dataset or with fine_tune, fit a model for each target in place of target_domains."
            )
        return prepared

    def _prepare_datasets(self, X: Any, y: Any, X_target: Any, *others: Any, **named: Any) -> Prepared:
        if not (X_target is None or is_torch_data(X_target)) or self.fine_tune or self.preprocess not in ("auto", None):
            raise InputError(
                "A Dataset or DataLoader needs a target of that kind, and takes no preprocess or fine_tune."
            )
        source, target = TorchData(X, "X"), None if X_target is None else TorchData(X_target, "X_target")
        inputs, numbers = DatasetInputs(source, target), np.arange(len(source) + len(target or ()))[:, None]
        y = source.labels() if y is None else y
        prepared = super().prepare(numbers[: len(source)], y, numbers[len(source) :], *others, **named)
        rows = source.read([0])[0].flatten(1).numpy()
        encoder = ArrayEncoder(np.zeros(rows.shape[1]))
        problem = StoredProblem(**vars(prepared.problem), inputs=inputs)
        return replace(prepared, X=rows, X_target=rows[:0], problem=problem, encoder=encoder, source_encoder=encoder)

    def _prepare_tuning(self, prepared: Prepared) -> Prepared:
        encoder = prepared.encoder
        columns = encoder.columns if isinstance(encoder, TableEncoder) else ()
        if not (isinstance(encoder, TableEncoder) and len(columns) == 1 and isinstance(columns[0], EmbeddedColumn)):
            raise InputError("fine_tune needs texts or photographs alone, one encoder, and the 'pretrained' extra.")
        from acclimate.deep.tuned import MediaInputs

        network, rows = columns[0].network, len(prepared.problem.y)
        cells = pd.concat([encoder.table(X)[columns[0].name] for X in (prepared.X, prepared.X_target)])
        inputs = MediaInputs(network, as_texts(cells) if network.modality == "text" else cells.tolist())
        numbers = np.arange(len(cells))[:, None]
        problem = replace(prepared.problem, X=numbers[:rows], X_target=numbers[rows:])
        return replace(prepared, problem=StoredProblem(**vars(problem), inputs=inputs))

    def _fit_encoders(self, X: Rows, X_target: Rows, y: Array) -> tuple[Encoder, Encoder]:
        """A text's n-grams are used only where no pretrained encoder describes it."""
        if self.network is not None and sparse.issparse(X):  # The user's network expects even the empty columns.
            return (SparseEncoder.of_every_column(X.shape[1]),) * 2
        encoder = fit_encoder(X, X_target, media=Media(encoder_names(self.encoder), note=self.note, both=False))
        return encoder, encoder

    def _fit_preprocessing(self, problem: Problem, *domains: Matrix, weight: Array | None = None) -> Step:
        if isinstance(problem, StoredProblem):
            return IDENTITY
        if not isinstance(self.preprocess, str) or self.preprocess != "auto":
            return super()._fit_preprocessing(problem, *domains, weight=weight)
        if self.network is not None and not problem.is_table:
            return IDENTITY
        if is_image(problem.shape):
            low, high = (float(pick([pick(X) for X in domains if len(X)])) for pick in (np.min, np.max))
            ones = np.ones(domains[0].shape[1])
            return Rescale(low * ones, ones / (high - low or 1))
        return standardizer(*domains, weight=weight)

    def _made_dense(self, problem: Problem, step: Step, *domains: Matrix) -> Step:
        keeps_columns = self.network is not None or is_image(problem.shape)
        return step if keeps_columns else super()._made_dense(problem, step, *domains)

    def _adopt(self, prepared: Prepared, solution: Solution) -> None:
        source_encoder, source = taken_over(prepared.source_encoder, solution.for_source)
        encoder, target = taken_over(prepared.encoder, solution.target)
        if self.fine_tune and _network_of(source_encoder) == _network_of(encoder):
            source_encoder = encoder  # The file then holds the tuned weights once.
        prepared = replace(prepared, encoder=encoder, source_encoder=source_encoder)
        super()._adopt(prepared, Solution(target, source if solution.source else None))
        for name, step in vars(self).get("target_steps_", {}).items():
            self.target_steps_[name] = taken_over(encoder, step)[1]
        if solution.features:
            self.feature_step_ = taken_over(prepared.encoder, solution.features[1])[1]

    def outputs(self, X: Any, domain: Domain = "target", domain_index: Any = None) -> Array:
        if is_torch_data(X):
            return by_blocks(lambda rows: self.outputs(rows, domain), X)
        return super().outputs(X, domain, domain_index)

    def features(self, X: Any) -> Array:
        """What the network has learned to see in target rows: the input of its head."""
        check_is_fitted(self)
        if is_torch_data(X):
            return by_blocks(self.features, X)
        if not hasattr(self, "feature_step_"):
            raise InputError("This model has no single network, so it has no features.")
        return self.predictor_.through(self.feature_step_, check_rows(X, "X"))


def _network_of(encoder: Any) -> Network:
    return encoder.columns[0].network


def taken_over(encoder: Encoder, step: Step) -> tuple[Encoder, Step]:
    first, *rest = step.steps if isinstance(step, Chain) and step.steps else (step,)
    if not (isinstance(first, Tuned) and isinstance(encoder, TableEncoder)):
        return encoder, step
    column: Any = encoder.columns[0]
    return replace(encoder, columns=(replace(column, network=first.network),)), IDENTITY.then(*rest)
