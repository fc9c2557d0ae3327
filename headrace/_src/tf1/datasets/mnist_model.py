"""The network of the MNIST tutorial: two hidden layers, and its loss, training and score."""

from __future__ import annotations

from typing import Any

import headrace.compat.v1 as tf

NUM_CLASSES = 10
IMAGE_SIZE = 28
IMAGE_PIXELS = IMAGE_SIZE**2


def inference(images: Any, hidden1_units: int, hidden2_units: int) -> Any:
    """The logits of flat `images`."""
    hidden = _layer("hidden1", images, IMAGE_PIXELS, hidden1_units, tf.nn.relu)
    hidden = _layer("hidden2", hidden, hidden1_units, hidden2_units, tf.nn.relu)
    return _layer("softmax_linear", hidden, hidden2_units, NUM_CLASSES, lambda x: x)


def _layer(name: str, x: Any, inputs: int, units: int, activation: Any) -> Any:
    with tf.name_scope(name):
        start = tf.truncated_normal([inputs, units], stddev=inputs**-0.5)
        weights = tf.Variable(start, name="weights")
        return activation(tf.matmul(x, weights) + tf.Variable(tf.zeros([units]), name="biases"))


def loss(logits: Any, labels: Any) -> Any:
    """The mean cross entropy, which also joins the graph's losses."""
    return tf.losses.sparse_softmax_cross_entropy(tf.cast(labels, tf.int64), logits)


def training(loss: Any, learning_rate: float) -> Any:
    """A step of gradient descent, which a new global step counts."""
    tf.summary.scalar("loss", loss)
    step = tf.Variable(0, name="global_step", trainable=False)
    return tf.train.GradientDescentOptimizer(learning_rate).minimize(loss, global_step=step)


def evaluation(logits: Any, labels: Any) -> Any:
    """How many of the predictions are right."""
    return tf.reduce_sum(tf.cast(tf.nn.in_top_k(logits, labels, 1), tf.int32))
