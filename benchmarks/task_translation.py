"""Translation from English to French: each row's BLEU and chrF on held-out sentences of the target and of the source.

    python benchmarks/task_translation.py DATA/translation-en-fr --results translation.jsonl

The folder holds captions.csv, news.csv and medical.csv. One is the target, and the other two are the source.
"""

import numpy as np
import pandas as pd
from runs import header, parser, row, scored
from sacrebleu import BLEU
from sacrebleu.significance import PairedTest

from acclimate.tasks import TranslationAdapter
from acclimate.tasks.translation.metrics import translation_scores

DOMAINS = ("captions", "news", "medical")
#: Short sentences and few steps, so that a CPU can afford the table.
MOST_WORDS, STEPS, TEST, GENERAL_TEST, FEW = 16, 30, 200, 64, 100
#: The files are in the order of their documents, so whole runs of lines are held out.
RUN = 50


def split(path):
    table = pd.read_csv(path).drop_duplicates("en")
    table = table[table.en.str.split().str.len() <= MOST_WORDS]
    held_out = table.index // RUN % 3 == 0
    return table[~held_out].sample(frac=1, random_state=0), table[held_out].sample(frac=1, random_state=0)


def rows_of(source, target):
    """Each row's training pairs, what it knows of the target, and its settings."""
    few = [*target.fr[:FEW], *[None] * (len(target) - FEW)]
    return {
        "Source only": (source, {}, {}),
        "Target-trained": (target, {}, {}),
        "Adapted, no pairs": (source, {"X_target": target.en}, {}),
        f"Adapted, {FEW} pairs": (source, {"X_target": target.en, "y_target": few}, {}),
        "The network as it is": (source, {}, {"max_steps": 0}),
        f"No selection, {FEW} pairs": (source, {"X_target": target.en, "y_target": few}, {"selection": 1}),
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--target", choices=DOMAINS, default="medical")
    arguments.set_defaults(seeds=[0])
    given = arguments.parse_args()
    parts = {name: split(given.data / f"{name}.csv") for name in DOMAINS}
    target, test = parts.pop(given.target)
    source = pd.concat([train for train, _ in parts.values()])
    tests = test[:TEST], pd.concat([held[: GENERAL_TEST // 2] for _, held in parts.values()])
    print(f"{len(source)} source pairs, {len(target)} target sentences, tests of {len(tests[0])} and {len(tests[1])}")

    def translations(pairs, known, settings, seed):
        model = TranslationAdapter(**{"max_steps": STEPS, **settings}, random_state=seed)
        model.fit(pairs.en, pairs.fr, **known)
        return model.predict(tests[0].en), model.predict(tests[1].en, domain="source")

    for seed in given.seeds:
        runs = {
            name: scored(given.results, [given.target, name, seed], lambda: translations(*job, seed))  # noqa: B023
            for name, job in rows_of(source, target).items()
            if name in ("Source only", "Target-trained", *(given.only or [name]))
        }
        report(runs, tests)


def straightened(texts):
    """BLEU takes a word with a curly apostrophe for another word than that with a straight one."""
    return [text.replace("\u2019", "'") for text in texts]


def report(runs, tests):
    """p is for the difference from the source-only row's BLEU, by sacreBLEU's paired bootstrap."""
    scores = {
        name: [translation_scores(each, list(test.fr)) for each, test in zip(written, tests, strict=True)]
        for name, (written, _) in runs.items()
    }
    systems = [(name, written[0]) for name, (written, _) in runs.items()]
    paired = PairedTest(systems, {"BLEU": BLEU()}, [list(tests[0].fr)], test_type="bs")()[1]["BLEU"]
    low, high = (scores[name][0]["BLEU"][0] for name in ("Source only", "Target-trained"))
    header("Row", "BLEU", "chrF", "Gap closed", "p", "BLEU, one apostrophe", "General BLEU", "General chrF", "Seconds")
    for (name, (own, general)), test in zip(scores.items(), paired, strict=True):
        shown = [f"{each[metric][0]:.1f}" for each in (own, general) for metric in ("BLEU", "chrF")]
        closed = (own["BLEU"][0] - low) / (high - low) if high > low else np.nan
        p = "" if test.p_value is None else f"{test.p_value:.3f}"
        plain = translation_scores(straightened(runs[name][0][0]), straightened(tests[0].fr))["BLEU"][0]
        row(name, *shown[:2], f"{closed:.0%}", p, f"{plain:.1f}", *shown[2:], round(runs[name][1]))
    print(*(f"{metric}: {signature}" for metric, (_, signature) in own.items()), sep="\n")


if __name__ == "__main__":
    main()
