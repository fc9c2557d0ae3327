import numpy as np

from tests.op_table.row import Row, draw
from tests.op_table.shaping import MOVED, WORDS, query

ROWS = [
    Row("concat", lambda tf, *xs: tf.concat(xs, 1), (draw(2, 1), draw(2, 0), draw(2, 3)), MOVED),
    Row("concat_last", lambda tf, x: tf.concat([x, [[1, 2]], x], -2), (draw(3, 2),)),
    Row("stack", lambda tf, *xs: [tf.stack(xs), tf.stack(xs, -1)], (draw(2, 3),) * 2, MOVED),
    Row("stack_nested", lambda tf, x: tf.stack([[x, 1], [2, x]]), (draw(),)),
    Row("unstack", lambda tf, x: tf.unstack(x, 3, -1)[1:], (draw(2, 3),), MOVED),
    Row("split", lambda tf, x: tf.split(x, 3, 1)[:2], (draw(2, 6),), MOVED),
    Row("split_sizes", lambda tf, x: tf.split(x, [1, -1, 0, 2], -1), (draw(2, 6),)),
    Row("split_fed", lambda tf, x, n: tf.split(x, n, num=2), (draw(5, 2), np.int32([2, 3]))),
    Row("tile", lambda tf, x: tf.tile(x, [2, 1, 3]), (draw(2, 3, 1),), MOVED),
    Row("tile_empty", lambda tf, x: tf.tile(x, [0, 2]), (draw(2, 3),)),
    Row("pad", lambda tf, x: tf.pad(x, [[1, 0], [2, 3]]), (draw(2, 3),), MOVED),
    Row("pad_value", lambda tf, x: tf.pad(x, [[1, 1], [0, 1]], constant_values=7), (draw(0, 3),)),
    Row("pad_reflect", lambda tf, x: tf.pad(x, [[1, 0], [2, 2]], "REFLECT"), (draw(2, 3),)),
    Row("pad_symmetric", lambda tf, x: tf.pad(x, [[0, 2], [3, 1]], "symmetric"), (draw(2, 3),)),
    query(
        "strings",
        lambda tf, x: [
            tf.concat([x, x], 0),
            tf.stack(tf.unstack(x[1], 3)[::-1]),
            tf.split(x, 3, 1)[1],
            tf.tile(x, [1, 2]),
            tf.pad(x, [[0, 1], [1, 0]], constant_values="-"),
        ],
        WORDS,
    ),
]
