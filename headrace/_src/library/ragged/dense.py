"""Between ragged and dense tensors, and between their dimensions."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import indexing, tensor as rt
from headrace._src.ops import (
    binary,
    casts,
    filling,
    joining,
    logic,
    reductions,
    scattering,
    shaping,
)
from headrace._src.ops.coordinates import provided_same, take


def uniform_rows(values: Any, nrows: Any, size: Any, dtype: Any) -> rt.RaggedTensor:
    """`values` as `nrows` rows of one `size`."""
    size = casts.cast(size, dtype)
    splits = filling.range(casts.cast(nrows, dtype) + 1) * size
    return rt.ragged(values, splits, shapes.size(size.spec.items()))


def as_rows(x: Any, dtype: Any = dtypes.int64) -> rt.RaggedTensor:
    """`x` as a RaggedTensor, with row splits of `dtype`."""
    if isinstance(x, rt.RaggedTensor):
        return x.with_row_splits_dtype(dtype)
    shapes.with_rank_at_least(x.spec.shape, 2, "A tensor with rows")
    dims = shaping.shape(x, dtypes.int64)
    values = shaping.reshape(x, joining.concat([[dims[0] * dims[1]], dims[2:]], 0))
    return uniform_rows(values, dims[0], dims[1], dtype)


def splits_dtype(*values: Any) -> Any:
    """int32 if that is what all the RaggedTensors among `values` have."""
    found = {x.row_splits.dtype for x in values if isinstance(x, rt.RaggedTensor)}
    return dtypes.int32 if found == {dtypes.int32} else dtypes.int64


def fully_ragged(x: rt.RaggedTensor) -> rt.RaggedTensor:
    """`x` with a vector for its flat values."""
    if x.shape.rank is None:
        raise ValueError("This needs the rank of the RaggedTensor, which is not known.")
    while x.flat_values.spec.rank != 1:
        x = x.with_flat_values(as_rows(x.flat_values, x.row_splits.dtype))
    return x


def positions_in_rows(x: rt.RaggedTensor, rows: Tensor) -> Tensor:
    """Each value's place in its row, given the `rows` that the values are in."""
    return filling.range(rt.count_rows(rows, rows.dtype)) - take(x.row_splits, rows)


def coordinates_of(x: rt.RaggedTensor) -> Tensor:
    """For each of the flat values, its index along the first axis and each ragged one."""
    found = None
    for level in x.with_row_splits_dtype(dtypes.int64)._levels:
        rows = level.value_rowids()
        outer = rows[:, None] if found is None else take(found, rows)
        found = joining.concat([outer, positions_in_rows(level, rows)[:, None]], 1)
    assert found is not None
    return found


def to_tensor(x: rt.RaggedTensor, default_value: Any, shape: Any) -> Tensor:
    dims = x.bounding_shape(out_type=dtypes.int64)
    shape = as_shape(shape) if isinstance(shape, TensorShape) else shape
    if shape is not None:
        if not is_tensor(shape):
            shape = [casts.cast(-1 if n is None else n, dtypes.int64) for n in shape]
        shape = casts.cast(shape, dtypes.int64)
        shapes.merge(shape.spec.shape, dims.spec.shape, "The length of shape and the rank")
        dims = logic.where(shape < 0, dims, shape)
        x = x if x.shape.rank is None else fully_ragged(x)
    places, values = coordinates_of(x), x.flat_values
    if shape is not None:
        inside = logic.where(reductions.reduce_all(places < dims[: x.ragged_rank + 1], 1))[:, 0]
        places, values = take(places, inside), take(values, inside)
    default = filling.zeros((), x.dtype) if default_value is None else default_value
    base = shaping.broadcast_to(convert(default, x.dtype, "default_value"), dims)
    if shape is not None and (wanted := shape.spec.items()) is not None:
        base.set_shape([None if n is None or n < 0 else n for n in wanted])
    return scattering.tensor_scatter_nd_update(base, places, values)


def from_tensor(x: Any, lengths: Any, padding: Any, rank: int, dtype: Any) -> rt.RaggedTensor:
    if lengths is not None and padding is not None:
        raise ValueError("Give lengths or padding, but not both.")
    if rank < 1:
        raise ValueError(f"ragged_rank must be 1 or more, but is {rank}.")
    rows = as_rows(x, dtype)
    if isinstance(lengths, (list, tuple)) and lengths and convert(lengths[0]).spec.rank != 0:
        if rank not in (1, len(lengths)):
            raise ValueError(
                f"ragged_rank is {rank}, but there are {len(lengths)} lists of lengths."
            )
        rows, inner = _cut(rows, lengths[0]), lengths[1:]
        return rows.with_values(from_tensor(rows.values, inner, None, 1, dtype)) if inner else rows
    if rank > 1:
        return rows.with_values(from_tensor(rows.values, lengths, padding, rank - 1, dtype))
    if padding is not None:
        differs = logic.not_equal(x, convert(padding, x.dtype, "padding"))
        differs = reductions.reduce_any(differs, filling.range(2, shaping.rank(x)))
        ends = filling.range(shaping.shape(x)[1]) + 1
        lengths = reductions.reduce_max(logic.where(differs, ends, 0), 1)
    return rows if lengths is None else _cut(rows, lengths)


def _cut(rows: rt.RaggedTensor, lengths: Any) -> rt.RaggedTensor:
    lengths, starts = casts.cast(lengths, rows.row_splits.dtype), rows.row_starts()
    what = "the shapes of lengths and of the rows"
    lengths = provided_same(lengths, shaping.shape(lengths), shaping.shape(starts), what)
    kept = binary.minimum(binary.maximum(lengths, 0), rows.row_lengths())
    return indexing.from_ranges(rows.values, starts, starts + kept)


def merge_dims(x: Any, outer: int, inner: int) -> Any:
    if outer == inner:
        return x
    if not isinstance(x, rt.RaggedTensor):
        dims = shaping.shape(x)
        merged = reductions.reduce_prod(dims[outer : inner + 1])
        return shaping.reshape(x, joining.concat([dims[:outer], [merged], dims[inner + 1 :]], 0))
    if outer == 0:
        return merge_dims(x.values, 0, inner - 1)
    if outer > 1:
        return x.with_values(merge_dims(x.values, outer - 1, inner - 1))
    below = as_rows(x.values, x.row_splits.dtype)
    size = shapes.size((x._row_length, below._row_length))
    merged_rows = rt.ragged(below.values, take(below.row_splits, x.row_splits), size)
    return merge_dims(merged_rows, 1, inner - 1)


def expand_dims(x: Any, axis: int) -> Any:
    if not isinstance(x, rt.RaggedTensor):
        return shaping.expand_dims(x, axis)
    if axis > 1:
        return x.with_values(expand_dims(x.values, axis - 1))
    nrows, size = (1, x.nrows()) if axis == 0 else (x.nrows(), 1)
    return uniform_rows(x, nrows, size, x.row_splits.dtype)
