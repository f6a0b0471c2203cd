"""The base of the methods that adapt a trained network from target rows alone."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from acclimate.core.backend import nn, torch
from acclimate.core.checks import check_number, check_seed
from acclimate.core.errors import InputError, NotAdaptedWarning
from acclimate.core.parallel import one_thread_pool
from acclimate.core.problem import Problem, Solution
from acclimate.core.simplify import simplified
from acclimate.core.steps import Step, row_blocks
from acclimate.core.types import Array, Matrix, Module, Rows, Tensor
from acclimate.deep.base import DeepAdapter
from acclimate.deep.estimator import StoredProblem, taken_over
from acclimate.deep.handover import from_estimator, from_network, read_target
from acclimate.deep.inputs import Inputs, MatrixInputs
from acclimate.deep.plan import Losses, Moment, Phase, Stage
from acclimate.deep.processes import Processes, norm_layers
from acclimate.deep.rebuild import Pieces, as_module
from acclimate.deep.recipe import MOST_STEPS
from acclimate.deep.run import Batch, Model, Run, holder
from acclimate.encode.unreadable import unreadable_names, unreadable_sentence
from acclimate.estimator import Estimator, Prepared, settings
from acclimate.io.saved import Unsaved
from acclimate.shallow.method import MIN_TARGET_ROWS

#: Fewer target rows than this move the normalisation statistics only that part of the way.
TRUSTED_ROWS = 64
TOO_FEW = f"adapt needs at least {MIN_TARGET_ROWS} target rows, so the model was left as it was."


@dataclass(frozen=True, kw_only=True)
class TargetProblem(StoredProblem):
    """A problem with no source rows. In their place it has what makes the trained network, given some inputs."""

    trained: Callable[[Tensor], Model]
    decoder: Step


class _TokenInputs(MatrixInputs):
    def take(self, rows: Array) -> Tensor:
        return super().take(rows).long()


@settings
class SourceFreeAdapter(DeepAdapter):
    """Trains on the source, and adapts in a separate run that sees the trained network and the target, and no more.

    `fit` with a target does both. A subclass gives `_target_stages`, and may give `_target_parts` and `_conclude`.

    target_epochs
        Passes over the target. `epochs` counts those over the source.
    statistics
        With "own", the batch normalisation layers take the target's. Otherwise they keep the source's.
    """

    saved_attributes: ClassVar[tuple[str, ...]] = (*DeepAdapter.saved_attributes, "source_feature_step_")
    #: The fitted attributes that `reset` removes, and those that are taken from the `model` given to `adapt`.
    _of_the_target: ClassVar[tuple[str, ...]] = ()
    _of_the_source: ClassVar[tuple[str, ...]] = ()
    _usual_target_epochs: ClassVar[int] = 1
    _trains_jointly: ClassVar[bool] = False

    target_epochs: int | None = None

    def _target_parts(self, run: Run) -> dict[str, Any]:
        """As `_parts`, for the run on the target. It is also the place to refuse a network."""
        return {}

    def _target_stages(self, run: Run) -> list[Stage]:
        return []

    def _conclude(self, run: Run) -> None:
        """Make any change that takes no training."""

    def _starting_pieces(self) -> Pieces:
        return Pieces.of(self.predictor_.step, self.feature_step_)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.target_epochs is not None:
            check_number("target_epochs", self.target_epochs, low=1, whole=True)

    def adapt(self, X_target: Any, *, model: Any = None, classes: Any = None) -> Self:
        """Adapt further to these unlabelled rows. No source row is needed, and an error leaves the model as it was.

        `model` replaces what is there: a fitted or loaded deep model, or your own trained torch.nn.Module that gives
        logits, or a pair of its body and its head. It is not changed. `classes` names your own module's outputs.
        """
        X, shape = read_target(X_target)
        worker = self._worker()
        worker._check_settings()
        if model is not None:
            worker._start_from(model, classes, X, shape)
        elif classes is not None:
            raise InputError("classes names the outputs of a network of your own, so it goes with model=.")
        worker._check_adaptable()
        rows = worker._readable(X)
        worker.notes_ = [sentence for sentence in worker.notes_ if sentence != TOO_FEW]
        if rows.shape[0] < MIN_TARGET_ROWS:
            worker.note(TOO_FEW)
            warnings.warn(TOO_FEW, NotAdaptedWarning, stacklevel=2)
        elif not self._is_off():
            pieces = worker._adapted(worker._starting_pieces(), rows)
            worker.predictor_ = replace(worker.predictor_, step=simplified(pieces.whole))
            worker.feature_step_ = pieces.features
        for name in _fitted(self):
            delattr(self, name)
        self.__dict__.update(_fitted(worker))
        return self

    def reset(self) -> Self:
        """Return to the model as it was before any adaptation."""
        self._check_adaptable()
        old = self.predictor_
        self.predictor_ = replace(old, encoder=old.source_encoder, step=old.source_step)
        self.feature_step_ = self.source_feature_step_
        self._drop("network_", *self._of_the_target)
        return self

    def _worker(self) -> Self:
        """A copy for a run on encoded rows."""
        worker = copy(self)
        worker.fine_tune, worker.checkpoint, worker.notes_ = False, None, list(getattr(self, "notes_", []))
        if isinstance(self.random_state, Unsaved):
            worker.random_state = None
        return worker

    def _drop(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _start_from(self, model: Any, classes: Any, X: Rows, shape: tuple[int, ...]) -> None:
        is_fitted = isinstance(model, Estimator)
        if is_fitted and classes is not None:
            raise InputError("A fitted model has its own classes, so leave classes out.")
        start = from_estimator(model) if is_fitted else from_network(model, classes, X, shape)
        self._drop(*_fitted(self))
        self.notes_, self.predictor_, self.feature_step_, self.source_feature_step_ = [], *start, start[1]
        self.__dict__.update(
            {name: vars(model)[name] for name in self._of_the_source if is_fitted and name in vars(model)}
        )

    def _check_adaptable(self) -> None:
        check_is_fitted(self, msg="This %(name)s has no network yet. Call fit, or give adapt a trained model=.")
        if not hasattr(self, "source_feature_step_"):
            raise InputError("This model was fitted to several targets. Fit it to none, and adapt a copy to each.")
        if self.task_ not in self.facts.tasks:
            raise InputError(f"{type(self).__name__} does {self.facts.tasks[0]} only, not {self.task_}.")

    def _readable(self, X: Rows) -> Matrix:
        encoder = self.predictor_.encoder
        rows = encoder(X)
        if not (lost := encoder.unreadable(rows)).any():
            return rows
        self.note(unreadable_sentence(unreadable_names(encoder, X, np.flatnonzero(lost)), "target"))
        return rows[np.flatnonzero(~lost)]

    def _adapted(self, pieces: Pieces, rows: Matrix) -> Pieces:
        """The steps after a run on these encoded rows."""

        def trained(x: Tensor) -> Model:
            body = as_module(pieces.body, x)
            with torch.no_grad():
                return Model(body, as_module(pieces.head, body(x)))

        X = _compactly(pieces.preparation, rows)
        problem = Problem(
            X=X[:0],
            y=np.zeros(0, dtype=np.intp),
            weight=np.zeros(0),
            X_target=X,
            n_classes=len(getattr(self, "classes_", ())),
            shape=pieces.shape,
            seed=check_seed(self.random_state),
        )
        inputs = (_TokenInputs if pieces.takes_tokens else MatrixInputs)(problem)
        with one_thread_pool():
            solution = self._run_on_target(problem, inputs, np.arange(X.shape[0]), trained, pieces.decoder)
        assert solution.features
        return replace(Pieces.of(solution.target, solution.features[1]), preparation=pieces.preparation)

    def _run_on_target(
        self, problem: Problem, inputs: Inputs, stored: Array, trained: Callable[[Tensor], Model], decoder: Step
    ) -> Solution:
        target = TargetProblem(
            X=stored[:0, None],
            y=problem.y[:0],
            weight=problem.weight[:0],
            X_target=stored[:, None],
            n_classes=problem.n_classes,
            seed=Processes(self.device or problem.device).from_first(problem.seed),
            device=problem.device,
            inputs=inputs,
            trained=trained,
            decoder=decoder,
        )
        self._check_selector(target)
        return self._run_with(target, select="last" if self.select == "source" else self.select, weight_decay=0.0)

    def _run_with(self, problem: Problem, **changes: Any) -> Solution:
        other = copy(self)
        other.__dict__.update(changes)
        return self._as_fitted_by(other, lambda each: DeepAdapter._adapt(each, problem))

    def _lacking(self, problem: Problem) -> str | None:
        return super()._lacking(problem) if problem.X_target.shape[0] else None

    def _fit_preprocessing(self, problem: Problem, *domains: Matrix, weight: Array | None = None) -> Step:
        return super()._fit_preprocessing(problem, domains[0], weight=weight)

    def _made_dense(self, problem: Problem, step: Step, *domains: Matrix) -> Step:
        return super()._made_dense(problem, step, domains[0], domains[0][:0])

    def _fit_head(self, problem: Problem) -> Solution:
        self._drop(*self._of_the_target)
        source = problem.with_target_rows(np.zeros(0, dtype=np.intp))
        return self._run_with(source, select="source" if self.select == "source" else "last")

    def _adapt(self, problem: Problem) -> Solution:
        source, count = self._fit_head(problem), problem.X_target.shape[0]
        if not count:
            return source
        network, history = self.network_, self.history_
        if isinstance(problem, StoredProblem):
            inputs, stored = problem.inputs, problem.X_target[:, 0].astype(np.intp)
        else:
            inputs, stored = MatrixInputs(replace(problem, X=problem.X[:0])), np.arange(count)
        assert source.features
        decoder = Pieces.of(source.target, source.features[0]).decoder
        adapted = self._run_on_target(problem, inputs, stored, lambda x: Model(*deepcopy(network)), decoder)
        assert adapted.features
        self.history_ = history | self.history_
        return Solution(adapted.target, source.target, (source.features[0], adapted.features[1]))

    def _adopt(self, prepared: Prepared, solution: Solution) -> None:
        super()._adopt(prepared, solution)
        if solution.features:
            self.source_feature_step_ = taken_over(prepared.source_encoder, solution.features[0])[1]

    def _new_run(self, problem: Problem, processes: Processes) -> tuple[Run, Array]:
        if not isinstance(problem, TargetProblem):
            return super()._new_run(problem, processes)
        rows = np.arange(len(problem.X_target))
        size = self._batch_size
        epoch_steps = -(-len(rows) // size)
        usual = min(self._usual_target_epochs * epoch_steps, MOST_STEPS)
        run = Run(
            problem=problem,
            inputs=problem.inputs,
            stored=problem.X_target[:, 0],
            processes=processes,
            source_rows=rows[:0],
            weight=problem.weight,
            target_rows=rows,
            labels=torch.zeros(len(rows), dtype=torch.int64, device=processes.device),
            batch_size=min(size, len(rows)),
            epoch_steps=epoch_steps,
            steps=self.target_epochs * epoch_steps if self.target_epochs else usual,
        )
        return run, rows[:0]

    def _build(self, run: Run) -> None:
        if not isinstance(run.problem, TargetProblem):
            return super()._build(run)
        run.body, run.head = run.problem.trained(run.take(run.target_rows[:2]))
        run.source_body, run.width = run.body, run.evaluate(run.target_rows[:2], run.body).shape[1]
        run.parts, run.term_parts = holder(self._target_parts(run)).to(run.device), nn.ModuleList()
        run.in_bfloat16 = self.precision == "bfloat16"
        self._take_statistics(run)

    def _take_statistics(self, run: Run) -> None:
        if self.statistics == "own":
            run.take_statistics(run.body, run.target_rows, min(len(run.target_rows) / TRUSTED_ROWS, 1.0))

    def _stages(self, run: Run) -> list[Stage]:
        return self._target_stages(run) if isinstance(run.problem, TargetProblem) else [self._source_stage(run)]

    def _target_stage(
        self, run: Run, losses: Callable[[Batch], Losses], updates: Sequence[Module], rate: float, *, by_batch: bool
    ) -> Stage:
        """Dropout is off. With `by_batch`, and enough rows, each batch is normalised by its own statistics."""
        norms = norm_layers(run.body) if by_batch and self._has_own_statistics(run) else []

        def batches(moment: Moment) -> Batch:
            for layer in norms:
                layer.train()
            return run.batch(moment)

        phases = [Phase(losses, updates)]
        title = f"Adapting with {type(self).__name__}"
        return Stage(title, run.steps, phases, rate=rate * self.strength, frozen=run.modules, batches=batches)

    def _has_own_statistics(self, run: Run) -> bool:
        return self.statistics == "own" and len(run.target_rows) >= TRUSTED_ROWS

    def _finish(self, run: Run) -> None:
        if isinstance(run.problem, TargetProblem):
            if self._has_own_statistics(run) and self.history_:
                self._take_statistics(run)
            self._conclude(run)

    def _decoder(self, run: Run) -> Step:
        return run.problem.decoder if isinstance(run.problem, TargetProblem) else super()._decoder(run)


def _fitted(model: Estimator) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name.endswith("_") or name == "_checked_rows"}


def _compactly(step: Step, X: Matrix) -> Matrix:
    """The step's output in float32, worked out in float64 as at prediction."""
    if sparse.issparse(X):
        return step(X.astype(np.float64)).astype(np.float32)
    return np.concatenate([step(X[rows].astype(np.float64)).astype(np.float32) for rows in row_blocks(*X.shape)])
