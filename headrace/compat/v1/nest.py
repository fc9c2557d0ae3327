"""`tf.compat.v1.nest`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.core.nest import (
    assert_same_structure as assert_same_structure,
    flatten as flatten,
    is_nested as is_nested,
    map_structure as map_structure,
    pack_sequence_as as pack_sequence_as,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
