import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tasks.freeze_qa import FOLDER, MODEL, NETWORK, examples
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.core.errors import InputError
from acclimate.encode.pretrained import Pretrained
from acclimate.tasks import QAAdapter, read
from acclimate.tasks.qa.examples import checked_examples
from acclimate.tasks.qa.held_out import Trial, split
from acclimate.tasks.qa.metrics import answer_scores
from acclimate.tasks.qa.questions import cloze_questions, picked_answers
from acclimate.tasks.qa.reader import Reader, best_span
from acclimate.tasks.seq2seq import Seq2Seq

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

SOURCE, TARGET = examples("books"), examples("hotels")
PASSAGES = [passage for _, passage in TARGET[0]]


def adapter(**settings):
    return QAAdapter(**{"network": NETWORK, "learning_rate": 5e-3, "max_steps": 2, "random_state": 0} | settings)


def changed(first, second):
    """The names of the weights that differ."""
    weights = second.state_["weights"]
    return [name for name, each in first.state_["weights"].items() if not np.array_equal(each, weights[name])]


def squad(X, y=None):
    paragraphs = [
        {"context": passage, "qas": [{"id": f"q{at}", "question": asked}]} for at, (asked, passage) in enumerate(X)
    ]
    for paragraph, answer in zip(paragraphs, y or (), strict=False):
        paragraph["qas"][0]["answers"] = [{"text": answer, "answer_start": paragraph["context"].index(answer)}]
    return {"version": "1.1", "data": [{"title": "", "paragraphs": paragraphs}]}


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def fit(source, target):
    return run("fit", source, target, "--task", "qa", "--network", NETWORK, "--set", "max_steps=2", "--out", "run")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    """Also taught that a passage with no name has no answer to "Who ?"."""
    X, y = examples("books", 48)
    X, y = [*X, *[("Who ?", f"the novel {word} 1950 was long") for word in ("was", "the", "long")] * 3], y + [[]] * 9
    return adapter(epochs=25, max_steps=None, hold_out=0).fit(X, y, X_target=PASSAGES)


@pytest.fixture
def questions(monkeypatch):
    """Every question that is made into tokens."""
    seen, windows = [], Reader.windows
    monkeypatch.setattr(
        Reader, "windows", lambda self, own: (seen.extend(e.question for e in own), windows(self, own))[1]
    )
    return seen


def test_it_learns_to_answer_and_to_abstain(model):
    assert model.score(*SOURCE) > 0.8
    assert model.predict([("Who ?", "the novel was 1950 was long"), "a passage alone"]) == ["", ""]


@pytest.fixture(scope="module")
def retrained(model, tmp_path_factory):
    """Fits of a network that can answer already."""
    folder = tmp_path_factory.mktemp("networks") / "able"
    model.built.model.save_pretrained(folder)
    model.built.tokenizer.save_pretrained(folder)
    return lambda **settings: adapter(**{"network": folder, "epochs": 8, "max_steps": None} | settings)


def test_training_that_gains_nothing_on_held_out_questions_is_not_kept(retrained):
    X, y = examples("books", 60)
    guarded, forced = (retrained(learning_rate=0.3, epochs=1, hold_out=share).fit(X, y) for share in (0.2, 0))
    assert forced.score(*SOURCE) < 0.8 < guarded.score(*SOURCE)
    assert "no clear gain" in guarded.notes_[-1]
    guarded.save("model.acclimate")
    assert acclimate.load("model.acclimate").predict(X) == retrained(max_steps=0).fit(X, y).predict(X)
    assert retrained(epochs=1).fit(X, y, X_target=X[:2], y_target=y[:2]).state_["weights"]


def test_a_gain_on_the_source_is_kept_unless_the_network_suits_the_target_better(retrained, monkeypatch):
    X, y = examples("books", 60)
    X, y = [("?", passage) for _, passage in X], [re.search(r"\d+", passage)[0] for _, passage in X]
    y = y if retrained(max_steps=0).fit(X, y).score(X, y) < 0.5 else [re.search(r"[A-Z]\w+", p)[0] for _, p in X]
    assert retrained().fit(X, y, X_target=X).score(X, y) > 0.8
    monkeypatch.setattr(Reader, "confidence", lambda _, own: float(own[0].question != "?"))
    kept = retrained().fit(X, y, X_target=SOURCE[0])
    assert "on the target" in kept.notes_[-1]
    assert kept.score(*SOURCE) > 0.8


