import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import acclimate
from acclimate.encode import hub, media
from acclimate.encode.encoders import fit_encoder
from acclimate.encode.media import Media, column_kind
from acclimate.encode.ngrams import NgramColumn
from acclimate.encode.words import words_of
from acclimate.report import Run, render_report


def ngrams(source, target=()):
    column = NgramColumn.fit(pd.Series(source, name="text", dtype=object), pd.Series(target, dtype=object))
    return column, [column.term(position) for position in range(column.width)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\u2019t STOP, ever!", ["don't", "stop", "ever", "!"]),
        ("很好用 iPhone手机", ["很", "好", "用", "iphone", "手", "机"]),
        ("बहुत अच्छा।", ["बहुत", "अच्छा"]),
        ("cafe\u0301 \uff21\uff22", ["café", "ab"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"The parcel came {n} days late, and broken." for n in range(100)], "text"),
        ([f"包裹晚了{n}天而且已经坏了" for n in range(100)], "text"),
        (["no comment"] * 70 + [f"we had to wait {n} minutes for it" for n in range(30)], "text"),
        ([f"Possession of substance {int(1.05**n)}" for n in range(100)], "category"),
        ([f"ORD-{n:05}-X" for n in range(100)], "category"),
        ([f"https://example.org/a/b/{n}" for n in range(100)], "category"),
        ([f"2024-01-01 10:{n // 60:02}:{n % 60:02}" for n in range(100)], "category"),
        (["I strongly agree with this statement", "I do not agree with it at all"] * 50, "category"),
        (pd.Categorical([f"The parcel came {n} days late." for n in range(100)]), "category"),
        ([f"photos/{n}.jpg" for n in range(100)], "category"),
    ],
)
def test_free_text_is_told_from_ids_and_categories(cells, kind):
    assert column_kind(pd.Series(cells), pd.Series(cells), alone=False) == kind


def test_ngrams_are_tfidf_over_both_domains(reviews):
    source, target = reviews("books")[0], reviews("kitchen")[0]
    column, terms = ngrams(source, target)
    peer = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True).fit(sorted({*source, *target}))
    assert sorted(terms) == peer.get_feature_names_out().tolist()
    rows = [*target, "", "unknown words only"]
    expected = peer.transform(rows)[:, [peer.vocabulary_[term] for term in terms]]
    np.testing.assert_allclose(column.features(pd.Series(rows)).toarray(), expected.toarray(), atol=1e-6)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(["a", "bb", "cc", "dd", "e"]), min_size=3, max_size=6).map(" ".join)))
def test_every_term_is_in_three_different_texts(texts):
    for term in ngrams(texts * 3, texts)[1]:
        assert sum(f" {term} " in f" {text} " for text in set(texts)) >= 3


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.none() | st.text(st.characters(), max_size=30), min_size=1, max_size=12))
def test_any_text_gives_finite_rows_that_do_not_depend_on_their_batch(texts):
    column = ngrams([f"{text}{ending}" for text in texts for ending in "abc"])[0]
    whole = column.features(pd.Series(texts, dtype=object)).toarray()
    assert np.isfinite(whole).all()
    np.testing.assert_allclose(column.features(pd.Series(texts[-1:], dtype=object)).toarray()[0], whole[-1], atol=1e-6)


def test_a_list_of_texts_from_fit_to_report(reviews, tmp_path):
    (X, y), (X_target, truth) = reviews("books"), reviews("kitchen")
    X[0] += " zygomorphic"
    model = acclimate.AutoClassifier(encoder="ngrams", random_state=0).fit(X, y, X_target=pd.Series(X_target, name="t"))
    assert (model.predict(X_target) == truth).mean() > 0.9
    model.save(tmp_path / "model")
    for rows in (np.array(X_target), pd.DataFrame({"review": X_target})):
        np.testing.assert_allclose(
            acclimate.load(tmp_path / "model").predict_proba(rows), model.predict_proba(X_target)
        )
    assert b"zygomorphic" not in zipfile.ZipFile(tmp_path / "model").read("model.json")

    (column,) = model.diagnosis_.columns
    assert (column.kind, column.change) == ("text", "content")
    assert set(column.histogram.levels) == {"novel", "author", "chapter", "plot", "kettle", "handle", "blade", "lid"}
    source_words, target_words = render_report(Run(model, "a", "b", "stars")).split("Typical of the")[1:]
    assert "novel" in source_words
    assert "kettle" not in source_words
    assert "kettle" in target_words


