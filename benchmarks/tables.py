"""Generated source and target tables, with correlated columns and a shift."""

import numpy as np
import pandas as pd

#: Classes (0 for regression), the spread of the columns' offsets, and the share of columns that are categories.
TABLES = {
    "binary": (2, 0.4, 0),
    "ten-classes": (10, 0.4, 0),
    "regression": (0, 0.1, 0),
    "mixed": (3, 0.1, 0.4),
    "mixed-regression": (0, 0.1, 0.4),
}
BLOCK_ROWS = 50_000


def table(name, rows, columns, *, is_target, seed=0):
    """The source's has the label `y`."""
    classes, spread, categories = TABLES[name]
    rng = np.random.default_rng(0)
    centres, loadings = 0.3 * rng.standard_normal((max(classes, 1), columns)), 0.4 * rng.standard_normal((8, columns))
    offsets, slopes = spread * rng.standard_normal(columns), rng.standard_normal(columns)

    rng = np.random.default_rng([seed, 1 + is_target])
    y = rng.integers(len(centres), size=rows)
    X = centres[y] + rng.standard_normal((rows, 8)) @ loadings + rng.standard_normal((rows, columns))
    frame = pd.DataFrame((X + is_target * offsets).round(3)).add_prefix("c")
    for column in range(int(categories * columns)):
        levels = np.clip(1.5 * X[:, column] + 4 + is_target / 2, 0, 7).astype(int)
        frame[f"c{column}"] = np.array(list("abcdefgh"), dtype=object)[levels]
    if not is_target:
        frame["y"] = y if classes else np.exp((X @ slopes + 3 * np.sin(2 * X[:, 0])) / 25).round(4)
    return frame


def write_pair(folder, name, rows, columns):
    """source.csv and target.csv, in constant memory. Arrow's writer is ten times quicker than pandas'."""
    import pyarrow as pa
    from pyarrow import csv

    folder.mkdir(parents=True, exist_ok=True)
    for side in ("source", "target"):
        with (folder / f"{side}.csv").open("wb") as file:
            for start in range(0, rows, BLOCK_ROWS):
                block = table(name, min(BLOCK_ROWS, rows - start), columns, is_target=side == "target", seed=start)
                options = csv.WriteOptions(include_header=not start, quoting_style="none")
                csv.write_csv(pa.Table.from_pandas(block), file, options)
