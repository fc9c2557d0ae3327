"""Making ragged tensors: from lists, from ranges, from feeds and from each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes, nest, shapes
from headrace._src.core.tensor_shape import as_shape
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.library.ragged import dense, indexing, partitions, tensor as rt, values as lists
from headrace._src.ops import binary, casts, coordinates, joining, shaping, sources
from headrace._src.ops.coordinates import provided_same

_WIDENING = (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64)


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """Nested lists as a RaggedTensor, or as a tensor if no dimension is ragged."""
    items, shape, nested = lists.split_lists(pylist, ragged_rank, inner_shape, row_splits_dtype)
    with op_scope(name, "RaggedConstant"):
        result: Any = convert(items, dtype, "values")
        result = result if shape in (None, result.spec.shape) else shaping.reshape(result, shape)
        for splits in reversed(nested):
            result = rt.ragged(result, convert(splits, name="row_splits"))
        return result


def placeholder(
    dtype: Any, ragged_rank: int, value_shape: Any = None, name: str | None = None
) -> Any:
    """A RaggedTensor that must be fed a RaggedTensorValue."""
    if ragged_rank == 0:
        return sources.placeholder(dtype, value_shape, name)
    with op_scope(name, "RaggedPlaceholder"):
        inner = as_shape(value_shape)
        result: Any = sources.placeholder(
            dtype, None if inner is None else (None, *inner), "values"
        )
        for level in reversed(range(ragged_rank)):
            splits = sources.placeholder(dtypes.int64, [None], f"row_splits_{level}")
            result = rt.ragged(result, splits)
        return result


def row_ranges(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> rt.RaggedTensor:
    """One range for each row. Each argument is a vector, or a scalar for all rows."""
    with op_scope(name, "RaggedRange", starts, limits, deltas):
        given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
        bounds = [convert(bound, hint=dtype) for bound in given]
        if dtype is None:
            dtype = next((d for d in _WIDENING[::-1] if d in {b.dtype for b in bounds}), None)
        splits, values = apply(coordinates.RANGE, *(casts.cast(b, dtype) for b in bounds))
        return rt.ragged(values, casts.cast(splits, row_splits_dtype))


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `op` with the flat values of the RaggedTensors, which must have the same rows."""
    found = [x for x in nest.flatten((args, kwargs)) if isinstance(x, rt.RaggedTensor)]
    if not found:
        return op(*args, **kwargs)
    dtype = dense.splits_dtype(*found)
    first, *others = (x.with_row_splits_dtype(dtype) for x in found)
    nested = first.nested_row_splits
    for other in others:
        shapes.merge_dim(first.ragged_rank, other.ragged_rank, "The ragged ranks")
        pairs = zip(nested, other.nested_row_splits, strict=True)
        nested = tuple(provided_same(a, a, b, "the row splits") for a, b in pairs)
    args, kwargs = nest.map_structure(rt.flat, (args, kwargs))
    return first._rebuild([first.flat_values, *nested]).with_flat_values(op(*args, **kwargs))


def _operands(values: Any) -> list[Any]:
    values = values if isinstance(values, (list, tuple)) else [values]
    if not values:
        raise ValueError("There must be at least one tensor to join.")
    hint = next((x.dtype for x in values if isinstance(x, rt.RaggedTensor)), None)
    parts = [rt.as_ragged_or_tensor(x, hint) for x in values]
    if len(ranks := {x.shape.rank for x in parts} - {None}) > 1:
        raise ValueError(f"The tensors must have one rank, but have {sorted(ranks)}.")
    return parts


def concat(values: Any, axis: Any, name: str | None = None) -> Any:
    """Ragged and dense tensors end to end along `axis`."""
    with op_scope(name, "RaggedConcat", *map(rt.flat, nest.flatten(values))):
        parts = _operands(values)
        return _concat(parts, rt.normalize_axis(parts[0], axis))


def _concat(parts: Sequence[Any], axis: int) -> Any:
    if not any(isinstance(x, rt.RaggedTensor) for x in parts):
        return joining.concat(parts, axis)
    dtype = dense.splits_dtype(*parts)
    rows = [dense.as_rows(x, dtype) for x in parts]
    values = _concat([x.values for x in rows], axis - 1 if axis > 1 else 0)
    sizes, splits = [x._row_length for x in rows], rows[0].row_splits
    if axis == 0:
        splits = partitions.splits_from_lengths(joining.concat([x.row_lengths() for x in rows], 0))
        return rt.ragged(values, splits, sizes[0] if len(set(sizes)) == 1 else None)
    if axis > 1:
        for other in rows[1:]:
            splits = provided_same(splits, splits, other.row_splits, "the row splits")
        return rt.ragged(values, splits, sizes[0])
    ids = casts.cast(joining.concat([x.value_rowids() for x in rows], 0), dtypes.int64)
    values = indexing.take_rows(values, coordinates.sorting_order(ids[:, None]))
    splits = binary.add_n([x.row_splits for x in rows])
    return rt.ragged(values, splits, None if None in sizes else sum(sizes))


def stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    """Ragged and dense tensors side by side along a new `axis`. Their sizes may differ."""
    with op_scope(name, "RaggedConcat", *map(rt.flat, nest.flatten(values))):
        parts = _operands(values)
        rank, axis = parts[0].shape.rank, rt.normalize_axis(parts[0], axis, 1)
        is_dense = not any(isinstance(x, rt.RaggedTensor) for x in parts)
        if is_dense and rank is not None and axis >= rank - 1 and (rank, axis) != (1, 0):
            return joining.stack(parts, axis)
        dtype = dense.splits_dtype(*parts)
        if rank != 1:
            parts = [dense.as_rows(x, dtype) for x in parts]
            parts = [rt.ragged(x.values, x.row_splits) for x in parts]
        if axis > 0:
            return _concat([dense.expand_dims(x, axis) for x in parts], axis)
        counts = joining.stack([rt.count_rows(x, dtype) for x in parts])
        return rt.ragged(_concat(parts, 0), partitions.splits_from_lengths(counts))


def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: Any, name: str | None = None
) -> rt.RaggedTensor:
    """A row for each partition, of the slices of `data` that `partitions` deals into it."""
    with op_scope(name, "RaggedStackDynamicPartitions", rt.flat(data), rt.flat(partitions)):
        data, ids = rt.as_ragged_or_tensor(data), rt.as_ragged_or_tensor(partitions)
        if ids.shape.rank is None:
            raise ValueError("The rank of partitions must be known.")
        dtype = data.row_splits.dtype if isinstance(data, rt.RaggedTensor) else ids.dtype
        if ids.shape.rank == 0:
            data, ids = dense.expand_dims(data, 0), ids[None]
        while ids.shape.rank > 1:
            data, ids = dense.as_rows(data), dense.as_rows(ids)
            what = "the row splits of data and partitions"
            flat_ids = provided_same(ids.flat_values, data.row_splits, ids.row_splits, what)
            data, ids = data.values, ids.with_flat_values(flat_ids).values
        what = "the numbers of rows in data and partitions"
        ids = provided_same(ids, rt.count_rows(data), rt.count_rows(ids), what)
        order = coordinates.sorting_order(casts.cast(ids, dtypes.int64)[:, None])
        rows = casts.cast(coordinates.take(ids, order), dtype)
        values = indexing.take_rows(data, order)
        return rt.RaggedTensor.from_value_rowids(values, rows, num_partitions)
