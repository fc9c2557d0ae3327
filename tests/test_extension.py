"""Users' Python functions and ops inside a graph."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace.compat.v1 as tf
from headrace import extend
from headrace._src.graph import registry
from tests.native import ran_natively


def test_py_func_between_other_ops(jit):
    x = tf.placeholder(tf.float32, [None])
    y = tf.py_func(np.cumsum, [2 * x], tf.float32)
    assert y.shape.rank is None
    assert_array_equal(tf.Session().run(y + 1, {x: [1, 2, 3]}), [3, 7, 13])
    assert tf.gradients(y, x) == [None]


def test_py_func_arguments_and_results():
    seen = []

    def function(*arguments):
        seen.extend(arguments)
        return "é", np.array(["a", "bc"]), 1.5, 2

    inputs = [1.0, "text", ["x"], np.float16([1])]
    outputs = tf.py_func(function, inputs, [tf.string, tf.string, tf.float64, tf.int64])
    text, texts, real, integer = tf.Session().run(outputs)
    assert (text, texts.tolist(), real, integer) == ("é".encode(), [b"a", b"bc"], 1.5, 2)
    assert [type(x) for x in seen] == [np.float32, bytes, np.ndarray, np.ndarray]
    assert seen[3].dtype == np.float16


def test_py_func_runs_each_step_even_with_no_inputs_or_outputs(jit):
    calls, session = [], tf.Session()
    op = tf.py_func(lambda: calls.append(1), [], [])
    assert [session.run(op), session.run(op)] == [None, None]
    assert len(calls) == 2


def test_py_func_cannot_change_what_it_does_not_own(jit):
    kept = np.zeros(2, np.float32)

    def vandal(*arrays):
        for array in (*arrays, kept):
            array += 1
        return kept

    fed = np.ones(2, np.float32)
    inputs = [tf.constant([1.0, 1.0]), tf.placeholder(tf.float32), tf.Variable([1.0, 1.0])]
    y, session = tf.py_func(vandal, inputs, tf.float32), tf.Session()
    session.run(inputs[2].initializer)
    first, second = (session.run(y, {inputs[1]: fed}) for _ in range(2))
    assert_array_equal([first, second], [[1, 1], [2, 2]])
    assert_array_equal(session.run(inputs, {inputs[1]: fed}), np.ones((3, 2)))


@pytest.mark.parametrize(
    ("raised", "expected"),
    [
        (ValueError, tf.errors.InvalidArgumentError),
        (TypeError, tf.errors.InvalidArgumentError),
        (StopIteration, tf.errors.OutOfRangeError),
        (MemoryError, tf.errors.ResourceExhaustedError),
        (NotImplementedError, tf.errors.UnimplementedError),
        (IndexError, tf.errors.UnknownError),
    ],
)
def test_py_func_errors(raised, expected):
    def fail():
        raise raised("the reason")

    with pytest.raises(expected, match="the reason") as caught:
        tf.Session().run(tf.py_func(fail, [], tf.float32))
    assert isinstance(caught.value.__cause__, raised)


@pytest.mark.parametrize(
    ("result", "dtype"),
    [
        (1.0, tf.float32),
        ("1", tf.float32),
        (1, tf.string),
        (None, tf.int64),
        ((1, 2), tf.int64),
        ({"a": 1}, tf.int64),
    ],
)
def test_py_func_results_must_match_tout(result, dtype):
    with pytest.raises(tf.errors.InvalidArgumentError, match="Tout"):
        tf.Session().run(tf.py_func(lambda: result, [], dtype))


def test_py_func_with_a_gradient():
    tf.RegisterGradient("TestSineGradient")(lambda op, grad: grad * tf.cos(op.inputs[0]))
    x = tf.constant([0.0, np.pi])
    with tf.get_default_graph().gradient_override_map({"PyFunc": "TestSineGradient"}):
        y = tf.py_func(np.sin, [x], tf.float32)
    assert_allclose(tf.Session().run(tf.gradients(y, x)), [[1, -1]])


def test_numpy_function_as_a_decorator():
    @tf.numpy_function(Tout=tf.int32, stateful=False)
    def double(x):
        return x + x

    assert double(4).op.type == "PyFuncStateless"
    assert tf.Session().run(double(4)) == 8


SCALED_CUBE = extend.OpDef(
    "ScaledCube",
    "x: T",
    infer=lambda x, scale: extend.Spec(x.dtype, x.shape),
    kernel=lambda x, scale: scale * x * x * x,
    gradient=lambda op, grad: 3 * op.get_attr("scale") * grad * op.inputs[0] ** 2,
    attrs={"scale": 1.0},
)


@pytest.fixture
def register():
    yield lambda **changes: extend.register_op(dataclasses.replace(SCALED_CUBE, **changes))
    registry.OPS.pop(SCALED_CUBE.name, None)


def test_a_users_op_is_compiled_with_its_gradients(register, jit):
    x, session = tf.placeholder(tf.float32, [None]), tf.Session()
    y = register()(x, scale=2.0, name="mine")
    (first,) = tf.gradients(y, x)
    results = session.run([y, first, *tf.gradients(first, x)], {x: [1, 2]})
    assert_allclose(results, [[2, 16], [6, 24], [12, 24]], 1e-6)
    assert (y.name, y.shape.as_list()) == ("mine:0", [None])
    assert jit == "never" or ran_natively(session)


def test_a_users_check_is_raised(register, jit):
    def kernel(x, scale):
        extend.require(x >= 0, "{} is negative".format, x)
        return x

    x = tf.placeholder(tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"ScaledCube.*-1.0 is negative"):
        tf.Session().run(register(kernel=kernel)(x), {x: -1})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kernel", [lambda x, scale: np.cumsum(x), lambda x, scale: x.cumsum()])
def test_a_kernel_that_does_not_trace_still_runs(register, kernel, jit):
    x = tf.placeholder(tf.float32)
    assert_array_equal(tf.Session().run(register(kernel=kernel)(x) + 1, {x: [1, 2]}), [2, 4])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x, scale: x[:1], r"\[1\] and \[2\]"),
        (lambda x, scale: (x, x), "2 results"),
        (lambda x, scale: np.negative(x, out=x), "read-only"),
    ],
)
def test_a_kernel_is_held_to_its_record(register, kernel, message, jit):
    x = tf.placeholder(tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.Session().run(register(kernel=kernel)(x), {x: [1, 2]})


def test_a_gradient_may_be_registered_afterwards(register, monkeypatch):
    monkeypatch.setattr(registry, "_named_gradients", {})
    x = tf.constant(2.0)
    y = register(gradient=None)(x)
    with pytest.raises(LookupError, match="ScaledCube"):
        tf.gradients(y, x)
    tf.RegisterGradient("ScaledCube")(SCALED_CUBE.gradient)
    assert tf.Session().run(tf.gradients(y, x)) == [12]


def test_bad_records(register):
    for changes in ({"kernel": None}, {"inputs": "x: float33"}):
        with pytest.raises(TypeError):
            register(**changes)
    with pytest.raises(KeyError, match="already"):
        register(name="Identity")


def test_a_class_can_say_how_it_becomes_a_tensor():
    class Metres:
        value = 2.0

    register = tf.register_tensor_conversion_function
    register(Metres, lambda x, dtype, name, as_ref: tf.constant(x.value, dtype, name=name))
    register(Metres, lambda x, **others: NotImplemented, priority=0)
    total = tf.constant(1.0, tf.float64) + Metres()
    assert tf.Session().run([total, tf.square(Metres())]) == [3, 4]
    with pytest.raises(TypeError, match="no number or array"):
        register(float, print)
