"""Array ops of our own, written as compositions of TensorFlow's."""

from __future__ import annotations

from typing import Any

from headrace._src.autodiff import gradients
from headrace._src.core import dtypes
from headrace._src.frontend import control_flow
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    filling,
    gathering,
    joining,
    logic,
    rearranging,
    reductions,
    scans,
    scattering,
    segments,
    shaping,
    slicing,
    sources,
)
from headrace._src.ops.arrays import searching
from headrace._src.ops.coordinates import length
from headrace._src.saving.translation import foreign, writes


def _from_front(axis: Any, rank: Tensor) -> Tensor:
    return shaping.reshape(casts.cast(axis, dtypes.int32), []) % rank


def _sizes_between(dims: Tensor, *cuts: Any) -> list[Tensor]:
    """The number of elements that the axes before, between and after the cuts span."""
    axes = filling.range(shaping.size(dims))
    return [
        reductions.reduce_prod(logic.where((axes >= low) & (axes < high), dims, 1))
        for low, high in zip([0, *cuts], [*cuts, shaping.size(dims)], strict=True)
    ]


@writes("GatherGrad")
def _gather_grad(
    grad: Tensor, indices: Tensor, axis: Tensor, dims: Tensor, *, batch_dims: int
) -> Tensor:
    dims, at = casts.cast(dims, dtypes.int64), _from_front(axis, shaping.size(dims))
    batch = batch_dims if batch_dims >= 0 else shaping.rank(indices) + batch_dims
    items, outer, rows, inner = _sizes_between(dims, batch, at, at + 1)
    _, picked = _sizes_between(shaping.shape(indices, dtypes.int64), batch)
    ids = shaping.reshape(casts.cast(indices, dtypes.int64), [items, picked])
    ids += filling.range(items)[:, None] * rows
    slices = shaping.transpose(shaping.reshape(grad, [items, outer, picked, inner]), [0, 2, 1, 3])
    sums = segments.unsorted_segment_sum(slices, ids, items * rows)
    table = shaping.transpose(shaping.reshape(sums, [items, rows, outer, inner]), [0, 2, 1, 3])
    return shaping.reshape(table, dims)


@writes("DynamicSlice")
def _dynamic_slice(x: Tensor, start: Tensor, size: Tensor, *, axis: int, pads: bool) -> Tensor:
    positions = start + filling.range(casts.cast(size, start.dtype))
    if pads:
        rank, end = shaping.rank(x), shaping.shape(x, start.dtype)[axis]
        x = joining.pad(x, filling.one_hot(axis % rank, rank, 1, 0)[:, None] * [0, 1])
        positions = logic.where((positions >= 0) & (positions < end), positions, end)
    return gathering.gather(x, positions, axis=axis)


@writes("SliceSpan")
def _slice_span(begin: Tensor, end: Tensor, size: Tensor) -> list[Tensor]:
    def place(at: Tensor) -> Tensor:
        at, limit = casts.cast(at, dtypes.int64), casts.cast(size, dtypes.int64)
        inside = binary.maximum(binary.minimum(logic.where(at < 0, at + limit, at), limit), 0)
        return casts.cast(inside, size.dtype)

    start = place(begin)
    return [start, binary.maximum(place(end) - start, 0)]


def _is_among(rank: Tensor, axes: Tensor) -> Tensor:
    """For each axis, whether `axes` names it."""
    named = shaping.reshape(casts.cast(axes, dtypes.int32), [-1]) % binary.maximum(rank, 1)
    return reductions.reduce_any(logic.equal(filling.range(rank)[:, None], named), 1)


@writes("KeptAxes")
def _kept_axes(rank: Tensor, axes: Tensor, *, keep_dims: bool) -> Tensor:
    rank = casts.cast(rank, dtypes.int32)
    every, reduced = filling.range(rank), _is_among(rank, axes)
    return logic.where(reduced, rank, every) if keep_dims else slicing.boolean_mask(every, ~reduced)


