"""What the segmentation and keypoint benchmarks share: the split, and a table of fits on it."""

import math
from functools import partial
from pathlib import Path

import numpy as np
from runs import header, parser, row, scored, spread

from acclimate.tasks.dense import BATCH_SIZE
from acclimate.tasks.files import take

SOURCE_ONLY, TARGET_TRAINED = "Source only", "Target-trained"


def arguments(description, cases):
    given = parser(description)
    given.set_defaults(seeds=[0])
    given.add_argument("--cases", nargs="+", choices=cases, default=cases)
    given.add_argument("--network", help="a pretrained network's name or folder, or 'small'")
    given.add_argument("--size", type=int, default=64, help="the side at which the network sees an image")
    given.add_argument("--steps", type=int, default=300, help="of every fit, rounded up to whole epochs")
    given.add_argument("--ablations", action="store_true", help="add the rows for parts of the method")
    return given.parse_args()


def halves(X, y):
    """One half of the target to adapt on, or to train on, and the other to score by."""
    order = np.random.default_rng(0).permutation(len(X))
    return [(take(X, rows), take(y, rows)) for rows in (order[::2], order[1::2])]


def held_out_score(model, steps, taught, X_target, held_out):
    model.set_params(epochs=math.ceil(steps / math.ceil(len(taught[0]) / BATCH_SIZE)))
    return model.fit(*taught, X_target=X_target).score(*held_out)


def table(given, method, domains, ablations):
    """`domains(folder, case)` gives the source and the target. `ablations` are more rows, each with its settings."""
    rows = {SOURCE_ONLY: {"strength": 0}, TARGET_TRAINED: {}, method.__name__: {}}
    rows |= ablations if given.ablations else {}
    setup = given.network and Path(given.network).name, given.size, given.steps
    header("Case", "Model", method.metric, "Gap closed", "CPU seconds a fit")
    for case in given.cases:
        source, target = domains(given.data, case)
        seen, held_out = halves(*target)
        means = {}
        for name in [name for name in rows if name in (given.only or rows)]:
            data = (seen, None) if name == TARGET_TRAINED else (source, seen[0])
            runs = []
            for seed in given.seeds:
                model = method(network=given.network, size=(given.size,) * 2, random_state=seed, **rows[name])
                run = partial(held_out_score, model, given.steps, *data, held_out)
                runs.append(scored(given.results, (case, *setup, name, seed), run))
            scores, seconds = zip(*runs, strict=True)
            means[name] = np.mean(scores)
            row(case, name, spread(scores), gap_closed(means, name), f"{np.mean(seconds):.0f}")


def gap_closed(means, name):
    if name in (SOURCE_ONLY, TARGET_TRAINED) or not {SOURCE_ONLY, TARGET_TRAINED} <= means.keys():
        return ""
    gap = means[TARGET_TRAINED] - means[SOURCE_ONLY]
    return f"{(means[name] - means[SOURCE_ONLY]) / gap:.0%}" if gap > 0.01 else "no gap"
