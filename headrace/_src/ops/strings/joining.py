"""Joining strings: across tensors, along axes, by segment, and into n-grams."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments, filling, shaping
from headrace._src.ops.families import host_op
from headrace._src.ops.strings import elements
from headrace._src.ops.strings.elements import array_of, as_attr, attr_bytes, items_of


def _infer_join(*inputs: Spec, separator: str) -> Spec:
    shape: shapes.Shape = None
    others = [x.shape for x in inputs if x.shape != ()]
    for other in others:
        shape = shapes.merge(shape, other, "the shapes that are not scalar")
    return Spec(dtypes.string, shape if others else ())


def _join(*inputs: np.ndarray, separator: str) -> np.ndarray:
    columns = np.broadcast_arrays(*inputs or [np.array(b"", object)])
    rows = zip(*map(items_of, columns), strict=True)
    return array_of(map(attr_bytes(separator).join, rows), columns[0].shape)


STRING_JOIN = host_op("StringJoin", "inputs: list string", _infer_join, _join, separator="")


@dispatch.overloadable("flat")
def join(inputs: Any, separator: str = "", name: str | None = None) -> Tensor:
    """The strings at each position of `inputs`, joined. A scalar is at every position."""
    if isinstance(inputs, Tensor) and inputs.spec.rank and inputs.shape[0] is not None:
        inputs = list(inputs)
    return apply(STRING_JOIN, inputs, name=name, separator=as_attr(separator))


def _joined_axes(axes: Sequence[int], rank: int) -> list[int]:
    found = [shapes.normalize_axis(axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise ValueError(f"the axes must differ, but are {list(axes)}")
    return found


def _joined_shape(dims: shapes.Dims, axes: Sequence[int], keep_dims: bool) -> shapes.Dims:
    return tuple(1 if n in axes else d for n, d in enumerate(dims) if keep_dims or n not in axes)


def _infer_reduce_join(x: Spec, axes: Spec, keep_dims: bool, separator: str) -> Spec:
    if x.shape is None or axes.constant is None:
        return Spec(x.dtype, shapes.unknown(x.rank) if keep_dims else None)
    joined = _joined_axes(items_of(axes.constant), len(x.shape))
    return Spec(x.dtype, _joined_shape(x.shape, joined, keep_dims))


def _reduce_join(x: np.ndarray, axes: np.ndarray, keep_dims: bool, separator: str) -> np.ndarray:
    joined = _joined_axes(items_of(axes), x.ndim)
    kept = [axis for axis in range(x.ndim) if axis not in joined]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in (kept, joined)]
    # The axis that is named first is joined first, so it varies fastest.
    rows = x.transpose(*kept, *reversed(joined)).reshape(sizes).tolist()
    shape = _joined_shape(x.shape, joined, keep_dims)
    return array_of(map(attr_bytes(separator).join, rows), shape)


REDUCE_JOIN = host_op(
    "ReduceJoin",
    "inputs: string, reduction_indices: static int32",
    _infer_reduce_join,
    _reduce_join,
    keep_dims=False,
    separator="",
)


@dispatch.overloadable("reduce_join")
def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Tensor:
    """Joins along each axis in turn. With no `axis`, it joins all the strings in order."""
    with op_scope(name, "ReduceJoin", inputs, axis) as scope:
        x = convert(inputs, name="inputs", hint=dtypes.string)
        if axis is None:
            axis = filling.range(shaping.rank(x) - 1, -1, -1)
        attrs = {"keep_dims": bool(keepdims), "separator": as_attr(separator)}
        return apply(REDUCE_JOIN, x, axis, name=scope, **attrs)


def reduce_join_v1(
    inputs: Any,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: str | None = None,
    reduction_indices: Any = None,
    keepdims: bool | None = None,
) -> Tensor:
    """`reduce_join`, with TF1's argument names too."""
    axis = arguments.either("axis", axis, "reduction_indices", reduction_indices)
    keepdims = arguments.either("keepdims", keepdims, "keep_dims", keep_dims)
    return reduce_join(inputs, axis, bool(keepdims), separator, name)


def _infer_segment_join(x: Spec, ids: Spec, count: Spec, separator: str) -> Spec:
    segments = arguments.count_of(count, "num_segments")
    if x.shape is None or ids.shape is None:
        return Spec(x.dtype, None)
    shapes.merge(x.shape[: len(ids.shape)], ids.shape, "the leading shapes of inputs and ids")
    return Spec(x.dtype, (segments, *x.shape[len(ids.shape) :]))


def _segment_join(x: np.ndarray, ids: np.ndarray, count: np.ndarray, separator: str) -> np.ndarray:
    segments, inner = count.item(), x.shape[ids.ndim :]
    if (outside := ids[(ids < 0) | (ids >= segments)]).size:
        raise ValueError(f"the segment id {outside[0]} is not in [0, {segments})")
    width = math.prod(inner)
    targets = ids.astype(np.int64).reshape(-1, 1) * width + np.arange(width)
    groups: list[list[bytes]] = [[] for _ in range(segments * width)]
    for target, item in zip(items_of(targets), items_of(x), strict=True):
        groups[target].append(item)
    # As in TensorFlow, no separator follows the empty strings that lead a segment.
    trimmed = (itertools.dropwhile(lambda item: not item, group) for group in groups)
    return array_of(map(attr_bytes(separator).join, trimmed), (segments, *inner))


SEGMENT_JOIN = host_op(
    "UnsortedSegmentJoin",
    "inputs: string, segment_ids: index, num_segments: static index",
    _infer_segment_join,
    _segment_join,
    separator="",
)


def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: str = "", name: str | None = None
) -> Tensor:
    """For each segment, the slices of `inputs` that have its id, joined elementwise."""
    separator = as_attr(separator)
    return apply(SEGMENT_JOIN, inputs, segment_ids, num_segments, name=name, separator=separator)


def _infer_ngrams(
    data: Spec,
    splits: Spec,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Spec]:
    if any(width < 1 for width in ngram_widths):
        raise ValueError(f"the n-gram widths must be positive, but are {list(ngram_widths)}")
    shapes.with_rank(data.shape, 1, "data")
    dims = shapes.with_rank(splits.shape, 1, "data_splits")
    return [Spec(dtypes.string, (None,)), Spec(splits.dtype, dims)]


def _ngrams(
    data: np.ndarray,
    splits: np.ndarray,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[np.ndarray]:
    glue, left, right = map(attr_bytes, (separator, left_pad, right_pad))

    def windows(row: list[bytes], width: int) -> list[bytes]:
        pads = width - 1 if pad_width < 0 else min(pad_width, width - 1)
        padded = [left] * pads + row + [right] * pads
        return [glue.join(padded[at : at + width]) for at in range(len(padded) - width + 1)]

    def grams(row: list[bytes]) -> list[bytes]:
        found = [gram for width in ngram_widths for gram in windows(row, width)]
        if found or not (row and preserve_short_sequences):
            return found
        if pad_width < 0:
            raise ValueError("with no n-gram widths, pad_width must not be negative")
        return windows(row, len(row) + 2 * pad_width)

    if data.size == 0:  # TensorFlow makes n-grams of padding alone only if some row has a word.
        return [data, np.zeros_like(splits)]
    rows = [grams(row) for row in elements.rows_of(data, splits)]
    return [array_of(itertools.chain.from_iterable(rows)), elements.splits_of(rows)]


NGRAMS = host_op("StringNGrams", "data: string, data_splits: index", _infer_ngrams, _ngrams)
