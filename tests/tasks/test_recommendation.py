import json
import tracemalloc
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rating_problems import PAIR, shops
from scipy import sparse
from scipy.stats import ortho_group
from sklearn.exceptions import NotFittedError
from sklearn.metrics import ndcg_score
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.core.errors import InputError, ModelFileError
from acclimate.tasks import CST, EMCDR, TIF, read
from acclimate.tasks.files import Layout
from acclimate.tasks.recommendation.cst import CoordinateFit
from acclimate.tasks.recommendation.emcdr import learned_map
from acclimate.tasks.recommendation.factors import Choice, Factoriser, Solver
from acclimate.tasks.recommendation.metrics import held_out_scores, rating_metrics
from acclimate.tasks.recommendation.ranking import best_items
from acclimate.tasks.recommendation.ratings import Ratings
from acclimate.tasks.recommendation.tif import narrowed
from acclimate.tasks.recommendation.validation import cold_shares, fold_numbers

SHOPS = shops()
QUICK = {"factors": 2, "sweeps": 6, "random_state": 0}
FROZEN = Path(__file__).parents[1] / "data" / "format-1" / "tasks"
every_method = pytest.mark.parametrize("method", [CST, EMCDR, TIF])


@cache
def fitted(method, **settings):
    return SHOPS.fit(method(**QUICK | settings))


def sampled(matrix, share, seed=0):
    pairs = np.array(np.nonzero(np.random.default_rng(seed).random(matrix.shape) < share))
    return Ratings(pairs, matrix[tuple(pairs)], matrix[tuple(pairs)], matrix.shape)


def orthonormal(rows, size, seed):
    return ortho_group.rvs(size, random_state=seed)[:rows]


@every_method
def test_new_users_are_served_far_better_than_by_the_target_alone(method):
    assert SHOPS.rmse(fitted(method)) < 0.65 * SHOPS.rmse(fitted(CST, strength=0))
    assert fitted(method).chosen_["shared"] == "users"


def test_the_papers_emcdr_serves_new_users_and_leaves_the_others_alone():
    plain, alone = fitted(EMCDR, mapping="network", refine=False), fitted(CST, strength=0)
    assert SHOPS.rmse(plain) < 0.75 * SHOPS.rmse(alone)
    assert np.array_equal(plain.predict(SHOPS.target.dropna()), alone.predict(SHOPS.target.dropna()))


@every_method
def test_no_strength_is_the_target_alone_whatever_the_source(method):
    other = replace(SHOPS, source=shops(1, users=150).source).fit(method(strength=0, **QUICK))
    assert np.allclose(other.predict(SHOPS.target), fitted(CST, strength=0).predict(SHOPS.target))


@every_method
def test_a_useless_source_does_no_harm(method):
    model = replace(SHOPS, source=shops(1).source).fit(method(**QUICK))
    assert SHOPS.rmse(model) < 1.03 * SHOPS.rmse(fitted(CST, strength=0))


@every_method
def test_items_may_be_the_shared_side(method):
    turned = type(SHOPS)(*(table.rename(columns={"user": "item", "item": "user"}) for table in vars(SHOPS).values()))
    model = turned.fit(method(**QUICK))
    assert model.chosen_["shared"] == "items"
    assert turned.rmse(model) < 0.65 * SHOPS.rmse(fitted(CST, strength=0))


@every_method
def test_two_catalogues_that_are_numbered_alike_are_not_taken_for_one(method):
    model = replace(SHOPS, source=SHOPS.source.replace("book", "film", regex=True)).fit(method(**QUICK))
    assert SHOPS.rmse(model) < 0.7 * SHOPS.rmse(fitted(CST, strength=0))


@every_method
def test_the_scale_of_the_source_changes_nothing(method):
    model = replace(SHOPS, source=SHOPS.source.assign(rating=16 * SHOPS.source["rating"])).fit(method(**QUICK))
    assert np.allclose(model.predict(SHOPS.target), fitted(method).predict(SHOPS.target), atol=1e-4)


def test_cst_learns_from_clicks():
    liked = SHOPS.source[SHOPS.source["rating"] > 3].assign(rating=1)
    assert SHOPS.rmse(replace(SHOPS, source=liked).fit(CST(**QUICK))) < 0.97 * SHOPS.rmse(fitted(CST, strength=0))


