"""Edge cases, errors and names of the math ops. The op table covers their ordinary values."""

import itertools
import math

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import headrace.compat.v1 as tf


def run(function, *values, dtype=np.float32):
    """`function` of fed values, so that nothing is folded."""
    arrays = [np.asarray(value, dtype) for value in values]
    feeds = {tf.placeholder(array.dtype, array.shape): array for array in arrays}
    with tf.Session() as session:
        return session.run(function(*feeds), feeds)


def gradient_of(function):
    return lambda x: tf.gradients(function(x), x)[0]


def matrix(dtype=tf.float32):
    return tf.placeholder(dtype, [2, 3])


@pytest.mark.parametrize(
    ("build", "name", "op_type"),
    [
        (lambda x: x + 1, "add", "AddV2"),
        (lambda x: tf.add(x, 1), "Add", "AddV2"),
        (lambda x: 1 - x, "sub", "Sub"),
        (lambda x: np.ones(3) * x, "mul", "Mul"),
        (lambda x: np.float64(2) * x, "mul", "Mul"),
        (lambda x: tf.divide(x, 2), "truediv", "RealDiv"),
        (lambda x: x // 2, "floordiv", "FloorDiv"),
        (lambda x: x % 2, "mod", "FloorMod"),
        (lambda x: 2**x, "pow", "Pow"),
        (lambda x: np.ones([2, 2]) @ x, "matmul", "MatMul"),
        (lambda x: tf.matmul(x, np.ones([4, 3, 2])), "MatMul", "BatchMatMulV2"),
        (lambda x: -x, "Neg", "Neg"),
        (abs, "Abs", "Abs"),
        (tf.reduce_mean, "Mean", "Mean"),
        (lambda x: tf.reduce_logsumexp(x, name="total"), "total", "AddV2"),
    ],
)
def test_op_names(build, name, op_type):
    result = build(matrix())
    assert (result.op.name, result.op.type, result.dtype) == (name, op_type, tf.float32)


def test_operators_follow_the_dtype():
    assert (matrix(tf.int32) / 2).dtype == tf.float64
    assert (2 / matrix(tf.uint8)).dtype == tf.float32
    assert tf.div(matrix(tf.int32), 2).dtype == tf.int32
    assert (matrix(tf.bool) & True).op.type == "LogicalAnd"
    assert (1 & matrix(tf.int32)).op.type == "BitwiseAnd"


def test_equality_is_identity():
    x = matrix()
    assert (x == x, x == tf.identity(x), x != 0) == (True, False, True)


def test_strings():
    words = tf.constant(["a", ""])
    fetches = [words + "b", tf.equal(words, "a"), tf.where_v2([False, True], words, "z")]
    with tf.Session() as session:
        joined, equal, chosen = (value.tolist() for value in session.run(fetches))
        assert (joined, equal, chosen) == ([b"ab", b"b"], [True, False], [b"z", b""])
        assert session.run(tf.count_nonzero(words)) == 1


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: x + tf.ones([4]), ValueError, r"\[2, 3\] and \[4\] cannot be broadcast"),
        (lambda x: x * matrix(tf.int32), TypeError, "float32 and int32"),
        (lambda x: matrix(tf.int32) / matrix(tf.int64), TypeError, "int32 and int64"),
        (lambda x: matrix(tf.int32) * 2.5, TypeError, "Expected int32"),
        (lambda x: tf.sqrt(4), TypeError, "int32"),
        (lambda x: tf.cast("1", tf.float32), TypeError, "string"),
        (lambda x: tf.bitcast(x, tf.float64), ValueError, "last dimension of 2"),
        (lambda x: tf.add_n([]), ValueError, "at least one"),
        (lambda x: tf.add_n([x, x[0]]), ValueError, r"\[2, 3\] and \[3\]"),
        (lambda x: tf.accumulate_n([x, x], tensor_dtype=tf.int32), TypeError, "tensor_dtype"),
        (lambda x: tf.scalar_mul(x, x), ValueError, "needs a scalar"),
        (lambda x: tf.where(x > 0, x), ValueError, "both x and y"),
        (lambda x: tf.where([True] * 3, x, x), ValueError, "3 and 2"),
        (lambda x: tf.where(x > 0, 1.0, 0.0), ValueError, "condition"),
        (lambda x: tf.reduce_sum(x, 2), ValueError, r"axis 2 is not in \[-2, 2\)"),
        (lambda x: tf.reduce_sum(x, [0, -2]), ValueError, "must not repeat"),
        (lambda x: tf.reduce_sum(x, 0, reduction_indices=0), ValueError, "both"),
        (lambda x: tf.reduce_any(x), TypeError, "bool"),
        (lambda x: tf.math.reduce_std([1, 2]), TypeError, "int32"),
        (lambda x: tf.argmax(x[:0]), ValueError, "empty"),
        (lambda x: tf.norm(x, 0), ValueError, "positive"),
        (lambda x: tf.norm([3, 4]), ValueError, "int32"),
        (lambda x: tf.norm(x, 3, (0, 1)), ValueError, "A matrix's ord"),
        (lambda x: x @ x, ValueError, r"3 and 2 in \[2, 3\] times \[2, 3\]"),
        (lambda x: x @ x[0], ValueError, "rank 2 or more"),
        (lambda x: tf.matmul(x, x, True, adjoint_a=True), ValueError, "not both"),
        (lambda x: tf.tensordot(x, x, 1), ValueError, "3 and 2"),
        (lambda x: tf.tensordot(x, x, 3), ValueError, "axis -3"),
        (lambda x: tf.tensordot(x, x, [[0, 0], [0, 1]]), ValueError, "must not repeat"),
        (lambda x: tf.einsum("ij,jk", x, x), ValueError, "'j'"),
        (lambda x: tf.einsum("ij->k", x), ValueError, "labels of its inputs"),
        (lambda x: tf.einsum("i", x), ValueError, "rank 2"),
        (lambda x: tf.einsum("i1", x), ValueError, "not an einsum equation"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build(matrix())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (tf.floordiv, "division by zero"),
        (tf.floormod, "division by zero"),
        (tf.truncatediv, "division by zero"),
        (tf.truncatemod, "division by zero"),
        (tf.pow, "negative integer powers"),
    ],
)
def test_undefined_integer_arithmetic(jit, function, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        run(function, [4, 5], [0, -1], dtype=np.int32)


def test_no_integers_may_be_divided_by_zero(jit):
    assert run(tf.floordiv, [], 0, dtype=np.int32).shape == (0,)


def test_check_numerics(jit):
    with pytest.raises(tf.errors.InvalidArgumentError, match="loss : Tensor had Inf and NaN"):
        run(lambda x: tf.check_numerics(x, "loss"), [1, nan, inf])
    with pytest.raises(tf.errors.InvalidArgumentError, match="gradient of: loss"):
        run(gradient_of(lambda x: tf.sqrt(tf.check_numerics(x, "loss"))), [0])


def test_tails_keep_their_relative_accuracy(jit):
    x = np.array([-200, -80, -20, 0, 20, 80, 200.0])
    actual = run(lambda x: [tf.sigmoid(x), tf.nn.softplus(x), tf.log_sigmoid(x)], x)
    expected = [np.exp(-np.logaddexp(0, -x)), np.logaddexp(0, x), -np.logaddexp(0, -x)]
    assert_allclose(actual, np.float32(expected), rtol=2e-6)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (tf.argmax, [nan, 1, nan, 2, 2], 3),
        (tf.argmin, [nan, 1, nan, 1], 1),
        (tf.argmax, [nan, nan], 0),
        (tf.reduce_max, [1, nan, 2], nan),
        (tf.reduce_logsumexp, [-inf, -inf], -inf),
        (tf.reduce_logsumexp, [inf, 1], inf),
        (tf.reduce_logsumexp, [], -inf),
        (lambda x: tf.saturate_cast(x, tf.int32), [inf, -3e9], [2**31 - 128, -(2**31)]),
        (lambda x: tf.saturate_cast(x, tf.int64), [3e19], [2**63 - 2**39]),
        (lambda x: tf.cast(x, tf.bool), [nan, 0, 0.5], [True, False, True]),
        (gradient_of(lambda x: tf.where(x > 0, tf.sqrt(x), x)), [0, -1, 4], [1, 1, 0.25]),
        (gradient_of(lambda x: tf.where(x > 0, tf.rsqrt(x), x)), [0, -1, 1], [1, 1, -0.5]),
        (gradient_of(lambda x: tf.where(x > 0, tf.reciprocal(x), x)), [0, 1], [1, -1]),
        (gradient_of(tf.sqrt), [0], [inf]),
        (gradient_of(tf.cumprod), [2, 3, inf], [inf, inf, 6]),
        (gradient_of(lambda x: tf.unsorted_segment_max(x, [0, 0], 1) * inf), [1, 2], [0, inf]),
        (gradient_of(tf.nn.elu), [nan, 0], [nan, 1]),
        (gradient_of(tf.nn.selu), [nan], [nan]),
        (lambda x: tf.linspace(x[0], x[1], 3), [1, inf], [1, inf, inf]),
        (gradient_of(tf.norm), [0], [0]),
        (gradient_of(tf.norm), [2], [1]),
        (gradient_of(lambda x: tf.norm(x, 3)), [0, 0], [0, 0]),
        (gradient_of(tf.reduce_max), [1, 1, 0], [0.5, 0.5, 0]),
        (gradient_of(lambda x: tf.maximum(x, 0.0)), [0], [1]),
        (gradient_of(lambda x: [0, -2] ** x), [2, 2], [0, 0]),
        (gradient_of(lambda x: tf.div_no_nan(x, x)), [0], [0]),
        (gradient_of(lambda x: tf.math.xlogy(x, [0.0, 1.0])), [0, 0], [-inf, 0]),
        (gradient_of(tf.reduce_prod), [2.0**-100, 2.0**-101], [2.0**-101, 2.0**-100]),
        (gradient_of(tf.cumprod), [2, 0, 3, 0], [1, 8, 0, 0]),
        (gradient_of(lambda x: gradient_of(tf.cumprod)(x)[1]), [2, 0, 3, 0], [4, 0, 2, 6]),
    ],
)
def test_special_values(jit, function, x, expected):
    assert_array_equal(run(function, x), expected)


