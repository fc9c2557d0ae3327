"""Gathers, scatters, segments, searches and the diagonals of matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, known, rank, with_constants
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.binary import maximum, minimum


@DECOMPOSITIONS.row("GatherV2", when=lambda op: op.attrs["batch_dims"] and with_constants(2)(op))
def _batch_gather(op: Operation, x: Tensor, indices: Tensor, axis: Any, batch_dims: int) -> Tensor:
    """The batch's axes merge with the gathered one, and each example's indices move to its rows."""
    axis = axis.spec.constant.item() % rank(x)
    batch = batch_dims + rank(indices) * (batch_dims < 0)
    x = ex.transpose(x, [*range(batch), axis, *range(batch, axis), *range(axis + 1, rank(x))])
    sizes, inner = ex.dims(x), rank(indices) - batch
    examples = ex.reshape(ex.count_to(ex.product(sizes[:batch])), sizes[:batch] + [1] * inner)
    rows = ex.reshape(x, [ex.product(sizes[: batch + 1]), *sizes[batch + 1 :]])
    result = ex.gather(rows, ex.int32(indices) + examples * sizes[batch], 0)
    between = range(batch + inner, axis + inner)
    after = range(axis + inner, rank(result))
    return ex.transpose(result, [*range(batch), *between, *range(batch, batch + inner), *after])


def _has_index_depth(position: int) -> Any:
    def condition(op: Operation) -> bool:
        is_strict = op.attrs["bad_indices_policy"] != "IGNORE"
        return is_strict and has_ranks(op) and op.inputs[position].shape[-1] is not None

    return condition


def _as_rows(x: Tensor, indices: Any) -> tuple[Tensor, Tensor]:
    """`x` with the axes that `indices` address as one, and the indices along that."""
    sizes, depth = ex.dims(x), indices.shape[-1]
    steps = ex.vector([ex.product(sizes[at + 1 : depth]) for at in range(depth)])
    table = ex.reshape(x, [ex.product(sizes[:depth]), *sizes[depth:]])
    return table, ex.reduced("Sum", ex.int32(indices) * steps, [rank(indices) - 1])


@DECOMPOSITIONS.row("GatherNd", when=_has_index_depth(1))
def _gather_nd(op: Operation, x: Tensor, indices: Tensor, **attrs: Any) -> Tensor:
    return ex.gather(*_as_rows(x, indices), 0)


@DECOMPOSITIONS.row("ScatterNd", when=lambda op: op.inputs[1].dtype.is_numeric)
def _scatter_nd(
    op: Operation, indices: Tensor, updates: Tensor, shape: Tensor, **attrs: Any
) -> Any:
    zeros = apply("Fill", shape, ex.scalar(0, updates))
    return apply("TensorScatterAdd", zeros, indices, updates, **attrs)


@DECOMPOSITIONS.row("TensorScatterSub")
def _scatter_sub(op: Operation, x: Tensor, indices: Tensor, updates: Tensor, **attrs: Any) -> Any:
    return apply("TensorScatterAdd", x, indices, ex.scalar(0, updates) - updates, **attrs)


@DECOMPOSITIONS.row("TensorScatterAdd", when=has_ranks)
def _scatter_add(op: Operation, x: Tensor, indices: Tensor, updates: Tensor, **attrs: Any) -> Any:
    shape = apply("Shape", x, out_type=indices.dtype)
    return x + apply("ScatterNd", indices, updates, shape, **attrs)


@DECOMPOSITIONS.row("TensorScatterUpdate", when=_has_index_depth(1))
def _scatter_update(op: Operation, x: Tensor, indices: Any, updates: Tensor, **attrs: Any) -> Any:
    """Each row takes the last update that names it, or else stays."""
    table, rows = _as_rows(x, indices)
    (length, *rest), count = ex.dims(table), ex.product(ex.dims(rows))
    named = ex.equal(ex.count_to(length, 1), ex.reshape(rows, [count]))
    sources = ex.where(named, ex.count_to(count) + length, ex.count_to(length, 1))
    sources = ex.reduced("Max", ex.concat([ex.count_to(length, 1), sources], 1), [1])
    both = ex.concat([table, ex.reshape(updates, [count, *rest])], 0)
    return ex.reshape(ex.gather(both, sources, 0), ex.dims(x))


@DECOMPOSITIONS.row("TensorStridedSliceUpdate", when=has_ranks)
def _slice_update(op: Operation, x: Tensor, *inputs: Tensor, **masks: Any) -> Tensor:
    *bounds, value = inputs
    size = ex.product(ex.dims(x))
    places = apply("StridedSlice", ex.reshape(ex.count_to(size), ex.dims(x)), *bounds, **masks)
    value = apply("BroadcastTo", value, apply("Shape", places, out_type=dtypes.int32))
    flat = ex.reshape(x, [size]), ex.reshape(places, [-1, 1]), ex.reshape(value, [-1])
    return ex.reshape(apply("TensorScatterUpdate", *flat), ex.dims(x))


@DECOMPOSITIONS.row("OneHot", when=has_ranks)
def _one_hot(op: Operation, indices: Tensor, depth: Tensor, on: Any, off: Any, axis: int) -> Tensor:
    axis %= rank(indices) + 1
    classes = ex.count_to(ex.items(ex.reshape(depth, [1]))[0], rank(indices) - axis)
    indices = indices if indices.dtype in dtypes.INDICES else ex.int32(indices)
    is_on = ex.equal(apply("ExpandDims", indices, axis), casts.cast(classes, indices.dtype))
    return ex.where(is_on, on, off)


# Segments


@DECOMPOSITIONS.row(
    "UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin", when=has_ranks
)
def _unsorted_segments(op: Operation, x: Tensor, ids: Tensor, number: Tensor) -> Tensor:
    """Rows with a negative id go to one more segment, which is cut off."""
    kind, count = op.type.removeprefix("UnsortedSegment"), ex.items(ex.reshape(number, [1]))[0]
    empty = 0 if kind == "Sum" else x.dtype.min if kind == "Max" else x.dtype.max
    table = ex.filled([count + 1, *ex.dims(x)[rank(ids) :]], empty, x)
    rows = apply("ExpandDims", ex.where(ids < 0, count, ex.int32(ids)), -1)
    filled = apply(f"TensorScatter{kind.replace('Sum', 'Add')}", table, rows, x)
    return ex.sliced(filled, {0: slice(None, -1)})


@DECOMPOSITIONS.row("UnsortedSegmentProd", when=has_ranks)
def _segment_products(op: Operation, x: Tensor, ids: Tensor, number: Tensor) -> Tensor:
    (count,), item = ex.items(ex.reshape(number, [1])), ex.dims(x)[rank(ids) :]
    rows = ex.product(ex.dims(ids))
    owners = ex.reshape(ex.int32(ids), [rows, *[1] * len(item)])
    is_own = ex.equal(ex.count_to(count, 1 + len(item)), owners)
    return ex.reduced("Prod", ex.where(is_own, ex.reshape(x, [rows, *item]), 1), [1])


@DECOMPOSITIONS.row(*(f"Segment{x}" for x in ("Sum", "Mean", "Max", "Min", "Prod")), when=has_ranks)
def _sorted_segments(op: Operation, x: Tensor, ids: Tensor) -> Tensor:
    kind = op.type.removeprefix("Segment")
    count = ex.reduced("Max", ex.concat([[-1], ex.int32(ids)], 0), [0]) + 1
    result = apply(f"UnsortedSegment{kind.replace('Mean', 'Sum')}", x, ids, count)
    if kind in ("Sum", "Prod"):
        return result
    ones = apply("Fill", ex.vector([ex.dims(x)[0], *[1] * (rank(x) - 1)]), 1)
    sizes = apply("UnsortedSegmentSum", ones, ids, count)
    if kind != "Mean":
        return ex.where(sizes > 0, result, ex.scalar(0, x))
    divide = "RealDiv" if x.dtype.is_floating else "TruncateDiv"
    return apply(divide, result, casts.cast(maximum(sizes, 1), x.dtype))


@DECOMPOSITIONS.row("DynamicPartition", when=has_ranks)
def _partition(op: Operation, x: Tensor, parts: Tensor, num_partitions: int) -> list[Tensor]:
    rows, flat = ex.reshape(x, [-1, *ex.dims(x)[rank(parts) :]]), ex.reshape(parts, [-1])
    places = (apply("Where", ex.equal(flat, n)) for n in range(num_partitions))
    return [ex.gather(rows, ex.reshape(each, [-1]), 0) for each in places]


@DECOMPOSITIONS.row("DynamicStitch", when=has_ranks)
def _stitch(op: Operation, indices: list[Tensor], data: list[Tensor]) -> Tensor:
    item = ex.dims(data[0])[rank(indices[0]) :]
    places = ex.concat([ex.reshape(x, [-1]) for x in indices], 0)
    rows = ex.concat([ex.reshape(x, [-1, *item]) for x in data], 0)
    count = ex.reduced("Max", ex.concat([[-1], places], 0), [0]) + 1
    last = apply("UnsortedSegmentMax", ex.count_to(ex.dims(places)[0]), places, count)
    return ex.gather(ex.padded(rows, {0: (1, 0)}), maximum(last, -1) + 1, 0)


# Searches


def _count_true(flags: Tensor, dtype: dtypes.DType) -> Tensor:
    return casts.cast(ex.reduced("Sum", ex.int32(flags), [-1]), dtype)


@DECOMPOSITIONS.row("Bucketize")
def _bucketize(op: Operation, x: Tensor, boundaries: Any) -> Tensor:
    x = x if x.dtype.is_floating else casts.cast(x, dtypes.float32)
    edges = np.array(boundaries, np.float32).astype(x.dtype.numpy)
    return _count_true(~(apply("ExpandDims", x, -1) < edges), dtypes.int32)


@DECOMPOSITIONS.row("LowerBound", "UpperBound")
def _bound(op: Operation, ordered: Tensor, values: Tensor, out_type: Any) -> Tensor:
    def is_before(element: Tensor, value: Tensor) -> Tensor:
        return element < value if op.type == "LowerBound" else ~(value < element)

    if not has_ranks(op) or not (length := ordered.shape[1]):
        before = is_before(apply("ExpandDims", ordered, 1), apply("ExpandDims", values, 2))
        return _count_true(before, out_type)
    count = apply("Fill", ex.vector(ex.dims(values)), 0)
    for power in reversed(range(length.bit_length())):
        tried = count + (1 << power)
        element = apply("GatherV2", ordered, minimum(tried, length) - 1, 1, batch_dims=1)
        count = ex.where((tried <= length) & is_before(element, values), tried, count)
    return casts.cast(count, out_type)


@DECOMPOSITIONS.row("ListDiff")
def _difference(op: Operation, x: Tensor, y: Tensor, out_idx: Any) -> list[Tensor]:
    is_kept = ~ex.reduced("Any", ex.equal(apply("ExpandDims", x, 1), y), [1])
    places = apply("Reshape", apply("Where", is_kept), [-1])
    return [ex.gather(x, places, 0), casts.cast(places, out_idx)]


@DECOMPOSITIONS.row("HistogramFixedWidth")
def _histogram(op: Operation, x: Tensor, ends: Tensor, count: Tensor, dtype: Any) -> Tensor:
    x, ends, bins = (casts.cast(each, dtypes.float64) for each in (x, ends, count))
    places = (apply("Reshape", x, [-1]) - ends[0]) / ((ends[1] - ends[0]) / bins)
    places = ex.int32(minimum(maximum(places, 0), bins - 1))
    return casts.cast(apply("UnsortedSegmentSum", apply("OnesLike", places), places, count), dtype)


@DECOMPOSITIONS.row("UnravelIndex", when=has_ranks)
def _unravel(op: Operation, indices: Tensor, sizes: Tensor) -> Tensor:
    steps = apply("Cumprod", sizes, 0, exclusive=True, reverse=True)
    steps, sizes = (ex.reshape(x, [-1] + [1] * rank(indices)) for x in (steps, sizes))
    return indices // steps % sizes


@DECOMPOSITIONS.row("InTopKV2", when=has_ranks)
def _in_top_k(op: Operation, scores: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    is_target = ex.equal(ex.count_to(ex.dims(scores)[1]), apply("ExpandDims", ex.int32(targets), 1))
    own = ex.reduced("Sum", ex.where(is_target, scores, 0.0), [1], keep_dims=True)
    is_valid = ex.reduced("Any", is_target, [1]) & ex.reduced("All", apply("IsFinite", scores), [1])
    return (_count_true(scores > own, k.dtype) < k) & is_valid


@DECOMPOSITIONS.row("NthElement")
def _nth_element(op: Operation, x: Tensor, n: Tensor, reverse: bool) -> Tensor:
    count = n + 1 if reverse else apply("Shape", x, out_type=dtypes.int32)[-1] - n
    return apply("TopKV2", x, count)[0][..., -1]


# Diagonals


def _diagonal_numbers(rows: ex.Size, columns: ex.Size) -> Tensor:
    return ex.count_to(columns) - ex.count_to(rows, 1)


@DECOMPOSITIONS.row("MatrixBandPart", when=has_ranks)
def _band_part(op: Operation, x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    numbers, lower, upper = _diagonal_numbers(*ex.dims(x)[-2:]), ex.int32(lower), ex.int32(upper)
    inside = ((lower < 0) | (-numbers <= lower)) & ((upper < 0) | (numbers <= upper))
    return ex.where(inside, x, ex.scalar(0, x))


def _one_diagonal(position: int) -> Any:
    def condition(op: Operation) -> bool:
        return with_constants(position)(op) and len(np.unique(known(op.inputs[position]))) == 1

    return condition


@DECOMPOSITIONS.row("MatrixDiagPartV3", when=_one_diagonal(1))
def _diag_part(op: Operation, x: Tensor, k: Tensor, padding: Tensor, align: str) -> Tensor:
    (*batch, rows, columns), number = ex.dims(x), int(np.ravel(known(k))[0])
    steps = ex.count_to(minimum(rows + min(number, 0), columns - max(number, 0)))
    places = (steps - min(number, 0)) * columns + steps + max(number, 0)
    return ex.gather(ex.reshape(x, [*batch, rows * columns]), places, len(batch))


@DECOMPOSITIONS.row("MatrixSetDiagV3", when=_one_diagonal(2))
def _set_diag(op: Operation, x: Tensor, diagonal: Tensor, k: Tensor, align: str) -> Tensor:
    (rows, columns), number = ex.dims(x)[-2:], int(np.ravel(known(k))[0])
    places = minimum(minimum(ex.count_to(rows, 1), ex.count_to(columns)), ex.dims(diagonal)[-1] - 1)
    spread = ex.gather(diagonal, places, rank(diagonal) - 1)
    return ex.where(ex.equal(_diagonal_numbers(rows, columns), number), spread, x)


@DECOMPOSITIONS.row(
    "MatrixDiagV3", when=lambda op: _one_diagonal(1)(op) and with_constants(2, 3)(op)
)
def _diag(op: Operation, diagonal: Tensor, k: Tensor, *others: Tensor, align: str) -> Tensor:
    (*batch, length), number = ex.dims(diagonal), int(np.ravel(known(k))[0])
    rows, columns, padding = known(others[0]), known(others[1]), others[2]
    if rows == columns == -1:
        rows = columns = length + abs(number)
    else:
        rows = length - min(number, 0) if rows == -1 else rows
        columns = length + max(number, 0) if columns == -1 else columns
    blank = apply("Fill", ex.vector([*batch, rows, columns]), padding)
    return apply("MatrixSetDiagV3", blank, diagonal, k, align=align)
