"""The tests that every row of the op table earns. Select some with `-k family` or `-k name`."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests import op_table
from tests.native import ran_natively
from tests.op_table.row import COMPLEX
from tests.row_graph import KNOWLEDGE, RowGraph, assert_close, is_inexact, noise

ROWS = op_table.all_rows()
DIFFERENCES = {
    "float64": (1e-6, 1e-6),
    "float32": (2e-3, 1e-2),
    "float16": (5e-2, 1e-1),
    "bfloat16": (2e-1, 3e-1),
}
"""The step and tolerance of a central difference, by the coarsest precision that it involves."""


def cases(dtypes_of):
    pairs = [(key, row, dtype) for key, row in ROWS.items() for dtype in dtypes_of(row)]
    params = [pytest.param(row, dtype, id=f"{key}-{dtype}") for key, row, dtype in pairs]
    return pytest.mark.parametrize(("row", "dtype"), params)


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")


@pytest.mark.parametrize("family", op_table.FAMILIES)
def test_family_has_distinct_rows(family):
    names = [row.name for row in op_table.rows_of(family)]
    assert names
    assert sorted(names) == sorted(set(names))


def run_as_inferred(graph):
    """The values and gradients, checked against their static dtypes and shapes."""
    tensors = graph.outputs + graph.gradients()
    values = graph.run(tensors)
    for tensor, value in zip(tensors, values, strict=True):
        assert tensor.dtype == np.asarray(value).dtype, tensor
        assert tensor.shape.is_compatible_with(np.shape(value)), (tensor, np.shape(value))
    return values


@pytest.mark.sampled
@cases(lambda row: row.dtypes[:1])
def test_partly_known_shapes(row, dtype):
    expected = run_as_inferred(RowGraph(tf, row, dtype))
    levels = list(KNOWLEDGE)
    for known in levels[1 : levels.index(row.needs_static) + 1]:
        actual = run_as_inferred(RowGraph(tf, row, dtype, known))
        for n, pair in enumerate(zip(actual, expected, strict=True)):
            assert_close(*pair, row, dtype, f"result {n}, with {known or 'nothing'} known")


def gradient_dtypes(row):
    """The row's most precise real dtype, and its most precise complex one."""
    groups = (("float64", "float32"), ("complex128", "complex64")) if row.gradient_order else ()
    return [dtype for group in groups for dtype in [d for d in group if d in row.dtypes][:1]]


def dot(left, right):
    pairs = zip(left, right, strict=True)
    return sum(np.vdot(*(np.asarray(x).astype(np.complex128) for x in p)).real for p in pairs)


@cases(gradient_dtypes)
def test_gradients(row, dtype):
    graph, rng = RowGraph(tf, row, dtype), np.random.default_rng(1)
    xs, ys = graph.variables, [y for y in graph.outputs if is_inexact(y.dtype)]
    if not (xs and ys):
        pytest.skip("Nothing to differentiate. The row should have gradient_order=0.")
    step, tolerance = max(DIFFERENCES[tensor.dtype.real_dtype.name] for tensor in xs + ys)
    for order in range(1, row.gradient_order + 1):
        weights, grads = graph.differentiate(ys, xs)
        weighting = [graph.feeds[weight] for weight in weights]
        for position, (x, grad) in enumerate(zip(xs, graph.run(grads), strict=True)):
            at, direction = graph.feeds[x], noise(rng, graph.feeds[x])
            assert np.shape(grad) == at.shape
            high, low = (graph.run(ys, {x: at + h * direction}) for h in (step, -step))
            numerical = (dot(weighting, high) - dot(weighting, low)) / (2 * step)
            bound = row.tolerance * tolerance * max(1.0, dot([grad], [grad]) ** 0.5)
            where = f"order {order}, input {position}"
            assert dot([grad], [direction]) == pytest.approx(numerical, abs=bound), where
        # The next order also differentiates by the weights, in which the gradient is linear.
        xs, ys = xs + weights, grads


def has_both_floats(row):
    return {"float32", "float64"} <= set(row.dtypes)


@cases(lambda row: [x for x in row.dtypes if x != "float64" or not has_both_floats(row)])
def test_compiled(row, dtype, monkeypatch):
    """`make compat` adds float64 for the rows that also have float32."""
    check_compiled(row, dtype, monkeypatch)


def check_compiled(row, dtype, monkeypatch):
    graph = RowGraph(tf, row, dtype)
    tensors = graph.outputs + graph.gradients()
    expected = graph.run(tensors)
    monkeypatch.setenv("HEADRACE_JIT", "always")
    with graph.session() as session:
        actual = session.run(tensors, graph.feeds)
        involved = {tensor.dtype.name for tensor in (*graph.feeds, *tensors)}
        if row.native and involved.isdisjoint({*COMPLEX, "string"}):
            assert ran_natively(session)
    for n, (tensor, *pair) in enumerate(zip(tensors, actual, expected, strict=True)):
        for value in pair:
            assert tensor.dtype == np.asarray(value).dtype, tensor
            assert tensor.shape.is_compatible_with(np.shape(value)), tensor
        assert_close(*pair, row, dtype, f"result {n}")
