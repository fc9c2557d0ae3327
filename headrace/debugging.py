"""`tf.debugging`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.checks import (
    assert_equal as assert_equal,
    assert_greater as assert_greater,
    assert_greater_equal as assert_greater_equal,
    assert_integer as assert_integer,
    assert_less as assert_less,
    assert_less_equal as assert_less_equal,
    assert_near as assert_near,
    assert_negative as assert_negative,
    assert_non_negative as assert_non_negative,
    assert_non_positive as assert_non_positive,
    assert_none_equal as assert_none_equal,
    assert_positive as assert_positive,
    assert_proper_iterable as assert_proper_iterable,
    assert_rank as assert_rank,
    assert_rank_at_least as assert_rank_at_least,
    assert_rank_in as assert_rank_in,
    assert_same_float_dtype as assert_same_float_dtype,
    assert_scalar as assert_scalar,
    assert_shapes as assert_shapes,
    assert_type as assert_type,
)
from headrace._src.ops.assertions import (
    assert_all_finite as assert_all_finite,
    check_numerics as check_numerics,
    require as Assert,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    disable_check_numerics="frontend.diagnostics",
    enable_check_numerics="frontend.diagnostics",
    disable_traceback_filtering="frontend.diagnostics",
    enable_traceback_filtering="frontend.diagnostics",
    is_traceback_filtering_enabled="frontend.diagnostics",
    is_numeric_tensor="ops.arrays.numerics",
)