def test_third_derivative_of_a_product_of_zeros():
    def derivative(x):
        y = tf.reduce_prod(x)
        for position in (0, 1, 3):
            y = tf.gradients(y, x)[0][position]
        return y

    assert run(derivative, [0, 0, 5, 0, 7]) == 35


def test_second_derivative_of_a_complex_product():
    def derivative(x):
        y = tf.imag(tf.reduce_prod(tf.complex(x, [1.0, 2.0, 3.0])))
        return tf.gradients(tf.gradients(y, x)[0][0], x)[0]

    assert run(derivative, [4, 5, 6]).tolist() == [0, 3, 2]


def test_integer_results_truncate(jit):
    assert run(tf.reduce_mean, [-1, -2], dtype=np.int32) == -1
    assert run(tf.reduce_mean, [2**31 - 1] * 3, dtype=np.int32) == 2**31 - 1
    assert run(tf.reciprocal, [1, -1, -3], dtype=np.int32).tolist() == [1, -1, 0]


def test_gradient_of_a_long_half_precision_mean():
    scaled = gradient_of(lambda x: tf.reduce_mean(x) * 1024)
    assert_array_equal(run(scaled, np.zeros(2**17), dtype=np.float16), 2.0**-7)


def test_gamma_functions_at_and_below_zero():
    euler = np.euler_gamma
    expected = [-euler, 2 - euler - math.log(4), -inf, nan]
    assert_allclose(run(tf.digamma, [1, -0.5, 0, -1], dtype=np.float64), expected, rtol=1e-12)
    actual = run(tf.polygamma, [1, 1, 1, 1.5], [1, -0.5, -2, 1], dtype=np.float64)
    assert_allclose(actual, [math.pi**2 / 6, math.pi**2 / 2 + 4, inf, nan], rtol=1e-12)


