"""GradientTape and the gradients that users define, eagerly and in functions."""

import gc
import weakref

import numpy as np
import pytest

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")
assert_close = np.testing.assert_allclose


@pytest.fixture(params=["eager", "function"])
def run(request):
    """Calls a function on tensors, as it is or traced."""
    wrap = tf.function if request.param == "function" else lambda f: f
    return lambda f, *values: wrap(f)(*map(tf.constant, values))


def derivative(f):
    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        return tape.gradient(y, x)

    return function


def test_tapes_nest_to_any_order(run):
    assert run(derivative(derivative(derivative(lambda x: x**4))), 2.0) == 48


def test_second_order_through_control_flow(run):
    def power(x):
        step = lambda n, y: (n + 1, tf.cond(y > 0, lambda: y * x, lambda: y))  # noqa: E731
        return tf.while_loop(lambda n, y: n < 3, step, (0, x))[1]

    assert run(derivative(derivative(power)), 2.0) == 48


def test_a_loop_whose_only_results_are_histories(run):
    squares = derivative(lambda x: tf.vectorized_map(tf.square, x))
    assert_close(run(squares, [1.0, 2.0]), [2, 4])


def test_what_is_watched(run):
    w, frozen, c = tf.Variable(2.0), tf.Variable(3.0, trainable=False), tf.constant(5.0)

    def f(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(c)
            hidden = w * frozen * x
            y = hidden * c
        with tf.GradientTape(watch_accessed_variables=False) as blind:
            z = w * w
        assert [v.ref() for v in tape.watched_variables()] == [w.ref()]
        assert tape.gradient(y, [frozen, x]) == [None, None] and blind.gradient(z, w) is None
        assert tape.gradient(x, x) is not None
        return tape.gradient(y, {"w": w, "rest": (c, hidden, x)}, unconnected_gradients="zero")

    assert tf.nest.map_structure(float, run(f, 7.0)) == {"w": 105, "rest": (42, 5, 0)}


def test_a_variable_used_only_in_a_branch_is_watched(run):
    w = tf.Variable(3.0)

    def f(x):
        with tf.GradientTape() as tape:
            y = tf.cond(x > 0, lambda: w * w, lambda: x)
        return tape.gradient(y, tape.watched_variables())

    assert run(f, 1.0) == (6,)


def test_a_gradient_uses_the_value_that_was_read(run):
    w = tf.Variable(3.0)

    def f():
        with tf.GradientTape() as tape:
            y = w * w
        w.assign(10.0)
        return tape.gradient([y, w], w, [2.0, None])

    assert run(f) == 13


def test_stopping_and_resetting(run):
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            forgotten = x * 100
            tape.reset()
            tape.watch(x)
            with tape.stop_recording():
                hidden = x * 10
            y = forgotten + hidden + tf.stop_gradient(x) + x * x
        return tape.gradient(y, x)

    assert run(f, 3.0) == 6


def test_a_gather_has_a_sparse_gradient():
    table = tf.Variable(tf.ones([4, 2]))
    with tf.GradientTape() as tape:
        y = tf.gather(table, [1]) + 2 * tf.gather(table, [3])
    grad = tape.gradient(y, table)
    assert isinstance(grad, tf.IndexedSlices)
    assert_close(tf.convert_to_tensor(grad)[:, 0], [0, 1, 0, 2])


def test_a_tape_is_used_once_and_frees_what_it_holds():
    w = tf.Variable(2.0)
    gc.disable()
    try:
        with tf.GradientTape() as tape:
            inner = tf.exp(w)
            y = inner * inner
        held = weakref.ref(inner)
        del inner
        tape.gradient(y, w)
        assert held() is None
    finally:
        gc.enable()
    with pytest.raises(RuntimeError, match="non-persistent"):
        tape.gradient(y, w)
    with pytest.raises(ValueError, match="Only tensors"), tf.GradientTape() as tape:
        tape.watch(1.0)


def test_jacobians(run):
    w, unused = tf.Variable([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]), tf.Variable([1.0])

    def f(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = (x * x) @ w
        assert tape.jacobian(y, unused) is None
        return tape.jacobian(y, [x, w, unused], "zero"), tape.batch_jacobian(y, x)

    x = np.float32([[1, 2], [3, 4]])
    (by_x, by_w, zeros), batched = run(f, x)
    assert_close(batched, np.einsum("bi,ij->bji", 2 * x, w))
    assert_close(by_x, np.einsum("bji,bc->bjci", batched, np.eye(2)))
    assert_close(by_w, np.einsum("bi,jk->bjik", x * x, np.eye(3)))
    assert zeros.shape == [2, 3, 1] and not np.any(zeros)


def test_a_hessian_as_the_jacobian_of_a_gradient(run):
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            grad = derivative(lambda x: x[0] * x[0] * x[1])(x)
        return tape.jacobian(grad, x)

    assert_close(run(f, [2.0, 3.0]), [[6, 4], [4, 0]])


def test_custom_gradient(run):
    w = tf.Variable(2.0)

    @tf.custom_gradient
    def scaled(x, by=1.0):
        return x * w, lambda grad, variables: (grad * by, [grad * 7 for _ in variables])

    @tf.custom_gradient
    def softplus(x):
        e = tf.exp(x)
        return tf.math.log(1 + e), lambda grad: grad * (1 - 1 / (1 + e))

    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = scaled(x, by=5.0)
        return y, *tape.gradient(y, [x, w])

    assert run(f, 3.0) == (6, 5, 7)
    assert run(derivative(softplus), 100.0) == 1
    assert run(derivative(derivative(softplus)), 0.0) == 0.25


def test_recompute_grad(run):
    w, calls = tf.Variable(2.0), []

    @tf.recompute_grad
    def block(x, power):
        calls.append(weakref.ref(inner := x * w))
        return inner**power

    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = block(x, power=2)
        assert not tf.executing_eagerly() or calls[0]() is None
        return y, *tape.gradient(y, [x, w])

    assert run(f, 3.0) == (36, 24, 36)
    assert len(calls) == 2


def test_recomputing_survives_the_compiler(monkeypatch, capfd):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    monkeypatch.setenv("HEADRACE_DEBUG", "2")
    counts = []
    for wrap in (lambda f: f, tf.recompute_grad):
        f = wrap(lambda x: tf.exp(x) @ x)
        tf.function(derivative(lambda x, f=f: tf.square(f(x))))(tf.ones([8, 8]))
        counts.append(capfd.readouterr().err.count("Apply exp"))
    assert 0 < counts[0] < counts[1]


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (tf.custom_gradient(lambda x: (x * 2, lambda grad: grad * 3)), 3),
        (tf.recompute_grad(lambda x: x * 2), 2),
        (tf.recompute_grad(lambda x: x.flat_values * 2), 2),
    ],
)
def test_users_gradients_of_ragged_tensors(run, function, slope):
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_sum(function(tf.RaggedTensor.from_row_lengths(x, [2, 1])))
        return y, tape.gradient(y, x)

    y, grad = run(f, [1.0, 2.0, 3.0])
    assert y == 12 and grad.numpy().tolist() == [slope] * 3


