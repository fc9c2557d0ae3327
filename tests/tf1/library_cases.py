"""Expressions that use TensorFlow 1's layers, losses and metrics. They also run on Python 3.7."""
# ruff: noqa: E501

import numpy as np


def _classes(count):
    return lambda x: ((x + 1) / 2 * count).astype(np.int64)


def _share(x):
    return (x + 1) / 2


INPUTS = {
    "x": ((4, 3), np.array),
    "y": ((4, 3), np.array),
    "text": ((2, 6, 3), np.array),
    "image": ((2, 5, 6, 4), np.array),
    "volume": ((2, 3, 4, 3, 2), np.array),
    "on": ((), lambda x: True),
    "off": ((), lambda x: False),
    "scores": ((12, 5), _share),
    "truth": ((12, 5), lambda x: x > 0),
    "guess": ((12, 5), lambda x: x > 0),
    "ids": ((12,), _classes(5)),
    "picks": ((12,), _classes(5)),
    "column": ((12, 1), _classes(5)),
    "any_ids": ((12, 1), _classes(5)),
    "tags": ((12, 3), lambda x: _classes(7)(x) - 1),
    "w": ((12,), lambda x: np.maximum(x + 0.5, 0)),
    "ws": ((12, 5), lambda x: np.maximum(x + 0.5, 0)),
    "any_w": ((12,), _share),
}
"""Each input's shape, and what makes its values of numbers between -1 and 1."""


def names(tf):
    """What the cases may use, besides the inputs."""

    def inside(scope, function):
        with scope:
            return function()

    def twice(layer, *args, **kwargs):
        return [layer(*args, **kwargs), layer(*args, **kwargs)]

    def sparse(dense):
        places = tf.where(dense > 0)
        return tf.SparseTensor(places, tf.gather_nd(dense, places), tf.shape(dense, None, tf.int64))

    return {"tf": tf, "L": tf.layers, "M": tf.metrics, "l2": tf.nn.l2_loss, **locals()}


LAYERS = """
L.dense(x, 2), L.dense(x, 2, tf.tanh, False), L.dense(x, 2, reuse=True)
L.dense(text, 2, "relu", kernel_regularizer=l2, bias_regularizer=l2, activity_regularizer=l2)
L.dense(x, 2, name="a", trainable=False), L.dense(y, 2, name="a", reuse=True, bias_regularizer=l2)
twice(L.Dense(2, kernel_initializer="ones", kernel_regularizer=l2), x), L.Dense(1, name="dense")(x)
inside(tf.variable_scope("s", initializer=tf.ones_initializer(), regularizer=l2), lambda: L.dense(x, 2))
inside(tf.variable_scope("s", reuse=tf.AUTO_REUSE), lambda: twice(L.dense, x, 2, name="d"))
inside(tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(2)), lambda: L.batch_normalization(L.dense(x, 2, kernel_regularizer=l2), training=True))
[inside(tf.variable_scope("s", reuse=r), lambda: twice(L.dense, x, 2)) for r in (False, True)]
L.dense(tf.cast(x, tf.float64), 2), L.flatten(image), L.flatten(w), L.flatten(image, data_format="channels_first")
L.dropout(x), L.dropout(x, 0.9, training=off), L.dropout(x, 0.0, [None, 1], training=True)
L.conv1d(text, 2, 3), L.conv1d(text, 2, 2, 2, "SAME"), L.conv1d(text, 2, 3, 1, "causal", dilation_rate=2)
L.conv2d(image, 2, 3, activation=tf.nn.relu), L.conv2d(image, 3, [2, 3], [2, 1], "same", use_bias=False)
L.conv2d(image, 2, 2, dilation_rate=2, padding="same"), L.Conv2D(2, 1, name="c")(image)
L.conv3d(volume, 2, 2), L.conv3d_transpose(volume, 3, 2, 2)
L.conv2d_transpose(image, 2, 3, 2), L.conv2d_transpose(image, 2, [1, 3], 2, "same"), L.conv2d_transpose(image, 1, 1, 2)
L.separable_conv1d(text, 2, 3, 2, depth_multiplier=2), L.separable_conv1d(text, 2, 2, 1, "causal", dilation_rate=2)
L.separable_conv2d(image, 2, 3, 2, "same", depth_multiplier=2, pointwise_regularizer=l2)
L.max_pooling1d(text, 2, 2), L.max_pooling2d(image, 3, 2, "same"), L.max_pooling3d(volume, 2, 1)
L.average_pooling1d(text, 3, 2, "same"), L.average_pooling2d(image, [2, 3], 1), L.average_pooling3d(volume, 2, 2)
L.batch_normalization(x), L.batch_normalization(x, momentum=0.5, training=True, gamma_regularizer=l2)
L.batch_normalization(image), L.batch_normalization(image, momentum=0.5, training=True, epsilon=1e-9)
[L.batch_normalization(z, momentum=0.5, training=t) for z in (x, image) for t in (on, off)]
L.batch_normalization(image, momentum=0.5, training=True, fused=False, center=False, scale=False)
L.batch_normalization(image, momentum=0.5, training=True, trainable=False)
L.batch_normalization(text, 1, 0.5, training=True), L.batch_normalization(image, [1, 3], 0.5, training=on)
L.batch_normalization(x, momentum=0.5, training=True, virtual_batch_size=2)
L.batch_normalization(x, training=on, adjustment=lambda shape: (tf.fill(shape[-1:], 2.0), tf.ones(shape[-1:])))
L.batch_normalization(x, momentum=0.5, training=True, renorm=True, renorm_momentum=0.7)
[L.batch_normalization(image, training=t, renorm=True, renorm_clipping={"rmin": 0.9, "rmax": 1.1, "dmax": 0.1}) for t in (on, off)]
tf.losses.mean_pairwise_squared_error(x, y), tf.losses.mean_pairwise_squared_error(text, text**2, [[[2.0]], [[0.0]]])
"""

