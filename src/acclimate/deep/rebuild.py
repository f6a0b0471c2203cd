"""The reverse of export.py: a fitted model's steps as torch layers that can be trained further."""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import TypeGuard

from acclimate.core.backend import nn, torch
from acclimate.core.errors import InputError
from acclimate.core.layers import Activation, BatchNorm, Convolve, Dense, MaxPool
from acclimate.core.pixels import Shape, is_image, planar_shape
from acclimate.core.steps import IDENTITY, Blend, Chain, Foreign, Rescale, Softmax, Step, UnitRows
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.trainer import evaluating


@dataclass(frozen=True)
class Pieces:
    """A deep model's steps in turn: from encoded rows to the network's input, to features, to outputs, to answers."""

    preparation: Step
    body: Step
    head: Step
    decoder: Step

    @classmethod
    def of(cls, whole: Step, features: Step) -> "Pieces":
        """From the steps to the predictions and those to the features, which end in a step that both hold."""
        steps, leading = _each(whole), _each(features)
        ends = [place + 1 for place, step in enumerate(steps) if leading and step is leading[-1]]
        if leading and not ends:
            raise InputError("This model does not predict from one network, so it cannot be trained further.")
        *head, decoder = steps[ends[0] if ends else 0 :]
        start = next((place for place, step in enumerate(leading) if _is_layer(step)), len(leading))
        return cls(IDENTITY.then(*leading[:start]), IDENTITY.then(*leading[start:]), IDENTITY.then(*head), decoder)

    @property
    def features(self) -> Step:
        return self.preparation.then(self.body)

    @property
    def whole(self) -> Step:
        return self.features.then(self.head, self.decoder)

    @property
    def takes_tokens(self) -> bool:
        return any(_is_own(step) and not step.model.dtype.is_floating_point for step in _each(self.body))

    @property
    def shape(self) -> Shape:
        """Of the network's input, if that is an image with its channels first. It takes any other row flat."""
        for step in _each(self.body):
            if shape := getattr(step.model if _is_own(step) else step, "shape", ()):
                return shape if is_image(shape) and planar_shape(shape) == shape else ()
            if isinstance(step, Dense):
                break
        return ()


def _each(step: Step) -> tuple[Step, ...]:
    return step.steps if isinstance(step, Chain) else (step,)


def _is_own(step: Step) -> TypeGuard[Foreign]:
    return isinstance(step, Foreign) and hasattr(step.model, "module")


def _is_layer(step: Step) -> bool:
    return _is_own(step) or isinstance(step, Dense | Activation | BatchNorm | Convolve | MaxPool | Blend)


def as_module(step: Step, sample: Tensor) -> Module:
    """Layers that take rows like `sample`, and give the step's flat outputs. They are in evaluation mode."""
    from acclimate.deep.modules import UnitLength

    layers: list[Module] = []
    x = sample.cpu()
    for part in _each(step):
        if isinstance(part, Rescale) and layers and isinstance(layers[-1], UnitLength):
            layers[-1].length = float(part.scale[0])
            continue
        for layer in _layers(part, x):
            with evaluating(layer):
                x = layer(x)
            layers.append(layer)
    layers += _shaped(x, ())
    # A network of the user's own is not wrapped again each time that it is rebuilt.
    network = (layers[0] if len(layers) == 1 else nn.Sequential(*layers)).to(sample.device).eval()
    is_convolutional = any(isinstance(part, Convolve) for part in _each(step))
    return network.to(memory_format=torch.channels_last) if is_convolutional else network


def _shaped(x: Tensor, shape: Shape) -> list[Module]:
    """Layers that give rows like `x` this shape, or make them flat."""
    if tuple(x.shape[1:]) == shape:
        return []
    return [nn.Flatten()] * (x.ndim > 2) + ([nn.Unflatten(1, shape)] if len(shape) > 1 else [])


def _holding(layer: Module, **values: Array | None) -> Module:
    state = {name: torch.tensor(array) for name, array in values.items() if array is not None}
    layer.load_state_dict(layer.state_dict() | state)
    return layer


def _layers(step: Step, x: Tensor) -> list[Module]:
    from acclimate.deep.modules import Averaged, OwnNetwork, UnitLength

    match step:
        case Dense(weights, bias):
            return [*_shaped(x, ()), _holding(nn.Linear(*weights.shape, bias is not None), weight=weights.T, bias=bias)]
        case Activation("relu", slope):
            return [nn.LeakyReLU(slope) if slope else nn.ReLU()]
        case Activation(function):
            return [nn.Tanh() if function == "tanh" else nn.Sigmoid()]
        case BatchNorm(mean, variance, scale, shift, epsilon):
            fits, values = x.shape[1] == len(mean), math.prod(x.shape[1:]) // len(mean)
            norm = (nn.BatchNorm2d if fits and x.ndim == 4 else nn.BatchNorm1d)(len(mean), epsilon)
            norm = _holding(norm, running_mean=mean, running_var=variance, weight=scale, bias=shift)
            norm.num_batches_tracked.fill_(1 / norm.momentum)  # It is not new, so one batch must not replace these.
            return [norm] if fits else [*_shaped(x, (len(mean), values) if values > 1 else ()), norm]
        case Convolve(shape, weights, bias, stride, padding):
            layer = nn.Conv2d(shape[0], len(weights), weights.shape[2:], stride, padding, bias=bias is not None)
            return [*_shaped(x, shape), _holding(layer, weight=weights, bias=bias)]
        case MaxPool(shape, size):
            return [*_shaped(x, shape), nn.MaxPool2d(size)]
        case Softmax():
            return [*_shaped(x, ()), nn.Softmax(1)]
        case UnitRows():
            return [*_shaped(x, ()), UnitLength(1.0)]
        case Blend(steps, weights):
            return [Averaged([as_module(member, x) for member in steps], weights)]
        case Foreign(OwnNetwork() as own):
            return [*_shaped(x, own.shape), deepcopy(own.module)]
    raise InputError(f"This model has a step, {type(step).__name__}, that cannot be trained further.")
