"""Independent fits side by side, in threads or on workers, and the matrix libraries' own threads."""

import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cache
from pathlib import PurePath
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from acclimate.core.cluster import Cluster, ClusterError, current_cluster, using
from acclimate.core.parcel import Parcel, answered
from acclimate.core.progress import announce

Item = TypeVar("Item")
Result = TypeVar("Result")

KILLED = "Every worker that tried this work died. It may need more memory than a worker has."


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Loads SciPy's matrix library, so that it is found.

    return ThreadpoolController()


def product_threads() -> int | None:
    """How many threads the matrix libraries may use now, if that is known."""
    return max((library["num_threads"] for library in _libraries().select(user_api="blas").info()), default=None)


def single_threaded_products() -> AbstractContextManager[object]:
    return _libraries().limit(limits=1, user_api="blas")


def one_thread_pool() -> AbstractContextManager[object]:
    """Rest SciPy's threads. Its wheel and NumPy's each bring a pool that spins when idle, and slows the other."""
    paths = [library.filepath for library in _libraries().lib_controllers]
    scipys = [path for path in paths if {"scipy", "scipy.libs"} & set(PurePath(path).parts[-3:-1])]
    return _libraries().select(filepath=scipys).limit(limits=1)


class _OneCoreEach:
    """Single-threaded products for as long as any thread is at work.

    Threads that each saved and restored the limit, or the warning filters, could leave them changed.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._settings = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._settings.enter_context(single_threaded_products())
                self._settings.enter_context(warnings.catch_warnings())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._settings.close()


_ONE_CORE_EACH = _OneCoreEach()


@contextmanager
def in_this_thread() -> Iterator[None]:
    """Within the block, work is done here and in order: for work that is watched, or that changes shared objects."""
    with using(None), parallel_config(backend="sequential"):
        yield


def workers() -> Any:
    """The joblib backend that would take work to other processes, or None if work stays in this one."""
    if cluster := current_cluster():
        return cluster
    backend = get_active_backend(prefer="threads")[0]
    if getattr(backend, "uses_threads", False):
        return None
    return Cluster(backend.client) if type(backend).__name__ == "DaskDistributedBackend" else backend


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], stage: str, *, threads: bool = True
) -> list[Result]:
    """`work` on each item, in order, each with one core's arithmetic.

    It runs on the workers if there are any. Otherwise it runs in threads, which start at once and share the data, or
    without `threads` one item after another. So it must return all that it finds: a change to an object may be lost.
    """
    results: dict[int, Result] = {}
    announce(stage, 0, len(items))
    with closing(as_finished(work, items, threads=threads)) as finished:
        for place, result in finished:
            results[place] = result
            announce(stage, len(results), len(items))
    return [results[place] for place in range(len(items))]


def as_finished(
    work: Callable[[Item], Result], items: Sequence[Item], *, threads: bool = True, if_killed: Result | None = None
) -> Generator[tuple[int, Result], None, None]:
    """Each item's place and result, as `in_parallel` gets them. `if_killed` answers for work that kills its workers."""
    if backend := workers():
        killed = set(range(len(items)))
        for place, result in _on_workers(backend, work, items):
            killed.remove(place)
            yield place, result
        # A worker's death is laid to every task that it held, so each is tried once more on its own.
        for place in sorted(killed):
            if not (again := list(_on_workers(backend, work, [items[place]]))) and if_killed is None:
                raise ClusterError(KILLED)
            yield place, again[0][1] if again else if_killed  # type: ignore[misc]
        return
    with _ONE_CORE_EACH, single_threaded_products():
        if threads:
            parallel = Parallel(-1, prefer="threads", return_as="generator", batch_size=1)
            yield from enumerate(parallel(map(delayed(work), items)))
        else:
            yield from enumerate(map(work, items))


def _on_workers(backend: Any, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
    parcels = [Parcel(work, item) for item in items]
    large = {id(value): value for parcel in parcels for value in parcel.large}
    if isinstance(backend, Cluster):
        large = {key: backend.share(value) for key, value in large.items()}
    calls = [
        delayed(_as_worker)(place, parcel.packed, *(large[id(value)] for value in parcel.large))
        for place, parcel in enumerate(parcels)
    ]
    parallel = Parallel(
        get_active_backend()[1] or -1,
        backend,
        return_as="generator_unordered",
        batch_size=1,
        pre_dispatch="all",
        max_nbytes=None,
    )
    for place, answer in filter(None, parallel(calls)):
        yield place, parcels[place].result(answer)


def _as_worker(place: int, packed: bytes, *large: object) -> tuple[int, bytes]:
    with _ONE_CORE_EACH, in_this_thread():
        return place, answered(packed, large)
