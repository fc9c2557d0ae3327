"""Picking rows of a ragged tensor, and parts of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import dense, partitions, tensor as rt
from headrace._src.ops import binary, casts, filling, logic
from headrace._src.ops.coordinates import provided, provided_same, take


def from_ranges(values: Any, starts: Tensor, limits: Tensor, step: Any = 1) -> rt.RaggedTensor:
    """Rows that each hold one range of `values`."""
    splits, positions = partitions.ranges(starts, limits, step)
    return rt.ragged(take_rows(values, positions), splits)


def take_rows(x: Any, rows: Tensor) -> Any:
    """The rows of a ragged or dense tensor that the vector `rows` names."""
    if not isinstance(x, rt.RaggedTensor):
        return take(x, rows)
    found = from_ranges(x.values, take(x.row_starts(), rows), take(x.row_limits(), rows))
    return rt.ragged(found.values, found.row_splits, x._row_length)


def getitem(x: Any, key: Any) -> Any:
    """`x[key]`, for integers, slices, an ellipsis and `tf.newaxis`."""
    items = list(key) if isinstance(key, (list, tuple)) else [key]
    if not items:
        return x
    if not isinstance(x, rt.RaggedTensor):
        return x[tuple(items)]
    first, *rest = _without_ellipsis(items, x.shape.rank)
    if first is None:
        return dense.expand_dims(getitem(x, rest), 0)
    if not isinstance(first, slice):
        return getitem(_row(x, first), rest)
    if not _is_whole(first):
        x = take_rows(x, filling.range(x.nrows())[first])
    return _within_rows(x, rest)


def _without_ellipsis(items: list[Any], rank: int | None) -> list[Any]:
    used = sum(item is not None and item is not ... for item in items)
    if rank is not None and used > rank:
        raise IndexError(f"Too many indices for a RaggedTensor of rank {rank}.")
    at = next((n for n, item in enumerate(items) if item is ...), None)
    if at is None:
        return items
    if rank is None:
        raise ValueError("An ellipsis needs the rank of the RaggedTensor, which is not known.")
    return items[:at] + [slice(None)] * (rank - used) + items[at + 1 :]


def _is_whole(item: slice) -> bool:
    return item.start is None and item.stop is None and item.step is None


def _row(x: rt.RaggedTensor, row: Any) -> Any:
    count = shapes.size(x.row_splits.spec.shape)
    if isinstance(row, int) and count is not None and not 1 - count <= row < count - 1:
        raise IndexError(f"Row {row} is out of bounds for {count - 1} rows.")
    return getitem(x.values, slice(x.row_starts()[row], x.row_limits()[row]))


def _within_rows(x: rt.RaggedTensor, items: Sequence[Any]) -> Any:
    if not items:
        return x
    first, *rest = items
    if first is None:
        return dense.expand_dims(_within_rows(x, rest), 1)
    if isinstance(first, slice):
        x = x if _is_whole(first) else _slice_rows(x, first)
        return x.with_values(getitem(x.values, [slice(None), *rest])) if rest else x
    if x._row_length is None:
        raise ValueError("Cannot index into an inner ragged dimension. Use a slice.")
    column = filling.range(x.uniform_row_length)[first]
    return getitem(take_rows(x.values, x.row_starts() + column), [slice(None), *rest])


def _slice_rows(x: rt.RaggedTensor, item: slice) -> rt.RaggedTensor:
    """Python's slice of each row."""
    lengths, dtype = x.row_lengths(), x.row_splits.dtype
    step = _integer(1 if item.step is None else item.step, dtype)
    lowest = -casts.cast(step < 0, dtype)
    highest = lengths + lowest

    def bound(given: Any, forward: Tensor, backward: Tensor) -> Tensor:
        if given is None:
            return logic.where(step < 0, backward, forward)
        at = _integer(given, dtype)
        return binary.minimum(
            binary.maximum(logic.where(at < 0, at + lengths, at), lowest), highest
        )

    start, stop = bound(item.start, lowest, highest), bound(item.stop, highest, lowest)
    found = from_ranges(x.values, x.row_starts() + start, x.row_starts() + stop, step)
    if x._row_length is None or any(map(is_tensor, (item.start, item.stop, item.step))):
        return found
    return rt.ragged(found.values, found.row_splits, len(range(x._row_length)[item]))