def test_matmul_widens_to_its_output_type():
    product = run(lambda x: tf.matmul(x, x, output_type=tf.int32), [[100]], dtype=np.int8)
    assert product.tolist() == [[10000]]


def test_sparse_values_stay_sparse():
    slices = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]), tf.constant([2, 2]))
    scaled = tf.cast(tf.scalar_mul(3, slices), tf.float64)
    assert isinstance(scaled, tf.IndexedSlices)
    with tf.Session() as session:
        assert session.run(tf.add_n([scaled, scaled])).tolist() == [[0, 0], [6, 6]]


def test_partly_known_shapes_pass_through_casts():
    dims = tf.cast(tf.shape(tf.placeholder(tf.float32, [None, 3])), tf.int64)
    assert tf.zeros(dims).shape.as_list() == [None, 3]


@pytest.mark.parametrize(
    ("left", "right", "op_types"),
    [([2, 3], [2, 3], []), ([None, 3], [3], ["Sum"]), ([None, 3], [], ["Sum"])],
)
def test_broadcast_gradients_use_static_shapes(left, right, op_types):
    x, y = tf.placeholder(tf.float32, left), tf.placeholder(tf.float32, right)
    tf.gradients(x + y, [x, y])
    made = [op.type for op in x.graph.get_operations() if "add_grad" in op.name]
    assert [op_type for op_type in made if op_type != "Const"] == op_types