def test_the_users_of_the_source_are_served_though_none_was_asked_about():
    model = replace(SHOPS, target=SHOPS.target.dropna()).fit(CST(**QUICK))
    assert SHOPS.rmse(model) < 0.65 * SHOPS.rmse(fitted(CST, strength=0))


def test_a_sweep_never_raises_the_objective_and_ends_where_its_gradient_vanishes():
    ratings = sampled(np.random.default_rng(0).normal(size=(12, 9)), 0.7)
    solver = Solver(ratings, Choice(penalty=1).priors())
    model = Factoriser(factors=2, sweeps=1, seed=0).solve(solver)
    assert (np.diff([solver.sweep() for _ in range(400)]) < 1e-9).all()
    errors = sparse.coo_array((ratings.low - solver.model.predict(ratings.pairs), tuple(ratings.pairs))).toarray()
    assert np.allclose(errors.sum(axis=1), 4 * model.biases[0], atol=1e-3)
    assert np.allclose(errors @ model.vectors[1].T, model.vectors[0].T, atol=1e-3)


def biases_with(low, high, weight):
    """The prediction for a pair that has an interval, beside three exact ratings."""
    pairs = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    ratings = Ratings(pairs, np.array([1, 2, 3, low]), np.array([1, 2, 3, high]), (2, 2))
    solver = Solver(ratings, Choice(user_penalty=0.1, item_penalty=0.1).priors(), np.array([1, 1, 1, weight]))
    for _ in range(200):
        solver.sweep()
    return solver.model.predict(pairs)[-1]


def test_an_interval_pulls_only_from_outside_and_to_its_nearer_end():
    free = biases_with(0, 0, 0)
    assert biases_with(free - 1, free + 3, 0.5) == pytest.approx(free)
    assert biases_with(5, 9, 0.5) == pytest.approx(biases_with(5, 5, 0.5))
    assert biases_with(-np.inf, 1, 0.5) == pytest.approx(biases_with(1, 1, 0.5))
    design, aims = np.array([[1, 1, 0, 1, 0], [1, 1, 0, 0, 1], [1, 0, 1, 1, 0], [1, 0, 1, 0, 1]]), [1, 2, 3, 5]
    weighted = design.T * [1, 1, 1, 0.5]
    ridge = np.linalg.solve(weighted @ design + np.diag([0, 0.1, 0.1, 0.1, 0.1]), weighted @ aims)
    assert biases_with(5, 5, 0.5) == pytest.approx(design[-1] @ ridge)


def test_tif_learns_from_intervals_and_the_others_refuse_them():
    table = SHOPS.source.sample(frac=1, random_state=0)
    exact, vague, held = table[:200], table[200:2000], table[2000:]
    ends = [(None, 2.5) if r < 2.5 else (2.5, 3.5) if r < 3.5 else (3.5, None) for r in vague["rating"]]
    target = {"X_target": exact, "y_target": exact["rating"]}
    alone, plain, helped = (
        -TIF(**settings, **QUICK).fit(vague, ends, **target).score(held, held["rating"])
        for settings in ({"strength": 0}, {"narrowing": 0}, {})
    )
    assert helped < plain < 0.8 * alone
    with pytest.raises(InputError, match="Use TIF"):
        CST().fit(vague, ends, **target)


def test_an_interval_narrows_towards_the_ratings_inside_it():
    wide = Ratings(np.zeros((2, 3), int), np.array([3, -np.inf, 7]), np.array([np.inf, 2, np.inf]), (1, 1))
    half = narrowed(wide, np.array([5, 1, 5, 2, 4.0]), 0.5)
    assert (half.low.tolist(), half.high.tolist()) == ([3.75, 1.25, 7], [4.75, 1.75, 7])


@pytest.mark.parametrize("sides", [(0, 1), (0,), (1,)])
def test_cst_stays_orthonormal_and_descends(sides):
    ratings = sampled(np.random.default_rng(0).normal(size=(30, 20)), 0.5)
    anchors = {side: orthonormal(3, ratings.shape[side], side) for side in sides}
    fit = CoordinateFit(Solver(ratings, Choice().priors()), anchors, Choice(transfer=0.1, penalty=1), biases=True)
    objectives = []
    for _ in range(10):
        objectives.append(fit.sweep())
        assert all(np.allclose(axes @ axes.T, np.eye(3)) for axes in fit.axes.values())
    assert (np.diff(objectives) < 0).all()
    assert not np.allclose(fit.axes[sides[0]], anchors[sides[0]], atol=0.01)
    assert np.allclose(fit.solver.errors, ratings.low - fit.solver.model.predict(ratings.pairs))


