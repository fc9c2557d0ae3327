"""Branches and loops in graphs: their values, effects and errors. The op table has gradients."""

import collections
import os
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace.compat.v1 as tf
from tests.native import last_step, ran_natively
from tests.variable_kinds import both_kinds, started_session

tf2 = tf.compat.v2
Pair = collections.namedtuple("Pair", "left right")
ANY_LENGTH = tf.TensorShape([None])


@pytest.fixture
def p():
    return tf.placeholder(tf.bool, [])


@pytest.fixture
def n():
    return tf.placeholder(tf.int32, [])


def run(fetches, feeds=None):
    return started_session().run(fetches, feeds)


def repeat(count, step, initial, **options):
    """`step(i, value)`, `count` times over."""
    body = lambda i, value: (i + 1, step(i, value))  # noqa: E731
    return tf.while_loop(lambda i, _: i < count, body, [0, initial], **options)[1]


def after(effect, value):
    with tf.control_dependencies([effect]):
        return tf.identity(value)


# Branches


def test_cond_gives_nests_with_python_values_and_nones(jit, p):
    result = tf.cond(
        p,
        lambda: {"b": Pair(1, None), "a": [np.float32([1, 2])]},
        lambda: {"a": [tf.zeros([2])], "b": Pair(2, None)},
    )
    assert result["b"].right is None
    assert result["a"][0].shape == [2]
    session, fetches = tf.Session(), [result["b"].left, result["a"][0][1]]
    assert [session.run(fetches, {p: value}) for value in (True, False)] == [[1, 2], [2, 0]]
    assert ran_natively(session) is (jit == "always")


def test_only_a_strict_cond_keeps_a_list_of_one(p):
    functions = lambda: [1], lambda: [2]
    assert isinstance(tf.cond(p, *functions), tf.Tensor)
    assert isinstance(tf.cond(p, fn1=functions[0], fn2=functions[1], strict=True), list)
    assert isinstance(tf2.cond(p, *functions), list)


def test_branches_may_differ_in_shape_and_hold_strings(jit, p):
    x, word = tf.cond(p, lambda: (tf.ones([2, 3]), "yes"), lambda: (tf.ones([4, 3]), "no"))
    assert x.shape.as_list() == [None, 3]
    assert run([tf.reduce_sum(x), word], {p: False}) == [12, b"no"]


def test_indexed_slices_pass_through_branches_and_loops(jit, p):
    def rows(*indices):
        return tf.IndexedSlices(
            tf.ones([len(indices), 2]), tf.constant(indices), tf.constant([3, 2])
        )

    def doubled(_, slices):
        values, indices = (tf.concat([x, x], 0) for x in (slices.values, slices.indices))
        return tf.IndexedSlices(values, indices, slices.dense_shape)

    result = repeat(2, doubled, tf.cond(p, lambda: rows(0), lambda: rows(1, 2)))
    assert isinstance(result, tf.IndexedSlices)
    assert_array_equal(run(tf.convert_to_tensor(result), {p: False}), [[0, 0], [4, 4], [4, 4]])


def test_a_sparse_tensor_keeps_its_shape_unless_an_invariant_frees_it(p):
    one, two = (tf.SparseTensor([[0, 1]], [2.0], [rows, 2]) for rows in (1, 2))
    assert tf.cond(p, lambda: one, lambda: two).shape.as_list() == [None, 2]
    assert repeat(2, lambda _, s: tf.sparse.add(s, one), one).shape == [1, 2]

    def stacked(_, s):
        return tf.sparse.concat(0, [s, one])

    with pytest.raises(ValueError, match=r"shape \[1, 2\] before the loop, but \[2, 2\]"):
        repeat(2, stacked, one)
    for invariant in (tf.SparseTensorSpec([None, 2]), tf.TensorShape([2])):
        grown = repeat(2, stacked, one, shape_invariants=[None, invariant])
        assert_array_equal(run(tf.sparse.to_dense(grown)), [[0, 2]] * 3)


@both_kinds
def test_an_untaken_branch_has_no_effects_and_no_errors(jit, resource, p):
    v, index = tf.Variable(0, use_resource=resource), tf.placeholder(tf.int32, [])

    def taken():
        checked = tf.Assert(index < 5, ["Too far:", index])
        return tf.group(v.assign_add(tf.gather([10, 20], index)), checked)

    step, session = tf.cond(p, taken, tf.no_op), started_session()
    assert not session.run(step, {p: False, index: 7})
    assert session.run(v) == 0
    assert session.run(step, {p: True, index: 1})
    assert session.run(v) == 20
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"2 is not in \[0, 2\)"):
        session.run(step, {p: True, index: 2})


