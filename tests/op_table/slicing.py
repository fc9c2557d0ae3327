import numpy as np

from tests.op_table.row import Row, draw
from tests.op_table.shaping import MOVED, WORDS, query

MASK = np.array([[True, False, True], [False, False, True]])
KEYS = {
    "position": np.s_[1],
    "element": np.s_[-1, 2, 0],
    "ranges": np.s_[1:, :-1, 1:9],
    "strides": np.s_[::2, 1::3, ::9],
    "backwards": np.s_[::-1, 3:0:-2, -2::-3],
    "ellipsis": np.s_[..., 1],
    "new_axes": np.s_[None, 0, ..., None, ::2],
    "empty": np.s_[2:1, 7:],
}

ROWS = [
    Row("slice", lambda tf, x: tf.slice(x, [1, 0, 2], [2, -1, 1]), (draw(3, 2, 4),), MOVED),
    Row("slice_empty", lambda tf, x: tf.slice(x, [3, 0], [0, -1]), (draw(3, 2),)),
    Row(
        "slice_fed",
        lambda tf, x, at: tf.slice(x, at, [1, -1]),
        (draw(3, 4), np.int32([1, 2])),
        native=False,
    ),
    Row(
        "slice_moving",
        lambda tf, x, at: tf.slice(x, at, [2, 3]),
        (draw(3, 6), np.int32([1, 2])),
        MOVED,
    ),
    Row(
        "slice_moving_on_one_axis",
        lambda tf, x, i: tf.slice(x, [1, tf.reshape(i, []), 0], [-1, 2, 1]),
        (draw(3, 5, 2), np.int32(3)),
    ),
    Row(
        "strided_slice",
        lambda tf, x: tf.strided_slice(x, [1, 3], [0, 0], [1, -2], end_mask=1),
        (draw(3, 4, 2),),
        MOVED,
    ),
    Row("unit_strides", lambda tf, x: tf.strided_slice(x, [1], [3]), (draw(4, 2),)),
    *(Row(name, lambda tf, x, key=key: x[key], (draw(3, 5, 4),)) for name, key in KEYS.items()),
    Row("fed_position", lambda tf, x, i: x[i], (draw(3, 2), np.int64(-1))),
    Row(
        "fed_positions",
        lambda tf, x, i, j: [x[None, i, 1, j], x[i, ..., j, None, j], x[..., i, 1, ::2]],
        (draw(2, 3, 4, 3), np.int32(1), np.int32(-3)),
    ),
    Row("fed_start", lambda tf, x, i: x[:, i:], (draw(2, 5), np.int32(1))),
    Row("fed_range", lambda tf, x, i: x[:, i : i + 2], (draw(2, 5), np.int32(1)), native=False),
    Row("mask", lambda tf, x, m: x[m], (draw(2, 3, 2), MASK), native=False, needs_static="rank"),
    Row(
        "mask_axis",
        lambda tf, x, mask: tf.boolean_mask(x, mask, axis=1),
        (draw(2, 3, 2), MASK[0]),
        native=False,
        needs_static="rank",
    ),
    query("strings", lambda tf, x: [x[1, 0], x[:, ::-2], tf.slice(x, [0, 1], [1, 2])], WORDS),
]
