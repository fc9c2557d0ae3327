import numpy as np

from tests.op_table.row import COMPLEX, FLOATS, Row, draw

REAL = ("float32", "float64")
ZEROS = np.array([[1, 1, 1, 1, 1], [1, 0, 1, 1, 1], [0, 1, 1, 0, 1], [0, 0, 1, 0, 1]])
TIES = np.float32([[1, 3, 3, 1], [-np.inf] * 4, [np.inf, 2, 2, np.inf]])


def over_axes(name, choices=(None, 0, -1, (0, 2), ())):
    """Builds one reduction over each choice of axes, and once with `keepdims`."""

    def build(tf, x):
        reduce = getattr(tf.math, name)
        return [*(reduce(x, axis) for axis in choices), reduce(x, 1, keepdims=True)]

    return build


def several(names):
    return lambda tf, *xs: [getattr(tf.math, name)(*xs) for name in names.split()]


def positions(tf, x):
    return [tf.argmax(x), tf.argmax(x, -1, output_type=tf.int32), tf.argmin(x), tf.argmin(x, 1)]


def scans(name):
    def build(tf, x):
        scan = getattr(tf, name)
        return [scan(x), scan(x, 1, True), scan(x, -1, reverse=True), scan(x, 0, True, True)]

    return build


def vector_norms(tf, x):
    return [tf.norm(x), tf.norm(x, 1, 0), tf.norm(x, 3, -1, keepdims=True), tf.norm(x, np.inf, 1)]


def matrix_norms(tf, x):
    return [tf.norm(x, "fro", (0, 1)), tf.norm(x, 1, (-1, 0)), tf.norm(x, np.inf, (1, 2), True)]


CUBE = (draw(3, 4, 5),)
ROWS = [
    Row("sum", over_axes("reduce_sum"), CUBE, (*FLOATS, "int32", "uint8", *COMPLEX)),
    Row("mean", over_axes("reduce_mean"), CUBE, (*REAL, "float16", "int32", "int8", "complex128")),
    Row("max", over_axes("reduce_max"), CUBE, (*REAL, "int32", "uint8")),
    Row("min", over_axes("reduce_min", (None, 2)), CUBE, ("float64", "int64")),
    Row("prod", over_axes("reduce_prod", [(2, 0)]), (draw(3, 2, 2),), (*REAL, "int32", *COMPLEX)),
    Row("prod_zeros", lambda tf, x: tf.reduce_prod(x * ZEROS, 1), (draw(4, 5),), ("float64",)),
    Row("any", over_axes("reduce_any"), CUBE, ("bool",)),
    Row("all", over_axes("reduce_all"), CUBE, ("bool",)),
    Row("logsumexp", over_axes("reduce_logsumexp", [None]), (draw(3, 4, low=-90, high=200),)),
    Row(
        "spread",
        several("reduce_variance reduce_std"),
        (draw(3, 4), np.int32(1)),
        (*REAL, "complex128"),
    ),
    Row("euclidean_norm", over_axes("reduce_euclidean_norm", [None]), CUBE, (*REAL, "int32")),
    Row("count_nonzero", over_axes("count_nonzero", [None]), CUBE, ("int32", "bool")),
    Row(
        "long_sum", several("reduce_sum reduce_mean"), (draw(1001, 3), np.int32(0)), ("float32",), 1
    ),
    Row(
        "fed_axes",
        several("reduce_sum reduce_mean reduce_max"),
        (*CUBE, np.int32([-1, 1])),
        ("float64",),
    ),
    Row("scalar", several("reduce_sum reduce_prod reduce_max"), (draw(),), ("float64",)),
    Row(
        "empty",
        several("reduce_sum reduce_mean reduce_prod reduce_max reduce_min"),
        (draw(0, 3), 0),
        ("float32", "int32"),
        gradient_order=0,
    ),
    Row("positions", positions, (draw(5, 19),), ("float32", "float16", "int32", "bool"), 0),
    Row("tied_positions", positions, (TIES,), ("float32",), 0),
    Row("cumsum", scans("cumsum"), (draw(3, 4),), (*REAL, "int8"), native=False),
    Row("cumprod", scans("cumprod"), (draw(3, 4),), (*REAL, "int32"), native=False),
    Row("vector_norms", vector_norms, (draw(3, 4),)),
    Row("matrix_norms", matrix_norms, CUBE, ("float64",)),
]
