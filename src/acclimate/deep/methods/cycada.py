"""Cycle-consistent adversarial domain adaptation."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from acclimate.core.backend import F, nn, torch
from acclimate.core.checks import check_rows
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.problem import Problem
from acclimate.core.steps import Rescale, Step
from acclimate.core.types import Array, Tensor
from acclimate.deep.base import STRENGTHS
from acclimate.deep.export import as_steps
from acclimate.deep.generators import critic, translator
from acclimate.deep.methods.adda import ADDA
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.run import Batch, Model, Run, Sides
from acclimate.encode.encoders import Pick
from acclimate.estimator import settings

CYCLE_WEIGHT, SEMANTIC_WEIGHT = 10.0, 1.0
#: The shares of the steps for the first classifier and for the second, and of a batch's rows for the translators.
CLASSIFIER_STEPS, TRANSLATED_ROWS = 0.5, 0.5


def semantic_loss(outputs: Tensor, translated_outputs: Tensor) -> Tensor:
    """For a fixed model to say the same of a row after translation as before."""
    if outputs.shape[1] == 1:
        return F.mse_loss(translated_outputs, outputs.detach())
    return F.cross_entropy(translated_outputs, outputs.argmax(1))


@settings
class CyCADA(ADDA):
    """Translate the source into the target's style, learn from the translations, then match the features as ADDA does.

    The stages are: a source model; two translators, with GAN, cycle and semantic losses; the task on translated rows;
    and ADDA from those to the target. `translate` shows what was learned. The translators are small, and start as the
    identity in place of an identity loss; the cycle's weight rises from 0, or they would never leave it. The semantic
    loss is on the source's side only, since the source model is often wrong about the target. On rows that are not
    images it is only an analogue. It costs about five times what DANN does. `strength` weighs the translators' GAN
    loss, and the last stage as in ADDA.

    feature_level
        Whether to run the last stage.
    """

    facts = Facts(
        summary="Translates source images into the target's style, then matches features",
        paper="Hoffman, Tzeng, Park, Zhu, Isola, Saenko, Efros and Darrell, ICML 2018",
        shift="feature",
        search=STRENGTHS,
    )
    saved_attributes: ClassVar[tuple[str, ...]] = (*ADDA.saved_attributes, "translation_step_", "row_shape_")

    feature_level: bool = True

    def translate(self, X: Any) -> Array:
        """Source rows in the target's style. Images keep their shape and units; a table comes back as numbers."""
        check_is_fitted(self)
        if not hasattr(self, "translation_step_"):
            raise InputError("This model was fitted without adapting, so it has no translator.")
        translated = self.predictor_.through(self.translation_step_, check_rows(X, "X"))
        return translated.reshape(len(translated), *self.row_shape_)

    def _preprocessed(self, problem: Problem, source: Step, target: Step) -> Problem:  # type: ignore[override]
        self._preprocessing = source
        return super()._preprocessed(problem, source, target)

    def _parts(self, run: Run) -> dict[str, Any]:
        from acclimate.deep.cycles import Cycles

        if self.fine_tune:
            raise InputError("CyCADA's translators are for small images or rows of numbers. Use it without fine_tune.")
        pair = Cycles([translator(run.inputs) for _ in range(2)], [critic(run.inputs) for _ in range(2)])
        return super()._parts(run) | {"cycle": pair, "source_model": deepcopy(nn.Sequential(run.body, run.head))}

    def _translator_losses(self, batch: Batch) -> Losses:
        run, pair = batch.run, batch.run.parts.cycle
        translated = batch.moment.kept["translated"] = pair.translate(batch.inputs, run.through)
        with torch.no_grad():
            before = run.through(run.parts.source_model, batch.inputs.source)
        return {
            "translation": self.strength * pair.fooling(translated, run.through),
            "cycle": CYCLE_WEIGHT
            * batch.moment.progress
            * pair.error(batch.inputs, translated, F.l1_loss, run.through),
            "semantic": SEMANTIC_WEIGHT * semantic_loss(before, run.through(run.parts.source_model, translated.source)),
        }

    def _judge_losses(self, batch: Batch) -> Losses:
        return {
            "judges": batch.run.parts.cycle.judging(batch.inputs, batch.moment.kept["translated"], batch.run.through)
        }

    def _source_features(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            translated = batch.run.through(batch.run.parts.cycle.translators[0], batch.rows.source)
        return batch.run.through(batch.run.body, translated)

    def _task_losses(self, batch: Batch) -> Losses:
        return {"translated labels": batch.run.label_loss(batch.run.head(self._source_features(batch)), batch.y)}

    def _stages(self, run: Run) -> list[Stage]:
        pair, kept = run.parts.cycle, run.parts.source_model
        size = max(2, int(TRANSLATED_ROWS * run.batch_size))
        smaller = Sides(*([replace(cycle, size=size) for cycle in side] for side in run.cycles))
        translating = Stage(
            "Training the translators",
            run.steps,
            [Phase(self._translator_losses, [pair.translators]), Phase(self._judge_losses, [pair.judges])],
            rate=0.5,
            momentum=0.5,
            frozen=[kept],
            batches=lambda moment: run.batch(moment, smaller),
            start=lambda: kept.load_state_dict(nn.Sequential(run.body, run.head).state_dict()),
        )
        steps = math.ceil(CLASSIFIER_STEPS * run.steps)
        task = Stage("Training on the translations", steps, [Phase(self._task_losses, [run.body, run.head])])
        last = [self._adversarial_stage(run)] * self.feature_level
        return [self._source_stage(run, CLASSIFIER_STEPS), translating, task, *last]

    def _model(self, run: Run) -> Model:
        return Model(run.parts.target_body if self.feature_level else run.body, run.head)

    def _source_model(self, run: Run) -> Model:
        return Model(*run.parts.source_model)

    def _finish(self, run: Run) -> None:
        arrangement, scaling = run.inputs.arrangement, self._preprocessing
        step = scaling.then(arrangement, as_steps(run.parts.cycle.translators[0], run.take(run.source_rows[:4])))
        if isinstance(arrangement, Pick):
            step = step.then(Pick(np.argsort(arrangement.positions), dense=True))
        if isinstance(scaling, Rescale) and scaling.centre is not None:
            spread = np.divide(1, scaling.scale, out=np.zeros_like(scaling.scale), where=scaling.scale != 0)
            step = step.then(Rescale(None, spread), Rescale(-scaling.centre, np.ones_like(spread)))
        self.translation_step_, self.row_shape_ = step, run.inputs.given_shape
