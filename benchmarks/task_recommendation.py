"""Cold-start and sparse-target RMSE for every ordered pair of MovieLens genres, which share users and no items.

    python benchmarks/task_recommendation.py DATA --results ratings.jsonl

cold start:   a fifth of the target's users lose all their target ratings, and half of those ratings are scored.
three a user: a fifth of the target's ratings are scored, and of the others three a user are learned from.
a tenth:      the same are scored, and a tenth of the others are learned from. So too in the last two cases.
The full target is every target rating that is not scored.
"""

from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
from runs import header, parser, row, scored

from acclimate.tasks import CST, EMCDR, TIF

GENRES = ("action", "comedy", "drama")
BASELINES = {"biases only": partial(CST, strength=0, factors=0), "target only": partial(CST, strength=0)}
METHODS = {
    "CST": CST,
    "EMCDR": EMCDR,
    "TIF": TIF,
    # A stated transfer is never vetoed, so these rows show the papers' forms even where they lose.
    "CST, the paper's form": partial(CST, biases=False, coordinates="matrix", transfer=4),
    "EMCDR, the paper's form": partial(EMCDR, mapping="network", refine=False, transfer=1),
}
ORACLE = "users' biases from the full target"
PAIR = ["user", "item"]


def split(target, case, seed):
    """Which of the target's ratings are scored, and which are learned from."""
    rng = np.random.default_rng(seed)
    if case == "cold start":
        users = target["user"].unique()
        cold = target["user"].isin(rng.choice(users, len(users) // 5, replace=False)).to_numpy()
        return cold & (rng.random(len(target)) < 0.5), ~cold
    held = rng.random(len(target)) < 0.2
    if case == "three a user":
        turn = target[~held].sample(frac=1, random_state=seed).groupby("user").cumcount()
        return held, target.index.isin(turn.index[turn < 3])
    return held, ~held & (rng.random(len(target)) < 0.1)


def rmse(method, seed, source, labels, target, held, learned):
    given = target[held | learned]
    ratings = given["rating"].where(learned[held | learned])
    model = method(random_state=seed).fit(source[PAIR], labels, X_target=given[PAIR], y_target=ratings)
    return model.evaluate(target[held][PAIR], target[held]["rating"])["rmse"]


def oracle(seed, target, held, learned):
    """Biases alone, but each user's is known from the full target: what perfect transfer of them would give."""
    full = target[~held]
    users = BASELINES["biases only"](random_state=seed).fit(full[PAIR], full["rating"])
    known = users.predict(target[PAIR].assign(item="unknown"))
    rest = target["rating"] - known
    rest -= rest[learned].mean()
    by_item = rest[learned].groupby(target["item"])
    biases = target["item"].map(by_item.sum() / (by_item.size() + users.chosen_["item_penalty"])).fillna(0)
    return float(np.sqrt(np.mean((rest - biases)[held] ** 2)))


def genre_runs(tables, case, names, seed):
    """Each row's run. A run that uses no source has none in its key, and so is made once."""
    source, target = (tables[name] for name in names)
    held, learned = split(target, case, seed)
    if case == "useless source":
        source = source.assign(rating=np.random.default_rng(seed).permutation(source["rating"]))
    run = partial(rmse, seed=seed, source=source, labels=source["rating"], target=target, held=held, learned=learned)
    alone = ("a tenth" if case in ("useless source", "intervals") else case, names[1], seed)
    runs = {name: ((name, *alone), partial(run, method)) for name, method in BASELINES.items()}
    for name, method in METHODS.items():
        if case in ("cold start", "three a user") or "paper" not in name:
            runs[name] = (name, case, *names, seed), partial(run, method)
    if case in ("three a user", "a tenth"):
        runs[ORACLE] = (ORACLE, *alone), partial(oracle, seed, target, held, learned)
    return runs | {"full target": (("full target", *alone), partial(run, BASELINES["target only"], learned=~held))}


def interval_runs(tables, case, names, seed):
    """The ratings that a sparse target lacks are known only as liked (3.5 to 5) or not (0.5 to 3)."""
    target = tables[names[1]]
    held, learned = split(target, case, seed)
    source = target[~held & ~learned]
    ends = np.where(source[["rating"]] > 3, [3.5, 5], [0.5, 3])
    run = partial(rmse, seed=seed, source=source, target=target, held=held, learned=learned)
    runs = genre_runs(tables, case, names, seed)
    return {
        **{name: runs[name] for name in BASELINES},
        "TIF": (("TIF", case, names[1], seed), partial(run, TIF, labels=ends)),
        "TIF, the paper's form": (
            ("plain", case, names[1], seed),
            partial(run, partial(TIF, narrowing=0), labels=ends),
        ),
        "TIF on the midpoints": (("midpoints", case, names[1], seed), partial(run, TIF, labels=ends.mean(axis=1))),
        "full target": runs["full target"],
    }


def main():
    arguments = parser(__doc__).parse_args()
    tables = {name: pd.read_csv(arguments.data / "movielens-genres" / f"{name}.csv") for name in GENRES}
    pairs, ring = list(permutations(GENRES, 2)), list(zip(GENRES, GENRES[1:] + GENRES[:1], strict=True))
    for case, runs_of, columns in (
        ("cold start", genre_runs, pairs),
        ("three a user", genre_runs, pairs),
        ("a tenth", genre_runs, pairs),
        ("useless source", genre_runs, ring),
        ("intervals", interval_runs, [(name, name) for name in GENRES]),
    ):
        found = {}
        for names in columns:
            for seed in arguments.seeds:
                for name, (key, run) in runs_of(tables, case, names, seed).items():
                    if name in (*BASELINES, "full target") or not arguments.only or name in arguments.only:
                        found.setdefault(name, []).append(scored(arguments.results, key, run))
        scores = {name: np.array(runs)[:, 0].reshape(len(columns), -1) for name, runs in found.items()}
        start, end = np.minimum(*(scores[name] for name in BASELINES)), scores["full target"]
        print(f"\n{case}\n")
        header("", *(" → ".join(dict.fromkeys(names)) for names in columns), "Mean", "Gap closed", "Wins", "Seconds")
        for name, own in scores.items():
            closed = 100 * (start - own).mean(axis=0) / (start - end).mean(axis=0)
            gains = [
                f"{closed.mean():.0f}% ± {closed.std(ddof=len(closed) > 1):.0f}",
                f"{(own < start).sum()}/{own.size}",
            ]
            means = [f"{value:.3f}" for value in (*own.mean(axis=1), own.mean())]
            is_reference = name in (*BASELINES, "full target")
            row(name, *means, *(["", ""] if is_reference else gains), f"{np.array(found[name])[:, 1].mean():.1f}")


if __name__ == "__main__":
    main()
