"""Tiny images for segmentation and keypoints, tiny networks, and ways to look into a fit."""

import numpy as np
import pytest
from typer.testing import CliRunner

from acclimate.cli import app
from acclimate.deep.plan import Moment

TINY = {"network": "small", "width": 8, "size": 32, "epochs": 1, "batch_size": 4, "random_state": 0, "device": "cpu"}
FLAGS = ["--network", "small", "--set", "width=8", "--set", "size=32", "--set", "epochs=1"]


def needs_the_extra():
    for library in ("torch", "transformers", "PIL", "pycocotools", "sacrebleu"):
        pytest.importorskip(library)


def cells(count=8, seed=0, *, dim=False, width=40, height=32):
    """Images of a disc with a core, and masks of 0, 1 and 2. The `dim` ones have a third of the contrast."""
    rng = np.random.default_rng(seed)
    down, across = np.mgrid[:height, :width] + 0.5
    centres = rng.uniform(0.35, 0.65, (count, 2)) * [width, height]
    gaps = np.array([np.hypot(across - x, down - y) for x, y in centres])
    masks = (gaps < 11).astype(np.uint8) + (gaps < 6)
    images = np.array([30, 130, 230])[masks][..., None] + rng.integers(-15, 15, (*masks.shape, 3))
    return list((images // 3 if dim else images).astype(np.uint8)), list(masks)


def spots(count=8, seed=0, *, dim=False, width=40, height=32):
    """Images of a red, a green and a blue spot, and their centres."""
    rng = np.random.default_rng(seed)
    down, across = np.mgrid[:height, :width] + 0.5
    points = rng.uniform(0.15, 0.85, (count, 3, 2)) * [width, height]
    gaps = np.hypot(across[..., None] - points[:, None, None, :, 0], down[..., None] - points[:, None, None, :, 1])
    images = 200 * np.exp(-(gaps**2) / 12) + rng.integers(0, 20, gaps.shape)
    return list((images / 4 + 150 if dim else images).astype(np.uint8)), list(points)


def tiny_network(folder, kind="ResNet"):
    import torch
    import transformers

    sizes = {
        "ResNet": {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4, "layer_type": "basic"},
        "ConvNext": {"hidden_sizes": [4, 4, 8, 8], "depths": [1] * 4},
        "Dinov2": {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 28},
        "Bert": {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 4},
    }
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**sizes[kind])
    getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    return str(folder)


def planned(model, *data, **target):
    """What a fit would train, before any step: the network, the aids, the last stage's phases, and a moment."""
    found = []
    model._train = lambda whole, stages, *_, **__: found.extend([*whole.train(), stages[-1].phases])
    model.fit(*data, **target)
    return *found, Moment((0, 0), 5, 10)


def reached(loss, module):
    """Whether the loss has a gradient in any of the module's weights."""
    import torch

    weights = [each for each in module.parameters() if each.requires_grad]
    gradients = torch.autograd.grad(loss, weights, allow_unused=True, retain_graph=True)
    return any(each is not None and bool(each.any()) for each in gradients)


def same_weights(first, second):
    first, second = first.state_["weights"], second.state_["weights"]
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def saved(pixels, path, **options):
    from PIL import Image

    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if hasattr(pixels, "save") else Image.fromarray(pixels)).save(path, **options)
    return str(path)


def turned(orientation):
    from PIL import Image

    exif = Image.Exif()
    exif[274] = orientation
    return {"exif": exif}
