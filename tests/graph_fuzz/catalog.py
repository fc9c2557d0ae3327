"""The functions that the fuzzer draws from, by their paths under `compat.v1`, and their dtypes."""

import re

from tests.op_table.row import FLOATS, INTEGERS

WIDE_FLOATS = ("float32", "float64")
INDICES = ("int32", "int64")
SIGNED = (*FLOATS, *INDICES, "int8", "int16")
NUMBERS = (*FLOATS, *INTEGERS)
BOOLS = ("bool",)
REALS = (*NUMBERS, *BOOLS)


def _by_dtype(*groups):
    return {
        dtype: [name for dtypes, names in groups if dtype in dtypes for name in names.split()]
        for dtype in REALS
    }


UNARY = _by_dtype(
    (REALS, "identity stop_gradient zeros_like ones_like"),
    (NUMBERS, "square nn.relu nn.relu6"),
    (SIGNED, "negative abs sign round"),
    (INTEGERS, "bitwise.invert"),
    (BOOLS, "logical_not"),
    (
        FLOATS,
        "exp expm1 log log1p sqrt rsqrt reciprocal sin cos tan asin acos atan sinh cosh tanh asinh "
        "acosh atanh erf erfc sigmoid log_sigmoid floor ceil rint is_nan is_inf is_finite nn.elu "
        "nn.selu nn.softplus nn.softsign nn.leaky_relu nn.silu math.reciprocal_no_nan nn.l2_loss",
    ),
    (WIDE_FLOATS, "lgamma digamma math.bessel_i0e math.erfinv"),
)
BINARY = _by_dtype(
    (REALS, "equal not_equal"),
    (NUMBERS, "add subtract multiply maximum minimum " * 2),
    (NUMBERS, "less less_equal greater greater_equal floordiv floormod truediv truncatediv"),
    ((*WIDE_FLOATS, *INDICES), "truncatemod"),
    (SIGNED, "pow"),
    ((*FLOATS, *INDICES), "squared_difference"),
    (FLOATS, "atan2 div_no_nan math.multiply_no_nan math.xdivy math.xlogy math.xlog1py"),
    (INTEGERS, "bitwise.bitwise_and bitwise.bitwise_or bitwise.bitwise_xor"),
    (INTEGERS, "bitwise.left_shift bitwise.right_shift"),
    (BOOLS, "logical_and logical_or logical_xor"),
)
REDUCTIONS = _by_dtype(
    (REALS, "count_nonzero"),
    (NUMBERS, "reduce_sum reduce_sum reduce_mean reduce_prod reduce_max reduce_min"),
    (FLOATS, "reduce_logsumexp math.reduce_variance math.reduce_std math.reduce_euclidean_norm"),
    (BOOLS, "reduce_any reduce_all"),
)
ALONG_AN_AXIS = _by_dtype(
    (REALS, "argmax argmin"),
    (NUMBERS, "cumsum cumprod"),
    ((*FLOATS, *INDICES), "sort argsort"),
    (FLOATS, "nn.softmax nn.log_softmax nn.l2_normalize"),
)
ROW_FAMILIES = (
    "activations clipping control convolution diagonals elementwise filling gathering joining "
    "losses matmul morphology normalization pooling rearranging recurrent reductions searching "
    "segments shaping slicing softmax space_to_batch updates"
).split()
"""Of the op table. The rest are not on real tensors, or have no one answer."""
ROWS_LEFT_OUT = (
    "dropout",  # It draws anew at each run.
    # TensorFlow fails on the gradients of these.
    "int16_indices",
    "gather_nd_whole",
    "strays_ignored",
    # These differ on purpose.
    "block_lstm_v2",
    "moments",
)
"""By how their names start."""
ROWS_WITHOUT_EXTREMES = re.compile(
    "Apply|lstm|cast|max3d|weighted_logistic|average_norm|einsum_three|silu|swish"
)
"""At extremes these have no one answer, or differ on purpose."""
