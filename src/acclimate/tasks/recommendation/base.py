"""What the recommenders share: all but the way in which each draws on the source."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from acclimate.core.checks import check_choice, check_number
from acclimate.core.errors import InputError
from acclimate.core.progress import announce
from acclimate.core.types import Array
from acclimate.estimator import settings
from acclimate.tasks.base import State, TaskEstimator
from acclimate.tasks.recommendation.factors import Choice, Factoriser, Factors
from acclimate.tasks.recommendation.files import RatingFiles
from acclimate.tasks.recommendation.metrics import rating_metrics
from acclimate.tasks.recommendation.model import Model, state_of
from acclimate.tasks.recommendation.ratings import ITEMS, NAMES, SIDES, USERS, Domains, Ratings, exact, pair_frame
from acclimate.tasks.recommendation.source import Source
from acclimate.tasks.recommendation.validation import ENOUGH_TO_REFUSE, Fit, Validation, cold_shares_to_serve

SHARED = {"both": SIDES, "users": (USERS,), "items": (ITEMS,)}
MOST_FACTORS = 256


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """A method's way to fit the target's ratings, at unit spread, with the source's help."""

    fit: Fit
    starts: Sequence[Choice]
    #: The numbers of the choice that validation moves, in order, and the ratio of a step.
    ratios: Mapping[str, float]


