"""A trained network's layers as steps, so that predicting needs neither torch nor pickle.

An image is a flat row with its channels first, and `shape` is its channels, height and width.
"""

import math
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from acclimate.core.records import record
from acclimate.core.steps import Affine, Step, row_blocks
from acclimate.core.types import Array, Matrix


@record("dense")
class Dense(Step):
    """An `Affine` that is never merged with its neighbours, so that the network can be trained further."""

    weights: Array
    bias: Array | None = None

    def __call__(self, X: Matrix) -> Array:
        return Affine(self.weights, self.bias)(X)


@record("activation")
class Activation(Step):
    function: Literal["relu", "tanh", "sigmoid"]
    #: Of a leaky "relu", below zero.
    slope: float = 0.0

    def __call__(self, X: Array) -> Array:
        if self.function == "relu":
            return np.where(X > 0, X, self.slope * X) if self.slope else np.maximum(X, 0)
        return np.tanh(X) if self.function == "tanh" else special.expit(X)


@record("batch_norm")
class BatchNorm(Step):
    """Batch normalisation with fixed statistics. Each array has a value a channel."""

    mean: Array
    variance: Array
    scale: Array
    shift: Array
    epsilon: float

    def __call__(self, X: Array) -> Array:
        factor = self.scale / np.sqrt(self.variance.astype(X.dtype) + self.epsilon)
        repeats = X.shape[1] // len(factor)
        scaled = X * np.repeat(factor, repeats).astype(X.dtype)
        scaled += np.repeat(self.shift - self.mean * factor, repeats).astype(X.dtype)
        return scaled


@record("convolve")
class Convolve(Step):
    shape: tuple[int, ...]
    #: Output channels, input channels, height and width.
    weights: Array
    bias: Array | None
    stride: int
    padding: int

    def __call__(self, X: Array) -> Array:
        count, _, *kernel = self.weights.shape
        margins = [(0, 0), (0, 0), *[(self.padding, self.padding)] * 2]
        sides = [
            (side + 2 * self.padding - k) // self.stride + 1 for side, k in zip(self.shape[1:], kernel, strict=True)
        ]
        weights, area = self.weights.reshape(count, -1).astype(X.dtype), math.prod(sides)
        out = np.empty((len(X), count, area), dtype=X.dtype)
        for rows in row_blocks(len(X), 4 * area * weights.shape[1]):
            images = np.pad(X[rows].reshape(-1, *self.shape), margins)
            windows = sliding_window_view(images, (1, 1, *kernel))[:, :, :: self.stride, :: self.stride, 0, 0]
            np.matmul(weights, windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(images), -1, area), out=out[rows])
        if self.bias is not None:
            out += self.bias[:, None]
        return out.reshape(len(X), count * area)


@record("max_pool")
class MaxPool(Step):
    """The largest value in each square of `size` pixels a side. An edge that does not fill one is dropped."""

    shape: tuple[int, ...]
    size: int

    def __call__(self, X: Array) -> Array:
        channels, height, width = self.shape[0], self.shape[1] // self.size, self.shape[2] // self.size
        images = X.reshape(-1, *self.shape)[:, :, : height * self.size, : width * self.size]
        out = images[:, :, :: self.size, :: self.size].copy()
        for down, across in list(np.ndindex(self.size, self.size))[1:]:
            np.maximum(out, images[:, :, down :: self.size, across :: self.size], out=out)
        return out.reshape(len(X), channels * height * width)
