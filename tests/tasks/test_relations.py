import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from tasks.freeze_text import FOLDER, NETWORK, check_frozen, sentences
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.core.errors import InputError
from acclimate.encode.pretrained import Pretrained
from acclimate.tasks import RelationAdapter, read
from acclimate.tasks.checks import place_in
from acclimate.tasks.encoder_task import Reader
from acclimate.tasks.relations import relation_adapter
from acclimate.tasks.relations.metrics import relation_scores
from acclimate.tasks.relations.pairs import Pair, pairs_of
from acclimate.tasks.relations.vectors import marked, pair_vectors, tokenized

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

(SOURCE, Y), (TARGET, Y_TARGET) = sentences("books"), sentences("kitchen")


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(relation_adapter, "FEWEST_STEPS", 30)


@pytest.fixture(scope="module")
def reader():
    return Reader.loaded(Pretrained.named(NETWORK), 1, 12, "cpu")


def fitted(X_target=TARGET, y_target=None, **settings):
    model = RelationAdapter(**{"network": NETWORK, "random_state": 0} | settings)
    return model.fit(SOURCE, Y, X_target=X_target, y_target=y_target)


def pair(item):
    return pairs_of([item], place_in("X"))[0]


@pytest.mark.parametrize("markers", [False, True])
def test_other_pairs_of_one_sentence_and_swapped_spans_give_other_vectors(reader, markers):
    spans = [("anna", "boris"), ("anna", "carla"), ("boris", "anna")]
    pairs = [pair(("anna met boris and carla", *two)) for two in spans]
    assert torch.pdist(pair_vectors(reader, tokenized(reader, pairs, markers=markers), keep=False)[:, :-1]).min() > 1


def test_saying_no_relation_everywhere_scores_nothing():
    for name, setting in (("no_relation", None), ("Other", None), ("unrelated", "unrelated")):
        scores = relation_scores(np.array([name] * 9 + ["role"]), np.array([name] * 10), setting)
        assert scores == {"macro F1": 0, "micro F1": 0, "accuracy": 0.9}


@pytest.mark.parametrize("seed", range(5))
def test_f1_is_scikit_learn_s_without_no_relation(seed):
    rng = np.random.default_rng(seed)
    true, said = rng.choice(["none", "a", "b", "c"], 60), rng.choice(["none", "a", "b", "d"], 60)
    scores = relation_scores(true, said, None)
    assert scores["macro F1"] == pytest.approx(f1_score(true, said, labels=list("abc"), average="macro"))
    assert scores["micro F1"] == pytest.approx(f1_score(true, said, labels=list("abcd"), average="micro"))


@pytest.mark.parametrize("markers", [False, True])
def test_a_long_text_keeps_both_spans_wherever_they_are(reader, markers):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        text = " ".join(rng.permutation(["anna met", "boris", *["the"] * rng.integers(80)]))
        [spans] = tokenized(reader, [pair((text, "anna met", "boris"))], markers=markers)
        found = [reader.tokenizer.decode(spans.tokens[slice(*span)]) for span in (spans.head, spans.tail)]
        assert found == ["anna met", "boris"]
        assert len(spans.tokens) <= 12


def test_markers_leave_the_spans_as_they_were():
    assert marked(pair(("a met b", "b", "a"))).text == "{ a } met [ b ]"
    for seed in range(50):
        rng = np.random.default_rng(seed)
        given = Pair("abcdefg", *(tuple(sorted(rng.permutation(8)[:2].tolist())) for _ in range(2)))
        moved = marked(given)
        for old, new in ((given.head, moved.head), (given.tail, moved.tail)):
            assert "".join(filter(str.isalpha, moved.text[slice(*new)])) == given.text[slice(*old)]


