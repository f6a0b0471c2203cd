"""Adapting to a stream, a batch at a time."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from acclimate.core.checks import check_number, check_rows, check_seed, take_rows
from acclimate.core.errors import InputError
from acclimate.core.facts import Facts
from acclimate.core.labels import known_labels
from acclimate.core.parallel import single_threaded_products
from acclimate.core.problem import Problem, Solution, stack_rows
from acclimate.core.records import record
from acclimate.core.steps import IDENTITY, Blend, Mixture, Step
from acclimate.core.types import Array, Matrix
from acclimate.encode.columns import MIN_GROUP
from acclimate.estimator import Prepared, settings
from acclimate.io.saved import Unsaved
from acclimate.shallow.base import Adapter
from acclimate.shallow.drift import REFERENCE_ROWS, RunningMoments, errors_rose, profile, rows_drifted
from acclimate.shallow.labelled_rows import as_outputs
from acclimate.shallow.method import MIN_TARGET_ROWS, NOT_ADAPTED
from acclimate.shallow.tracking import BATCH_ROWS, ClassMap, Survey, by_resemblance, periods_of

Alarm = Literal["rows", "errors"]
#: The largest log odds for the clusters, or for the source's model. Either can win the weight back from there.
MOST_LEAD = 4.0
#: A row is taken to be of the present domain unless an earlier one makes it this many times as likely.
PRESENT_ODDS = 100.0
#: Within a domain, the clusters' places count as this many rows against a batch's.
REMEMBERED_ROWS = 150
SOURCE_DOMAIN = "domain 1"


@record("stream_domain")
class StreamDomain:
    """A stretch of the stream between two alarms."""

    name: str
    profile: RunningMoments
    classes: ClassMap
    #: The log odds by which `classes` is preferred to the source's model.
    lead: float
    #: The share of its labelled rows that were predicted wrongly, and their number.
    error: float
    checked: float

    @property
    def source_weight(self) -> float:
        return float(np.interp(self.lead, (-MOST_LEAD, MOST_LEAD), (1, 0)))


@record("stream")
class Stream:
    """All that is kept of a stream. Its size has a bound."""

    #: From the encoded rows to the source model's probabilities, and to the columns in which classes are followed.
    head: Step
    view: Step
    #: How far the source's classes form clusters, from 0 to 1.
    clustered: float
    #: The source's clusters' shares.
    shares: Array
    #: The present one is last.
    domains: tuple[StreamDomain, ...]
    #: The domains met so far, and the batches.
    met: int = 1
    batches: int = 0

    def steps(self) -> dict[str, Step]:
        return {domain.name: self._step(domain) for domain in self.domains}

    def step(self) -> Step:
        if len(steps := tuple(self.steps().values())) == 1:
            return steps[0]
        prior = np.append(np.ones(len(steps) - 1), PRESENT_ODDS)
        return Mixture(self.view.then(by_resemblance([domain.classes for domain in self.domains], prior)), steps)

    def _step(self, domain: StreamDomain) -> Step:
        weight, own = domain.source_weight, self.view.then(domain.classes.step)
        return self.head if weight == 1 else Blend((self.head, own), np.array([weight, 1 - weight])) if weight else own

    def after(self, X: Matrix, labelled: Array, y: Array, memory: int) -> tuple["Stream", Alarm | None]:
        """The stream once it has learned from a batch of encoded rows, and the alarm that the batch raised."""
        rows = self.view(X).astype(np.float64)
        seen, (*earlier, present) = profile(rows), self.domains
        alarm: Alarm | None = None
        if rows_drifted(present.profile, seen):
            alarm, earlier = "rows", [*earlier, present]
            known = [domain for domain in earlier if not rows_drifted(domain.profile, seen)]
            if known and _is_back(known[-1], present, rows):
                present, earlier = known[-1], [domain for domain in earlier if domain is not known[-1]]
            else:
                present = self._next(present, seen)
        is_new = present.profile is seen
        if len(y) and not is_new:
            wrong = int((self._step(present)(X[labelled]).argmax(axis=1) != y).sum())
            if errors_rose(wrong, len(y), present.error):
                alarm, earlier, is_new = "errors", [*earlier, present], True
                present = replace(self._next(present, seen), lead=MOST_LEAD)
            else:
                present = self._judged(present, X[labelled], rows[labelled], y, wrong)

        # The source's own clusters are better left as its labels placed them, and overlapping ones cannot be followed.
        used = np.arange(len(rows)) if self.clustered and present.name != SOURCE_DOMAIN else labelled
        if len(used) >= MIN_GROUP:
            remembered = 0 if is_new else min(present.profile.rows, REMEMBERED_ROWS) * len(used) / len(rows)
            classes = present.classes.followed(rows[used], np.searchsorted(used, labelled), y, self.shares, remembered)
            present = replace(present, classes=classes)
        if not is_new and present.name != SOURCE_DOMAIN:
            present = replace(present, profile=present.profile.joined(seen))
        domains = (*_at_most(earlier, memory - 1), present)
        return replace(self, domains=domains, met=self.met + is_new, batches=self.batches + 1), alarm

    def _next(self, last: StreamDomain, seen: RunningMoments) -> StreamDomain:
        """A new domain starts where the last one ended. Its error is unknown, so its first labels raise no alarm."""
        lead = max(last.lead, MOST_LEAD * (2 * self.clustered - 1))
        return StreamDomain(f"domain {self.met + 1}", seen, last.classes, lead, 1.0, 0.0)

    def _judged(self, domain: StreamDomain, X: Matrix, rows: Array, y: Array, wrong: int) -> StreamDomain:
        """Move the weight to whichever model had the lower squared error on labels that neither had seen."""
        truth = as_outputs(y, domain.classes.membership.shape[1])
        gain = ((self.head(X) - truth) ** 2 - (domain.classes.step(rows) - truth) ** 2).sum() / 4
        checked = min(domain.checked, REFERENCE_ROWS) + len(y)
        error = domain.error + (wrong - domain.error * len(y)) / checked
        return replace(
            domain, lead=float(np.clip(domain.lead + gain, -MOST_LEAD, MOST_LEAD)), error=error, checked=checked
        )


def _is_back(earlier: StreamDomain, present: StreamDomain, rows: Array) -> bool:
    """Whether an earlier domain's classes fit the rows best. If they swap the present answers, it must be by far."""
    own, other = (domain.classes.step(rows).argmax(axis=1) for domain in (present, earlier))
    return earlier.classes.likelihood(rows) - present.classes.likelihood(rows) >= float(np.mean(own == other) < 0.5)


