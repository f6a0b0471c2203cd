"""The detectors on Penn-Fudan's pedestrians, clear and in fog, and LSDA on generated scenes.

Each campus is split in half by image. One half is trained on or adapted to, and the other is scored.
"""

import numpy as np
from PIL import Image, ImageDraw
from runs import header, parser, row, scored, spread

from acclimate import tasks
from acclimate.tasks.images import fingerprint

IMAGE_SIZE, FOG_DENSITY = 192, 4.0
PAIRS = {"penn-fudan": ("penn", "fudan"), "fudan-penn": ("fudan", "penn")}
#: The weights after training on each source alone.
SOURCE_WEIGHTS = {}


class Sharing:
    """Trains once on a source alone, for all the rows that begin so."""

    def _learn_boxes(self, course, more=None, *parts):
        key = course.seed, *fingerprint(course.source.images), sum(len(t.boxes) for t in course.source.truths if t)
        if more is None and key in SOURCE_WEIGHTS:
            course.late.load_state_dict(SOURCE_WEIGHTS[key])
            return
        super()._learn_boxes(course, more, *parts)
        if more is None:
            SOURCE_WEIGHTS[key] = {name: values.clone() for name, values in course.late.state_dict().items()}


class Plain(Sharing, tasks.DADetector):
    pass


class DAdapt(Sharing, tasks.DAdapt):
    pass


class LSDA(Sharing, tasks.LSDA):
    pass


ROWS = {
    "source only": (Plain, {"strength": 0}),
    "statistics alone": (Plain, {"image_level": False, "instance_level": False}),
    "DADetector": (tasks.DADetector, {}),
    "DADetector, paper": (tasks.DADetector, {"match_statistics": False}),
    "DADetector, pixels": (tasks.DADetector, {"match_statistics": False, "pixel_level": True}),
    "DAdapt": (DAdapt, {}),
    "DAdapt, paper": (DAdapt, {"match_statistics": False, "trust": 1}),
    "target-trained": (Plain, {"strength": 0}),
}


def foggy(path, rng):
    """Koschmieder's law, with a depth that grows towards the top and varies in patches, and a little sensor noise."""
    image = Image.open(path).convert("RGB")
    patches = Image.fromarray(rng.random((4, 4), dtype=np.float32)).resize(image.size, Image.Resampling.BICUBIC)
    depth = np.linspace(1, 0.6, image.height)[:, None] + 0.4 * (np.asarray(patches) - 0.5)
    clear = np.exp(-FOG_DENSITY * depth)[..., None]
    pixels = np.asarray(image) * clear + rng.uniform(190, 220) * (1 - clear)
    return (pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).round().astype(np.uint8)


def campuses(folder):
    """By campus and weather, the half to learn from and the half to score."""
    halves = {}
    for campus in ("penn", "fudan"):
        examples, rng = tasks.read(folder / "pennfudan" / f"{campus}.csv", "detection"), np.random.default_rng(0)
        parts = np.array_split(rng.permutation(len(examples.y)), 2)
        for weather, X in (("clear", examples.X), ("fog", [foggy(path, rng) for path in examples.X])):
            halves[campus, weather] = [([X[at] for at in part], [examples.y[at] for at in part]) for part in parts]
    return halves


def pedestrians(arguments, halves, pair, weather):
    source, target = PAIRS[pair]
    learned, held_out = halves[target, weather]

    def run(name, seed):
        method, settings = ROWS[name]
        labelled = learned if name == "target-trained" else halves[source, "clear"][0]
        model = method(image_size=IMAGE_SIZE, random_state=seed, **settings)
        return model.fit(*labelled, X_target=learned[0]).evaluate(*held_out)

    table(arguments, f"{pair} {weather}", ROWS, run, ["mAP", "AP50"])


COLOURS = {"red": (200, 50, 40), "green": (40, 160, 60), "blue": (50, 70, 200), "yellow": (230, 200, 40)}
SHAPES = {"disc": 40, "triangle": 3}
CLASSES = [f"{colour} {shape}" for colour in COLOURS for shape in SHAPES]
BOXED = ["red disc", "green triangle", "blue disc", "yellow triangle"]
LSDA_ROWS = {
    "image classifier": {"strength": 0},
    "LSDA": {},
    "LSDA, paper": {"scoring": "margin"},
    "boxes for all": {},
}


