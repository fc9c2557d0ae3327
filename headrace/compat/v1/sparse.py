"""`tf.compat.v1.sparse`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.sparse.arithmetic import (
    add_v1 as add,
    maximum as maximum,
    minimum as minimum,
    reduce_max_sparse as reduce_max_sparse,
    reduce_max_v1 as reduce_max,
    reduce_sum_sparse as reduce_sum_sparse,
    reduce_sum_v1 as reduce_sum,
    softmax as softmax,
    sparse_dense_matmul as matmul,
    sparse_dense_matmul as sparse_dense_matmul,
)
from headrace._src.library.sparse.counting import bincount as bincount
from headrace._src.library.sparse.layout import (
    concat_v1 as concat,
    expand_dims as expand_dims,
    eye as eye,
    fill_empty_rows as fill_empty_rows,
    mask as mask,
    merge as merge,
    reorder as reorder,
    reset_shape as reset_shape,
    reshape as reshape,
    retain as retain,
    slice as slice,
    split_v1 as split,
    to_indicator as to_indicator,
    transpose as transpose,
)
from headrace._src.library.sparse.lookups import (
    segment_mean_v1 as segment_mean,
    segment_sqrt_n_v1 as segment_sqrt_n,
    segment_sum_v1 as segment_sum,
)
from headrace._src.library.sparse.tensor import (
    SparseTensor as SparseTensor,
    from_dense as from_dense,
    placeholder as placeholder,
    to_dense as to_dense,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    SparseConditionalAccumulator="library.accumulators",
    cross="library.strings.crosses:sparse_cross",
    cross_hashed="library.strings.crosses:sparse_cross_hashed",
)