@writes("ProdGrad")
def _product_of_others(axes: Tensor, operands: list[Tensor]) -> Tensor:
    x, rank = sources.identity(operands[0]), shaping.rank(operands[0])
    every, reduced = filling.range(rank), _is_among(rank, axes)
    kept = slicing.boolean_mask(every, ~reduced)
    order = joining.concat([kept, slicing.boolean_mask(every, reduced)], 0)
    moved = shaping.transpose(x, order)
    rows = shaping.reshape(moved, _sizes_between(shaping.shape(moved), shaping.size(kept)))
    others = scans.cumprod(rows, 1, True) * scans.cumprod(rows, 1, True, reverse=True)
    others = shaping.reshape(others, shaping.shape(moved))
    result = shaping.transpose(others, scattering.invert_permutation(order))
    # Derivatives commute, so the gradient is also the derivative along a direction.
    for direction in operands[1:]:
        result = casts.conj(gradients.gradients(result, x, casts.conj(direction))[0])
    return result


@writes("LinearRecurrence")
def _recurrence(factors: Tensor, terms: Tensor, axis: Tensor, *, reverse: bool) -> Tensor:
    """Each pass composes every step with those that end a span before it, and doubles the span."""

    def delayed(x: Tensor, span: Any) -> Tensor:
        return joining.pad(x, [[0, 0], [span, 0], [0, 0]])[:, : folded[1]]

    def doubled(span: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        parts = a * delayed(a, span), b + a * delayed(b, span)
        return [span * 2, *(shaping.ensure_shape(x, terms_shape) for x in parts)]

    dims, at = shaping.shape(terms), _from_front(axis, shaping.rank(terms))
    folded, backwards = _sizes_between(dims, at, at + 1), [1] if reverse else []
    a, b = (rearranging.reverse(shaping.reshape(x, folded), backwards) for x in (factors, terms))
    terms_shape = b.shape
    _, _, totals = control_flow.while_loop(lambda span, *_: span < folded[1], doubled, [1, a, b])
    return shaping.reshape(rearranging.reverse(delayed(totals, 1), backwards), dims)


def _owners(ends: Tensor, count: Tensor, dtype: Any) -> Tensor:
    """For each of `count` places, which of the runs that stop at `ends` holds it."""
    places = searching.searchsorted(ends[None], filling.range(count)[None], "right", dtype)
    return places[0]


@writes("RaggedRowIds")
def _row_ids(splits: Tensor) -> Tensor:
    return _owners(splits[1:], splits[-1], splits.dtype)


@writes("RepeatIndices")
def _repeat_indices(repeats: Tensor, size: Tensor) -> Tensor:
    counts = shaping.broadcast_to(repeats, shaping.reshape(size, [1]))
    return _owners(scans.cumsum(counts), reductions.reduce_sum(counts), dtypes.int32)


@writes("SparseSortIndices")
def _sort_indices(indices: Tensor) -> list[Tensor]:
    positions = filling.range(length(indices))
    # As a last coordinate, the position keeps equal indices in order. The shape is not looked at.
    keys = joining.concat([indices, positions[:, None]], 1)
    any_shape = filling.ones(shaping.shape(keys)[1:], dtypes.int64)
    order = shaping.reshape(foreign("SparseReorder", keys, positions, any_shape)[1], [-1])
    in_order = gathering.gather(indices, order)
    differs = reductions.reduce_any(logic.not_equal(in_order[1:], in_order[:-1]), 1)
    is_new = joining.concat([[True], differs], 0)[: length(indices)]
    groups = scans.cumsum(casts.cast(is_new, dtypes.int64)) - 1
    groups = gathering.gather(groups, scattering.invert_permutation(order))
    return [order, groups, slicing.boolean_mask(in_order, is_new)]


@writes("SampledMatMul")
def _sampled_matmul(indices: Tensor, shape: Tensor, a: Tensor, b: Tensor) -> Tensor:
    rows, columns = gathering.gather(a, indices[:, 0]), gathering.gather(b, indices[:, 1])
    return reductions.reduce_sum(rows * columns, 1)
