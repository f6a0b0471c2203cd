"""A Dask cluster as a joblib backend that outlives its workers.

joblib's own Dask backend scatters large arguments, and data that is scattered dies with its worker. Here the scheduler
keeps one copy of each, from which any worker can be given it again.
"""

import hashlib
import pickle
import secrets
import warnings
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any

from joblib.parallel import ParallelBackendBase

from acclimate.core.errors import AcclimateError, MissingExtraError
from acclimate.core.progress import announce

CONNECT_SECONDS, WORKER_SECONDS = 3, 30


class ClusterError(AcclimateError):
    """The cluster cannot be reached, or cannot do the work."""


class Cluster(ParallelBackendBase):
    """Runs one call a task. A call whose workers kept dying gives None."""

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self.client = client
        self._shared: dict[bytes, Any] = {}
        self._running: set[Any] = set()

    def share(self, value: object) -> Any:
        """What stands for a large value in calls. Equal values are sent once, and kept while the first one lives."""
        packed = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        future = self._shared.get(digest := hashlib.sha256(packed).digest())
        if future is None or future.status == "error":
            future = self._shared[digest] = self._submitted("rows", pickle.loads, packed)
            weakref.finalize(value, self._shared.pop, digest, None)
        return future

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return 2  # With one, joblib would do the work here. Every call is submitted at once, so more would add nothing.

    def submit(self, func: Any, callback: Callable[[Any], None] | None = None) -> Any:
        ((function, arguments, _),) = func.items
        self._running.add(future := self._submitted("fit", function, *arguments))
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> list[Any]:
        from distributed import KilledWorker

        self._running.discard(future)
        try:
            return [future.result()]
        except KilledWorker:
            return [None]
        except CancelledError:
            raise _lost() from None

    def abort_everything(self, ensure_ready: bool = True) -> None:
        while self._running:
            self._running.pop().release()

    def _submitted(self, name: str, function: Callable[..., object], *arguments: object) -> Any:
        if self.client.status != "running":
            raise _lost()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, key=f"acclimate-{name}-{secrets.token_hex(16)}")


_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def current_cluster() -> Cluster | None:
    return _cluster.get()


@contextmanager
def using(cluster: Cluster | None) -> Iterator[None]:
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


@contextmanager
def on_cluster(address: Any) -> Iterator[None]:
    """Within the block, members, a search's candidates and a benchmark's runs are fitted by a Dask cluster's workers.

    `address` is the scheduler's, such as "tcp://10.0.0.5:8786", or a Dask cluster or client. None changes nothing.
    Rows travel to the scheduler and the workers, and each side runs what the other sends: use a cluster that you trust.
    """
    with ExitStack() as stack:
        if address is not None:
            client = address if hasattr(address, "submit") else stack.enter_context(_connected(address))
            _check_workers(client)
            stack.enter_context(using(Cluster(client)))
        yield


def _connected(address: Any) -> Any:
    try:
        from distributed import Client
        from distributed.comm import get_address_host
    except ImportError as error:
        raise MissingExtraError("A cluster", "cluster") from error
    announce("Connecting to the cluster")
    try:
        # Dask would take an empty address for none, and start a cluster of its own.
        if not (hasattr(address, "scheduler_address") or (address and get_address_host(address))):
            raise ValueError("it names no host")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ClusterError(f"No Dask scheduler answers at {address}. Check the address, and that it runs.") from None
    except (TypeError, ValueError, RuntimeError) as error:
        cause = str(error).rstrip(".")
        raise ClusterError(f"{address!r} cannot be used: {cause}. An address is like tcp://10.0.0.5:8786.") from None


def _check_workers(client: Any) -> None:
    """A task, unlike a question to the scheduler, makes a cluster that grows on demand start a worker."""
    announce("Waiting for a worker")
    first = client.submit(int, pure=False)
    try:
        first.result(timeout=WORKER_SECONDS)
    except TimeoutError:
        raise ClusterError(f"The cluster has had no free worker for {WORKER_SECONDS} seconds. Start some.") from None

    def release() -> str | None:  # Sent whole, so that it runs where the package is missing.
        with suppress(ImportError):
            return version("acclimate")
        return None

    for worker, found in client.run(release, on_error="ignore").items():
        if found != release():
            has = f"has acclimate {found}" if found else "lacks acclimate"
            raise ClusterError(f"The worker {worker} {has}. Install acclimate {release()} on every worker.")


def _lost() -> ClusterError:
    return ClusterError("The connection to the cluster's scheduler was lost.")