@pytest.mark.parametrize(
    ("left", "right"), [((2, 1), (3,)), ((1, 3), (2, 3)), ((1,), (2, 0)), ((2, 3), (2, 3))]
)
def test_broadcast_gradients_whatever_is_known(left, right):
    size = math.prod(np.broadcast_shapes(left, right))

    def partly_known(shape):
        return [None, *itertools.product(*((dim, None) for dim in shape))]

    for known in itertools.product(partly_known(left), partly_known(right)):
        x, y = (tf.placeholder(tf.float32, shape) for shape in known)
        grads = tf.gradients(x + y, [x, y])
        with tf.Session() as session:
            values = session.run(grads, {x: np.ones(left), y: np.ones(right)})
        for value, shape in zip(values, (left, right), strict=True):
            assert value.shape == shape
            assert_array_equal(value, size / max(math.prod(shape), 1))


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (
            lambda: tf.math.segment_mean(np.int64([2**60 + 1] * 2 + [-3, -4]), [0, 0, 1, 1]),
            [2**60 + 1, -3],
        ),
        (lambda: tf.math.polyval([2.0], tf.constant([1.0, np.inf])), [2, 2]),
        (lambda: tf.eye(tf.constant(1, tf.int64), batch_shape=[2]), [[[1]], [[1]]]),
        (lambda: tf.math.top_k([1.0, 2.0], index_type=tf.int16).indices, [1]),
        (
            lambda: tf.math.digamma(tf.ragged.constant([[1.0], [2.0]])).flat_values > 0,
            [False, True],
        ),
    ],
)
@pytest.mark.usefixtures("eager")
def test_rare_arguments(compute, expected):
    assert compute().numpy().tolist() == expected


def test_log1p_keeps_the_real_part_of_a_small_complex_number(eager):
    z = np.array([1e-10 + 1e-10j, -1e-20, 3j], "complex64")
    expected = [1e-10 + 1e-10j, -1e-20, np.log(1 + 3j)]
    np.testing.assert_allclose(tf.math.log1p(z), expected, 1e-6)
    np.testing.assert_allclose(tf.math.xlog1py(np.ones_like(z), z), expected, 1e-6)


def test_no_integer_is_raised_to_a_negative_power_if_there_are_none(eager):
    assert tf.pow(tf.zeros([0, 2], tf.int32), [-1, 2]).shape == (0, 2)


def test_a_power_of_a_half_is_never_negative(eager):
    roots = tf.pow(np.array([-0.0, -np.inf, 4], "float32"), 0.5).numpy()
    assert roots.tolist() == [0, np.inf, 2] and not np.signbit(roots).any()
