"""Blocks of rows worked on by threads while later ones are being made, with only a few in memory at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import count
from threading import Lock
from typing import TypeVar

from joblib import cpu_count

from acclimate.core.parallel import product_threads, single_threaded_products

Item = TypeVar("Item")
Result = TypeVar("Result")

#: One thread makes the blocks, and cannot keep more than this many busy.
MOST_THREADS = 4
_lent = Lock()


def streamed(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`work` on each item, in order, in this many threads beside the caller's. With none, the caller does it."""
    if not threads:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(copy_context().run, work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The items, none of which is None, each made in another thread while the one before it is in use."""
    for item in streamed(lambda _: next(items, None), count(), 1):
        if item is None:
            return
        yield item


@contextmanager
def borrowed_threads(wanted: bool) -> Iterator[int]:
    """How many threads to stream with: those of the matrix library, which does without them meanwhile.

    So a user's limit, such as OMP_NUM_THREADS=1, holds here too. Only one caller at a time gets any.
    """
    if not (wanted and _lent.acquire(blocking=False)):
        yield 0
        return
    try:
        threads = min(product_threads() or MOST_THREADS, cpu_count(), MOST_THREADS)
        with single_threaded_products():
            yield threads if threads > 1 else 0
    finally:
        _lent.release()
