"""Small models that any target may be checked on, by `harness.check_case`."""

import numpy as np

import headrace.compat.v1 as tf
from tests.export.harness import Case


def weights(*shape, low=-1.0):
    values = np.random.default_rng(shape).uniform(low, 1, shape).astype(np.float32)
    return tf.Variable(values)


def _dense(x):
    return tf.nn.relu(tf.nn.bias_add(x @ weights(4, 5), weights(5)) * weights(5))


def _convolutions(x):
    moments = weights(4), weights(4, low=0.5)
    x = tf.nn.conv2d(x, weights(3, 3, 2, 4), 1, "SAME")
    x = tf.nn.fused_batch_norm(x, weights(4), weights(4), *moments, is_training=False)[0]
    x = tf.nn.relu6(x)
    x += tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 1), [1, 1, 1, 1], "SAME")
    x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), 2, 2, "SAME")
    return tf.nn.softmax(tf.reduce_mean(tf.nn.conv2d(x, weights(1, 1, 4, 3), 2, "VALID"), [1, 2]))


def _channels_first(x):
    x = tf.nn.conv2d(x, weights(2, 3, 2, 4), [1, 1, 2, 1], "SAME", data_format="NCHW")
    x = tf.nn.relu(tf.nn.bias_add(x, weights(4), "NCHW"))
    return tf.nn.avg_pool2d(x, 2, 1, "SAME", "NCHW")


def _attention(x):
    query, key = (tf.einsum("bti,ihd->bthd", x, weights(4, 2, 3) + n) for n in range(2))
    scores = tf.nn.softmax(tf.einsum("bthd,bshd->bhts", query, key))
    mixed = tf.reshape(tf.einsum("bhts,bshd->bthd", scores, key), [tf.shape(x)[0], 5, 6])
    mean, variance = tf.nn.moments(mixed, -1, keep_dims=True)
    return ((mixed - mean) * tf.rsqrt(variance + 1e-3))[:, 0]


def _branch(x):
    scale = weights(4)
    return tf.cond(tf.shape(x)[0] > 1, lambda: x * scale, lambda: tf.tanh(x))


def _loop(x):
    matrix = weights(4, 4)
    step = lambda n, x: (n + 1, tf.tanh(x @ matrix))  # noqa: E731
    return tf.while_loop(lambda n, _: n <= tf.shape(x)[0], step, (0, x))


def _recurrent(x):
    outputs, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(3), x, dtype=tf.float32)
    return outputs, state.c


CASES = {
    "dense": Case(_dense, [(None, 4)]),
    "convolutions": Case(_convolutions, [(None, 6, 7, 2)]),
    "channels_first": Case(_channels_first, [(None, 2, 5, 6)]),
    "embedding": Case(lambda ids: tf.gather(weights(5, 3), ids), [np.int32([[4, 0], [1, 1]])]),
    "attention": Case(_attention, [(None, 5, 4)]),
    "branch": Case(_branch, [(None, 4)]),
    "loop": Case(_loop, [(None, 4)]),
    "recurrent": Case(_recurrent, [(None, 4, 2)]),
}