def test_a_branch_whose_shapes_do_not_fit_fails_only_if_taken(jit, p):
    x = tf.placeholder(tf.float32, [None])
    y = tf.cond(p, lambda: tf.reduce_sum(tf.reshape(x, [2, 2])), lambda: -1.0)
    assert run(y, {p: False, x: [1, 2, 3]}) == -1
    with pytest.raises(tf.errors.InvalidArgumentError, match="Reshape"):
        run(y, {p: True, x: [1, 2, 3]})


def test_an_untaken_branch_puts_no_nan_in_the_gradient(jit):
    x = tf.placeholder(tf.float32, [])
    assert run(tf.gradients(tf.cond(x > 0, lambda: tf.sqrt(x), lambda: 3 * x), x), {x: -1}) == [3]


def test_the_gradient_of_a_gather_in_a_branch_stays_sparse(jit, p):
    table = tf.Variable([[1.0], [2.0], [3.0]])
    y = tf.cond(p, lambda: tf.reduce_sum(tf.gather(table, [2, 2])), lambda: 0.0)
    assert isinstance(tf.gradients(y, table)[0], tf.IndexedSlices)
    step, session = tf.train.GradientDescentOptimizer(1).minimize(y), started_session()
    for value in (True, False):
        session.run(step, {p: value})
    assert_array_equal(session.run(table), [[1], [2], [1]])


def test_case_takes_the_first_that_holds(jit, n):
    pairs = [(n > 5, lambda: 1), (n > 0, lambda: 2)]
    session, result = tf.Session(), tf.case(pairs, lambda: 3)
    assert [session.run(result, {n: value}) for value in (9, 1, 0)] == [1, 2, 3]
    assert session.run(tf.case(dict(pairs[::-1]), lambda: 3), {n: 9}) == 1
    assert ran_natively(session) is (jit == "always")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"More than one.*\[1 1\]"):
        session.run(tf.case(pairs, lambda: 3, exclusive=True), {n: 9})
    with pytest.raises(tf.errors.InvalidArgumentError, match="No predicate holds"):
        session.run(tf.case(pairs), {n: 0})


def test_switch_case(jit):
    index, session = tf.placeholder(tf.int64, []), tf.Session()
    with_default = tf.switch_case(index, {1: lambda: 11, 0: lambda: 10}, lambda: -1)
    without = tf.switch_case(index, [lambda: 10, lambda: 11])
    results = [session.run([with_default, without], {index: x}) for x in (0, 1, 2, -1, 2**32)]
    assert results == [[10, 10], [11, 11], [-1, 11], [-1, 11], [-1, 11]]


# Loops


