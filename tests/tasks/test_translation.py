import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tasks.freeze_translation import FOLDER, GENERAL, MODEL, NETWORK, RIVER, pairs, save_tokenizer
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.core.errors import InputError
from acclimate.encode.pretrained import Pretrained
from acclimate.tasks import TranslationAdapter, read
from acclimate.tasks.seq2seq import Seq2Seq
from acclimate.tasks.translation.metrics import translation_scores
from acclimate.tasks.translation.prompt import prompt_for
from acclimate.tasks.translation.selection import domain_likeness

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
sacrebleu = pytest.importorskip("sacrebleu")

SOURCE, TARGET = pairs(GENERAL), pairs(RIVER)
WITH_PAIRS = {"X_target": TARGET[0], "y_target": TARGET[1]}


def adapter(**settings):
    usual = {"network": NETWORK, "languages": "en-fr", "learning_rate": 0.08, "max_steps": 2, "random_state": 0}
    return TranslationAdapter(**usual | settings)


def same_weights(first, second):
    return all(np.array_equal(each, second.state_["weights"][name]) for name, each in first.state_["weights"].items())


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def fit(source, target, *options, status=0):
    settings = ["--network", NETWORK, "--set", "max_steps=2", "--out", "run"]
    return run("fit", source, target, "--task", "translation", *settings, *options, status=status)


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return adapter(epochs=70, repeats=70, max_steps=None).fit(*SOURCE, **WITH_PAIRS)


@pytest.fixture(scope="module")
def translator():
    translator = Seq2Seq(Pretrained.named(NETWORK), None, torch.device("cpu"))
    translator.parts.eval()
    return translator


@pytest.fixture
def batches(monkeypatch):
    """The sentences and tags of each batch that is trained on."""
    seen, loss = [], Seq2Seq.loss

    def spy(self, rows, outputs, tagged):
        if torch.is_grad_enabled():
            seen.append(([self.tokenizer.decode(row[4:-1]) for row in rows], tagged))
        return loss(self, rows, outputs, tagged)

    monkeypatch.setattr(Seq2Seq, "loss", spy)
    return seen


def test_the_tag_chooses_the_domains_word_and_the_general_one_is_kept(model):
    assert model.predict(["bank"]) == ["rive"]
    assert model.predict(["bank"], domain="source") == model.predict(["bank"], domain="general") == ["banque"]
    assert model.evaluate(*TARGET)["chrF"] > 70


@pytest.mark.parametrize(("copies", "known", "strength", "share"), [(1, 16, 1, 0.5), (30, 1, 1, 0.5), (1, 3, 3, 0.75)])
def test_half_of_each_batch_is_in_domain_whatever_the_sizes(batches, copies, known, strength, share):
    y_target = [*TARGET[1][:known], *[None] * (16 - known)]
    adapter(strength=strength).fit(SOURCE[0] * copies, SOURCE[1] * copies, X_target=TARGET[0], y_target=y_target)
    assert [np.mean(tagged) for _, tagged in batches] == [share, share]
    assert {text for texts, tags in batches for text, tag in zip(texts, tags, strict=True) if tag} <= {
        *TARGET[0][:known]
    }


def test_a_few_pairs_are_not_repeated_without_end_but_fill_the_last_steps(batches):
    adapter(repeats=1, max_steps=4).fit(*SOURCE, **WITH_PAIRS)
    assert [sum(tagged) for _, tagged in batches] == [0, 0, 8, 8]


def test_without_translations_the_pairs_like_the_target_are_favoured(batches):
    X, y = ["money loan"] * 30 + ["water boat"] * 10, ["argent prêt"] * 30 + ["eau bateau"] * 10
    for selection, low, high in ((0.25, 0.6, 0.9), (1, 0.15, 0.35)):
        batches.clear()
        adapter(selection=selection, max_steps=5).fit(X, y, X_target=["boat", "big water"])
        assert low < np.mean([text == "water boat" for texts, _ in batches for text in texts]) < high


def test_likeness_is_the_cross_entropy_difference():
    # The general frequencies are 3/4 and 1/4, and the domain's, averaged with them, 3/8 and 5/8.
    assert domain_likeness([[0, 0], [0, 1]], [[1]]) == pytest.approx(np.log([0.5, (0.5 * 2.5) ** 0.5]))


