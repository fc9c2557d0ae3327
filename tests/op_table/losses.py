import numpy as np

from tests.op_table.row import FLOATS, Row, draw, positive

CHANCES = draw(3, 4, low=0.1, high=0.9)
WEIGHTS = np.array([[2], [0], [0.5]], np.float32)
CLASSES = np.array([3, 0, 1], np.int32)
REDUCTIONS = ("NONE", "SUM", "MEAN", "SUM_OVER_BATCH_SIZE", "SUM_BY_NONZERO_WEIGHTS")
SCORES = np.array([[1, 3, 3, 0], [2, 1, 0, 4], [1, np.nan, 0, 0], [1, 2, 3, 4]], np.float32)


def weighted(name, labels=CHANCES, predictions=CHANCES, weights=WEIGHTS, **kwargs):
    def build(tf, labels, predictions, weights):
        return getattr(tf.losses, name)(labels, predictions, weights=weights, **kwargs)

    return Row(name, build, (labels, predictions, weights), ("float32",))


def reductions(tf, losses, weights):
    ways = [getattr(tf.losses.Reduction, name) for name in REDUCTIONS]
    return [tf.losses.compute_weighted_loss(losses, weights, reduction=way) for way in ways]


ROWS = [
    Row("l2_loss", lambda tf, x: tf.nn.l2_loss(x), (draw(3, 4),), FLOATS),
    Row(
        "logistic",
        lambda tf, x, y: tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=x),
        (draw(3, 4, low=-9, high=9), CHANCES),
    ),
    Row(
        "weighted_logistic",
        lambda tf, x, y, w: tf.nn.weighted_cross_entropy_with_logits(y, x, w),
        (draw(3, 4), CHANCES, positive(4)),
    ),
    Row(
        "log_poisson_loss",
        lambda tf, x, y: [tf.nn.log_poisson_loss(y, x, full) for full in (False, True)],
        (draw(3, 4), positive(3, 4)),
    ),
    Row(
        "in_top_k",
        lambda tf, x, y: [tf.nn.in_top_k(x, y, 1), tf.compat.v2.nn.in_top_k(y, x, 2)],
        (SCORES, np.array([2, 0, 0, 4])),
        ("float32",),
        0,
    ),
    Row("zero_fraction", lambda tf, x: tf.nn.zero_fraction(x), (SCORES,), ("float32",), 0),
    Row("reductions", reductions, (draw(3, 4), WEIGHTS), ("float32",)),
    weighted("absolute_difference"),
    weighted("mean_squared_error"),
    weighted("huber_loss", delta=0.25),
    weighted("log_loss"),
    weighted("hinge_loss", predictions=draw(3, 4, low=-6, high=6)),
    weighted("cosine_distance", axis=1),
    weighted("sigmoid_cross_entropy", label_smoothing=0.2),
    weighted(
        "softmax_cross_entropy", np.eye(4)[CLASSES], weights=WEIGHTS[:, 0], label_smoothing=0.2
    ),
    weighted("sparse_softmax_cross_entropy", CLASSES[:, None]),
]
