"""`tf.math`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.nn_losses import zero_fraction as zero_fraction
from headrace._src.library.normalization import l2_normalize as l2_normalize
from headrace._src.ops.activations import softsign as softsign
from headrace._src.ops.binary import (
    accumulate_n as accumulate_n,
    add as add,
    add_n as add_n,
    atan2 as atan2,
    divide as divide,
    divide_no_nan as divide_no_nan,
    floordiv as floordiv,
    floormod as floormod,
    floormod as mod,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    multiply_no_nan as multiply_no_nan,
    pow as pow,
    scalar_mul as scalar_mul,
    squared_difference as squared_difference,
    subtract as subtract,
    truediv as truediv,
    xdivy as xdivy,
    xlog1py as xlog1py,
    xlogy as xlogy,
)
from headrace._src.ops.bincounts import bincount as bincount
from headrace._src.ops.casts import angle as angle, conj as conj, imag as imag, real as real
from headrace._src.ops.gamma import digamma as digamma, lgamma as lgamma, polygamma as polygamma
from headrace._src.ops.logic import (
    equal as equal,
    greater as greater,
    greater_equal as greater_equal,
    less as less,
    less_equal as less_equal,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    logical_xor as logical_xor,
    not_equal as not_equal,
)
from headrace._src.ops.reductions import (
    argmax as argmax,
    argmin as argmin,
    count_nonzero as count_nonzero,
    reduce_all as reduce_all,
    reduce_any as reduce_any,
    reduce_euclidean_norm as reduce_euclidean_norm,
    reduce_logsumexp as reduce_logsumexp,
    reduce_max as reduce_max,
    reduce_mean as reduce_mean,
    reduce_min as reduce_min,
    reduce_prod as reduce_prod,
    reduce_std as reduce_std,
    reduce_sum as reduce_sum,
    reduce_variance as reduce_variance,
)
from headrace._src.ops.scans import cumprod as cumprod, cumsum as cumsum
from headrace._src.ops.scattering import invert_permutation as invert_permutation
from headrace._src.ops.scoring import confusion_matrix as confusion_matrix, in_top_k as in_top_k
from headrace._src.ops.segments import (
    segment_max as segment_max,
    segment_mean as segment_mean,
    segment_min as segment_min,
    segment_prod as segment_prod,
    segment_sum as segment_sum,
    unsorted_segment_max as unsorted_segment_max,
    unsorted_segment_mean as unsorted_segment_mean,
    unsorted_segment_min as unsorted_segment_min,
    unsorted_segment_prod as unsorted_segment_prod,
    unsorted_segment_sqrt_n as unsorted_segment_sqrt_n,
    unsorted_segment_sum as unsorted_segment_sum,
)
from headrace._src.ops.softmax import log_softmax as log_softmax, softmax as softmax
from headrace._src.ops.sorting import top_k as top_k
from headrace._src.ops.unary import (
    abs as abs,
    acos as acos,
    acosh as acosh,
    asin as asin,
    asinh as asinh,
    atan as atan,
    atanh as atanh,
    ceil as ceil,
    cos as cos,
    cosh as cosh,
    erf as erf,
    erfc as erfc,
    exp as exp,
    expm1 as expm1,
    floor as floor,
    is_finite as is_finite,
    is_inf as is_inf,
    is_nan as is_nan,
    log as log,
    log1p as log1p,
    log_sigmoid as log_sigmoid,
    negative as negative,
    reciprocal as reciprocal,
    reciprocal_no_nan as reciprocal_no_nan,
    rint as rint,
    round as round,
    rsqrt as rsqrt,
    sigmoid as sigmoid,
    sign as sign,
    sin as sin,
    sinh as sinh,
    softplus as softplus,
    sqrt as sqrt,
    square as square,
    tan as tan,
    tanh as tanh,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "special",
    bessel_i0="ops.special.bessel",
    bessel_i0e="ops.special.bessel",
    bessel_i1="ops.special.bessel",
    bessel_i1e="ops.special.bessel",
    betainc="ops.special.distributions",
    cumulative_logsumexp="ops.arrays.numerics",
    erfcinv="ops.special.distributions",
    erfinv="ops.special.distributions",
    igamma="ops.special.distributions",
    igammac="ops.special.distributions",
    is_non_decreasing="ops.arrays.numerics",
    is_strictly_increasing="ops.arrays.numerics",
    lbeta="ops.special.distributions",
    ndtri="ops.special.distributions",
    nextafter="ops.arrays.numerics",
    polyval="ops.arrays.numerics",
    zeta="ops.special.distributions",
)
