import numpy as np

from tests.op_table.row import Row, draw
from tests.op_table.shaping import MOVED, WORDS, query

ROWS = [
    Row("reverse", lambda tf, x: tf.reverse(x, [0, -1]), (draw(2, 3, 4),), MOVED),
    Row(
        "reverse_sequence",
        lambda tf, x, lengths: tf.reverse_sequence(x, lengths, 0, 2),
        (draw(4, 2, 3), np.int64([4, 0, 2])),
    ),
    Row("roll", lambda tf, x: tf.roll(x, [1, -6, 2], [0, 1, -1]), (draw(3, 5),)),
    Row("roll_fed", lambda tf, x, shift: tf.roll(x, shift, 1), (draw(2, 5), np.int32(-7))),
    Row("repeat", lambda tf, x: [tf.repeat(x, 2), tf.repeat(x, 3, -1)], (draw(2, 3),), MOVED),
    Row("repeat_each", lambda tf, x: tf.repeat(x, [2, 0, 1], 0), (draw(3, 2),)),
    Row("repeat_fed", lambda tf, x, n: tf.repeat(x, n, 1), (draw(2, 2), np.int32([1, 3]))),
    Row("space_to_depth", lambda tf, x: tf.space_to_depth(x, 2), (draw(2, 4, 2, 3),)),
    Row("depth_to_space", lambda tf, x: tf.depth_to_space(x, 2), (draw(1, 2, 3, 8),)),
    query("strings", lambda tf, x: [tf.reverse(x, [1]), tf.roll(x, 1, 1), tf.repeat(x, 2)], WORDS),
]
