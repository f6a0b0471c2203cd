"""Keypoints, adapted by an adversarial regressor."""

import os
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.types import Array, Module, Tensor
from acclimate.deep.losses import reverse_gradient
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.distances.samples import like
from acclimate.estimator import settings
from acclimate.tasks.base import State
from acclimate.tasks.dense import DenseTask, Training, placed
from acclimate.tasks.images import Kept, Size, fingerprint, open_image
from acclimate.tasks.keypoints.files import KeypointFiles
from acclimate.tasks.keypoints.heat_maps import divergence, gaussians, ground_false, located, peaks
from acclimate.tasks.keypoints.points import Objects, is_labelled
from acclimate.tasks.views import View

#: A box is widened by this factor, since keypoints lie on its very edge.
CONTEXT = 1.25
#: The share of the steps that train on the source alone, and the share of the learning rate that the rest start at.
WARM_UP, ADAPT_RATE = 0.5, 0.5
#: A prediction is correct within these shares of the longer side of its box or image.
TOLERANCES = {"pck": 0.05, "pck_0.02": 0.02, "pck_0.1": 0.1}


@settings
class RegDA(DenseTask):
    """A second head learns to put the target's keypoints in the wrong places, and the features learn to stop it.

    With L the KL divergence between heat maps, T Gaussians at the main head's peaks and G those of the other keypoints,
    each step is three minimisations. A: L(main, truth) + margin * L(adversary, T) on the source. B: L(adversary, G) on
    the target, for the adversary alone. C: L(adversary, T) on the target, for the features alone.

    It assumes that the objects are the same and their look or background differs. It trusts the main head's peaks, so
    it can entrench their errors, and G is a poor guess at those errors where keypoints crowd, as on a face. It costs up
    to twice the source-only fit. Unlike the paper it runs on a feature pyramid, with AdamW and a far shorter schedule,
    predicts with the target's own normalisation statistics, and reads no visibility flags of the target.
    """

    #: Whether objects are cut out by their boxes, if all have one.
    crop: bool = True
    #: How much more the adversarial head must agree with the main one on the source than disagree on the target.
    margin: float = 4.0
    #: What the adversarial head's gradient into the features rises to, before `strength`.
    adversarial_weight: float = 0.1

    facts = Facts(
        summary="Trains features on which a second head cannot misplace the target's keypoints",
        paper="Jiang, Ji, Wang, Liu, Wang and Long, CVPR 2021",
        shift="feature",
        tasks=("keypoints",),
    )
    files = KeypointFiles()
    metric = "pck"

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("margin", "adversarial_weight"):
            check_number(name, getattr(self, name), low=0, high=1e30)

    @property
    def keypoints(self) -> tuple[str, ...]:
        """Their names, in the order of the predictions."""
        check_is_fitted(self, "state_")
        return self.state_["keypoints"]

    def _fit(self, X: Any, y: Any, X_target: Any, y_target: Any, seed: int) -> State:
        source, target = Objects.of(X, "X"), Objects.of([] if X_target is None else X_target, "X_target")
        names, points = source.points(y)
        known = target.points([None] * len(target) if y_target is None else y_target, names)[1]
        labelled, taught = (np.flatnonzero(is_labelled(each)).tolist() for each in (points, known))
        if not labelled:
            raise InputError("The source has no labelled keypoint.")
        if len(labelled) < len(source):
            self.note(f"Source objects without a labelled keypoint were passed over: {len(source) - len(labelled):,}.")
        crops = self._crops(source, target)
        windows = [_windows(objects, crops=crops) for objects in (source, target)]
        state = self._plan(*(each[:, 2:] - each[:, :2] for each in windows))
        state.update(keypoints=names, crops=crops)
        pixels, target_pixels = (
            Kept(partial(_cut, objects, each, state["size"]))
            for objects, each in zip((source, target), windows, strict=True)
        )
        shares = [
            (each - window[:, None, :2]) / (window[:, None, 2:] - window[:, None, :2])
            for each, window in zip((points, known), windows, strict=True)
        ]
        with self._seeded(seed) as processes:
            sets = (pixels, labelled), (target_pixels, range(len(target))), (target_pixels, taught)
            run = self._training(state, processes, sets)
            adversary = placed(self._head(state), processes.device)

            def data() -> Any:
                return fingerprint(source.images), fingerprint(target.images), windows, shares

            stages = self._stages(run, adversary, shares)
            return state | {"weights": self._trained_weights(run, adversary, stages, seed, data)}

    def _crops(self, source: Objects, target: Objects) -> bool:
        """Objects must be framed alike in both domains, so boxes are used only if every object has one."""
        unboxed = "source" if len(source.unboxed) else "target" if len(target.unboxed) else None
        if self.crop and not unboxed:
            return True
        seen: dict[str, bytes] = {}
        for image, box in zip(source.images, map(np.ndarray.tobytes, source.boxes), strict=True):
            if isinstance(image, str | os.PathLike) and seen.setdefault(os.fspath(image), box) != box:
                cause = f"the {unboxed} has objects without a box" if unboxed else "crop is off"
                raise InputError(f"{image} shows several objects, which only boxes can tell apart, but {cause}.")
        if self.crop and (len(source.unboxed) < len(source) or len(target.unboxed) < len(target)):
            self.note(f"The {unboxed} has objects without a box, so whole images were used in both domains.")
        return False

    def _head(self, state: State) -> Module:
        from acclimate.tasks.pyramid import block

        width = state["width"]
        return nn.Sequential(block(width, width), nn.Conv2d(width, len(state["keypoints"]), 1))

    def _stages(self, run: Training, adversary: Module, shares: list[Array]) -> list[Stage]:
        network, first = run.network, int(WARM_UP * run.steps)
        plain = [Phase(partial(self._source_losses, run, None, shares), [network])]
        if not len(run.target):
            phases = plain
        elif not self.adversarial_weight:
            phases = [*plain, Phase(partial(_only_statistics, run), [])]
        else:
            phases = [
                Phase(partial(self._source_losses, run, adversary, shares), [network, adversary]),
                Phase(partial(self._disagreement, run, adversary), [adversary]),
                Phase(partial(self._agreement, adversary), [network.body]),
            ]
        return [
            Stage("Training on the source", first, plain, schedule="constant"),
            Stage("Adapting" if len(run.target) else "Training", run.steps - first, phases, rate=ADAPT_RATE),
        ]

    def _source_losses(self, run: Training, adversary: Module | None, shares: list[Array], moment: Moment) -> Losses:
        """Step A: both heads learn the source."""
        view = run.source.at(moment)
        with run.on_source():
            features = _features(run, view)
            logits = run.network.head(features)
        points, counted = _truth(view, shares[0])
        losses = {"source labels": divergence(logits, gaussians(points, logits.shape[2:]), counted)}
        if adversary is not None:
            rival = adversary(self._damped(features, moment))
            losses["source disparity"] = self.margin * divergence(rival, _as_maps(logits), counted)
        if len(run.taught):
            view = run.taught.at(moment)
            with run.on_target():
                logits = run.network.head(_features(run, view))
            points, counted = _truth(view, shares[1])
            losses["target labels"] = divergence(logits, gaussians(points, logits.shape[2:]), counted)
        return losses

    def _disagreement(self, run: Training, adversary: Module, moment: Moment) -> Losses:
        """Step B: the adversarial head learns to put each of the target's keypoints on the others."""
        with run.on_target():
            features = _features(run, run.target.at(moment))
            with torch.no_grad():
                maps = _as_maps(run.network.head(features))
        moment.kept["target"] = features, maps
        return {"ground false": divergence(adversary(features.detach()), ground_false(maps))}

    def _agreement(self, adversary: Module, moment: Moment) -> Losses:
        """Step C: the features learn to bring that head back to the main one."""
        features, maps = moment.kept["target"]
        return {"target disparity": divergence(adversary(self._damped(features, moment)), maps)}

    def _damped(self, features: Tensor, moment: Moment) -> Tensor:
        return reverse_gradient(features, -self.strength * self.adversarial_weight * moment.ramp)

    def predict(self, X: Any) -> Array:
        """An array of (objects, keypoints, 3): x and y in the image's pixels, and a confidence from 0 to 1."""
        head, objects, crops = self.built.head, Objects.of(X, "X"), self.state_["crops"]
        if crops and len(objects.unboxed):
            raise InputError(
                "This model was trained on objects cut out by their boxes, and some of these have none. "
                "Give each a box, or fit with crop=False."
            )
        windows = _windows(objects, crops=crops)
        with torch.no_grad():
            batches = self._features(len(objects), partial(_cut, objects, windows, self.state_["size"]))
            parts = [located(head(maps)).cpu().numpy() for maps in batches]
        points = np.concatenate([np.empty((0, len(self.keypoints), 3)), *parts])
        points[..., :2] = windows[:, None, :2] + points[..., :2] * (windows[:, None, 2:] - windows[:, None, :2])
        return points

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        """The share of the labelled keypoints that are predicted near enough, and their mean error on that scale."""
        objects = Objects.of(X, "X")
        truth = objects.points(y, self.keypoints)[1]
        if not is_labelled(truth).any():
            raise InputError("There is no labelled keypoint to score by.")
        errors = np.linalg.norm(np.asarray(predictions)[..., :2] - truth, axis=2) / objects.extents[:, None]
        errors = errors[~np.isnan(truth[..., 0])]
        shares = {name: float(np.mean(errors <= tolerance)) for name, tolerance in TOLERANCES.items()}
        return shares | {"mean_error": float(errors.mean())}