def test_cst_held_to_its_coordinates_learns_only_the_core_and_recovers_it():
    anchors, core = {0: orthonormal(3, 30, 0), 1: orthonormal(2, 20, 1)}, np.random.default_rng(0).normal(size=(3, 2))
    solver = Solver(sampled(anchors[0].T @ core @ anchors[1], 0.3), Choice().priors())
    fit = CoordinateFit(solver, anchors, Choice(transfer=1e9, penalty=1e-9), biases=False)
    for _ in range(10):
        fit.sweep()
    assert np.allclose(fit.core, core, atol=1e-4)
    assert all(np.allclose(fit.axes[side], anchors[side]) for side in anchors)


def test_cst_takes_users_from_one_source_and_items_from_another():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(120, 2)) @ rng.normal(size=(2, 120))
    user, item = np.indices(matrix.shape).reshape(2, -1)
    pairs, ratings, draw = np.column_stack([user, item]), matrix.ravel(), rng.random(matrix.size)
    source, target = ((user < 60) != (item < 60)) & (draw < 0.4), (user < 60) & (item < 60)
    known = np.where(draw[target] < 0.03, ratings[target], np.nan)
    model = CST(**QUICK).fit(pairs[source], ratings[source], X_target=pairs[target], y_target=known)
    assert model.chosen_["shared"] == "both"
    assert -model.score(pairs[target], ratings[target]) < 0.5 * ratings[target].std()


def test_a_linear_map_recovers_a_rotation_for_users_it_never_saw():
    source = np.random.default_rng(0).normal(size=(50, 4))
    target, seen = source @ orthonormal(4, 4, 0), np.arange(50) < 30
    assert np.allclose(learned_map(source, target * seen[:, None], 1.0 * seen, "linear", 0), target, atol=1e-3)
    assert not np.allclose(source, target, atol=0.5)


@every_method
def test_lists_hold_the_best_unrated_items_of_the_target(method):
    model, rated = fitted(method), SHOPS.target.dropna()
    lists = model.recommend(["050", "001", "002", "nobody", "050"], 5)
    assert lists["user"].tolist() == np.repeat(["050", "001", "002", "nobody"], 5).tolist()
    assert lists["rank"].tolist() == [1, 2, 3, 4, 5] * 4
    assert lists["item"][5:10].tolist() != lists["item"][10:15].tolist()
    assert np.allclose(lists["prediction"], model.predict(lists))
    unrated = sorted(set(SHOPS.target["item"]) - set(rated["item"][rated["user"] == "050"]))
    assert sorted(model.recommend("050", 1000)["item"]) == unrated
    assert np.allclose(lists["prediction"][:5], np.sort(model.predict([("050", item) for item in unrated]))[:-6:-1])
    assert model.recommend([]).empty
    with pytest.raises(InputError, match="not a table"):
        model.recommend(rated)