METRICS = """
M.mean(scores), M.mean(scores, w), M.mean(ids, 2), M.mean_tensor(scores[0], ws[0]), M.mean(scores, any_w)
M.accuracy(ids, picks), M.accuracy(column, picks, w), M.accuracy(any_ids, picks), M.accuracy(truth, guess, ws)
M.mean_absolute_error(ws, scores, w), M.mean_squared_error(ws, scores), M.root_mean_squared_error(ws, scores)
M.mean_relative_error(scores, ws, ws), M.mean_cosine_distance(ws, scores, 1, w), M.percentage_below(scores, 0.3)
M.mean_iou(ids, picks, 6), M.mean_iou(ids, picks, 5, w), M.mean_per_class_accuracy(ids, picks, 6, w)
[f(truth, guess, ws) for f in (M.true_positives, M.true_negatives, M.false_positives, M.false_negatives, M.precision, M.recall)]
[f(truth, scores, [0.2, 0.7], w) for f in (M.true_positives_at_thresholds, M.true_negatives_at_thresholds, M.false_positives_at_thresholds)]
[f(truth, scores, [0.2, 0.7]) for f in (M.false_negatives_at_thresholds, M.precision_at_thresholds, M.recall_at_thresholds)]
M.auc(truth, scores), M.auc(truth, scores, ws, 9, curve="PR"), M.auc(truth, scores, thresholds=[0.6, 0.3])
[M.auc(truth, scores, None, 9, curve="PR", summation_method=s) for s in ("careful_interpolation", "minoring", "majoring")]
M.sensitivity_at_specificity(truth, scores, 0.6, w), M.specificity_at_sensitivity(truth, scores, 0.6, w)
M.precision_at_k(ids, scores, 2), M.sparse_precision_at_k(tags, scores, 2, 1, w), M.precision_at_top_k(sparse(tags), column)
M.recall_at_k(tags, scores, 2, weights=w), M.recall_at_k(sparse(tags), scores, 3, 2), M.recall_at_top_k(any_ids, tags)
M.average_precision_at_k(ids, scores, 3, w), M.sparse_average_precision_at_k(tags[:, :2] % 5, scores, 3)
M.average_precision_at_k(tf.concat([column, tags], 1), scores, 3), M.average_precision_at_k(sparse(tf.concat([column + 1, tags], 1)), scores, 4)
"""


def _lines(text):
    return text.strip().splitlines()


CASES = _lines(LAYERS) + [f"list(zip(*({line})))" for line in _lines(METRICS)]