def _integer(value: Any, dtype: Any) -> Tensor:
    tensor = convert(value, hint=dtype)
    if not tensor.dtype.is_integer or tensor.spec.rank:
        raise TypeError(f"A slice may hold only scalar integers, but got {value!r}.")
    return casts.cast(tensor, dtype)


def gather(params: Any, indices: Any, axis: int, batch_dims: int) -> Any:
    if axis == 0:
        if isinstance(indices, rt.RaggedTensor):
            return indices.with_flat_values(gather(params, indices.flat_values, 0, 0))
        if not isinstance(params, rt.RaggedTensor) or indices.spec.rank == 1:
            return take_rows(params, indices)
        if indices.spec.rank is None:
            raise ValueError("The rank of indices into a RaggedTensor must be known.")
        if indices.spec.rank == 0:
            return take_rows(params, indices[None]).values
        return gather(params, dense.as_rows(indices, params.row_splits.dtype), 0, 0)
    dtype = dense.splits_dtype(params, indices)
    params = dense.as_rows(params, dtype)
    if batch_dims == 0 and axis > 1:
        return params.with_values(gather(params.values, indices, axis - 1, 0))
    if batch_dims == 0:
        # Every row gets its own copy of the indices.
        copies = filling.zeros([params.nrows()], dtype)
        indices = take_rows(dense.expand_dims(indices, 0), copies)
    elif (axis, batch_dims) != (1, 1):
        raise NotImplementedError("A ragged gather takes only batch_dims 0, or 1 along axis 1.")
    return gather(params.values, _among_values(params, indices), 0, 0)


def _among_values(params: rt.RaggedTensor, indices: Any) -> Any:
    """Indices within each row of `params`, as indices of its values."""
    what, dtype = "the numbers of rows in params and indices", params.row_splits.dtype
    starts = provided_same(params.row_starts(), params.nrows(), rt.count_rows(indices, dtype), what)
    by_row = (slice(None), *[None] * (indices.shape.rank - 1))
    indices, lengths = casts.cast(indices, dtype), params.row_lengths()[by_row]
    inside = rt.flat((indices >= 0) & (indices < lengths))
    message = "the indices {} are not all inside their rows"
    return indices + provided(starts, inside, message, rt.flat(indices))[by_row]


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """`data` without the parts where `mask` is false. The masked dimensions all remain."""
    with op_scope(name, "RaggedMask", rt.flat(data), rt.flat(mask)):
        data, mask = rt.as_ragged_or_tensor(data), rt.as_ragged_or_tensor(mask, dtypes.bool_)
        if not mask.shape.rank:
            raise ValueError(f"The mask must have a known rank of 1 or more, not {mask.shape}.")
        if mask.dtype is not dtypes.bool_:
            raise TypeError(f"The mask must be bool, but is {mask.dtype.name}.")
        if mask.shape.rank == 1:
            what = "the numbers of rows in the data and the mask"
            counts = rt.count_rows(data), rt.count_rows(mask)
            return take_rows(data, provided_same(logic.where(mask)[:, 0], *counts, what))
        dtype = dense.splits_dtype(data, mask)
        data, mask = dense.as_rows(data, dtype), dense.as_rows(mask, dtype)
        what = "the row splits of the data and the mask"
        splits = provided_same(data.row_splits, data.row_splits, mask.row_splits, what)
        values = boolean_mask(data.values, mask.values)
        if mask.shape.rank > 2:
            return rt.ragged(values, splits, data._row_length)
        kept_before = partitions.splits_from_lengths(casts.cast(mask.values, dtype))
        return rt.ragged(values, take(kept_before, splits))
