"""Every row of the op table, run eagerly, against its graph."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests import op_table
from tests.row_graph import RowGraph, assert_close, is_inexact

ROWS = op_table.all_rows()


def dtypes_of(row):
    """The first, and a half-precision one, since those take another way to the kernel."""
    return [row.dtypes[0], *[dtype for dtype in row.dtypes[1:] if dtype == "float16"]]


CASES = [
    pytest.param(row, dtype, id=f"{key}-{dtype}")
    for key, row in ROWS.items()
    for dtype in dtypes_of(row)
]


def run_eagerly(row, inputs):
    try:
        outputs = row.build(tf, *inputs)
    except RuntimeError as error:
        if "tf.gradients needs a graph" not in str(error):
            raise
        pytest.skip("The row calls tf.gradients itself.")
    return outputs if isinstance(outputs, (list, tuple)) else [outputs]


def weighted_gradients(tape, ys, xs, weights):
    grads = tape.gradient(ys, xs, weights, unconnected_gradients="zero")
    return [tf.convert_to_tensor(grad) for grad in grads]


@pytest.mark.sampled
@pytest.mark.parametrize(("row", "dtype"), CASES)
def test_values_and_gradients(row, dtype, eager, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    graph = RowGraph(tf, row, dtype)
    eager_of = {x: tf.constant(array) for x, array in graph.feeds.items()}
    xs = [eager_of[x] for x in graph.variables]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(xs)
        outputs = run_eagerly(row, eager_of.values())
        actual, expected = [*map(tf.convert_to_tensor, outputs)], list(graph.outputs)
        ys, symbolic = ([y for y in each if is_inexact(y.dtype)] for each in (actual, expected))
        for _ in range(row.gradient_order if xs and ys and dtype != "float16" else 0):
            weights, symbolic = graph.differentiate(symbolic, graph.variables)
            ys = weighted_gradients(tape, ys, xs, [graph.feeds[weight] for weight in weights])
            actual, expected = actual + ys, expected + symbolic
    for n, (tensor, value) in enumerate(zip(actual, graph.run(expected), strict=True)):
        assert tensor.dtype == np.asarray(value).dtype
        assert_close(tensor.numpy(), value, row, dtype, f"result {n}")
