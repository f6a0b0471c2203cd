"""Time each main feature at three sizes, through Python and the command line.

    python benchmarks/features.py [--rows 700 7000 35000] [--only python|commands] [--cpu-time]

The table has 3 classes and 23 columns, 9 of them categories; a text has 40 words. `--rows` counts each domain's.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from processes import command, measured, script
from runs import header, row
from tables import table

from acclimate import AutoClassifier, diagnose, load
from acclimate.io.domains import Roles
from acclimate.io.files import open_data
from acclimate.io.pooled import read_domains
from acclimate.io.table import Reading

COLUMNS, WORDS, VOCABULARY = 23, 40, 20_000
#: Writing a workbook is slow, so a larger one is not made.
WORKBOOK_ROWS = 10_000
COMMANDS = {
    "fit": "fit source.csv target.csv --out run",
    "adapt": "adapt run/model.acclimate target.csv --out adapted",
    "predict": "predict run/model.acclimate target.csv --out more.csv",
    "diagnose": "diagnose source.csv target.csv",
}
STARTS = {
    "`import acclimate`": script("-c", "import acclimate"),
    "`from acclimate import AutoClassifier`": script("-c", "from acclimate import AutoClassifier"),
    "`acclimate --help`": command("--help"),
    "`acclimate fit --help`": command("fit --help"),
    "`acclimate methods`": command("methods"),
}


def texts(rows, *, is_target):
    """Words by Zipf's law. A few depend on the class, and the rarer ones on the domain."""
    rng = np.random.default_rng(is_target)
    words = np.random.default_rng(2).choice(list("aeioubdgklmnprst"), (VOCABULARY, 6)).view("U6").ravel()
    y, ranks = rng.integers(2, size=rows), (VOCABULARY ** rng.random((rows, WORDS))).astype(int)
    ranks[:, :4] = 2 * (ranks[:, :4] // 2) + y[:, None]
    ranks += 1000 * is_target * (ranks > 300)
    return list(map(" ".join, words[ranks % VOCABULARY].tolist())), y


def through_python(folder, source, target, timed):
    X, y = source.drop(columns="y"), source["y"]
    files = {"CSV": "source.csv", "Parquet": "source.parquet", ".npz": "source.npz"}
    source.to_parquet(folder / "source.parquet")
    np.savez(folder / "source.npz", X=X.select_dtypes("number"), y=y)
    if len(source) <= WORKBOOK_ROWS:
        source.to_excel(folder / files.setdefault("Excel", "source.xlsx"), index=False)
    for kind, name in files.items():
        with timed(f"Read {kind}"):
            read_domains([open_data(folder / name, Reading())], [], Roles(label="y"), Reading())
    with timed("`diagnose`"):
        diagnose(X, target, y=y)
    with timed("`fit`"):
        model = AutoClassifier(random_state=0).fit(X, y, X_target=target)
    with timed("`save`"):
        model.save(folder / "model.acclimate")
    with timed("`load`"):
        model = load(folder / "model.acclimate")
    with timed("`predict`"):
        model.predict(target)
    with timed("`predict`, 100 rows one by one"):
        for at in range(100):
            model.predict(target.iloc[at : at + 1])
    with timed("`adapt`"):
        model.adapt(target)
    (written, y), (later, _) = (texts(len(X), is_target=side) for side in (0, 1))
    with timed("`fit`, text by n-grams"):
        model = AutoClassifier(encoder="ngrams", random_state=0).fit(written, y, X_target=later)
    with timed("`predict`, text by n-grams"):
        model.predict(later)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[700, 7000, 35_000])
    parser.add_argument("--only", choices=("python", "commands"))
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine: count CPU time, not the clock's")
    arguments = parser.parse_args()
    clock, figures = time.process_time if arguments.cpu_time else time.perf_counter, defaultdict(list)

    @contextmanager
    def timed(name):
        start = clock()
        yield
        figures[name].append(clock() - start)

    def run(name, program, folder=None):
        result = measured(program, folder)
        figures[name].append(result.processor_seconds if arguments.cpu_time else result.seconds)

    for name, program in STARTS.items() if arguments.only != "python" else ():
        run(name, program)
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            source, target = (table("mixed", rows, COLUMNS, is_target=side) for side in (False, True))
            source.to_csv(folder / "source.csv", index=False)
            target.to_csv(folder / "target.csv", index=False)
            for name, line in COMMANDS.items() if arguments.only != "python" else ():
                run(f"`acclimate {name}`", command(line), folder)
            if arguments.only != "commands":
                through_python(folder, source, target, timed)
    header("Seconds", *(f"{rows:,} rows" for rows in arguments.rows))
    for name, seconds in figures.items():
        row(name, *(f"{each:.2f}" for each in seconds), *[""] * (len(arguments.rows) - len(seconds)))


if __name__ == "__main__":
    main()
