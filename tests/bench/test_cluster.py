"""Work on a cluster of this test's own, on the loopback address, gives what one process gives."""

import os
import signal
import socket
import sys
import threading
from contextlib import contextmanager

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import acclimate
from acclimate.bench import benchmark
from acclimate.core import cluster as connection
from acclimate.core.cluster import ClusterError, on_cluster
from acclimate.core.errors import InputError, MissingExtraError
from acclimate.core.parallel import in_parallel, in_this_thread
from acclimate.core.progress import listening
from acclimate.core.steps import Rescale

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="forks its workers, and kills them with a signal")


def local_cluster(**settings):
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp://", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return distributed.LocalCluster(dashboard_address=None, silence_logs=50, **on_loopback, **settings)


@pytest.fixture(scope="module")
def client():
    # Workers are forked from one that has done the imports, so that replacing them costs little.
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        distributed.utils.get_mp_context().set_forkserver_preload(["distributed", "acclimate.bench.runner"])
        with (
            local_cluster(n_workers=2, threads_per_worker=1, memory_limit=None) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client


@contextmanager
def on_workers(client, *, dying):
    """If `dying`, the workers are killed once some work is done and more is under way. They then start afresh."""
    client.wait_for_workers(2, timeout=120)
    alive = list(client.run(os.getpid).values()) if dying else []

    def kill(stage, done, total):
        while alive and 0 < done < (total or 0) - 1:
            os.kill(alive.pop(), signal.SIGKILL)

    before = fits(client)
    with on_cluster(client.scheduler.address), listening(kill):
        yield
    assert not alive
    assert fits(client) - before


def fits(client):
    """The latest tasks of fitting that the scheduler has seen."""
    return {each.key for each in client.cluster.scheduler.transition_log if each.key.startswith("acclimate-fit")}


@pytest.fixture(scope="module")
def wide():
    """Large enough to travel apart from the work, and with enough telling columns for the self-trained members."""
    rng, y = np.random.default_rng(0), np.arange(240) % 3
    centres = rng.normal(size=(3, 40))
    return centres[y] + rng.normal(size=(240, 40)), y, 1.5 * centres[y] + rng.normal(1, 1, size=(240, 40))


@pytest.fixture(scope="module")
def automatic(wide):
    return acclimate.AutoClassifier(random_state=0).fit(wide[0], wide[1], X_target=wide[2])


@pytest.mark.parametrize("dying", [False, True])
def test_the_automatic_mode_gives_the_same_model(client, wide, automatic, dying, tmp_path):
    X, y, X_target = wide
    with on_workers(client, dying=dying):
        there = acclimate.AutoClassifier(random_state=0).fit(X, y, X_target=X_target)
    assert np.array_equal(there.predict_proba(X_target), automatic.predict_proba(X_target))
    assert (there.estimate_, there.members_, there.notes_) == (
        automatic.estimate_,
        automatic.members_,
        automatic.notes_,
    )
    assert any(member.method == "SelfTraining" and member.weight for member in there.members_)
    # Steps that members share are still one.
    there.save(tmp_path / "there")
    automatic.save(tmp_path / "here")
    assert (tmp_path / "there").stat().st_size == pytest.approx((tmp_path / "here").stat().st_size, rel=0.02)


@pytest.mark.parametrize(
    ("model", "dying"),
    [
        (acclimate.Search(criterion="reverse", random_state=0), True),
        (acclimate.BPDA(random_state=0), False),
        (acclimate.LeaveOneDomainOut(candidates=[acclimate.CORAL(), acclimate.TrAdaBoost()], random_state=0), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_search_makes_the_same_choice(client, wide, model, dying):
    def fitted():
        model.fit(wide[0], wide[1], X_target=wide[2], domains=np.arange(240) // 80)
        return model.candidates_, model.notes_, model.predict_proba(wide[2]).tolist()

    here = fitted()
    with on_workers(client, dying=dying):
        assert fitted() == here


@pytest.mark.parametrize("dying", [False, True])
def test_a_benchmark_gives_the_same_scores(client, blobs, dying):
    domains = {"a": blobs(0, 0, 300, 30), "b": blobs(1, 3, 300, 30)}
    methods = ["CORAL", "DomainScaling", "TrAdaBoost"]
    here = benchmark(domains, methods, seeds=2)
    with on_workers(client, dying=dying):
        there = benchmark(domains, methods, seeds=2)
    pd.testing.assert_frame_equal(
        there.runs.drop(columns="seconds"), here.runs.drop(columns="seconds"), check_exact=True
    )


def test_the_commands_take_an_address(client, folder, run):
    address, tables = client.scheduler.address, ("sites/north.csv", "sites/south.csv", "--label", "ill")
    comparing = ("bench", "sites", "--label", "ill", "--method", "CORAL", "--pair", "north:", "--seeds", 1)
    for command, result in ((("fit", *tables), "predictions.csv"), (comparing, "results.csv")):
        before = fits(client)
        run(*command, "--out", "here")
        run(*command, "--out", "there", "--cluster", address)
        assert fits(client) - before
        assert (folder.parent / "there" / result).read_text() == (folder.parent / "here" / result).read_text()


def test_large_rows_are_sent_once_and_never_back(client, monkeypatch):
    X, step, sent = np.ones((1000, 50)), Rescale(None, np.full(50, 2.0)), []
    submit = connection.Cluster._submitted
    monkeypatch.setattr(
        connection.Cluster,
        "_submitted",
        lambda self, name, *given: (
            sent.extend(len(each) for each in given if isinstance(each, bytes)) or submit(self, name, *given)
        ),
    )
    with on_workers(client, dying=False):
        for rows in (X, X, X.copy()):
            results = in_parallel(lambda k, rows=rows: (k * step(rows).sum(), rows, step, os.getpid()), range(4), "")
            assert [result[0] for result in results] == [0, 1e5, 2e5, 3e5]
            assert all(same is rows and own is step and pid != os.getpid() for _, same, own, pid in results)
        assert X.nbytes < sum(sent) < 1.2 * X.nbytes
        X[0, 0] = 2
        assert in_parallel(lambda _: X.sum(), [0], "") == [50_001]
        with in_this_thread():
            assert in_parallel(lambda _: threading.get_ident(), range(2), "") == [threading.get_ident()] * 2


def test_errors_come_back_as_they_were_raised(client):
    def fail(error):
        raise error

    with on_cluster(client):
        for error in (InputError("Too few rows."), MissingExtraError("Training", "deep")):
            with pytest.raises(type(error), match=str(error)[:12]):
                in_parallel(fail, [error], "")
        with pytest.raises(InputError, match="cannot be sent"):
            in_parallel(str, [threading.Lock()], "")
        assert in_parallel(abs, [-1, -2], "") == [1, 2]
    assert client.status == "running"


def test_a_worker_with_another_release_is_refused(client, monkeypatch):
    here = os.getpid()
    monkeypatch.setattr(connection, "version", lambda name: "2.0" if os.getpid() == here else "1.0")
    with pytest.raises(ClusterError, match=r"has acclimate 1\.0\. Install acclimate 2\.0"), on_cluster(client):
        pass


def test_joblib_s_own_dask_backend_is_followed(client):
    with joblib.parallel_config(backend="dask", client=client):
        assert os.getpid() not in in_parallel(lambda _: os.getpid(), range(3), "")


def test_a_run_that_kills_its_workers_fails_alone_and_is_not_kept(client, domains, tmp_path, monkeypatch):
    class Greedy(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            os.kill(os.getpid(), signal.SIGKILL)

    # Two will die, and are not replaced: Dask copes badly with one that dies as it starts.
    client.cluster.scale(3)
    client.wait_for_workers(3, timeout=120)
    for nanny in client.cluster.workers.values():
        nanny.close_gracefully()
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    methods = {"greedy": acclimate.NoAdaptation(Greedy()), "CORAL": "CORAL"}
    with on_workers(client, dying=False):
        runs = benchmark(domains, methods, seeds=1, pairs=[("north", "south")], out=tmp_path).runs
    assert runs.set_index("method")["error"].dropna().str.contains("died").to_dict() == {"greedy": True}
    assert len((tmp_path / "runs.jsonl").read_text().splitlines()) == 2


def test_a_lost_scheduler_or_no_worker_is_one_message(monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 1)
    with local_cluster(n_workers=0, processes=False) as cluster:
        with monkeypatch.context() as patch:
            patch.setattr(connection, "WORKER_SECONDS", 0.1)
            with pytest.raises(ClusterError, match="no free worker"), on_cluster(cluster.scheduler_address):
                pass
        monkeypatch.setattr(connection, "_check_workers", lambda client: None)
        with pytest.raises(ClusterError, match="was lost"), on_cluster(cluster.scheduler_address):
            threading.Timer(0.3, cluster.close).start()
            in_parallel(abs, [1, 2], "")


def test_an_address_where_nothing_answers_is_one_message(folder, run, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:  # Bound, so that the port stays ours, and not listening.
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        output = run("bench", "sites", "--label", "ill", "--out", "out", "--cluster", address, status=2).output
    assert output == f"Error: No Dask scheduler answers at {address}. Check the address, and that it runs.\n"
    assert not (folder.parent / "out").exists()


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:port", "pigeon://127.0.0.1:1", 8786])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ClusterError, match="tcp://"), on_cluster(address):
        pass


def test_a_missing_extra_is_named_and_no_address_needs_none(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with on_cluster(None):
        assert in_parallel(abs, [-1], "") == [1]
    with pytest.raises(MissingExtraError, match="'cluster' extra"), on_cluster("tcp://127.0.0.1:1"):
        pass
