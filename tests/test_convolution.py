"""Convolution and pooling: random geometries against direct loops, their IR, and their errors."""

import itertools

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.ir import nodes
from headrace._src.ir.tracer import Tracer
from headrace._src.ops import convolution_kernels
from headrace._src.ops.windowing import Sweep


def taps(shape, sizes, strides, dilations, padding):
    """For each window's index, its taps that fall inside the image, and where they fall."""
    axes = []
    for at, (length, size, stride, gap) in enumerate(
        zip(shape, sizes, strides, dilations, strict=True)
    ):
        span = (size - 1) * gap + 1
        if padding == "SAME":
            count = -(-length // stride)
            before = max((count - 1) * stride + span - length, 0) // 2
        else:
            before, after = (0, 0) if padding == "VALID" else padding[at + 1]
            count = (before + length + after - span) // stride + 1
        places = [[w * stride + k * gap - before for k in range(size)] for w in range(count)]
        axes.append([[(k, p) for k, p in enumerate(row) if 0 <= p < length] for row in places])
    return {
        (i, j): [tuple(zip(*pair, strict=True)) for pair in itertools.product(rows, columns)]
        for (i, rows), (j, columns) in itertools.product(*map(enumerate, axes))
    }


def run_with_gradients(build, inputs, rng, channels_first):
    """Runs `build(data_format, *inputs)`. All images here are NHWC, whatever the op is given."""
    tensors = [tf.constant(x) for x in inputs]
    if channels_first:
        y = build("NCHW", tf.transpose(tensors[0], [0, 3, 1, 2]), *tensors[1:])
        y = tf.transpose(y, [0, 2, 3, 1])
    else:
        y = build("NHWC", *tensors)
    dy = rng.normal(size=y.shape.as_list())
    with tf.Session() as session:
        return dy, session.run([y, *tf.gradients(y, tensors, [tf.constant(dy)])])


@pytest.mark.parametrize("seed", range(36))
def test_convolution_matches_direct_loops(seed, jit):
    depthwise = seed >= 24
    rng = np.random.default_rng(seed)
    sizes, strides, dilations = (rng.integers(1, high, 2).tolist() for high in (5, 4, 3))
    groups, inputs, outputs = rng.integers(1, 4, 3)
    inputs = 1 if depthwise else inputs
    padding = ["SAME", "VALID", [[0, 0], *rng.integers(0, 6, (2, 2)).tolist(), [0, 0]]][seed % 3]
    shape = rng.integers(1 if padding == "SAME" else 7, 10, 2)
    x = rng.normal(size=(2, *shape, groups, inputs))
    w = rng.normal(size=(*sizes, inputs, groups, outputs))

    def build(data_format, x, w):
        if depthwise:
            w = tf.reshape(w, [*sizes, groups, outputs])
            return tf.nn.depthwise_conv2d(
                x, w, strides, padding, dilations, data_format=data_format
            )
        return tf.nn.conv2d(x, w, strides, padding, data_format=data_format, dilations=dilations)

    flat = [array.reshape(*array.shape[:3], -1) for array in (x, w)]
    dy, actual = run_with_gradients(build, flat, rng, seed % 2 and seed % 3 < 2)
    dy = dy.reshape(*dy.shape[:3], groups, outputs)
    y, dx, dw = map(np.zeros_like, (dy, x, w))
    windows = taps(shape, sizes, strides, dilations, padding)
    assert len(windows) == y.shape[1] * y.shape[2]
    for window, inside in windows.items():
        for tap, place in inside:
            y[:, *window] += np.einsum("ngi,igo->ngo", x[:, *place], w[tap])
            dx[:, *place] += np.einsum("ngo,igo->ngi", dy[:, *window], w[tap])
            dw[tap] += np.einsum("ngi,ngo->igo", x[:, *place], dy[:, *window])
    for got, expected in zip(actual, (y, dx, dw), strict=True):
        np.testing.assert_allclose(got.reshape(expected.shape), expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(16))
def test_pooling_matches_direct_loops(seed, jit):
    rng = np.random.default_rng(seed)
    sizes, strides = rng.integers(1, 5, (2, 2)).tolist()
    padding, is_max = ("SAME", "VALID")[seed % 2], seed % 4 < 2
    shape = rng.integers(1 if padding == "SAME" else 4, 9, 2)
    x = rng.integers(-3, 0, (2, *shape, 3)).astype(float)  # Full of ties, and below any padding.

    def build(data_format, x):
        pool = tf.nn.max_pool if is_max else tf.nn.avg_pool
        return pool(x, sizes, strides, padding, data_format)

    dy, actual = run_with_gradients(build, [x], rng, seed % 8 < 4)
    y, dx = np.zeros_like(dy), np.zeros_like(x)
    for window, inside in taps(shape, sizes, strides, [1, 1], padding).items():
        values = np.stack([x[:, *place] for _, place in inside])
        y[:, *window] = values.max(0) if is_max else values.mean(0)
        for n, (_, place) in enumerate(inside):
            share = values.argmax(0) == n if is_max else 1 / len(inside)
            dx[:, *place] += share * dy[:, *window]
    for got, expected in zip(actual, (y, dx), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-12)


def test_padding_takes_no_gradient_from_an_infinite_maximum(jit):
    x = tf.constant(np.full((1, 2, 2, 1), -np.inf, np.float32))
    (dx,) = tf.Session().run(tf.gradients(tf.nn.max_pool(x, 3, 1, "SAME"), x))
    assert dx.ravel().tolist() == [4, 0, 0, 0]


def traced(*shape):
    return Tracer(nodes.Input((), shape, np.dtype(np.float32)))


def test_windows_reach_the_contraction_as_views():
    sweeps = [Sweep(length=8, size=3, stride=1, dilation=1, before=1, after=1)] * 2
    x, w, dy = traced(2, 8, 8, 3), traced(3, 3, 3, 4), traced(2, 8, 8, 4)
    for result in (
        convolution_kernels.convolve(x, w, sweeps),
        convolution_kernels.filter_gradient(x, dy, sweeps, groups=1),
        convolution_kernels.input_gradient(dy, w, sweeps, groups=1),
    ):
        chain = [result.node]
        while chain[-1].inputs:
            chain.append(chain[-1].inputs[0])
        assert list(map(type, chain)) == [nodes.Contract, nodes.View, nodes.Pad, nodes.Input]


def image(*shape):
    return tf.placeholder(tf.float32, shape)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (
            lambda: tf.nn.conv2d(image(None, None, 7, 3), image(3, 3, 3, 4), 2, "SAME"),
            [None, None, 4, 4],
        ),
        (
            lambda: tf.nn.conv2d(image(None, 2, 5, 7, 3), image(3, 3, 3, 4), 2, "SAME"),
            [None, 2, 3, 4, 4],
        ),
        (
            lambda: tf.nn.depthwise_conv2d(image(None, 5, 7, 3), image(3, 3, 3, 4), 1, "SAME"),
            [None, 5, 7, 12],
        ),
        (lambda: tf.nn.max_pool(image(None, 7, None, 3), 3, 2, "VALID"), [None, 3, None, 3]),
    ],
)
def test_partly_known_shapes(build, expected):
    assert build().shape.as_list() == expected