@pytest.mark.parametrize("seed", range(6))
def test_pruned_lists_equal_those_from_scoring_everything(seed):
    rng = np.random.default_rng(seed)
    users, items = rng.normal(size=(40, seed % 3)), rng.normal(size=(500, seed % 3)) * (rng.random((500, 1)) < 0.5)
    biases, rated = rng.integers(0, 4, 500) / 2, rng.random((40, 500)) < rng.random((40, 1)) ** 0.2
    scores = np.where(rated, -np.inf, users @ items.T + biases)
    best = np.argsort(-scores, kind="stable")[:, :7]
    chosen, found = best_items(users, items, biases, sparse.csr_array(rated), 7)
    assert np.allclose(found, np.take_along_axis(scores, best, 1))
    assert np.array_equal(chosen[found > -np.inf], best[found > -np.inf])


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    ratings, predictions = rng.integers(0, 5, (2, 6, 15)).astype(float)
    found = rating_metrics(pd.DataFrame({"user": np.arange(90) // 15}), ratings.ravel(), predictions.ravel())
    assert found["ndcg@10"] == pytest.approx(ndcg_score(ratings, predictions, k=10))
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean((ratings - predictions) ** 2)))


def test_unknown_ids_get_the_usual_rating_of_what_is_known():
    model, rated = fitted(CST), SHOPS.target.dropna()
    assert model.predict([("nobody", "nothing")])[0] == pytest.approx(rated["rating"].mean(), abs=0.2)
    for side, other in (PAIR, PAIR[::-1]):
        means = rated.groupby(side, as_index=False)["rating"].mean().assign(**{other: "new"})
        assert np.corrcoef(model.predict(means), means["rating"])[0, 1] > 0.7


def test_validation_holds_out_whole_users_when_new_ones_are_asked_about():
    ratings = sampled(np.ones((50, 20)), 0.5)
    ratings = replace(ratings, shape=(60, 20))
    assert cold_shares(ratings, np.array([[55, 56, 57, 3], [0, 1, 2, 3]])) == [0.75, 0]
    assert (pd.Series(fold_numbers(ratings, [1, 0], 0)).groupby(ratings.pairs[0]).nunique() == 1).all()


@every_method
def test_a_saved_model_predicts_alike_and_holds_no_rated_pair(method, tmp_path):
    model = fitted(method)
    model.save(tmp_path / "model.acclimate")
    opened = acclimate.load(tmp_path / "model.acclimate")
    assert np.array_equal(opened.predict(SHOPS.target), model.predict(SHOPS.target))
    assert opened.predict(SHOPS.target[-1:])[0] == model.predict(SHOPS.target)[-1]
    assert opened.recommend(["050"], rated=SHOPS.target.dropna()).equals(model.recommend(["050"]))
    with pytest.warns(UserWarning, match="who rated what"):
        assert len(opened.recommend(["050"], 1000)) == SHOPS.target["item"].nunique()
    assert np.array_equal(SHOPS.fit(method(**QUICK)).predict(SHOPS.target), model.predict(SHOPS.target))


def test_a_model_whose_parts_disagree_is_refused():
    model, state = CST(), fitted(CST).state_
    model.state_ = state | {"user": state["user"] | {"ids": ("001",)}}
    with pytest.raises(ModelFileError, match="do not fit together"):
        model.predict([(1, 1)])
    with pytest.raises(NotFittedError):
        CST().recommend([1])


@every_method
def test_frozen_files_open(method):
    expected = json.loads((FROZEN / "recommendation.json").read_text())[method.__name__]
    model = acclimate.load(FROZEN / f"{method.__name__}.acclimate")
    assert np.allclose(model.predict([row[:2] for row in expected["ratings"]]), [row[2] for row in expected["ratings"]])
    assert model.recommend("001", 3, rated=[])["item"].tolist() == expected["list"]


@every_method
@pytest.mark.parametrize("seed", range(5))
def test_any_tiny_input_gives_ratings_in_range(method, seed):
    rng = np.random.default_rng(seed)
    X, X_target = (rng.integers(0, rng.integers(1, 7, 2), (rng.integers(1, 30), 2)) for _ in range(2))
    y, y_target = rng.integers(1, 2 + seed % 5, len(X)), rng.choice([1, 2, np.nan][seed % 3 :], len(X_target))
    model = method(factors=seed % 4, sweeps=2, random_state=0).fit(X, y, X_target=X_target, y_target=y_target)
    predictions = model.predict(np.vstack([X, X_target, [[99, 99]]]))
    assert ((predictions >= 1) & (predictions <= 5)).all()
    assert np.isin(model.recommend([99])["item"], X_target[:, 1]).all()


def test_memory_grows_with_the_ratings_not_with_users_times_items():
    rng = np.random.default_rng(0)
    pairs, ratings = rng.integers(0, 20_000, (2, 15_000, 2)), rng.normal(size=(2, 15_000))
    tracemalloc.start()
    model = CST(factors=2, sweeps=2, penalty=5, transfer=1, shared="users", random_state=0)
    model.fit(pairs[0], ratings[0], X_target=pairs[1], y_target=ratings[1]).recommend(pairs[1, :, 0], 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_without_target_ratings_or_shared_ids_a_note_says_so():
    model = CST(**QUICK).fit(SHOPS.source, SHOPS.source["rating"])
    assert "nothing was adapted" in model.notes_[0]
    assert model.evaluate(SHOPS.source, SHOPS.source["rating"])["rmse"] < 0.4
    assert model.recommend("001", 1)["item"][0].startswith("book")
    strangers = replace(SHOPS, source=SHOPS.source.assign(user="x" + SHOPS.source["user"]))
    assert "none of the target's users or items" in strangers.fit(CST(**QUICK)).notes_[0]


def test_ids_are_text_whatever_holds_them():
    table = pd.DataFrame({"movieId": [1, 2, 1, 2, 2], "userId": ["7", "7", "007", "007", "007"], "day": 0})
    model = CST(factors=0).fit(table, [5, 5, 1, 1, 1])
    assert len(set(model.predict([(7, "1"), (7.0, 1.0), (" 7", 1)]))) == 1
    assert model.predict([("007", 1)]) < model.predict([("new", 1)]) < model.predict([(7, 1)])
    assert model.recommend(["new"])["item"].tolist() == [1, 2]
    assert "counts once" in model.notes_[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": [(1, 1), (None, 2)]}, r"X\[1\] has no user"),
        ({"X_target": [(1, " "), (1, 2)]}, r"X_target\[0\] has no item"),
        ({"X": [(1, 1, 5), (1, 2, 4)]}, "a user and an item in each row"),
        ({"X": pd.DataFrame({"user": [1, 2], "rating": [3, 4]})}, "needs the columns 'user' and 'item'"),
        ({"y": [1, "good"]}, r"y\[1\] must be a rating"),
        ({"y": [1, np.inf]}, r"y\[1\] has a rating of inf"),
        ({"y": [None, None]}, "holds no ratings"),
        ({"y": [3, (5, 4)]}, r"y\[1\] has an interval whose low end"),
        ({"y": [3, (4, 5)], "y_target": None}, "needs some exact ones"),
        ({"y_target": [3, (4, 5)]}, r"y_target\[1\] is an interval"),
    ],
)
def test_bad_ratings_are_named(changes, message):
    good = {"X": [(1, 1), (2, 2)], "y": [1, 2], "X_target": [(1, 3), (2, 3)], "y_target": [1, None]}
    with pytest.raises(InputError, match=message):
        TIF().fit(**good | changes)


@pytest.mark.parametrize(
    "text",
    [
        "user,item,rating\n01,7,4.5\n2,08,\n",
        "userId,movieId,rating,timestamp\n01,7,4.5,964982703\n2,08,,964982703\n",
        "Stars;Item ID;User ID\n4,5;7;01\n;08;2\n",
        "01\t7\t4.5\t881250949\n2\t08\t\t881250949\n",
        "01::7::4.5::978300760\r\n2::08::::978300760\r\n",
        "\ufeff01::7::4.5::978300760 \r2::08::::978300760 \r",
        "user,item,rating\n01.0,7,4.5\n2.0,08,\n",
    ],
)
def test_usual_files_read_alike(text, tmp_path):
    (tmp_path / "ratings.dat").write_bytes(text.encode())
    examples = read(tmp_path / "ratings.dat", "recommendation")
    assert examples.X.to_numpy().tolist() == [["01", "7"], ["2", "08"]]
    assert np.array_equal(examples.y, [4.5, np.nan], equal_nan=True)


def test_a_file_may_mix_ratings_and_intervals(tmp_path):
    (tmp_path / "seen.csv").write_text("user,item,rating,low,high\na,x,4,,\na,y,,1,3\nb,x,,4,\n")
    assert read(tmp_path / "seen.csv", "recommendation").y.tolist() == [[4, 4], [1, 3], [4, np.inf]]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHOPS.source.to_csv("books.csv", index=False)
    SHOPS.target.replace("film0", "=1+1").to_csv("films.csv", index=False)

    def run(command, status=0):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return " ".join(result.output.split())

    return run


FIT = "fit books.csv films.csv --task recommendation --out run --set factors=2 --set sweeps=6"


def test_the_command_fits_scores_predicts_and_recommends(run):
    run(f"{FIT} --set k=3")
    scores = json.loads(Path("run/summary.json").read_text())["true_scores"]
    assert scores["rmse"] < 0.7 * min(scores["target-only rmse"], scores["biases-only rmse"])
    predictions, lists = (
        pd.read_csv(f"run/{name}.csv", dtype={"user": str}) for name in ("predictions", "recommendations")
    )
    assert predictions["user"].equals(SHOPS.target["user"])
    errors = (predictions["prediction"] - SHOPS.truth["rating"]).dropna()
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.5)
    assert len(lists) == 3 * SHOPS.target["user"].nunique()
    assert lists.merge(predictions.dropna(), on=PAIR).empty
    assert "'=1+1" in set(predictions["item"]) - {"=1+1"}
    for name in ("predictions.csv", "recommendations.csv"):
        run(f"predict run films.csv --out {name}")
        assert Path(name).read_text() == Path("run", name).read_text()
    Path("more.csv").write_text("user,item\n1,film1\n001,film1\n")
    assert "does not know the user in 1 of the rows" in run("predict run more.csv --out more-ratings.csv")