def _windows(objects: Objects, *, crops: bool) -> Array:
    """What the network sees of each image, as a box in whole pixels."""
    if not crops:
        return np.c_[np.zeros_like(objects.sizes), objects.sizes]
    low, high = objects.boxes[:, :2], objects.boxes[:, 2:]
    margin = (CONTEXT - 1) / 2 * (high - low)
    return np.c_[np.floor(low - margin), np.ceil(high + margin)]


def _cut(objects: Objects, windows: Array, size: Size, at: int) -> Array:
    if windows[at].tolist() == [0, 0, *objects.sizes[at]]:
        return np.asarray(open_image(objects.images[at], size))
    return np.asarray(open_image(open_image(objects.images[at]).crop(tuple(windows[at].tolist())), size))


def _features(run: Training, view: View) -> Tensor:
    return run.through(lambda images: run.network.body(images)[0], view.images)


def _only_statistics(run: Training, moment: Moment) -> Losses:
    with run.on_target(), torch.no_grad():
        run.network.head(_features(run, run.target.at(moment)))
    return {}


def _truth(view: View, shares: Array) -> tuple[Tensor, Tensor]:
    """The keypoints in a view, and which of them are labelled and in sight."""
    points = view.moved(shares[view.rows])
    return like(np.nan_to_num(points), view.images), like((abs(points - 0.5) <= 0.5).all(2), view.images)


def _as_maps(logits: Tensor) -> Tensor:
    return gaussians(peaks(logits), logits.shape[2:])
