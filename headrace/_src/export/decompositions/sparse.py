"""The ops beneath sparse and ragged tensors, and `repeat`."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, rank
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.binary import maximum, minimum


def _owners(counts: Tensor) -> Tensor:
    """Each position in `counts`, as many times as it says."""
    counts = ex.int32(counts)
    ends, total = apply("Cumsum", counts, 0), ex.reduced("Sum", counts, [0])
    marks = apply("UnsortedSegmentSum", apply("OnesLike", ends), ends, total + 1)
    return apply("Cumsum", marks, 0)[:-1]


@DECOMPOSITIONS.row("RepeatIndices", when=has_ranks)
def _repeat_indices(op: Operation, repeats: Tensor, length: Tensor) -> Tensor:
    length = ex.int32(ex.reshape(length, []))
    if shapes.size(repeats.spec.shape) == 1:
        times = ex.int32(ex.reshape(repeats, []))
        return apply("TruncateDiv", ex.count_to(length * times), maximum(times, 1))
    return _owners(apply("BroadcastTo", repeats, ex.vector([length])))


@DECOMPOSITIONS.row("RaggedRowIds")
def _row_ids(op: Operation, splits: Tensor) -> Tensor:
    return casts.cast(_owners(splits[1:] - splits[:-1]), splits.dtype)


@DECOMPOSITIONS.row("RaggedRange", when=lambda op: has_ranks(op) and ex.is_integer(op))
def _ragged_range(op: Operation, *bounds: Tensor, **attrs: Any) -> list[Tensor]:
    zeros = ex.reshape((bounds[0] + bounds[1] + bounds[2]) * 0, [-1])
    starts, limits, deltas = (x + zeros for x in bounds)
    counts = maximum(-((starts - limits) // deltas), 0)
    splits = ex.padded(apply("Cumsum", counts, 0), {0: (1, 0)})
    rows = _owners(counts)
    steps = casts.cast(ex.count_to(ex.dims(rows)[0]), starts.dtype) - ex.gather(splits, rows, 0)
    values = ex.gather(starts, rows, 0) + steps * ex.gather(deltas, rows, 0)
    return [casts.cast(splits, attrs["Tsplits"]), values]


@DECOMPOSITIONS.row("SparseTensorDenseMatMul")
def _sparse_product(
    op: Operation, indices: Tensor, values: Tensor, shape: Tensor, b: Tensor, transpose_a: bool
) -> Tensor:
    targets, sources = indices[:, int(transpose_a)], indices[:, 1 - transpose_a]
    products = values[:, None] * ex.gather(b, sources, 0)
    return apply("UnsortedSegmentSum", products, targets, shape[int(transpose_a)])


@DECOMPOSITIONS.row("DenseBincount", when=has_ranks)
def _bincount(op: Operation, x: Tensor, size: Tensor, weights: Any, binary_output: bool) -> Tensor:
    *lines, _ = ex.dims(x)
    (bins,) = ex.items(ex.reshape(size, [1]))
    ones = ex.filled([count := ex.product(ex.dims(x))], 1, weights)
    if not binary_output:  # The ones are cut off, unless there are no weights.
        ones = ex.sliced(ex.concat([ex.reshape(weights, [-1]), ones], 0), {0: slice(count)})
    weights = ex.reshape(ones, ex.dims(x))
    starts = ex.count_to(ex.product(lines), rank(x) - 1) * bins
    rows = ex.where(x < casts.cast(bins, x.dtype), casts.cast(x, dtypes.int32) + starts, -1)
    counts = apply("UnsortedSegmentSum", weights, rows, ex.product(lines) * bins)
    return ex.reshape(minimum(counts, 1) if binary_output else counts, [*lines, bins])