def test_a_model_that_left_the_source_out_is_scored_as_the_target_alone():
    target, held = SHOPS.target.dropna(), np.arange(len(SHOPS.target.dropna())) % 5 == 0
    model = CST(**QUICK)
    model.state_ = fitted(CST, strength=0).state_
    scores = held_out_scores(model, SHOPS.source, SHOPS.source["rating"], target, target["rating"], held)
    assert scores["rmse"] == scores["target-only rmse"] < scores["biases-only rmse"]


def test_the_scored_fit_sees_no_scored_rating_even_through_the_source(run, monkeypatch):
    pd.concat([SHOPS.source, SHOPS.target.dropna()]).to_csv("books.csv", index=False)
    SHOPS.target.to_csv("films.csv", index=False)
    source, target = (TIF.files.examples(Path(name), Layout()) for name in ("books.csv", "films.csv"))
    lesson, seen, fit = TIF.files.lesson([source], target, learn_all=False), [], TIF.fit

    def spy(model, X, y, *, X_target, y_target):
        seen.extend([X, X_target[~np.isnan(y_target)]])
        return fit(model, X, y, X_target=X_target, y_target=y_target)

    model = fitted(TIF)
    monkeypatch.setattr(TIF, "fit", spy)
    lesson.judge(model)
    assert len(seen) == 6
    assert len(lesson.scored) > 100
    assert pd.concat(seen).merge(target.X.iloc[lesson.scored]).empty
    assert np.array_equal(lesson.target["y_target"], SHOPS.target["rating"], equal_nan=True)


