"""`tf.debugging`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.unary import check_numerics as check_numerics

__getattr__, __dir__ = _namespaces.hooks(__name__)