def test_spans_come_as_words_or_offsets():
    expected = Pair("Ann met Anna", (0, 3), (8, 12))
    assert pair(("Ann met Anna", "Ann", "Anna")) == pair(("Ann met Anna", (0, 3), " anna")) == expected
    table = pd.DataFrame({"Text": ["Ann met Anna"], "head_start": [0.0], "head_end": [3], "tail": ["Anna"]})
    assert pairs_of(table, place_in("X")) == [expected]
    assert pair(("York is far from New York", "New York", "York")) == Pair(
        "York is far from New York", (17, 25), (0, 4)
    )
    assert pair(("a b", "a", "a")) == Pair("a b", (0, 1), (0, 1))
    assert pair(("a b a", "a", "a"))[1:3] == ((0, 1), (4, 5))
    assert pair(("a x x b a", "a", "b")) == Pair("a x x b a", (8, 9), (6, 7), is_guessed=True)
    assert "Give offsets" in fitted([*TARGET, ("anna met boris and anna", "anna", "boris")]).notes_[0]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (("anna met boris", "anna", "carla"), "the tail, 'carla', is not in the text"),
        (("anna met boris", "anna", (9, 15)), "the tail, from 9 to 15, is empty or outside"),
        (("anna met boris", (-1, 4), "boris"), "the head, from -1 to 4, is empty or outside"),
        (("anna met boris", (4, 5), "boris"), "the head, from 4 to 5, is empty"),
        (("anna met boris", (0, 3.5), "boris"), "head_end must be a whole number, not 3.5"),
        (("anna met boris", None, "anna"), "there is no head"),
        ((None, "anna", "boris"), "the text is empty"),
        (("anna boris" * 20_000, "anna", "boris"), "the text has 200,000 characters; the limit"),
        ({"text": "anna met boris", "head_start": 0, "tail": "boris"}, "head_end must be a whole number, not a gap"),
        ({"text": "anna met", "head": "anna", "head_start": 0, "head_end": 3}, "the head is 'anna', but .* is 'ann'"),
        ("anna met boris", "an example must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_pair_is_named_before_any_network_is_loaded(item, message):
    with pytest.raises(InputError, match=rf"X_target\[1\]: {message}"):
        fitted([TARGET[0], item], network="no such folder")


def test_the_reversed_gradient_reaches_the_encoder():
    adapted, plain = (fitted(layers=1, epochs=1, reversal=reversal).state_["encoder"] for reversal in (1, 0))
    assert all(name.startswith("encoder.layer.1.") for name in adapted)
    assert all(not np.array_equal(adapted[name], plain[name]) for name in adapted if "weight" in name)


def test_by_default_the_source_s_classifier_is_kept_and_a_quarter_of_the_gap_is_taken_off():
    default, plain, whole = (fitted(**settings).state_ for settings in ({}, {"strength": 0}, {"centring": 1}))
    np.testing.assert_array_equal(default["head"].weights, plain["head"].weights)
    np.testing.assert_allclose(4 * default["offset"], whole["offset"], atol=1e-6)
    assert default["offset"].any()


def test_no_strength_is_the_source_only_model():
    plain, alone = fitted(strength=0, reversal=1), fitted(None)
    np.testing.assert_array_equal(plain.predict_proba(TARGET), alone.predict_proba(TARGET))
    assert "domain" not in plain.history_
    assert "without adapting" in alone.notes_[0]


@pytest.mark.parametrize("layers", [0, 1])
def test_one_seed_one_model_saved_or_not_and_a_row_at_a_time(layers, tmp_path):
    model = fitted(layers=layers)
    expected = model.predict_proba(TARGET)
    assert model.score(SOURCE, Y) > 0.7
    np.testing.assert_allclose(fitted(layers=layers).predict_proba(TARGET), expected, atol=1e-5)
    model.save(tmp_path / "model.acclimate")
    np.testing.assert_allclose(
        acclimate.load(tmp_path / "model.acclimate").predict_proba(TARGET[5:6]), expected[5:6], atol=1e-4
    )


def test_target_labels_are_learned_from():
    target = [(text.replace("hired", "great"), head, tail) for text, head, tail in TARGET]
    model = fitted(target, ["praise" if label == "role" else None for label in Y_TARGET])
    assert (model.predict(target[1::3]) == "praise").mean() > 0.7


def test_no_relation_must_be_a_label():
    with pytest.raises(InputError, match="no_relation='nil' is no label"):
        fitted(no_relation="nil")


def test_the_frozen_model_still_opens(monkeypatch):
    monkeypatch.chdir(FOLDER)
    check_frozen("RelationAdapter")


def test_the_command_fits_and_predicts_and_scored_labels_change_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(SOURCE, columns=["sentence", "subject", "object"]).assign(relation=Y).to_csv("source.csv", index=False)
    offsets = [(each.text, *each.head, *each.tail) for each in map(pair, TARGET)]
    target = pd.DataFrame(offsets, columns=["text", "head_start", "head_end", "tail_start", "tail_end"])
    written = []
    for table in (target, target.assign(relation=Y_TARGET)):
        table.to_csv("target.csv", index=False)
        command = ["fit", "source.csv", "target.csv", "--task=relations", "--out=run", f"--network={NETWORK}"]
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
        written.append(pd.read_csv("run/predictions.csv").iloc[:, -4:])
    assert list(written[0]) == ["prediction", "probability_no_relation", "probability_role", "probability_social"]
    pd.testing.assert_frame_equal(*written, atol=1e-5)
    assert json.loads(Path("run/summary.json").read_text())["true_scores"]["macro F1"] > 0.8
    assert CliRunner().invoke(app, "predict run target.csv --out again.csv").exit_code == 0
    assert Path("again.csv").read_text() == Path("run/predictions.csv").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,head,tail\na met b,a,b\na met b,a,c\n", "pairs.csv, line 3: the tail, 'c', is not in the text"),
        ("text,head,other\na met b,a,b\n", "no column 'tail', nor tail_start and tail_end"),
        ("text,head,tail_start,tail_end\na met b,a,6,end\n", "line 2: column 'tail_end' should hold numbers"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "pairs.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "pairs.csv", "relations")
