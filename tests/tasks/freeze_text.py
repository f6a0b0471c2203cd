"""Made the tiny encoder, and the files of the text and relation models that later releases must still open.

It replaces none of them.
"""

import json
import os
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "data" / "format-1" / "tasks"
NETWORK = FOLDER / "tiny-masked-words"
#: For a bad review, then a good one.
SHARED = ["awful", "great"]
OWN = {"books": ["dull", "gripping"], "kitchen": ["leaky", "sturdy"]}
FILLER = {"books": ["novel", "author", "plot"], "kitchen": ["kettle", "lid", "blade"]}
COMMON = ["the", "was", "so", "very"]
NAMES, VERBS = ["anna", "boris", "carla", "dmitri"], {"met": "social", "hired": "role", "and": "no_relation"}


def reviews(domain, count=60):
    """Each has its domain's own word for its label, and two in three the shared one."""
    rng, y = np.random.default_rng(len(domain)), np.arange(count) % 2
    texts = [
        [*rng.choice(COMMON, 2), *rng.choice(FILLER[domain], 2), OWN[domain][label], *[SHARED[label]] * bool(at % 3)]
        for at, label in enumerate(y)
    ]
    return [" ".join(rng.permutation(words)) for words in texts], np.array(["bad", "good"])[y]


def sentences(domain, count=48):
    """Two names, and between them a verb that gives their relation."""
    rng, X, y = np.random.default_rng(len(domain)), [], []
    for verb in list(VERBS) * (count // 3):
        head, tail = map(str, rng.permutation(NAMES)[:2])
        X.append((" ".join([rng.choice(FILLER[domain]), head, verb, tail, rng.choice(FILLER[domain])]), head, tail))
        y.append(VERBS[verb])
    return X, y


#: Each method's settings, and what makes its examples.
FROZEN = {
    "SCL": ({}, reviews),
    "AdaptivePretraining": ({"layers": 1}, reviews),
    "RelationAdapter": ({"layers": 1}, sentences),
}


def check_frozen(method):
    """To be called in FOLDER."""
    import acclimate

    model, expected = acclimate.load(f"{method}.acclimate"), json.loads(Path(f"{method}.json").read_text())
    assert model.classes_.tolist() == expected["classes"]
    np.testing.assert_allclose(model.predict_proba(expected["X"]), expected["probabilities"], atol=2e-3)


if __name__ == "__main__":
    import sys

    import torch
    import transformers

    from acclimate import tasks

    if not NETWORK.exists():
        torch.manual_seed(0)
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"[]{}", *SHARED, *COMMON, *NAMES, *VERBS]
        words += [word for group in (OWN, FILLER) for own in group.values() for word in own]
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
        config = transformers.BertConfig(vocab_size=len(words), max_position_embeddings=32, **sizes)
        network = transformers.BertForMaskedLM(config)
        network.bert.embeddings.word_embeddings.weight.data *= 10
        network.save_pretrained(NETWORK)
        transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained(NETWORK)
    os.chdir(FOLDER)
    for method in sys.argv[1:]:
        if not (path := Path(f"{method}.acclimate")).exists():
            settings, make = FROZEN[method]
            model = getattr(tasks, method)(random_state=0, **settings, **{"network": NETWORK.name} if settings else {})
            model.fit(*make("books"), X_target=make("kitchen")[0])
            if settings:
                model.state_["network"] = NETWORK.name, model.state_["network"][1]
            model.save(path)
            X = make("kitchen", 6)[0]
            kept = {"X": X, "classes": model.classes_.tolist(), "probabilities": model.predict_proba(X).tolist()}
            path.with_suffix(".json").write_text(json.dumps(kept) + "\n")
