"""CyCADA's pixel level for a detector: translators that learn on small squares, and then restyle whole images."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from acclimate.core.backend import F, torch
from acclimate.core.types import Module, Tensor
from acclimate.deep.generators import critic, translator
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.run import Sides
from acclimate.tasks.detection.scenes import STRIDE, Scenes

STEPS, BATCH_SIZE, CYCLE_WEIGHT = 400, 8, 10.0
#: Squares of this side are cut from at most so many images a domain, about so many in all.
SIDE, IMAGES, SQUARES = STRIDE, 256, 2048


def translation_stage(source: Scenes, target: Scenes, strength: float, seed: int) -> tuple[Module, Stage]:
    """The translators with their judges, and the stage that trains them."""
    from acclimate.deep.cycles import Cycles

    square: Any = SimpleNamespace(kind="pixels", shape=(3, SIDE, SIDE))
    pair = Cycles([translator(square) for _ in range(2)], [critic(square) for _ in range(2)])
    rng = np.random.default_rng(seed)
    pools = [_squares(side, rng) for side in (source, target)]

    def translators(moment: Moment) -> Losses:
        real = Sides(*(pool[moment.rng.integers(len(pool), size=BATCH_SIZE)] for pool in pools))
        made = pair.translate(real)
        moment.kept["squares"] = real, made
        cycle = CYCLE_WEIGHT * moment.progress * pair.error(real, made, F.l1_loss)
        return {"translation": strength * pair.fooling(made), "cycle": cycle}

    def judges(moment: Moment) -> Losses:
        return {"judges": pair.judging(*moment.kept["squares"])}

    phases = [Phase(translators, [pair.translators]), Phase(judges, [pair.judges])]
    return pair, Stage("Training the translators", STEPS, phases, momentum=0.5)


def _squares(scenes: Scenes, rng: np.random.Generator) -> Tensor:
    chosen, squares = rng.permutation(len(scenes))[:IMAGES], []
    for pixels in map(scenes.pixels, chosen):
        corners = rng.integers(np.array(pixels.shape[2:]) - SIDE + 1, size=(SQUARES // len(chosen), 2))
        squares.append(torch.cat([pixels[..., top : top + SIDE, left : left + SIDE] for top, left in corners]))
    return torch.cat(squares)