def test_columns_go_by_other_names(run):
    assert "No file has the column 'least'" in run(f"{FIT} --column low=least", status=2)
    SHOPS.target.rename(columns={"rating": "grade"}).to_csv("films.csv", index=False)
    assert "No ratings were found in films.csv" in run(FIT)
    SHOPS.source.rename(columns={"rating": "grade"}).to_csv("books.csv", index=False)
    assert "The source was used" in run(f"{FIT} --label grade --learn-target-labels")


def test_a_table_without_a_header_is_read_in_order(run):
    SHOPS.target[::-1].to_csv("films.csv", index=False, header=False)
    assert "--no-header" in run(FIT, status=2)
    assert "without --learn-target-labels" in run(f"{FIT} --no-header --learn-target-labels")
    assert list(pd.read_csv("run/predictions.csv")) == ["user", "item", "rating", "prediction"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("films.csv", "user,item,rating\n1,a,3\n,b,4\n", "films.csv, line 3 has no user"),
        ("films.csv", "user,item,rating\n1,a,3\n2,a,3\n2,b,good\n", "films.csv, line 4: column 'rating' should hold"),
        ("films.csv", "user,title,rating\n1,a,3\n", "--column item=NAME"),
        ("films.csv", "user,item,low,high\n1,a,3,4\n", "films.csv, line 2 is an interval"),
        ("books.csv", "user,item,low,high\n1,a,4,3\n", "books.csv, line 2 has an interval whose low end"),
        ("books.csv", "user,item\nu,a\n", "books.csv holds no ratings"),
    ],
)
def test_bad_files_are_named_with_the_line(run, name, text, message):
    Path(name).write_text(text)
    assert message in run(FIT, status=2)
