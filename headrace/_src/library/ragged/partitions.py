"""Row splits from each of the other ways to say where rows end, and the checks on them all."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    coordinates,
    filling,
    joining,
    logic,
    reductions,
    scans,
    segments,
)
from headrace._src.ops.coordinates import provided


def as_integers(value: Any, name: str, hint: Any = dtypes.int64, rank: int = 1) -> Tensor:
    """`value` as an int32 or int64 vector, or with `rank` 0, a scalar."""
    keeps_type = getattr(value, "dtype", None) == "int32"
    tensor = convert(value, name=name, hint=None if keeps_type else hint)
    if tensor.dtype not in dtypes.INDICES:
        raise ValueError(f"{name} must be int32 or int64, but is {tensor.dtype.name}.")
    tensor.set_shape(shapes.with_rank(tensor.spec.shape, rank, name))
    return tensor


def checked_splits(splits: Tensor, count: Tensor) -> Tensor:
    """`splits`, found to rise from 0 to the `count` of the values."""
    if splits.spec.shape == (0,):
        raise ValueError("row_splits must not be empty.")
    ends = joining.concat([splits[:1], splits[-1:]], 0)
    rises = reductions.reduce_all(splits[1:] >= splits[:-1])
    message = "the rows must split the {} values in order, but split at {}"
    return provided(splits, logic.equal(ends, [0, count]) & rises, message, count, splits)


def splits_from_lengths(lengths: Tensor) -> Tensor:
    return joining.pad(scans.cumsum(lengths), [[1, 0]])


def splits_from_ids(ids: Tensor, nrows: Any, validate: bool = True) -> Tensor:
    if nrows is None:
        nrows = binary.maximum(reductions.reduce_max(ids), -1) + 1
    if validate:
        nrows = casts.cast(nrows, ids.dtype)
        fits = (ids >= joining.pad(ids, [[1, 0]])[:-1]) & (ids < nrows)
        ids = provided(ids, fits, "row ids must be sorted and in [0, {}), but are {}", nrows, ids)
    return splits_from_lengths(segments.unsorted_segment_sum(filling.ones_like(ids), ids, nrows))


def ranges(starts: Any, limits: Any, deltas: Any = 1) -> tuple[Tensor, Tensor]:
    """The row splits and the values, of one dtype, of an integer range for each row."""
    splits, values = apply(coordinates.RANGE, starts, limits, deltas)
    return casts.cast(splits, values.dtype), values


def row_splits_to_segment_ids(splits: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """For each value, the number of its row."""
    with op_scope(name, "RaggedSplitsToSegmentIds", splits):
        ids = apply(coordinates.ROW_IDS, as_integers(splits, "splits"))
        return casts.cast(ids, out_type or ids.dtype)


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None, name: str | None = None
) -> Tensor:
    """The row splits for sorted `segment_ids`."""
    with op_scope(name, "SegmentIdsToRaggedSplits", segment_ids):
        splits = splits_from_ids(as_integers(segment_ids, "segment_ids"), num_segments)
        return casts.cast(splits, out_type or splits.dtype)
