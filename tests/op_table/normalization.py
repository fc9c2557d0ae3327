import numpy as np

from tests.op_table.row import FLOATS, Row, draw, positive

IDS = np.array([[6, 0, 3], [3, 5, 1]], np.int32)
NORM_INPUTS = (draw(2, 3, 2, 3), draw(3), draw(3), draw(3), positive(3))
RUNNING = (np.array([0.5, -1, 0], np.float32), np.array([2, 0.5, 1], np.float32))
SHARDS = (draw(3, 2), draw(2, 2), draw(2, 2), IDS)


def fused(name, outputs, gradient_order=2, **kwargs):
    def build(tf, *inputs):
        return list(tf.nn.fused_batch_norm(*inputs, **kwargs)[outputs])

    return Row(name, build, (*NORM_INPUTS[:3], *RUNNING), ("float32",), gradient_order)


def fused_halves(tf, x):
    return tf.nn.fused_batch_norm(x, RUNNING[1], RUNNING[0], data_format="NCDHW")[0]


def sharded(strategy):
    return lambda tf, *inputs: tf.nn.embedding_lookup(list(inputs[:-1]), inputs[-1], strategy)


def from_statistics(tf, x, shift):
    plain = tf.nn.sufficient_statistics(x, [0, 1], keep_dims=True)
    shifted = tf.compat.v2.nn.sufficient_statistics(x, [0, -2], shift)
    return [*shifted[:3], *tf.nn.normalize_moments(*plain), *tf.nn.normalize_moments(*shifted)]


ROWS = [
    Row("sufficient_statistics", from_statistics, (draw(3, 4, 2), draw(2))),
    Row("moments", lambda tf, x: tf.nn.moments(x, [0, 2]), (draw(3, 4, 5),), FLOATS),
    Row("moments_keepdims", lambda tf, x: tf.nn.moments(x, [1], keepdims=True), (draw(3, 4),)),
    Row(
        "weighted_moments",
        lambda tf, x, w: tf.nn.weighted_moments(x, [0, 1], w),
        (draw(3, 4, 2), positive(4, 1)),
    ),
    Row(
        "batch_normalization",
        lambda tf, x, scale, offset, mean, variance: [
            tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01),
            tf.nn.batch_normalization(x, mean, variance, None, None, 0.01),
        ],
        NORM_INPUTS,
    ),
    fused("fused_training", slice(1)),
    fused("fused_nchw", slice(1), data_format="NCHW", epsilon=0.0),
    fused("fused_moments", slice(3), 0),
    fused("fused_running_moments", slice(3), 0, exponential_avg_factor=0.1),
    fused("fused_inference", slice(3), is_training=False),
    Row(
        "global_normalization",
        lambda tf, x, gamma, beta, mean, variance: [
            tf.nn.batch_norm_with_global_normalization(x, mean, variance, beta, gamma, 0.01, scales)
            for scales in (False, True)
        ],
        NORM_INPUTS,
        ("float32",),
    ),
    Row("fused_volume", fused_halves, (draw(2, 3, 2, 2, 2),), ("float32", "float16")),
    Row(
        "fused_empty",
        lambda tf, x: tf.nn.fused_batch_norm(x, *RUNNING)[0],
        (draw(0, 2, 2, 3),),
        ("float32",),
        1,
    ),
    fused("fused_inference_nchw", slice(1), is_training=False, data_format="NCHW"),
    Row(
        "l2_normalize",
        lambda tf, x: [tf.nn.l2_normalize(x, 1), tf.math.l2_normalize(x)],
        (draw(3, 4),),
    ),
    Row("lrn", lambda tf, x: tf.nn.lrn(x, 2, 1.5, 0.3, 0.75), (draw(2, 2, 3, 7),), ("float32",)),
    Row("dropout", lambda tf, x: tf.nn.dropout(x, 0.7, seed=1), (draw(4, 5),)),
    Row("embedding_lookup", lambda tf, x, ids: tf.nn.embedding_lookup(x, ids), (draw(7, 3), IDS)),
    Row(
        "embedding_lookup_max_norm",
        lambda tf, x, ids: tf.compat.v2.nn.embedding_lookup(x, ids, 2.0),
        (draw(7, 3), IDS),
    ),
    Row("embedding_lookup_mod", sharded("mod"), SHARDS, native=False),
    Row("embedding_lookup_div", sharded("div"), SHARDS, native=False),
]
