"""Convolutions and poolings that TensorFlow's own graphs cannot run, or differentiate, on a CPU."""

from tests.op_table.convolution import row as convolution
from tests.op_table.pooling import row as pooling
from tests.op_table.row import Row, draw

FLOAT = {"dtypes": ("float32",)}
PADS = [[0, 0], [2, 1], [0, 1], [0, 0]]
PADS_FIRST = [[0, 0], [0, 0], [2, 1], [0, 1]]


def second_order(name, *args):
    def build(tf, x):
        return tf.gradients(tf.nn.max_pool2d(x, *args) ** 2, x)

    return Row(name, build, (draw(2, 4, 5, 4),), **FLOAT)


ROWS = [
    convolution("nchw", "conv2d", (2, 3, 5, 6), (3, 2, 3, 4), [2, 1], PADS_FIRST, "NCHW"),
    convolution("grouped", "conv2d", (1, 4, 5, 4), (3, 2, 2, 6), 1, "SAME", static="shape"),
    convolution("dilated", "conv2d", (1, 8, 7, 2), (3, 2, 2, 3), [2, 3], "SAME", dilations=2),
    convolution("dilated_pads", "conv2d", (1, 8, 7, 2), (3, 2, 2, 3), 1, PADS, dilations=[2, 3]),
    convolution(
        "depthwise", "depthwise_conv2d", (1, 2, 5, 6), (3, 2, 2, 2), [2, 1], "SAME", "NCHW"
    ),
    convolution("volume", "conv3d", (1, 2, 4, 5, 3), (2, 2, 1, 2, 1), 1, "SAME", "NCDHW", 2),
    convolution(
        "volume_pads",
        "conv3d",
        (1, 3, 3, 2, 4),
        (2, 2, 1, 2, 2),
        1,
        [*PADS, [0, 0]],
        static="shape",
    ),
    pooling("max_nchw", "max_pool2d", (1, 2, 5, 4), [3, 2], 2, PADS_FIRST, "NCHW", **FLOAT),
    pooling(
        "max_all_axes", "max_pool2d", (2, 4, 3, 5), [1, 2, 2, 3], [1, 2, 1, 2], "SAME", **FLOAT
    ),
    pooling(
        "avg_all_axes", "avg_pool2d", (2, 4, 3, 5), [1, 3, 2, 3], [1, 2, 1, 2], "SAME", **FLOAT
    ),
    pooling("avg_ncdhw", "avg_pool3d", (1, 2, 3, 4, 3), 2, [1, 2, 1], "SAME", "NCDHW", **FLOAT),
    second_order("second_order", 3, 2, "SAME"),
    second_order("second_order_pads", 3, 2, PADS),
    second_order("second_order_nchw", 3, 2, "SAME", "NCHW"),
]
