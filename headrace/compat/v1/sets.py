"""`tf.compat.v1.sets`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.sparse.sets import (
    difference as difference,
    difference as set_difference,
    intersection as intersection,
    intersection as set_intersection,
    size as set_size,
    size as size,
    union as set_union,
    union as union,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
