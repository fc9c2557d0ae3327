from tests.op_table.row import FLOATS, Row, draw, positive


def by_global_norm(limit):
    def build(tf, x, y):
        (first, _, second), norm = tf.clip_by_global_norm([x, None, y], limit)
        return [first, second, norm]

    return build


ROWS = [
    Row("by_value", lambda tf, x: tf.clip_by_value(x, -1, 1), (draw(3, 5),), (*FLOATS, "int32")),
    Row(
        "by_value_tensors",
        lambda tf, x, low, high: tf.clip_by_value(x, low, high),
        (draw(3, 5), draw(5, high=0), positive()),
    ),
    Row("by_norm", lambda tf, x, limit: tf.clip_by_norm(x, limit), (draw(3, 5), positive())),
    Row("by_norm_axes", lambda tf, x: tf.clip_by_norm(x, 2.0, [1]), (draw(6, 3),)),
    Row("by_norm_of_zeros", lambda tf, x: tf.clip_by_norm(x * 0, 2.0), (draw(4),)),
    Row("average_norm", lambda tf, x: tf.clip_by_average_norm(x, 0.1), (draw(3, 5),), ("float32",)),
    Row("by_global_norm", by_global_norm(1.5), (draw(3, 5), draw(4))),
    Row("within_global_norm", by_global_norm(64.0), (draw(3, 5), draw(4))),
]
