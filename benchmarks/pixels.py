"""The automatic mode on digits given as pixel arrays, at each effort.

python benchmarks/pixels.py DATA --results FILE [--only thorough]

DATA holds digits-usps-mnist/{mnist,usps}.npz and digits-mnistm/{mnist,mnist_m}.npz, each with X and y.
"""

import numpy as np
from runs import header, labelled_arrays, parser, row, scored, spread

import acclimate

PAIRS = {
    "MNIST to USPS": ("digits-usps-mnist", "mnist", "usps"),
    "USPS to MNIST": ("digits-usps-mnist", "usps", "mnist"),
    "MNIST to MNIST-M": ("digits-mnistm", "mnist", "mnist_m"),
}


def scores(data, pair, effort, seed):
    folder, *names = PAIRS[pair]
    (X, y), (X_target, truth) = (labelled_arrays(data / folder / f"{name}.npz") for name in names)
    model = acclimate.AutoClassifier(effort=effort, random_state=seed).fit(X, y, X_target=X_target)
    return [np.mean(model.predict_unadapted(X_target) == truth), model.score(X_target, truth), model.estimate_.value]


def main():
    arguments = parser(__doc__).parse_args()
    header("Pair", "Effort", "Unadapted", "Automatic", "Estimate", "Processor seconds")
    for pair in PAIRS:
        for effort in arguments.only or ("quick", "normal", "thorough"):
            runs = [
                scored(arguments.results, key, lambda key=key: scores(arguments.data, *key))
                for key in ((pair, effort, seed) for seed in arguments.seeds)
            ]
            figures, seconds = zip(*runs, strict=True)
            row(pair, effort, *map(spread, np.transpose(figures)), f"{np.mean(seconds):.0f}")


if __name__ == "__main__":
    main()
