"""What the compiler promises: fusion, updates in place, a small arena, and work that scales."""

import sys

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.compiler import loops
from tests.native import kernels_of, last_step, ran_natively

SQUARE = np.arange(49, dtype="float32").reshape(7, 7)


@pytest.fixture(autouse=True)
def always(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")


@pytest.fixture(params=[False, True], ids=["reference", "resource"])
def resource(request):
    return request.param


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def address_of(session, variable):
    return session._executor._cells[variable.op].value.ctypes.data


def sizes_of_kernels(session):
    return [loops.trip_count(kernel.ordered + kernel.parallel) for kernel in kernels_of(session)]


def test_bias_and_relu_are_part_of_the_product():
    x = tf.placeholder("float32", [32, 20])
    weights, bias = tf.Variable(tf.ones([20, 16])), tf.Variable(tf.range(-28.0, -12.0))
    with started() as session:
        y = session.run(tf.nn.relu(tf.nn.bias_add(x @ weights, bias)), {x: np.ones((32, 20))})
        assert (len(kernels_of(session)), last_step(session).arena_bytes) == (1, 0)
    np.testing.assert_array_equal(y, np.tile(np.arange(-8, 8).clip(0), (32, 1)))


def test_adam_makes_one_pass_over_a_variable_and_its_slots(resource):
    weights = tf.Variable(tf.ones([50, 100]), use_resource=resource)
    step = tf.train.AdamOptimizer(0.25).minimize(tf.square(weights - 3))
    with started() as session:
        before = address_of(session, weights)
        session.run(step)
        assert [size for size in sizes_of_kernels(session) if size > 1] == [5000]
        assert last_step(session).arena_bytes < 1000
        assert address_of(session, weights) == before
        np.testing.assert_allclose(session.run(weights), 1.25, 1e-5)


def test_the_arena_is_reused_from_layer_to_layer():
    x = y = tf.placeholder("float32", [64, 16])
    for _ in range(30):
        y = y @ tf.constant(np.eye(16, dtype="float32")) + 1
    with tf.Session() as session:
        np.testing.assert_array_equal(session.run(y, {x: np.ones((64, 16))}), np.full((64, 16), 31))
        assert 0 < last_step(session).arena_bytes <= 2 * 64 * 16 * 4
        (arena,) = session._executor._arenas.idle
        session.run(y, {x: np.ones((64, 16))})
        assert [block is arena for block in session._executor._arenas.idle] == [True]


@pytest.mark.parametrize("count", [2, 3])
def test_variables_can_trade_values(count, resource, jit):
    variables = [tf.Variable(SQUARE + n, use_resource=resource) for n in range(count)]
    values = [variable + 0 if not resource else variable.read_value() for variable in variables]
    with tf.control_dependencies(values):
        trade = tf.group([variables[n - 1].assign(values[n]) for n in range(count)])
    with started() as session:
        for turn in range(1, 4):
            session.run(trade)
            wanted = [SQUARE + (n + turn) % count for n in range(count)]
            np.testing.assert_array_equal(session.run(variables), wanted)


MOVES = {
    "transposed": lambda v: tf.transpose(v),
    "reversed": lambda v: v[::-1, ::-1],
    "rolled": lambda v: tf.concat([v[1:], v[:1]], 0),
    "shifted": lambda v: tf.pad(v[:, :-1], [[0, 0], [1, 0]]),
    "less its first row": lambda v: v - v[0],
    "less its first element": lambda v: v - v[0, 1],
    "less its column sums": lambda v: v - tf.reduce_sum(v, 0),
    "gathered": lambda v: tf.gather(v, [3, 0, 0, 1, 6, 2, 2]),
    "itself": lambda v: v,
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_an_update_may_read_other_elements_of_its_variable(move):
    variable = tf.Variable(SQUARE)
    with started() as session:
        wanted = session.run(move(tf.constant(SQUARE)))
        session.run(variable.assign(move(variable.read_value())).op)
        np.testing.assert_array_equal(session.run(variable), wanted)


def test_a_scatter_may_read_its_own_table(jit):
    table, rows = tf.Variable(SQUARE), tf.Variable([2, 0, 1])
    steps = [
        tf.scatter_update(table, [1, 2, 3], table[:3]),
        tf.scatter_update(rows, rows, rows + 0),
    ]
    with started() as session:
        moved, renumbered = session.run(steps)
    np.testing.assert_array_equal(moved, SQUARE[[0, 0, 1, 2, 4, 5, 6]])
    np.testing.assert_array_equal(renumbered, [0, 1, 2])


@pytest.mark.parametrize("through_the_host", [False, True])
def test_a_value_once_read_never_changes(through_the_host, jit):
    variable, kept = tf.Variable(SQUARE, use_resource=True), []
    before = variable.read_value()
    barrier = tf.py_func(kept.append, [before], []) if through_the_host else before
    with tf.control_dependencies([barrier]):
        after = tf.scatter_add(variable, [0], tf.ones([1, 7]))
    with tf.control_dependencies([after]):
        late = before * 1
    with started() as session:
        results = session.run([before, late, after])
        session.run([before, late, after])
    for value in (*results[:2], *kept[:1]):
        np.testing.assert_array_equal(value, SQUARE)
    np.testing.assert_array_equal(results[2] - SQUARE, np.eye(7, 1) * np.ones(7))


@pytest.mark.parametrize(
    "optimizer", [tf.train.GradientDescentOptimizer, tf.train.AdagradOptimizer]
)
def test_a_sparse_update_touches_only_its_rows(optimizer, resource):
    table = tf.Variable(tf.ones([10_000, 8]), use_resource=resource)
    ids = tf.placeholder("int32", [5])
    loss = tf.reduce_sum(tf.square(tf.nn.embedding_lookup(table, ids)))
    step = optimizer(0.1).minimize(loss)
    with started() as session:
        before = address_of(session, table)
        assert session.run([loss, step], {ids: [3, 9999, 3, 0, 7]})[0] == 40
        assert max(sizes_of_kernels(session)) <= 40
        assert address_of(session, table) == before
        assert np.flatnonzero(session.run(table)[:, 0] != 1).tolist() == [0, 3, 7, 9999]


@pytest.mark.parametrize("bad", [-1, 7, 2**31 - 1, -(2**31)])
def test_a_failed_check_leaves_every_variable_as_it_was(bad, resource, jit):
    table, scale = (tf.Variable(x, use_resource=resource) for x in (SQUARE, 2.0))
    ids, count = tf.placeholder("int32", [2]), tf.train.get_or_create_global_step()
    loss = tf.reduce_sum(tf.gather(table, ids)) * scale + tf.reduce_sum(table)
    step = tf.train.AdamOptimizer().minimize(loss, count)
    with started() as session:
        session.run(step, {ids: [0, 1]})
        before = session.run(tf.global_variables())
        with pytest.raises(tf.errors.InvalidArgumentError, match=rf"\[1\] = {bad} is not in"):
            session.run(step, {ids: [0, bad]})
        np.testing.assert_equal(session.run(tf.global_variables()), before)
        session.run(step, {ids: [0, 1]})
        assert session.run(count) == 2


def chain(x, count):
    """Two ops for each count."""
    for _ in range(count):
        x = x * -1 + 1
    return x


def gradient_of_a_chain(x, count):
    y = x
    for _ in range(count // 8):
        y = tf.tanh(y)
    return tf.gradients(y, x)[0]


def shuffles(x, count):
    for n in range(count // 20):
        x = tf.transpose(tf.reshape(x, [(6, 35), (10, 21), (14, 15)][n % 3]))
    return tf.matmul(x, x, transpose_a=True)


def pads(x, count):
    """So many that most rows are several vectors long, as narrower ones take less code."""
    x = tf.reshape(x[:4], [2, 2])
    for n in range(count):
        x = tf.pad(x, [[1, 1], [1, 1]], constant_values=n)
    return x


def wide_concat(x, count):
    pieces = [x[:3], x[3:8], x[9:10]]
    return tf.concat([pieces[n % 3] for n in range(count // 5)], 0)


def wide_sum(x, count):
    return tf.add_n([x[n % 200 : n % 200 + 9] for n in range(count // 5)])


def counting_calls(action):
    """Python's function calls stand in for time, which would make a test unreliable."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    previous = sys.gettrace()
    sys.settrace(count)
    try:
        action()
    finally:
        sys.settrace(previous)
    return calls


SHAPES_OF_GRAPH = [chain, gradient_of_a_chain, shuffles, pads, wide_concat, wide_sum]
NUMBERS = np.arange(210, dtype="float32") % 11


def run_once(build, count):
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder("float32", [210])
        return session.run(build(x, count), {x: NUMBERS}), ran_natively(session)


@pytest.mark.parametrize("build", SHAPES_OF_GRAPH)
def test_compiling_takes_work_in_proportion_to_the_graph(build):
    run_once(build, 20)  # So that what is done only once is not counted.
    small, large = (counting_calls(lambda n=n: run_once(build, n)) for n in (200, 500))
    assert large < 3.3 * small


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "count"),
    [(chain, 5000), (shuffles, 4000), (pads, 600), (wide_concat, 5000), (wide_sum, 5000)],
)
def test_a_very_long_or_wide_graph_compiles(build, count, monkeypatch):
    got, native = run_once(build, count)
    monkeypatch.setenv("HEADRACE_JIT", "never")
    np.testing.assert_array_equal(got, run_once(build, count)[0])
    assert native


@pytest.mark.parametrize("level", range(5))
def test_each_debug_level_shows_one_thing_more(level, monkeypatch, capsys):
    monkeypatch.setenv("HEADRACE_DEBUG", str(level))
    run_once(chain, 1)
    printed = capsys.readouterr()
    signs = ["native stage", "parallel i0 < 210", "define void @kernel_", ".globl"]
    assert [sign in printed.err for sign in signs] == [n < level for n in range(4)]
    assert printed.out == ""


@pytest.mark.parametrize("widths", [(1, 1), (0, 19), (40, 0), (17, 33)])
def test_a_long_padded_row_is_right_at_its_edges_and_between(widths):
    value = np.arange(20 * 301, dtype="float32").reshape(20, 301)
    x, padding = tf.placeholder("float32", value.shape), [(1, 0), widths]
    padded, wanted = (
        tf.pad(x, padding, constant_values=7),
        np.pad(value, padding, constant_values=7),
    )
    with tf.Session() as session:
        got = session.run(padded[:, 1:] - padded[:, :0:-1] * padded[:, :-1], {x: value})
    np.testing.assert_array_equal(got, wanted[:, 1:] - wanted[:, :0:-1] * wanted[:, :-1])
