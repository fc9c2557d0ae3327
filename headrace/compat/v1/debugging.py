"""`tf.compat.v1.debugging`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.unary import (
    assert_all_finite_v1 as assert_all_finite,
    check_numerics as check_numerics,
    is_finite as is_finite,
    is_inf as is_inf,
    is_nan as is_nan,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
