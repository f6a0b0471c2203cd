"""Terra Incognita from the Caltech Camera Traps files: one flat folder of images, and their annotations."""

import json
from pathlib import Path

from acclimate.core.errors import InputError
from acclimate.datasets.domain_set import DomainRows, DomainSet, parsing

IMAGES = "eccv_18_all_images_sm"
#: The five files of the 2018 release, or the one that covers every camera.
ANNOTATIONS = ("eccv_18_annotation_files/[!.]*_annotations.json", "[!.]*_annotations.json", "caltech_images_*.json")
#: What DomainBed keeps.
LOCATIONS = ("38", "43", "46", "100")
CLASSES = ("bird", "bobcat", "cat", "coyote", "dog", "empty", "opossum", "rabbit", "raccoon", "squirrel")


def read_camera_traps(folder: Path) -> DomainSet | None:
    """An image counts once for each kind of animal in it, as it does when the images are sorted into folders."""
    if not (folder / IMAGES).is_dir():
        return None
    if not (paths := next(filter(None, (sorted(folder.glob(pattern)) for pattern in ANNOTATIONS)), [])):
        raise InputError(f"{folder / IMAGES} needs the folder eccv_18_annotation_files beside it.")
    sightings: dict[str, set[tuple[Path, str]]] = {location: set() for location in LOCATIONS}
    for path in paths:
        with parsing(path, "camera-trap annotations"):
            content = json.loads(path.read_bytes())
            names = {category["id"]: category["name"] for category in content["categories"]}
            images = {image["id"]: image for image in content["images"] if str(image["location"]) in LOCATIONS}
            for annotation in content["annotations"]:
                image, name = images.get(annotation["image_id"]), names[annotation["category_id"]]
                if image and name in CLASSES:
                    sightings[str(image["location"])].add((folder / IMAGES / image["file_name"], name))
    domains = {
        f"location_{location}": DomainRows.of_images(*zip(*sorted(seen), strict=True))
        for location, seen in sightings.items()
        if seen
    }
    return DomainSet(domains=domains, layout="Terra Incognita")
