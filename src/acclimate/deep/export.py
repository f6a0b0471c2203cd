"""A trained network as steps. One made of standard layers then needs neither torch nor pickle."""

from typing import Any

import numpy as np

from acclimate.core.backend import nn, torch
from acclimate.core.layers import Activation, BatchNorm, Convolve, Dense, MaxPool
from acclimate.core.steps import IDENTITY, Blend, Foreign, Rescale, Softmax, Step, UnitRows
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.trainer import evaluating
from acclimate.encode.encoders import Pick


class _UnknownLayerError(Exception):
    pass


def as_steps(network: Module, sample: Tensor) -> Step:
    """From flattened rows like `sample` to the network's flattened outputs."""
    from acclimate.deep.modules import OwnNetwork

    with evaluating(network):
        expected = _array(network(sample).flatten(1))
        try:
            step = _converted(network, sample)
            # A hook or a rare option could make a standard layer do something else.
            found = step(_array(sample.flatten(1)).astype(np.float64))
            if found.shape == expected.shape and np.abs(found - expected).max() <= 0.01 * np.abs(expected).max() + 1e-4:
                return step
        except (_UnknownLayerError, ValueError):
            pass
    return Foreign(OwnNetwork(network, tuple(sample.shape[1:]), sample.dtype), "transform")


def _array(values: Tensor | None) -> Any:
    return None if values is None else np.array(values.detach().cpu().numpy(), order="C")


def _converted(layer: Module, x: Tensor) -> Step:
    from acclimate.deep.modules import Averaged, ChannelsLast, UnitLength

    kind, shape = type(layer), tuple(x.shape[1:])
    if kind is nn.Sequential:
        step: Step = IDENTITY
        for inner in layer:
            step, x = step.then(_converted(inner, x)), inner(x)
        return step
    if kind is Averaged:
        return Blend(tuple(_converted(member, x) for member in layer.members), layer.weights)
    if kind in (nn.Identity, nn.Flatten, nn.Unflatten, nn.Dropout, nn.Dropout1d, nn.Dropout2d):
        return IDENTITY
    if kind in (ChannelsLast, nn.PixelShuffle) or (kind is nn.ZeroPad2d and max(layer.padding) <= 0):
        positions = layer(torch.arange(x[0].numel()).reshape(1, *shape))  # These only move values, or drop some.
        return Pick(_array(positions.flatten()).astype(np.int32), dense=True)
    if kind is UnitLength and len(shape) == 1:
        return UnitRows().then(Rescale(None, np.full(shape[0], layer.length)))
    if kind is nn.Linear and len(shape) == 1:
        return Dense(_array(layer.weight.T), _array(layer.bias))
    if kind in (nn.ReLU, nn.LeakyReLU):
        return Activation("relu", getattr(layer, "negative_slope", 0.0))
    if kind in (nn.Tanh, nn.Sigmoid):
        return Activation("tanh" if kind is nn.Tanh else "sigmoid")
    if kind is nn.Softmax and len(shape) == 1:
        return Softmax()
    if kind in (nn.BatchNorm1d, nn.BatchNorm2d) and layer.running_mean is not None:
        ones: Array = np.ones(layer.num_features, dtype=np.float32)
        scale, shift = (_array(layer.weight), _array(layer.bias)) if layer.affine else (ones, 0 * ones)
        return BatchNorm(_array(layer.running_mean), _array(layer.running_var), scale, shift, layer.eps)
    if kind is nn.Conv2d and layer.groups == 1 and layer.dilation == (1, 1) and layer.padding_mode == "zeros":
        padding = {"valid": 0, "same": layer.kernel_size[0] // 2}.get(layer.padding, layer.padding[0])
        return Convolve(shape, _array(layer.weight), _array(layer.bias), layer.stride[0], padding)
    if kind is nn.MaxPool2d and layer.stride == layer.kernel_size and not layer.padding:
        return MaxPool(shape, int(np.ravel(layer.kernel_size)[0]))
    raise _UnknownLayerError