def test_the_domain_classifiers_two_forms_pull_the_encoder_opposite_ways(translator):
    translator.parts["classifier"] = torch.nn.Linear(32, 1)
    weight = translator.model.encoder.block[0].layer[0].SelfAttention.v.weight
    sides = translator.tokens(SOURCE[0]), translator.tokens(TARGET[0])
    helping, fighting = (
        torch.autograd.grad(adapter(domain_classifier=form)._domain_loss(translator, *sides, 1.0), weight)[0]
        for form in ("cooperative", "adversarial")
    )
    assert helping.abs().max() > 1e-4
    assert torch.allclose(helping, -fighting)
    fitted = adapter(domain_classifier="adversarial").fit(*SOURCE, X_target=TARGET[0])
    assert not same_weights(fitted, adapter().fit(*SOURCE, X_target=TARGET[0]))
    assert len(fitted.predict(["bank"])) == 1


def test_the_loss_is_the_networks_own_whatever_the_padding(translator):
    rows, outputs = translator.tokens(["big bank loan", "money"]), translator.tokens(["banque", "grand argent prêt"])
    own = [
        translator.model(input_ids=torch.tensor(row)[None], labels=torch.tensor(output)[None].long()).loss.item()
        for row, output in zip(rows, outputs, strict=True)
    ]
    assert translator.loss(rows, outputs, [False, True]).item() == pytest.approx(np.average(own, weights=[2, 4]), 1e-4)


@pytest.mark.parametrize("beams", [1, 3])
def test_a_translation_depends_on_its_sentence_alone(translator, beams):
    rows = translator.tokens(["bank", "big water boat loan", "bank"])
    together = translator.write(rows, "", beams=beams)
    assert together == [translator.write([row], "", beams=beams)[0] for row in rows]
    assert len(together[0].split()) < 16


def test_strength_0_is_the_source_only_model_and_a_seed_repeats():
    plain, off = adapter().fit(*SOURCE), adapter(strength=0).fit(*SOURCE, **WITH_PAIRS)
    assert "without adapting" in plain.notes_[0]
    assert "its translations included" in off.notes_[0]
    assert same_weights(plain, off)
    assert same_weights(adapter().fit(*SOURCE, **WITH_PAIRS), adapter().fit(*SOURCE, **WITH_PAIRS))


def test_held_out_pairs_judge_the_training_and_are_not_trained_on(batches):
    words = [f"{a} {b} {c}" for a in RIVER for b in RIVER for c in RIVER]
    adapter(max_steps=4, batch_size=32).fit(*SOURCE, X_target=words, y_target=["eau"] * 64)
    assert len({text for texts, _ in batches for text in texts} & {*words}) == 58


def test_a_saved_model_translates_alike(model):
    model.save("model.acclimate")
    assert acclimate.load("model.acclimate").predict([*TARGET[0], " ", None]) == [*model.predict(TARGET[0]), "", ""]


def test_the_frozen_model_still_opens(monkeypatch):
    monkeypatch.chdir(FOLDER)
    for domain, expected in json.loads(MODEL.with_suffix(".json").read_text()).items():
        assert acclimate.load(MODEL).predict(["big bank", "bank"], domain=domain) == expected


def test_bart_needs_no_prompt_and_only_its_top_layers_are_kept():
    sizes = {
        f"{half}_{name}": 2 for half in ("encoder", "decoder") for name in ("layers", "attention_heads", "ffn_dim")
    }
    tokens = {"pad_token_id": 0, "eos_token_id": 1, "forced_eos_token_id": 1, "decoder_start_token_id": 1}
    config = transformers.BartConfig(vocab_size=save_tokenizer("bart"), d_model=8, **sizes, **tokens)
    transformers.BartForConditionalGeneration(config).save_pretrained("bart")
    fitted = adapter(network="bart", languages=None, trained_layers=1).fit(*SOURCE, **WITH_PAIRS)
    assert fitted.state_["prompt"] == ""
    assert fitted.state_["weights"]["tag.weight"].any()
    assert all(".layers.1." in name for name in fitted.state_["weights"].keys() - {"tag.weight"})
    assert len(fitted.predict(TARGET[0])) == 16


def test_the_prompt_comes_from_the_config_and_is_never_assumed():
    config = Pretrained.named(NETWORK).config()
    for names in (("en", "fr"), ("English", "FRENCH"), ("en_US", "fr-CA")):
        assert prompt_for(config, names) == "translate English to French: "
    assert prompt_for(config, ("en", "de")) == "English to German: "
    for names, cause in ((("fr", "en"), "none is from 'fr' to 'en'"), ((None, None), "not named")):
        with pytest.raises(InputError, match=cause):
            prompt_for(config, names)
    assert adapter(prompt="to French:", languages=None).fit(*SOURCE).state_["prompt"] == "to French: "


