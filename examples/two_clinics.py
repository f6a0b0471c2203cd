"""The main job on the demo's biopsies: what shifted, and the estimate beside the truth."""

import matplotlib.pyplot as plt

import acclimate
from acclimate.datasets import demo_shift

demo = demo_shift()
X, y = demo.source.drop(columns=demo.label), demo.source[demo.label]
X_new, truth = demo.target.drop(columns=demo.label), demo.target[demo.label]

model = acclimate.AutoClassifier(random_state=0).fit(X, y, X_target=X_new)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
column = model.diagnosis_.columns[0].name
left.hist([X[column], X_new[column]], bins=20, density=True, label=["source", "target"])
left.set(title="The column that moved most", xlabel=column, yticks=[])
left.legend()

results = {
    "unadapted": (model.unadapted_estimate_, model.predict_unadapted(X_new)),
    "adapted": (model.estimate_, model.predict(X_new)),
}
for name, (estimate, predictions) in results.items():
    right.plot([estimate.low, estimate.high], [name, name], color="C0")
    right.plot(estimate.value, name, "o", color="C0")
    right.plot((predictions == truth).mean(), name, "x", color="C1", markersize=10)
right.set(title="Accuracy on the target", ylim=(-0.6, 1.6))
right.legend(["90% interval", "estimate", "truth"], loc="upper left")
figure.savefig("two_clinics.png", dpi=80)