@settings
class Recommender(TaskEstimator):
    """Predicts mean + user's bias + item's bias + user's vector . item's vector, within the range of the ratings.

    `X` holds a user and an item a row, and `y` their ratings. The target's ratings in `y_target` are learned from, and
    its rows without one tell validation how many of the pairs to predict have a new user or item.

    Settings: `factors` (0 for biases alone); `penalty` on the vectors and the amount of `transfer`, each chosen on
    validation ratings if None; which ids are `shared` ("users", "items", "both", or "auto" to validate those that
    overlap); the most `sweeps` of a fit; `k`, the length of a list. `strength` multiplies the transfer, and at 0 the
    model is a factorisation of the target alone. That is also the model when transfer does not clearly win validation.
    """

    files = RatingFiles()
    metric = "rmse"
    metric_is_error = True
    extra = None
    takes_intervals: ClassVar[bool] = False

    factors: int = 10
    penalty: float | None = None
    transfer: float | None = None
    shared: str = "auto"
    sweeps: int = 30
    k: int = 10

    def _transfer(self, source: Source, alone: Choice, scale: tuple[float, float]) -> Transfer:
        """`alone` suits a factorisation of the target alone, and `scale` is the target's mean and spread."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("factors", self.factors, low=0, high=MOST_FACTORS, whole=True)
        check_number("sweeps", self.sweeps, low=1, whole=True)
        check_number("k", self.k, low=1, whole=True)
        check_choice("shared", self.shared, ("auto", *SHARED))
        if self.penalty is not None:
            check_number("penalty", self.penalty, low=0, high=1e30, above=True)
        if self.transfer is not None:
            check_number("transfer", self.transfer, low=0, high=1e30)

    def _fit(self, X: Any, y: Any, X_target: Any, y_target: Any, seed: int) -> State:
        domains = Domains.of(X, y, X_target, y_target)
        self.notes_ += domains.notes
        if not domains.source.are_exact and not self.takes_intervals:
            raise InputError(f"The source holds intervals, and {type(self).__name__} needs exact ratings. Use TIF.")
        learned, named = domains.target, domains.named
        if not len(learned):
            if not domains.source.are_exact:
                raise InputError("Intervals only bound the ratings, so the target needs some exact ones too.")
            self.note("The target has no ratings, so nothing was adapted: this is a factorisation of the source.")
            learned = domains.source
            named = (named[USERS], named[ITEMS] or learned.shape[ITEMS])
        if not np.ptp(learned.low):
            self.note(f"Every rating is {learned.low[0]:g}, so every prediction is too, and the lists mean nothing.")
        factors, chosen = self._factorise(domains, learned, seed)
        self.history_["objective"] = np.array(factors.history) / len(learned)
        #: The rated pairs. They are training rows, so no model file holds them.
        self.rated_ = pd.DataFrame(
            {
                name: pd.Categorical.from_codes(codes, pd.Index(ids, dtype=object))
                for name, codes, ids in zip(NAMES, learned.pairs, domains.ids, strict=True)
            }
        )
        items = pair_frame(X_target if domains.named[ITEMS] else X, "X")["item"]
        return state_of(factors, learned, domains.ids, named) | {
            "whole_items": items.dtype.kind == "i",
            "chosen": {
                "user_penalty": chosen.user_penalty,
                "item_penalty": chosen.item_penalty,
                "penalty": chosen.penalty,
                "transfer": chosen.transfer,
                "shared": _name_of(chosen.sides),
            },
        }

    def _factorise(self, domains: Domains, learned: Ratings, seed: int) -> tuple[Factors, Choice]:
        factoriser = Factoriser(factors=self.factors, sweeps=self.sweeps, seed=seed)
        ratings = learned.standardised(*learned.scale())
        carved = partial(Validation.carved, ratings, seed, cold_shares_to_serve(ratings, domains.asked, domains.source))
        if not (validation := carved()).folds:
            self.note("There are too few ratings to validate on, so the usual settings were taken on trust.")
        alone, before = validation.penalties(factoriser, self.penalty, "target")
        if not (len(domains.target) and self.strength and self.transfer != 0):
            return factoriser(ratings, alone), alone
        source = Source(ratings=self._unrated_in_target(domains), named=domains.named, factoriser=factoriser)
        if not (options := self._options(source)):
            return factoriser(ratings, alone), alone

        transfer = self._transfer(source, alone, learned.scale())
        chosen, after = self._best(transfer, options, validation)
        helps = self.transfer is not None or not validation.folds or validation.shows_gain(before, after)
        if not helps:
            # A few heavy users can hide a real gain in one fold.
            wider = carved(ENOUGH_TO_REFUSE)
            rest = Validation(wider.folds[len(validation.folds) :])
            before = np.append(before, rest.errors(factoriser, alone))
            after = np.append(after, rest.errors(transfer.fit, chosen))
            helps = wider.shows_gain(before, after)
        if validation.folds:
            self.note(_verdict(chosen.sides if helps else (), before, after, learned.scale()[1]))
        announce("Fitting all the ratings")
        chosen = replace(chosen, transfer=self.strength * chosen.transfer)
        return (transfer.fit(ratings, chosen), chosen) if helps else (factoriser(ratings, alone), alone)

    def _unrated_in_target(self, domains: Domains) -> Ratings:
        """A source's word on a pair that the target rates would leak into validation."""
        known = np.isin(domains.source.keys, domains.target.keys, assume_unique=True, kind="sort")
        if known.any():
            self.note(f"The source's ratings of pairs that the target rates too ({known.sum():,}) were left out.")
        return domains.source.take(~known)

    def _options(self, source: Source) -> list[tuple[int, ...]]:
        """The sides on which equal ids may mean the same in both domains."""
        overlap = {side for side in SIDES if (source.ratings.pairs[side] < source.named[side]).any()}
        if self.shared == "auto":
            options = [sides for sides in SHARED.values() if overlap.issuperset(sides)]
        else:
            options = [sides] if (sides := tuple(sorted(overlap & set(SHARED[self.shared])))) else []
        if not options:
            which = self.shared if self.shared in ("users", "items") else "users or items"
            self.note(
                f"The source has none of the target's {which}, so it was not used. Ids match as text: 07 is not 7."
            )
        return options

    def _best(self, transfer: Transfer, options: list[tuple[int, ...]], validation: Validation) -> tuple[Choice, Array]:
        fixed = {name: value for name in ("penalty", "transfer") if (value := getattr(self, name)) is not None}
        starts = [replace(start, sides=sides, **fixed) for sides in options for start in transfer.starts]
        ratios = {name: ratio for name, ratio in transfer.ratios.items() if name not in fixed}
        return validation.best(transfer.fit, starts, ratios, "Choosing how much to transfer")

    def _build(self, state: State) -> Model:
        return Model.of(state)

    @property
    def chosen_(self) -> dict[str, Any]:
        """The penalties, the transfer and the shared side that the fit ended with."""
        return dict(self.state_["chosen"])

    def predict(self, X: Any) -> Array:
        """A rating a pair. An unknown user gets the item's usual rating, and an unknown item the user's."""
        return self.built.predict(pair_frame(X, "X"))

    def recommend(self, users: Any, k: int | None = None, *, rated: Any = None) -> pd.DataFrame:
        """Each user's `k` best items of the target, in the columns `user`, `rank`, `item` and `prediction`.

        The pairs in `rated` are left out, and so are those that `fit` saw rated. A model file does not keep the latter.
        """
        check_number("k", k := self.k if k is None else k, low=1, whole=True)
        model = self.built
        known = [self.rated_] if hasattr(self, "rated_") else []
        if rated is not None:
            known.append(pair_frame(rated, "rated"))
        elif not known:
            warnings.warn(
                "A model file does not say who rated what. Pass those pairs as rated=, or rated=[] to leave none out.",
                stacklevel=2,
            )
        if getattr(users, "ndim", 1) > 1:
            raise InputError("users must be a list of ids, not a table. Pass its column of users.")
        lists = model.lists(pd.Series([users] if np.isscalar(users) else list(users)), k, known)
        return lists.astype({"item": np.int64}) if self.state_["whole_items"] else lists

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        return rating_metrics(pair_frame(X, "X"), exact(y, "y"), np.asarray(predictions))


def _name_of(sides: tuple[int, ...]) -> str | None:
    return next((name for name, own in SHARED.items() if own == sides), None)


def _verdict(sides: tuple[int, ...], before: Array, after: Array, spread: float) -> str:
    through = " and ".join(f"{list(NAMES)[side]}s" for side in sides)
    outcome = f"was used through its {through}" if sides else "showed no clear gain, so it was not used"
    without, using = (spread * np.sqrt(errors.mean()) for errors in (before, after))
    return (
        f"The source {outcome}: RMSE on {len(after):,} validation ratings was {using:.3f} with it "
        f"and {without:.3f} without."
    )
