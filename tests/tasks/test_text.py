import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import mutual_info_score
from tasks.freeze_text import FOLDER, NETWORK, check_frozen, reviews
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.core.errors import InputError
from acclimate.encode.ngrams import NgramColumn
from acclimate.tasks import SCL, AdaptivePretraining, read
from acclimate.tasks.text import pivots
from acclimate.tasks.text.adaptive_pretraining import _tokens
from acclimate.tasks.text.masking import MaskedWords

(BOOKS, Y), (KITCHEN, Y_KITCHEN) = reviews("books"), reviews("kitchen")


def pretraining(**settings):
    pytest.importorskip("transformers")
    return AdaptivePretraining(**{"network": NETWORK, "layers": 1, "epochs": 1, "random_state": 0} | settings)


@pytest.fixture(params=[SCL, pretraining], ids=["SCL", "AdaptivePretraining"])
def method(request):
    return request.param


def fitted(model, **target):
    return model.fit(BOOKS, Y, **{"X_target": KITCHEN} | target)


def test_a_word_of_the_target_alone_takes_the_side_of_the_pivots_that_it_goes_with():
    adapted, plain = (fitted(SCL(strength=strength, pivots=2)) for strength in (1, 0))
    assert set(adapted.pivots_) == {"great", "awful"}
    leaky, nothing, sturdy = adapted.predict_proba(["leaky", "", "sturdy"])[:, 1]
    assert leaky < 0.35 < nothing < 0.65 < sturdy
    assert np.ptp(plain.predict_proba(["leaky", "", "sturdy"])[:, 1]) == 0
    assert adapted.score(KITCHEN, Y_KITCHEN) > plain.score(KITCHEN, Y_KITCHEN) + 0.05


def test_a_pivot_is_hidden_from_its_own_predictor_with_every_pair_that_holds_it():
    terms = NgramColumn.fit(pd.Series(BOOKS), pd.Series(KITCHEN))
    names = [terms.term(at) for at in range(terms.width)]
    X, pivot = terms.features(pd.Series(BOOKS + KITCHEN)), np.array([names.index("great")])
    weights = pivots.pivot_predictors(X, pivot, pivots.words_in(terms))[:, 0]
    hidden = np.array(["great" in name.split() for name in names])
    assert hidden.sum() > 3
    assert not weights[hidden].any()
    assert weights[~hidden].all()


@pytest.mark.parametrize("seed", range(3))
def test_predictors_solved_together_are_those_solved_one_by_one(seed):
    rng = np.random.default_rng(seed)
    X, Y, seen = (
        sparse.random_array((80, 30), density=0.3, rng=rng).tocsr(),
        rng.random((80, 4)),
        rng.random((30, 4)) < 0.8,
    )
    together = pivots.masked_ridge(X, X.T, Y, seen, tolerance=1e-9)
    for weights, y, shown in zip(together.T, Y.T, seen.T, strict=True):
        np.testing.assert_allclose(weights, Ridge(pivots.RIDGE).fit(X.toarray() * shown, y).coef_, atol=1e-7)
    y = rng.integers(3, size=80)
    expected = [mutual_info_score(y, column > 0) for column in X.T.toarray()]
    np.testing.assert_allclose(pivots.label_information(X, y), expected, atol=1e-12)


def test_domains_that_share_no_word_are_not_adapted():
    model = fitted(SCL(), X_target=[f"ein zwei drei {number}" for number in range(20)])
    assert "no word is in more than" in model.notes_[0]
    assert model.score(BOOKS, Y) > 0.9


def test_scl_needs_only_the_core():
    code = (
        "import sys; from acclimate.tasks import SCL;"
        f"print(SCL().fit({BOOKS}, {Y.tolist()}, X_target={KITCHEN}).predict(['great'])[0]);"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "good\nset()\n"


def test_masked_words_train_the_top_layer_and_nothing_else_is_kept():
    adapted, plain = (fitted(pretraining(masking=masking)) for masking in (0.15, 0))
    weights = adapted.state_["encoder"]
    assert all(name.startswith("encoder.layer.1.") for name in weights)
    assert all(not np.array_equal(weights[name], plain.state_["encoder"][name]) for name in weights if "weight" in name)
    assert "masked words" not in plain.history_
    assert adapted.score(BOOKS, Y) > 0.85


def test_the_masked_word_loss_falls():
    losses = fitted(pretraining(epochs=12, learning_rate=0.01, masking=0.5)).history_["masked words"]
    assert losses[-3:].mean() < losses[:2].mean()


def test_the_narrow_head_gives_the_whole_model_s_loss_over_the_target_s_tokens():
    torch = pytest.importorskip("torch")
    (reader, model), (_, whole) = (pretraining()._load("cpu", masks=True) for _ in range(2))
    rows = _tokens(reader, KITCHEN)
    words = MaskedWords(model, reader, rows, 0.4)
    shown, chosen = words.hidden(rows[1], np.random.default_rng(0))
    assert len(chosen) == 2
    assert set(np.flatnonzero(shown != rows[1])) <= set(chosen) <= set(range(1, len(shown) - 1))
    logits = whole(input_ids=torch.tensor(shown)[None]).logits[0, chosen][:, words.vocabulary]
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(words.vocabulary.searchsorted(rows[1][chosen])))
    torch.testing.assert_close(words.loss(rows[1:2], np.random.default_rng(0)), expected, atol=1e-4, rtol=0)


