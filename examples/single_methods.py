"""Each method suits one kind of shift: the boundaries that three draw on the target, under two kinds."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.inspection import DecisionBoundaryDisplay

import acclimate

rng = np.random.default_rng(0)


def rows(share=0.5, offset=0.0):
    y = (rng.random(400) < share).astype(int)
    return rng.normal(size=(400, 2)) + np.outer(y, [2.5, 1]) + offset, y


X, y = rows()
targets = {"Another instrument": rows(offset=2), "Other class shares": rows(share=0.05)}
methods = acclimate.NoAdaptation, acclimate.LinearOT, acclimate.MLLS

figure, panels = plt.subplots(2, 3, figsize=(9, 5.4), layout="constrained", subplot_kw={"xticks": [], "yticks": []})
for line, (shift, (X_new, truth)) in zip(panels, targets.items(), strict=True):
    for panel, method in zip(line, methods, strict=True):
        model = method(random_state=0).fit(X, y, X_target=X_new)
        DecisionBoundaryDisplay.from_estimator(model, X_new, response_method="predict", ax=panel, alpha=0.2, cmap="bwr")
        panel.scatter(*X_new.T, c=truth, s=6, cmap="bwr")
        panel.set_title(f"{method.__name__}: {model.score(X_new, truth):.0%}")
    line[0].set_ylabel(shift)
figure.savefig("single_methods.png", dpi=80)
