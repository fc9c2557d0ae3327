"""Building the sparse and ragged features that are stored as several plain ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library.parsing.features import RaggedFeature, SparseFeature
from headrace._src.library.ragged import partitions
from headrace._src.library.ragged.tensor import RaggedTensor, count_rows, ragged
from headrace._src.library.sparse import layout
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import binary, casts, gathering, joining, logic, segments, shaping
from headrace._src.ops.coordinates import provided


def index_keys(feature: SparseFeature) -> list[Any]:
    keys = feature.index_key
    return [keys] if isinstance(keys, (str, bytes)) else list(keys)


def sparse_feature(feature: SparseFeature, parsed: Mapping[str, Any]) -> SparseTensor:
    values = parsed[feature.value_key]
    ids = [parsed[key].values for key in index_keys(feature)]
    size = shaping.reshape(convert(feature.size, hint=dtypes.int64), [len(ids)])
    indices = joining.concat([values.indices[:, :-1], joining.stack(ids, 1)], 1)
    dims = joining.concat([values.dense_shape[:-1], casts.cast(size, dtypes.int64)], 0)
    result = SparseTensor(indices, values.values, dims)
    return result if feature.already_sorted else layout.reorder(result)


def ragged_feature(key: str, feature: RaggedFeature, parsed: Mapping[str, Any]) -> Any:
    values = parsed[feature.value_key or key]
    for partition in reversed(feature.partitions):
        is_uniform = isinstance(partition, RaggedFeature.UniformRowLength)
        given = partition.length if is_uniform else parsed[partition.key]
        depth = getattr(parsed[feature.value_key or key], "ragged_rank", 0)
        values = _cut(values, depth, type(partition), given, feature)
    return values


def _cut(values: Any, depth: int, kind: type, given: Any, feature: RaggedFeature) -> Any:
    """Cuts the lists under `depth` ragged axes, which are those of the batch and the steps."""
    if depth == 0:
        return _cut_one(values, kind, given, feature)
    if depth == 1:
        return _cut_each(values, kind, given, feature)
    rows = _cut(values.values, depth - 1, kind, getattr(given, "values", given), feature)
    return ragged(rows, values.row_splits)


def _cut_one(values: Any, kind: type, given: Any, feature: RaggedFeature) -> Any:
    if kind is RaggedFeature.UniformRowLength and not isinstance(values, RaggedTensor):
        return shaping.reshape(values, [-1, given, *values.shape[1:]])
    given = casts.cast(given, feature.row_splits_dtype)
    build: Any = {
        RaggedFeature.RowSplits: RaggedTensor.from_row_splits,
        RaggedFeature.RowLengths: RaggedTensor.from_row_lengths,
        RaggedFeature.RowStarts: RaggedTensor.from_row_starts,
        RaggedFeature.RowLimits: RaggedTensor.from_row_limits,
        RaggedFeature.ValueRowIds: RaggedTensor.from_value_rowids,
        RaggedFeature.UniformRowLength: RaggedTensor.from_uniform_row_length,
    }[kind]
    return build(values, given, validate=feature.validate)


def _cut_each(lists: RaggedTensor, kind: type, given: Any, feature: RaggedFeature) -> RaggedTensor:
    """Cuts all the lists as one, with each partition moved to where its list starts."""
    bounds = lists.row_splits
    if kind is RaggedFeature.UniformRowLength:
        outer = bounds // given
        if feature.validate:
            outer = _provided_fitting(outer, outer * given, bounds)
        return ragged(_cut_one(lists.values, kind, given, feature), outer)
    if kind is RaggedFeature.RowSplits:
        kind, given = RaggedFeature.RowLimits, given[:, 1:]
    owners = given.value_rowids()
    numbers, outer = (casts.cast(x, bounds.dtype) for x in (given.values, given.row_splits))
    if kind is RaggedFeature.ValueRowIds:
        counts = segments.unsorted_segment_max(numbers + 1, owners, count_rows(lists))
        outer = partitions.splits_from_lengths(binary.maximum(counts, 0))
        numbers += gathering.gather(outer, owners)
    elif kind is not RaggedFeature.RowLengths:
        numbers += gathering.gather(bounds, owners)
    rows = _cut_one(lists.values, kind, numbers, feature)
    if feature.validate:
        outer = _provided_fitting(outer, gathering.gather(rows.row_splits, outer), bounds)
    return ragged(rows, outer)


def _provided_fitting(value: Tensor, covered: Tensor, bounds: Tensor) -> Tensor:
    message = "the rows must cover the values of each example, which split at {}, not at {}"
    return provided(value, logic.equal(covered, bounds), message, bounds, covered)
