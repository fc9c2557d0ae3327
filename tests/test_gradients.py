"""The gradient driver, and the ways that users change what it does."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace.compat.v1 as tf

_serials = itertools.count()


def run(fetches, feeds=None):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches, feeds)


def registered(gradient):
    name = f"TestGradient{next(_serials)}"
    tf.RegisterGradient(name)(gradient)
    return name


def test_paths_and_outputs_are_summed():
    x = tf.constant([1.0, 2.0])
    y = x * x
    assert_array_equal(run(tf.gradients([y, y + x, x], x)), [[6, 10]])


def test_grad_ys_weight_the_outputs():
    x = tf.constant([1.0, 2.0])
    assert_array_equal(
        run(tf.gradients([3 * x, x], x, [tf.constant([1.0, 10.0]), None])), [[4, 31]]
    )


def test_grad_ys_are_broadcast_and_keep_their_own_shape():
    x, weight = tf.constant([1.0, 2.0], tf.float64), tf.placeholder(tf.float64)
    assert_array_equal(run(tf.gradients(x * x, x, 2.0)), [[4, 8]])
    assert tf.gradients(x, x, weight)[0].shape == [2]
    assert weight.shape.rank is None


def test_an_x_may_depend_on_another():
    a = tf.constant(1.0)
    b = 2 * a
    assert run(tf.gradients(a + b, [a, b])) == [3, 1]
    assert run(tf.gradients(a + b, [a, b], stop_gradients=[a, b])) == [1, 1]


def test_unconnected():
    x, y, n = tf.constant([1.0, 2.0]), tf.constant(3.0), tf.constant(2)
    assert tf.gradients(y, [x]) == [None]
    assert tf.gradients(tf.stop_gradient(x), x) == [None]
    assert tf.gradients(tf.cast(tf.cast(x, tf.int32), tf.float32), x) == [None]
    assert tf.gradients(tf.cast(n, tf.float32), n) == [None]
    for choice in ("zero", tf.UnconnectedGradients.ZERO):
        assert_array_equal(run(tf.gradients(y, x, unconnected_gradients=choice)), [[0, 0]])


def test_names_and_static_shapes():
    x = tf.placeholder(tf.float32, [None, 3])
    y = tf.reshape(x, tf.placeholder(tf.int32), name="flat")
    first, second = tf.gradients(y, x)[0], tf.gradients(y, x)[0]
    assert first.name.startswith("gradients/flat_grad/")
    assert second.name.startswith("gradients_1/flat_grad/")
    assert first.shape.as_list() == [None, 3]


def test_colocation():
    x = tf.constant(1.0)
    with tf.device("/cpu:0"):
        y = tf.square(x)
    assert tf.gradients(y, x)[0].device == ""
    assert tf.gradients(y, x, colocate_gradients_with_ops=True)[0].device == "/device:CPU:0"


def test_a_deep_graph_with_exponentially_many_paths():
    y = x = tf.constant(1.0, tf.float64)
    for _ in range(1010):
        y = y + y
    assert run(tf.gradients(y, x)) == [2.0**1010]


@pytest.mark.parametrize("use_resource", [False, True])
def test_variables(use_resource):
    v = tf.Variable([1.0, 2.0], use_resource=use_resource)
    (grad,) = tf.gradients(v * v + v.read_value(), v)
    assert grad.shape == [2]
    assert_array_equal(run(grad), [3, 5])
    assert_array_equal(run(tf.gradients(v, v)), [[1, 1]])
    assert_array_equal(run(tf.gradients(tf.ones([]), v, unconnected_gradients="zero")), [[0, 0]])


@pytest.mark.parametrize("use_resource", [False, True])
def test_sparse_gradients_are_concatenated(use_resource):
    v = tf.Variable(np.ones((4, 2), np.float32), use_resource=use_resource)
    ys = [tf.gather(v, [3, 0]), 2 * tf.gather(tf.identity(v), np.int64([3]))]
    (sparse,) = tf.gradients(ys, v)
    assert isinstance(sparse, tf.IndexedSlices)
    assert sorted(run(sparse.indices)) == [0, 3, 3]
    assert_array_equal(run(tf.convert_to_tensor(sparse))[:, 0], [1, 0, 0, 3])
    assert_array_equal(run(tf.gradients([*ys, v], v))[0][:, 0], [2, 1, 1, 4])
    assert_array_equal(run(tf.gradients(tf.gather(5 * v, [1]), v))[0][:, 0], [0, 5, 0, 0])


def test_an_unused_output_has_a_zero_gradient():
    x = tf.constant([1.0, 2.0])
    assert_array_equal(run(tf.gradients(tf.unstack(x)[1], x)), [[0, 1]])


def test_an_op_with_no_gradient_matters_only_on_the_path():
    x, w = tf.constant([1.0, 1.0]), tf.constant(2.0)
    with tf.get_default_graph().gradient_override_map({"Identity": "Unregistered"}):
        opaque = tf.identity(x, name="opaque")
    assert run(tf.gradients(opaque * w, [w])) == [2]
    assert run(tf.gradients(opaque * w, [w, x], stop_gradients=opaque)[0]) == 2
    with pytest.raises(LookupError, match="'opaque'"):
        tf.gradients(opaque * w, x)


def test_bad_arguments():
    x = tf.constant([1.0, 2.0])
    with tf.Graph().as_default():
        stranger = tf.constant(1.0)
    for arguments in (
        {"grad_ys": [x, x]},
        {"grad_ys": tf.ones([3])},
        {"aggregation_method": 9},
        {"unconnected_gradients": "nothing"},
    ):
        with pytest.raises(ValueError):
            tf.gradients(x * x, x, **arguments)
    with pytest.raises(ValueError, match="graph"):
        tf.gradients(x, stranger)
    with pytest.raises(TypeError, match="grad_ys"):
        tf.gradients(tf.complex(x, x), x)


def test_hessians():
    x, v = tf.constant([[1.0, 2.0]]), tf.Variable(3.0)
    of_x, of_v = run(tf.hessians(x[0, 0] ** 3 * x[0, 1] + v * v, [x, v]))
    assert_allclose(of_x, np.reshape([[12, 3], [3, 0]], (1, 2, 1, 2)), 1e-6)
    assert of_v.shape == () and of_v == 2


def test_hessians_of_a_linear_function_and_of_an_unknown_shape():
    x, unknown = tf.constant([1.0, 2.0]), tf.placeholder(tf.float32, [None])
    assert_array_equal(run(tf.hessians(x + 1, x)), np.zeros((1, 2, 2)))
    (hessian,) = tf.hessians(unknown * unknown, unknown)
    assert_array_equal(tf.Session().run(hessian, {unknown: [1, 2, 3]}), 2 * np.eye(3))


def test_gradient_override_map():
    x = tf.constant([0.25, -0.75])
    name = registered(lambda op, grad: grad * op.inputs[0])
    with tf.get_default_graph().gradient_override_map({"Round": name, "Identity": name}):
        inside = tf.identity(tf.round(x))
    assert_array_equal(run(tf.gradients(inside, x)), [[0, 0.75]])
    assert_array_equal(run(tf.gradients(tf.identity(x), x)), [[1, 1]])


def test_registering():
    x = tf.constant(1.0)
    tf.NotDifferentiable(name := f"TestGradient{next(_serials)}")
    with tf.get_default_graph().gradient_override_map({"Square": name, "Exp": "Unregistered"}):
        assert tf.gradients(tf.square(x), x) == [None]
        with pytest.raises(LookupError, match="Unregistered"):
            tf.gradients(tf.exp(x), x)
    for taken in (name, "Square"):
        with pytest.raises(KeyError):
            tf.RegisterGradient(taken)(lambda op, grad: grad)


@pytest.mark.parametrize(
    "gradient",
    [lambda op, g: (g, g), lambda op, g: tf.ones([3]), lambda op, g: tf.cast(g, tf.float64)],
)
def test_a_wrong_gradient_names_its_op(gradient):
    x = tf.constant([1.0, 2.0])
    with tf.get_default_graph().gradient_override_map({"Exp": registered(gradient)}):
        y = tf.exp(x, "culprit")
    with pytest.raises(ValueError, match="culprit"):
        tf.gradients(y, x)


@tf.custom_gradient
def softplus(x):
    return tf.log(1 + tf.exp(x)), lambda grad: grad * tf.sigmoid(x)


def test_custom_gradient_to_second_order(jit):
    x = tf.constant([0.0, 100.0])
    (first,) = tf.gradients(softplus(x), x)
    assert_allclose(run([first, *tf.gradients(first, x)]), [[0.5, 1], [0.25, 0]], atol=1e-6)


def test_custom_gradient_on_a_method_with_nests():
    class Model:
        factor = 10.0

        @tf.custom_gradient
        def swap(self, pair, n):
            return {"a": pair[1], "b": pair[0]}, lambda a, b: ([a * self.factor, b], None)

    x, y = tf.constant(1.0), tf.constant(2.0)
    result = Model().swap([x, y], 3)
    assert run(result) == {"a": 2, "b": 1}
    assert run(tf.gradients(result["a"], [x, y])) == [10, 0]


def test_custom_gradient_with_variables():
    v, outside = tf.Variable(3.0, use_resource=True), tf.Variable(2.0, use_resource=True)

    def gradient(grad, variables):
        assert len(variables) == 1 and variables[0] is v
        return 5 * grad, [7 * grad]

    y = tf.custom_gradient(lambda x: (x * v, gradient))(outside)
    assert run([y, *tf.gradients(y, [outside, v])]) == [6, 5, 7]
    with pytest.raises(TypeError, match="variables"):
        tf.custom_gradient(lambda x: (x * v, lambda grad: grad))(1.0)


def test_custom_gradient_misuse():
    x = tf.constant(1.0)
    with pytest.raises(ValueError, match="keyword"):
        softplus(x=x)
    with pytest.raises(ValueError):
        tf.gradients(tf.custom_gradient(lambda x: (x, lambda grad: (grad, grad)))(x), x)


def test_a_reference_variables_value_has_the_gradient_of_its_uses_in_loops_and_branches():
    v = tf.Variable(3.0, use_resource=False)
    x = tf.convert_to_tensor(v)
    _, cube = tf.while_loop(lambda i, _: i < 2, lambda i, a: (i + 1, a * x), (0, x))
    square = tf.cond(x > 0, lambda: x * x, lambda: x)
    with tf.Session() as session:
        session.run(v.initializer)
        assert session.run([tf.gradients(y, x)[0] for y in (cube, square)]) == [27, 6]