def test_a_long_text_keeps_its_start_and_its_end():
    reader, _ = pretraining(max_tokens=8)._load("cpu", masks=False)
    [row] = _tokens(reader, ["great " + "the " * 500 + "awful"])
    assert reader.tokenizer.decode(row) == "[CLS] great the the the the awful [SEP]"


def test_centring_takes_off_its_share_of_the_gap_between_the_means():
    half, whole = (fitted(pretraining(layers=0, centring=share)) for share in (0.5, 1))
    np.testing.assert_allclose(2 * half.state_["offset"], whole.state_["offset"])
    source_only = fitted(pretraining(layers=0, strength=0))
    odds = [np.log(model.predict_proba(X)) @ [-1, 1] for model, X in ((whole, KITCHEN), (source_only, BOOKS))]
    assert odds[0].mean() == pytest.approx(odds[1].mean(), abs=1e-3)
    assert "layers=0" in whole.notes_[0]


def test_a_network_without_a_masked_word_head_is_said_to_have_none(tmp_path):
    transformers = pytest.importorskip("transformers")
    transformers.AutoModel.from_pretrained(NETWORK).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"no tokenizer|cannot be used"):
        fitted(pretraining(network=tmp_path))
    transformers.AutoTokenizer.from_pretrained(NETWORK).save_pretrained(tmp_path)
    model = fitted(pretraining(network=tmp_path))
    assert "without the head" in model.notes_[0]
    assert "masked words" not in model.history_


def test_no_strength_is_the_source_only_model(method):
    plain, alone = fitted(method(strength=0)), fitted(method(), X_target=None)
    np.testing.assert_array_equal(plain.predict_proba(KITCHEN), alone.predict_proba(KITCHEN))
    assert "without adapting" in alone.notes_[0]
    assert not plain.notes_


def test_one_seed_one_model_saved_or_not_and_a_row_at_a_time(method, tmp_path):
    model = fitted(method())
    expected = model.predict_proba(KITCHEN)
    np.testing.assert_allclose(expected.sum(axis=1), 1)
    np.testing.assert_allclose(fitted(method()).predict_proba(KITCHEN), expected, atol=1e-6)
    model.save(tmp_path / "model.acclimate")
    loaded = acclimate.load(tmp_path / "model.acclimate")
    np.testing.assert_allclose(loaded.predict_proba(KITCHEN), expected, atol=1e-6)
    np.testing.assert_allclose(loaded.predict_proba(KITCHEN[3:4]), expected[3:4], atol=1e-4)
    assert loaded.predict([]).shape == (0,)


def test_target_labels_are_learned_from_even_a_new_class(method):
    labels = ["broken" if "leaky" in text and at < 40 else None for at, text in enumerate(KITCHEN)]
    model = fitted(method(), y_target=labels)
    assert model.classes_.tolist() == ["bad", "broken", "good"]
    assert (model.predict(KITCHEN[40::2]) == "broken").mean() > 0.6


