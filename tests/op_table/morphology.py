import numpy as np

from tests.op_table.row import Row, draw

INPUTS = (draw(2, 6, 7, 2), draw(3, 2, 2))


def row(name, function, strides, rates, padding, dtypes=("float64",)):
    def build(tf, x, filters):
        return getattr(tf.nn, function)(x, filters, [1, *strides, 1], [1, *rates, 1], padding)

    return Row(name, build, INPUTS, dtypes, 1)


def tied_gradient(tf, x, filters):
    y = tf.compat.v2.nn.dilation2d(x, filters, [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1])
    return tf.gradients(y, [x, filters])


ROWS = [
    row("dilation", "dilation2d", (2, 1), (1, 3), "SAME", ("float64", "int32")),
    row("dilation_valid", "dilation2d", (1, 3), (2, 2), "VALID"),
    row("erosion", "erosion2d", (1, 1), (1, 1), "SAME"),
    Row("ties", tied_gradient, (np.ones((1, 4, 5, 1)), np.ones((2, 2, 1))), ("float64",), 0),
]
