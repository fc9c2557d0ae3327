import numpy as np

from tests.op_table.row import Row, draw

LOWS, HIGHS = np.array([-1.3, 0.2, 0], "f"), np.array([0.9, 1.7, 0], "f")


def with_gradients(function):
    """The gradients are straight-through estimates, so they are compared as values."""

    def build(tf, *inputs):
        y = function(tf, *inputs)
        return [y, *(g for g in tf.gradients(y, inputs, y + 3) if g is not None)]

    return build


def row(name, function, *bounds, dtypes=("float32",)):
    return Row(name, with_gradients(function), (draw(4, 5, 3), *bounds), dtypes, 0)


def round_trip_v3(tf, x):
    return tf.raw_ops.QuantizeAndDequantizeV3(input=x, input_min=-1.0, input_max=1.5, num_bits=3)


ROWS = [
    row("args", lambda tf, x: tf.quantization.fake_quant_with_min_max_args(x, -1, 1.5, 4)),
    row(
        "vars",
        lambda tf, *xs: tf.quantization.fake_quant_with_min_max_vars(*xs, 3, narrow_range=True),
        LOWS[0],
        HIGHS[0],
    ),
    row(
        "per_channel",
        lambda tf, *xs: tf.quantization.fake_quant_with_min_max_vars_per_channel(*xs, 5),
        LOWS,
        HIGHS,
    ),
    row(
        "round_trip",
        lambda tf, x: tf.quantization.quantize_and_dequantize(x, 0, 0, num_bits=4),
        dtypes=("float32", "float64"),
    ),
    row("round_trip_v3", round_trip_v3),
    row(
        "round_trip_clipped",
        lambda tf, *xs: tf.quantization.quantize_and_dequantize_v2(*xs, False, 3, True, "HALF_UP"),
        LOWS[1],
        HIGHS[1],
    ),
    row(
        "round_trip_axis",
        lambda tf, *xs: tf.quantization.quantize_and_dequantize_v2(*xs, narrow_range=True, axis=2),
        LOWS,
        HIGHS,
    ),
]