def _at_most(domains: list[StreamDomain], count: int) -> list[StreamDomain]:
    """Of the two domains that are most alike, the one last seen stands for both."""
    while len(domains) > count:
        centres = np.array([domain.classes.centres.ravel() for domain in domains])
        gaps = np.linalg.norm(centres[:, None] - centres, axis=2) + np.tril(np.full((len(domains),) * 2, np.inf))
        domains.pop(int(gaps.min(axis=1).argmin()))
    return domains


@settings
class OnlineAdapter(Adapter):
    """Follow a stream with `partial_fit`, in constant time and memory a batch, and raise an alarm when it drifts.

    Each class is a few Gaussian clusters in the source's principal components. A batch whose rows differ from the
    present domain's, or whose labels show that the errors rose, starts a new domain, or returns to a remembered one.
    The clusters then move onto the batch by expectation-maximisation. Labels, where they arrive, pin their rows'
    classes and shift the weight between the clusters and the source's model by their squared errors, as in OTL.
    Earlier domains keep their own clusters, and a row that clearly belongs to one is answered by it.

    It assumes that classes form clusters and move less between batches than they lie apart. A larger jump can swap
    classes for good, which only labels mend. Where the source's classes overlap, only labels move anything. A batch
    costs one neighbour search among at most 1,500 of its rows. No row is kept, but for those of a batch too small to
    use, which wait in memory for the next and are never saved.

    memory
        The most domains remembered. Past it, one of the two most alike is dropped.
    batch_rows
        Smaller batches wait until they add up to this many rows.

    `drift_` is the last batch's alarm: "rows", "errors" or None. `domain_` names the present domain and `domains_` all
    that are remembered, any of which `predict` takes as its `domain`. `source_weight_` is the source model's share.
    """

    facts = Facts(
        summary="Follows a stream batch by batch, raises drift alarms and remembers earlier domains",
        paper="Our own design, after Zhao and Hoi, ICML 2010, and Gama, Medas, Castillo and Rodrigues, SBIA 2004",
        shift="conditional",
        setting="stream",
        tasks=("classification",),
        handles_sparse=True,
    )
    saved_attributes = ("stream_", "drift_")

    memory: int = 16
    batch_rows: int = 30

    def _check_settings(self) -> None:
        check_number("memory", self.memory, low=1, whole=True)
        check_number("batch_rows", self.batch_rows, low=MIN_TARGET_ROWS, whole=True)

    def _solve_prepared(self, prepared: Prepared) -> Solution:
        if prepared.targets:
            self.note("The targets were taken as one stream. To keep them apart, give each to partial_fit.")
        return self.solve(prepared.problem)

    def solve(self, problem: Problem) -> Solution:
        """A target is the stream's first batch, or with an index, its first few."""
        self._check_settings()
        source = problem.without_labels().with_target_rows(np.zeros(0, dtype=np.intp))
        scale = self._fit_preprocessing(source, source.X, weight=source.weight)
        head = scale.then(self._fit_head(source.mapped(scale)).target)
        own = IDENTITY if self.preprocess == "standardize" else scale  # The survey standardises in its own way.
        self.drift_: Alarm | None = None
        if (survey := Survey.of(source.mapped(own))) is None:
            self.note(f"No class has {2 * MIN_GROUP} source rows{NOT_ADAPTED}")
            return Solution(head)
        view, held = own.then(survey.view), source.sampled(REFERENCE_ROWS, 0)
        first = StreamDomain(
            SOURCE_DOMAIN, profile(view(held.X)), survey.classes, -MOST_LEAD, 1 - survey.score, len(held.y)
        )
        self.stream_ = Stream(head, view, survey.is_clustered, survey.classes.shares, (first,))
        if unfollowed := int((~survey.classes.membership.any(axis=0)).sum()):
            self.note(
                f"{unfollowed} of the classes have under {MIN_GROUP} source rows, too few to follow: "
                "they may never be predicted."
            )
        if not survey.is_clustered:
            self.note("The source's classes overlap, so drift is reported, but only labels will move the model.")
        if (rows := problem.X_target.shape[0]) >= MIN_TARGET_ROWS:
            for batch in periods_of(
                np.zeros(rows) if problem.target_index is None else problem.target_index, problem.n_classes
            ):
                part = problem.for_target(batch)
                self._learn(part.X_target, part.labelled, part.y_labelled)
        elif rows:
            self._warn_not_adapted(f"The target has under {MIN_TARGET_ROWS} rows")
        return Solution(self.stream_.step(), head)

    def _adopt(self, prepared: Prepared, solution: Solution) -> None:
        super()._adopt(prepared, solution)
        self._waiting: list[tuple[Matrix, Array]] = []
        if hasattr(self, "stream_"):
            self.target_steps_ = self.stream_.steps()

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Learn from the next batch. `y` holds whatever labels came with it, with None or NaN for the rest.

        A first batch, before any `fit`, is the source. It must hold all the `classes`, if those are given.
        """
        if not self.__sklearn_is_fitted__():
            self.fit(X, y)
            X = None
        if classes is not None and (lacking := set(np.asarray(classes).tolist()) - set(self.classes_.tolist())):
            raise InputError(f"The source has no rows of the class {sorted(lacking)[0]!r}.")
        if X is None:
            return self
        self._check_settings()
        X, predictor = check_rows(X, "X"), self.predictor_
        labelled, labels = known_labels([None] * X.shape[0] if y is None else y, X.shape[0], "y")
        numbers = np.full(X.shape[0], -1)
        numbers[labelled] = predictor.classes.known_numbers(labels)  # type: ignore[union-attr]
        kept = self._sampled(numbers >= 0)
        encoded = predictor.encoder(take_rows(X, kept)).astype(np.float64)
        readable = np.flatnonzero(~predictor.encoder.unreadable(encoded))
        if not hasattr(self, "stream_"):
            raise InputError(f"No class had {2 * MIN_GROUP} source rows, so this model cannot follow a stream.")
        self._waiting = [*getattr(self, "_waiting", []), (encoded[readable], numbers[kept][readable])]
        self.drift_, numbers = None, np.concatenate([own for _, own in self._waiting])
        if len(numbers) >= self.batch_rows:
            rows, self._waiting = stack_rows(*(own for own, _ in self._waiting)), []
            self._learn(rows, np.flatnonzero(numbers >= 0), numbers[numbers >= 0])
            self.target_steps_, self.predictor_ = self.stream_.steps(), replace(predictor, step=self.stream_.step())
        return self

    def adapt(self, X_target: Any, *, y_target: Any = None) -> Self:
        """`partial_fit`, under the name that every model that adapts without its source has."""
        check_is_fitted(self)
        return self.partial_fit(X_target, y_target)

    def _sampled(self, is_labelled: Array) -> Array:
        """At most BATCH_ROWS positions, labelled ones first."""
        rng = np.random.default_rng(check_seed(None if isinstance(self.random_state, Unsaved) else self.random_state))
        return np.sort(np.lexsort((rng.random(len(is_labelled)), ~is_labelled))[:BATCH_ROWS])

    def _learn(self, X: Matrix, labelled: Array, y: Array) -> None:
        numbers = np.full(X.shape[0], -1)
        numbers[labelled] = y
        kept = self._sampled(numbers >= 0)
        labelled = np.flatnonzero(numbers[kept] >= 0)
        with single_threaded_products():
            self.stream_, self.drift_ = self.stream_.after(X[kept], labelled, numbers[kept][labelled], self.memory)

    @property
    def domain_(self) -> str:
        return self.stream_.domains[-1].name

    @property
    def domains_(self) -> tuple[str, ...]:
        return tuple(domain.name for domain in self.stream_.domains)

    @property
    def source_weight_(self) -> float:
        return self.stream_.domains[-1].source_weight
