"""Made the tiny reader and the model file that later releases must still open. It replaces neither."""

import json
import os
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "data" / "format-1" / "tasks"
NETWORK, MODEL = FOLDER / "tiny-reader", FOLDER / "QAAdapter.acclimate"
NAMES, YEARS = ["Anna", "Boris", "Carla"], ["1901", "1950", "1999"]
FILLER = {"books": ["the", "novel", "was", "long"], "hotels": ["our", "room", "is", "clean"]}


def examples(domain, count=24, words=6):
    """Pairs of a question and a passage of filler, and their answers: the passage's one name, or its one year."""
    rng, X, y = np.random.default_rng(len(domain)), [], []
    for number in range(count):
        name, year = str(rng.choice(NAMES)), str(rng.choice(YEARS))
        passage = " ".join(rng.permutation([name, year, *rng.choice(FILLER[domain], words)]))
        X.append(("When ?" if number % 2 else "Who ?", passage))
        y.append(year if number % 2 else name)
    return X, y


if __name__ == "__main__":
    import torch
    import transformers

    from acclimate.tasks import QAAdapter

    if not NETWORK.exists():
        torch.manual_seed(0)
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "Who", "When", "?", *NAMES, *YEARS]
        words += [*FILLER["books"], *FILLER["hotels"]]
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
        config = transformers.BertConfig(
            vocab_size=len(words), max_position_embeddings=32, initializer_range=0.1, **sizes
        )
        network = transformers.BertForQuestionAnswering(config)
        network.bert.embeddings.position_embeddings.weight.data *= 0.1
        network.save_pretrained(NETWORK)
        vocabulary = {word: at for at, word in enumerate(words)}
        transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(NETWORK)
    if not MODEL.exists():
        os.chdir(FOLDER)
        model = QAAdapter(network=NETWORK.name, learning_rate=5e-3, epochs=50, random_state=0)
        model.fit(*examples("books"), X_target=[passage for _, passage in examples("hotels")[0]])
        model.state_["network"] = NETWORK.name, model.state_["network"][1]
        model.save(MODEL)
        answers = model.predict(examples("books", 6)[0])
        MODEL.with_suffix(".json").write_text(json.dumps([[answer, answer.start] for answer in answers]) + "\n")
