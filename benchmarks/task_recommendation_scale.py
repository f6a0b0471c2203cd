"""Time and memory of the recommenders on generated ratings, with a long tail of users and of items.

python benchmarks/task_recommendation_scale.py --ratings 2000000
"""

import argparse
import resource
import time

import numpy as np
from runs import header, row

import acclimate.tasks

RATINGS_A_USER, RATINGS_AN_ITEM, TASTES = 20, 50, 3


def domains(ratings, rng):
    """The source has three quarters of the ratings. The users are shared, and the items are not."""
    users, items = ratings // RATINGS_A_USER, ratings // RATINGS_AN_ITEM
    tastes, kinds = rng.normal(0, 0.6, (users, TASTES)), rng.normal(0, 0.6, (items, TASTES))
    user, item = (users * rng.random(ratings) ** 2).astype(int), (items // 2 * rng.random(ratings) ** 3).astype(int)
    in_target = rng.random(ratings) < 0.25
    item += items // 2 * in_target
    rating = 3 + rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.4, items)[item] + rng.normal(0, 0.7, ratings)
    rating += np.sum(tastes[user] * kinds[item], axis=1)
    pairs = np.column_stack([user, item])
    return pairs[~in_target], rating[~in_target], pairs[in_target], rating[in_target]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, default=2_000_000)
    parser.add_argument("--method", default="CST", choices=["CST", "EMCDR", "TIF"])
    arguments = parser.parse_args()
    X, y, X_target, truth = domains(arguments.ratings, rng := np.random.default_rng(0))
    held, model = rng.random(len(truth)) < 0.1, getattr(acclimate.tasks, arguments.method)(random_state=0)
    started = time.process_time()
    model.fit(X, y, X_target=X_target, y_target=np.where(held, np.nan, truth))
    fitted = time.process_time()
    model.recommend(users := np.unique(X_target[:, 0]))
    seconds = f"{fitted - started:.1f}", f"{time.process_time() - fitted:.1f}"
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    header("Ratings", "Users listed for", "Fit, s", "Lists, s", "Peak MB", "RMSE")
    row(arguments.ratings, len(users), *seconds, memory, f"{-model.score(X_target[held], truth[held]):.3f}")
    print(*model.notes_, sep="\n")


if __name__ == "__main__":
    main()
