"""TensorArray, and the loops over rows that are built on it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace.compat.v1 as tf
from tests.native import last_step, ran_natively

ROWS = np.float32([[1, 2], [3, 4], [5, 6]])


@pytest.fixture(params=["never", "always", "eager"])
def value(request, monkeypatch):
    """A function that gives the values of tensors: interpreted, compiled, or in eager mode."""
    if request.param == "eager":
        request.getfixturevalue("eager")
        return lambda x: tf.nest.map_structure(lambda tensor: tensor.numpy(), x)
    monkeypatch.setenv("HEADRACE_JIT", request.param)
    return lambda x: tf.Session().run(x)


def hidden(x):
    """A tensor whose value is not known as the graph is built."""
    return tf.constant(x) if tf.executing_eagerly() else tf.placeholder_with_default(x, None)


def test_writing_and_reading(value):
    array = tf.TensorArray(tf.float32, 3).write(0, [1, 2]).write(2, [5, 6]).write(0, [7, 8])
    assert array.element_shape == [2]
    assert value(array.size()) == 3
    assert_array_equal(
        value([array.read(0), array.read(0), array.read(1)]), [[7, 8]] * 2 + [[0, 0]]
    )
    assert array.stack().shape == [3, 2]
    assert_array_equal(value(array.identity().stack()), [[7, 8], [0, 0], [5, 6]])
    assert_array_equal(value(array.concat()), [7, 8, 0, 0, 5, 6])


def test_gather_and_scatter(value):
    array = tf.TensorArray(tf.float32, 4).scatter([3, 0, 1], ROWS)
    assert array.gather([0, 3]).shape == [2, 2]
    assert_array_equal(value(array.gather([0, 3, 2])), [[3, 4], [1, 2], [0, 0]])
    assert value(array.gather([])).shape == (0, 2)


def test_an_item_gathered_twice_gets_both_gradients(jit):
    x = tf.constant(ROWS)
    (grad,) = tf.gradients(tf.TensorArray(tf.float32, 3).unstack(x).gather([2, 0, 2]), x)
    assert_array_equal(tf.Session().run(grad), [[1, 1], [0, 0], [2, 2]])


def test_a_dynamic_array_grows(value):
    array = tf.TensorArray(tf.int32, 0, dynamic_size=True).write(2, 7).scatter([4], [9])
    assert value(array.size()) == 5
    assert_array_equal(value(array.stack()), [0, 0, 7, 0, 9])


def test_uneven_items(value):
    array = tf.TensorArray(tf.float32, 2, infer_shape=False).split(ROWS, [1, 2])
    assert_array_equal(value(array.gather([1, 1])), [ROWS[1:], ROWS[1:]])
    array = array.write(0, ROWS)
    assert_array_equal(value(array.concat()), [*ROWS, *ROWS[1:]])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"shapes \[3, 2\] and \[2, 2\]"):
        value(array.stack())


def test_strings(value):
    array = tf.TensorArray(tf.string, 3).write(0, "a").write(2, "bc")
    assert [type(x) for x in value(array.stack())] == [bytes] * 3
    assert value(array.stack()).tolist() == [b"a", b"", b"bc"]
    assert value(tf.map_fn(tf.identity, tf.constant(["x", "y"]))).tolist() == [b"x", b"y"]


def test_an_empty_array_stacks(value):
    assert value(tf.TensorArray(tf.float32, 0).stack()).shape == (0,)
    assert value(tf.TensorArray(tf.float32, 0, element_shape=[2]).stack()).shape == (0, 2)


def test_errors_when_it_runs(value):
    def array():
        return tf.TensorArray(tf.float32, 3).unstack(ROWS)

    for message, build in {
        r"3 is not in \[0, 3\)": lambda: array().read(hidden(3)),
        r"-1 is not in \[0, 3\)": lambda: array().write(hidden(-1), [0, 0]).stack(),
        "never written": lambda: tf.TensorArray(tf.float32, 3).read(0),
        "must not be negative": lambda: tf.TensorArray(tf.float32, hidden(-1)).size(),
        "sum of lengths": lambda: tf.TensorArray(tf.float32, 1).split(ROWS, hidden([1])).concat(),
    }.items():
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            value(build())


def test_errors_as_it_is_built():
    array = tf.TensorArray(tf.float32, 3).write(0, [1, 2])
    with pytest.raises(ValueError, match=r"\[2\] and \[3\]"):
        array.write(1, [1, 2, 3])
    with pytest.raises(ValueError, match="holds float32, not int32"):
        array.write(1, tf.constant([1, 2]))
    with pytest.raises(ValueError, match="numbers of indices and of rows"):
        array.scatter([0], ROWS)
    with pytest.raises(ValueError, match="size or a flow"):
        tf.TensorArray(tf.float32)
    with pytest.raises(ValueError, match=r"3 items of shape \[2\] before the loop, but 1 items"):
        tf.while_loop(lambda a: True, lambda a: a.unstack(ROWS[:1]), [array])


def test_a_write_leaves_the_old_array_as_it_was(jit):
    old = tf.TensorArray(tf.int32, 2).unstack(tf.constant([1, 2]))
    new = old.write(hidden(0), 9)
    again = tf.TensorArray(tf.int32, flow=new.flow)
    stacks = tf.Session().run([new.stack(), old.stack(), again.stack()])
    assert_array_equal(stacks, [[9, 2], [1, 2], [9, 2]])


def test_an_eager_write_changes_the_array(eager):
    array = tf.TensorArray(tf.int32, 2)
    array.write(1, 5)
    assert array.stack().numpy().tolist() == [0, 5]


def test_the_shape_that_a_write_reveals_survives_loops_and_branches(jit):
    def step(i, array):
        return i + 1, tf.cond(i < 1, lambda: array, lambda: array.write(i, tf.fill([2], i)))

    _, array = tf.while_loop(lambda i, _: i < 3, step, [0, tf.TensorArray(tf.int32, 3)])
    assert array.stack().shape == [3, 2]
    session = tf.Session()
    assert_array_equal(session.run(array.stack()), [[0, 0], [1, 1], [2, 2]])
    assert ran_natively(session) is (jit == "always")


def test_unrelated_arrays_from_branches_share_only_what_both_know(value):
    def made_of(rows):
        return lambda: tf.TensorArray(tf.float32, len(rows)).unstack(rows)

    array = tf.cond(hidden(False), made_of(ROWS), made_of(ROWS.T))
    assert_array_equal(value(array.stack()), ROWS.T)


def test_map_fn(value):
    assert tf.map_fn(lambda row: row[0], ROWS).shape == [3]
    signature = [tf.int64, tf.TensorSpec([], tf.float32)]
    results = tf.map_fn(lambda r: [tf.argmax(r), r[0]], ROWS, fn_output_signature=signature)
    assert_array_equal(value(results), [[1, 1, 1], [1, 3, 5]])
    assert_array_equal(value(tf.map_fn(lambda p: p[0] * p[1], (ROWS, ROWS), tf.float32)), ROWS**2)
    assert len(value(tf.map_fn(tf.square, ROWS[:0]))) == 0


def test_map_fn_takes_ragged_rows(value):
    rows = tf.ragged.constant([[1, 2], [], [3]])
    assert value(tf.map_fn(tf.reduce_sum, rows, tf.int32)).tolist() == [3, 0, 3]
    with pytest.raises(ValueError, match="fn must return RaggedTensorSpec"):
        tf.map_fn(tf.square, rows, tf.RaggedTensorSpec([None, None], tf.int32))


def test_map_fn_gives_ragged_rows(value):
    squares = tf.map_fn(tf.square, tf.ragged.constant([[[1, 2], []], [], [[3]]]))
    parts = value([squares.flat_values, *squares.nested_row_splits])
    assert [x.tolist() for x in parts] == [[1, 4, 9], [0, 2, 2, 3], [0, 2, 2, 3]]
    ranges = tf.map_fn(tf.range, tf.constant([2, 0, 1]), tf.RaggedTensorSpec([None], tf.int32))
    assert value(ranges.to_tensor(-1)).tolist() == [[0, 1], [-1, -1], [0, -1]]


def every_other_row(x):
    def step(i, array):
        return i + 1, tf.cond(i % 2 > 0, lambda: array.write(i, x[i] * 2), lambda: array)

    initial = [0, tf.TensorArray(x.dtype, 0).unstack(x)]
    return tf.while_loop(lambda i, _: i < 50, step, initial)[1].stack()


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.gradients(tf.map_fn(tf.sin, x), x),
        lambda x: tf.gradients(tf.scan(lambda h, row: tf.sin(h + row), x), x),
        every_other_row,
    ],
)
def test_an_iteration_touches_only_its_own_rows(monkeypatch, build):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    x, session = tf.placeholder(tf.float32, [50, 4]), tf.Session()
    session.run(build(x), {x: np.ones((50, 4))})
    step = last_step(session)
    tasks = [task for task, owner in step.walk() if owner is not step]
    kernels = [task for task in tasks if hasattr(task, "stores")]
    assert max(np.prod([axis.extent for axis in kernel.parallel]) for kernel in kernels) == 4


def test_scan_and_folds(value):
    def digits(total, row):
        return total * 10 + row

    x = np.int32([1, 2, 3])
    assert value(tf.scan(digits, x)).tolist() == [1, 12, 123]
    assert value(tf.scan(digits, x, 4, reverse=True)).tolist() == [4321, 432, 43]
    assert value([tf.foldl(digits, x), tf.foldr(digits, x), tf.foldl(digits, x[:0], 4)]) == [
        123,
        321,
        4,
    ]
    fibonacci = tf.scan(lambda pair, _: (pair[1], pair[0] + pair[1]), tf.range(5), (0, 1))
    assert_array_equal(value(fibonacci), [[1, 1, 2, 3, 5], [1, 2, 3, 5, 8]])


def test_vectorized_map(value):
    def row(pair):
        return {"product": pair[0] * pair[1], "largest": tf.argmax(pair[0]), "fixed": 1.5}

    results = tf.vectorized_map(row, (tf.constant(ROWS), hidden(ROWS[:1])))
    assert results["largest"].shape == [3]
    assert_array_equal(value(results["product"]), ROWS * ROWS[0])
    assert_array_equal(value(results["fixed"]), [1.5] * 3)
    assert value(tf.vectorized_map(tf.square, ROWS[:0])).shape == (0, 2)


def test_per_example_gradients(value):
    w = tf.constant([1.0, -1.0])

    def gradient(row):
        with tf.GradientTape() as tape:
            tape.watch(w)
            loss = tf.reduce_sum(row * w * w)
        return tape.gradient(loss, w)

    assert_allclose(value(tf.vectorized_map(gradient, ROWS)), ROWS * [2, -2])


@pytest.mark.parametrize("mapper", [tf.map_fn, tf.vectorized_map])
def test_rows_must_be_equally_many(jit, mapper):
    with pytest.raises(ValueError, match="numbers of rows"):
        mapper(lambda pair: pair, (ROWS, ROWS[:2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="numbers of rows"):
        tf.Session().run(mapper(lambda pair: pair, (ROWS[:2], hidden(ROWS))))


def test_map_fn_refuses_results_that_it_was_not_told_of():
    with pytest.raises(ValueError, match="fn_output_signature"):
        tf.map_fn(lambda row: (row, row), ROWS)
    with pytest.raises(ValueError, match="holds float32, not int64"):
        tf.map_fn(tf.argmax, ROWS)
    with pytest.raises(ValueError, match="rank 1 or more"):
        tf.map_fn(tf.square, tf.constant(1.0))


def test_the_tape_sees_through_arrays_and_maps(eager):
    x = tf.constant(ROWS)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.scan(tf.multiply, tf.map_fn(tf.square, tf.vectorized_map(tf.negative, x)))[1]
    assert_array_equal(tape.gradient(y, x), [[18, 64], [6, 32], [0, 0]])
