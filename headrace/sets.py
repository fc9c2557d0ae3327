"""`tf.sets`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.sparse.sets import (
    difference as difference,
    intersection as intersection,
    size as size,
    union as union,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
