"""Shifts built for the deep methods, and ways to look inside one training step."""

import numpy as np
from problems import blobs

from acclimate.core.backend import nn, torch
from acclimate.core.problem import Problem
from acclimate.deep.plan import Moment, Stage
from acclimate.deep.processes import Processes
from acclimate.deep.trainer import Trainer

QUICK = {"width": 32, "learning_rate": 5e-3, "random_state": 0}


def _two_classes(columns, spread, rows=256):
    """Column 0 tells the classes apart in both domains."""
    y = np.arange(rows) % 2
    X, X_target = spread * np.random.default_rng(0).standard_normal((2, rows, columns))
    signs = (2.0 * y - 1)[:, None]
    X[:, :1] += signs
    X_target[:, :1] += signs
    return X, y, X_target, signs


def far_shortcut():
    """Two more columns give the class away in the source, and lie far to one side in the target."""
    X, y, X_target, signs = _two_classes(3, 0.3)
    X[:, :1] -= 0.3 * signs
    X_target[:, :1] -= 0.3 * signs
    return X + 2 * signs * [0, 1, 1], y, X_target + np.array([0, 3, 3]), y


def near_shortcut():
    """One more column gives the class away in the source, and always says "class 1" in the target."""
    X, y, X_target, signs = _two_classes(2, 0.2)
    return X + signs * [0, 1], y, X_target + np.array([0, 1.2]), y


def noisy_shortcut():
    """Six more columns give the class away in the source, and move together at random in the target."""
    X, y, X_target, signs = _two_classes(8, 0.3)
    shortcut = np.arange(8) > 1
    X[:, 1:2] += signs
    X_target[:, 1:2] += signs
    return X + signs * shortcut, y, X_target + np.random.default_rng(1).standard_normal(signs.shape) * shortcut, y


def loud_shortcut():
    """The same, with three times the spread in the target."""
    X, y, X_target, _ = noisy_shortcut()
    return X, y, X_target * np.where(np.arange(8) > 1, 3, 1), y


def slid():
    """The target has moved so that one class lies on the source's boundary."""
    X, y, X_target, _ = _two_classes(2, 0.2)
    return X, y, X_target + np.array([0.95, 0]), y


def bars(seed=0, rows=128, side=12, offset=0, background=0.0):
    """Images of an upright or a level bar, `offset` pixels from the centre."""
    y = np.arange(rows) % 2
    images = background + 0.1 * np.random.default_rng(seed).random((rows, side, side))
    at = side // 2 + offset
    images[y == 0, 2:-2, at - 1 : at + 1] += 0.9 - background
    images[y == 1, at - 1 : at + 1, 2:-2] += 0.9 - background
    return images, y


def batch_of(method, **settings):
    """The last batch of a run on blobs that has not been trained."""
    X, y, X_target, _ = blobs()
    problem = Problem(X=X, y=y, weight=np.ones(len(y)), X_target=X_target, n_classes=2)
    method.set_params(**{"width": 8, **settings})
    processes = Processes("cpu")
    processes.seed(0)
    run, _ = method._new_run(problem, processes)
    method._build(run)
    return run.batch(Moment((0, 0), 999, 1000))


def trained(run, phase):
    """The history of some steps of one phase."""
    settings = {"batches": run.batch, "processes": run.processes, "epoch_steps": 10, "seed": 0, "learning_rate": 0.01}
    return Trainer(model=nn.ModuleList(run.modules), **settings).run([Stage("", 30, [phase])]).history


def parameters_of(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


def gradients(loss, module):
    """The size of the gradient that reaches a module."""
    found = torch.autograd.grad(loss, list(module.parameters()), allow_unused=True, retain_graph=True)
    return sum(float(gradient.abs().sum()) for gradient in found if gradient is not None)