def test_scores_are_sacrebleus():
    given, wanted = ["the cat sat on a mat today"], ["the cat sat on the mat today"]
    scores = translation_scores(given, wanted)
    assert scores["BLEU"][0] == pytest.approx(sacrebleu.corpus_bleu(given, [wanted]).score)
    assert scores["chrF"][0] == pytest.approx(sacrebleu.corpus_chrf(given, [wanted]).score)
    assert "tok:13a" in adapter().signatures(wanted)["BLEU"]
    assert translation_scores(["猫坐在垫子上"], ["猫坐在垫子上"])["BLEU"][0] == pytest.approx(100)


def test_the_command_matches_columns_by_name_and_never_learns_from_what_it_scores():
    pd.DataFrame({"en": SOURCE[0], "fr": SOURCE[1]}).to_csv("source.csv")
    pd.DataFrame({"FR": [*TARGET[1], "eau"], "note": "=1+1", "en": [*TARGET[0], "water"]}).to_csv("all.csv")
    write("bare.txt", [*TARGET[0], "", "water"])
    assert "tok:13a" in fit("source.csv", "all.csv")
    assert json.loads(Path("run/summary.json").read_text())["true_scores"].keys() == {"BLEU", "chrF"}
    scored, table = acclimate.load("run/model.acclimate"), pd.read_csv("run/predictions.csv", keep_default_na=False)
    assert list(table.prediction) == scored.predict(list(table.en))
    assert table.note[0] == "'=1+1"
    fit("source.csv", "bare.txt")
    assert same_weights(scored, acclimate.load("run/model.acclimate"))
    run("predict", "run", "bare.txt", "--out", "out.txt")
    assert Path("out.txt").read_text("utf-8").split("\n") == [*table.prediction[:16], "", table.prediction[16], ""]


def test_the_command_reads_files_whose_lines_match():
    for name, lines in {"a.en": SOURCE[0], "a.fr": SOURCE[1], "b.en": TARGET[0], "b.fr": ["eau", *[""] * 15]}.items():
        write(name, lines)
    assert "1 of the target's sentences were learned from" in fit("a.en", "b.en")
    assert list(pd.read_csv("run/predictions.csv").en) == TARGET[0]
    assert "language of the translations" in run("predict", "run", "b.fr", "--out", "out.txt", status=2)
    write("long.en", ["bank", "bank " * 50])
    assert "long.en, sentence 2 has 55 tokens" in fit("a.en", "long.en", status=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_lines_are_read_as_people_save_them(encoding):
    Path("a.en.gz").write_bytes(gzip.compress('"a loan, too\r\nNA\r\n\r\n'.encode(encoding)))
    Path("a.fr.gz").write_bytes(gzip.compress("un prêt, là\r\n007".encode(encoding)))
    examples = read("a.en.gz", "translation")
    assert list(examples.X) == ['"a loan, too', "NA", ""]
    assert list(examples.y) == ["un prêt, là", "007", None]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.en": ["x", "y"], "a.fr": ["z"]}, "a.en has 2 lines, but a.fr has 1"),
        ({"a.en": ["x", ""], "a.fr": ["y", "z"]}, "a.en, line 2: there is a translation, but no sentence"),
        ({"a.en": ["x"], "a.fr": ["y"], "a.de": ["z"]}, "Say which holds its translations"),
        ({"a.csv": ["en,fr,de", "x,y,z"]}, "--column text=NAME"),
        ({"a.tsv": ["Hello.\tSalut.", "A big bank.\tUne grande banque."]}, "--no-header"),
    ],
)
def test_bad_files_are_named(files, message):
    for name, lines in files.items():
        write(name, lines)
    with pytest.raises(InputError, match=message):
        read(next(iter(files)), "translation")


@pytest.mark.parametrize(
    ("settings", "X", "y", "message"),
    [
        ({}, ["bank", 3], ["rive", "eau"], r"X\[1\]: the sentence must be a string"),
        ({}, ["bank"], [None], "no translations"),
        ({}, SOURCE[0], ["岸"] * 16, "cannot write"),
        ({}, ["bank " * 50], ["rive"], "over 40 tokens"),
        ({"languages": "french"}, *SOURCE, "two languages"),
        ({}, pd.Series(SOURCE[1], name="FR"), SOURCE[0], "translated into, not from"),
        ({"languages": None}, *SOURCE, "not named"),
        ({"network": FOLDER / "tiny-reader"}, *SOURCE, "no text-to-text network"),
    ],
)
def test_bad_input_is_refused(settings, X, y, message):
    with pytest.raises(InputError, match=message):
        adapter(**settings).fit(X, y)
