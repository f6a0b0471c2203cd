"""Keypoints under a shift: PCK at 0.05 of the image's longer side, on the half of the target that no fit saw.

DATA holds face-keypoints/, with dark.csv and bright.csv. The shapes are generated.
"""

import numpy as np
from dense_runs import arguments, table
from PIL import Image, ImageDraw

from acclimate.tasks import RegDA, read

FACES = {"to-bright": ("dark", "bright"), "to-dark": ("bright", "dark")}
SHAPES = {"shapes-clutter": "clutter", "shapes-noise": "noise"}
ABLATIONS = {
    "The target's statistics alone": {"adversarial_weight": 0},
    "With the source's statistics": {"statistics": "source"},
}
SIDE, SHAPE_COUNT = 64, 600
#: An arrow, whose seven corners are the keypoints.
ARROW = np.array([(1, 0), (0.1, 0.8), (0.1, 0.35), (-0.9, 0.35), (-0.9, -0.35), (0.1, -0.35), (0.1, -0.8)])


def shapes(backdrop, seed):
    """A bright arrow of any colour, place and direction: on black, on noise, or among discs and lines."""
    rng, images, points = np.random.default_rng(seed), [], []
    for _ in range(SHAPE_COUNT):
        noise = rng.integers(0, 256, (SIDE, SIDE, 3), np.uint8) * (backdrop == "noise")
        picture = Image.fromarray(noise).resize((2 * SIDE, 2 * SIDE), Image.Resampling.NEAREST)
        draw = ImageDraw.Draw(picture)
        for _ in range(12 * (backdrop == "clutter")):
            colours, places = rng.integers(0, 200, (2, 3)).tolist(), rng.uniform(0, 2 * SIDE, 6).tolist()
            draw.circle(places[:2], rng.uniform(6, 30), fill=tuple(colours[0]))
            draw.line(places[2:], fill=tuple(colours[1]), width=3)
        angle, radius = rng.uniform(0, 2 * np.pi), rng.uniform(0.22, 0.34) * SIDE
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        corners = radius * ARROW @ turn + rng.uniform(radius + 1, SIDE - radius - 1, 2)
        draw.polygon((2 * corners).ravel().tolist(), fill=tuple(rng.integers(110, 256, 3).tolist()))
        images.append(np.asarray(picture.reduce(2)))
        points.append(corners)
    return images, points


def domains(data, case):
    if case in SHAPES:
        return shapes("black", 0), shapes(SHAPES[case], 1)
    found = (read(data / "face-keypoints" / f"{name}.csv", "keypoints") for name in FACES[case])
    return [(examples.X, examples.y) for examples in found]


if __name__ == "__main__":
    table(arguments(__doc__, [*FACES, *SHAPES]), RegDA, domains, ABLATIONS)