def test_py_function(run):
    calls = []

    def python(x, n):
        calls.append(tf.executing_eagerly())
        return x ** int(n), n + 1

    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y, n = tf.py_function(python, [x, 3], [tf.float32, tf.int32])
        return y, n, tape.gradient(y, x)

    assert run(f, 2.0) == (8, 4, 12)
    assert calls == [True]
    with pytest.raises(tf.errors.UnknownError, match="ZeroDivisionError"):
        run(lambda: tf.py_function(lambda: 1 / 0, [], tf.float32))


def test_py_function_sees_variables_as_the_program_left_them(run):
    w, seen = tf.Variable(1.0), []

    def f():
        w.assign_add(1.0)
        tf.py_function(lambda: seen.append(float(w.assign_add(1.0))), [], [])
        return w + 0

    assert run(f) == 3 and seen == [3]


def test_py_function_with_composite_results(run):
    ragged, sparse = tf.RaggedTensorSpec([None, None]), tf.SparseTensorSpec([None, None])

    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            rows = tf.RaggedTensor.from_row_lengths(x, [2, 1])
            doubled, entries, count = tf.py_function(
                lambda r: (r * 2, r.to_sparse(), 3), [rows], [ragged, sparse, tf.int32]
            )
        return doubled, entries.dense_shape, count, tape.gradient(doubled, x)

    doubled, shape, count, grad = run(f, [1.0, 2.0, 3.0])
    assert doubled.to_list() == [[2, 4], [6]] and list(shape) == [2, 2] and count == 3
    assert list(grad) == [2, 2, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a RaggedTensorSpec"):
        run(lambda x: tf.py_function(lambda x: x, [x], ragged), [1])


def test_py_function_in_a_graph():
    with tf.compat.v1.Session() as session:
        x = tf.constant(3.0)
        y = tf.py_function(lambda x: x * x, [x], tf.float32)
        assert session.run([y, *tf.gradients(y, x)]) == [9, 6]


def test_a_tape_around_a_function_with_custom_gradients():
    w = tf.Variable(2.0)
    square = tf.py_function(lambda x: x * x, Tout=tf.float32)
    f = tf.function(lambda x: square(tf.recompute_grad(lambda x: x * w)(x)))
    with tf.GradientTape() as tape:
        y = f(tf.constant(3.0))
    assert tape.gradient(y, w) == 36


def test_numpy_function(run):
    assert_close(run(lambda x: tf.numpy_function(np.cumsum, [x], tf.float32), [1.0, 2.0]), [1, 3])


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_grad_pass_through(wrap):
    x, copy = tf.Variable(1.5), tf.Variable(0.0)

    def step():
        with tf.GradientTape() as tape:
            y = tf.grad_pass_through(lambda a: tf.floor(copy.assign(a)))(x**2)
        return y, tape.gradient(y, x)

    assert [float(found) for found in wrap(step)()] == [2, 3]
