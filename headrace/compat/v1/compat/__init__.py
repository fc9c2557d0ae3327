"""`tf.compat.v1.compat`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.core.tensor_shape import (
    dimension_at_index as dimension_at_index,
    dimension_value as dimension_value,
)
from headrace._src.core.text import (
    as_bytes as as_bytes,
    as_str_any as as_str_any,
    as_text as as_str,
    as_text as as_text,
    path_to_str as path_to_str,
)

__getattr__, __dir__ = _namespaces.hooks(__name__, "v1", "v2")
