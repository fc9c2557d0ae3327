"""`tf.sparse`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.sparse.arithmetic import (
    add as add,
    maximum as maximum,
    minimum as minimum,
    reduce_max as reduce_max,
    reduce_sum as reduce_sum,
    softmax as softmax,
    sparse_dense_matmul as sparse_dense_matmul,
)
from headrace._src.library.sparse.counting import bincount as bincount
from headrace._src.library.sparse.layout import (
    concat as concat,
    expand_dims as expand_dims,
    eye as eye,
    fill_empty_rows as fill_empty_rows,
    mask as mask,
    reorder as reorder,
    reset_shape as reset_shape,
    reshape as reshape,
    retain as retain,
    slice as slice,
    split as split,
    to_indicator as to_indicator,
    transpose as transpose,
)
from headrace._src.library.sparse.lookups import (
    segment_mean as segment_mean,
    segment_sqrt_n as segment_sqrt_n,
    segment_sum as segment_sum,
)
from headrace._src.library.sparse.tensor import (
    SparseTensor as SparseTensor,
    from_dense as from_dense,
    map_values as map_values,
    to_dense as to_dense,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    cross="library.strings.crosses:sparse_cross",
    cross_hashed="library.strings.crosses:sparse_cross_hashed",
)
