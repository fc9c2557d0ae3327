import numpy as np

from tests.op_table.row import FLOATS, Row, draw

LABELS = np.array([[4, 0, 2], [1, 1, 3]], np.int32)


def cross_entropy(axis):
    def build(tf, logits, scores):
        labels = tf.nn.softmax(scores, axis)  # The gradient assumes that labels sum to 1.
        return tf.nn.softmax_cross_entropy_with_logits_v2(labels, logits, axis)

    return build


def sparse(tf, logits, labels):
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


ROWS = [
    Row("softmax", lambda tf, x: tf.nn.softmax(x), (draw(3, 5),), FLOATS),
    Row("softmax_vector", lambda tf, x: tf.nn.softmax(x), (draw(19, low=80, high=100),)),
    Row("softmax_axis", lambda tf, x: tf.nn.softmax(x, 0), (draw(2, 3, 4),)),
    Row("softmax_empty", lambda tf, x: tf.nn.softmax(x), (draw(0, 3),)),
    Row("log_softmax", lambda tf, x: tf.nn.log_softmax(x), (draw(2, 3, 5),), FLOATS),
    Row("log_softmax_axis", lambda tf, x: tf.nn.log_softmax(x, dim=-2), (draw(2, 3, 4),)),
    Row("cross_entropy", cross_entropy(-1), (draw(3, 5), draw(3, 5)), FLOATS),
    Row("cross_entropy_axis", cross_entropy(1), (draw(2, 3, 4, 2), draw(2, 3, 4, 2))),
    Row(
        "cross_entropy_v1",
        lambda tf, x, y: tf.nn.softmax_cross_entropy_with_logits(labels=y, logits=x),
        (draw(4), np.array([0.25, 0, 0.75, 0])),
    ),
    Row("sparse_cross_entropy", sparse, (draw(3, 5), LABELS[0]), FLOATS, gradient_order=3),
    Row("sparse_cross_entropy_batches", sparse, (draw(2, 3, 5), LABELS.astype(np.int64))),
]