@pytest.mark.parametrize(("mended", "is_kept"), [(0, False), (1, False), (3, False), (8, True)])
def test_a_few_lucky_answers_are_no_clear_gain(mended, is_kept):
    held = checked_examples([("Who?", f"Anna {number}") for number in range(40)], ["Anna"] * 40)
    answers = iter([["Anna"] * right + [""] * (40 - right) for right in (30, 30 + mended)])
    assert Trial(lambda _: next(answers), held, 0).verdict()[0] is is_kept


def test_a_reader_is_surer_of_questions_that_it_can_answer(model):
    untrained = adapter(max_steps=0).fit(*SOURCE).built
    assert 0 < untrained.confidence(checked_examples(SOURCE[0])) < 0.2
    assert 0.6 < model.built.confidence(checked_examples(SOURCE[0])) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_no_passage_is_both_trained_on_and_held_out(seed):
    passages = np.random.default_rng(seed).integers(40, size=100)
    source = checked_examples([("Who?", f"Anna {number}") for number in passages], ["Anna"] * 100)
    rest, held = split(source, 0.2, seed)
    assert (len(rest) + len(held), 10 <= len(held) <= 20) == (100, True)
    assert not {each.context for each in rest} & {each.context for each in held}
    assert split(source[:40], 0.2, seed) == (source[:40], [])


def test_an_answer_is_found_in_any_window_of_a_long_passage(model):
    filler = "the novel was long "
    X = [("Who ?", f"{filler * before}Anna 1950 {filler * (20 - before)}") for before in (0, 7, 20)]
    reader = model.built
    assert len(reader.windows(checked_examples(X[:1]))) > 3
    found = reader.answers(checked_examples(X), 1, abstains=False)
    assert [answer.start for answer in found] == [passage.index("Anna") for _, passage in X]


def test_each_answer_is_a_piece_of_its_passage_and_depends_on_it_alone():
    rng, pieces = np.random.default_rng(0), ["Anna", " ", "  ", "\n", "é", "😀", "the", ".", "猫", "\u200b", "1950"]
    X = [("Who " * rng.integers(1, 40), "a" + "".join(rng.choice(pieces, rng.integers(80)))) for _ in range(20)]
    fitted = adapter().fit(*SOURCE)
    answers = fitted.predict(X)
    assert all(
        answer and passage.startswith(answer, answer.start) for (_, passage), answer in zip(X, answers, strict=True)
    )
    assert answers[:4] == [fitted.predict([row])[0] for row in X[:4]]
    assert fitted.predict([("Who ?", "\u200b")]) == [""]


def test_windows_cover_the_passage_and_labels_mark_the_answer():
    reader, rng = Reader(Pretrained.named(NETWORK), 1, 24, torch.device("cpu")), np.random.default_rng(0)
    for _ in range(20):
        words = list(rng.choice(["the", "novel", "é"], rng.integers(1, 70)))
        words.insert(rng.integers(len(words) + 1), "Anna  1950")
        passage = " ".join(words)
        windows = reader.windows(checked_examples([("Who ?", passage)], ["Anna  1950"]))
        assert len({start for window in windows for start, _ in window.offsets}) == len(passage.split())
        marked = {reader.tokenizer.decode(window.ids[window.label[0] : window.label[1] + 1]) for window in windows}
        assert marked - {"[CLS]"} == {"Anna 1950"}


def test_the_best_span_is_the_best_of_all_that_are_allowed():
    rng = np.random.default_rng(0)
    for size, longest in rng.integers(1, 12, (50, 2)):
        logits = rng.normal(size=(size, 2))
        spans = [(logits[a, 0] + logits[b, 1], a, b) for a in range(size) for b in range(a, min(a + longest, size))]
        assert best_span(logits, longest) == max(spans)


def test_the_domain_term_reaches_the_backbone_and_not_the_span_head():
    # The reversal is 0 in the first step, so the second is the first in which the two runs can differ.
    differing = changed(adapter(generated_answers=0).fit(*SOURCE, X_target=TARGET[0]), adapter().fit(*SOURCE))
    assert any("encoder.layer.0" in name for name in differing)
    assert not any("qa_outputs" in name for name in differing)


