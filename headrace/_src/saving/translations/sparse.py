"""TensorFlow's sparse op types, as calls of the sparse library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.tensor import Tensor
from headrace._src.library.sparse import arithmetic, counting, layout, lookups, tensor
from headrace._src.library.sparse.counting import Rows
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import (
    binary,
    casts,
    coordinates,
    filling,
    joining,
    reductions,
    scattering,
    segments,
    shaping,
    unary,
)
from headrace._src.ops.coordinates import length, take
from headrace._src.saving.translation import reads


def _sparse(indices: Tensor, values: Tensor, dense_shape: Tensor) -> SparseTensor:
    indices, dense_shape = (casts.cast(x, dtypes.int64) for x in (indices, dense_shape))
    return SparseTensor(indices, values, dense_shape)


def _parts(sp: SparseTensor) -> list[Tensor]:
    return [sp.indices, sp.values, sp.dense_shape]


def _values_at(indices: Tensor, values: Tensor, wanted: Tensor) -> Tensor:
    """The value at each of the `wanted` indices, or zero where there is none."""
    groups, distinct = coordinates.group(joining.concat([indices, wanted], 0))
    table = segments.unsorted_segment_sum(values, groups[: length(indices)], length(distinct))
    return take(table, groups[length(indices) :])


# Layout


@reads("SparseToDense")
def _to_dense(*inputs: Tensor, validate_indices: bool) -> Tensor:
    indices, dims, values, default = inputs
    return tensor.sparse_to_dense(indices, dims, values, default, validate_indices)


@reads("SparseReorder")
def _reorder(*parts: Tensor) -> list[Tensor]:
    return _parts(layout.in_order(_sparse(*parts)))[:2]


@reads("SparseConcat")
def _concat(*columns: list[Tensor], concat_dim: int) -> list[Tensor]:
    return _parts(layout.concat(concat_dim, list(map(_sparse, *columns))))


@reads("SparseSplit")
def _split(axis: Tensor, *parts: Tensor, num_split: int) -> list[Tensor]:
    known = axis.spec.constant
    pieces = layout.split(_sparse(*parts), num_split, axis if known is None else known.item())
    return [x for column in zip(*map(_parts, pieces), strict=True) for x in column]


@reads("SparseSlice")
def _slice(*inputs: Tensor) -> list[Tensor]:
    return _parts(layout.slice(_sparse(*inputs[:3]), inputs[3], inputs[4]))


@reads("SparseSliceGrad")
def _slice_grad(grad: Tensor, indices: Tensor, start: Tensor, sliced: Tensor) -> Tensor:
    return _values_at(sliced + start, grad, indices)


@reads("SparseFillEmptyRows")
def _fill_empty_rows(
    indices: Tensor, values: Tensor, dims: Tensor, default: Tensor
) -> list[Tensor]:
    filled, is_empty, order = layout.with_rows_filled(_sparse(indices, values, dims), default)
    moved_to = scattering.invert_permutation(order)[: length(indices)]
    moved_to.set_shape(values.shape)
    return [filled.indices, filled.values, is_empty, moved_to]


@reads("RaggedFillEmptyRows")
def _fill_ragged_rows(rows: Tensor, values: Tensor, count: Tensor, default: Tensor) -> list[Tensor]:
    indices, *rest = _fill_empty_rows(rows[:, None], values, count[None], default)
    return [indices[:, 0], *rest]


@reads("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad")
def _fill_empty_rows_grad(moved_to: Tensor, grad: Tensor) -> list[Tensor]:
    for_values = take(grad, moved_to)
    zeros = filling.zeros_like(for_values)
    of_fillers = scattering.tensor_scatter_nd_update(grad, moved_to[:, None], zeros)
    return [for_values, reductions.reduce_sum(of_fillers)]


# Arithmetic


@reads("SparseAdd")
def _add(*inputs: Tensor) -> list[Tensor]:
    threshold = 0 if inputs[6].spec.constant == 0 else inputs[6]
    return _parts(arithmetic.add(_sparse(*inputs[:3]), _sparse(*inputs[3:6]), threshold))


@reads("SparseAddGrad")
def _add_grad(grad: Tensor, a_indices: Tensor, b_indices: Tensor, summed: Tensor) -> list[Tensor]:
    return [_values_at(summed, grad, indices) for indices in (a_indices, b_indices)]


@reads("SparseTensorDenseAdd")
def _add_dense(*inputs: Tensor) -> Tensor:
    return arithmetic.add(_sparse(*inputs[:3]), inputs[3])


@reads("SparseTensorDenseMatMul")
def _matmul(*inputs: Tensor, adjoint_a: bool, adjoint_b: bool) -> Tensor:
    return arithmetic.sparse_dense_matmul(_sparse(*inputs[:3]), inputs[3], adjoint_a, adjoint_b)


@reads("SparseSoftmax")
def _softmax(*parts: Tensor) -> Tensor:
    return arithmetic.softmax(layout.in_order(_sparse(*parts))).values


def _with_dense(combine: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *inputs: tensor.with_dense(_sparse(*inputs[:3]), inputs[3], combine, "y").values


def _with_sparse(combine: Callable[..., SparseTensor]) -> Callable[..., list[Tensor]]:
    return lambda *inputs: _parts(combine(_sparse(*inputs[:3]), _sparse(*inputs[3:])))[:2]


def _reducing(reduce: Callable[..., Any], is_sparse: bool) -> Callable[..., Any]:
    def read(*inputs: Tensor, keep_dims: bool) -> Any:
        result = reduce(_sparse(*inputs[:3]), inputs[3], keep_dims, is_sparse)
        return _parts(result) if is_sparse else result

    return read


reads("SparseDenseCwiseAdd")(_with_dense(binary.add))
reads("SparseDenseCwiseMul")(_with_dense(binary.multiply))
reads("SparseDenseCwiseDiv")(_with_dense(binary.realdiv))
reads("SparseSparseMaximum")(_with_sparse(arithmetic.maximum))
reads("SparseSparseMinimum")(_with_sparse(arithmetic.minimum))
for _kind, _reduce in {"Sum": arithmetic.reduce_sum, "Max": arithmetic.reduce_max}.items():
    reads(f"SparseReduce{_kind}")(_reducing(_reduce, False))
    reads(f"SparseReduce{_kind}Sparse")(_reducing(_reduce, True))


@reads("SparseBincount")
def _bincount(*inputs: Tensor, binary_output: bool) -> Tensor:
    return counting.count_densely(Rows.of_sparse(*inputs[:3]), inputs[3], inputs[4], binary_output)


def _counting(rows_of: Callable[..., Rows]) -> Callable[..., list[Tensor]]:
    def read(*inputs: Tensor, **attrs: Any) -> list[Tensor]:
        return _parts(counting.count_sparsely(rows_of(*inputs[:-1]), inputs[-1], **attrs))

    return read


reads("DenseCountSparseOutput")(_counting(Rows.of_dense))
reads("SparseCountSparseOutput")(_counting(Rows.of_sparse))
reads("RaggedCountSparseOutput")(_counting(Rows.of_ragged))


# Segments


def _read_segments(kind: str, reduce: Callable[..., Tensor], divisor: Callable[..., Any]) -> None:
    """`divisor` gives what a segment's sum is divided by, from its size."""

    def rows_gradient(grad: Tensor, ids: Tensor) -> Tensor:
        sizes = segments.row_counts(grad, ids, shaping.shape(grad)[0])
        return take(grad / divisor(sizes), ids)

    @reads(f"SparseSegment{kind}", f"SparseSegment{kind}WithNumSegments")
    def forward(*inputs: Tensor, sparse_gradient: bool) -> Tensor:
        return reduce(*inputs, sparse_gradient=sparse_gradient)

    @reads(f"SparseSegment{kind}Grad")
    def dense_gradient(grad: Tensor, indices: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        return segments.unsorted_segment_sum(rows_gradient(grad, ids), indices, count)

    @reads(f"SparseSegment{kind}GradV2")
    def sparse_gradient(grad: Tensor, indices: Tensor, ids: Tensor, count: Tensor) -> list[Tensor]:
        groups, distinct = coordinates.group(casts.cast(indices, dtypes.int64)[:, None])
        sums = segments.unsorted_segment_sum(rows_gradient(grad, ids), groups, length(distinct))
        return [sums, casts.cast(distinct[:, 0], indices.dtype)]


_read_segments("Sum", lookups.segment_sum, filling.ones_like)
_read_segments("Mean", lookups.segment_mean, lambda sizes: sizes)
_read_segments("SqrtN", lookups.segment_sqrt_n, unary.sqrt)
