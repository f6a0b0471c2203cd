"""Question answering: each row's exact match and F1 on held-out passages of the target.

    python benchmarks/task_qa.py DATA/qa-squad-subjqa --results qa.jsonl --target tripadvisor

The source is SQuAD, unless --source names another.
The target "reworded" needs no data: its source and target are made here.
"""

import numpy as np
import pandas as pd
from runs import header, parser, row, scored

from acclimate.tasks import QAAdapter, read
from acclimate.tasks.language import sharing_frozen_states
from acclimate.tasks.qa.metrics import answer_scores

#: Short passages and one trained layer, so that a CPU can afford the table.
MOST_CHARACTERS, TRAIN, TEST, FEW = 600, 200, 170, 50
FILES = {
    "squad": "squad_wikipedia.csv",
    "tripadvisor": "tripadvisor_reviews.csv",
    "electronics": "electronics_reviews.csv",
}
REAL = {"trained_layers": 1}
MADE = {"network": "google/bert_uncased_L-2_H-128_A-2", "learning_rate": 5e-4, "epochs": 1}
WORDS = {
    "who": "Anna Boris Carla David Elena Felix Grace Henry Irene Jacob Karen Louis Maria Nina Oscar Paula",
    "did": "painted cleaned repaired ordered borrowed dropped carried opened",
    "what": "lamp piano table mirror clock basket ladder kettle carpet bicycle window bottle camera jacket drum fence",
    "where": "Paris Rome Berlin Madrid Vienna Oslo Lisbon Dublin Prague Athens Cairo Lima Tokyo Delhi Sydney Boston",
}
QUESTIONS = {"who": "Who {did} the {what}?", "what": "What has {who} {did}?", "where": "Where is the {what} now?"}
PLAIN, REWORDED = "{who} {did} the {what} in {where}.", "The {what} was in {where} when it was {did} by {who}."


def reviews(path):
    """Short examples to train on, and the rest, which share no passage with them."""
    examples = read(path, "qa")
    table = examples.X.assign(answers=examples.y)
    table = table[table.context.str.len() <= MOST_CHARACTERS]
    passages = pd.factorize(table.context)[0]
    table = table.iloc[np.argsort(np.random.default_rng(0).permutation(len(table))[passages], kind="stable")]
    return table[:TRAIN], table[~table.context.isin(table.context[:TRAIN])][:TEST]


def made(sentence, count, seed):
    """Passages of three facts, each with a question about one of them."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        drawn = {part: rng.choice(words.split(), 3, replace=False) for part, words in WORDS.items()}
        facts = [{part: str(words[at]) for part, words in drawn.items()} for at in range(3)]
        fact, part = facts[rng.integers(3)], rng.choice(list(QUESTIONS))
        context = " ".join(sentence.format(**each) for each in facts)
        rows.append((QUESTIONS[part].format(**fact), context, [fact[part]]))
    return pd.DataFrame(rows, columns=["question", "context", "answers"])


def rows_of(source, target):
    """Each row's training examples, what it knows of the target, and its settings."""
    passages, questions = {"X_target": list(target.context)}, {"X_target": target[["question", "context"]]}
    few = [*target.answers[:FEW], *[None] * (len(target) - FEW)]
    always = {"hold_out": 0}
    return {
        "Source only": (source, {}, always),
        "Target-trained": (target, {}, always),
        "Default": (source, questions, {}),
        "Questions": (source, questions, always),
        "Passages": (source, passages, always),
        "Passages, generated answers": (source, passages, {"generated_answers": 1}),
        "Passages, generator": (source, passages, always | {"generator": "google/flan-t5-small"}),
        f"Questions, {FEW} answers": (source, questions | {"y_target": few}, {}),
        "The network as it is": (source, {}, {"max_steps": 0}),
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--source", choices=FILES, default="squad")
    arguments.add_argument("--target", choices=[*FILES, "reworded"], default="tripadvisor")
    arguments.set_defaults(seeds=[0])
    given = arguments.parse_args()
    if given.target == "reworded":
        source, target, test = made(PLAIN, 3000, 0), made(REWORDED, 3000, 1), made(REWORDED, 400, 2)
        test = test[~test.context.isin(target.context)]
    else:
        source = reviews(given.data / FILES[given.source])[0]
        target, test = reviews(given.data / FILES[given.target])
    print(f"{len(source)} source examples, {len(target)} of the target, and a test of {len(test)}")

    def scores(examples, known, settings, seed):
        """Each test question's exact match and F1."""
        model = QAAdapter(**(MADE if given.target == "reworded" else REAL), **settings, random_state=seed)
        predictions = model.fit(examples, examples.answers, **known).predict(test[["question", "context"]])
        return [[*answer_scores([each], [gold]).values()] for each, gold in zip(predictions, test.answers, strict=True)]

    runs = {}
    with sharing_frozen_states():
        for name, job in rows_of(source, target).items():
            if name in ("Source only", "Target-trained", *(given.only or [name])):
                runs[name] = [
                    scored(given.results, [given.source, given.target, name, seed], lambda: scores(*job, seed))  # noqa: B023
                    for seed in given.seeds
                ]
    report(runs)


def report(runs):
    """The error is the standard error, over the test's questions, of the gain in F1."""
    means = {name: 100 * np.mean([score for score, _ in own], axis=0) for name, own in runs.items()}
    low, high = (means[name][:, 1] for name in ("Source only", "Target-trained"))
    header("Row", "Exact match", "F1", "Gain", "Gap closed", "Seconds")
    for name, scores in means.items():
        gains = scores[:, 1] - low
        gain = f"{gains.mean():+.1f} ± {gains.std() / len(gains) ** 0.5:.1f}"
        closed, seconds = gains.mean() / (high - low).mean(), sum(seconds for _, seconds in runs[name])
        row(name, *(f"{each:.1f}" for each in scores.mean(0)), gain, f"{closed:.0%}", round(seconds))


if __name__ == "__main__":
    main()
