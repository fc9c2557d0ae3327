import numpy as np

from tests.op_table.row import FLOATS, Row, draw


def row(name, function, shape, *args, dtypes=("float64",), static=""):
    """A row for the v2 function of that name."""

    def build(tf, x):
        return getattr(tf.compat.v2.nn, function)(x, *args)

    return Row(name, build, (draw(*shape),), dtypes, needs_static=static)


def v1_spellings(tf, x):
    return [
        tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME"),
        tf.nn.avg_pool(x, 3, 2, "SAME"),
        tf.nn.pool(x, [2, 3], "MAX", "VALID", strides=[2, 1]),
    ]


def with_argmax(tf, x):
    return [
        *tf.nn.max_pool_with_argmax(x, [1, 3, 2, 1], [1, 2, 2, 1], "SAME"),
        *tf.compat.v2.nn.max_pool_with_argmax(x, 2, 2, "VALID", include_batch_in_index=True),
    ]


def tied_gradient(tf, x):
    return tf.gradients(tf.nn.max_pool2d(x, 3, 2, "SAME"), x)


def fractional(kind):
    def build(tf, x):
        name = f"fractional_{kind}_pool"
        y, *bounds = getattr(tf.nn, name)(x, [1, 1.7, 1.44, 1], False, True, True, 3, 4)
        z, *more = getattr(tf.compat.v2.nn, name)(x, [1, 2.5, 1.3, 1], pseudo_random=True, seed=5)
        # TensorFlow's static shapes for the bounds are one short.
        return [y, z, *map(tf.reduce_sum, bounds + more)]

    return Row(f"fractional_{kind}", build, (draw(2, 12, 8, 2),), ("float64", "int32"), 1, False)


ROWS = [
    row("max", "max_pool2d", (2, 6, 7, 3), 2, 2, "VALID", dtypes=("float32", "float64", "int32")),
    row("max_overlapping", "max_pool2d", (2, 7, 6, 2), 3, 2, "SAME"),
    row("max_sliding", "max_pool2d", (1, 5, 6, 2), [3, 2], 1, "SAME"),
    row("max_gaps", "max_pool2d", (1, 8, 7, 2), [2, 1], 3, "VALID"),
    row("max_explicit", "max_pool2d", (1, 5, 4, 2), 3, 2, [[0, 0], [2, 1], [0, 2], [0, 0]]),
    row("max_empty", "max_pool2d", (0, 4, 4, 2), 2, 2, "SAME"),
    row("max1d", "max_pool", (2, 9, 3), 3, 2, "SAME", static="rank"),
    row("max3d", "max_pool3d", (1, 4, 5, 3, 2), [2, 3, 2], 2, "SAME", dtypes=("float32",)),
    Row(
        "max_ties",
        tied_gradient,
        (np.arange(30, dtype="f").reshape(1, 5, 6, 1) % 2,),
        ("float32",),
        0,
    ),
    row("avg", "avg_pool2d", (2, 6, 7, 3), 2, 2, "VALID", dtypes=FLOATS),
    row("avg_overlapping", "avg_pool2d", (2, 7, 6, 2), [3, 4], [2, 1], "SAME"),
    row("avg_gaps", "avg_pool2d", (1, 8, 7, 2), 2, 3, "SAME"),
    row("avg1d", "avg_pool1d", (2, 9, 3), 4, 2, "SAME"),
    row(
        "avg3d",
        "avg_pool",
        (1, 4, 5, 3, 2),
        [2, 3, 2],
        2,
        "SAME",
        dtypes=("float32",),
        static="rank",
    ),
    row("pool", "pool", (2, 7, 3), [3], "AVG", [2], "SAME"),
    row(
        "pool_dilated",
        "pool",
        (1, 7, 6, 2),
        [3, 2],
        "MAX",
        None,
        "VALID",
        None,
        [2, 3],
        static="shape",
    ),
    row(
        "pool_dilated_avg", "pool", (2, 8, 2), [3], "AVG", None, "VALID", None, [2], static="shape"
    ),
    row("max_channels", "max_pool2d", (2, 2, 3, 4), [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
    fractional("max"),
    fractional("avg"),
    Row("v1", v1_spellings, (draw(2, 5, 6, 2),)),
    Row("with_argmax", with_argmax, (draw(2, 5, 4, 3),), ("float32",), 1),
]
