from tests.op_table.row import FLOATS, Row, draw

EXPLICIT = [[0, 0], [4, 0], [1, 2], [0, 0]]


def row(name, function, x, filters, *args, dtypes=("float32",), static="", **kwargs):
    """A row for the v2 function of that name."""

    def build(tf, x, filters):
        return getattr(tf.compat.v2.nn, function)(x, filters, *args, **kwargs)

    return Row(name, build, (draw(*x), draw(*filters)), dtypes, needs_static=static)


def v1_spellings(tf, x, filters):
    y = tf.nn.conv2d(x, filters, [1, 2, 1, 1], "SAME")
    return [
        tf.nn.convolution(x, filters, "VALID", dilation_rate=[2, 1]),
        tf.nn.conv1d(x[0], filters[0], 2, "SAME"),
        tf.nn.depthwise_conv2d(x, filters, [1, 1, 1, 1], "VALID"),
        tf.nn.conv2d_transpose(y, filters, tf.shape(x), [1, 2, 1, 1]),
        tf.nn.conv2d_backprop_input(tf.shape(x), filters, y, [1, 2, 1, 1], "SAME"),
        tf.nn.conv2d_backprop_filter(x, tf.shape(filters), y, [1, 2, 1, 1], "SAME"),
    ]


def backprops(tf, x, filters):
    layout = [1, 2, 2, 1], "SAME"
    y = tf.nn.depthwise_conv2d_native(x, filters, *layout)
    return [
        tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), filters, y, *layout),
        tf.nn.depthwise_conv2d_backprop_filter(x, tf.shape(filters), y, *layout),
        tf.nn.conv3d_backprop_filter(x[None], [1, 3, 3, 2, 4], y[None], [1, 1, 2, 2, 1], "SAME"),
    ]


def separable(tf, *inputs):
    return tf.nn.separable_conv2d(*inputs, [1, 2, 2, 1], "SAME")


ROWS = [
    row("same", "conv2d", (2, 5, 6, 3), (3, 2, 3, 4), 1, "SAME", dtypes=FLOATS),
    row("valid", "conv2d", (2, 5, 6, 3), (3, 2, 3, 4), 1, "VALID"),
    row("strided_same", "conv2d", (2, 7, 8, 2), (3, 5, 2, 3), 2, "SAME"),
    row("strided_valid", "conv2d", (1, 9, 8, 2), (2, 3, 2, 3), [3, 1], "VALID"),
    row("pointwise_strided", "conv2d", (2, 6, 5, 3), (1, 1, 3, 2), 2, "SAME"),
    row("explicit", "conv2d", (1, 4, 5, 2), (3, 3, 2, 2), [1, 1, 2, 1], EXPLICIT),
    row("dilated", "atrous_conv2d", (1, 7, 6, 2), (3, 2, 2, 3), 2, "SAME", static="rank"),
    row("nchw", "conv2d", (2, 3, 5, 6), (3, 2, 3, 4), [2, 1], "SAME", "NCHW"),
    row("batch_axes", "conv2d", (2, 2, 4, 3, 2), (2, 2, 2, 3), 1, "SAME", static="rank"),
    row("empty_batch", "conv2d", (0, 4, 4, 2), (3, 3, 2, 3), 1, "SAME"),
    row("depthwise", "depthwise_conv2d", (2, 5, 4, 3), (3, 2, 3, 2), [1, 1, 1, 1], "SAME"),
    row("depthwise_strided", "depthwise_conv2d", (2, 7, 6, 3), (3, 4, 3, 2), [1, 2, 2, 1], "SAME"),
    row("depthwise_explicit", "depthwise_conv2d", (1, 4, 5, 2), (3, 3, 2, 1), [1] * 4, EXPLICIT),
    row(
        "depthwise_dilated",
        "depthwise_conv2d",
        (1, 7, 6, 2),
        (3, 2, 2, 2),
        [1] * 4,
        "SAME",
        dilations=[2, 3],
        static="rank",
    ),
    Row("backprops", backprops, (draw(1, 4, 4, 2), draw(2, 2, 2, 2)), ("float32",), 1),
    row(
        "conv3d_dilated",
        "convolution",
        (1, 4, 5, 3, 2),
        (2, 2, 2, 2, 1),
        dilations=[2, 3, 1],
        static="shape",
    ),
    row("conv1d", "conv1d", (2, 9, 3), (4, 3, 2), 2, "SAME"),
    row("conv3d", "conv3d", (1, 4, 5, 3, 2), (2, 3, 2, 2, 3), [1, 1, 2, 1, 1], "SAME"),
    row("convolution", "convolution", (2, 9, 3), (3, 3, 2), dilations=[2], static="rank"),
    row("transpose", "conv2d_transpose", (2, 3, 4, 2), (3, 3, 3, 2), [2, 6, 7, 3], 2),
    row("transpose1d", "conv1d_transpose", (2, 3, 2), (4, 3, 2), [2, 10, 3], 3, "VALID"),
    row("transpose3d", "conv_transpose", (1, 2, 2, 2, 2), (2, 3, 1, 1, 2), [1, 4, 3, 4, 1], 2),
    row(
        "transpose_dilated",
        "atrous_conv2d_transpose",
        (1, 4, 5, 2),
        (2, 3, 3, 2),
        [1, 4, 5, 3],
        2,
        "SAME",
        static="shape",
    ),
    Row("separable", separable, (draw(1, 5, 4, 2), draw(3, 3, 2, 2), draw(1, 1, 4, 3))),
    Row("v1", v1_spellings, (draw(1, 5, 4, 2), draw(2, 3, 2, 3)), needs_static="rank"),
]
