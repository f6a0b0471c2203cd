"""What the one loop owns: resuming, choosing an epoch, stopping on divergence, precision, and several processes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from deep_problems import QUICK, bars
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import blobs

import acclimate
from acclimate import deep
from acclimate.core.progress import listening
from acclimate.deep.optimizer import Optimizer
from acclimate.deep.plan import Moment
from acclimate.deep.sampling import Cycle

torch = pytest.importorskip("torch")
X, y, X_TARGET, Y_TARGET = blobs()


def fitted(model):
    return model.set_params(**QUICK).fit(X, y, X_target=X_TARGET)


def steps_of(model, stop_at=None):
    """Fit, with Ctrl-C after some steps. Gives the number of steps that were begun."""
    begun = []

    def listener(stage, done, total):
        if len(begun) == stop_at:
            raise KeyboardInterrupt
        begun.append(stage)

    with listening(listener):
        fitted(model)
    return len(begun)


@pytest.mark.parametrize(
    "model",
    [
        deep.DANN(select="infomax"),
        deep.MCD(optimizer="sgd"),
        deep.CyCADA(),
        deep.DTN(terms=[deep.HoMM(), deep.FixMatch()]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_stopped_run_resumes_to_the_very_same_model(model, tmp_path, monkeypatch):
    monkeypatch.setattr("acclimate.deep.trainer.WRITING_SHARE", 0)
    steps = steps_of(model.set_params(epochs=6, width=64))
    whole, history = model.predict_proba(X_TARGET), model.history_
    model.set_params(checkpoint=tmp_path / "runs")
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            steps_of(model, stop_at=steps // 3 + 1)
    assert 0 < steps_of(model) < steps / 2
    np.testing.assert_array_equal(model.predict_proba(X_TARGET), whole)
    np.testing.assert_equal(model.history_, history)
    assert steps_of(model) == 0
    np.testing.assert_array_equal(model.predict_proba(X_TARGET), whole)


def test_another_run_never_takes_up_a_checkpoint(tmp_path):
    model = deep.DANN(epochs=1, checkpoint=tmp_path, terms=[deep.MCC()])
    assert steps_of(model) == 4
    (first,) = tmp_path.iterdir()
    assert steps_of(model.set_params(terms=[deep.MCC(strength=2)])) == 4
    model.fit(X, y, X_target=X_TARGET + np.eye(200, 4))
    model.fit(X, 1 - y, X_target=X_TARGET)
    assert len(list(tmp_path.iterdir())) == 4
    first.write_bytes(first.read_bytes()[:500])
    with pytest.raises(acclimate.InputError, match="Remove it"):
        fitted(model.set_params(terms=[deep.MCC()]))
    with pytest.raises(acclimate.InputError, match="folder"):
        fitted(model.set_params(checkpoint=first))


def test_an_unseeded_run_resumes_too(tmp_path):
    for _ in range(2):
        deep.DANN(epochs=1, checkpoint=tmp_path).fit(X, y, X_target=X_TARGET)
    assert len(list(tmp_path.iterdir())) == 1


def test_the_best_epoch_is_the_one_kept(monkeypatch):
    scores = iter([0, 1, 5, 2, 1])
    monkeypatch.setattr("acclimate.selection.ranking.snd", lambda probabilities: next(scores))
    chosen = fitted(deep.DAN(epochs=5, select="snd", schedule="constant", strength=0))
    assert chosen.epoch_ == 3
    shorter = fitted(deep.SourceOnly(epochs=3, schedule="constant"))
    np.testing.assert_array_equal(chosen.predict_proba(X), shorter.predict_proba(X))


def test_held_out_source_rows_stop_a_network_that_memorises():
    noisy = np.where(np.random.default_rng(0).random(200) < 0.25, 1 - y, y)
    wide, _, new, _ = blobs(offset=0, columns=30)
    last, early = (
        deep.SourceOnly(epochs=60, select=way, random_state=0).fit(wide, noisy) for way in ("last", "source")
    )
    assert early.epoch_ < 30
    assert early.score(new, y) > last.score(new, y)


@pytest.mark.parametrize("select", ["infomax", "nuclear_norm", "snd"])
def test_choosing_an_epoch_needs_no_target_labels(select):
    model = fitted(deep.DANN(epochs=12, select=select))
    assert 1 <= model.epoch_ <= 12
    assert select == "snd" or model.score(X_TARGET, Y_TARGET) > 0.8  # SND favours a model that tells little apart.
    with pytest.raises(acclimate.InputError, match="classes"):
        model.fit(X, X[:, 1], X_target=X_TARGET)


def test_a_diverging_term_is_named():
    network = torch.nn.Linear(4, 8)
    model = deep.DeepCORAL(network=network, strength=1e4, optimizer="sgd", learning_rate=0.5, random_state=0)
    with pytest.raises(acclimate.DivergenceError, match=r"step \d+: the term 'CORAL'"):
        model.fit(X, y, X_target=3 * X_TARGET)
    assert not hasattr(model, "predictor_")


@pytest.mark.parametrize("method", [deep.DAN, deep.JAN, deep.RTN, deep.BSP, deep.TPN, deep.SWD, deep.ATM])
def test_features_that_are_not_numbers_stop_every_kind_of_term(method):
    class Breaks(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) * (torch.nan if self.training else 1)

    with pytest.raises(acclimate.DivergenceError):
        fitted(method(network=Breaks(4, 8)))


def test_bfloat16_reaches_the_body_and_not_the_losses():
    seen, network = set(), torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.BatchNorm1d(16), torch.nn.ReLU())
    network[0].register_forward_hook(lambda layer, inputs, output: seen.add(output.dtype))
    model = fitted(deep.DAN(network=network, precision="bfloat16", epochs=20))
    assert torch.bfloat16 in seen
    assert model.score(X_TARGET, Y_TARGET) > 0.85


def test_torch_is_left_as_it_was():
    before = torch.get_rng_state()
    with torch.no_grad():
        assert fitted(deep.DANN(epochs=10, width=64)).score(X_TARGET, Y_TARGET) > 0.8
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("algorithm", ["adam", "sgd"])
def test_updates_equal_those_of_torchs_own_optimisers(algorithm):
    ours = torch.randn(4, 3, 2, 2).to(memory_format=torch.channels_last).requires_grad_()
    theirs = ours.detach().clone().requires_grad_()
    optimizer, shared = Optimizer({"w": ours}, algorithm, 0.5, 0.1, {"w": 0.1}), {"lr": 0.01, "weight_decay": 0.1}
    reference = (
        torch.optim.AdamW([theirs], betas=(0.5, 0.999), **shared)
        if algorithm == "adam"
        else torch.optim.SGD([theirs], momentum=0.5, nesterov=True, **shared)
    )
    for _ in range(3):
        theirs.grad = torch.randn(4, 3, 2, 2)
        optimizer.step(["w"], [theirs.grad.clone()], 0.1)
        reference.step()
    torch.testing.assert_close(ours, theirs)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 6000), st.integers(1, 300), st.integers(0, 10))
def test_a_pass_draws_every_row_once_and_a_batch_depends_on_its_step_alone(rows, size, seed):
    moments = [Moment((seed, 0), step, 10**6) for step in range(-(-2 * rows // size))]
    cycle = Cycle(np.arange(rows), size, 0)
    batches = [cycle.at(moment) for moment in moments]
    assert {len(batch) for batch in batches} == {size}
    assert (np.bincount(np.concatenate(batches)[: 2 * rows]) == 2).all()
    np.testing.assert_array_equal(Cycle(np.arange(rows), size, 0).at(moments[-1]), batches[-1])


def test_rows_come_up_as_often_as_they_weigh():
    drawn = Cycle(np.arange(3), 3000, 0, np.array([1, 2, 7.0])).at(Moment((0, 0), 0, 1))
    np.testing.assert_allclose(np.bincount(drawn) / 3000, [0.1, 0.2, 0.7], atol=0.02)


def shared_out_fits():
    """Batch statistics, alternating phases, and images with uneven shares. Plain SGD does not magnify rounding."""
    brief = {"epochs": 3, "width": 16, "optimizer": "sgd", "learning_rate": 0.02, "random_state": 0, "batch_size": 25}
    models = deep.DeepCORAL(), deep.DAN(statistics="pooled"), deep.MCD(), deep.DANN(select="infomax"), deep.CoGAN()
    outputs = [model.set_params(**brief).fit(X, y, X_target=X_TARGET).predict_proba(X_TARGET) for model in models]
    (images, labels), (new, _) = bars(rows=50), bars(1, rows=50, offset=2)
    return np.vstack(
        [*outputs, deep.FixMatch(**brief, threshold=0.5).fit(images, labels, X_target=new).predict_proba(new)]
    )


def test_two_processes_under_torchrun_match_one(tmp_path):
    tests = Path(__file__).parents[1]
    (tmp_path / "train.py").write_text(
        f"import os, sys, runpy, numpy, torch\nsys.path.insert(0, {str(tests)!r})\n"
        f"outputs = runpy.run_path({__file__!r})['shared_out_fits']()\n"
        "assert torch.distributed.get_world_size() == 2 and torch.distributed.get_backend() != 'nccl'\n"
        "numpy.save(os.environ['RANK'], outputs)\n"
    )
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback, "train.py"]
    environment = {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(command, cwd=tmp_path, env={**os.environ, **environment}, check=True, timeout=300)
    first, second = (np.load(tmp_path / f"{rank}.npy") for rank in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, shared_out_fits(), atol=1e-3)
