"""Convolutions by Winograd's method: the same values, from fewer multiplications."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.compiler import winograd
from tests.native import last_step

CASES = {
    "3x3": ([2, 13, 10, 5], [3, 3, 5, 7], "SAME", "NHWC"),
    "small tiles": ([9, 2, 2, 4], [3, 3, 4, 6], "SAME", "NHWC"),
    "5x5": ([3, 9, 12, 3], [5, 5, 3, 9], "VALID", "NHWC"),
    "one row": ([2, 1, 21, 6], [1, 3, 6, 5], "SAME", "NHWC"),
    "4x2, channels first": ([1, 5, 11, 9], [4, 2, 5, 4], "SAME", "NCHW"),
}


def run(fetches, feeds, mode, monkeypatch):
    """The values, and how many products have a batch of points."""
    monkeypatch.setenv("HEADRACE_JIT", mode)
    with tf.Session() as session:
        values = session.run(fetches, feeds)
        kernels = last_step(session).kernels() if mode == "always" else []
    return values, sum(k.product.batch.extent > 1 for k, _ in kernels if k.product)


def convolution(image, filters, dtype, *layout):
    """Its value with a fed filter and with a constant one, and both gradients."""
    rng = np.random.default_rng(0)
    x, w = tf.placeholder(dtype, image), tf.placeholder(dtype, filters)
    feeds = {x: rng.normal(size=image).astype("f"), w: rng.normal(size=filters).astype("f")}
    y, fixed = (
        tf.nn.conv2d(x, kernel, 1, layout[0], data_format=layout[1])
        for kernel in (w, feeds[w].astype(dtype))
    )
    feeds[dy := tf.placeholder(dtype, y.shape)] = rng.normal(size=y.shape).astype("f")
    return [y, fixed, *tf.gradients(y, [x, w], dy)], feeds


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_convolution_and_its_gradients(case, monkeypatch):
    for name in ("_FEWEST_MULTIPLIES", "_PIXEL_COST", "_CONSTANT_COST", "_VARIABLE_COST"):
        monkeypatch.setattr(winograd, name, 0)
    fetches, feeds = convolution(*case[:2], "float64", *case[2:])
    values, products = run(fetches, feeds, "always", monkeypatch)
    assert products == 4
    for got, wanted in zip(values, run(fetches, feeds, "never", monkeypatch)[0], strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-12)


@pytest.mark.parametrize("taps", [3, 5])
def test_float32_stays_within_the_stated_error(taps, monkeypatch):
    sizes = [4, 20, 20, 64], [taps, taps, 64, 64]
    values, products = run(*convolution(*sizes, "float32", "SAME", "NHWC"), "always", monkeypatch)
    exact, _ = run(*convolution(*sizes, "float64", "SAME", "NHWC"), "never", monkeypatch)
    assert products == 4
    for got, wanted in zip(values, exact, strict=True):
        assert np.abs(got - wanted).max() < 5e-6 * np.abs(wanted).max()
