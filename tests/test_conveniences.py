"""Small things that TF2 programs lean on, and what they are told where one is missing."""

import logging

import pytest

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")


def test_a_missing_member_says_so():
    with pytest.raises(AttributeError, match=r"headrace does not have Graph\.create_op yet"):
        tf.Graph().create_op()


def test_an_eager_op_that_fails_names_the_users_line():
    outside = tf.SparseTensor([[0, 5]], [1.0], [2, 2])
    for fail in (lambda: tf.sparse.to_dense(outside), lambda: tf.ones(2) + tf.ones(3)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"Made at .*test_conveniences"):
            fail()


def test_rounding_a_tensor():
    assert round(tf.constant(2.5)).numpy() == 2
    assert round(tf.constant(1.256, tf.float64).cpu(), 2).numpy() == 1.26


def test_the_usual_preamble():
    assert tf.get_logger() is logging.getLogger("tensorflow")
    tf.config.set_visible_devices([], "GPU")
    (cpu,) = tf.config.get_visible_devices()
    assert tf.config.list_logical_devices() == [("/device:CPU:0", "CPU")]
    with pytest.raises(ValueError, match="stay visible"):
        tf.config.set_visible_devices([])
    with pytest.raises(ValueError, match="only on a GPU"):
        tf.config.experimental.set_memory_growth(cpu, True)


def test_compute_average_loss():
    assert tf.nn.compute_average_loss([1.0, 2.0]).numpy() == 1.5
    assert tf.nn.compute_average_loss([[1.0], [2.0]], [1, 3], 4).numpy() == 1.75
    with pytest.raises(tf.errors.InvalidArgumentError, match="negative"):
        tf.nn.compute_average_loss([1.0], global_batch_size=-1)


def test_only_a_graphs_tensor_is_symbolic():
    assert tf.function(tf.is_symbolic_tensor)(tf.ones(1))
    assert not any(map(tf.is_symbolic_tensor, (tf.ones(1), tf.Variable(1), 1)))
