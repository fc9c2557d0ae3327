"""What the compiler does with loops and branches, beyond getting their values right."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.compiler import memory
from headrace._src.compiler.loops import Kernel, trip_count
from headrace.extend import OpDef, Spec, register_op
from tests.native import compiled_variants, ran_natively, runners


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")


def kernels_in_loops(session):
    step = compiled_variants(session)[-1]._executable.step
    loops = (task for task in step.tasks if isinstance(task, memory.Call))
    tasks = (task for loop in loops for body in loop.bodies for task, _ in body.walk())
    return [task for task in tasks if isinstance(task, Kernel)]


def elements(kernel):
    return trip_count(kernel.ordered + kernel.parallel + kernel.reduced)


def test_an_iteration_touches_one_row_forwards_and_backwards():
    x = tf.placeholder(tf.float32, [500, 3])
    inputs = tf.TensorArray(tf.float32, 500).unstack(x)
    _, outputs = tf.while_loop(
        lambda i, _: i < 500,
        lambda i, outputs: (i + 1, outputs.write(i, inputs.read(i) * x[499 - i])),
        [0, tf.TensorArray(tf.float32, 500)],
    )
    value = np.random.default_rng(0).random((500, 3), "float32")
    with tf.Session() as session:
        (grad,) = session.run(tf.gradients(outputs.stack(), x), {x: value})
        assert max(map(elements, kernels_in_loops(session))) == 3
    np.testing.assert_allclose(grad, 2 * value[::-1])


def test_a_sparse_update_in_a_loop_leaves_the_rest_of_its_table_alone():
    table = tf.Variable(tf.zeros([1000, 4]))

    def body(i):
        with tf.control_dependencies([tf.scatter_add(table, [i], tf.ones([1, 4]))]):
            return i + 1

    with tf.Session() as session:
        session.run(table.initializer)
        session.run(tf.while_loop(lambda i: i < 7, body, [0]))
        step = compiled_variants(session)[-1]._executable.step
        assert max(elements(task) for task, _ in step.walk() if isinstance(task, Kernel)) == 4
        assert session.run(table).sum() == 28


def test_weights_are_packed_once_and_not_in_each_iteration():
    w, h = tf.placeholder(tf.float32, [96, 96]), tf.placeholder(tf.float32, [8, 96])
    _, last = tf.while_loop(
        lambda i, _: i < 3, lambda i, h: (i + 1, tf.matmul(h, w, transpose_b=True)), [0, h]
    )
    with tf.Session() as session:
        result = session.run(last, {w: 2 * np.eye(96), h: np.ones((8, 96))})
        assert all(k.product or elements(k) <= 8 * 96 for k in kernels_in_loops(session))
    np.testing.assert_array_equal(result, 8)


def test_a_loop_that_outgrows_its_history_has_its_effects_once_and_is_compiled_again():
    x, runs = tf.placeholder(tf.float64, []), tf.Variable(0)
    limit = tf.placeholder(tf.float64, [])

    def body(y):
        with tf.control_dependencies([runs.assign_add(1)]):
            return y + y / y

    with tf.control_dependencies([runs.assign_add(1000)]):
        y = tf.while_loop(lambda y: y < limit, body, [x * x])
    fetches = [y, *tf.gradients(y, x)]
    with tf.Session() as session:
        for count in (3, 200, 200, 5):
            session.run(runs.initializer)
            assert session.run(fetches, {x: 2, limit: 4 + count}) == pytest.approx([4 + count, 4])
            assert session.run(runs) == 1000 + count
        assert ran_natively(session)


def test_printing_and_a_failing_branch_stay_inside_the_compiled_loop(capsys):
    def body(i):
        shown = tf.cond(i % 2 > 0, lambda: tf.group(tf.print("at", i, [i * 1, 7])), tf.no_op)
        never = tf.cond(i > 9, lambda: tf.Assert(False, ["too far"]), tf.no_op)
        with tf.control_dependencies([shown, never]):
            return i + 1

    stop = tf.placeholder(tf.int32, [1])
    count = tf.while_loop(lambda i: i < stop[0], body, [0])
    with tf.Session() as session:
        assert session.run(count, {stop: [5]}) == 5
        assert capsys.readouterr().err == "at 1 [1, 7]\nat 3 [3, 7]\n"
        with pytest.raises(tf.errors.InvalidArgumentError, match="too far"):
            session.run(count, {stop: [20]})
        assert ran_natively(session)


def test_an_error_in_printing_reaches_the_caller(tmp_path):
    x = tf.placeholder(tf.float32, [])
    with tf.Session() as session, pytest.raises(OSError, match="No such file"):
        session.run(tf.print(x + 1, output_stream=f"file://{tmp_path}/missing/log"), {x: 1})


def test_the_rest_of_a_step_is_compiled_round_an_op_that_turns_out_not_to_be():
    sort = register_op(OpDef("SortedByNumPy", "x: T", lambda x: Spec(x.dtype, x.shape), np.sort))
    x = tf.placeholder(tf.float32, [3])
    with tf.Session() as session:
        np.testing.assert_array_equal(session.run(sort(-x) * 2, {x: [1, 3, 2]}), [-6, -4, -2])
        (variant,) = runners(session)[0].variants.values()
        assert [stage.native for stage in variant.fallback.stages] == [True, False, True]


def test_an_array_that_grows_is_compiled_with_its_loop():
    limit, writes = tf.placeholder(tf.float32, []), tf.Variable(0)

    def body(x, items):
        with tf.control_dependencies([writes.assign_add(1)]):
            return x + 1, items.write(items.size(), [x, -x])

    items = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    _, items = tf.while_loop(lambda x, _: x < limit, body, [0.0, items])
    stacked, last = items.stack(), items.read(items.size() - 1)
    with tf.Session() as session:
        for count in (3, 300, 17):
            session.run(writes.initializer)
            got, final = session.run([stacked, last], {limit: count})
            np.testing.assert_array_equal(got, np.outer(range(count), [1, -1]))
            assert (final[0], session.run(writes)) == (count - 1, count)
        assert all(hasattr(runner, "variants") for runner in runners(session))
        assert all(v.compiled for runner in runners(session) for v in runner.variants.values())
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"5 is not in \[0, 4\)"):
            session.run(items.read(5), {limit: 4})


@pytest.mark.parametrize("length", [12, 11])
def test_a_window_that_moves_with_the_loop_is_compiled_until_it_is_cut_short(length):
    x = tf.placeholder(tf.int32, [length])
    _, total = tf.while_loop(
        lambda i, _: i < 4,
        lambda i, total: (i + 1, total + tf.reduce_sum(x[i * 3 : (i + 1) * 3])),
        [0, 0],
    )
    with tf.Session() as session:
        assert session.run(total, {x: range(length)}) == sum(range(length))
        assert ran_natively(session) == (length == 12)
