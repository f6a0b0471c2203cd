"""Training steps a second, beside SKADA and beside a bare torch loop, on the same network, batch and optimiser.

python benchmarks/deep_speed.py [--columns 100] [--width 128] [--batch 64] [--repeats 5]

A fit is timed whole, with its checks and its export. SKADA is given our discriminator and five kernels. The bare loop
has the same losses written out, torch's fused AdamW and no checks. The best of the repeats counts, taken in turns.
"""

import argparse
import copy
import math
import time
import warnings

import numpy as np
import runs
import skada.deep
import torch
from skada.deep.modules import GradientReversalLayer
from torch import nn
from torch.nn import functional as F

from acclimate import deep
from acclimate.deep.networks import discriminator

ROWS, CLASSES, EPOCHS = 4096, 10, 6


class Network(nn.Module):
    def __init__(self, columns, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(columns, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x, sample_weight=None):
        return self.head(self.body(x))


class Reversed(nn.Module):
    """Our discriminator in the form that SKADA calls."""

    def __init__(self, width):
        super().__init__()
        self.judge = discriminator(width)

    def forward(self, x, sample_weight=None):
        return self.judge(GradientReversalLayer.apply(x, 1.0)).sigmoid().squeeze()


def ours(name, network, X, y, X_target, batch):
    settings = {"network": (network.body, network.head), "epochs": EPOCHS, "batch_size": batch, "device": "cpu"}
    getattr(deep, name)(random_state=0, **settings).fit(X, y, X_target=X_target)
    return EPOCHS * math.ceil(ROWS / batch)


def peer(name, network, X, y, X_target, batch):
    own = {
        "DANN": {"domain_classifier": Reversed(network.head.in_features)},
        "DAN": {"sigmas": [0.25, 0.5, 1.0, 2.0, 4.0]},
    }.get(name, {})
    shared = {"batch_size": batch, "max_epochs": EPOCHS, "train_split": None, "verbose": 0}
    model = getattr(skada.deep, name.replace("CORAL", "Coral"))(
        network, "body", optimizer=torch.optim.AdamW, lr=1e-3, **shared, **own
    )
    model.fit(np.vstack([X, X_target]), np.concatenate([y, np.full(ROWS, -1)]), sample_domain=np.repeat([1, -2], ROWS))
    return sum(len(epoch["batches"]) for epoch in model.history)


def bare_mmd(features, batch):
    squares = torch.cdist(features, features).square()
    mean = squares.detach().mean()
    kernel = sum((squares / (-factor * mean)).exp() for factor in (0.25, 0.5, 1, 2, 4))
    within = kernel[:batch, :batch].sum() + kernel[batch:, batch:].sum() - kernel.diagonal().sum()
    return within / (batch * (batch - 1)) - 2 * kernel[:batch, batch:].mean()


def bare(name, network, X, y, X_target, batch):
    X, y, X_target = map(torch.from_numpy, (X, y, X_target))
    judge, domains = discriminator(network.head.in_features), (torch.arange(2 * batch) < batch).float()
    learned = [*network.parameters(), *(judge.parameters() if name == "DANN" else ())]
    optimizer, steps = torch.optim.AdamW(learned, fused=True), 0
    for _ in range(EPOCHS):
        for source, target in zip(*(torch.randperm(ROWS).split(batch) for _ in range(2)), strict=True):
            features = network.body(torch.cat([X[source], X_target[target]]))
            if name == "DANN":
                term = F.binary_cross_entropy_with_logits(
                    judge(GradientReversalLayer.apply(features, 1.0))[:, 0], domains
                )
            elif name == "DAN":
                term = bare_mmd(features, batch)
            else:
                term = (features[:batch].T.cov() - features[batch:].T.cov()).square().mean() / 4
            optimizer.zero_grad()
            (F.cross_entropy(network.head(features[:batch]), y[source]) + term).backward()
            optimizer.step()
            steps += 1
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag, default in {"--columns": 100, "--width": 128, "--batch": 64, "--repeats": 5}.items():
        parser.add_argument(flag, type=int, default=default)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    rng, y = np.random.default_rng(0), np.arange(ROWS) % CLASSES
    X, X_target = (
        rng.normal(size=(CLASSES, arguments.columns))[y] + rng.normal(size=(2, ROWS, arguments.columns))
    ).astype("f")
    network = Network(arguments.columns, arguments.width)
    runs.header("Method", "acclimate", "SKADA", "Bare loop", "Against SKADA", "Against the bare loop")
    for name in ("DANN", "DAN", "DeepCORAL"):
        rates = np.zeros(3)
        for _ in range(arguments.repeats):
            for column, train in enumerate((ours, peer, bare)):
                fresh, started = copy.deepcopy(network), time.process_time()
                steps = train(name, fresh, X, y, X_target + 1, arguments.batch)
                rates[column] = max(rates[column], steps / (time.process_time() - started))
        runs.row(name, *(f"{rate:.0f}" for rate in rates), *(f"{rates[0] / other:.2f}" for other in rates[1:]))


if __name__ == "__main__":
    main()
