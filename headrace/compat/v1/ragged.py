"""`tf.compat.v1.ragged`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.ragged.creation import (
    constant as constant,
    map_flat_values as map_flat_values,
    placeholder as placeholder,
    row_ranges as range,
    stack as stack,
    stack_dynamic_partitions as stack_dynamic_partitions,
)
from headrace._src.library.ragged.indexing import boolean_mask as boolean_mask
from headrace._src.library.ragged.partitions import (
    row_splits_to_segment_ids as row_splits_to_segment_ids,
    segment_ids_to_row_splits as segment_ids_to_row_splits,
)
from headrace._src.library.ragged.values import (
    RaggedTensorValue as RaggedTensorValue,
    constant_value as constant_value,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    cross="library.strings.crosses:ragged_cross",
    cross_hashed="library.strings.crosses:ragged_cross_hashed",
)