def test_a_loop_whose_length_depends_on_data_is_one_native_call(jit):
    start = tf.placeholder(tf.int64, [])

    def collatz(x, steps):
        return tf.cond(tf.equal(x % 2, 0), lambda: x // 2, lambda: 3 * x + 1), steps + 1

    session, (_, steps) = tf.Session(), tf.while_loop(lambda x, _: x > 1, collatz, [start, 0])
    assert [session.run(steps, {start: x}) for x in (27, 1, 6)] == [111, 0, 8]
    assert ran_natively(session) is (jit == "always")


def test_a_gradient_through_more_iterations_than_before(jit):
    x, limit = tf.placeholder(tf.float64, []), tf.placeholder(tf.float64, [])
    y = tf.while_loop(lambda h: h < limit, lambda h: h * x, [x])
    session, (grad,) = tf.Session(), tf.gradients(y, x)
    for power in (3, 200, 1, 700):
        feeds = {x: 1.01, limit: 1.01 ** (power - 0.5)}
        assert session.run(grad, feeds) == pytest.approx(power * 1.01 ** (power - 1))


def test_the_form_of_a_loops_result():
    functions = lambda i: i < 3, lambda i: i + 1
    assert isinstance(tf.while_loop(*functions, [0]), tf.Tensor)
    assert isinstance(tf.while_loop(*functions, (0,), return_same_structure=True), tuple)
    assert run(tf2.while_loop(*functions, [0])) == [3]
    state = repeat(2, lambda i, s: {"a": Pair(s["a"].left + i, None)}, {"a": Pair(5, None)})
    assert state["a"].right is None
    assert run(state["a"].left) == 6
    pair = tf2.while_loop(lambda p: p.left < 2, lambda p: Pair(p.left + 1, 7.0), [Pair(0, 0.0)])
    assert run(pair) == [Pair(2, 7)]


def test_maximum_iterations(jit):
    limit = tf.placeholder(tf.int64, [])
    result = repeat(5, lambda _, x: x * 2, 1, maximum_iterations=limit)
    assert [run(result, {limit: value}) for value in (0, 3, 9)] == [1, 8, 32]


def test_no_back_prop():
    x = tf.constant(2.0)
    assert tf.gradients(repeat(2, lambda _, h: h * x, x, back_prop=False), x) == [None]


def test_a_loop_variable_may_change_shape_within_its_invariant(jit, n):
    invariants = [tf.TensorShape([]), tf.TensorSpec([None], tf.int32)]
    grown = repeat(
        n, lambda i, x: tf.concat([x, [i]], 0), tf.zeros([0], tf.int32), shape_invariants=invariants
    )
    assert grown.shape.as_list() == [None]
    assert [run(grown, {n: count}).tolist() for count in (0, 3)] == [[], [0, 1, 2]]


def test_set_shape_in_a_body_says_nothing_of_the_result(jit):
    def widened(_, x):
        x.set_shape([1])
        return tf.concat([x, x], 0)

    x = tf.ones([1])
    y = repeat(1, widened, x, shape_invariants=[None, ANY_LENGTH])
    assert y.shape.as_list() == [None]
    assert_array_equal(run(tf.gradients(y, x, [[1.0, 2.0]])), [[3]])


def test_a_shape_may_depend_on_the_iteration(jit):
    x = tf.constant([1.0, 2.0, 3.0])
    total = repeat(4, lambda i, total: total + tf.reduce_sum(x[:i]), 0.0)
    assert run(total) == 10
    assert_array_equal(run(tf.gradients(total, x)), [[3, 2, 1]])


@both_kinds
def test_a_body_sees_its_own_writes(jit, resource, n):
    v = tf.Variable(1.0, use_resource=resource)

    def step(_, total):
        with tf.control_dependencies([v.assign(v * 2)]):
            return total + v.read_value()

    total, session = repeat(n, step, 0.0), started_session()
    assert [session.run(total, {n: count}) for count in (3, 0, 1)] == [14, 0, 16]
    assert session.run(v) == 16


@both_kinds
def test_a_condition_sees_the_bodys_writes(jit, resource):
    v = tf.Variable(0, use_resource=resource)
    assert run(tf.while_loop(lambda i: v < 10, lambda i: after(v.assign_add(3), i + 1), [0])) == 4


@both_kinds
def test_sparse_updates_in_a_loop(jit, resource):
    v = tf.Variable(np.zeros((3, 2), np.int32), use_resource=resource)
    done = repeat(5, lambda i, x: after(tf.scatter_add(v, [i % 2], [[i, 1]]), x), 0)
    session = started_session()
    session.run(done)
    assert_array_equal(session.run(v), [[6, 3], [4, 2], [0, 0]])


@both_kinds
def test_the_gradient_uses_the_values_that_were_read(jit, resource):
    v, x = tf.Variable(2.0, use_resource=resource), tf.constant(1.0)

    def step(_, h):
        product = h * v
        with tf.control_dependencies([product]):
            return after(v.assign_add(1.0), product)

    assert run(tf.gradients(repeat(3, step, x), [x, v])) == [24, 12 + 8 + 6]


@both_kinds
def test_variables_made_in_bodies_are_made_once(jit, resource, p):
    def step(_, h):
        w = tf.get_variable("w", [], initializer=tf.constant_initializer(3), use_resource=resource)
        return h * w

    def branch():
        return tf.Variable(lambda: tf.ones([]) * 2, name="b", use_resource=resource) * 1

    y = repeat(2, step, tf.cond(p, branch, lambda: 0.0))
    assert [v.op.name for v in tf.trainable_variables()] == ["cond/b", "w"]
    assert run([y, tf.gradients(y, tf.trainable_variables())], {p: True}) == [18, [9, 12]]


@both_kinds
def test_training_inside_a_loop(jit, resource):
    w = tf.Variable(5.0, use_resource=resource)
    optimizer = tf.train.MomentumOptimizer(0.1, 0.5)
    done = repeat(40, lambda _, x: after(optimizer.minimize(tf.square(w - 2)), x), 0)
    session = started_session()
    session.run(done)
    assert session.run(w) == pytest.approx(2, abs=1e-3)


@both_kinds
def test_control_dependencies_cross_the_boundary(jit, resource, p):
    v, w = (tf.Variable(0, use_resource=resource) for _ in range(2))
    outside = v.assign_add(1)

    def step(_, total):
        with tf.control_dependencies([outside]):
            return total + v.read_value()

    assert run(repeat(3, step, 0)) == 3
    with tf.control_dependencies([w.assign(7)]):
        chosen = tf.cond(p, lambda: w.read_value() + 1, lambda: 0)
    assert run(chosen, {p: True}) == 8
    with tf.control_dependencies([repeat(3, lambda _, x: x + w.assign_add(2), 0)]):
        final = w.read_value()
    assert run(final) == 6


def test_each_iteration_draws_afresh(jit):
    draws = tf.map_fn(lambda _: tf.random_uniform([4], seed=1), tf.zeros([5]))
    session = tf.Session()
    first, second = session.run(draws), session.run(draws)
    assert len(np.unique([first, second])) == 40
    assert_array_equal(run(draws), first)


def test_the_gradient_sees_the_same_dropout_mask(jit):
    x = tf.ones([200])
    y = repeat(2, lambda _, h: tf.nn.dropout(h, rate=0.5, seed=3), x)
    value, (grad,) = run([y, tf.gradients(y, x)])
    assert_array_equal(value, grad)
    assert set(value) == {0, 4}
    assert 25 < np.count_nonzero(value) < 75


def test_python_runs_in_a_loop(jit, capsys):
    seen = []

    def step(i, total):
        square = tf.py_func(lambda i: seen.append(i) or i * i, [i], tf.int32)
        square.set_shape([])
        return after(tf.print("at", i), total + square)

    assert run(repeat(3, step, 0)) == 5
    assert seen == [0, 1, 2]
    assert capsys.readouterr().err == "at 0\nat 1\nat 2\n"


def test_a_million_iterations_take_constant_memory(monkeypatch, n):
    monkeypatch.delenv("HEADRACE_JIT", raising=False)
    total, session = repeat(n, lambda _, x: x + 1, tf.zeros([64])), tf.Session()
    session.run(total, {n: 1_000_000})
    tracemalloc.start()
    try:
        assert_array_equal(session.run(total, {n: 1_000_000}), np.full(64, 1e6))
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()
    assert ran_natively(session)
    assert last_step(session).arena_bytes < 10_000


@pytest.fixture
def spin():
    """A loop that never ends if its feed is positive, and that feed."""
    x = tf.placeholder(tf.float32, [])
    return tf.while_loop(lambda h: h > 0, lambda h: h * 0.5 + 1, [x]), x


def test_a_timeout_stops_an_endless_loop(jit, spin):
    (loop, x), session = spin, tf.Session()
    assert session.run(loop, {x: -1}) == -1
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(loop, {x: 1}, options=tf.RunOptions(timeout_in_ms=50))
    assert session.run(loop, {x: -2}) == -2
    assert ran_natively(session) is (jit == "always")


def test_closing_the_session_stops_an_endless_loop(jit, spin):
    (loop, x), session = spin, tf.Session()
    assert session.run(loop, {x: -1}) == -1
    with pytest.raises((tf.errors.CancelledError, RuntimeError), match=r"closed"):
        threading.Timer(0.1, session.close).start()
        session.run(loop, {x: 1})


def test_ctrl_c_stops_an_endless_loop(jit, spin, ctrl_c):
    (loop, x), session = spin, tf.Session()
    assert session.run(loop, {x: -1}) == -1
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        session.run(loop, {x: 1})
    assert session.run(loop, {x: -2}) == -2
    assert ran_natively(session) is (jit == "always")


def test_the_graph_of_a_hessian_does_not_grow_with_x():
    sizes = []
    for length in (2, 50):
        with tf.Graph().as_default() as graph:
            x = tf.ones([length])
            assert_allclose(run(tf.hessians(x**3, x)[0]), 6 * np.eye(length))
        sizes.append(len(graph.get_operations()))
    assert sizes[0] == sizes[1]


# Errors

BAD = {
    "the result is [tensor, tensor] in true_fn, but tensor in false_fn": (
        TypeError,
        lambda p: tf.cond(p, lambda: (1, 2), lambda: 1),
    ),
    "result['a'][1] is int32 in true_fn, but float32 in false_fn": (
        TypeError,
        lambda p: tf.cond(p, lambda: {"a": (1, 2)}, lambda: {"a": (1, 2.0)}),
    ),
    "result is None in branch 0, but int32 in default": (
        TypeError,
        lambda p: tf.case([(p, lambda: None)], lambda: 1),
    ),
    "loop_vars[0] has shape [1] before the loop, but [2] after an iteration": (
        ValueError,
        lambda p: tf.while_loop(lambda x: p, lambda x: tf.concat([x, x], 0), [tf.ones([1])]),
    ),
    "loop_vars[0] is int32 before the loop, but float64 after an iteration": (
        TypeError,
        lambda p: tf.while_loop(lambda x: p, lambda x: x / 2, [1]),
    ),
    "loop_vars is [tensor, tensor] before the loop, but tensor after an iteration": (
        ValueError,
        lambda p: tf.while_loop(lambda x, y: p, lambda x, y: x, [1, 2]),
    ),
    "loop_vars[0] has shape [], which does not fit its shape invariant [?]": (
        ValueError,
        lambda p: tf.while_loop(lambda x: p, lambda x: x, [1], [ANY_LENGTH]),
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_disagreements_are_reported_with_the_users_line(p, message):
    kind, build = BAD[message]
    with pytest.raises(kind) as caught:
        build(p)
    problem, line = str(caught.value).split("\n")
    assert message in problem
    assert f"{__file__}:{build.__code__.co_firstlineno}: lambda p:" in line


def test_bad_arguments(p, n):
    with pytest.raises(TypeError, match="false_fn must be callable"):
        tf.cond(p, lambda: 1, 2)
    with pytest.raises(ValueError, match="must be a scalar"):
        tf.cond([True, False], lambda: 1, lambda: 2)
    with pytest.raises(ValueError, match="no gaps"):
        tf.switch_case(n, {0: lambda: 1, 2: lambda: 2})
    with pytest.raises(TypeError, match="bool tensor"):
        tf.case([(n, lambda: 1)])
    with pytest.raises(ValueError, match="must not be empty"):
        tf.while_loop(lambda: p, lambda: (), [])
    with pytest.raises(ValueError, match="maximum_iterations must be a scalar"):
        repeat(n, lambda _, x: x, 0, maximum_iterations=[1])


def test_a_tensor_cannot_leave_its_function(p):
    leaked = []
    tf.cond(p, lambda: leaked.append(tf.ones([]) * 2) or 1, lambda: 2)
    for use in (lambda: leaked[0] + 1, lambda: tf.cond(p, lambda: leaked[0], lambda: 1.0)):
        with pytest.raises(TypeError, match=r"out of scope.*cond/true_fn.*test_control_flow.py"):
            use()
    with pytest.raises(ValueError, match=r"out of scope.*test_control_flow.py"):
        run(leaked[0])


def test_branches_may_give_slices_with_different_index_types(p):
    def slices(row, dtype):
        return lambda: tf.IndexedSlices([1.0], tf.constant([row], dtype), tf.constant([2], dtype))

    mixed = tf.cond(p, slices(0, tf.int32), slices(1, tf.int64))
    assert mixed.indices.dtype == tf.int64
    assert_array_equal(tf.Session().run(tf.convert_to_tensor(mixed), {p: True}), [1, 0])
    assert tf.cond(p, slices(0, tf.int32), slices(1, tf.int32)).indices.dtype == tf.int32


def test_a_tensor_is_not_a_branch(p):
    with pytest.raises(TypeError, match="true_fn must be callable"):
        tf.cond(p, p, p)


def test_a_tensor_of_unknown_length_cannot_be_iterated(n):
    for rows in (tf.range(n), tf.ragged.range(tf.range(n))):
        with pytest.raises(tf2.errors.OperatorNotAllowedInGraphError, match="Cannot iterate"):
            list(rows)


# Eager mode


def test_eager_control_flow_is_plain_python(eager):
    yes, no = tf.constant(True), tf.constant(False)
    assert tf2.cond(yes, lambda: "text", lambda: 1 / 0) == "text"
    assert tf.cond(no, lambda: 1, lambda: [2]) == 2
    assert tf2.case([(no, lambda: 1), (yes, lambda: 2)]) == 2
    assert [tf.switch_case(tf.constant(i), [lambda: 1, lambda: 2]) for i in (0, 5)] == [1, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="More than one"):
        tf2.case([(yes, lambda: 1), (yes, lambda: 2)], exclusive=True)
    grown = repeat(9, lambda _, x: tf.concat([x, x], 0), tf.ones([1]), maximum_iterations=3)
    assert grown.shape == [8]
    assert tf2.while_loop(lambda i: i < 3, lambda i: [i + 1], [0])[0].numpy() == 3


def test_the_tape_sees_through_an_eager_loop(eager):
    x = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = repeat(3, lambda _, h: h * x, x)
    assert tape.gradient(y, x).numpy() == 32
