import numpy as np

from tests.op_table.row import Row, draw
from tests.op_table.shaping import MOVED, WORDS, query

INDICES = np.int32([[2, 0], [2, 1]])
POINTS = np.int32([[0, 2], [1, 0], [0, 2]])
STRAYS = np.int32([[0, 3], [1, 0], [-1, 2]])


def gather(name, params, indices, **options):
    return Row(name, lambda tf, x, i: tf.gather(x, i, **options), (params, indices))


def tensor_scatter(kind, indices):
    return Row(
        f"tensor_scatter_nd_{kind}",
        lambda tf, *inputs: getattr(tf, f"tensor_scatter_nd_{kind}")(*inputs),
        (draw(2, 3, 2), indices, draw(len(indices), 2)),
        ("float32", "float64", "int32"),
    )


ROWS = [
    Row("gather", lambda tf, x, i: tf.gather(x, i), (draw(3, 2), INDICES), MOVED),
    gather("gather_scalar", draw(3), np.int64(2)),
    gather("gather_none", draw(3, 2), np.int32([])),
    gather("gather_axis", draw(2, 3, 2), INDICES, axis=1),
    gather("gather_last", draw(2, 3), INDICES[0], axis=-1),
    gather("gather_batch", draw(2, 3, 2), INDICES, batch_dims=1),
    gather("gather_batch_axis", draw(2, 4, 3, 2), INDICES[..., None], batch_dims=1, axis=2),
    Row("gather_nd", lambda tf, x, i: tf.gather_nd(x, i), (draw(2, 3, 2), POINTS), MOVED),
    Row("gather_nd_rows", lambda tf, x, i: tf.gather_nd(x, i), (draw(2, 3), POINTS[:, :1])),
    query("gather_nd_whole", lambda tf, x, i: tf.gather_nd(x, i), draw(2), POINTS[:, :0]),
    Row(
        "gather_nd_batch",
        lambda tf, x, i: tf.gather_nd(x, i, batch_dims=1),
        (draw(3, 2, 3), POINTS),
        needs_static="rank",
    ),
    query(
        "strays_ignored",
        lambda tf, x, i: [
            tf.gather_nd(x, i, bad_indices_policy="IGNORE"),
            tf.scatter_nd(i, x[0], [2, 3], bad_indices_policy="IGNORE"),
        ],
        draw(2, 3),
        STRAYS,
    ),
    Row("scatter_nd", lambda tf, i, x: tf.scatter_nd(i, x, [2, 3, 2]), (POINTS, draw(3, 2))),
    tensor_scatter("update", POINTS[:2]),
    *(tensor_scatter(kind, POINTS) for kind in ("add", "sub", "min", "max")),
    query("invert_permutation", lambda tf, x: tf.invert_permutation(x), np.int32([2, 0, 3, 1])),
    Row(
        "dynamic_partition",
        lambda tf, x, parts: tf.dynamic_partition(x, parts, 4),
        (draw(2, 2, 3), INDICES),
        native=False,
    ),
    Row(
        "dynamic_stitch",
        lambda tf, i, x, y: tf.dynamic_stitch([i, 1], [x, y]),
        (np.int32([3, 0, 2]), draw(3, 2), draw(2)),
        native=False,
    ),
    Row(
        "unique",
        lambda tf, x: [*tf.unique(x), *tf.unique_with_counts(x, tf.int64)],
        (draw(12, low=0, high=1),),
        ("int32", "float32"),
        gradient_order=0,
        native=False,
    ),
    query(
        "strings",
        lambda tf, x: [
            tf.gather(x[1], 0),
            tf.gather_nd(x, POINTS),
            tf.tensor_scatter_nd_update(x, [[0, 1]], ["z"]),
            *tf.unique(tf.gather(x[0], [1, 2, 1])),
            *tf.dynamic_partition(x, [1, 0], 2),
        ],
        WORDS,
    ),
    Row(
        "int16_indices",
        lambda tf, x, at: [tf.gather(x, at), tf.gather_nd(x, at)],
        (draw(3, 2), np.int16([[2, 1], [0, 0]])),
        gradient_order=0,
    ),
    Row(
        "confusion_matrix",
        lambda tf, w, a, b: tf.confusion_matrix(a, b, 4, w.dtype, weights=w),
        (draw(4), np.int64([0, 2, 2, 1]), np.int32([1, 2, 2, 0])),
    ),
    Row(
        "confusion_counts",
        lambda tf, a, b: tf.confusion_matrix(a, b),
        (np.int64([0, 2, 2, 1]), np.int32([1, 2, 2, 0])),
        ("int32",),
        0,
        native=False,
    ),
]
