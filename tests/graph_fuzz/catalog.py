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
WIDENING = (
    "reduce_logsumexp math.reduce_variance math.reduce_std nn.l2_normalize "
    "math.unsorted_segment_mean"
).split()
"""Our functions that take float16 through float32. TensorFlow is made to do the same."""
COMPLEX_UNARY = (
    "negative square conj sign reciprocal sqrt rsqrt exp expm1 log log1p sin cos tan sinh cosh "
    "tanh asin acos atan asinh acosh atanh sigmoid reduce_sum reduce_mean reduce_prod"
)
COMPLEX_BINARY = "add subtract multiply truediv pow div_no_nan"
"""Without those whose gradients in TensorFlow disagree with finite differences."""
ROW_FAMILIES = (
    "activations clipping control convolution diagonals elementwise filling gathering joining "
    "losses matmul morphology normalization pooling rearranging recurrent reductions searching "
    "segments shaping slicing softmax space_to_batch updates"
).split()
"""Of the op table. These take part in graphs."""
LONE_FAMILIES = (
    "array_types images labelling linalg neural_types quantization quantized ragged signal sorting "
    "sparse sparse_types special"
).split()
"""These are tried a row at a time. The rest are not on real tensors, or have no one answer."""
ROWS_WITHOUT = {
    "usual": "^$",
    # A slope with two sides, and signs that hang on a zero.
    "tied": "rgb_to_hsv|^qr",
    # A cast out of range, bounds that cross, negative colours, and TensorFlow's CTC underflows.
    "stretched": "files|ClipByValue|rgb_to_hsv|^loss$|collapsed|unmerged|^padded$",
    # These also rank a NaN, make an integer of it, or refuse it.
    "extreme": "files|ClipByValue|suppression(_padded)?$|^qu?int|greedy|beam|threshold|sqrtm|expm"
    "|^lu$",
    # TensorFlow fails on these, leaves the result unwritten, or does not check a stated shape.
    "empty": "^Reverse|Accumulate|patches|suppression_padded|maxima|fft_|_3d|dct|stft|mfccs"
    "|lstsq_op",
}
"""By the way in which a lone row's inputs are varied, the rows that then have no one answer."""
VARIATIONS = list(ROWS_WITHOUT)
ROWS_LEFT_OUT = (
    # These draw anew at each run.
    "dropout",
    "seeded",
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
    "Apply|lstm|cast|max3d|weighted_logistic|average_norm|einsum_three|silu|swish|pool_dilated$"
)
"""At extremes these have no one answer, or differ on purpose."""
