import numpy as np
import pytest
from problems import blobs
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier

import acclimate
from acclimate import BPDA, CORAL, DiscriminatorWeights, InputError, NoAdaptation, Search
from acclimate.core.steps import IDENTITY, Constant, Rescale
from acclimate.estimator import settings
from acclimate.selection.criteria import CRITERIA, REGRESSION_CRITERIA
from acclimate.selection.trial import Trial
from acclimate.shallow.open_set import OpenSolution


@settings
class Slide(NoAdaptation):
    """Moves the target's first column down by a fixed amount, and can blind the model to that column."""

    by: float = 0.0
    blind: bool = False

    def _adapt(self, problem):
        scale = np.array([not self.blind, 1, 1, 1], dtype=float)
        source = Rescale(None, scale) if self.blind else IDENTITY
        return self._fit_mapped(problem, source, Rescale(np.array([self.by, 0, 0, 0]), scale))


def fit(model, offset=2.0, **arguments):
    X, y, X_target, y_target = blobs(offset=offset, **arguments)
    model.set_params(random_state=0).fit(X, y, X_target=X_target)
    return model, model.score(X_target, y_target)


@pytest.mark.parametrize("criterion", ["agreement", "infomax", "nuclear_norm", "cot"])
def test_a_criterion_that_can_see_a_moved_column_undoes_it(criterion):
    model, score = fit(Search(method=Slide(preprocess=None), grid={"by": [1.5, 2, 2.5]}, criterion=criterion))
    assert score > 0.85
    assert model.choice_.startswith("Slide")


@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_criterion_reports_its_scores_and_survives_saving(criterion, tmp_path):
    model, score = fit(Search(candidates=[CORAL(), DiscriminatorWeights()], criterion=criterion), offset=0)
    assert score > 0.88
    assert [each.name for each in model.candidates_] == ["NoAdaptation()", "CORAL()", "DiscriminatorWeights()"]
    assert np.isfinite([each.score for each in model.candidates_]).all()
    model.save(tmp_path / "model")
    loaded, rows = acclimate.load(tmp_path / "model"), blobs(1)[0]
    assert (loaded.candidates_, loaded.choice_, loaded.criterion_) == (model.candidates_, model.choice_, criterion)
    np.testing.assert_allclose(loaded.predict_proba(rows).sum(axis=1), 1)


@pytest.mark.parametrize("criterion", sorted(CRITERIA.keys() - {"iwa", "balancing"}))
def test_a_tie_goes_to_not_adapting(criterion):
    model, _ = fit(Search(candidates=[Slide()], criterion=criterion), rows=60)
    assert model.choice_ == "NoAdaptation()"
    assert "not adapted" in " ".join(model.notes_)


def test_reverse_validation_rejects_a_map_that_does_not_lead_back():
    model, _ = fit(Search(candidates=[Slide(by=1.5, preprocess=None)], criterion="reverse"), offset=0)
    assert model.candidates_[0].score > 0.85 > 0.7 > model.candidates_[1].score


def test_collapsed_and_useless_candidates_are_screened_out():
    model, _ = fit(Search(candidates=[Slide(by=50), Slide(blind=True)], criterion="snd"), offset=0)
    assert model.choice_ == "NoAdaptation()"
    assert [each.score for each in model.candidates_[1:]] == [None, None]
    assert "same for every target row" in model.candidates_[1].fault
    assert "skill" in model.candidates_[2].fault


@pytest.mark.parametrize("criterion", ["iwv", "dev", "iwa"])
def test_risk_criteria_find_the_weighted_fit_under_covariate_shift(criterion):
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(0, 1, (1500, 1)), rng.normal(1, 0.5, (1500, 1))
    y = 100 + X[:, 0] ** 2

    def error(model):
        return np.abs(model.fit(X, y, X_target=X_target).predict(X_target) - 100 - X_target[:, 0] ** 2).mean()

    search = Search(candidates=[DiscriminatorWeights(flattening=0.5)], criterion=criterion, random_state=0)
    assert error(search) < 0.9 * error(NoAdaptation())


def test_dev_and_bpda_see_what_the_base_estimator_sees():
    X, y, X_target, _ = blobs()
    problem = Search().prepare(X, y, X_target).problem
    features = Trial(Slide(by=2, preprocess=None), problem, np.arange(200) % 3).features()
    np.testing.assert_allclose(features.X_target[:, 0], X_target[:, 0] - 2)


def test_the_grid_defaults_to_the_methods_own_and_the_baseline_shares_its_estimator():
    model, _ = fit(Search(KNeighborsClassifier(7), method=CORAL()), rows=60)
    assert len(model.candidates_) == 1 + len(CORAL.facts.search["regularization"])
    assert all("n_neighbors=7" in each.name for each in model.candidates_)
    model, _ = fit(Search(candidates=[CORAL(Ridge())]), rows=60)
    assert model.task_ == "regression"
    assert model.candidates_[0].name == "NoAdaptation(estimator=Ridge())"


def test_the_winner_on_a_sample_is_refitted_to_all_rows():
    model, _ = fit(Search(candidates=[CORAL()], criterion="infomax", max_rows=50))
    rows = blobs(1)[2]
    np.testing.assert_allclose(model.predict_proba(rows), fit(CORAL())[0].predict_proba(rows))


def test_bpda_stops_before_predictions_jump_and_says_when_nothing_was_ruled_out():
    def bpda(**arguments):
        return fit(BPDA(method=Slide(preprocess=None), setting="by", values=[0.5, 1, 2], **arguments))[0]

    lenient, strict = bpda(bound=10), bpda(bound=0)
    assert (lenient.best_.by, lenient.all_passed_) == (2, True)
    assert "Every value passed" in " ".join(lenient.notes_)
    assert (strict.best_.by, strict.all_passed_) == (1, False)
    assert fit(BPDA(method=Slide(), setting="by", values=[0.3]), offset=0)[0].choice_ == "NoAdaptation()"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Search(criterion="oracle"), "criterion"),
        (Search(criterion="snd", task="regression"), REGRESSION_CRITERIA[0]),
        (Search(candidates=[]), "one or more"),
        (Search(candidates=[Ridge()]), "acclimate method"),
        (Search(candidates=[acclimate.MLLS()], task="regression"), "does not do regression"),
        (Search(candidates=[CORAL()], method=CORAL()), "not both"),
        (Search(grid={"rounds": [1]}), "needs the method"),
        (Search(method=CORAL(), grid={"rounds": [1]}), "rounds"),
        (BPDA(method=CORAL()), "weakest"),
        (BPDA(method=CORAL(), setting="rounds", values=[1]), "rounds"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(InputError, match=message):
        fit(model, rows=40)


def test_it_says_that_it_never_answers_unknown():
    class Open(acclimate.CORAL):
        def _adapt(self, problem):
            return OpenSolution(**vars(super()._adapt(problem)), unknown=Constant(np.zeros(1)))

    X, y, X_target, _ = blobs()
    search = acclimate.Search(candidates=[Open()], criterion="infomax", random_state=0).fit(X, y, X_target=X_target)
    assert "known classes only" in search.notes_[-1]
