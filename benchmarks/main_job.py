"""Time `acclimate fit` and `acclimate predict` on generated tables, each in a process of its own.

    python benchmarks/main_job.py [TABLE ...] [--rows N] [--columns N] [--python] [--folder DIR]

With --python, the same through `fit` and `predict` on DataFrames that pandas has read.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

from processes import command, measured, script
from runs import header, row
from tables import TABLES, write_pair


def through_python(folder):
    """Prints the seconds that `fit` and `predict` take."""
    import pandas as pd

    import acclimate

    X, X_target = (pd.read_csv(folder / f"{name}.csv") for name in ("source", "target"))
    y = X.pop("y")
    model = (acclimate.AutoRegressor if y.dtype.kind == "f" else acclimate.AutoClassifier)(random_state=0)
    start = time.perf_counter()
    model.fit(X, y, X_target=X_target)
    fitted = time.perf_counter()
    model.predict(X_target)
    print(fitted - start, time.perf_counter() - fitted)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--python", action="store_true")
    parser.add_argument("--folder", type=Path, help="keep the tables here, and use those that are here already")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return through_python(arguments.child)
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"no table {', '.join(sorted(unknown))}")

    rows = arguments.rows
    header("Table", "Job", "Seconds", "Processor seconds", "GB", "Rows a second")
    with contextlib.nullcontext(arguments.folder) if arguments.folder else tempfile.TemporaryDirectory() as kept:
        for name in arguments.tables or TABLES:
            folder = Path(kept).resolve() / f"{name}-{rows}x{arguments.columns}"
            if not (folder / "target.csv").exists():
                write_pair(folder, name, rows, arguments.columns)
            if arguments.python:
                whole = measured(script(__file__, "--child", folder))
                fit, predict = map(float, whole.output.split())
                row(name, "The whole process", *whole.cells(), "")
                row(name, "`fit`", f"{fit:.1f}", "", "", "")
                row(name, "`predict`", f"{predict:.1f}", "", "", f"{rows / predict:,.0f}")
                continue
            row(name, "`fit`", *measured(command("fit source.csv target.csv --out run"), folder).cells(), "")
            predict = measured(command("predict run/model.acclimate target.csv --out run/again.csv"), folder)
            row(name, "`predict`", *predict.cells(), f"{rows / predict.seconds:,.0f}")


if __name__ == "__main__":
    sys.exit(main())
