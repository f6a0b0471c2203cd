"""The base of the deep methods: the way from a method's terms to a trained model."""

import math
import threading
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import fields, replace
from typing import Any, ClassVar

import numpy as np

from acclimate.core.backend import has_bfloat16, nn, torch
from acclimate.core.checks import check_number
from acclimate.core.errors import InputError
from acclimate.core.problem import Problem, Solution
from acclimate.core.steps import Affine, Softmax, Step
from acclimate.core.types import Array, Module
from acclimate.deep import networks
from acclimate.deep.estimator import StoredProblem, Tuned
from acclimate.deep.export import as_steps
from acclimate.deep.plan import Losses, Phase, Stage
from acclimate.deep.processes import Processes, norm_layers
from acclimate.deep.recipe import JUDGED_ROWS, Recipe, label_scale
from acclimate.deep.run import Batch, Model, Run, holder
from acclimate.deep.trainer import check_last_step, evaluating
from acclimate.estimator import settings
from acclimate.selection import ranking

#: From the weakest adaptation to the strongest, for BPDA and Search.
STRENGTHS = {"strength": (0.1, 0.3, 1.0, 3.0)}
#: Below this many weights, casting to bfloat16 costs more than it saves.
HALVED_WEIGHTS = 5_000_000

#: torch has one random state a process, so fits in threads take turns.
_TRAINING = threading.RLock()


