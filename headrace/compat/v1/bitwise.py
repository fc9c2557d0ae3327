"""`tf.compat.v1.bitwise`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.logic import (
    bitwise_and as bitwise_and,
    bitwise_or as bitwise_or,
    bitwise_xor as bitwise_xor,
    invert as invert,
    left_shift as left_shift,
    right_shift as right_shift,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