@pytest.mark.parametrize("classes", [(-1, 1), (False, True), ("no", "yes"), (1.5, 2.5)])
def test_labels_come_back_as_given_and_gaps_are_skipped(classes):
    y = [None, *(classes[label == "good"] for label in Y.tolist()[1:])]
    model = SCL().fit(pd.DataFrame({"id": range(60), "review": BOOKS}), y, X_target=pd.Series(KITCHEN))
    assert model.predict(np.array(["awful", "great"])).tolist() == list(classes)
    assert model.score(BOOKS, y) > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SCL().fit([*BOOKS[1:], 5], Y), r"X\[59\]: the text must be a string"),
        (lambda: fitted(SCL(), X_target="one text"), "X_target must hold one item"),
        (lambda: SCL().fit(BOOKS, ["good"] * 60), "only one class"),
        (lambda: SCL().fit(BOOKS, [None] * 60), "no labels"),
        (lambda: SCL().fit(["", ""], [0, 1]), "nothing to learn from"),
        (lambda: SCL().fit(pd.DataFrame({"a": BOOKS, "b": KITCHEN}), Y), "clearly the text"),
        (lambda: fitted(SCL()).score(BOOKS, np.arange(60) % 2), "text and the other numbers"),
        (lambda: fitted(SCL(pivots=0)), "pivots must be"),
        (lambda: fitted(pretraining(masking=2)), "masking must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_predicting_comes_after_fitting():
    with pytest.raises(NotFittedError):
        SCL().predict(BOOKS)


def test_the_frozen_model_still_opens(method, monkeypatch):
    monkeypatch.chdir(FOLDER)
    check_frozen(type(method()).__name__)


@pytest.fixture
def fit(tmp_path, monkeypatch):
    """Runs the command on two tables, and gives its output, its predictions as typed and its summary."""
    monkeypatch.chdir(tmp_path)

    def fit(source, target, *options, status=0):
        pd.DataFrame(source).to_csv("source.csv", index=False)
        pd.DataFrame(target).to_csv("target.csv", index=False)
        result = CliRunner().invoke(app, ["fit", "source.csv", "target.csv", "--task=text", "--out=run", *options])
        assert result.exit_code == status, result.output or result.exception
        if status:
            return " ".join(result.output.split())
        cells = pd.read_csv("run/predictions.csv", dtype=str, keep_default_na=False)
        return cells, json.loads(Path("run/summary.json").read_text())

    return fit


def test_the_command_fits_and_predicts(fit, method):
    options = [] if method is SCL else ["--method", type(method()).__name__, "--network", str(NETWORK)]
    target = {"id": [f"{number:04}" for number in range(60)], "review": ["=1+1 great", *KITCHEN[1:]]}
    cells, summary = fit({"id": range(60), "review": BOOKS, "verdict": Y}, target, *options)
    assert list(cells) == ["id", "review", "prediction", "probability_bad", "probability_good"]
    assert cells.loc[0, ["id", "review"]].tolist() == ["0000", "'=1+1 great"]
    assert "The column 'verdict' is read as the label." in summary["notes"]
    assert CliRunner().invoke(app, "predict run target.csv --out again.csv").exit_code == 0
    assert Path("again.csv").read_text() == Path("run/predictions.csv").read_text()


def test_labels_that_are_scored_never_change_the_model(fit):
    source = {"text": BOOKS, "label": Y}
    bare, _ = fit(source, {"text": KITCHEN, "shop": ["north", "south"] * 30})
    for labels, low, high in ((Y_KITCHEN, 0.8, 1), (Y_KITCHEN[::-1], 0, 0.2)):
        cells, summary = fit(source, {"text": KITCHEN, "label": labels})
        assert cells["probability_good"].equals(bare["probability_good"])
        assert low <= summary["true_scores"]["accuracy"] <= high


def test_the_target_s_labels_are_spelled_as_the_source_s(fit):
    source = {"text": BOOKS, "label": np.arange(60) % 2}
    cells, summary = fit(source, {"Text": KITCHEN, "LABEL": ["0.0", "1.0"] * 30})
    assert set(cells["prediction"]) == {"0", "1"}
    assert summary["true_scores"]["accuracy"] > 0.8
    _, summary = fit({"text": BOOKS, "label": Y}, {"text": KITCHEN, "label": ["Bad", "GOOD", *["NA"] * 58]})
    assert summary["notes"] == ["The labels of 2 of the target's rows were learned from."]
    assert "target.csv, line 2: the label 'bad' is unlike" in fit(source, {"text": KITCHEN, "label": Y}, status=2)


def test_columns_that_are_not_obvious_are_asked_for(fit):
    source, target = {"title": KITCHEN, "body": BOOKS, "shop": ["a", "b", "c"] * 20, "stars": Y}, {"body": KITCHEN}
    assert "--column text=NAME" in fit(source, target, status=2)
    assert "name it with --label" in fit(source, target, "--column", "text=body", status=2)
    assert "--label names 'star'" in fit(source, target, "--column", "text=body", "--label", "star", status=2)
    assert set(fit(source, target, "--column", "text=body", "--label", "stars")[0]["prediction"]) == {"bad", "good"}
    examples = read("source.csv", "text", {"text": "body", "label": "stars"})
    assert (examples.X, examples.y) == (BOOKS, Y.tolist())


def test_a_first_text_is_not_lost_as_a_header(fit):
    source, target = {"text": BOOKS, "label": Y}, {"the kettle was so very sturdy and great": KITCHEN}
    assert "--no-header" in fit(source, target, status=2)


def test_a_method_without_a_network_refuses_one():
    result = CliRunner().invoke(app, "fit a.csv b.csv --task text --network bert --out run")
    assert (result.exit_code, "SCL starts from no network" in result.output) == (2, True)


def test_notes_name_no_folder(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\ngood pan,1\n,0\n")
    assert acclimate.tasks.read(tmp_path / "a.csv", "text").notes == ["a.csv has no text in 1 of its rows."]
