"""`tf.debugging`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.unary import (
    assert_all_finite as assert_all_finite,
    check_numerics as check_numerics,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
