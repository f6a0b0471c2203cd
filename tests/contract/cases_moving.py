"""What the contract needs for the methods that take an index or an order."""

import numpy as np


def with_an_index(model, X, y, X_target, y_target, arguments):
    """The source lies at 0, and the target's two halves at 1 and 2."""
    halves = 1 + np.arange(len(y_target)) // 2 % 2
    return model.fit(X, y, X_target=X_target, domain_index=0, target_domain_index=halves, **arguments)


FITS = {"continuous": with_an_index, "gradual": with_an_index}
SETTINGS = {
    "GradualSelfTraining": {"target_epochs": 2},
    "IDOL": {"target_epochs": 10, "stops": 2},
    "SHOT": {"target_epochs": 3},
}
