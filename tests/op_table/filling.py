import numpy as np

from tests.op_table.row import Row, draw
from tests.op_table.shaping import MOVED, WORDS, query

LABELS = np.int32([[0, 2], [-1, 3]])

ROWS = [
    Row("fill", lambda tf, x: tf.fill([2, 3], x), (draw(),), MOVED),
    query("zeros", lambda tf: [tf.zeros([2, 0]), tf.zeros(3, tf.bool), tf.zeros([2], tf.string)]),
    query("ones", lambda tf, x: [tf.ones([tf.shape(x)[0], 2]), tf.ones([], tf.int8)], draw(3)),
    query("zeros_like", lambda tf, x: [tf.zeros_like(x), tf.zeros_like(x, tf.int32)], draw(2, 3)),
    query("ones_like", lambda tf, x: [tf.ones_like(x), tf.ones_like(x, tf.bool)], draw(2, 3)),
    query("strings", lambda tf, x: [tf.zeros_like(x), tf.fill([2], x[0, 1])], WORDS),
    query("range", lambda tf: [tf.range(5), tf.range(7, 1, -4), tf.range(2, 2)]),
    query("range_floats", lambda tf: [tf.range(0, 1, 0.1), tf.range(3, dtype=tf.float64)]),
    query("range_fed", lambda tf, n: [tf.range(n), tf.range(1, n, 0.5)], np.int64(4)),
    Row("linspace", lambda tf, a, b: tf.linspace(a, b, 5), (draw(), draw())),
    Row("linspace_axis", lambda tf, a, b: tf.linspace(a, b, 3, axis=-1), (draw(2, 1), draw(2, 4))),
    query("linspace_short", lambda tf: [tf.linspace(1.0, 2.0, 1), tf.linspace(0, 3, 3)]),
    Row("meshgrid", lambda tf, *xs: tf.meshgrid(*xs), (draw(2), draw(3), draw(4))),
    Row("meshgrid_ij", lambda tf, *xs: tf.meshgrid(*xs, indexing="ij"), (draw(2), draw(3))),
    query("eye", lambda tf: [tf.eye(3), tf.eye(2, 3, [2], tf.int32), tf.eye(3, 1, dtype=tf.bool)]),
    query("eye_fed", lambda tf, n: tf.eye(n), np.int32(3)),
    query("one_hot", lambda tf, x: [tf.one_hot(x, 3), tf.one_hot(x, 0)], LABELS),
    query("one_hot_values", lambda tf, x: tf.one_hot(x, 4, 5, -1, axis=0), LABELS),
    query("one_hot_bytes", lambda tf, x: tf.one_hot(x, 300, dtype=tf.float16), np.uint8([255, 1])),
    query("one_hot_strings", lambda tf, x: tf.one_hot(x, 3, "on", "off"), np.int64(1)),
    query("sequence_mask", lambda tf, x: tf.sequence_mask(x, 4, tf.float32), LABELS),
    query("sequence_mask_longest", lambda tf, x: tf.sequence_mask(x), LABELS, native=False),
    Row("one_hot_of_nothing", lambda tf, x: tf.one_hot([], 3) * x, (draw(3),), ("float32",), 0),
]