def test_alike_texts_have_no_marking_words(reviews):
    texts = reviews("books", 200)[0]
    (column,) = acclimate.diagnose(texts[:100], texts[100:], encoder="ngrams").columns
    assert (column.size, column.histogram) == (0, None)


def test_chinese_needs_no_spaces():
    rng, y = np.random.default_rng(0), np.arange(80) % 2

    def texts(things):
        moods = [rng.choice(["非常满意", "质量很好"] if label else ["非常失望", "质量太差"]) for label in y]
        return [f"这{rng.choice(things)}{mood}{''.join(rng.choice(list('我们今天已经收到'), 3))}" for mood in moods]

    X, X_target = texts(["小说", "故事"]), texts(["水壶", "菜刀"])
    assert acclimate.NoAdaptation().fit(X, y, X_target=X_target).score(X_target, y) > 0.9
    assert {"水壶", "小说"} & set(acclimate.diagnose(X, X_target).columns[0].histogram.levels)


def test_names_are_ids_unless_asked_for_as_text():
    y = np.arange(80) % 2
    stems = ["".join(letters) for letters in np.random.default_rng(0).choice(list("bdklmrt"), (160, 5))]
    names = [stem + ("ova" if number % 2 else "sson") for number, stem in enumerate(stems)]
    X, X_target = (pd.DataFrame({"name": part, "noise": np.sin(np.arange(80.0))}) for part in (names[:80], names[80:]))
    assert "Left out 'name'" in acclimate.diagnose(X, X_target).notes[0]
    assert acclimate.AutoClassifier(text="name", random_state=0).fit(X, y, X_target=X_target).score(X_target, y) == 1


def test_each_representation_has_the_ordinary_columns_and_one_encoder(reviews, text_network):
    X = pd.DataFrame({"review": [None, *reviews("books")[0][1:]], "year": 2000.0 + np.arange(60) % 7})
    encoder = fit_encoder(X, X, media=Media((str(text_network),)))
    matrix = encoder(X)
    embedded, counted = (encoder.representations[name](matrix) for name in ("tiny-text", "n-grams"))
    assert sparse.issparse(counted)
    assert embedded.shape == (60, 33)
    assert counted.shape[1] == matrix.shape[1] - 32
    for part in (embedded, counted.toarray()):
        np.testing.assert_allclose(part[:, encoder.positions["year"]], X.year - X.year.mean())
    np.testing.assert_allclose(embedded[0, 1:], embedded[1:, 1:].mean(axis=0), atol=1e-6)


def test_the_default_sentence_encoder_joins_the_ngrams(reviews, text_network, monkeypatch):
    monkeypatch.setattr(media, "TEXT_ENCODER", str(text_network))
    (X, y), (X_target, truth) = reviews("books"), reviews("kitchen")
    for model in (acclimate.CORAL(), acclimate.AutoClassifier(random_state=0)):
        assert model.fit(X, y, X_target=X_target).score(X_target, truth) > 0.9
        assert list(model.predictor_.encoder.representations) == ["tiny-text", "n-grams"]


@pytest.mark.parametrize(
    ("has_extra", "most", "note"),
    [(False, 10**6, "'pretrained' extra"), (True, 10**6, "out of reach"), (True, 9, "hours")],
)
def test_without_a_sentence_encoder_a_note_says_why(reviews, monkeypatch, has_extra, most, note):
    monkeypatch.setattr(hub, "has_extra", lambda: has_extra)
    monkeypatch.setattr(media, "MOST_CHARACTERS", most)
    X, y = reviews("books")
    model = acclimate.NoAdaptation().fit(X, y)
    assert note in model.notes_[0]
    assert model.score(X, y) == 1


def test_one_text_is_not_a_list_of_them(reviews):
    with pytest.raises(acclimate.InputError, match="Pass a list"):
        acclimate.NoAdaptation().fit(*reviews("books")).predict("a great novel")
