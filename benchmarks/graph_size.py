"""Microseconds an op to build a deep network with its gradients, and to compile it from cold.

If both take time in proportion to the graph, the figures are alike at every size.
"""

import os
import sys
import tempfile
import time

import numpy as np

import headrace.compat.v1 as tf


def seconds(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def build(ops):
    x = tf.placeholder("float32", [8, 16])
    graph, y, layers = x.graph, x, 0
    while graph.version < ops / 2.4:  # The gradients add the rest.
        kernel = tf.constant(np.full((16, 16), 1 / (16 + layers), "float32"))
        y, layers = tf.tanh(y @ kernel + 0.1) * 0.5 + y * 0.5, layers + 1
    return tf.gradients(y, x), {x: np.ones((8, 16))}


def main():
    os.environ["HEADRACE_JIT"] = "always"
    print(f"{'ops':>8} {'build':>8} {'compile':>8}")
    for ops in map(int, sys.argv[1:] or (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as empty, tf.Graph().as_default() as graph:
            os.environ["HEADRACE_CACHE_DIR"] = empty
            step, building = seconds(lambda ops=ops: build(ops))
            with tf.Session() as session:
                _, compiling = seconds(lambda step=step: session.run(*step))
        each = (f"{1e6 * x / graph.version:8.0f}" for x in (building, compiling))
        print(f"{graph.version:8,}", *each, flush=True)


if __name__ == "__main__":
    main()
