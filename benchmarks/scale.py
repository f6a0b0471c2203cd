"""Time and peak memory of every shallow method on a large input and on one ten times as large.

    python benchmarks/scale.py [METHOD ...] [--rows N] [--regression]

Each fit has a process of its own, whose peak includes the interpreter and the input. Exits 1 if a goal is missed.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from shifts import covariate_shift, feature_shift

import acclimate
from acclimate.shallow.method import BY_SOURCE_DOMAIN

COLUMNS, GROWTH, LABELLED, DOMAINS = 64, 10, 200, 3
MAX_SECONDS, MAX_GIGABYTES, MAX_RATIO = 120, 2, 12
#: Fits are repeated, at most `REPEATS` times, until they have taken this many seconds; the quickest counts.
ENOUGH, REPEATS = 3, 5


def measure(name: str, rows: int, regression: bool, cpu_time: bool) -> tuple[float, float, float]:
    """Seconds for fit plus predict, the process's peak gigabytes, and the accuracy or R squared on the target."""
    method = acclimate.methods()[name]
    data = (covariate_shift if method.facts.shift == "covariate" else feature_shift)(rows, COLUMNS)
    noise = np.random.default_rng(0).normal(0, 0.1, (2, rows)) if regression else (0, 0)
    y, y_target = data.y + noise[0], data.y_target + noise[1]
    extra = {}
    if method.facts.setting == "few target labels":
        extra["y_target"] = np.where(np.arange(rows) < LABELLED, y_target, np.nan)
    if method.facts.setting in BY_SOURCE_DOMAIN:
        extra["domains"] = np.arange(rows) % DOMAINS
    if method.facts.setting == "several targets":
        extra["target_domains"] = np.arange(rows) % DOMAINS

    clock, times = time.process_time if cpu_time else time.perf_counter, []
    while len(times) < REPEATS and sum(times) < ENOUGH:
        start = clock()
        score = method(random_state=0).fit(data.X, y, X_target=data.X_target, **extra).score(data.X_target, y_target)
        times.append(clock() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return min(times), peak / 1e9, score


def run(name: str, rows: int, regression: bool, cpu_time: bool) -> bool:
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            small, large = (
                pool.submit(measure, name, n, regression, cpu_time).result() for n in (rows // GROWTH, rows)
            )
    except Exception as error:
        print(f"| {name} | | | | | | | FAILED: {error!r} |", flush=True)
        return False
    ratio = large[0] / small[0]
    goals = {"time": large[0] <= MAX_SECONDS, "memory": large[1] <= MAX_GIGABYTES, "ratio": ratio <= MAX_RATIO}
    missed = [goal for goal, met in goals.items() if not met]
    print(
        f"| {name} | {small[0]:.2f} | {large[0]:.2f} | {ratio:.1f} | {small[1]:.2f} | {large[1]:.2f} | {large[2]:.3f} "
        f"| {'MISSED ' + ', '.join(missed) if missed else 'met'} |",
        flush=True,
    )
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="*", metavar="METHOD", help="by default, all")
    parser.add_argument("--rows", type=int, default=200_000, help="rows a domain of the larger input")
    parser.add_argument("--regression", action="store_true", help="use real-valued labels")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine: count CPU time, not the clock's")
    args = parser.parse_args()
    task = "regression" if args.regression else "classification"
    able = [name for name, method in acclimate.methods().items() if task in method.facts.tasks and not method.extra]
    if unknown := set(args.methods) - set(able):
        parser.error(f"no {task} method is named {', '.join(sorted(unknown))}")

    small, large = f"{args.rows // GROWTH:,}", f"{args.rows:,}"
    print(f"| Method | {small} (s) | {large} (s) | Ratio | {small} (GB) | {large} (GB) | Target score | |")
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    met = [run(name, args.rows, args.regression, args.cpu_time) for name in args.methods or able]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