@pytest.mark.parametrize(
    ("function", "window", "given", "expected"),
    [
        (tf.nn.max_pool2d, 3, (0, 5, 5, 2), (0, 2, 2, 2)),
        (tf.nn.avg_pool2d, 3, (0, 5, 5, 2), (0, 2, 2, 2)),
        (tf.nn.conv2d, np.ones((1, 1, 2, 3), "float32"), (1, 0, 5, 2), (1, 0, 3, 3)),
    ],
)
def test_what_is_empty_stays_empty(function, window, given, expected):
    x = tf.zeros(given)
    y = function(x, window, 2, "VALID")
    assert [a.shape for a in tf.Session().run([y, *tf.gradients(y, x)])] == [expected, given]


X, W = np.ones((1, 4, 4, 3), np.float32), np.ones((2, 2, 3, 5), np.float32)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tf.nn.conv2d(X, W[:, :, :2], 1, "SAME"), "has 3 channels, but the filter takes 2"),
        (lambda: tf.nn.conv2d(X, W[:, :, :1], 1, "SAME"), "5 outputs do not divide into 3 groups"),
        (lambda: tf.nn.conv2d(X[:, :1], W, 1, "VALID"), "a window of 2 does not fit axis 1"),
        (lambda: tf.nn.conv2d(X[0], W, 1, "SAME"), "must have rank 4"),
        (lambda: tf.nn.conv2d(X, W, 1, "same"), "padding must be 'SAME'"),
        (lambda: tf.nn.conv2d(X, W, 1, [[1, 1]] * 4), "padding must be 0 on axes"),
        (lambda: tf.nn.conv2d(X, W, [2, 1, 1, 1], "SAME"), "strides must be 1 on axes"),
        (lambda: tf.nn.conv2d(X, W, [1, 1, 1], "SAME"), "strides must have 1 or 2 or 4 items"),
        (lambda: tf.nn.conv2d(X, W, 1, "SAME", data_format="HWNC"), "data_format must be"),
        (lambda: tf.nn.conv2d_transpose(X, W[..., :3], [1, 9, 9, 3], 2), "out_backprop"),
        (lambda: tf.nn.max_pool(X, 0, 1, "SAME"), "ksize must be 4 positive numbers"),
        (lambda: tf.nn.max_pool(X, 2, 1, [[0, 0], [2, 0], [0, 0], [0, 0]]), "less than ksize"),
        (lambda: tf.nn.avg_pool(X, 2, 1, [[0, 0]] * 4), "AvgPool takes padding"),
        (lambda: tf.nn.pool(X, [2, 2], "MAX", "SAME", [2, 2]), "Dilated pooling needs"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_fed_shape_is_checked(jit):
    x = image(None, None, None, None)
    y = tf.nn.conv2d(x, W, 1, "SAME")
    with pytest.raises(tf.errors.InvalidArgumentError, match="has 2 channels"):
        tf.Session().run(y, {x: X[..., :2]})
