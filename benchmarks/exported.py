"""Models exported to C, against the same models compiled in a Session.

    python benchmarks/exported.py [MODEL ...]

The Session has constant weights, as the export does. The library is called through ctypes, on
buffers that are made once. The two take turns, and a time is the least of the rounds' medians.
"""

import functools
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.export.c import library
from headrace.export import export

BATCHES = 1, 32, 100
ROUNDS, ROUND_SECONDS = 5, 0.06
RANDOM = np.random.default_rng(0)


def weights(*shape):
    return tf.constant(RANDOM.normal(size=shape) / math.prod(shape[:-1]) ** 0.5, tf.float32)


def dense(x, width):
    return tf.tensordot(x, weights(x.shape.as_list()[-1], width), 1) + weights(width)


def mlp(x):
    return tf.nn.softmax(dense(tf.nn.relu(dense(tf.nn.relu(dense(x, 512)), 512)), 10))


def cnn(x):
    for channels in (1, 32), (32, 64):
        x = tf.nn.conv2d(x, weights(3, 3, *channels), 1, "SAME") + weights(channels[1])
        x = tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "SAME")
    return dense(tf.nn.relu(dense(tf.reshape(x, [-1, 7 * 7 * 64]), 128)), 10)


def lstm(x):
    kernel, bias = weights(32 + 128, 4 * 128), weights(4 * 128)

    def step(state, row):
        i, f, g, o = tf.split(tf.concat([row, state[0]], 1) @ kernel + bias, 4, 1)
        cell = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(cell), cell

    start = tf.zeros([tf.shape(x)[0], 128])
    return dense(tf.foldl(step, tf.transpose(x, [1, 0, 2]), (start, start))[0], 10)


def transformer(x):
    def normalized(x):
        mean, variance = tf.nn.moments(x, -1, keep_dims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-5)

    query, key, value = (tf.reshape(dense(x, 128), [-1, 32, 4, 32]) for _ in range(3))
    scores = tf.nn.softmax(tf.einsum("bthd,bshd->bhts", query, key) / 32**0.5)
    mixed = tf.reshape(tf.einsum("bhts,bshd->bthd", scores, value), [-1, 32, 128])
    x = normalized(x + dense(mixed, 128))
    return normalized(x + dense(tf.nn.relu(dense(x, 512)), 128))


MODELS = {mlp: [784], cnn: [28, 28, 1], lstm: [20, 32], transformer: [32, 128]}


def median_seconds(call):
    times, end = [], time.perf_counter() + ROUND_SECONDS
    while (start := time.perf_counter()) < end or len(times) < 3:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(model, folder):
    x = tf.placeholder(tf.float32, [None, *MODELS[model]])
    y, session = model(x), tf.Session()
    constants = (op.outputs[0] for op in x.graph.get_operations() if op.type == "Const")
    own_bytes = sum(4 * constant.shape.num_elements() for constant in constants)
    start = time.perf_counter()
    export(session, folder, to="c", inputs={"x": x}, outputs={"y": y}, compare=False)
    size, seconds = (folder / "libmodel.so").stat().st_size, time.perf_counter() - start
    sizes = f"{size / 1e6:.2f} MB for {own_bytes / 1e6:.2f} MB of weights"
    print(f"{model.__name__}: {sizes}, exported in {seconds:.1f} s")
    exported = library.Library(folder / "libmodel.so")
    for batch in BATCHES:
        data = RANDOM.normal(size=[batch, *MODELS[model]]).astype(np.float32)
        (result,) = exported.run([data])
        in_python = functools.partial(session.run, y, {x: data})
        np.testing.assert_allclose(result, in_python(), atol=1e-4)
        buffers = library.buffers([data]), library.buffers([result])
        calls = in_python, functools.partial(exported.function("run"), *buffers, None)
        python, c = 1e6 * np.min([list(map(median_seconds, calls)) for _ in range(ROUNDS)], 0)
        print(f"  batch {batch:3}: Python {python:7.0f} µs, C {c:7.0f} µs, {python / c:.2f} times")


def main(names):
    os.environ["HEADRACE_JIT"] = "always"
    for model in MODELS:
        if not names or model.__name__ in names:
            with tf.Graph().as_default(), tempfile.TemporaryDirectory() as home:
                compare(model, Path(home, "exported"))


if __name__ == "__main__":
    main(sys.argv[1:])