def scene(rng, side=192):
    """One or two shapes, among grey blocks and coloured strokes that are no objects."""
    image = Image.fromarray(rng.integers(90, 170, (6, 6, 3), dtype=np.uint8)).resize((side, side))
    pen, boxes, labels = ImageDraw.Draw(image), [], []
    for corner in rng.uniform(0, side - 40, (3, 2)):
        pen.rectangle([*corner, *corner + rng.uniform(20, 50, 2)], fill=(int(rng.integers(40, 220)),) * 3)
        pen.line(list(rng.uniform(0, side, 4)), fill=list(COLOURS.values())[rng.integers(len(COLOURS))], width=3)
    for cell in rng.permutation(4)[: rng.integers(1, 3)]:
        label, radius = CLASSES[rng.integers(len(CLASSES))], rng.uniform(0.12, 0.22) * side
        centre = np.array(divmod(cell, 2)) * side / 2 + rng.uniform(radius, side / 2 - radius, 2)
        colour, shape = label.split()
        angles = rng.uniform(0, 2 * np.pi) + 2 * np.pi * np.arange(SHAPES[shape]) / SHAPES[shape]
        points = centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        pen.polygon(points.ravel().tolist(), fill=COLOURS[colour], outline="black")
        boxes.append([*points.min(0), *points.max(0)])
        labels.append(label)
    return image, {"boxes": np.array(boxes), "labels": labels}


def only(objects, classes):
    """The boxes of those classes. Any other class is merely present."""
    kept = np.isin(objects["labels"], classes)
    labels = np.array(objects["labels"])
    return {"boxes": objects["boxes"][kept], "labels": labels[kept], "present": labels[~kept]}


def shapes(arguments):
    states = {}

    def run(name, seed):
        rng = np.random.default_rng(seed)
        (X, y), (X_test, y_test) = (zip(*(scene(rng) for _ in range(count)), strict=True) for count in (96, 48))
        y = y if name.startswith("boxes") else [only(objects, BOXED) for objects in y]
        model = LSDA(image_size=IMAGE_SIZE, epochs=1, min_score=0, random_state=seed, **LSDA_ROWS[name])
        found = fitted(model, (seed, name.removesuffix(", paper")), X, y).predict(X_test)
        groups = {"AP50 without boxes": sorted(set(CLASSES) - set(BOXED)), "AP50 with boxes": BOXED}
        return {
            group: model.metrics(X_test, [only(objects, classes) for objects in y_test], found)["AP50"]
            for group, classes in groups.items()
        }

    def fitted(model, key, X, y):
        """The scoring has no part in training."""
        if key not in states:
            states[key] = model.fit(X, y).state_
        model.state_ = states[key] | {"scoring": model.scoring}
        return model

    table(arguments, "shapes", LSDA_ROWS, run, ["AP50 without boxes", "AP50 with boxes"])


def table(arguments, title, names, run, metrics):
    """The gap is that of the first metric, between the first row and the last."""
    results = {
        name: [scored(arguments.results, [title, name, s], lambda n=name, s=s: run(n, s)) for s in arguments.seeds]
        for name in names
        if name in (arguments.only or names)
    }
    means = {name: np.mean([scores[metrics[0]] for scores, _ in runs]) for name, runs in results.items()}
    low, *_, high = [*means.values()] * 2
    header(title, *metrics, "Gap closed", "CPU seconds")
    for name, runs in results.items():
        closed = f"{(means[name] - low) / (high - low):.0%}" if high > low else "no gap"
        cells = [spread([scores[metric] for scores, _ in runs]) for metric in metrics]
        row(name, *cells, closed, round(np.mean([seconds for _, seconds in runs])))
    print()


def main():
    names = [f"{pair}-{weather}" for weather in ("fog", "clear") for pair in PAIRS]
    options = parser(__doc__)
    options.add_argument("--tables", nargs="+", choices=[*names, "shapes"], default=names[:1])
    options.set_defaults(seeds=[0])
    arguments = options.parse_args()
    halves = campuses(arguments.data) if arguments.tables != ["shapes"] else {}
    for name in arguments.tables:
        if name == "shapes":
            shapes(arguments)
        else:
            pedestrians(arguments, halves, *name.rsplit("-", 1))


if __name__ == "__main__":
    main()
