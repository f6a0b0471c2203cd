"""What source-free adaptation starts from: a fitted deep model, or a trained network of the user's own."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_rows, is_torch_data
from acclimate.core.errors import InputError
from acclimate.core.labels import Classes, known_labels
from acclimate.core.pixels import Shape, row_shape
from acclimate.core.steps import Softmax, Step
from acclimate.core.types import Module, Rows
from acclimate.deep.export import as_steps
from acclimate.deep.inputs import TorchData
from acclimate.deep.networks import own_copy, tried
from acclimate.encode.encoders import Encoder, SparseEncoder, fit_encoder
from acclimate.encode.predictor import Predictor
from acclimate.estimator import Estimator


def read_target(X: Any) -> tuple[Rows, Shape]:
    """The rows, and the shape that each had. A Dataset is read whole."""
    if is_torch_data(X):
        X = torch.cat([rows for rows, _ in TorchData(X, "X_target").blocks()])
    return check_rows(X, "X_target"), row_shape(X)


def from_estimator(model: Estimator) -> tuple[Predictor, Step]:
    """What it predicts target rows with, and the steps to their features."""
    check_is_fitted(model)
    if not hasattr(model, "feature_step_"):
        raise InputError(f"This {type(model).__name__} does not predict from one network, so it cannot be adapted.")
    encoder, step = model.predictor_.encoder, model.predictor_.step
    return Predictor(encoder, step, encoder, step, model.predictor_.classes), model.feature_step_


def from_network(network: Any, classes: Any, X: Rows, shape: Shape) -> tuple[Predictor, Step]:
    """The same for a module that gives logits for rows like `X`, or for a pair of a body and a head."""
    if not (isinstance(X, np.ndarray) or sparse.issparse(X)):
        raise InputError("A network of your own needs X_target as the array of numbers that it takes.")
    encoder: Encoder = SparseEncoder.of_every_column(X.shape[1]) if sparse.issparse(X) else fit_encoder(X, X)
    rows = encoder(X[:8])
    x = torch.tensor(rows.toarray() if sparse.issparse(rows) else rows, dtype=torch.float32).unflatten(
        1, shape or (-1,)
    )
    body, head = (part.cpu().requires_grad_() for part in _body_and_head(network))
    if tried(body, x, "network").ndim > 2:
        body = nn.Sequential(body, nn.Flatten())
    features = tried(body, x, "network")
    count, feature_step = tried(head, features, "head")[0].numel(), as_steps(body, x)
    step = feature_step.then(as_steps(head, features), Softmax())
    return Predictor(encoder, step, encoder, step, _classes(classes, count)), feature_step


def _body_and_head(network: Any) -> tuple[Module, Module]:
    if isinstance(network, tuple | list) and len(network) == 2:
        return own_copy(network[0]), own_copy(network[1])
    if not isinstance(network, nn.Module):
        raise InputError(
            f"model must be a fitted deep model, a torch.nn.Module or a pair of a body and a head, not {network!r}."
        )
    network = own_copy(network)
    if type(network) is not nn.Sequential or len(network) < 2:
        return network, nn.Identity()
    network = network[:-1] if isinstance(network[-1], nn.Softmax | nn.LogSoftmax) else network
    return network[:-1], network[-1]


def _classes(names: Any, count: int) -> Classes:
    if count < 2:
        raise InputError("The network must give a logit for each class, and gives one number a row.")
    names = np.arange(count) if names is None else names
    labels = known_labels(names, count, "classes")[1] if np.shape(names) == (count,) else np.zeros(0)
    if len(set(labels.tolist())) != count:
        raise InputError(f"classes must name the network's {count:,} outputs in order, each once.")
    return Classes(tuple(labels.tolist()), labels.dtype.str)
