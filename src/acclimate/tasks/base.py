"""The base of every task's estimator.

Fitting ends in a state of plain values and arrays. Predictions come from that state alone, and it is what is saved.
"""

import os
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar, Self, TypeAlias

from sklearn.utils.validation import check_is_fitted

from acclimate.core.checks import check_number, check_seed
from acclimate.core.errors import MissingExtraError, ModelFileError
from acclimate.core.parallel import one_thread_pool
from acclimate.estimator import Fittable, settings
from acclimate.io.atomic import replacing
from acclimate.io.model_file import read_model, write_model
from acclimate.io.saved import SavedTask
from acclimate.tasks.checks import check_lengths
from acclimate.tasks.files import TaskFiles

#: None, booleans, numbers, text, numeric arrays, and tuples or text-keyed dicts of these. Keys are part of the format.
State: TypeAlias = dict[str, Any]
#: What the `tasks` extra installs.
LIBRARIES = ("torch", "transformers", "PIL", "pycocotools", "sacrebleu")


@settings
class TaskEstimator(Fittable):
    files: ClassVar[TaskFiles]
    #: The key of `metrics` that `score` gives. Higher is better, so an error is negated.
    metric: ClassVar[str]
    metric_is_error: ClassVar[bool] = False
    extra: ClassVar[str | None] = "tasks"

    #: Multiplies whatever adapts. At 0 the same model is trained without it.
    strength: float = 1.0
    random_state: Any = None

    def _fit(self, X: Any, y: Any, X_target: Any, y_target: Any, seed: int) -> State:
        raise NotImplementedError

    def _build(self, state: State) -> Any:
        """Whatever `predict` runs, as `self.built`."""
        return state

    def predict(self, X: Any) -> Any:
        """A prediction an example."""
        raise NotImplementedError

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        """The field's usual metrics, by name."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        check_number("strength", self.strength, low=0, high=1e30)

    def fit(self, X: Any, y: Any, *, X_target: Any = None, y_target: Any = None) -> Self:
        """Learn from the labelled source `X`, `y` to predict examples like `X_target`.

        `y_target` holds whatever target labels are known, with None for the rest.
        """
        self.check_installed()
        self._start_fit()
        self.__dict__.pop("built", None)
        self._check_settings()
        check_lengths(X, y, "X", "y")
        if y_target is not None:
            check_lengths(X_target, y_target, "X_target", "y_target")
        self.history_: dict[str, Any] = {}
        with one_thread_pool():
            self.state_ = self._fit(X, y, X_target, y_target, check_seed(self.random_state))
        return self

    @classmethod
    def check_installed(cls) -> None:
        if cls.extra and not all(map(find_spec, LIBRARIES)):
            raise MissingExtraError(cls.__name__, cls.extra)

    @cached_property
    def built(self) -> Any:
        check_is_fitted(self, "state_")
        self.check_installed()
        try:
            return self._build(self.state_)
        except (LookupError, TypeError) as error:
            raise ModelFileError(f"The model's parts do not fit together ({error!r}).") from error

    def evaluate(self, X: Any, y: Any) -> dict[str, float]:
        """The field's usual metrics on labelled examples of the target domain."""
        check_lengths(X, y, "X", "y")
        return self.metrics(X, y, self.predict(X))

    def score(self, X: Any, y: Any) -> float:
        return self.evaluate(X, y)[self.metric] * (-1 if self.metric_is_error else 1)

    def _adapts(self, targets: int, fewest: int = 1) -> bool:
        """Whether to adapt to so many target examples. If they are too few, a note says so."""
        if self.strength and targets < fewest:
            lack = f"The target has fewer than {fewest} {self.files.unit}s" if targets else "There is no target"
            self.note(f"{lack}, so the model was trained without adapting.")
        return bool(self.strength) and targets >= fewest

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, replacing `path` only once the new file is seen to open."""
        check_is_fitted(self, "state_")
        kept = self._saved_settings(), self.state_, tuple(self.notes_), self.history_, getattr(self, "columns_", {})
        with replacing(path) as scratch:
            write_model(scratch, SavedTask(type(self).__name__, *kept))
            read_model(scratch)

    @classmethod
    def from_saved(cls, saved: SavedTask) -> Self:
        model = cls._from_settings(saved.settings, saved.notes)
        model.state_, model.history_, model.columns_ = saved.state, saved.history, saved.columns
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "state_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "built"}
