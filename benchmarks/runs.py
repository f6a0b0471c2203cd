"""Scored runs that are kept in a file as they finish, so that a long table can be stopped, resumed and shared out."""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np

from acclimate.bench.journal import Journal
from acclimate.bench.spread import spread as spread

_journal = cache(Journal)


def parser(description):
    """The arguments that every benchmark of this kind takes."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument(
        "--results", type=Path, required=True, help="a .jsonl file; runs that it holds are not repeated"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", metavar="METHOD", help="only these rows of the table")
    return parser


def scored(results, key, run):
    """The score that `run()` returns and its processor seconds, from the file if `key` is there."""
    journal = _journal(results.absolute())
    if not (record := journal.get(key)):
        started = time.process_time()
        record = journal.add(key, {"score": run(), "seconds": time.process_time() - started})
    return record["score"], record["seconds"]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    row(*names)
    print("|---" * len(names) + "|")


def labelled_arrays(path):
    with np.load(path) as arrays:
        return arrays["X"], arrays["y"]


def embedded_images(folder, encoder):
    """The embeddings of a folder with a subfolder a class, and the class names. Embeddings are cached."""
    from acclimate import image_folder
    from acclimate.encode.networks import Network

    paths, labels = image_folder(folder)
    return np.array(Network.named(encoder).embed(list(paths))), np.array(labels)
