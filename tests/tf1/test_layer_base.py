import copy

import numpy as np
import pytest

import headrace.compat.v1 as tf


def names(items):
    return [item.name for item in items]


class Scale(tf.layers.Layer):
    def build(self, input_shape):
        self.factor = self.add_variable("factor", input_shape[-1:], initializer="ones")
        self.count = self.add_weight("count", [], tf.int32, trainable=False)
        self.inner = [tf.layers.Dense(2, kernel_regularizer=tf.nn.l2_loss)]

    def call(self, inputs):
        self.add_update(self.count.assign_add(1), inputs)
        return self.inner[0](inputs * self.factor)


def test_scopes_are_unique_unless_named_or_reused():
    x = tf.ones([1, 3])
    outputs = [
        tf.layers.dense(x, 2, use_bias=False),
        tf.layers.dense(x, 2, use_bias=False),
        tf.layers.dense(x, 2, use_bias=False, reuse=True),
        tf.layers.Dense(2, use_bias=False, name="a")(x),
        tf.layers.Dense(2, use_bias=False, name="a")(x),
        tf.layers.Dense(2, use_bias=False)(x, scope="b"),
    ]
    scopes = ["dense", "dense_1", "a", "a_1", "b"]
    assert names(tf.global_variables()) == [f"{scope}/kernel:0" for scope in scopes]
    assert names(outputs[:3]) == ["dense/MatMul:0", "dense_1/MatMul:0", "dense_2/MatMul:0"]
    with pytest.raises(ValueError, match="already exists"):
        tf.layers.dense(x, 2, name="b")


def test_a_layer_gathers_what_is_in_it():
    layer, x = Scale(), tf.ones([1, 3])
    layer(x), layer(tf.zeros([1, 3]))
    inner = ["scale/dense/kernel:0", "scale/dense/bias:0"]
    assert names(layer.trainable_weights) == ["scale/factor:0", *inner]
    assert names(layer.non_trainable_variables) == ["scale/count:0"]
    assert layer.losses == tf.losses.get_regularization_losses() == layer.get_losses_for(None)
    assert len(layer.losses) == 1 and layer.count_params() == 12
    assert layer.updates == tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    assert layer.get_updates_for(None) == [] and len(layer.updates) == 2
    assert layer.compute_output_shape([None, 3]).as_list() == [None, 2]
    assert copy.deepcopy(layer).factor is layer.factor
    with pytest.raises(ValueError, match="incompatible with the layer"):
        layer.inner[0](tf.ones([1, 4]))


def test_an_eager_layer_restores_before_it_is_built(eager, tmp_path):
    saved, restored, x = Scale(), Scale(), np.ones([1, 3], np.float32)
    expected = saved(x)
    tf.train.Checkpoint(layer=restored).restore(
        tf.train.Checkpoint(layer=saved).save(tmp_path / "c")
    )
    np.testing.assert_array_equal(restored(x), expected)
    assert restored.count.numpy() == 2 and len(restored.losses) == 1


def test_updates_that_a_branch_made_can_be_waited_for():
    training, layer = tf.placeholder(tf.bool, []), tf.layers.BatchNormalization(momentum=0.5)
    x = tf.constant([[1.0], [3.0]])
    y = tf.cond(training, lambda: layer(x, training=True), lambda: layer(x))
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.GradientDescentOptimizer(1).minimize(tf.reduce_sum(y))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for is_training in (True, False, True):
            session.run(step, {training: is_training})
        assert session.run([layer.moving_mean, layer.beta]) == [1.5, -6]


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match=r"conv2d\(\).*'filter'"):
        tf.layers.conv2d(tf.ones([1, 2, 2, 1]), filter=2)


def test_a_penalty_is_outside_the_branch_that_built_the_layer():
    layer = tf.layers.Dense(2, kernel_initializer="ones", kernel_regularizer=tf.nn.l2_loss)
    tf.cond(tf.placeholder(tf.bool, []), lambda: layer(tf.ones([1, 2])), lambda: tf.ones([1, 2]))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run(tf.losses.get_regularization_loss()) == 2


def test_the_output_shape_of_virtual_batches_that_are_built():
    layer = tf.layers.BatchNormalization(virtual_batch_size=2)
    assert layer(tf.ones([4, 3])).shape == layer.compute_output_shape([4, 3]) == [4, 3]
