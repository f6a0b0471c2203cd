"""A tiny DETR and tiny scenes for the tests. Run as a script, it wrote the frozen model files, which never change."""

import json
import os
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "data" / "format-1" / "tasks"
NETWORK, METHODS = "tiny-detr", ("DADetector", "DAdapt", "LSDA")
COLOURS = {"cat": (220, 40, 40), "kite": (40, 40, 220)}


def tiny_detr():
    import torch
    import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1, 1, 1, 1], out_features=["stage4"]
    )
    sizes = {"layers": 1, "ffn_dim": 16, "attention_heads": 2}
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=16,
        num_queries=12,
        init_std=0.2,
        id2label={0: "dog", 1: "cat", 2: "traffic light", 3: "kite"},
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
    )
    detr = transformers.DetrForObjectDetection(config)
    for layer in detr.model.backbone.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.nn.init.normal_(detr.model.query_position_embeddings.weight, std=3)
    return detr.eval()


def scenes(count=6, seed=0, haze=0.0):
    """Images of two sizes, each with one coloured block."""
    rng, X, y = np.random.RandomState(seed), [], []
    for number in range(count):
        image, label = rng.randint(60, 120, (64, 96 if number % 3 else 64, 3)), list(COLOURS)[number % 2]
        left, top = rng.randint(8, 22, 2).tolist()
        image[top : top + 34, left : left + 36] = COLOURS[label]
        X.append(((1 - haze) * image + haze * 200).astype(np.uint8))
        y.append({"boxes": [[left, top, left + 36, top + 34]], "labels": [label]})
    return X, y


def freeze():
    from acclimate import tasks

    FOLDER.mkdir(exist_ok=True)
    os.chdir(FOLDER)
    tiny_detr().save_pretrained(NETWORK)
    target = scenes(seed=1, haze=0.5)[0]
    for name in METHODS:
        X, y = scenes()
        if name == "LSDA":
            y = [{"present": ["kite"]} if each["labels"] == ["kite"] else each for each in y]
        model = getattr(tasks, name)(network=NETWORK, image_size=64, min_score=0, random_state=0)
        model.fit(X, y, X_target=target)
        model.state_["network"] = (NETWORK, model.state_["network"][1])
        model.save(f"{name}.acclimate")
        found = [
            {key: np.asarray(values).tolist() for key, values in each.items()} for each in model.predict(target[:2])
        ]
        Path(f"{name}.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    freeze()
