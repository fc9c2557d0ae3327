import numpy as np

from tests.op_table.row import COMPLEX, FLOATS, INTEGERS, Row, draw, positive

REAL = ("float32", "float64")
INEXACT = (*REAL, *COMPLEX)
SIGNED = ("int32", "int8", "int64")
ORDERS = np.array([[0.0], [1.0], [4.0]])
MASK = np.array([[True, False, True], [False, False, True]])
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 1.5, 2.5, -0.5, -1.5], np.float32)


def each(names, module="math"):
    """Builds several functions of the same inputs, so that one compilation tests them all."""
    return lambda tf, *xs: [getattr(getattr(tf, module), name)(*xs) for name in names.split()]


def away_from_zero(function):
    """Builds `function` with a second input that has both signs, but is never 0."""

    def build(tf, x, y):
        return function(tf, x, y * np.array([1, -1, 1]))

    return build


def quotients(tf, x, y):
    return [x // y, x % y, tf.div(x, y), tf.truncatediv(x, y)]


UNARY = [
    Row("signs", each("negative abs sign square"), (draw(3, 7),), (*FLOATS, *SIGNED, *COMPLEX)),
    Row("roots", each("sqrt rsqrt reciprocal reciprocal_no_nan"), (positive(3, 7),), INEXACT, 3),
    Row("exponentials", each("exp expm1 sinh cosh"), (draw(3, 7),), INEXACT),
    Row("logarithms", each("log log1p"), (positive(3, 7),), INEXACT),
    Row("circular", each("sin cos tan"), (draw(3, 7, low=-1.2, high=1.2),), INEXACT),
    Row("arcs", each("asin acos atanh"), (draw(19, low=-0.9, high=0.9),), INEXACT),
    Row("unbounded_arcs", each("atan asinh acosh"), (draw(19, low=1.1, high=4),), INEXACT),
    Row("squashing", each("tanh sigmoid"), (draw(3, 7),), (*FLOATS, *COMPLEX), 3),
    Row("softplus", each("softplus log_sigmoid"), (draw(3, 7, low=-9, high=9),), REAL, 3),
    Row("erf", each("erf erfc"), (draw(3, 7),)),
    Row("rounding", each("floor ceil rint round"), (draw(3, 7),), REAL, 0),
    Row("special", each("is_nan is_inf is_finite round sign abs"), (SPECIAL,), ("float32",), 0),
    Row("lgamma", each("lgamma"), (positive(9),), gradient_order=0),
    Row("gamma", each("lgamma digamma"), (positive(9),), native=False),
    Row("polygamma", each("polygamma"), (ORDERS, positive(5)), ("float64",), native=False),
    Row("check_numerics", lambda tf, x: tf.check_numerics(x, "x"), (draw(5),)),
    Row("empty", each("exp abs"), (draw(0, 3),), ("float32",)),
]

BINARY = [
    Row(
        "arithmetic",
        each("add subtract multiply"),
        (draw(4, 1, 3), draw(5, 1)),
        (*FLOATS, "int32", "int64", "int8", "uint16", *COMPLEX),
    ),
    Row("bias", lambda tf, x, b: (x + b) * b, (draw(5, 19), draw(19))),
    Row("scalar", lambda tf, x, s: s - x * s, (draw(5, 3), draw())),
    Row("same_operand", lambda tf, x: x * x + x, (draw(5, 3),), ("float64",)),
    Row("empty_broadcast", lambda tf, x, y: x * y, (draw(0, 3), draw(1, 3)), ("float32",)),
    Row("python_operands", lambda tf, x: [2 * x, 1 - x, 3 / x, 2**x, x**3], (positive(7),)),
    Row("scalar_mul", lambda tf, x: tf.scalar_mul(1.5, x), (draw(7),), ("float32",)),
    Row("add_n", lambda tf, x, y: tf.add_n([x, y, x]), (draw(3, 2),) * 2, ("float64", "int32")),
    Row("divide", each("divide"), (draw(4, 3), positive(3)), (*INEXACT, "int32", "uint8")),
    Row("quotients", away_from_zero(quotients), (draw(9, 3), positive(3)), (*REAL, *SIGNED), 0),
    Row("unsigned_quotients", quotients, (draw(9, 3), positive(3)), ("uint8", "uint64")),
    Row("floormod", away_from_zero(each("floormod")), (draw(4, 3), positive(3)), ("float64",)),
    Row(
        "truncatemod",
        away_from_zero(lambda tf, x, y: tf.truncatemod(x, y)),
        (draw(9, 3), positive(3)),
        ("float32", "int32"),
        gradient_order=0,
    ),
    Row("pow", each("pow"), (positive(4, 3), draw(3)), INEXACT),
    Row("integer_pow", each("pow"), (draw(4, 3), draw(3, low=0, high=1)), ("int32", "int8")),
    Row("extremes", each("maximum minimum"), (draw(4, 3), draw(4, 1)), (*REAL, "int32", "uint8")),
    Row("extreme_nans", each("maximum minimum"), (SPECIAL, SPECIAL[::-1]), ("float32",), 0),
    Row(
        "squared_difference",
        lambda tf, x, y: tf.real(tf.squared_difference(x, y)),
        (draw(4, 3), draw(3)),
        (*INEXACT, "int32"),
    ),
    Row("atan2", each("atan2"), (draw(4, 3), draw(3))),
    Row("no_nan", each("divide_no_nan multiply_no_nan"), (draw(4, 3), positive(3))),
    Row("xlogy", each("xlogy xlog1py xdivy"), (draw(4, 3), positive(3))),
    Row(
        "guarded_zeros",
        each("divide_no_nan multiply_no_nan xlogy xlog1py xdivy"),
        (np.float32([0, 0, 0, 2, np.inf, np.nan]), np.float32([0, -1, 3, 0, 0, 0])),
        ("float32",),
        gradient_order=0,
    ),
]

LOGIC = [
    Row(
        "comparisons",
        each("equal not_equal less less_equal greater greater_equal"),
        (draw(9, 1), draw(7)),
        ("float32", "bfloat16", "int8", "uint32", "int64"),
        gradient_order=0,
    ),
    Row("logical", lambda tf, x, y: [x & y, x | y, x ^ y, ~x], (draw(9, 1), draw(7)), ("bool",)),
    Row("bitwise", lambda tf, x, y: [x & y, x | y, x ^ y, ~x], (draw(9, 1), draw(7)), INTEGERS[:5]),
    Row(
        "shifts",
        each("left_shift right_shift", "bitwise"),
        (draw(9, 1), draw(17, low=-1, high=12)),
        ("int32", "int8", "uint8", "uint64"),
    ),
    Row("select", lambda tf, *xs: tf.where(*xs), (MASK, draw(2, 3), draw(2, 3))),
    Row("select_rows", lambda tf, *xs: tf.where(*xs), (MASK[0], draw(3, 3), draw(3, 3))),
    Row("select_whole", lambda tf, *xs: tf.where(*xs), (True, draw(3), draw(3)), ("float64",)),
    Row(
        "select_v2",
        lambda tf, *xs: tf.where_v2(*xs),
        (MASK, draw(4, 1, 1), draw(3)),
        (*REAL, "float16", "int32", "bool"),
    ),
    Row("where", lambda tf, x: tf.where(x), (draw(4, 5),), ("bool", "int32"), native=False),
]


def casts(tf, x):
    return [tf.cast(x, dtype) for dtype in (*FLOATS, *INTEGERS, "bool")]


def saturated(tf, x):
    return [tf.saturate_cast(x, dtype) for dtype in ("int8", "uint8", "int16", "uint32", "float16")]


CASTS = [
    Row("cast", casts, (draw(19, low=0, high=30),), (*FLOATS, "int32", "uint8", "bool"), 0),
    Row("cast_wraps", casts, (np.int64([-1, 300, -70000, 2**40 + 5]),), ("int64",), 0),
    Row("cast_gradient", lambda tf, x: tf.to_float(x) * tf.to_float(x), (draw(5),), ("float64",)),
    Row("cast_complex", lambda tf, x: tf.to_double(tf.to_complex128(x) ** 2), (draw(5),), COMPLEX),
    Row("saturate_cast", saturated, (draw(19, low=-9e4, high=9e4),), ("float32",), 0),
    Row("bitcast", lambda tf, x: tf.bitcast(x, tf.int32), (draw(5),), ("float32", "uint32"), 0),
    Row(
        "bitcast_resizes",
        lambda tf, x: [tf.bitcast(x, tf.uint8), tf.bitcast(x, tf.int64)],
        (draw(3, 2),),
        ("int32",),
        native=False,
    ),
    Row("complex", lambda tf, x, y: tf.complex(x, y), (draw(3, 1), draw(4)), native=False),
    Row("parts", each("real imag angle conj"), (draw(7),), ("float32", *COMPLEX)),
]

ROWS = UNARY + BINARY + LOGIC + CASTS
