"""Ops on quantized integers. Each row gives the floats that its result stands for."""

import numpy as np

from tests.op_table.row import Row, draw

WINDOW = {"strides": [1, 2, 2, 1], "padding": "SAME"}


def row(name, build, *shapes):
    inputs = tuple(draw(*shape) for shape in shapes)
    return Row(name, build, inputs, ("float32",), 0)


def round_trip(dtype, mode, low=-1.3, high=1.7, **attrs):
    def build(tf, x):
        rounding = {"round_mode": "HALF_TO_EVEN"} if "narrow_range" in attrs else {}
        levels, least, most = tf.raw_ops.QuantizeV2(
            input=x, min_range=low, max_range=high, T=dtype, mode=mode, **attrs, **rounding
        )
        back = tf.raw_ops.Dequantize(
            input=levels, min_range=least, max_range=most, mode=mode, **attrs
        )
        return [back, least, most]

    return row("_".join([dtype, mode, *attrs]), build, (4, 3, 5))


def quantize(tf, x, low=-2.1, high=2.3):
    return tf.raw_ops.QuantizeV2(
        input=x, min_range=low, max_range=high, T="quint8", mode="MIN_FIRST"
    )


def call(tf, op_type, *inputs, **attrs):
    function = getattr(tf.raw_ops, op_type)
    return function(**dict(zip(INPUTS[op_type].split(), inputs, strict=True)), **attrs)


def real(tf, result):
    return [call(tf, "Dequantize", *result, mode="MIN_FIRST"), *result[1:]]


INPUTS = {
    "Dequantize": "input min_range max_range",
    "QuantizeDownAndShrinkRange": "input input_min input_max",
    "QuantizedAdd": "x y min_x max_x min_y max_y",
    "QuantizedAvgPool": "input min_input max_input",
    "QuantizedBiasAdd": "input bias min_input max_input min_bias max_bias",
    "QuantizedConcat": "concat_dim values input_mins input_maxes",
    "QuantizedConv2D": "input filter min_input max_input min_filter max_filter",
    "QuantizedMatMul": "a b min_a max_a min_b max_b",
    "QuantizedMaxPool": "input min_input max_input",
    "QuantizedMul": "x y min_x max_x min_y max_y",
    "QuantizedRelu": "features min_features max_features",
    "QuantizedRelu6": "features min_features max_features",
}


def one_input(op_type, **attrs):
    def build(tf, x):
        return real(tf, call(tf, op_type, *quantize(tf, x * 4, -7.0, 9.0), **attrs))

    return row(op_type, build, (2, 4, 5, 3))


def combined(tf, op_type, x, y, **attrs):
    x, y = quantize(tf, x), quantize(tf, y, -1.5, 2.0)
    return call(tf, op_type, x[0], y[0], *x[1:], *y[1:], **attrs)


def two_inputs(op_type, *shapes, **attrs):
    """A 32-bit level is dequantized in float32, which TensorFlow does coarsely. So it is cast."""

    def build(tf, x, y):
        levels, low, high = combined(tf, op_type, x, y, **attrs)
        return [tf.cast(tf.bitcast(levels, tf.int32), tf.float32) * (high / 2**31), low, high]

    return row(op_type, build, *shapes)


def shrunk(tf, x, y):
    product = combined(tf, "QuantizedMatMul", x, y)
    return real(tf, call(tf, "QuantizeDownAndShrinkRange", *product, out_type="quint8"))


def joined(tf, x, y):
    parts = zip(quantize(tf, x), quantize(tf, y, -1.5, 3.0), strict=True)
    return real(tf, call(tf, "QuantizedConcat", 1, *map(list, parts)))


def public_functions(tf, x):
    v1, window = tf.compat.v1, [1, 2, 2, 1]
    q = tf.quantization.quantize(x, LOWS, HIGHS, tf.qint8, "SCALED", axis=3)
    old = v1.quantize_v2(x, -2.1, 2.3, tf.quint8, "MIN_FIRST")
    pooled = v1.nn.quantized_max_pool(*old, window, window, "SAME")
    joined = tf.quantization.quantized_concat(0, *([part, part] for part in pooled))
    return [tf.quantization.dequantize(*q, "SCALED", axis=3), v1.dequantize(*joined)]


LOWS, HIGHS = np.array([-1, 0.2, -3], "f"), np.array([2, 1.5, -1], "f")
ROWS = [
    *(
        round_trip(dtype, mode)
        for dtype in ("quint8", "qint8", "qint16")
        for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")
    ),
    round_trip("qint8", "SCALED", LOWS, HIGHS, axis=1, narrow_range=True),
    round_trip("quint8", "MIN_COMBINED", LOWS, HIGHS, axis=1),
    one_input("QuantizedRelu"),
    one_input("QuantizedRelu6"),
    one_input("QuantizedMaxPool", ksize=[1, 2, 3, 1], **WINDOW),
    one_input("QuantizedAvgPool", ksize=[1, 2, 3, 1], **WINDOW),
    two_inputs("QuantizedMatMul", (3, 4), (5, 4), transpose_b=True),
    two_inputs("QuantizedConv2D", (1, 4, 5, 2), (2, 3, 2, 3), **WINDOW),
    two_inputs("QuantizedMul", (3, 4), (4,)),
    two_inputs("QuantizedAdd", (3, 4), (4,)),
    two_inputs("QuantizedBiasAdd", (3, 4), (4,), out_type="qint32"),
    row("public_functions", public_functions, (2, 4, 4, 3)),
    row("shrunk", shrunk, (3, 4), (4, 5)),
    row("joined", joined, (3, 4), (3, 2)),
]
