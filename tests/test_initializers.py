from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as v2
import headrace.compat.v1 as tf

KERNEL = [3, 3, 20, 60]
FAN_IN, FAN_OUT = 180, 540


def run(tensor):
    return tf.Session().run(tensor)


@pytest.mark.parametrize(
    ("initializer", "variance"),
    [
        (tf.initializers.glorot_uniform(1), 2 / (FAN_IN + FAN_OUT)),
        (tf.initializers.glorot_normal(1), 2 / (FAN_IN + FAN_OUT)),
        (tf.initializers.he_uniform(1), 2 / FAN_IN),
        (tf.initializers.he_normal(1), 2 / FAN_IN),
        (tf.initializers.lecun_uniform(1), 1 / FAN_IN),
        (tf.initializers.lecun_normal(1), 1 / FAN_IN),
        (tf.initializers.uniform_unit_scaling(2.0, 1), 4 / FAN_IN),
        (tf.initializers.variance_scaling(3.0, "fan_out", "untruncated_normal", 1), 3 / FAN_OUT),
        (tf.initializers.random_normal(0, 3, 1), 9),
        (tf.initializers.random_uniform(seed=1), 1 / 12),
        (v2.random_normal_initializer(seed=1), 0.05**2),
        (v2.random_uniform_initializer(seed=1), 0.1**2 / 12),
    ],
)
def test_variance_and_config(initializer, variance):
    values = run(initializer(tf.TensorShape(KERNEL)))
    assert (values.dtype, list(values.shape)) == (np.float32, KERNEL)
    assert values.var() == pytest.approx(variance, rel=0.05)
    assert_array_equal(run(initializer.from_config(initializer.get_config())(KERNEL)), values)


def test_a_part_is_scaled_as_the_whole():
    whole = SimpleNamespace(full_shape=[300, 50], var_offset=[1, 0])
    part = run(tf.initializers.lecun_uniform(1)([3, 50], partition_info=whole))
    assert 0.09 < np.abs(part).max() <= 0.1
    rows = run(tf.initializers.identity(2.0)([2, 50], partition_info=whole))
    assert_array_equal(rows, 2 * np.eye(300, 50)[1:3])


@pytest.mark.parametrize("shape", [[4, 4], [2, 3, 4], [3, 7]])
def test_orthogonal(shape):
    matrix = run(tf.orthogonal_initializer(2.0, 1)(shape, tf.float64)).reshape(-1, shape[-1])
    assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2)


def test_fixed_values():
    assert run(tf.zeros_initializer(tf.int64)([2])).dtype == np.int64
    assert run(v2.ones_initializer()([4], tf.bool, partition_shape=[1])).tolist() == [True]
    assert run(tf.constant_initializer([1, 2])([3])).tolist() == [1, 2, 2]
    assert run(v2.constant_initializer([1, 2])([2, 1])).tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda: tf.constant_initializer(tf.constant(1)), TypeError),
        (lambda: tf.constant_initializer([1, 2, 3])([2]), ValueError),
        (lambda: tf.constant_initializer([1], verify_shape=True)([2]), TypeError),
        (lambda: v2.constant_initializer([1, 2])([3]), TypeError),
        (lambda: v2.zeros_initializer()([3], colour="red"), TypeError),
        (lambda: v2.random_normal_initializer()([3], tf.int32), ValueError),
        (lambda: tf.random_normal_initializer(dtype=tf.int32), ValueError),
        (lambda: tf.variance_scaling_initializer(0.0), ValueError),
        (lambda: tf.variance_scaling_initializer(mode="sideways"), ValueError),
        (lambda: tf.variance_scaling_initializer(distribution="flat"), ValueError),
        (lambda: tf.orthogonal_initializer()([3]), ValueError),
        (lambda: tf.initializers.identity()([3]), ValueError),
    ],
)
def test_bad_arguments(mistake, error):
    with pytest.raises(error):
        mistake()


@pytest.mark.parametrize("kind", [v2.random_normal_initializer, v2.random_uniform_initializer])
def test_a_seeded_initializer_of_tf2_repeats(kind, eager):
    seeded, unseeded = kind(seed=0), kind()
    assert np.array_equal(seeded([3]), seeded([3]))
    assert not np.array_equal(unseeded([3]), unseeded([3]))