def test_passages_alone_get_written_questions(questions):
    fitted = adapter().fit(*SOURCE, X_target=PASSAGES)
    assert len(questions) == 48
    assert not {*questions[24:]} & {"Who ?", "When ?"}
    assert "questions were written" in fitted.notes_[0]
    assert "domain" in fitted.history_


def test_a_generator_is_trained_on_the_source_and_writes_them(questions, monkeypatch):
    write = Seq2Seq.write
    monkeypatch.setattr(Seq2Seq, "write", lambda *given, **more: [f"{text}!" for text in write(*given, **more)])
    fitted = adapter(generator=FOLDER / "tiny-translator").fit(*SOURCE, X_target=PASSAGES[:2])
    assert len(fitted.history_["questions"]) == 2
    assert {question[-1] for question in questions[24:]} == {"!"}


def test_a_cloze_question_opens_like_the_sources_and_hides_its_answer():
    source = checked_examples([("Who was it that won?", "Bob won"), ("When did he win?", "in 1901")], ["Bob", "1901"])
    rng = np.random.default_rng(0)
    picked = picked_answers(["it is so. it is Mary Lee it is", "it is 1,250 it is. it is"], 4, rng)
    asked = {each.answers[0]: each.question for each in cloze_questions(picked, source, rng)}
    assert asked.keys() == {"so", "Mary Lee", "1,250"}
    assert (asked["Mary Lee"].split()[0], asked["1,250"].split()[0]) == ("Who", "When")
    assert not any(answer in question for answer, question in asked.items())


def test_strength_0_is_the_source_only_model_and_a_seed_repeats():
    plain, off = adapter().fit(*SOURCE), adapter(strength=0).fit(*SOURCE, X_target=TARGET[0], y_target=TARGET[1])
    assert "without adapting" in plain.notes_[0]
    assert not changed(plain, off)
    assert not changed(*(adapter().fit(*SOURCE, X_target=PASSAGES) for _ in range(2)))


def test_target_answers_and_generated_ones_are_learned_from():
    def fitted(y_target=None, generated_answers=0):
        return adapter(generated_answers=generated_answers).fit(*SOURCE, X_target=TARGET[0], y_target=y_target)

    assert "qa_outputs.weight" in changed(fitted(), fitted([TARGET[1][0], *[None] * 23]))
    assert "qa_outputs.weight" in changed(fitted(), fitted(generated_answers=1))


def test_a_saved_model_answers_alike_and_holds_only_what_was_trained():
    fitted = adapter(trained_layers=1).fit(*SOURCE, X_target=PASSAGES)
    fitted.save("model.acclimate")
    assert acclimate.load("model.acclimate").predict(TARGET[0]) == fitted.predict(TARGET[0])
    assert all("layer.1." in name or "qa_outputs" in name for name in fitted.state_["weights"])


def test_the_frozen_model_still_opens(monkeypatch):
    monkeypatch.chdir(FOLDER)
    answers = acclimate.load(MODEL).predict(examples("books", 6)[0])
    assert [[answer, answer.start] for answer in answers] == json.loads(MODEL.with_suffix(".json").read_text())


@pytest.mark.parametrize(
    ("given", "gold", "exact", "f1"),
    [
        ("The Eiffel  Tower!", ["eiffel tower"], 1, 1),
        ("red red car", ["red bus"], 0, 0.4),
        ("car", ["a red car", "car"], 1, 1),
        ("", [], 1, 1),
        ("car", [], 0, 0),
        ("", ["car", "the"], 0, 0),
    ],
)
def test_scores_are_squads(given, gold, exact, f1):
    assert answer_scores([given], [gold]) == pytest.approx({"exact match": exact, "F1": f1})


@pytest.mark.parametrize(
    ("label", "spans"),
    [
        ("art", [(9, 12)]),
        (("art", 17), [(17, 20)]),
        ({"text": "art", "answer_start": "17"}, [(17, 20)]),
        (("art", 18), [(17, 20)]),
        ((" art and", 8), [(9, 16)]),
        ("party art", [(2, 12)]),
        (["and", "party"], [(13, 16), (2, 7)]),
        ({"text": ["art", "art"], "answer_start": [9, 17]}, [(9, 12), (17, 20)]),
        ([{"text": "art", "answer_start": 17}], [(17, 20)]),
        ({"text": [], "answer_start": []}, []),
        (np.nan, None),
    ],
)
def test_answers_are_located_in_every_form(label, spans):
    (example,) = checked_examples([{"question": "What?", "context": "a party\r\nart and art"}], [label])
    assert (None if example.answers is None else [answer.span for answer in example.answers]) == spans


