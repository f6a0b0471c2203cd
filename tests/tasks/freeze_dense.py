"""Made the released model files of segmentation and keypoints. Those files are never written again.

PYTHONPATH=tests python tests/tasks/freeze_dense.py FOLDER
"""

import os
import sys

import numpy as np
from dense_problems import TINY, cells, spots, tiny_network
from PIL import Image

from acclimate.tasks import AdaptSegNet, RegDA

NETWORK = "tiny-pyramid"


def freeze(model, images, predictions, **others):
    name = type(model).__name__
    with open(f"{name}.npz", "xb") as file:  # noqa: PTH123
        np.savez_compressed(file, images=images, predictions=predictions, **others)
    model.save(f"{name}.acclimate")


def freeze_segmentation():
    (X, y), images = cells(), cells(4, seed=1)[0]
    masks = [Image.fromarray(mask) for mask in y]
    for mask in masks:
        mask.putpalette([0, 0, 0, 0, 128, 0, 200, 0, 0])
    model = AdaptSegNet(**TINY | {"network": tiny_network(NETWORK), "epochs": 40}).fit(X, masks, X_target=images)
    model.state_["network"] = NETWORK, model.state_["network"][1]
    freeze(model, images, np.array(model.predict(images)))


def freeze_keypoints():
    (X, y), images, box = spots(), spots(4, seed=1)[0], (4, 4, 36, 28)
    source, target = ([(image, box) for image in each] for each in (X, images))
    model = RegDA(**TINY | {"epochs": 30}).fit(source, y, X_target=target)
    freeze(model, images, model.predict(target), box=box)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    freeze_segmentation()
    freeze_keypoints()