@settings
class DeepAdapter(Recipe):
    """A method that trains a network. docs/deep.md describes the settings that all of them share.

    A subclass gives `_losses`, and `_parts` if it has networks or memory of its own. One that alternates updates, or
    trains in stages, gives `_stages`. The estimator holds settings only: all that changes in training is in the run.
    """

    #: The default network's last activation, by its name in torch.nn.
    _activation: ClassVar[str] = "ReLU"
    #: False if the domains never meet in one step of one network, so that `terms` and `statistics` do not apply.
    _trains_jointly: ClassVar[bool] = True

    strength: float = 1.0
    terms: Sequence["DeepAdapter"] = ()

    def _parts(self, run: Run) -> dict[str, Any]:
        """The method's own modules, parameters and tensors of state, by name."""
        return {}

    def _losses(self, batch: Batch, parts: Module) -> Losses:
        """The terms that adapt."""
        return {}

    def _label_losses(self, batch: Batch) -> Losses:
        return {"labels": batch.run.label_loss(batch.outputs.source, batch.y)}

    def _companions(self) -> list["DeepAdapter"]:
        """Terms that belong to the method when it stands alone, and not when it is added to another."""
        return []

    def _head(self, run: Run) -> Module:
        return nn.Linear(run.width, 1) if run.problem.is_regression else networks.classifier(run.width, run.n_outputs)

    def _stages(self, run: Run) -> list[Stage]:
        return [Stage(self._title, run.steps, [Phase(self._objective(), run.modules)])]

    def _model(self, run: Run) -> Model:
        """What predicts target rows, as training stands."""
        return Model(run.body, run.head)

    def _source_model(self, run: Run) -> Model | None:
        """What predicts source rows, if it is something else."""
        return None if run.source_body is run.body else Model(run.source_body, self._model(run).head)

    def _decoder(self, run: Run) -> Step:
        """From the head's outputs to probabilities or values."""
        if not run.problem.is_regression:
            return Softmax()
        centre, spread = label_scale(run.problem)
        return Affine(np.array([[spread]]), np.array([centre]))

    def _finish(self, run: Run) -> None:
        """Set fitted attributes from the trained run."""

    @property
    def _title(self) -> str:
        return f"Training {type(self).__name__}"

    def _all_terms(self) -> list["DeepAdapter"]:
        return [*self._companions(), *self.terms]

    def _objective(self) -> Callable[[Batch], Losses]:
        """The label loss, the method's own terms and the added ones."""
        terms = self._all_terms()

        def objective(batch: Batch) -> Losses:
            own = self._losses(batch, batch.run.parts)
            for term, parts in zip(terms, batch.run.term_parts, strict=True):
                for name, loss in term._losses(batch, parts).items():
                    own[name] = own[name] + loss if name in own else loss
            return self._label_losses(batch) | own

        return objective

    def _source_stage(self, run: Run, share: float = 1.0) -> Stage:
        """Training on the labels alone, for this share of the run's steps."""
        phase = Phase(self._label_losses, run.modules)
        return Stage("Training on the source", math.ceil(share * run.steps), [phase], batches=run.source_batch)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("strength", self.strength, low=0, high=1e30)
        if not isinstance(self.terms, list | tuple) or not all(isinstance(t, DeepAdapter) for t in self.terms):
            raise InputError(f"terms must be a list of deep methods, such as [MCC()], not {self.terms!r}.")
        if self.terms and not self._trains_jointly:
            raise InputError(f"{type(self).__name__} has no step to which terms could be added.")
        for term in self.terms:
            term._check_settings()
            if not term._is_a_term() or term.terms:
                name = type(term).__name__
                raise InputError(
                    f"{name} is more than a term of the loss. Make it the method, and add the others to it."
                )

    def _is_a_term(self) -> bool:
        hooks = ("_stages", "_label_losses", "_head", "_model", "_decoder")
        return all(getattr(type(self), hook) is getattr(DeepAdapter, hook) for hook in hooks)

    def _normalises_apart(self) -> bool:
        return self.statistics == "own" and self._trains_jointly

    def _is_off(self) -> bool:
        """At strength 0 a method is exactly SourceOnly."""
        return self.strength == 0 and not any(term.strength for term in self.terms)

    def unadapted(self) -> "DeepAdapter":
        from acclimate.deep.methods.source_only import SourceOnly

        shared = {field.name: getattr(self, field.name) for field in fields(DeepAdapter)}
        return SourceOnly(**shared).set_params(terms=(), strength=1.0)

    def solve(self, problem: Problem) -> Solution:
        self._check_settings()
        for term in self.terms:
            if ("regression" if problem.is_regression else "classification") not in term.facts.tasks:
                raise InputError(f"The term {type(term).__name__} does {term.facts.tasks[0]} only.")
        if self.fine_tune and not isinstance(problem, StoredProblem):
            raise InputError("fine_tune works only in the method's own fit, not inside another estimator.")
        # A run that is to be resumed must draw the same rows again.
        seed = 0 if self.checkpoint is not None and self.random_state is None else problem.seed
        problem = replace(problem, seed=Processes(self.device or problem.device).from_first(seed))
        if self._is_off():
            return self._as_fitted_by(self.unadapted(), lambda plain: plain.solve(problem))
        return super().solve(problem)

    def _fit_head(self, problem: Problem) -> Solution:
        return self._as_fitted_by(self.unadapted(), lambda plain: plain._adapt(problem))

    def _as_fitted_by(self, other: "DeepAdapter", solve: Callable[["DeepAdapter"], Solution]) -> Solution:
        solution = solve(other)
        for sentence in other.__dict__.pop("notes_", []):
            self.note(sentence)
        self.__dict__.update({name: value for name, value in vars(other).items() if name.endswith("_")})
        return solution

    def _adapt(self, problem: Problem) -> Solution:
        processes = Processes(self.device or problem.device)
        with _TRAINING, processes.own_randomness(), torch.enable_grad():
            processes.seed(problem.seed)
            run, held_out = self._new_run(problem, processes)
            self._build(run)
            self._follow(run, self._stages(run), lambda: self._judged(run, held_out))
            self._finish(run)
            return self._solution(run)

    def _build(self, run: Run) -> None:
        body, head = (
            self.network if isinstance(self.network, tuple | list) and len(self.network) == 2 else (self.network, None)
        )
        run.body = networks.body_for(run.inputs, body, self.width, self._activation).to(run.device)
        run.is_bounded = self._activation in networks.BOUNDED
        features = networks.tried(run.body, run.take(run.source_rows[[0, -1]]), "network")
        if features.ndim > 2:
            run.body = nn.Sequential(run.body, nn.Flatten())
        run.width, run.source_body = features[0].numel(), run.body
        if self._normalises_apart() and len(run.target_rows) and norm_layers(run.body):
            run.source_body = deepcopy(run.body, {id(parameter): parameter for parameter in run.body.parameters()})
        # Running statistics cannot keep up with an encoder that is being tuned.
        run.lends_statistics = self.statistics == "source" and self._trains_jointly and not self.fine_tune
        run.head = (self._head(run) if head is None else networks.own_copy(head)).to(run.device)
        if head is not None:
            if type(self)._head is not DeepAdapter._head:
                raise InputError(f"{type(self).__name__} has a head of its own, so give network the body alone.")
            if (found := networks.tried(run.head, features.flatten(1), "head").shape[1:]) != (run.n_outputs,):
                raise InputError(f"The head gives {tuple(found)} outputs a row, and {run.n_outputs} are needed.")
        run.parts = holder(self._parts(run)).to(run.device)
        run.term_parts = nn.ModuleList(holder(term._parts(run)) for term in self._all_terms()).to(run.device)
        is_large = sum(parameter.numel() for parameter in run.body.parameters()) >= HALVED_WEIGHTS
        run.in_bfloat16 = self.precision == "bfloat16" or (
            self.precision == "auto" and is_large and has_bfloat16(run.device)
        )

    def _judged(self, run: Run, held_out: Array) -> float:
        if self.select == "source":
            outputs = run.evaluate(held_out, *self._source_model(run) or self._model(run))
            return -float(run.label_loss(outputs, run.labels[held_out]))
        outputs = run.evaluate(run.sample(run.target_rows, JUDGED_ROWS), *self._model(run))
        return getattr(ranking, self.select)(self._decoder(run)(outputs.cpu().double().numpy()))

    def _solution(self, run: Run) -> Solution:
        model, source_model = self._model(run), self._source_model(run)
        self.network_ = nn.Sequential(*model).eval()
        features, step = self._exported(run, model)
        source_features, source = self._exported(run, source_model) if source_model else (features, None)
        return Solution(step, source, (source_features, features))

    def _exported(self, run: Run, model: Model) -> tuple[Step, Step]:
        """The steps to the features, and those to the predictions."""
        x, body, start = run.take(run.sample(np.arange(len(run.stored)), 8)), model.body, run.inputs.arrangement
        with evaluating(nn.Sequential(*model)):
            sample = body(x)
            check_last_step(model.head(sample))
            if self.fine_tune:
                start, x, body = Tuned(body[0].tuned()), body[0](x), body[1:]
        features = start.then(as_steps(body, x))
        return features, features.then(as_steps(model.head, sample), self._decoder(run))
