"""The product of two sparse matrices, under the names of TensorFlow's CSR ops.

A SparseTensor stands in for their opaque matrix.
"""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import partitions
from headrace._src.library.sparse.tensor import SparseTensor, checked
from headrace._src.ops import coordinates, filling, joining, segments
from headrace._src.ops.coordinates import length, take


def sparse_tensor_to_csr_sparse_matrix(
    indices: Any, values: Any, dense_shape: Any, name: str | None = None
) -> SparseTensor:
    """A matrix, or a batch of them."""
    return checked(SparseTensor(indices, values, dense_shape))


def csr_sparse_matrix_to_sparse_tensor(
    sparse_matrix: SparseTensor, type: Any, name: str | None = None
) -> SparseTensor:
    """The matrix's `indices`, `values` and `dense_shape`."""
    if (dtype := dtypes.as_dtype(type)) is not sparse_matrix.dtype:
        raise TypeError(f"The matrix is {sparse_matrix.dtype.name}, not {dtype.name}.")
    return sparse_matrix


def sparse_matrix_sparse_mat_mul(
    a: SparseTensor, b: SparseTensor, type: Any, name: str | None = None
) -> SparseTensor:
    """The product, which has an entry wherever two entries meet."""
    with op_scope(name, "SparseMatrixSparseMatMul", a.values, b.values):
        inner = joining.concat([a.dense_shape[:-2], a.dense_shape[-1:]], 0)
        left = coordinates.provided_same(a.indices, inner, b.dense_shape[:-1], "the inner shapes")
        of_a, of_b = _pairs(joining.concat([left[:, :-2], left[:, -1:]], 1), b.indices[:, :-1])
        places = joining.concat([take(left, of_a)[:, :-1], take(b.indices, of_b)[:, -1:]], 1)
        groups, indices = coordinates.group(places)
        products = take(a.values, of_a) * take(b.values, of_b)
        values = segments.unsorted_segment_sum(products, groups, length(indices))
        dims = joining.concat([a.dense_shape[:-1], b.dense_shape[-1:]], 0)
        return csr_sparse_matrix_to_sparse_tensor(SparseTensor(indices, values, dims), type)


def _pairs(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The positions of all the pairs of equal rows."""
    groups, distinct = coordinates.group(joining.concat([left, right], 0))
    of_left, of_right = groups[: length(left)], groups[length(left) :]
    counts = segments.unsorted_segment_sum(filling.ones_like(of_right), of_right, length(distinct))
    ends = partitions.splits_from_lengths(counts)
    splits, ranks = partitions.ranges(take(ends, of_left), take(ends, of_left + 1))
    return partitions.row_splits_to_segment_ids(splits), take(
        coordinates.sorting_order(right), ranks
    )
