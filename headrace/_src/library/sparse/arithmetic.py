"""Sums, products and reductions of sparse tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import apply, convert, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.sparse import layout
from headrace._src.library.sparse.tensor import (
    SparseTensor,
    checked,
    is_sparse,
    parts_of,
    to_dense,
)
from headrace._src.ops import (
    arguments,
    binary,
    casts,
    coordinates,
    filling,
    joining,
    matmul,
    scattering,
    segments,
    shaping,
    sources,
    sparse_products,
    unary,
)
from headrace._src.ops.coordinates import length, provided_same, take


def _over_union(combine: Callable[..., Tensor], a: Any, b: Any, threshold: Any = 0) -> SparseTensor:
    """`combine` at each index that either has, with zero for the one that lacks it.

    Where both have it, a result smaller than `threshold` is dropped.
    """
    a, b = checked(a), checked(b)
    indices = provided_same(a.indices, a.dense_shape, b.dense_shape, "the operands' shapes")
    groups, union = coordinates.group(joining.concat([indices, b.indices], 0))
    of_a, of_b = groups[: length(indices)], groups[length(indices) :]
    x = segments.unsorted_segment_sum(a.values, of_a, length(union))
    y = segments.unsorted_segment_sum(b.values, of_b, length(union))
    result = SparseTensor(union, combine(x, y), a.dense_shape)
    if not is_tensor(threshold) and threshold == 0:
        return result
    shared = segments.unsorted_segment_sum(filling.ones_like(groups), groups, length(union)) > 1
    return layout.retain(result, ~(shared & (unary.abs(result.values) < threshold)))


def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    """`a + b`: dense if either is. Two stored values whose sum is below `threshold` cancel."""
    if not (is_sparse(a) or is_sparse(b)):
        raise TypeError("sparse.add needs at least one SparseTensor.")
    with op_scope(None, "SparseAdd", *parts_of(a, b)) as scope:
        if is_sparse(a) and is_sparse(b):
            return _over_union(binary.add, a, b, threshold)
        sp, dense = (checked(a), b) if is_sparse(a) else (checked(b), a)
        dense = convert(dense, hint=sp.dtype)
        dims = shaping.shape(dense, dtypes.int64)
        indices = provided_same(sp.indices, sp.dense_shape, dims, "the operands' shapes")
        return scattering.tensor_scatter_nd_add(dense, indices, sp.values, name=scope)


def add_v1(a: Any, b: Any, threshold: Any = None, thresh: Any = None) -> Any:
    threshold = arguments.either("threshold", threshold, "thresh", thresh)
    return add(a, b, 0 if threshold is None else threshold)


def maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The larger of each pair of elements."""
    with op_scope(name, "SparseSparseMaximum", *parts_of(sp_a, sp_b)):
        return _over_union(binary.maximum, sp_a, sp_b)


def minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The smaller of each pair of elements."""
    with op_scope(name, "SparseSparseMinimum", *parts_of(sp_a, sp_b)):
        return _over_union(binary.minimum, sp_a, sp_b)


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The product of two matrices, of which either one is sparse."""
    with op_scope(name, "SparseTensorDenseMatMul", *parts_of(sp_a, b)) as scope:
        if is_sparse(b) and not is_sparse(sp_a):
            flipped = sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a)
            return matmul.adjoint(flipped, scope)
        sp = SparseTensor.from_value(sp_a)
        b = convert(b, name="b", hint=sp.dtype)
        b = shaping.transpose(b, [1, 0], conjugate=True) if adjoint_b else b
        parts = sp.indices, casts.conj(sp.values) if adjoint_a else sp.values, sp.dense_shape
        return apply(sparse_products.MATMUL, *parts, b, name=scope, transpose_a=bool(adjoint_a))


def softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The softmax of the stored values along the last axis. The others count as minus infinity."""
    with op_scope(name, "SparseSoftmax", *parts_of(sp_input)):
        sp = checked(sp_input)
        if sp.shape.rank is not None and sp.shape.rank < 2:
            raise ValueError(f"sparse.softmax needs rank 2 or more, but got shape {sp.shape}.")
        rows, distinct = coordinates.group(sp.indices[:, :-1])
        peaks = segments.unsorted_segment_max(sp.values, rows, length(distinct))
        powers = unary.exp(sp.values - take(sources.stop_gradient(peaks), rows))
        sums = segments.unsorted_segment_sum(powers, rows, length(distinct))
        return sp.with_values(powers / take(sums, rows))


# Reductions


def _reduction(kind: str, reduce: Callable[..., Tensor]) -> tuple[Callable[..., Any], ...]:
    """The function of TensorFlow 2, and those of TensorFlow 1 with a dense and a sparse result."""

    def function(
        sp_input: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        output_is_sparse: bool = False,
        name: str | None = None,
    ) -> Any:
        with op_scope(name, f"SparseReduce{kind}", *parts_of(sp_input)) as scope:
            sp = checked(sp_input)
            rank = shaping.size(sp.dense_shape)
            axes = filling.range(rank) if axis is None else axis
            sp = layout.with_axes(
                sp, apply(coordinates.KEPT_AXES, rank, axes, keep_dims=bool(keepdims))
            )
            if kind == "Sum" and not output_is_sparse:  # This needs no sorting, so it compiles.
                return scattering.scatter_nd(sp.indices, sp.values, sp.dense_shape, name=scope)
            groups, indices = coordinates.group(sp.indices)
            sp = SparseTensor(indices, reduce(sp.values, groups, length(indices)), sp.dense_shape)
            return sp if output_is_sparse else to_dense(sp, validate_indices=False, name=scope)

    def version_1(output_is_sparse: bool) -> Callable[..., Any]:
        def adapter(
            sp_input: Any,
            axis: Any = None,
            keepdims: bool | None = None,
            reduction_axes: Any = None,
            keep_dims: bool | None = None,
        ) -> Any:
            axis = arguments.either("axis", axis, "reduction_axes", reduction_axes)
            keepdims = arguments.either("keepdims", keepdims, "keep_dims", keep_dims)
            return function(sp_input, axis, keepdims, output_is_sparse)

        adapter.__doc__ = function.__doc__
        return adapter

    function.__doc__ = (
        f"The {kind.lower()} of the stored values over `axis`, or 0 if there are none."
    )
    return function, version_1(False), version_1(True)


reduce_sum, reduce_sum_v1, reduce_sum_sparse = _reduction("Sum", segments.unsorted_segment_sum)
reduce_max, reduce_max_v1, reduce_max_sparse = _reduction("Max", segments.unsorted_segment_max)
