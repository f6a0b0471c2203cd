"""Segmenting white blood cells from another laboratory: mean IoU on the half of the target that no fit saw.

DATA holds wbc-segmentation/, with a folder of images/ and masks/ for each laboratory.
"""

from dense_runs import arguments, table

from acclimate.tasks import AdaptSegNet, read

CASES = {"to-cellavision": ("jiangxi_tecom", "cellavision"), "to-jiangxi": ("cellavision", "jiangxi_tecom")}
ABLATIONS = {
    "The target's statistics alone": {"adversarial_weight": 0},
    "The paper's weight, the source's statistics": {"adversarial_weight": 0.001, "statistics": "source"},
}


def domains(data, case):
    found = (read(data / "wbc-segmentation" / name, "segmentation") for name in CASES[case])
    return [(examples.X, examples.y) for examples in found]


if __name__ == "__main__":
    table(arguments(__doc__, list(CASES)), AdaptSegNet, domains, ABLATIONS)
