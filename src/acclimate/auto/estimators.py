"""The automatic mode's two estimators."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from acclimate.auto.answers import Answers
from acclimate.auto.chosen import Chosen, KeptMethod, Resumed, method_for
from acclimate.auto.column_shift import ColumnShift
from acclimate.auto.diagnosis import moved_columns
from acclimate.auto.doubt import prediction_sets
from acclimate.auto.effort import Effort, Level
from acclimate.auto.findings import Diagnosis
from acclimate.auto.fitting import describe
from acclimate.auto.handover import Handover, drift_since, target_summary
from acclimate.auto.job import Job, Result
from acclimate.auto.screened import Screened
from acclimate.auto.sources import weigh_sources
from acclimate.auto.stand_in import RowSummary
from acclimate.auto.stand_in_columns import stand_in_shifts
from acclimate.core.checks import check_seed
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.parallel import single_threaded_products
from acclimate.core.problem import Solution
from acclimate.core.types import Array
from acclimate.encode.media import Media
from acclimate.estimator import Domain, Estimator, Prepared, settings
from acclimate.io.saved import Unsaved
from acclimate.selection.estimate import Estimate
from acclimate.shallow.open_set import OpenSet
from acclimate.shallow.wild_values import without_wild_values

SUMMARY = "Diagnoses the shift, blends adapted and unadapted models, and estimates the result"


@settings
class Auto(Screened, Answers):
    """Find what shifted, adapt as far as the evidence goes, and say how good the predictions are likely to be.

    method
        A method, or its name, to use alone in place of the blend. The blend is still fitted, to judge it.
    ignore, keep
        Columns to leave out, and columns to use although they look like row ids.
    text
        Columns to read as free text, whatever they look like.
    encoder
        For text and images: a Hugging Face name, a folder, a list of these, or "ngrams" for no sentence encoder.
    adaptable
        Whether the model keeps the statistics of its source and its last target that `adapt` needs.
    effort
        "quick" fits fewer members to fewer rows. "thorough" adds larger encoders and, for pixels, a network.
    time_budget
        Seconds after which no optional work is started. What was left out is then in `notes_`.
    """

    saved_attributes: ClassVar[tuple[str, ...]] = (
        *(f"{name}_" for name in Result.__annotations__ if name != "step"),
        *("sources_", "handover_", "last_target_", "kept_method_", "drift_"),
        *("label_column_", "domain_column_", "index_column_"),
    )

    method: Any = None
    adaptable: bool = True
    effort: Level = "normal"
    time_budget: float | None = None

    def _solve_prepared(self, prepared: Prepared) -> Solution:
        # Only the weights' ratios count: the learners choose their own penalties.
        given, tame = without_wild_values(replace(prepared.problem, weight_scale=1.0), self.note)
        method = Chosen(self._method(), given, prepared.classes, self.note) if self.method is not None else None
        read, effort = list(self.notes_), self.__dict__.pop("_effort")
        # Small products gain nothing from threads, and on a busy machine lose much. Whole fits run in parallel.
        with single_threaded_products():
            problem, self.sources_, notes = weigh_sources(given, prepared.encoder.representations)
            for sentence in notes:
                self.note(sentence)
            columns = moved_columns(prepared)
            descriptions = describe(problem, prepared.encoder, _in_other_units(columns), effort)
            result = Job(prepared, problem, descriptions, columns, read, self.note, method, self._answers_unknown).run()
            self.handover_ = Handover.of(problem, descriptions) if self.adaptable else None
            self.last_target_: RowSummary | None = target_summary(problem) if self.adaptable else None
        self.kept_method_: KeptMethod | None = method.kept if method and self.adaptable else None
        self.drift_: Diagnosis | None = None
        self.notes_ += effort.notes()
        return self._kept(result.after(tame))

    def prepare(self, X: Any, y: Any, X_target: Any = None, *others: Any, **named: Any) -> Prepared:
        self._effort = Effort.of(self.effort, self.time_budget)
        if self.method is not None:
            self._method()  # A method that cannot run is refused before the rows are encoded.
        return super().prepare(X, y, X_target, *others, **named)

    def _check_settings(self) -> None:
        Effort.of(self.effort, self.time_budget)

    def _media(self, text: list[str]) -> Media:
        return replace(super()._media(text), both=self.effort != "quick", larger=self.effort == "thorough")

    def adapt(self, X_target: Any, *, y_target: Any = None, target_domain_index: Any = None) -> Self:
        """Adapt to a target without the source's rows, from the statistics of them that the model holds.

        Each call starts again from the unadapted model, so no error builds up, and only this target's labels count.
        `drift_` then tells how this target differs from the last one. On an error, the model stays as it was.
        """
        handover, effort = self.check_adaptable(), Effort.of(self.effort, self.time_budget)
        last, kept, predictor = self.last_target_, self.kept_method_, self.predictor_
        notes: list[str] = []
        seed = check_seed(None if isinstance(self.random_state, Unsaved) else self.random_state)
        prepared = handover.prepared(predictor, X_target, y_target, target_domain_index, seed, notes.append)
        if self.method is not None and not kept:
            notes.append("The chosen method needs the source's rows, so the automatic blend took its place.")
        problem, tame = without_wild_values(prepared.problem, notes.append)
        method = Resumed(kept, problem, notes.append) if kept else None
        before = (predictor.step, self.estimate_) if last else None
        with single_threaded_products():
            columns = stand_in_shifts(prepared)
            units = _in_other_units(columns)
            descriptions = [each.revived(problem, predictor.encoder, units, effort) for each in handover.descriptions]
            result = Job(
                prepared, problem, descriptions, columns, [], notes.append, method, self._answers_unknown, before
            ).run()
            drift, summary = drift_since(last, prepared) if last else None, target_summary(problem)
        self.notes_ = list(dict.fromkeys(notes + effort.notes()))
        self.drift_, self.last_target_ = drift, summary or last
        self.kept_method_ = method.kept if method else None
        self.__dict__.pop("domain_column_", None)
        diagnosis = replace(result.diagnosis, source_rows=handover.source.rows)
        self._adopt(prepared, self._kept(replace(result.after(tame), diagnosis=diagnosis)))
        return self

    def check_adaptable(self) -> Handover:
        """What the model holds of its source, or an error that says why it holds nothing."""
        check_is_fitted(self)
        if handover := getattr(self, "handover_", None):
            return handover
        if not hasattr(self, "handover_"):
            cause = "it was saved by an earlier release"
        else:
            cause = "its source was too small" if self.adaptable else "it was fitted not to be adaptable"
        raise InputError(
            f"The model holds no statistics of its source, because {cause}. It still predicts. To adapt, fit it again."
        )

    def _kept(self, result: Result) -> Solution:
        self.__dict__.update({f"{name}_": value for name, value in vars(result).items() if name != "step"})
        self.estimate_: Estimate = result.estimate
        for name in ("target_steps_", "unknown_step_"):
            if not getattr(self, name):
                delattr(self, name)
        return Solution(result.step)

    def _method(self) -> Estimator:
        if not isinstance(self.method, str | Estimator) or isinstance(self.method, Auto):
            raise InputError(f"method must be one of acclimate.methods() or its name, not {self.method!r}.")
        return method_for(self.method, self.facts.tasks[0])

    @property
    def _answers_unknown(self) -> bool:
        return getattr(self, "unknown", None) is not None


@settings
class AutoClassifier(Auto, OpenSet):
    __doc__ = f"""{Auto.__doc__}unknown
        What `predict` answers for a row that seems to be of none of the classes. None always answers with a class.
    """
    facts = Facts(summary=SUMMARY, paper=None, shift="any", tasks=("classification",))

    unknown: Any = None

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, domain: Domain = "target", domain_index: Any = None
    ) -> Array:
        """A mask, a column a class, of answers that should include the truth for this share of target rows."""
        return prediction_sets(self.outputs(X, domain, domain_index), self.threshold(coverage))


class AutoRegressor(Auto):
    __doc__ = Auto.__doc__
    facts = Facts(summary=SUMMARY, paper=None, shift="any", tasks=("regression",))

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, domain: Domain = "target", domain_index: Any = None
    ) -> Array:
        """A low and a high column that should enclose the truth for this share of target rows."""
        return self.outputs(X, domain, domain_index) + self.threshold(coverage) * np.array([-1, 1])


def _in_other_units(columns: tuple[ColumnShift, ...]) -> list[str]:
    return [column.name for column in columns if column.change == "units"]
