"""Small seeded problems with several domains."""

import numpy as np


def spurious(seed=0, rows=1500, flips=(0.05, 0.3, 0.9)):
    """Column 0 follows the label weakly everywhere. Column 1 follows it but for each domain's share of flips.

    The last domain is the target: X, y, domains, X_target, y_target.
    """
    rng = np.random.default_rng(seed)
    domains, y = np.repeat(np.arange(len(flips)), rows), rng.integers(2, size=rows * len(flips))
    X = rng.standard_normal((len(y), 4))
    X[:, 0] += 1.6 * y
    X[:, 1] = 0.1 * X[:, 1] + (y ^ (rng.random(len(y)) < np.array(flips)[domains]))
    return X[:-rows], y[:-rows], domains[:-rows], X[-rows:], y[-rows:]


def offset_domains(offsets, seed=0, rows=120, classes=3, columns=6):
    """Well separated classes along column 0, which each domain moves by its offset: X, y, domains."""
    rng = np.random.default_rng(seed)
    sizes = np.broadcast_to(rows, len(offsets))
    domains = np.repeat(np.arange(len(offsets)), sizes)
    y = np.arange(len(domains)) % classes
    X = rng.standard_normal((len(y), columns))
    X[:, 0] += 5 * y + np.array(offsets)[domains]
    return X, y, domains
