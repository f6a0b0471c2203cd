"""Every method keeps its tensors on its own device, checked with a pretended accelerator."""

import numpy as np
import pytest
from contract.cases import build, fit
from deep_problems import bars
from problems import blobs

import acclimate
from acclimate import deep
from acclimate.deep.processes import Processes

torch = pytest.importorskip("torch")
pytree = pytest.importorskip("torch.utils._pytree")
DEVICE, CPU = torch.device("mps", 1), torch.device("cpu")
METHODS = [name for name, method in acclimate.methods().items() if issubclass(method, deep.DeepAdapter)]
Tensor = torch.Tensor


def tensors(values):
    return [value for value in pytree.tree_leaves(values) if isinstance(value, Tensor)]


def is_there(tensor):
    return getattr(tensor.untyped_storage(), "is_there", False)


def placed(values):
    for tensor in tensors(values):
        if tensor.dtype == torch.float64:
            raise TypeError("Apple's accelerators have no float64.")
        tensor.untyped_storage().is_there = True
    return values


class Accelerator(torch.overrides.TorchFunctionMode):
    """Computes on the CPU, but marks the memory that would be on the device, and refuses what a device refuses."""

    def __torch_function__(self, function, types, arguments=(), named=None):
        named, name = dict(named or {}), getattr(function, "__name__", "")
        if name == "__get__" and function.__self__ is Tensor.device:
            return DEVICE if is_there(arguments[0]) else CPU
        if name in ("to", "cpu"):
            return self._moved(arguments[0], *(arguments[1:] if name == "to" else [CPU]), **named)
        if name in ("numpy", "__array__") and is_there(arguments[0]):
            raise TypeError("A tensor on the device cannot become an array.")
        if named.get("device") is not None:
            is_sent, named["device"] = torch.device(named["device"]) == DEVICE, CPU
            made = function(*arguments, **named)
            return placed(made.clone()) if is_sent else made
        if name in ("copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "device", "grad"):
            made = function(*arguments, **named)
            return placed(made) if name == "grad" and any(map(is_there, tensors(arguments))) else made
        given = tensors((arguments, named))
        if not any(map(is_there, given)):
            return function(*arguments, **named)
        # Indices may stay on the CPU, and so may a single number that is only read.
        is_indexing, is_writing = name in ("__getitem__", "__setitem__"), name.endswith("_") and "__" not in name
        checked = tensors((arguments[0], arguments[2:])) if is_indexing else given
        if any(not is_there(each) and (each.ndim or (is_writing and each is given[0])) for each in checked):
            raise RuntimeError(f"{name} was given tensors on two devices.")
        return placed(function(*arguments, **named))

    @staticmethod
    def _moved(tensor, *arguments, copy=False, **named):
        device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **named)
        is_sent = is_there(tensor) if device is None else device == DEVICE
        copy = copy or is_sent != is_there(tensor)
        made = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return placed(made) if is_sent else made


@pytest.fixture
def generators(monkeypatch):
    """The pretended devices' random states. As in torch, a call that names no device means the first."""
    states, generator = {0: "first", 1: "second"}, torch.Generator
    monkeypatch.setattr(torch, "Generator", lambda device=None: generator())
    monkeypatch.setattr(torch.mps, "manual_seed", lambda seed: states.update({0: seed}))
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: states[device.index])
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, device: states.update({device.index: state}))
    return states


@pytest.fixture
def accelerator(generators):
    return Accelerator()


def test_the_pretended_device_refuses_what_a_real_one_does(accelerator):
    with accelerator:
        there = torch.nn.Linear(2, 2).to(DEVICE)(torch.ones(3, 2, device=DEVICE)).detach()
        assert there[torch.arange(2)].device == DEVICE
        assert there.cpu().numpy().shape == (3, 2)
        for slip in (there.numpy, there.double, lambda: there + torch.ones(2), lambda: torch.ones(3)[there.argmax(1)]):
            with pytest.raises((TypeError, RuntimeError)):
                slip()


def test_the_runs_own_device_is_seeded_and_then_restored(accelerator, generators):
    with accelerator:
        processes = Processes(DEVICE)
    with processes.own_randomness():
        seeded = []
        for seed in (1, 1, 2):
            processes.seed(seed)
            seeded.append(np.asarray(generators[1]).tolist())
    assert seeded[0] == seeded[1] != seeded[2]
    assert generators == {0: "first", 1: "second"}


def agree(accelerator, name, X, y, X_target, truth, **settings):
    """Whether a few steps on the device give what they give on the CPU."""
    method, settings = getattr(deep, name), {"epochs": 3, "width": 8, **settings}
    settings |= {"target_epochs": 1} if "target_epochs" in method().get_params() else {}
    here = fit(build(method, device="cpu", **settings), X, y, X_target, truth)
    with accelerator:
        there = fit(build(method, device=DEVICE, **settings), X, y, X_target, truth)
    return np.allclose(here.outputs(X_target), there.outputs(X_target), atol=1e-4)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_trains_on_a_device(accelerator, name):
    assert agree(accelerator, name, *(values[:48] for values in blobs()))


@pytest.mark.parametrize("name", ["FixMatch", "CyCADA", "CoGAN", "TTT", "OSBP", "PCIDA", "GradualSelfTraining"])
def test_images_are_changed_and_made_on_the_device(accelerator, name):
    assert agree(accelerator, name, *bars(rows=24), *bars(1, rows=24), epochs=2)


@pytest.mark.parametrize("name", ["MDD", "SWD", "M3SDA", "IRM", "CIDA", "FineTune"])
def test_regression_trains_on_a_device(accelerator, name):
    X, _, X_target, _ = (values[:48] for values in blobs())
    assert agree(accelerator, name, X, X[:, 0], X_target, X_target[:, 0], task="regression")


@pytest.mark.parametrize("select", ["source", "infomax"])
def test_epochs_are_judged_on_a_device(accelerator, select):
    assert agree(accelerator, "DANN", *(values[:48] for values in blobs()), select=select)


@pytest.mark.parametrize("name", ["SHOT", "Tent", "T3A", "TTT"])
def test_a_data_set_on_the_device_is_fitted_and_adapted_to(accelerator, name):
    X, y, X_target, _ = (values[:48] for values in blobs())
    with accelerator:
        rows, target = (torch.tensor(values, dtype=torch.float32, device=DEVICE) for values in (X, X_target))
        source, target = (
            torch.utils.data.TensorDataset(*parts) for parts in ((rows, torch.tensor(y, device=DEVICE)), (target,))
        )
        model = build(getattr(deep, name), epochs=1, device=DEVICE).fit(source).adapt(target)
        assert next(model.network_.parameters()).device == DEVICE
        np.testing.assert_allclose(model.predict_proba(target), model.predict_proba(X_target), atol=1e-4)
