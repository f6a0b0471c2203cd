"""Small images described by the directions of their edges, which a change of framing or colour leaves alone."""

import math

import numpy as np

from acclimate.core.records import record
from acclimate.core.steps import Step
from acclimate.core.types import Array, Matrix

#: Images are worked on in blocks of about this many values, which stay in the processor's cache.
BLOCK_VALUES = 100_000


@record("edges")
class Edges(Step):
    """Histograms of oriented gradients (Dalal and Triggs, CVPR 2005) of each image, made grey, centred and scaled.

    An image's frame is set by the mean and the spread of the places of its own edges.
    """

    #: The columns that hold the pixels, with their channels first, and the channels, height and width.
    columns: Array
    shape: tuple[int, ...]
    #: The framed image's side in pixels, and how many standard deviations of its edges it reaches from the centre.
    side: int = 20
    reach: float = 2.0
    #: The regions along a side, and the directions: in a full turn, or in half a turn if not `signed`.
    cells: int = 5
    directions: int = 8
    signed: bool = True

    @classmethod
    def of(cls, columns: Array, shape: tuple[int, ...]) -> "Edges":
        """Between two colours neither is the bright side, so in colour an edge counts the same either way round."""
        return cls(columns, shape) if shape[0] == 1 else cls(columns, shape, directions=6, signed=False)

    def __call__(self, X: Matrix) -> Array:
        described = np.empty((X.shape[0], self.directions * self.cells**2), dtype=np.float32)
        block = max(BLOCK_VALUES // len(self.columns), 1)
        for start in range(0, X.shape[0], block):
            images = X[start : start + block, self.columns].reshape(-1, *self.shape).astype(np.float64)
            described[start : start + block] = self._histograms(self._framed(_figures(images)))
        return described

    def _framed(self, images: Array) -> Array:
        mass = _length(*_gradients(images)) + 1e-9
        (top, height), (left, width) = _place(mass.sum(axis=2)), _place(mass.sum(axis=1))
        # Halfway to a square frame, so that a thin shape stays thinner than a round one.
        larger = np.maximum(height, width)
        down = self._sampler(top, np.sqrt(height * larger), images.shape[1])
        across = self._sampler(left, np.sqrt(width * larger), images.shape[2])
        return down @ images @ across.swapaxes(1, 2)

    def _sampler(self, centre: Array, spread: Array, length: int) -> Array:
        """Each image's bilinear weights along one axis. Beyond its border an image is 0."""
        pitch = (2 * self.reach / self.side) * spread[:, None, None]
        places = centre[:, None, None] + pitch * (np.arange(self.side, dtype=np.float32)[:, None] - (self.side - 1) / 2)
        gaps = np.abs(places - np.arange(length, dtype=np.float32))
        width = np.maximum(pitch, 1)
        return np.maximum(1 - gaps / width, 0) / width

    def _histograms(self, images: Array) -> Array:
        down, across = _gradients(images)
        middles = (np.arange(self.cells)[:, None] + 0.5) * self.side / self.cells - 0.5
        window = np.exp(-0.5 * ((np.arange(self.side) - middles) * self.cells / (0.45 * self.side)) ** 2)
        pooling, step = np.kron(window, window).T.astype(np.float32), (1 + self.signed) * math.pi / self.directions
        # An edge counts fully towards its own direction, and not at all towards one that is a step or more away.
        least = math.cos(step) * _length(down, across)
        along = (math.sin(turn * step) * down + math.cos(turn * step) * across for turn in range(self.directions))
        strengths = (np.maximum((each if self.signed else np.abs(each)) - least, 0) for each in along)
        totals = np.stack([each.reshape(len(images), -1) @ pooling for each in strengths], -1).reshape(len(images), -1)
        return np.sqrt(totals / (totals.sum(axis=1, keepdims=True) + 1e-3))


def _figures(images: Array) -> Array:
    """Grey images with 0 for the border's usual colour, and up to 1 for what sets the middle apart from that."""
    border = np.ones(images.shape[2:], dtype=bool)
    border[1:-1, 1:-1] = False
    images = images - np.median(images[..., border], axis=2)[..., None, None]
    contrast = np.hanning(images.shape[2]) @ images @ np.hanning(images.shape[3])
    grey = np.einsum("nc,nchw->nhw", contrast, images)
    return (grey / np.maximum(np.abs(grey).max(axis=(1, 2), keepdims=True), 1e-300)).astype(np.float32)


def _gradients(images: Array) -> tuple[Array, Array]:
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    return padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1], padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]


def _length(down: Array, across: Array) -> Array:
    return np.sqrt(down * down + across * across)  # Several times as fast as hypot.


def _place(mass: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of each row's distribution over its positions."""
    shares, positions = mass / mass.sum(axis=1, keepdims=True), np.arange(mass.shape[1], dtype=np.float32)
    mean = shares @ positions
    return mean, np.sqrt((shares * (positions - mean[:, None]) ** 2).sum(axis=1) + 0.25)
