"""`tf.compat.v1.compat`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.core.tensor_shape import (
    dimension_at_index as dimension_at_index,
    dimension_value as dimension_value,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
