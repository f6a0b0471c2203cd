"""Two classes that slowly turn about each other, followed without labels."""

import matplotlib.pyplot as plt
import numpy as np

import acclimate

rng = np.random.default_rng(0)


def batch(angle):
    y = np.arange(200) % 2
    points = (6 * y - 3 + rng.normal(size=200) + 1j * rng.normal(size=200)) * np.exp(1j * np.radians(angle))
    return np.column_stack([points.real, points.imag]), y


X, y = batch(0)
frozen = acclimate.NoAdaptation().fit(X, y)
stream = acclimate.OnlineAdapter(random_state=0).fit(X, y)

angles, scores = range(0, 181, 15), []
for angle in angles:
    X_batch, truth = batch(angle)
    stream.partial_fit(X_batch)
    scores.append([frozen.score(X_batch, truth), stream.score(X_batch, truth)])

figure, panel = plt.subplots(figsize=(6, 3), layout="constrained")
panel.plot(angles, scores, "o-", label=["frozen", "OnlineAdapter"])
panel.set(xlabel="degrees turned", ylabel="accuracy")
panel.legend()
figure.savefig("stream.png", dpi=80)
