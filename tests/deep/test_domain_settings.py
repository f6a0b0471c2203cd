"""Several sources, several targets and domain-specific encoders."""

import numpy as np
import pytest
from domain_problems import offset_domains
from problems import blobs

import acclimate
from acclimate.deep import DANN, DCTN, DSAN, IRM, M3SDA, MCC, MTDAITA, SWAD, DomainMixup, GroupDRO, SourceOnly, trainer
from acclimate.deep.domain_batches import source_sampler
from acclimate.deep.methods.m3sda import moment_distance
from acclimate.deep.plan import Moment
from acclimate.deep.processes import Processes

torch = pytest.importorskip("torch")

SMALL = {"width": 32, "epochs": 10, "learning_rate": 0.01, "random_state": 0}
BY_SOURCE = [DCTN, M3SDA, IRM, GroupDRO, DomainMixup, SWAD]


def built(method, X, y, X_target, **arguments):
    """The run as it is before training, and its first stage."""
    problem = method.prepare(X, y, X_target, **arguments).problem
    torch.manual_seed(0)
    run = method._new_run(problem, Processes())[0]
    method._build(run)
    return run, method._stages(run)[0]


def gradients(loss, *parameters):
    return torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)


def test_the_moment_distance_sees_sources_that_pooling_would_hide():
    plus, minus = torch.ones(4, 1), -torch.ones(4, 1)
    target = torch.cat([plus, minus])
    assert moment_distance([plus, minus], target) == pytest.approx(3)
    assert moment_distance([target], target) == 0
    # If the gap between the sources is only that of their classes, nothing is left to match.
    assert moment_distance([plus, minus], target, y=torch.arange(8) // 4) == 0


def test_the_moment_distance_ignores_order_and_has_a_gradient_at_zero():
    first, second, third, target = torch.randn(4, 20, 5, generator=torch.Generator().manual_seed(0))
    expected = moment_distance([first, second, third], target)
    assert moment_distance([third.flip(0), first, second], target.flip(0)) == pytest.approx(float(expected), rel=1e-5)
    same = first.clone().requires_grad_()
    assert gradients(moment_distance([same, first], first), same)[0].isfinite().all()


def test_heads_are_combined_class_by_class():
    from acclimate.deep.source_heads import combined

    probabilities, everywhere = torch.tensor([[[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]]]), torch.ones(2, 3, dtype=torch.bool)
    torch.testing.assert_close(combined(probabilities, torch.ones(2), everywhere), probabilities.mean(1))
    assert combined(probabilities, torch.tensor([3.0, 1.0]), everywhere)[0, 0] == pytest.approx(0.5)
    one_lacks = torch.tensor([[True, True, False], [True, True, True]])
    assert combined(probabilities, torch.tensor([9.0, 1.0]), one_lacks)[0, 2] == pytest.approx(0.6)


@pytest.mark.parametrize("method", [DCTN, M3SDA])
def test_several_sources_reach_a_target_beyond_them_all(method):
    (X, y, domains), (X_target, y_target, _) = offset_domains([-0.5, 0, 0.5]), offset_domains([3.5], seed=1)
    model = method(**SMALL).fit(X, y, X_target=X_target, domains=domains)
    assert model.score(X_target, y_target) > 0.9
    assert SourceOnly(**SMALL).fit(X, y, X_target=X_target).score(X_target, y_target) < 0.7
    assert sum(model.source_weights_.values()) == pytest.approx(1)
    scaled = model.predictor_.step.steps[0](X_target)
    expected = model.network_(torch.tensor(scaled).float()).softmax(1).detach()
    np.testing.assert_allclose(model.predict_proba(X_target), expected, atol=1e-4)


def test_dctn_favours_the_source_that_is_like_the_target():
    (X, y, domains), (X_target, *_) = offset_domains([0, 0]), offset_domains([0], seed=1)
    X[domains == 1, 1:] *= 6
    model = DCTN(**SMALL | {"strength": 0.01, "epochs": 30, "statistics": "pooled"})
    assert model.fit(X, y, X_target=X_target, domains=np.array(["near", "far"])[domains]).source_weights_["near"] > 0.7


@pytest.mark.parametrize("method", BY_SOURCE)
@pytest.mark.parametrize("kind", ["tiny", "many", "one class each"])
def test_awkward_source_domains(method, kind):
    X, y, domains = (
        offset_domains(np.zeros(200), rows=3) if kind == "many" else offset_domains([0, 0, 0], rows=(200, 200, 1))
    )
    X_target, y_target, _ = offset_domains([0], seed=1)
    model = method(**SMALL).fit(X, y, X_target=X_target, domains=y if kind == "one class each" else domains)
    assert model.score(X_target, y_target) > 0.9


def test_a_step_is_bounded_and_every_domain_has_its_turn():
    sizes = np.random.default_rng(0).integers(1, 80, 200)
    X, y, domains = offset_domains(np.zeros(200), rows=sizes)
    sampler = source_sampler(built(GroupDRO(**SMALL), X, y, None, domains=domains)[0])
    draws = [sampler.at(Moment((0, 0), step, 25)) for step in range(25)]
    assert sorted(np.concatenate([draw.domains for draw in draws])) == list(range(200))
    for draw in draws:
        assert len(draw.rows) <= 4 * 64
        np.testing.assert_array_equal(domains[draw.rows], np.repeat(draw.domains, draw.sizes))
        assert float(draw.row_shares.sum()) == pytest.approx(1)


def test_domains_count_alike_unless_tiny_or_weighed_down():
    X, y, domains = offset_domains(np.zeros(4), rows=(1000, 64, 16, 64))
    run, _ = built(GroupDRO(**SMALL), X, y, None, domains=domains, sample_weight=np.where(domains == 3, 0.5, 1))
    np.testing.assert_allclose(source_sampler(run).shares, np.array([1, 1, 0.25, 0.5]) / 2.75)


def test_too_many_sources_are_refused():
    X, y, domains = offset_domains(np.zeros(1001), rows=1)
    with pytest.raises(acclimate.InputError, match="limit is 1,000"):
        M3SDA().fit(X, y, X_target=X, domains=domains)


def test_several_sources_need_a_target():
    X, y, domains = offset_domains([0, 1])
    with pytest.warns(acclimate.NotAdaptedWarning, match="target rows"):
        DCTN(**SMALL).fit(X, y, domains=domains)


def test_one_fit_serves_targets_that_moved_opposite_ways(tmp_path):
    (X, y, _), (X_target, y_target, targets) = offset_domains([0]), offset_domains([-4, 4], seed=1)
    model = MTDAITA(**SMALL | {"epochs": 20}).fit(X, y, X_target=X_target, target_domains=targets)
    model.save(tmp_path / "model")
    assert np.mean(acclimate.load(tmp_path / "model").predict(X_target, domain=targets) == y_target) > 0.9
    assert DANN(**SMALL | {"epochs": 20}).fit(X, y, X_target=X_target).score(X_target, y_target) < 0.7


def test_tiny_targets_and_single_labels_are_pooled():
    (X, y, _), (X_target, y_target, targets) = (
        offset_domains([0]),
        offset_domains([1] * 32, 1, rows=[60, 60] + [1] * 30),
    )
    labels = [*y_target[:1], *[None] * (len(y_target) - 1)]
    model = MTDAITA(**SMALL).fit(X, y, X_target=X_target, y_target=labels, target_domains=targets)
    assert len(model.target_steps_) == 32
    assert np.mean(model.predict(X_target, domain=targets) == y_target) > 0.9


def test_the_shared_encoder_hides_the_domain_and_the_private_one_shows_it():
    (X, y, _), (X_target, _, targets) = offset_domains([0]), offset_domains([-1, 1], seed=1)
    method = MTDAITA(**SMALL)
    run, stage = built(method, X, y, X_target, target_domains=targets)
    batch = stage.batches(Moment((0, 0), 9, 10))
    losses, domains = method._losses(batch, run.parts), batch.moment.kept["domains"]
    assert run.parts.domains(batch.all_features).shape[1] == 3
    assert set(domains.tolist()) == {0, 1, 2}
    for name, encoder, features, sign in (
        ("shared domain", run.body, batch.all_features, -1),
        ("private domain", run.parts.private, run.parts.private(batch.all_inputs), 1),
    ):
        weight = next(encoder.parameters())
        plain = torch.nn.functional.cross_entropy(run.parts.domains(features), domains)
        followed, uphill = (gradients(loss, weight)[0].flatten() for loss in (losses[name], plain))
        assert torch.cosine_similarity(followed, uphill, 0) == pytest.approx(sign, abs=1e-4)
    assert gradients(batch.all_outputs.sum(), *run.parts.private.parameters())[0] is None


def test_dsan_gives_one_row_two_meanings():
    # The target's first class lies exactly where the source's second does.
    X, y, X_target, y_target = blobs(offset=3)
    settings = SMALL | {"epochs": 80, "learning_rate": 0.005, "statistics": "pooled"}
    model = DSAN(**settings).fit(X, y, X_target=X_target)
    assert model.score(X_target, y_target) > 0.75
    assert np.mean(model.predict(X, domain="source") == y) > 0.85
    assert DANN(**settings).fit(X, y, X_target=X_target).score(X_target, y_target) < 0.6


def test_the_target_code_learns_from_source_rows_and_equal_codes_make_one_encoder():
    X, y, X_target, _ = blobs()
    method = DSAN(**SMALL, statistics="pooled")
    run, stage = built(method, X, y, X_target)
    losses = method._losses(stage.batches(Moment((0, 0), 9, 10)), run.parts)
    assert gradients(losses["kept labels"], run.parts.codes)[0][1].abs() > 0

    def features():
        return [run.evaluate(run.target_rows, model(run).body) for model in (method._model, method._source_model)]

    with torch.no_grad():
        run.parts.encoder.weight.normal_()
        assert not torch.allclose(*features())
        run.parts.codes[:] = 1
        assert torch.equal(*features())


@pytest.mark.parametrize("method", [*BY_SOURCE, MTDAITA, DSAN])
def test_an_interrupted_fit_on_images_resumes_exactly(method, tmp_path, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(96) % 2
    X, X_target = rng.random((2, 96, 8, 8)) + y[:, None, None]
    arguments = {"X_target": X_target, "domains": np.arange(96) // 48, "target_domains": np.arange(96) // 48}
    if method is not MTDAITA:
        del arguments["target_domains"]
    settings, calls = SMALL | {"epochs": 4, "width": 8, "batch_size": 32}, iter(range(7, -99, -1))

    def interrupting(*_):
        if not next(calls):
            raise KeyboardInterrupt

    expected = method(**settings).fit(X, y, **arguments).predict_proba(X_target)
    monkeypatch.setattr(trainer, "WRITING_SHARE", 0)
    monkeypatch.setattr(trainer, "announce", interrupting)
    with pytest.raises(KeyboardInterrupt):
        method(**settings, checkpoint=tmp_path).fit(X, y, **arguments)
    assert list(tmp_path.glob("*.pt"))
    resumed = method(**settings, checkpoint=tmp_path).fit(X, y, **arguments)
    np.testing.assert_array_equal(resumed.predict_proba(X_target), expected)


@pytest.mark.parametrize("method", [*BY_SOURCE, MTDAITA, DSAN])
def test_datasets_added_terms_and_chosen_epochs(method):
    (X, y, domains), (X_target, y_target, targets) = offset_domains([0, 0]), offset_domains([0, 0], seed=1)
    source = torch.utils.data.TensorDataset(torch.tensor((X - X.mean(0)) / X.std(0)), torch.tensor(y))
    target = torch.utils.data.TensorDataset(torch.tensor((X_target - X.mean(0)) / X.std(0)))
    settings = SMALL | {"select": "last" if method is SWAD else "source"}
    settings["terms"] = [] if method.facts.setting == "generalisation" else [MCC()]
    model = method(**settings).fit(
        source, X_target=target, domains=domains, target_domains=targets if method is MTDAITA else None
    )
    assert model.score(target, y_target) > 0.8
