"""The automatic mode on every pair of a folder's image domains, beside the same encoder unadapted.

python benchmarks/images.py FOLDER [--including photo] [--encoder NAME] [--effort thorough]

FOLDER holds a folder a domain, and each of those a subfolder a class, as Office-31 and PACS do.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np

import acclimate
from acclimate.io.folders import image_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--including", metavar="DOMAIN", help="only the pairs that include this domain")
    parser.add_argument("--encoder", action="append", help="in place of the default; repeat it to blend several")
    parser.add_argument("--effort", default="normal")
    arguments = parser.parse_args()

    domains = {path.name: image_folder(path) for path in sorted(arguments.folder.iterdir()) if path.is_dir()}
    pairs = [pair for pair in itertools.permutations(domains, 2) if arguments.including in (None, *pair)]
    print("| Pair | Unadapted | Automatic | Estimate | Seconds |\n|---|---|---|---|---|")
    scores = []
    for source, target in pairs:
        (X, y), (X_target, truth) = domains[source], domains[target]
        start = time.perf_counter()
        model = acclimate.AutoClassifier(encoder=arguments.encoder, effort=arguments.effort, random_state=0)
        model.fit(X, y, X_target=X_target)
        predictions = model.predict_unadapted(X_target), model.predict(X_target)
        accuracies = [np.mean(predicted == np.array(truth)) for predicted in predictions]
        scores.append([100 * share for share in (*accuracies, model.estimate_.value)] + [time.perf_counter() - start])
        print(_row(f"{source} to {target}", scores[-1]), flush=True)
    print(_row("Mean", np.mean(scores, axis=0)))


def _row(name: str, figures: list[float]) -> str:
    return " | ".join([f"| {name}", *(f"{figure:.1f}" for figure in figures)]) + " |"


if __name__ == "__main__":
    main()
