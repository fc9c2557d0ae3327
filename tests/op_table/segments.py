import numpy as np

from tests.op_table.row import Row, draw
from tests.op_table.shaping import query

UNSORTED = np.int32([2, 0, -1, 2, 0])
SORTED = np.int32([0, 0, 2, 2, 3])
COUNTED = np.int32([[1, 4, 1], [0, 2, 1]])
DTYPES = ("float32", "float64", "float16", "int32")


def unsorted(kind, dtypes=DTYPES):
    return Row(
        f"unsorted_segment_{kind}",
        lambda tf, x, ids: getattr(tf.math, f"unsorted_segment_{kind}")(x, ids, 3),
        (draw(5, 2), UNSORTED),
        dtypes,
    )


def in_order(kind):
    return Row(
        f"segment_{kind}",
        lambda tf, x, ids: getattr(tf.math, f"segment_{kind}")(x, ids),
        (draw(5, 2), SORTED),
        DTYPES,
        native=False,
    )


def bincounts(tf, x):
    bincount = tf.compat.v2.math.bincount
    return [
        bincount(x),
        bincount(x, minlength=7, dtype=tf.float32),
        bincount(x, maxlength=3, axis=-1),
        bincount(x, binary_output=True),
    ]


ROWS = [
    *(unsorted(kind) for kind in ("sum", "prod", "mean")),
    unsorted("sqrt_n", DTYPES[:2]),
    *(in_order(kind) for kind in ("sum", "prod", "mean", "max", "min")),
    # An empty segment holds the dtype's limit, which would swamp any numerical gradient.
    *(
        Row(
            f"unsorted_segment_{kind}",
            lambda tf, x, ids, kind=kind: getattr(tf.math, f"unsorted_segment_{kind}")(x, ids, 2),
            (draw(5, 2), UNSORTED // 2),
            DTYPES,
        )
        for kind in ("max", "min")
    ),
    Row(
        "matrix_of_ids",
        lambda tf, x, ids: tf.unsorted_segment_sum(x, ids, 5),
        (draw(2, 3, 2), COUNTED),
    ),
    Row("no_rows", lambda tf, x: tf.unsorted_segment_sum(x, np.int32([]), 2), (draw(0, 3),)),
    query("bincount", bincounts, COUNTED, native=False),
    Row("bincount_weights", lambda tf, x, w: tf.bincount(x, w, 5, 5), (COUNTED, draw(2, 3))),
]
