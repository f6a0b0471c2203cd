"""Comparing methods from Python: the scores, the protocols, and what is reused."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.preprocessing import FunctionTransformer

import acclimate
from acclimate import CORAL, InputError, NoAdaptation
from acclimate.bench import benchmark
from acclimate.bench.attempt import Attempt
from acclimate.bench.journal import Journal
from acclimate.bench.metrics import all_scores
from acclimate.core.progress import listening
from acclimate.datasets import DomainRows, DomainSet

ONE = [("north", "south")]


@pytest.fixture
def attempts(monkeypatch):
    """Everything that is handed to a fit."""
    seen, run = [], Attempt.run
    monkeypatch.setattr(Attempt, "run", lambda attempt: seen.append(attempt) or run(attempt))
    return seen


def test_scores_and_their_spread_are_those_of_fits_by_hand(domains):
    weak = acclimate.SA(LogisticRegression(solver="saga", max_iter=1, C=1e3), n_components=2)
    with pytest.warns(UserWarning):
        results = benchmark(domains, {"weak": weak}, seeds=[3, 4, 5])
        (X, y), (X_target, truth) = domains["north"], domains["west"]
        own, plain = (
            np.array(
                [m.set_params(random_state=s).fit(X, y, X_target=X_target).score(X_target, truth) for s in (3, 4, 5)]
            )
            for m in (weak, weak.unadapted())
        )
    table = results.summary.query("method == 'weak'")
    row = table.query("source == 'north' and target == 'west'").squeeze()
    assert (row["mean"], row["sd"], row["gain"]) == pytest.approx((own.mean(), own.std(ddof=1), (own - plain).mean()))
    assert own.std() > 0
    by_seed = results.runs.query("method == 'weak'").groupby("seed")["score"].mean()
    assert (len(table), *table.iloc[-1][["mean", "sd"]]) == pytest.approx((7, by_seed.mean(), by_seed.std()))


def test_each_method_has_its_own_baseline_and_a_shared_one_runs_once(domains, attempts):
    firm = LogisticRegression(C=0.01)
    results = benchmark(domains, ["CORAL", "NoAdaptation", "sa", CORAL(firm), "auto", "CORAL"], seeds=1, pairs=ONE)
    rows = results.summary.dropna(subset="target").set_index("method")
    assert rows["baseline"].dropna().to_dict() == {
        "CORAL": "NoAdaptation",
        "SA": "NoAdaptation",
        "CORAL(estimator=LogisticRegression(C=0.01))": "NoAdaptation(estimator=LogisticRegression(C=0.01))",
        "auto": "auto, unadapted",
    }
    assert (len(rows), len(attempts)) == (7, 6)
    (X, y), (X_target, truth) = domains["north"], domains["south"]
    model = acclimate.AutoClassifier(random_state=0).fit(X, y, X_target=X_target)
    assert rows["mean"]["auto"] == model.score(X_target, truth)
    assert rows["mean"]["auto, unadapted"] == np.mean(model.predict_unadapted(X_target) == truth)
    assert rows["gain"]["CORAL"] > 0.2


def test_methods_for_several_sources_leave_one_domain_out(domains, attempts):
    runs = benchmark(domains, ["DistributionWeighted", "LeaveOneDomainOut"], seeds=1).runs
    assert runs["error"].isna().all()
    assert set(zip(runs["source"], runs["target"], strict=True)) == {
        ("south + west", "north"),
        ("north + west", "south"),
        ("north + south", "west"),
    }
    sees_target = {(type(each.model).__name__, "X_target" in each.arguments) for each in attempts}
    assert sees_target == {
        *{("DistributionWeighted", True), ("NoAdaptation", True)},
        *{("LeaveOneDomainOut", False), ("NoAdaptation", False)},
    }
    assert all(len(set(each.arguments["domains"])) == 2 for each in attempts)


def test_target_labels_change_the_score_and_nothing_else(domains, attempts):
    X, y = domains["south"]
    scores = [
        benchmark({**domains, "south": (X, labels)}, "CORAL", seeds=1, pairs=ONE, max_rows=50).runs["score"].tolist()
        for labels in (y, 1 - y)
    ]
    assert np.add(*scores) == pytest.approx([1, 1])
    np.testing.assert_equal(vars(attempts[1]) | {"model": None}, vars(attempts[3]) | {"model": None})


def test_rows_whose_labels_are_given_are_not_scored(domains, attempts):
    results = benchmark(domains, "FeatureAugmentation", seeds=2, pairs=ONE, target_labels=4)
    X, y = domains["south"]
    for attempt, score in zip(attempts, results.runs["score"], strict=True):
        given = pd.notna(labels := attempt.arguments["y_target"])
        assert sorted(labels[given]) == sorted(y[given]) == [0] * 4 + [1] * 4
        assert attempt.model.fit(**attempt.arguments).score(X[~given], y[~given]) == score


def test_a_train_part_is_adapted_to_and_a_test_part_is_scored(domains, attempts):
    train = np.arange(60) < 40
    parts = {name: DomainRows(X, y, train, ~train) for name, (X, y) in domains.items()}
    benchmark(DomainSet(domains=parts, pairs=ONE), "CORAL", seeds=1)
    (X, _), (X_target, _), attempt = domains["north"], domains["south"], attempts[-1]
    np.testing.assert_equal(
        [attempt.arguments["X"], attempt.arguments["X_target"], attempt.X_test], [X[:40], X_target[:40], X_target[40:]]
    )


def test_an_interrupted_or_extended_run_redoes_nothing(domains, tmp_path, attempts):
    def interrupt(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="The finished runs are kept"), listening(interrupt):
        benchmark(domains, "CORAL", seeds=2, pairs=[("north", None)], out=tmp_path)
    with (tmp_path / "runs.jsonl").open("a") as file:
        file.write('{"key": "cut sh')
    resumed = benchmark(domains, "CORAL", seeds=2, pairs=[("north", None)], out=tmp_path)
    assert (resumed.reused, resumed.fitted, len(attempts)) == (3, 5, 8)
    extended = benchmark(domains, ["CORAL", "SA"], seeds=3, pairs=[("north", None)], out=tmp_path, metric="macro-f1")
    assert (extended.reused, len(attempts)) == (8, 18)
    fresh = benchmark(domains, ["CORAL", "SA"], seeds=3, pairs=[("north", None)], metric="macro-f1")
    pd.testing.assert_frame_equal(extended.summary, fresh.summary)


def test_nothing_is_reused_for_other_data_or_settings(domains, tmp_path):
    def fitted(data=domains, method="NoAdaptation", **options):
        return benchmark(data, [method], seeds=1, pairs=ONE, out=tmp_path, **options).fitted

    X, y = domains["south"]
    nudged, relabelled = X.copy(), y.copy()
    nudged[-1, -1], relabelled[-1] = np.nextafter(X[-1, -1], 9), 0
    assert fitted() == 1
    assert fitted({**domains, "south": (np.asfortranarray(X), list(y)), "west": (nudged, y)}) == 0
    for rows in ((nudged, y), (X, relabelled)):
        assert fitted({**domains, "south": rows}) == fitted({**domains, "north": rows}) == 1
    for options in ({"max_rows": 59}, {"target_labels": 1}, {"protocol": "generalisation"}, {"task": "regression"}):
        assert (fitted(**options), fitted(**options)) == (1, 0)
    # The last two differ only in their code.
    for method in (
        NoAdaptation(LogisticRegression(C=2)),
        NoAdaptation(preprocess=FunctionTransformer(lambda X: X + 1)),
        NoAdaptation(preprocess=FunctionTransformer(lambda X: X + 2)),
    ):
        assert (fitted(method=method), fitted(method=method)) == (1, 0)


class Fragile(LogisticRegression):
    is_broken = True

    def fit(self, X, y, sample_weight=None):
        if self.is_broken and X[:, 0].mean() < 0:
            raise ZeroDivisionError("no luck")
        return super().fit(X, y, sample_weight)


def test_a_failure_is_recorded_leaves_no_mean_and_can_be_retried(domains, tmp_path, monkeypatch):
    def compared(**options):
        methods = {"fragile": NoAdaptation(Fragile()), "few": "TrAdaBoost"}
        return benchmark(domains, methods, seeds=1, pairs=[("north", None)], out=tmp_path, **options)

    results = compared()
    assert results.failures == [
        "fragile failed in 1 run: ZeroDivisionError: no luck",
        "few failed in 2 runs: TrAdaBoost needs some labelled target rows (--target-labels).",
    ]
    assert results.summary.query("method == 'fragile'")["mean"].isna().tolist() == [True, False, True]
    monkeypatch.setattr(Fragile, "is_broken", False)
    assert (compared().fitted, compared(retry_failed=True).fitted, len(compared().failures)) == (0, 3, 1)
    assert json.loads((tmp_path / "results.json").read_text()) == compared().data()


def test_regression_gains_by_a_smaller_error_and_sparse_rows_stay_sparse(domains, attempts):
    amounts = {name: (X, X[:, 0] - X[:, 0].mean()) for name, (X, _) in domains.items()}
    summary = benchmark(amounts, "DomainScaling", seeds=1, pairs=ONE).summary
    assert summary["gain"].iloc[-1] == pytest.approx(summary["mean"].iloc[0] - summary["mean"].iloc[-1])
    assert (summary["metric"][0], summary["gain"].iloc[-1] > 2) == ("mae", True)
    thin = {name: (sparse.csr_matrix(X), y) for name, (X, y) in domains.items()}
    assert benchmark(thin, "NoAdaptation", seeds=1, protocol="several-sources").runs["error"].isna().all()
    assert sparse.issparse(attempts[-1].arguments["X"])


def test_a_class_that_the_source_lacks_is_right_only_as_unknown(domains):
    class Wary(NoAdaptation):
        unknown = "new"

        def predict(self, X, **options):
            return np.where(X[:, 1] > 15, "new", super().predict(X).astype(object))

    X, y = domains["north"]
    results = benchmark(
        {"north": (X, y), "south": (np.vstack([X, X + 30]), [*y, *[2] * 60])}, Wary(), seeds=1, pairs=ONE
    )
    plain, wary = results.runs["score"]
    assert wary == pytest.approx(plain + 0.5)
    assert results.notes == ["'south' has classes that are not in 'north': '2'."]


def test_a_network_is_known_by_its_weights_and_has_a_deep_baseline(domains, tmp_path):
    torch = pytest.importorskip("torch")

    def compared(seed):
        torch.manual_seed(seed)
        dann = acclimate.deep.DANN(network=torch.nn.Linear(3, 4), epochs=1)
        return benchmark(domains, dann, seeds=1, pairs=ONE, out=tmp_path)

    assert [name[:5] for name in compared(0).runs.dropna(subset="score")["method"]] == ["Sourc", "DANN("]
    assert (compared(0).fitted, compared(1).fitted) == (0, 2)


@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    truth, predicted, groups = rng.integers(0, 4, 200), rng.integers(1, 6, 200), rng.integers(-1, 9, (200, 1))
    scores = all_scores("classification", truth, predicted, groups)
    by_group = [np.mean((truth == predicted)[groups[:, 0] == number]) for number in range(9)]
    with pytest.warns(UserWarning, match="classes not in y_true"):
        assert scores["class-mean"] == pytest.approx(balanced_accuracy_score(truth, predicted))
    assert scores["macro-f1"] == pytest.approx(f1_score(truth, predicted, labels=range(4), average="macro"))
    assert (scores["worst-group"], scores["tenth-percentile"]) == pytest.approx(np.percentile(by_group, [0, 10]))
    doubled = np.r_[np.arange(200), np.flatnonzero(truth == 2)]
    again = all_scores("classification", truth[doubled], predicted[doubled], None)
    assert again["class-mean"] == pytest.approx(scores["class-mean"])


def test_a_journal_sees_what_another_adds(tmp_path):
    one, other = Journal(tmp_path / "runs"), Journal(tmp_path / "runs")
    assert other.get(("a", 1)) is None
    one.add(("a", 1), {"score": (1, 2)})
    assert other.get(["a", 1])["score"] == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": []}, "one or more"),
        ({"methods": [LogisticRegression()]}, r"NoAdaptation\(estimator\)"),
        ({"methods": CORAL(regularization=-1)}, "regularization"),
        ({"methods": acclimate.AutoRegressor()}, "regression only"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": 500_000}, "the limit is"),
        ({"pairs": [("north", "east")]}, "no domain 'east'"),
        ({"pairs": [("north", "NORTH")]}, "its own target"),
        ({"pairs": ("north", "south")}, "A pair is"),
        ({"metric": "worst-group"}, "metric must be"),
        ({"encoder": "ngrams", "label": "ill"}, "already read"),
    ],
)
def test_a_slip_is_refused_before_any_fit(domains, options, message, attempts):
    with pytest.raises(InputError, match=message):
        benchmark(domains, **options)
    assert not attempts


def test_labels_that_are_spelled_differently_are_refused(domains):
    rows = DomainRows(*domains["north"])
    with pytest.raises(InputError, match="no class in common"):
        benchmark({"a": rows, "b": replace(rows, y=rows.y.astype(str))})


def test_a_failure_is_told_once_and_by_its_cause(domains):
    hidden = benchmark(domains, "CORAL", seeds=1, pairs=ONE, protocol="generalisation")
    assert hidden.failures == [
        "CORAL failed in 1 run: It needs the target's rows, which the generalisation protocol hides."
    ]
    one_class = {name: (X, np.zeros_like(y)) for name, (X, y) in domains.items()}
    assert [each.split(":")[0] for each in benchmark(one_class, seeds=1, pairs=ONE).failures] == [
        "auto failed in 1 run"
    ]
