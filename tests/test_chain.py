"""Correlation, rectification and pooling against the oracles, apart and fused."""

import os
import subprocess
import sys

import naive
import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from naive import assert_close

from sdtool.kernels.matmul import Packed
from sdtool.steps.chain import RECTIFIERS, Chain, Correlate, Pool, Rectify
from sdtool.steps.window import BORDERS

borders = st.sampled_from(BORDERS)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@st.composite
def correlations(draw):
    size, channels = (
        (draw(st.integers(1, 16)), draw(st.integers(1, 16))),
        draw(st.sampled_from([1, 2, 3, 5, 40])),
    )
    images = noise(2, *(side + draw(st.integers(0, 20)) for side in size), channels)
    count = draw(st.sampled_from([1, 7, 32, 33, 70]))
    filters = noise(count, *size, channels, seed=1) / np.float32(
        np.sqrt(size[0] * size[1] * channels)
    )
    options = draw(st.sampled_from([1, 1, 2, 3, 7])), draw(borders), draw(st.sampled_from([0, 0.1]))
    return images, Correlate(filters, noise(count), *options)


@st.composite
def poolings(draw, shape):
    border = draw(borders)
    size = draw(st.integers(1, min(shape[:2]) if border == "valid" else 19))
    sigma, maximum = draw(st.sampled_from([(None, False), (None, True), (1.5, False)]))
    return size, draw(st.integers(1, 5)), border, sigma, maximum


def expected_maps(step, image):
    return (
        naive.correlate(image, step.filters, step.stride, step.border, step.contrast_floor)
        + step.bias
    )


@given(correlations())
def test_correlate(case):
    images, step = case
    assert_close(step(images), np.array([expected_maps(step, image) for image in images]))


@given(correlations(), st.sampled_from(RECTIFIERS), st.sampled_from([0, 0.3]), st.data())
def test_fused_and_separate_steps_match_the_oracle(case, function, threshold, data):
    images, correlate = case
    size, stride, *rest = data.draw(poolings(correlate.output_shape(images.shape[1:])))
    rectify, pool = Rectify(function, threshold), Pool((size, size), (stride, stride), *rest)
    maps = [naive.rectify(expected_maps(correlate, image), function, threshold) for image in images]
    fused = Chain(correlate, rectify, pool)(images)
    expected = np.array([naive.pool(each, size, stride, *rest) for each in maps])
    np.testing.assert_allclose(fused, expected, atol=1e-4)
    assert_close(pool(rectify(correlate(images))), fused)


def test_a_wide_image_takes_several_bands():
    image, filters = noise(1, 41, 700, 1), noise(5, 9, 9, 1)
    found = Chain(Correlate(filters), Rectify("abs"), Pool((7, 7), (4, 4), sigma=2))(image)
    assert_close(found[0], naive.pool(np.abs(naive.correlate(image[0], filters)), 7, 4, sigma=2))


def test_even_filters_are_centred_at_half_their_size():
    image, filters = np.zeros((1, 8, 8, 1), np.float32), noise(1, 4, 4, 1)
    image[0, 5, 5] = 1
    assert Correlate(filters, border="zero")(image)[0, 5, 5, 0] == pytest.approx(
        filters[0, 2, 2, 0], abs=1e-5
    )


def test_boxcars_tile_the_maps():
    maps = noise(1, 8, 8, 3)
    assert_close(Pool((4, 4), (4, 4))(maps), maps.reshape(1, 2, 4, 2, 4, 3).mean((2, 4)))


@given(st.integers(1, 210), st.integers(1, 600), st.integers(1, 70))
def test_products_match_numpy_and_do_not_depend_on_the_batch(count, depth, columns):
    left, right = noise(count, depth), noise(depth, columns, seed=1)
    packed = Packed(right)
    np.testing.assert_allclose(packed.product(left), left.astype(float) @ right, atol=2e-4)
    assert np.array_equal(packed.product(left)[-1], packed.product(left[-1:])[0])


@pytest.mark.skipif("NUMBA_CPU_NAME" in os.environ, reason="this is the run on another CPU")
def test_kernels_are_correct_with_the_narrowest_vectors():
    files = [ROOT / f"tests/test_{name}.py" for name in ("chain", "codes")]
    command = [sys.executable, "-m", "pytest", "-q", "-k", "not sporco", *files]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
