"""Fake quantization: its levels, its gradients and its errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as tf
import headrace.compat.v1 as v1

quantization = tf.quantization
X = np.array([-2, -0.9, -0.2, 0, 0.6, 1.7, 3], np.float32)


def test_the_range_moves_so_that_zero_is_a_level(eager):
    result = quantization.fake_quant_with_min_max_args(X, -0.8, 2.2, num_bits=2)
    assert_array_equal(result, [-1, -1, 0, 0, 1, 2, 2])
    result = quantization.fake_quant_with_min_max_vars(X, 1.0, 3.0, 2, narrow_range=True)
    assert_array_equal(result, [0, 0, 0, 0, 1, 2, 2])


def test_ties_fall_as_tensorflows_do(jit):
    x = v1.placeholder(tf.float32)
    by_args = quantization.fake_quant_with_min_max_args(x, 0, 1.4, 3)
    by_vars = quantization.fake_quant_with_min_max_vars(x, 0.0, 1.4, 3)
    with v1.Session() as session:
        assert_allclose(session.run([by_args, by_vars], {x: 1.3}), [1.4, 1.2], 1e-6)


def test_gradients_go_to_the_input_or_to_the_bound_that_clipped_it(eager):
    weights = 2.0 ** np.arange(7)
    grads = quantization.fake_quant_with_min_max_vars_gradient(weights, X, -0.8, 2.2, 2)
    assert_array_equal(grads.backprops_wrt_input, [0, 2, 4, 8, 16, 32, 0])
    assert (float(grads.backprop_wrt_min), float(grads.backprop_wrt_max)) == (1, 64)


def test_an_untrained_range_gives_zeros_and_passes_the_gradient(eager):
    assert_array_equal(quantization.fake_quant_with_min_max_vars(X, 0.0, 0.0), 0)
    grads = quantization.fake_quant_with_min_max_vars_gradient(X, X, 0.0, 0.0)
    assert_array_equal(grads[0], X)
    assert_array_equal(grads[1:], 0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_round_trip(eager, dtype):
    x = np.array([-9, -2.5, 0.5, 1.5, 9], dtype)

    def rounded(**options):
        y = quantization.quantize_and_dequantize_v2(x, -4, 3, True, 3, True, **options)
        return y.numpy().tolist()

    assert rounded() == [-4, -2, 0, 2, 3]
    assert rounded(round_mode="HALF_UP") == [-4, -2, 1, 2, 3]
    for blank in (np.zeros(3, dtype), np.zeros(0, dtype)):
        assert quantization.quantize_and_dequantize(blank, 0, 0).numpy().tolist() == blank.tolist()


def test_a_range_for_each_row(eager):
    x, lows, highs = [[0.4, 9], [3.1, 9]], [0.0, 0], [3.0, 6]
    result = quantization.quantize_and_dequantize(x, lows, highs, False, 2, True, axis=-2)
    assert_array_equal(result, [[0, 3], [4, 6]])


def test_the_oldest_op_type(eager):
    attrs = {"num_bits": 3, "range_given": True, "input_min": -4.0, "input_max": 3.0}
    assert_array_equal(tf.raw_ops.QuantizeAndDequantize(input=X, **attrs), np.rint(X))


def test_quantized_integers(eager):
    q = quantization.quantize([0.0, 1, 2], 0, 3, tf.quint8)
    assert_array_equal(q.output, np.uint8([0, 85, 170]), strict=True)
    assert_allclose(quantization.dequantize(*q), [0, 1, 2], 1e-6)
    assert_array_equal(v1.nn.quantized_relu_x(q[0], 1.0, *q[1:])[0], [0, 85, 85])
    with pytest.raises(TypeError, match="must be a quantized dtype, but is float32"):
        quantization.dequantize(X, 0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quantization.fake_quant_with_min_max_args(X, 1, 1), "min must be less than max"),
        (lambda: quantization.fake_quant_with_min_max_args(X, num_bits=17), "from 2 to 16"),
        (lambda: quantization.fake_quant_with_min_max_vars(X, X, X), "must have rank 0"),
        (lambda: quantization.fake_quant_with_min_max_vars_per_channel(X[1:], X, X), "channels"),
        (lambda: quantization.quantize_and_dequantize(X, 1, 0, range_given=True), "not exceed"),
        (lambda: quantization.quantize_and_dequantize(X, 0, 1, round_mode="UP"), "round_mode"),
        (lambda: quantization.quantize_and_dequantize(X, 0, 1, axis=1), "rank 2 or more"),
        (lambda: quantization.quantize(X, 1, 0, tf.qint8), "min_range must not exceed"),
    ],
)
def test_bad_arguments(eager, call, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        call()
