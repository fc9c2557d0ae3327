"""`tf.compat.v1.debugging`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.checks import (
    assert_equal_v1 as assert_equal,
    assert_greater_equal_v1 as assert_greater_equal,
    assert_greater_v1 as assert_greater,
    assert_integer as assert_integer,
    assert_less_equal_v1 as assert_less_equal,
    assert_less_v1 as assert_less,
    assert_near_v1 as assert_near,
    assert_negative_v1 as assert_negative,
    assert_non_negative_v1 as assert_non_negative,
    assert_non_positive_v1 as assert_non_positive,
    assert_none_equal_v1 as assert_none_equal,
    assert_positive_v1 as assert_positive,
    assert_proper_iterable as assert_proper_iterable,
    assert_rank_at_least_v1 as assert_rank_at_least,
    assert_rank_in_v1 as assert_rank_in,
    assert_rank_v1 as assert_rank,
    assert_same_float_dtype as assert_same_float_dtype,
    assert_scalar_v1 as assert_scalar,
    assert_shapes as assert_shapes,
    assert_type as assert_type,
)
from headrace._src.ops.assertions import (
    assert_all_finite_v1 as assert_all_finite,
    check_numerics as check_numerics,
    require as Assert,
)
from headrace._src.ops.unary import is_finite as is_finite, is_inf as is_inf, is_nan as is_nan

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    disable_check_numerics="frontend.diagnostics",
    enable_check_numerics="frontend.diagnostics",
    is_non_decreasing="ops.arrays.numerics",
    is_numeric_tensor="ops.arrays.numerics",
    is_strictly_increasing="ops.arrays.numerics",
)
