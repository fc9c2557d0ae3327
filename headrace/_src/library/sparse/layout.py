"""Functions that move, drop or add the entries of sparse tensors."""

from __future__ import annotations

import itertools
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, is_tensor, op_scope
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.tensor import Tensor
from headrace._src.library.sparse.tensor import SparseTensor, checked, parts_of, to_dense
from headrace._src.ops import (
    arguments,
    binary,
    casts,
    coordinates,
    filling,
    gathering,
    joining,
    logic,
    reductions,
    scattering,
    segments,
    shaping,
)
from headrace._src.ops.arrays import sets
from headrace._src.ops.coordinates import provided, provided_same, take


def _int64(value: Any) -> Tensor:
    return casts.cast(convert(value, hint=dtypes.int64), dtypes.int64)


def _entries(sp: SparseTensor, positions: Tensor) -> SparseTensor:
    return SparseTensor(take(sp.indices, positions), take(sp.values, positions), sp.dense_shape)


def in_order(sp: SparseTensor) -> SparseTensor:
    return _entries(sp, coordinates.sorting_order(sp.indices))


def _axis(sp: SparseTensor, axis: Any, extra: int = 0) -> Any:
    """`axis` counted from the front, among the axes of `sp` and `extra` more."""
    if sp.shape.rank is not None and not is_tensor(axis):
        return shapes.normalize_axis(axis, sp.shape.rank + extra)
    axis, rank = casts.cast(axis, dtypes.int32), shaping.size(sp.dense_shape) + extra
    inside = (axis >= -rank) & (axis < rank)
    return provided(axis, inside, "axis {} does not fit rank {}", axis, rank) % rank


def _with_size(dims: Tensor, axis: Any, size: Any) -> Tensor:
    return joining.concat([dims[:axis], [size], dims[axis + 1 :]], 0)


def with_axes(sp: SparseTensor, axes: Any) -> SparseTensor:
    """The same entries with only `axes`, in that order. The rank stands for a new one of size 1."""
    indices = gathering.gather(joining.pad(sp.indices, [[0, 0], [0, 1]]), axes, axis=1)
    dims = gathering.gather(joining.concat([sp.dense_shape, [1]], 0), axes)
    return SparseTensor(indices, sp.values, dims)


def eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> SparseTensor:
    """A matrix with ones on its diagonal."""
    with op_scope(name, "eye", num_rows, num_columns):
        rows = _int64(num_rows)
        columns = rows if num_columns is None else _int64(num_columns)
        count = binary.minimum(rows, columns)
        diagonal = filling.range(count)
        ones = filling.ones([count], dtype)
        return SparseTensor(joining.stack([diagonal, diagonal], 1), ones, [rows, columns])


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The same tensor with its entries in row-major order."""
    with op_scope(name, "SparseReorder", *parts_of(sp_input)):
        return in_order(checked(sp_input))


def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    """The same elements in row-major order under another shape, which may have one -1."""
    with op_scope(name, "SparseReshape", *parts_of(sp_input)) as scope:
        sp = checked(sp_input)
        indices, dims = apply(
            coordinates.RESHAPE, sp.indices, sp.dense_shape, _int64(shape), name=scope
        )
        return SparseTensor(indices, sp.values, dims)


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """The tensor with its axes permuted, by default reversed."""
    with op_scope(name, "SparseTranspose", *parts_of(sp_input)):
        sp = checked(sp_input)
        axes = filling.range(shaping.size(sp.dense_shape))
        if perm is None:
            return in_order(with_axes(sp, axes[::-1]))
        perm = casts.cast(perm, dtypes.int32)
        undone = take(perm, scattering.invert_permutation(perm))
        indices = provided_same(sp.indices, undone, axes, "the sorted perm and the axes")
        return in_order(with_axes(SparseTensor(indices, sp.values, sp.dense_shape), perm))


def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    """The tensor with a new axis of size 1, by default the last."""
    with op_scope(name, "expand_dims", *parts_of(sp_input)):
        sp = SparseTensor.from_value(sp_input)
        at, rank = _axis(sp, -1 if axis is None else axis, 1), shaping.size(sp.dense_shape)
        axes = filling.range(rank)
        return with_axes(sp, joining.concat([axes[:at], [rank], axes[at:]], 0))


def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    """The entries for which the vector `to_retain` is true."""
    with op_scope(None, "SparseRetain", *parts_of(sp_input)):
        sp, keep = SparseTensor.from_value(sp_input), convert(to_retain, hint=dtypes.bool_)
        what = "the shapes of to_retain and the values"
        shapes.merge(keep.spec.shape, sp.values.spec.shape, what.capitalize())
        positions = logic.where(keep)[:, 0]
        dims = shaping.shape(keep), shaping.shape(sp.values)
        return _entries(sp, provided_same(positions, *dims, what))


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """The same entries in a shape that is no smaller, or by default the least that holds them."""
    with op_scope(None, "SparseResetShape", *parts_of(sp_input)):
        sp = checked(sp_input)
        if new_shape is None:
            least = binary.maximum(reductions.reduce_max(sp.indices, 0), -1) + 1
            return SparseTensor(sp.indices, sp.values, least)
        result = SparseTensor(sp.indices, sp.values, _int64(new_shape))
        message = "the new shape {} is smaller than {}"
        pairs = zip(result._dims or (), sp._dims or (), strict=False)
        if any(new is not None and old is not None and new < old for new, old in pairs):
            raise ValueError(message.capitalize().format(result.shape, sp.shape) + ".")
        dims = result.dense_shape
        indices = provided(sp.indices, dims >= sp.dense_shape, message, dims, sp.dense_shape)
        return SparseTensor(indices, sp.values, dims)


def slice(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    """The block of `size` at `start`, or as much of it as is inside the tensor."""
    with op_scope(name, "SparseSlice", *parts_of(sp_input)):
        sp, start, size = checked(sp_input), _int64(start), _int64(size)
        indices, rank = sp.indices, shaping.shape(sp.dense_shape)
        for bound in (start, size):
            what = "the length of start or size and the rank"
            indices = provided_same(indices, shaping.shape(bound), rank, what)
        message = "start {} and size {} must not be negative"
        indices = provided(indices, (start >= 0) & (size >= 0), message, start, size)
        dims = binary.maximum(binary.minimum(size, sp.dense_shape - start), 0)
        return _block(SparseTensor(indices, sp.values, sp.dense_shape), start, dims)


def _block(sp: SparseTensor, start: Tensor, dims: Tensor) -> SparseTensor:
    moved = sp.indices - start
    inside = reductions.reduce_all((moved >= 0) & (moved < dims), 1)
    return _entries(SparseTensor(moved, sp.values, dims), logic.where(inside)[:, 0])


def split(
    sp_input: Any = None, num_split: Any = None, axis: Any = None, name: str | None = None
) -> list[SparseTensor]:
    """`num_split` slices along `axis`. If they cannot be equal, the first ones are one longer."""
    if sp_input is None or num_split is None or axis is None or num_split < 1:
        raise ValueError("split needs sp_input, an axis, and a num_split of 1 or more.")
    with op_scope(name, "SparseSplit", *parts_of(sp_input)):
        sp = checked(sp_input)
        at = _axis(sp, axis)
        total, origin = sp.dense_shape[at], filling.zeros_like(sp.dense_shape)
        message = f"cannot split a dimension of {{}} into {num_split} parts"
        indices = provided(sp.indices, total >= num_split, message, total)
        sp = SparseTensor(indices, sp.values, sp.dense_shape)
        short, extras = total // num_split, total % num_split
        ends = [n * short + binary.minimum(extras, n) for n in range(num_split + 1)]
        return [
            _block(sp, _with_size(origin, at, low), _with_size(sp.dense_shape, at, high - low))
            for low, high in itertools.pairwise(ends)
        ]


class KeywordRequired:
    def __repr__(self) -> str:
        return "KeywordRequired()"


_KEYWORD_REQUIRED = KeywordRequired()


def split_v1(
    keyword_required: Any = _KEYWORD_REQUIRED,
    sp_input: Any = None,
    num_split: Any = None,
    axis: Any = None,
    name: str | None = None,
    split_dim: Any = None,
) -> list[SparseTensor]:
    if keyword_required is not _KEYWORD_REQUIRED:
        raise ValueError("sparse_split takes only keyword arguments.")
    return split(sp_input, num_split, arguments.either("axis", axis, "split_dim", split_dim), name)


def concat(
    axis: Any, sp_inputs: Any, expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    """The tensors end to end. Their other dimensions must agree, unless they are to be expanded."""
    if not isinstance(sp_inputs, (list, tuple)) or not sp_inputs:
        raise TypeError(f"concat needs a list of SparseTensors, but got {sp_inputs!r:.100}.")
    with op_scope(name, "SparseConcat", *parts_of(*sp_inputs)):
        parts = [checked(sp) for sp in sp_inputs]
        at, origin = _axis(parts[0], axis), filling.zeros_like(parts[0].dense_shape)
        others = [_with_size(sp.dense_shape, at, 0) for sp in parts]
        dims, offset, moved = others[0], origin[at], []
        for sp, other in zip(parts, others, strict=True):
            indices = sp.indices + _with_size(origin, at, offset)
            if expand_nonconcat_dims:
                dims = binary.maximum(dims, other)
            else:
                indices = provided_same(indices, dims, other, "the shapes off the joined axis")
            moved.append(indices)
            offset += sp.dense_shape[at]
        values = joining.concat([sp.values for sp in parts], 0)
        return in_order(
            SparseTensor(joining.concat(moved, 0), values, _with_size(dims, at, offset))
        )


def concat_v1(
    axis: Any,
    sp_inputs: Any,
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: Any = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    axis = arguments.either("axis", axis, "concat_dim", concat_dim)
    return concat(axis, sp_inputs, bool(expand_nonconcat_dim or expand_nonconcat_dims), name)


def fill_empty_rows(
    sp_input: Any, default_value: Any, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """The tensor with `default_value` first in each empty row, and whether each row was empty."""
    with op_scope(name, "SparseFillEmptyRows", *parts_of(sp_input)):
        return with_rows_filled(checked(sp_input), default_value)[:2]


def with_rows_filled(sp: SparseTensor, default_value: Any) -> tuple[SparseTensor, Tensor, Tensor]:
    """What `fill_empty_rows` gives, and the order that it puts the old and new entries in."""
    rows = sp.indices[:, 0]
    rows = provided(rows, rows >= 0, "the rows {} must not be negative", rows)
    counts = segments.unsorted_segment_sum(filling.ones_like(rows), rows, sp.dense_shape[0])
    is_empty = logic.equal(counts, 0)
    added = joining.pad(logic.where(is_empty), [[0, 0], [0, shaping.size(sp.dense_shape) - 1]])
    fillers = filling.fill(shaping.shape(added)[:1], convert(default_value, sp.dtype))
    indices = joining.concat([sp.indices, added], 0)
    joined = SparseTensor(indices, joining.concat([sp.values, fillers], 0), sp.dense_shape)
    order = coordinates.sorting_order(indices[:, :1])
    return _entries(joined, order), is_empty, order


def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    """A dense tensor whose last axis is true at the ids that the last axis of `sp_input` holds."""
    with op_scope(name, "SparseToIndicator", *parts_of(sp_input)) as scope:
        sp = checked(sp_input)
        if sp.dtype not in dtypes.INDICES:
            raise TypeError(f"The ids must be int32 or int64, but are {sp.dtype.name}.")
        indices = joining.concat([sp.indices[:, :-1], _int64(sp.values)[:, None]], 1)
        dims = joining.concat([sp.dense_shape[:-1], [_int64(vocab_size)]], 0)
        present = SparseTensor(indices, filling.ones_like(sp.values, dtypes.bool_), dims)
        return to_dense(present, validate_indices=False, name=scope)


def merge(
    sp_ids: Any,
    sp_values: Any,
    vocab_size: Any,
    name: str | None = None,
    already_sorted: bool = False,
) -> SparseTensor:
    """`sp_values`, with the ids in place of the last coordinate. Lists of ids give several axes."""
    if not isinstance(sp_ids, list):
        sp_ids, vocab_size = [sp_ids], [vocab_size]
    if not isinstance(vocab_size, (list, tuple)) or len(vocab_size) != len(sp_ids):
        raise ValueError(f"vocab_size must be a list of {len(sp_ids)} sizes, not {vocab_size!r}.")
    with op_scope(name, "SparseMerge", *parts_of(*sp_ids, sp_values)):
        ids = [SparseTensor.from_value(sp) for sp in sp_ids]
        columns = [_int64(sp.values)[:, None] for sp in ids]
        indices = joining.concat([ids[0].indices[:, :-1], *columns], 1)
        dims = joining.concat([ids[0].dense_shape[:-1], list(map(_int64, vocab_size))], 0)
        merged = SparseTensor(indices, SparseTensor.from_value(sp_values).values, dims)
        return merged if already_sorted else in_order(merged)


def mask(a: IndexedSlices, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """The slices of `a` whose index is not among `mask_indices`."""
    with op_scope(name, "sparse_mask", a.values, mask_indices):
        dropped = shaping.reshape(convert(mask_indices, a.indices.dtype), [-1])
        indices, kept = sets.setdiff1d(a.indices, dropped)
        return IndexedSlices(gathering.gather(a.values, kept), indices, a.dense_shape)