def test_the_command_writes_both_formats_and_never_learns_from_what_it_scores():
    pd.DataFrame(SOURCE[0], columns=["Question", "Context"]).assign(answer=SOURCE[1]).to_csv("source.csv", sep=";")
    Path("all.json").write_text(json.dumps(squad(*TARGET)))
    Path("bare.json").write_text(json.dumps(squad(TARGET[0])))
    assert "exact match" in fit("source.csv", "all.json")
    scored = acclimate.load("run/model.acclimate")
    expected = scored.predict(TARGET[0])
    assert json.loads(Path("run/predictions.json").read_text()) == {f"q{at}": a for at, a in enumerate(expected)}
    fit("source.csv", "bare.json")
    assert not changed(scored, acclimate.load("run/model.acclimate"))
    run("predict", "run", "bare.json", "--out", "out.csv")
    table = pd.read_csv("out.csv", dtype={"prediction": str})
    assert list(zip(table.prediction, table.prediction_start, strict=True)) == [(a, a.start) for a in expected]
    pd.DataFrame({"review": PASSAGES}).to_csv("passages.csv", index=False)
    assert "passages alone" in fit("all.json", "passages.csv")
    Path("passages.txt").write_text("\n\n".join(PASSAGES))
    assert list(read("passages.txt", "qa").X.context) == PASSAGES


def test_squad_2_has_several_answers_or_none():
    asked = [
        {"id": "a", "question": "Who?", "answers": [{"text": "Anna", "answer_start": 0}, {"text": "Anna Lee"}]},
        {"id": "b", "question": "Why?", "answers": [], "is_impossible": True, "plausible_answers": [{"text": "won"}]},
        {"id": 7, "question": "When?", "answers": []},
    ]
    content = {"data": [{"paragraphs": [{"context": "Anna Lee won", "qas": asked}, {"context": "Alone"}]}]}
    Path("a.json").write_text(json.dumps(content), encoding="utf-16")
    read_in = read("a.json", "qa")
    assert read_in.y == [("Anna", "Anna Lee"), (), None, None]
    assert list(read_in.X.id[:3]) == ["a", "b", "7"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "question,context,answer\nWho?,Anna won,Anna\nWho?,Bob won,Anna",
            "line 3: the answer 'Anna' is not in",
        ),
        ("a.csv", "question,context,answer\nWho?,Anna won,Anna\nWho?,,Anna", "line 3: the context is empty"),
        (
            "a.csv",
            "question,context,answer\nWho?,Anna won,Anna\n,Anna won,Anna",
            "line 3: there is an answer, but no q",
        ),
        (
            "a.csv",
            "question,context,answer,answer_start\nWho?,Anna won,Anna,0.5",
            "line 2: answer_start must be a whole",
        ),
        ("a.csv", "question,context,answer,is_impossible\nWho?,Anna won,Anna,TRUE", "has an answer too"),
        ("a.csv", "id,question,context\na,Who?,Anna won\na,Why?,Anna won", "line 3: the id 'a'"),
        ("a.csv", "question,body\nWho?,Anna won", "--column context=NAME"),
        (
            "a.json",
            json.dumps(squad([("Who?", "Bob")], ["Bob"])).replace('"text": "Bob', '"text": "Al'),
            "'q0': the ans",
        ),
        ("a.json", '{"data": [{"paragraphs": 3}]}', "article 1 is not in SQuAD's format"),
        ("a.json", '{"data": [', "is not valid JSON"),
    ],
)
def test_bad_annotations_are_named(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=message):
        read(name, "qa")


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([("Who?", "Bob won")], ["Anna"], r"X\[0\]: the answer 'Anna' is not in its context"),
        ([("Who?", "Bob won")], [7], "must be text"),
        ([("Who?", "Bob won")], [None], "no answers"),
        ([{"question": "Who?"}], ["Bob"], "no 'context'"),
    ],
)
def test_bad_input_is_refused_before_any_network_is_loaded(X, y, message):
    with pytest.raises(InputError, match=message):
        QAAdapter(network="no such network").fit(X, y)
