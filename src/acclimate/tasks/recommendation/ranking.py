"""Each user's best items, exactly, without scoring every item for every user."""

import numpy as np
from scipy import sparse

from acclimate.core.types import Array

USERS_AT_ONCE, CELLS_AT_ONCE, FIRST_WIDTH = 2048, 2**21, 64


def best_items(users: Array, items: Array, biases: Array, rated: sparse.csr_array, k: int) -> tuple[Array, Array]:
    """For each row of `users`, the k items with the highest bias + user . item, and those scores.

    Items that `rated` marks are passed over, a short list ends in scores of -inf, and a tie goes to the earlier item.
    No score exceeds bias + |user| |item|, so items are tried in that order until the rest cannot make a list.
    """
    chosen, scores = np.zeros((len(users), k), int), np.full((len(users), k), -np.inf)
    user_norms, item_norms = np.linalg.norm(users, axis=1), np.linalg.norm(items, axis=1)
    by_norm = np.argsort(user_norms)
    for batch in np.split(by_norm, range(USERS_AT_ONCE, len(users), USERS_AT_ONCE)):
        bounds = biases + user_norms[batch].max(initial=0) * item_norms
        order, done = np.argsort(-bounds, kind="stable"), 0
        while done < len(order) and len(batch := batch[scores[batch, -1] < bounds[order[done]]]):
            tried = order[done : done + max(k, min(max(done, FIRST_WIDTH), CELLS_AT_ONCE // len(batch)))]
            block = users[batch] @ items[tried].T + biases[tried]
            block[rated[batch][:, tried].nonzero()] = -np.inf
            block = np.hstack([scores[batch], block])
            names = np.hstack([chosen[batch], np.broadcast_to(tried, (len(batch), len(tried)))])
            rows, columns = np.nonzero(block >= np.partition(block, -k, axis=1)[:, [-k]])
            ranked = np.lexsort((names[rows, columns], -block[rows, columns], rows))
            top = columns[ranked][np.searchsorted(rows, np.arange(len(batch)))[:, None] + np.arange(k)]
            chosen[batch], scores[batch] = np.take_along_axis(names, top, 1), np.take_along_axis(block, top, 1)
            done += len(tried)
    return chosen, scores
