"""Small images: resizing, the layers that predict from them, and the generated digit shifts."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acclimate
from acclimate.core.pixels import common_shape, resized
from acclimate.datasets import blended_digits, coloured_digits, rotated_digits

SEEDED = settings(derandomize=True, deadline=None, max_examples=40)
sides = st.integers(8, 14)
shapes = st.one_of(st.tuples(sides, sides), st.tuples(sides, sides, st.just(3)), st.tuples(st.just(3), sides, sides))
DIGITS = np.random.default_rng(0).integers(256, size=(30, 9, 9), dtype=np.uint8)


@SEEDED
@given(shapes, shapes)
def test_a_flat_image_stays_flat_and_both_domains_are_read_alike_later(source, target):
    shape = common_shape(source, target)
    np.testing.assert_allclose(
        resized(np.full((2, math.prod(source)), 7), source, shape), np.full((2, math.prod(shape)), 7)
    )
    X, X_target = (np.random.default_rng(0).random((6, *each)) for each in (source, target))
    prepared = acclimate.NoAdaptation().prepare(X, [0, 1] * 3, X_target)
    np.testing.assert_allclose(prepared.encoder(X_target.reshape(6, -1)), prepared.problem.X_target)
    np.testing.assert_allclose(prepared.source_encoder(X.reshape(6, -1)), prepared.problem.X)


def test_resizing_agrees_with_pillow_and_keeps_the_colours_apart():
    image = pytest.importorskip("PIL.Image")
    pixels = np.random.default_rng(0).random((20, 16, 3)).astype(np.float32)
    expected = [
        image.fromarray(plane).resize((9, 12), image.Resampling.BILINEAR) for plane in pixels.transpose(2, 0, 1)
    ]
    np.testing.assert_allclose(
        resized(pixels.reshape(1, -1), (20, 16, 3), (3, 12, 9))[0], np.ravel(expected), atol=1e-5
    )


@SEEDED
@given(
    st.integers(1, 3), sides, sides, st.sampled_from([1, 3, 4]), st.integers(1, 2), st.integers(0, 2), st.integers(2, 3)
)
def test_layers_as_steps_agree_with_torch(channels, height, width, kernel, stride, padding, pool):
    torch = pytest.importorskip("torch")
    from acclimate.core.steps import Chain
    from acclimate.deep.export import as_steps

    nn, x = torch.nn, torch.randn(5, channels, height, width)
    network = nn.Sequential(
        nn.Conv2d(channels, 4, kernel, stride, padding), nn.BatchNorm2d(4), nn.LeakyReLU(), nn.MaxPool2d(pool)
    )
    network(x)
    step = as_steps(network.eval(), x[:2])
    assert isinstance(step, Chain)
    np.testing.assert_allclose(step(x.flatten(1).double().numpy()), network(x).flatten(1).detach(), atol=1e-5)


def test_blended_digits_invert_the_photograph_under_the_ink():
    ink, photograph = np.where(DIGITS > 127, 255, 0).astype(np.uint8), np.full((20, 30, 3), [10, 100, 250], np.uint8)
    blended = blended_digits(ink, [photograph], random_state=0)
    assert (blended[ink == 0] == [10, 100, 250]).all()
    assert (blended[ink == 255] == [245, 155, 5]).all()
    np.testing.assert_array_equal(blended_digits(DIGITS, [0 * photograph]), np.stack([DIGITS] * 3, axis=-1))
    clouds = blended_digits(ink / 255, random_state=1)
    np.testing.assert_array_equal(clouds, blended_digits(ink, random_state=1))
    assert clouds[ink == 0].std() > 40
    with pytest.raises(acclimate.InputError, match="at least 9 by 9"):
        blended_digits(DIGITS, [photograph[:5]])


def test_rotated_digits_turn_anticlockwise_by_their_own_angles():
    turned = rotated_digits(DIGITS, np.arange(30) % 2 * 90)
    np.testing.assert_array_equal(turned[::2], DIGITS[::2])
    np.testing.assert_array_equal(turned[1::2], np.rot90(DIGITS[1::2], axes=(1, 2)))
    assert rotated_digits(DIGITS / 127.5 - 1, 45)[:, 0, 0].max() == -1
    with pytest.raises(acclimate.InputError, match="one for each"):
        rotated_digits(DIGITS, [1, 2])


def test_the_colour_follows_the_noisy_label():
    digits = np.arange(20_000) % 10
    images, y = coloured_digits(np.eye(2)[None].repeat(20_000, 0), digits, 0.9, random_state=0)
    inked = images.any(axis=(1, 2))
    assert (inked.sum(axis=1) == 1).all()
    assert np.mean(inked[:, 1] == y) == pytest.approx(0.1, abs=0.01)
    assert np.mean((digits < 5) == y) == pytest.approx(0.75, abs=0.01)
